"""Publishing a dataset: its manifest, its dataset card and the privacy gate."""
