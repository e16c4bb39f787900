"""Validation of the multi-hop input files, which `plan` and `run` both do before any request."""

from collections import Counter
from contextlib import closing
from pathlib import Path, PurePosixPath

from cuegate_assets.common.errors import UsageError
from cuegate_assets.config.shared import DatasetIndependentSettings
from cuegate_assets.datasets.multihop.footage.caption_file import ImportedCaptionLookup
from cuegate_assets.datasets.multihop.settings import MultihopSettings
from cuegate_assets.datasets.multihop.stages.probes import OnScreenTextProbe
from cuegate_assets.datasets.multihop.stages.videos import compute_effective_resolution
from cuegate_assets.tables.record_files import read_validated_records
from cuegate_assets.video.decoder_pool import DecoderPool
from cuegate_assets.video.listing import VIDEO_SUFFIXES, list_input_video_paths

_ARCHIVE_SUFFIXES = {".tar", ".tgz", ".gz", ".zst", ".xz", ".zip", ".7z", ".rar"}


def validate_usable_video_exists(settings: DatasetIndependentSettings, multihop: MultihopSettings) -> None:
    """Raise `UsageError` unless `multihop.videos` has a readable video of at least `multihop.min_resolution`."""
    with closing(DecoderPool(settings.decoding, settings.cache_directory)) as decoders:
        _find_usable_videos(decoders, multihop)


def validate_captions(settings: DatasetIndependentSettings, multihop: MultihopSettings) -> None:
    """Raise `UsageError` if `multihop.captions` is malformed, ambiguous, or matches no usable video."""
    if multihop.captions is None:
        return
    caption_file = ImportedCaptionLookup(multihop.captions)
    if not caption_file.entries:
        raise UsageError(f"{caption_file.error_prefix} has no entries.")
    with closing(DecoderPool(settings.decoding, settings.cache_directory)) as decoders:
        paths = _find_usable_videos(decoders, multihop)
        # Hashing a large directory is slow, so the first attempt hashes only one video, and those that share a name.
        stem_counts = Counter(PurePosixPath(path).stem for path in paths)
        first_paths = [paths[0], *(path for path in paths if stem_counts[PurePosixPath(path).stem] > 1)]
        for hashed_paths in (first_paths, paths):
            if caption_file.match_captions_to_videos(
                dict.fromkeys(paths) | decoders.hash_files(multihop.videos, hashed_paths)
            ):
                return
    entry = caption_file.entries[0]
    key = f"content {entry.content!r}, a hash that no video has" if entry.content else f"video_id {entry.video_id!r}"
    raise UsageError(
        f"{caption_file.error_prefix} matches no usable video in multihop.videos ({multihop.videos}). "
        f"Its first entry has {key}, and the first video is {paths[0]!r}."
    )


def validate_caption_probe_file(path: Path | None) -> None:
    """Raise `UsageError` if `path`, the value of `multihop.probes`, is malformed or empty."""
    try:
        if path and not list(read_validated_records(path, OnScreenTextProbe)):
            raise UsageError(f"{path} has no entries.")
    except UsageError as error:
        expected = 'Expected one JSON line per probe: {"video": "PATH", "time": 12.5, "text": "TEXT"}'
        raise UsageError(f"multihop.probes: {error}\n{expected}") from None


def _find_usable_videos(decoders: DecoderPool, multihop: MultihopSettings) -> list[str]:
    """Return the paths of the readable videos of at least `min_resolution`. Raises `UsageError` if there is none."""
    setting = f"multihop.videos ({multihop.videos})"
    if not (paths := list_input_video_paths(multihop.videos)):
        raise UsageError(f"{setting} has no video file. {_build_missing_videos_hint(multihop.videos)}")
    if not (headers := decoders.read_video_headers(multihop.videos, paths)):
        raise UsageError(f"{setting} has no readable video among {len(paths):,} files, such as {paths[0]!r}.")
    resolutions = {path: compute_effective_resolution(width, height) for path, (_, width, height) in headers.items()}
    if not (usable_paths := [path for path, lines in resolutions.items() if lines >= multihop.min_resolution]):
        raise UsageError(
            f"All {len(headers):,} readable videos in {setting} are below multihop.min_resolution "
            f"({multihop.min_resolution}). The highest resolution is {int(max(resolutions.values()))}: "
            "set min_resolution to that or less."
        )
    return usable_paths


def _build_missing_videos_hint(directory: Path) -> str:
    archives = (path for path in directory.rglob("*") if _ARCHIVE_SUFFIXES.intersection(map(str.lower, path.suffixes)))
    if archive := next(archives, None):
        return f"Extract its archives, such as {str(archive.relative_to(directory))!r}."
    return f"Expected one of these suffixes: {' '.join(VIDEO_SUFFIXES)}"
