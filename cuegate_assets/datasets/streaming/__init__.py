"""The streaming dataset, which turns QA annotations into video windows with teacher cues."""
