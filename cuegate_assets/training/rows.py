"""Localizing a release's rows: attaching each row's video entry, and shifting cue timestamps to match it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from cuegate_assets.common.timestamps import rebase_timestamps_in_text
from cuegate_assets.release.publish import ReleaseRowFormat
from cuegate_assets.training.media import TrainerVideoLoadSpec
from cuegate_assets.video.clips import SourceVideoSpans, get_bounds

TrainingRow = dict[str, Any]  # a release's columns, and `sample_id`, `row_format` and `media`


class TrainingRowsWithOmissionCounts(NamedTuple):
    rows: list[TrainingRow]
    omitted_counts: Counter[str]  # by reason


def get_clip_key(clip: SourceVideoSpans) -> tuple[object, ...]:
    """Return a hashable key of the source and spans of `clip`."""
    return clip["source"], *((span["start"], span["end"]) for span in clip["spans"])


def attach_local_videos_to_rows(
    table: pl.DataFrame,
    row_format: ReleaseRowFormat,
    media: Mapping[tuple[object, ...], TrainerVideoLoadSpec | str],
    *,
    require_complete_pairs: bool,
) -> TrainingRowsWithOmissionCounts:
    """Return the rows of `table` that have an entry in `media`, and the counts of omitted rows by reason.

    With `require_complete_pairs`, a row is also omitted if the other row of its pair is.
    """
    rows = table.to_dicts()
    for row in rows:
        row["sample_id"], row["row_format"] = row[row_format.id_column], row_format
        row["media"] = media.get(get_clip_key(row["clip"]), "its video is missing")
    incomplete_pair_ids = {
        row.get("pair_id") for row in rows if require_complete_pairs and isinstance(row["media"], str)
    } - {None}
    localized = TrainingRowsWithOmissionCounts([], Counter())
    for row in rows:
        if isinstance(row["media"], str):
            localized.omitted_counts[row["media"]] += 1
        elif row.get("pair_id") in incomplete_pair_ids:
            localized.omitted_counts["the other row of its pair is left out"] += 1
        else:
            localized.rows.append(_shift_cue_timestamps(row))
    return localized


def _shift_cue_timestamps(row: TrainingRow) -> TrainingRow:
    """Return `row` with its cue's timestamps relative to its media: from zero for a clip, unchanged for a source."""
    offset = get_bounds(row["clip"]["spans"])[0] - row["media"].video_start
    if not (row.get("cue_text") and offset):
        return row
    cue = rebase_timestamps_in_text(row["cue_text"], offset)
    before, _, after = get_prompt_text(row["teacher_prompt"]).rpartition(row["cue_text"])
    return row | {"cue_text": cue, "teacher_prompt": [{"role": "user", "content": before + cue + after}]}


def get_prompt_text(prompt: Sequence[Mapping[str, str]]) -> str:
    """Return the text of `prompt`, which is one user message."""
    return prompt[0]["content"]


def get_teacher_prompt(row: TrainingRow) -> list[dict[str, str]]:
    """Return the teacher prompt of `row`, or the student prompt for a dataset without cues."""
    prompt: list[dict[str, str]] = row.get("teacher_prompt") or row["prompt"]
    return prompt


def get_ground_truth(row: TrainingRow) -> str:
    return str(row["reward_model"]["ground_truth"])
