"""The `benchmark_overlaps` stage, which finds the pool rows whose video is also in a benchmark."""

from pathlib import Path

import polars as pl

from cuegate_assets.contamination.overlaps import find_benchmark_overlaps
from cuegate_assets.contamination.settings import Benchmark
from cuegate_assets.datasets.streaming.drop_reasons import ExclusionReason
from cuegate_assets.datasets.streaming.stages.exclusions import join_findings_with_source_locations
from cuegate_assets.tables.outcome import Outcome
from cuegate_assets.video.decoder_pool import DecoderPool


def list_benchmark_overlaps(
    base_pool: pl.DataFrame, decoders: DecoderPool, video_root: Path, benchmarks: list[Benchmark]
) -> Outcome:
    """List each match of a pool row with a benchmark video, and record which videos could not be compared."""
    overlaps = find_benchmark_overlaps(
        dict(base_pool.select("video", "content").iter_rows()), video_root, benchmarks, decoders
    )
    matches = (
        (sample_id, ExclusionReason.BENCHMARK_OVERLAP.value, detail)
        for sample_id, video in base_pool.select("sample_id", "video").iter_rows()
        for detail in overlaps.evidence.get(video, [])
    )
    return Outcome.made(join_findings_with_source_locations(base_pool, matches), coverage=overlaps.coverage)
