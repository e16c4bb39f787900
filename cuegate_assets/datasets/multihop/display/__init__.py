"""Presentation of the multi-hop tables in the Dagster UI, the CLI and the review pages."""
