"""Stage declarations, freshness and execution. No module here imports Dagster or refers to a specific dataset."""
