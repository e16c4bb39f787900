"""Composition of questions and pairs from confirmed facts: structure, arithmetic and scene edits."""
