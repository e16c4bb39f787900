"""Rules for one question: its options, id, window, time references and text shortcuts."""
