"""Converting a release to the files that a trainer reads."""
