"""Reading stored question tables, with the columns derived that an earlier version did not write."""

from typing import Any

import polars as pl

from cuegate_assets.datasets.multihop.schemas import SOURCE, VIDEOS
from cuegate_assets.tables.schema import Table
from cuegate_assets.tables.store import TableStore, conform_frame_to_table_schema


def scan_questions_in_current_schema(store: TableStore, table: Table[Any]) -> pl.LazyFrame:
    """Return the stored `candidates` or `keepers`. A row without a `clip` is a question on its whole video."""
    if not store.lacks_column(table.name, "clip"):
        return store.scan_table_or_empty(table)
    videos = store.scan_table_or_empty(VIDEOS).select("video_id", "video", "duration_s")
    field, whole_video = pl.element().struct.field, pl.concat_list(pl.struct(start=0.0, end="duration_s"))
    evidence = pl.concat_list(pl.struct(field("start"), field("end"), field("quote")))
    questions = (
        store.scan_table(table.name)
        .join(videos, "video_id", maintain_order="left")
        .with_columns(
            pl.col("hops").list.eval(pl.element().struct.with_fields(kind=field("family"), evidence=evidence)),
            variant=pl.lit(SOURCE),
            clip=pl.struct(source="video", spans=whole_video),
        )
    )
    return conform_frame_to_table_schema(questions, table)
