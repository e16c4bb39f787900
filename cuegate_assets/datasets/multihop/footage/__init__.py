"""The inputs of the multi-hop dataset: video ids, captions, and the timing of a passage."""
