"""GPU discovery, and the placement of a model on the available GPUs."""
