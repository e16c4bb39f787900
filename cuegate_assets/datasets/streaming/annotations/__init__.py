"""Parsing of annotation records: layouts, times, question text, options and answers."""
