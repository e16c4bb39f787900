"""The multi-hop dataset: turns videos into captions, and captions into questions with one integer answer."""
