"""Readers for stored streaming tables, which derive the columns that an earlier version did not write."""

from typing import Any

import polars as pl

from cuegate_assets.datasets.streaming.review_targets import compute_cue_id
from cuegate_assets.datasets.streaming.schemas import CUES
from cuegate_assets.tables.schema import Table
from cuegate_assets.tables.store import TableStore


def read_question_table(store: TableStore, table: Table[Any]) -> pl.DataFrame:
    """Return the stored `annotations`, `verifiable_qa` or `base_pool`."""
    record_number = pl.format("{}, record {}", "source_file", pl.col("source_row_id") + 1)
    return store.scan_table_or_empty(table).with_columns(pl.coalesce("source_place", record_number)).collect()


def read_cues(store: TableStore) -> pl.DataFrame:
    """Return the stored `cues`, with `cue_id` computed if the table lacks it."""
    cues = store.scan_table_or_empty(CUES).collect()
    if not store.lacks_column(CUES.name, "cue_id"):
        return cues
    cue_ids = [
        text and compute_cue_id(sample_id, text) for sample_id, text in cues.select("sample_id", "cue_text").iter_rows()
    ]
    return cues.with_columns(cue_id=pl.Series(cue_ids, dtype=pl.String))
