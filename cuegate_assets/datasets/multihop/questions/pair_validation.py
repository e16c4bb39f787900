"""Rules that verify, from a pair's two rows alone, that only frame order accounts for their different answers."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from cuegate_assets.datasets.multihop.footage.passage_timeline import get_playback_position, get_span_midpoint
from cuegate_assets.datasets.multihop.kinds import ORDER_KIND
from cuegate_assets.datasets.multihop.questions.arithmetic import LETTERS
from cuegate_assets.datasets.multihop.schemas import EDIT, SOURCE, QuestionHop
from cuegate_assets.tables import verl
from cuegate_assets.video.clips import SourceVideoSpans, get_bounds

Row = Mapping[str, Any]


def find_question_pair_violations(keepers: pl.DataFrame) -> dict[str, list[str]]:
    """Return the ids of the rows that violate each rule, keyed by the rule's description."""
    split = pl.col("split") if "split" in keepers else pl.lit(None).alias("split")
    rows = keepers.select(
        *("pair_id", "variant", "clip", "hops", split),
        id=verl.select_row_id(keepers),
        text=verl.select_prompt_text(),
        answer=verl.select_ground_truth(),
        video=verl.select_first_video_field("video"),
    )
    violations: dict[str, list[str]] = {}
    sorted_rows = rows.sort("pair_id", "variant", descending=[False, True]).iter_rows(named=True)
    for _, group in itertools.groupby(sorted_rows, lambda row: row["pair_id"] or row["id"]):
        question_rows = list(group)
        for rule in _iter_source_edit_pair_violations(question_rows):
            violations.setdefault(rule, []).extend(row["id"] for row in question_rows)
    return violations


def _iter_source_edit_pair_violations(rows: Sequence[Row]) -> Iterator[str]:
    if not all(
        _is_order_consistent_with_clip(hop, row["clip"])
        for row in rows
        for hop in row["hops"]
        if hop["kind"] == ORDER_KIND
    ):
        yield "an order hop that its clip contradicts"
    if [row["variant"] for row in rows] != ([SOURCE, EDIT] if rows[0]["pair_id"] else [SOURCE]):
        yield "a pair without one source row and one edit row"
    elif len(rows) == 2:
        source, edit = rows
        if source["answer"] == edit["answer"]:
            yield "a pair with one answer"
        if source["text"] != edit["text"] or source["split"] != edit["split"]:
            yield "a pair with two texts or in two splits"
        if not _do_clips_cover_same_frames(source["clip"], edit["clip"]) or source["video"] == source["clip"]["source"]:
            yield "a pair with different frames"
        if not _do_fact_hops_agree_across_pair(source["hops"], edit["hops"]):
            yield "a hop that its edit contradicts"


def _is_order_consistent_with_clip(hop: QuestionHop, clip: SourceVideoSpans) -> bool:
    try:
        first, second = (
            get_playback_position(clip["spans"], get_span_midpoint(evidence)) for evidence in hop["evidence"]
        )
    except ValueError:
        return False
    return hop["holds"] == (first < second)


def _do_clips_cover_same_frames(source: SourceVideoSpans, edit: SourceVideoSpans) -> bool:
    """Return whether the spans of `edit` partition the single span of `source`."""
    spans = sorted(edit["spans"], key=lambda span: span["start"])
    is_contiguous = all(previous["end"] == following["start"] for previous, following in itertools.pairwise(spans))
    has_same_source = source["source"] == edit["source"]
    return (
        has_same_source
        and is_contiguous
        and len(source["spans"]) == 1
        and get_bounds(spans) == get_bounds(source["spans"])
    )


def _do_fact_hops_agree_across_pair(source: Sequence[QuestionHop], edit: Sequence[QuestionHop]) -> bool:
    """Return whether each fact has the same truth value in both rows, and routes change exactly with their routers."""
    if len(source) != len(edit):
        return False
    flipped_letters = {letter for letter, a, b in zip(LETTERS, source, edit, strict=False) if a["holds"] != b["holds"]}
    for source_hop, edit_hop in zip(source, edit, strict=True):
        expected = (
            _get_active_and_inactive_conditions(source_hop)[::-1]
            if source_hop["routed_by"] in flipped_letters
            else _get_active_and_inactive_conditions(source_hop)
        )
        if source_hop["kind"] != ORDER_KIND and _get_active_and_inactive_conditions(edit_hop) != expected:
            return False
    return True


def _get_active_and_inactive_conditions(hop: QuestionHop) -> list[tuple[str | None, bool | None]]:
    return [(hop["condition"], hop["holds"]), (hop["other_condition"], hop["other_holds"])]
