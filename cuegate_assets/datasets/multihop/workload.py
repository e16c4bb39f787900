"""The size of the multi-hop input, in caption segments."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.schemas import VIDEOS
from cuegate_assets.datasets.multihop.settings import MultihopSettings
from cuegate_assets.datasets.multihop.stages.videos import describe_below_min_resolution, list_sampled_videos
from cuegate_assets.pipeline.pilot import get_video_file_sizes
from cuegate_assets.pipeline.workload import DatasetInputSize, DatasetInputSizeEstimator
from cuegate_assets.tables.store import TableStore
from cuegate_assets.video.decoder_pool import DecoderPool
from cuegate_assets.video.shots import MAX_SEGMENT_S, split_shots_into_segments


class _VideoWorkloadStats(NamedTuple):
    size_bytes: int
    duration_s: float
    segment_count: int

    @property
    def size_and_duration_key(self) -> str:
        """An identifier that does not depend on the path, and needs no hash of the file."""
        return f"{self.size_bytes} {round(self.duration_s)}"


def create_workload_reader(multihop: MultihopSettings, pilot_size: int | None) -> DatasetInputSizeEstimator:
    """Return the functions that measure the videos of `multihop`, or of its pilot if `pilot_size` is set."""
    video_root = multihop.videos

    def read_stored_workload(store: TableStore) -> DatasetInputSize:
        sizes, drops = list(_read_video_workload_stats(store, video_root)), Counter(store.read_metadata("videos").drops)
        return _summarize_video_workload(sizes, drops, multihop.min_segment_count)

    def estimate_workload(decoders: DecoderPool, stores: Sequence[TableStore]) -> DatasetInputSize:
        """Read the video headers. A video in none of `stores` gets the cut rate of those of similar duration."""
        paths = list_sampled_videos(video_root, pilot_size)
        stored = {
            size.size_and_duration_key: size
            for store in stores
            for size in _read_video_workload_stats(store, video_root)
        }
        rates, file_sizes = _compute_segment_rates_by_duration(stored.values()), get_video_file_sizes(video_root, paths)
        headers, sizes = decoders.read_video_headers(video_root, paths), []
        drops = Counter({MultihopDropReason.UNREADABLE.value: len(paths) - len(headers)})
        for path, (duration_s, width, height) in headers.items():
            if describe_below_min_resolution(width, height, multihop.min_resolution):
                drops[MultihopDropReason.LOW_RESOLUTION.value] += 1
            else:
                size = _VideoWorkloadStats(file_sizes[path], duration_s, _estimate_segment_count(duration_s, rates))
                sizes.append(stored.get(size.size_and_duration_key, size))
        return _summarize_video_workload(sizes, drops, multihop.min_segment_count)

    return DatasetInputSizeEstimator("videos", read_stored_workload, estimate_workload)


def _get_duration_bucket(duration_s: float) -> int:
    return round(math.log2(max(1, duration_s)))


def _compute_segment_rates_by_duration(sizes: Iterable[_VideoWorkloadStats]) -> dict[int, float]:
    """Return the segments per second of `sizes`, by duration bucket."""
    buckets: dict[int, list[_VideoWorkloadStats]] = {}
    for size in sizes:
        buckets.setdefault(_get_duration_bucket(size.duration_s), []).append(size)
    return {
        bucket: sum(size.segment_count for size in members) / max(1, sum(size.duration_s for size in members))
        for bucket, members in buckets.items()
    }


def _estimate_segment_count(duration_s: float, rates: dict[int, float]) -> int:
    nearest_bucket = min(rates, key=lambda bucket: abs(bucket - _get_duration_bucket(duration_s)), default=0)
    return max(1, math.ceil(duration_s / MAX_SEGMENT_S), round(duration_s * rates.get(nearest_bucket, 0)))


def _read_video_workload_stats(store: TableStore, video_root: Path) -> Iterator[_VideoWorkloadStats]:
    videos = store.scan_table_or_empty(VIDEOS).drop_nulls("cuts").collect()
    file_sizes = get_video_file_sizes(video_root, videos["video"])
    for video in VIDEOS.iter_rows(videos):
        segment_count = len(split_shots_into_segments(video["cuts"], video["duration_s"]))
        yield _VideoWorkloadStats(file_sizes[video["video"]], video["duration_s"], segment_count)


def _summarize_video_workload(
    sizes: list[_VideoWorkloadStats], drops: Counter[str], min_segments: int
) -> DatasetInputSize:
    item_sizes = Counter[str]()
    for size in sizes:
        item_sizes[size.size_and_duration_key] += size.segment_count
    hours = sum(size.duration_s for size in sizes) / 3600
    summary = f"{len(sizes) + drops.total():,} videos, of which the settings drop {drops.total():,}"
    if drops.total():
        summary += f" ({', '.join(f'{reason} {count:,}' for reason, count in (+drops).most_common())})"
    summary += f". The other {len(sizes):,} last {hours:,.1f} hours."
    if short_count := sum(size.segment_count < min_segments for size in sizes):
        summary += f" {short_count:,} of them look too short for a question."
    return DatasetInputSize(item_sizes, summary)
