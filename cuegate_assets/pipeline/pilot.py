"""Pilots: builds of a sample of the videos, in a separate directory. The full build reuses all their replies."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from cuegate_assets.common.files import get_file_stat
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.config.shared import DatasetIndependentSettings

SettingsT = TypeVar("SettingsT", bound=DatasetIndependentSettings)
PILOT_SIZE_OPTION = "pilot_size"  # the one option in which a pilot's stages differ from the full build's
_FIRST_QUANTILE = 0.93  # of the file sizes, so that even a pilot of one video has a large one


def get_pilot_directory(settings: DatasetIndependentSettings) -> Path:
    return settings.output / "pilot"


def build_pilot_settings(settings: SettingsT) -> SettingsT:
    """Return a copy of `settings` with the pilot's directory as `output`, and the same cache."""
    return settings.model_copy(update={"output": get_pilot_directory(settings), "cache": settings.cache_directory})


def get_video_file_sizes(video_root: Path, videos: Iterable[str]) -> dict[str, int]:
    """Return the size in bytes of each of `videos`, or 0 for a missing file.

    Pilots draw by size, because it survives a move and is known without reading the file.
    """
    return {video: file_stat.size if (file_stat := get_file_stat(f"{video_root}/{video}")) else 0 for video in videos}


def assign_random_sampling_ranks(sizes: Mapping[str, int]) -> dict[str, int]:
    """Return each video's draw, which sorts the videos into a random order. Files of one size have one draw."""
    return {video: int(compute_digest("pilot", size)[:12], 16) for video, size in sizes.items()}


def assign_size_stratified_ranks(sizes: Mapping[str, int]) -> dict[str, int]:
    """Return each video's draw, such that the lowest draws are spread evenly from the smallest file to the largest.

    A small uniform sample often misses the long videos, which are most of the cost. Files of one size have one draw.
    """
    sorted_sizes = sorted(set(sizes.values()))
    bit_count = len(sorted_sizes).bit_length()
    # 0, 1/2, 1/4, 3/4, 1/8 and so on: each halves one of the widest gaps that are left.
    steps = (
        int(f"{step:0{bit_count}b}"[::-1], 2) / 2**bit_count for step in range(2**bit_count if sorted_sizes else 0)
    )
    ordered_sizes = dict.fromkeys(sorted_sizes[int((_FIRST_QUANTILE + step) % 1 * len(sorted_sizes))] for step in steps)
    draws = {size: draw for draw, size in enumerate(ordered_sizes)}
    return {video: draws[size] for video, size in sizes.items()}


def select_lowest_ranked_videos(draws: Mapping[str, int], sample_size: int | None) -> dict[str, int]:
    """Return the `sample_size` videos with the lowest `draws`, or all if it is None, sorted by path.

    A larger sample contains a smaller one. Videos that repeat a draw, as duplicates do, come last.
    """
    counts: Counter[int] = Counter()
    ranked = []
    for video, draw in sorted(draws.items()):
        ranked.append((counts[draw], draw, video))
        counts[draw] += 1
    return dict(sorted((video, draw) for _, draw, video in sorted(ranked)[:sample_size]))


def sample_row_ids_by_video_rank(ids_and_draws: Iterable[tuple[str, Any]], sample_size: int) -> list[str]:
    """Return `sample_size` row ids, ordered by their video's draw. The result contains a pilot's sample."""
    return [id_ for id_, _ in sorted(ids_and_draws, key=lambda row: (row[1], compute_digest(row[0])))[:sample_size]]
