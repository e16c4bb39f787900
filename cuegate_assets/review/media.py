"""The frames and clips on the review pages. Each is rendered once and stored in the cache directory."""

from collections.abc import Iterable
from pathlib import Path

from cuegate_assets.common.files import create_file_if_absent
from cuegate_assets.pipeline.review_entries import LabeledReviewClip
from cuegate_assets.video.decoder_pool import DecodeJob, DecoderPool
from cuegate_assets.video.probe import UnreadableVideoError
from cuegate_assets.video.stills import StillFrameRequest, extract_thumbnails

ReviewMedia = StillFrameRequest | LabeledReviewClip


def get_media_file_name(media: ReviewMedia) -> str:
    return f"{media.cache_key}.jpg" if isinstance(media, StillFrameRequest) else f"{media.clip.identity}.mp4"


def get_media_cache_path(media: ReviewMedia, decoders: DecoderPool) -> Path:
    return decoders.cache_directory / "media" / get_media_file_name(media)


def extract_still_files(stills: Iterable[StillFrameRequest], decoders: DecoderPool) -> dict[StillFrameRequest, Path]:
    """Extract the uncached `stills`, and return the path of the cached JPEG of each one that could be decoded."""
    paths = {still: get_media_cache_path(still, decoders) for still in stills}
    uncached_by_video: dict[tuple[Path, str], list[StillFrameRequest]] = {}
    for still, path in paths.items():
        if not path.exists():
            uncached_by_video.setdefault((still.path, still.content_hash), []).append(still)
    jobs = [DecodeJob(*video, (video_stills,)) for video, video_stills in uncached_by_video.items()]
    for _, jpegs in decoders.run_jobs_as_completed("Frames for review", extract_thumbnails, jobs):
        for still, jpeg in () if isinstance(jpegs, UnreadableVideoError) else jpegs.items():
            create_file_if_absent(paths[still], jpeg)
    return {still: path for still, path in paths.items() if path.is_file()}
