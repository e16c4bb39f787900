"""Readers for the records, fields and video paths of annotation and benchmark files."""
