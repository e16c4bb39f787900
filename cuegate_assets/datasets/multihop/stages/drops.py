"""The `multihop_drops` stage: collects the drops of all stages up to `keepers` in one table."""

import polars as pl

from cuegate_assets.tables.outcome import Outcome


def wrap_drops_as_stage_outcome(drops: pl.DataFrame) -> Outcome:
    """Return `drops` as the stage's table."""
    return Outcome.made(drops)
