"""The size of the streaming input, in rows."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from cuegate_assets.datasets.streaming.settings import StreamingSettings
from cuegate_assets.datasets.streaming.stages.annotations import read_annotations
from cuegate_assets.datasets.streaming.stages.pool import drop_unverifiable_rows, resolve_video_paths, sample_pilot_rows
from cuegate_assets.pipeline.workload import DatasetInputSize, DatasetInputSizeEstimator
from cuegate_assets.tables.store import TableStore
from cuegate_assets.video.decoder_pool import DecoderPool


def create_workload_reader(streaming: StreamingSettings, pilot_size: int | None) -> DatasetInputSizeEstimator:
    """Return the functions that measure the questions of `streaming`, or of its pilot if `pilot_size` is set."""

    def read_stored_workload(store: TableStore) -> DatasetInputSize:
        drops = Counter(store.read_metadata("annotations").drops) + Counter(store.read_metadata("verifiable_qa").drops)
        return _summarize_question_workload(store.read("verifiable_qa"), drops)

    def estimate_workload(_: DecoderPool, __: Sequence[TableStore]) -> DatasetInputSize:
        """Read the annotation files, but no video. Raise the errors that `annotations` and `verifiable_qa` would."""
        video_root = streaming.video_root
        parsed = read_annotations(streaming.annotations, video_root, streaming.rewrite_prefixes, streaming.window_s)
        verifiable = drop_unverifiable_rows(parsed.kept)
        rows = sample_pilot_rows(resolve_video_paths(verifiable.kept, video_root), video_root, pilot_size)
        return _summarize_question_workload(
            rows, Counter(drop.reason.value for drop in parsed.drops + verifiable.drops)
        )

    return DatasetInputSizeEstimator("verifiable_qa", read_stored_workload, estimate_workload)


def _summarize_question_workload(rows: pl.DataFrame, drops: Counter[str]) -> DatasetInputSize:
    summary = f"{rows.height:,} usable questions on {rows['video'].n_unique():,} videos."
    if drops:
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in drops.most_common())
        summary += f" Dropped besides: {reasons}."
    if untimed_count := rows["video_end"].null_count():
        summary += (
            f" {untimed_count:,} have no time, and stay only if their whole video fits streaming.window_s. "
            "If the file has their times, name that field: `fields: {time: FIELD}`."
        )
    # `sample_id` needs the videos' hashes, which a plan does not compute. `draw` depends only on the file size.
    keys = rows.select(pl.struct("draw", "question").hash().cast(pl.String)).to_series()
    return DatasetInputSize(Counter(keys), summary)
