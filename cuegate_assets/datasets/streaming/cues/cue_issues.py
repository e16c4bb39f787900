"""The cue writer's findings. They are not in the `known_issues` table, whose stage must send no model request."""

import polars as pl

from cuegate_assets.datasets.streaming.drop_reasons import CueStatus

_DETAIL = "the cue writer replied that the window does not show what the question is about"


def find_rows_lacking_window_evidence(base_pool: pl.DataFrame, cues: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `base_pool` whose window lacks the evidence, with the columns of `known_issues`."""
    flagged = cues.filter(status=CueStatus.EVIDENCE_NOT_IN_WINDOW.value)
    rows = base_pool.join(flagged, "sample_id", maintain_order="left")
    return rows.select("sample_id", "source_file", "source_row_id", reason="status", detail=pl.lit(_DETAIL))
