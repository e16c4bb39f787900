"""The `keepers` stage: converts the final questions to verl's format."""

import polars as pl

from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.tables.outcome import Outcome, sift
from cuegate_assets.tables.verl import build_verl_reward_spec_expr, build_video_user_prompt_expr, build_videos_column
from cuegate_assets.video.clips import (
    QwenVideoArgument,
    SourceVideoSpans,
    build_rendered_clip_video_argument,
    get_bounds,
)

DATA_SOURCE = "cuegate_multihop"


def get_captioner_by_video(captions: pl.DataFrame) -> pl.DataFrame:
    return captions.group_by("video_id").agg(captioner=pl.col("_caption_meta").struct.field("model").first())


def _build_source_or_rendered_video_entry(
    clip: SourceVideoSpans, pair_id: str | None, content_hash: str, duration_s: float, is_plain: bool
) -> QwenVideoArgument:
    """Return an entry for the source file if `clip` is a whole plain video, and otherwise for a rendered clip.

    Both rows of a pair use rendered clips, so that they are encoded identically.
    """
    if is_plain and not pair_id and get_bounds(clip["spans"]) == (0, duration_s):
        return QwenVideoArgument(video=clip["source"], video_start=0, video_end=duration_s)
    return build_rendered_clip_video_argument("multihop", content_hash, clip)


def format_questions_as_verl_rows(
    solver_trials: pl.DataFrame, videos: pl.DataFrame, captions_1080p: pl.DataFrame, video_splits: pl.DataFrame
) -> Outcome:
    """Add the columns that verl reads, and assign each question the split of its video."""
    video_info = videos.join(get_captioner_by_video(captions_1080p), "video_id").join(video_splits, "video_id", "left")
    detail = pl.lit("its video has no split; see the drops of video_splits")
    joined = solver_trials.join(video_info, "video_id", maintain_order="left")
    outcome = sift(joined, "question_id", {MultihopDropReason.IN_BOTH_SPLITS: (pl.col("split").is_null(), detail)})
    rows = outcome.kept
    entry_arguments = rows.select("clip", "pair_id", "content", "duration_s", "is_plain").iter_rows()
    entries = [_build_source_or_rendered_video_entry(*columns) for columns in entry_arguments]
    kinds = pl.col("hops").list.eval(pl.element().struct.field("kind"))
    keepers = rows.with_columns(
        prompt=build_video_user_prompt_expr(pl.col("question")),
        videos=build_videos_column(entries),
        data_source=pl.lit(DATA_SOURCE),
        reward_model=build_verl_reward_spec_expr(pl.col("answer").cast(pl.String)),
        extra_info=pl.struct("question_id", "split", "captioner", "pair_id", "variant", kinds=kinds),
    )
    return Outcome(solver_trials.height, keepers, outcome.drops)
