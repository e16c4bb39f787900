"""Read-only reports on a build: the run summary, `explain` and `compare`."""
