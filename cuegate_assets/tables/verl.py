"""Polars expressions for the columns that verl reads, and the rules that a row must satisfy to load in verl."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import polars as pl

from cuegate_assets.common.text import CONTROL_TOKEN, MEDIA_TAG_PATTERN
from cuegate_assets.config.video import MIN_CLIP_DURATION_S

VIDEO_TAG = "<video>"
_TIME_TOLERANCE_S = 1e-4


class PromptMessage(TypedDict):
    role: str
    content: str


class VerlRewardSpec(TypedDict):
    style: str
    ground_truth: str


def build_video_user_prompt_expr(text: pl.Expr) -> pl.Expr:
    """Return a prompt of one user message: the video tag, then `text`."""
    return pl.concat_list(pl.struct(role=pl.lit("user"), content=VIDEO_TAG + text))


def build_verl_reward_spec_expr(ground_truth: pl.Expr) -> pl.Expr:
    return pl.struct(style=pl.lit("rule"), ground_truth=ground_truth)


def select_prompt_text(column: str = "prompt") -> pl.Expr:
    return pl.col(column).list.eval(pl.element().struct.field("content")).list.join("\n")


def select_ground_truth() -> pl.Expr:
    return pl.col("reward_model").struct.field("ground_truth").cast(pl.String)


def get_struct_field_names(table: pl.DataFrame, column: str) -> set[str]:
    """Return the field names of `column` if it is a list of structs, or else an empty set."""
    element_type = getattr(table.schema.get(column), "inner", None)
    return {field.name for field in element_type.fields} if isinstance(element_type, pl.Struct) else set()


def select_first_video_field(name: str) -> pl.Expr:
    """Select the field `name` of each row's first `videos` entry."""
    return pl.col("videos").list.first().struct.field(name)


def build_videos_column(entries: Sequence[Mapping[str, object]]) -> pl.Series:
    """Return a `videos` column with one of `entries` in each row."""
    fields = {"video": pl.String, "video_start": pl.Float64, "video_end": pl.Float64}
    return pl.DataFrame(entries, fields).select(videos=pl.concat_list(pl.struct(pl.all()))).to_series()


def build_source_video_expression(table: pl.DataFrame) -> pl.Expr:
    """Select each row's source video: from `clip`, or from `videos` if `table` has no `clip` column."""
    return pl.col("clip").struct.field("source") if "clip" in table else select_first_video_field("video")


def select_clip_start_and_end(table: pl.DataFrame) -> tuple[pl.Expr, pl.Expr]:
    """Select each row's start and end in its source: from `clip`, or from `videos` if `table` has no `clip` column."""
    if "clip" not in table:
        return select_first_video_field("video_start"), select_first_video_field("video_end")
    spans = pl.col("clip").struct.field("spans").list
    starts, ends = (spans.eval(pl.element().struct.field(name)).list for name in ("start", "end"))
    return starts.min().alias("video_start"), ends.max().alias("video_end")


def select_row_id(table: pl.DataFrame) -> pl.Expr:
    """Select the id column of `table` as a string, or the row index if it has none."""
    id_column = next((name for name in ("sample_id", "question_id") if name in table), None)
    return (pl.col(id_column) if id_column else pl.int_range(pl.len())).cast(pl.String)


def build_verl_row_validation_rules(table: pl.DataFrame) -> dict[str, pl.Expr]:
    """Return, for each way that a row can fail to load in verl, an expression that is true for the failing rows."""
    video_count, text = pl.col("videos").list.len().fill_null(0), select_prompt_text()
    rules = {
        "no answer": select_ground_truth().fill_null("").str.strip_chars() == "",
        "no video": video_count == 0,
        "media tags that do not match the videos": (text.str.count_matches(VIDEO_TAG) != video_count)
        | (text.str.count_matches(MEDIA_TAG_PATTERN) != video_count),
        "a repeated id": select_row_id(table).is_duplicated(),
    }
    if "clip" in table:
        # Only in CueGate's own tables: another tool's system prompt may contain such tokens on purpose.
        rules["a chat control token"] = text.str.replace(VIDEO_TAG, "").str.contains(CONTROL_TOKEN.pattern)
        (start, end), entry_start, entry_end = (
            select_clip_start_and_end(table),
            select_first_video_field("video_start"),
            select_first_video_field("video_end"),
        )
        matches_source = (entry_start == start) & ((entry_end - end).abs() < _TIME_TOLERANCE_S)
        matches_clip = (entry_start == 0) & (
            (entry_end - (end - start).clip(MIN_CLIP_DURATION_S)).abs() < _TIME_TOLERANCE_S
        )
        rules["a videos entry that is not its clip's interval"] = ~(matches_source | matches_clip)
    return rules


def find_row_ids_violating_rules(table: pl.DataFrame, rules: dict[str, pl.Expr]) -> dict[str, list[str]]:
    """Return the ids of the rows that violate each of `rules`. A rule that evaluates to null counts as violated."""
    return {
        rule: table.select(select_row_id(table).filter(is_violated.fill_null(True))).to_series().to_list()
        for rule, is_violated in rules.items()
    }
