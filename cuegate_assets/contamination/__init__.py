"""Detecting a source video that is in both splits, or in a dataset and a benchmark. Shared by all datasets."""
