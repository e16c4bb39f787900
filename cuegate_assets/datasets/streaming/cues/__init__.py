"""Teacher cues: the pointer format, leak detection, and findings of the cue writer."""
