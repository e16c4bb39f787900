"""Reading a release of any format version, and converting it to the current format."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.hashing import compute_file_digest
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.release.publish import FORMAT_VERSION, MANIFEST_PATH, SOURCES_PATH, ReleaseRowFormat
from cuegate_assets.tables.verl import build_source_video_expression, get_struct_field_names, select_first_video_field
from cuegate_assets.video.decoder_pool import DecodeJob, DecoderPool
from cuegate_assets.video.probe import UnreadableVideoError, read_duration

_ARCHIVE_TABLE = "legacy"  # the table that keeps rows whose videos were missing or unreadable when it was built


@dataclass(frozen=True)
class LoadedRelease:
    dataset: str
    tables: dict[str, pl.DataFrame]  # by output file stem; the default configuration comes first
    table_hashes: dict[str, str]
    content_hashes: dict[str, str]  # by source video, for those that exist locally and existed at build time
    policy: FramePolicy  # the frame policy of the build's model requests
    row_format: ReleaseRowFormat


def load_release(release_directory: Path, video_root: Path, decoders: DecoderPool) -> LoadedRelease:
    """Read the release in `release_directory`, and verify it against its manifest and the videos in `video_root`."""
    manifest = _read_release_manifest(release_directory)
    file_hashes = {entry["path"]: entry["sha256"] for entry in manifest["files"]}

    def verify_release_file(file_name: str) -> Path:
        if (
            not (release_directory / file_name).is_file()
            or compute_file_digest(release_directory / file_name) != file_hashes[file_name]
        ):
            raise UsageError(
                f"{release_directory / file_name} is missing or differs from the manifest. Download the release again."
            )
        return release_directory / file_name

    file_names = {
        f"{manifest['dataset']}_{name if split == 'train' and name != 'default' else split}": file_name
        for name, splits in manifest["configurations"].items()
        for split, file_name in splits.items()
    }
    tables = {
        name: pl.read_parquet(verify_release_file(file_name), glob=False) for name, file_name in file_names.items()
    }
    expected_hashes = (
        json.loads(verify_release_file(SOURCES_PATH).read_bytes()) if SOURCES_PATH in file_hashes else None
    )
    content_hashes = _verify_source_videos(tables, video_root, expected_hashes, decoders)
    if manifest["format_version"] == 1:
        tables = {name: _add_clip_column(table, video_root, content_hashes, decoders) for name, table in tables.items()}
    table_hashes = {name: file_hashes[file_name] for name, file_name in file_names.items()}
    return LoadedRelease(
        manifest["dataset"],
        tables,
        table_hashes,
        content_hashes,
        _read_frame_policy(manifest),
        _get_release_row_format(manifest, tables),
    )


def _read_release_manifest(release_directory: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((release_directory / MANIFEST_PATH).read_bytes())
    except FileNotFoundError:
        raise UsageError(f"{release_directory} has no {MANIFEST_PATH}. Pass a subdirectory of out/release.") from None
    except ValueError:
        raise UsageError(f"{release_directory / MANIFEST_PATH} is damaged. Download the release again.") from None
    if manifest["format_version"] > FORMAT_VERSION:
        raise UsageError(
            f"{release_directory} has format {manifest['format_version']}, from a newer CueGate. Upgrade CueGate."
        )
    return manifest


def _verify_source_videos(
    tables: dict[str, pl.DataFrame], video_root: Path, expected_hashes: dict[str, str] | None, decoders: DecoderPool
) -> dict[str, str]:
    """Return the content hash of each source video. Raise `UsageError` if one is missing or has changed.

    `expected_hashes` is None for format 1, which does not record them.
    """
    sources_by_table = {
        name: set(table.select(build_source_video_expression(table)).to_series()) for name, table in tables.items()
    }
    source_names = set().union(*sources_by_table.values())
    if outside_names := sorted(
        name for name in source_names if not Path(os.path.normpath(video_root / name)).is_relative_to(video_root)
    ):
        raise UsageError(
            f"The release references a video outside the video root (--video-root {video_root}): {outside_names[0]}"
        )
    if expected_hashes is not None:
        source_names &= expected_hashes.keys()
    content_hashes = decoders.hash_files(video_root, sorted(source_names))
    required_names = source_names & {
        source for name, sources in sources_by_table.items() if not name.endswith(_ARCHIVE_TABLE) for source in sources
    }
    if missing := sorted(required_names - content_hashes.keys()):
        raise UsageError(
            f"{len(missing):,} of {len(required_names):,} videos are missing, such as {video_root / missing[0]}. "
            "Check --video-root."
        )
    if changed := [
        name
        for name, content_hash in content_hashes.items()
        if expected_hashes and expected_hashes[name] != content_hash
    ]:
        raise UsageError(
            f"{len(changed):,} of {len(content_hashes):,} videos are not the files that the release was built from, "
            f"such as {video_root / changed[0]}. "
            "Restore the original files, or rebuild the release from the current ones."
        )
    return content_hashes


def _get_release_row_format(manifest: dict[str, Any], tables: dict[str, pl.DataFrame]) -> ReleaseRowFormat:
    if manifest["format_version"] >= 3:
        return ReleaseRowFormat(**manifest["row_format"])
    has_hops = any("hops" in table for table in tables.values())  # formats 1 and 2 have one of two row formats
    return ReleaseRowFormat("question_id" if has_hops else "sample_id", has_hops)


def _read_frame_policy(manifest: dict[str, Any]) -> FramePolicy:
    """Return the build's frame policy. Format 1 records it only in the options of the stages that sent frames."""
    stage_options = (stage["settings"]["options"] for stage in manifest["stages"].values())
    raw_policy = manifest.get("policy") or next(options["policy"] for options in stage_options if "policy" in options)
    return FramePolicy(**raw_policy | {"max_frames": max(2, raw_policy["max_frames"])})


def _add_clip_column(
    table: pl.DataFrame, video_root: Path, content_hashes: dict[str, str], decoders: DecoderPool
) -> pl.DataFrame:
    """Return the format 1 `table` with a `clip` column: each row's window, or its whole video if it has none."""
    if "video_end" in get_struct_field_names(table, "videos"):
        span = pl.struct(start=select_first_video_field("video_start"), end=select_first_video_field("video_end"))
    else:
        jobs = [DecodeJob(video_root / name, content_hash) for name, content_hash in content_hashes.items()]
        durations = dict(
            zip(content_hashes, decoders.run_jobs_with_cache("Reading videos", read_duration, jobs), strict=True)
        )
        for name, duration_or_error in durations.items():
            if isinstance(duration_or_error, UnreadableVideoError):
                raise UsageError(f"{video_root / name} cannot be read: {duration_or_error}. Restore the original file.")
        span = pl.struct(
            start=0.0, end=select_first_video_field("video").replace_strict(durations, return_dtype=pl.Float64)
        )
    return table.with_columns(clip=pl.struct(source=select_first_video_field("video"), spans=pl.concat_list(span)))
