"""The local video that each row loads: a rendered clip, or an interval of its source video."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.common.output_directory import ManifestTrackedDirectory
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.video.clips import (
    SourceVideoSpans,
    build_training_clip,
    compute_sampled_frame_count,
    get_bounds,
    get_clip_duration,
)
from cuegate_assets.video.decoder_pool import DecodeJob, DecoderPool
from cuegate_assets.video.encode import render_clip_files
from cuegate_assets.video.preflight import PreflightResult, preflight_windows
from cuegate_assets.video.probe import TransientDecodeError, UnreadableVideoError, open_video

_CLIP_FORMAT_VERSION = 1  # increment when the same frames would render to different pixels


class TrainerVideoLoadSpec(NamedTuple):
    """A qwen-vl-utils video entry that loads exactly `nframes` frames, at exactly the resized dimensions."""

    video: str
    video_start: float
    video_end: float
    nframes: int
    resized_width: int
    resized_height: int


class ClipWithSourceHash(NamedTuple):
    """One distinct clip of a release, with the content hash of its source video."""

    content_hash: str
    clip: SourceVideoSpans


def get_clips_version(policy: FramePolicy) -> str:
    """Return a hash of the sampling and the code that determine a clip's content."""
    return compute_digest(float(policy.fps), policy.max_frames, policy.max_pixels, _CLIP_FORMAT_VERSION)


def render_clips(
    clips: Sequence[ClipWithSourceHash],
    paths: Sequence[Path],
    video_root: Path,
    output: ManifestTrackedDirectory,
    policy: FramePolicy,
    decoders: DecoderPool,
) -> list[TrainerVideoLoadSpec | str]:
    """Render each of `clips` to its path, unless the manifest lists that file with the current version.

    Return each clip's media, or the reason that it has none.
    """
    version = get_clips_version(policy)
    indexes_by_source: dict[str, list[int]] = defaultdict(list)
    for index, path in enumerate(paths):
        if (entry := output.find_entry_matching_file(path)) is None or entry.version != version:
            indexes_by_source[clips[index].clip["source"]].append(index)
    batches = list(indexes_by_source.values())
    errors: dict[int, str] = {}
    with output.reserve_temp_path(output.root) as temp_directory:
        temp_directory.mkdir()
        jobs = []
        for batch in batches:
            frames = [build_training_clip(video_root, *clips[index], policy) for index in batch]
            lengths_s = [get_clip_duration(clips[index].clip["spans"]) for index in batch]
            arguments = (frames, lengths_s, [temp_directory / f"{index}.mp4" for index in batch])
            jobs.append(DecodeJob(frames[0].path, frames[0].content, arguments))
        for job_index, result in (
            decoders.run_jobs_as_completed("Rendering clips", render_clip_files, jobs) if jobs else ()
        ):
            if isinstance(result, OSError):
                raise OSError(result.errno, result.strerror, str(output.root))
            _raise_if_transient_error(result, jobs[job_index].path)
            rendered: dict[Path, Path] = {}
            for batch_index, index in enumerate(batches[job_index]):
                if error := str(result) if isinstance(result, UnreadableVideoError) else result.get(batch_index):
                    errors[index] = f"it cannot be decoded ({error})"
                else:
                    rendered[paths[index]] = temp_directory / f"{index}.mp4"
            # A clip is committed only when it is complete and its source is known to be unchanged.
            output.commit_temp_files(rendered, version)
    return [
        errors.get(index) or _build_rendered_clip_load_spec(paths[index], clip.clip) for index, clip in enumerate(clips)
    ]


def _raise_if_transient_error(result: object, path: Path) -> None:
    if isinstance(result, TransientDecodeError):
        raise CueGateError(f"{path} could not be read: {result}. Rerun the command; completed clips are reused.")


def _build_rendered_clip_load_spec(path: Path, clip: SourceVideoSpans) -> TrainerVideoLoadSpec:
    """Return the video entry for the rendered file of `clip` at `path`."""
    try:
        with open_video(path) as (_, stream):
            return TrainerVideoLoadSpec(
                str(path), 0.0, get_clip_duration(clip["spans"]), stream.frames, stream.width, stream.height
            )
    except UnreadableVideoError:
        raise CueGateError(f"{path} is damaged. Delete it, and rerun the command.") from None


def resolve_clips_to_source_intervals(
    clips: Sequence[ClipWithSourceHash], video_root: Path, policy: FramePolicy, decoders: DecoderPool
) -> list[TrainerVideoLoadSpec | str]:
    """Return each of `clips` as an interval of its source video, or the reason that it cannot be loaded that way."""
    indexes_by_source: dict[tuple[str, str], list[int]] = defaultdict(list)
    media: list[TrainerVideoLoadSpec | str] = ["it is the edit of a pair, which exists only as a clip"] * len(clips)
    for index, (content_hash, clip) in enumerate(clips):
        if len(clip["spans"]) == 1:
            indexes_by_source[clip["source"], content_hash].append(index)
    policy_arguments = (policy.fps, policy.max_frames, policy.max_pixels)
    jobs = [
        DecodeJob(
            video_root / source,
            content_hash,
            ([get_bounds(clips[index].clip["spans"]) for index in batch], *policy_arguments),
        )
        for (source, content_hash), batch in indexes_by_source.items()
    ]
    for job, batch, result in zip(
        jobs,
        indexes_by_source.values(),
        decoders.run_jobs_with_cache("Preflight", preflight_windows, jobs),
        strict=True,
    ):
        _raise_if_transient_error(result, job.path)
        for batch_index, index in enumerate(batch):
            preflight = (
                PreflightResult("unreadable")
                if isinstance(result, UnreadableVideoError)
                else PreflightResult(*result[batch_index])
            )
            media[index] = _build_source_interval_load_spec(job.path, clips[index].clip, preflight, policy)
    return media


def _build_source_interval_load_spec(
    path: Path, clip: SourceVideoSpans, preflight: PreflightResult, policy: FramePolicy
) -> TrainerVideoLoadSpec | str:
    """Return the video entry for `clip` in the source at `path`, or the reason that `preflight` rules it out."""
    if preflight.status != "ok":
        return "it cannot be decoded"
    if preflight.source_end is None or preflight.size is None:
        return "it needs a clip, since a loader would get the wrong frames from its source"
    start, end = get_bounds(clip["spans"])
    loaded_frame_count = min(compute_sampled_frame_count(end - start, policy), preflight.source_frame_count // 2 * 2)
    return TrainerVideoLoadSpec(str(path), start, preflight.source_end, loaded_frame_count, *preflight.size)
