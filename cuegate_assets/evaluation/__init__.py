"""Scoring a model on a build's rows, with three control conditions that show how much it relies on the video."""
