"""Presentation of the streaming tables in the Dagster UI, the CLI and the review pages."""
