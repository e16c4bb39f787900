"""Utilities that every other package uses: errors, hashing, files, locks and progress reporting."""
