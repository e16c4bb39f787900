"""The top-level steps of `localize`, which converts a release to a trainer's files with local paths."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cuegate_assets.common.errors import CueGateError, UsageError
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.common.locks import acquire_lock
from cuegate_assets.common.output_directory import DisplacedUserFileBackup, ManifestTrackedDirectory
from cuegate_assets.common.progress import log_info
from cuegate_assets.config.training import TrainingSettings
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.training.dataset_records import LocalizedDatasetMetadata, add_legacy_export_files_to_manifest
from cuegate_assets.training.exports import ExportedTrainerFiles, TrainerAdapter, estimate_max_prompt_tokens
from cuegate_assets.training.media import (
    ClipWithSourceHash,
    get_clips_version,
    render_clips,
    resolve_clips_to_source_intervals,
)
from cuegate_assets.training.release_reader import LoadedRelease, load_release
from cuegate_assets.training.rows import (
    TrainingRow,
    TrainingRowsWithOmissionCounts,
    attach_local_videos_to_rows,
    get_clip_key,
)
from cuegate_assets.training.trainers import TRAINERS, get_trainer_arguments_file_name
from cuegate_assets.training.writer import TrainerFileWriter, reject_overwrite_of_user_files
from cuegate_assets.video.clips import (
    build_rendered_clip_video_argument,
    compute_sampled_frame_count,
    get_bounds,
)
from cuegate_assets.video.decoder_pool import DecoderPool

_SHORT_REPLY_TOKENS, _LONG_REPLY_TOKENS = 512, 4096


@dataclass(frozen=True)
class TrainerExportSummary:
    row_counts: dict[Path, int]  # by table
    omitted_counts: dict[Path, Counter[str]]  # by table, then by reason
    arguments: list[str]
    arguments_file: Path
    files: list[Path]  # all of CueGate's files in the output directory


def export_release_for_trainer(
    release_directory: Path, video_root: Path, output: Path, options: TrainingSettings, decoders: DecoderPool
) -> TrainerExportSummary:
    """Render the clips of the release in `release_directory`, and write a trainer's files to `output`.

    The files are the tables, the reward and the arguments.
    """
    video_root, output = video_root.resolve(), output.resolve()
    if output.is_relative_to(release_directory.resolve()):
        raise UsageError(
            f"--output {output} is inside the release {release_directory}, which must contain no local paths. "
            "Choose another directory."
        )
    release = load_release(release_directory, video_root, decoders)
    if release.row_format.has_hops and not options.force:
        _reject_fewer_or_smaller_frames(
            _list_distinct_clips(release), options.apply_frame_overrides_to_policy(release.policy), release.policy
        )
    backup = DisplacedUserFileBackup(output)
    with (
        acquire_lock(output / ".lock", str(output)),
        ManifestTrackedDirectory(output, backup) as output_directory,
        ManifestTrackedDirectory(output / "clips", backup) as clip_directory,
    ):
        add_legacy_export_files_to_manifest(output_directory, clip_directory)
        return _write_clips_and_trainer_files(release, video_root, output_directory, clip_directory, options, decoders)


def _write_clips_and_trainer_files(
    release: LoadedRelease,
    video_root: Path,
    output: ManifestTrackedDirectory,
    clip_directory: ManifestTrackedDirectory,
    options: TrainingSettings,
    decoders: DecoderPool,
) -> TrainerExportSummary:
    """Validate the destinations, render the clips, write the trainer's files, and remove what is obsolete."""
    policy, trainer, clips = (
        options.apply_frame_overrides_to_policy(release.policy),
        TRAINERS[options.format],
        _list_distinct_clips(release),
    )
    clips_version = get_clips_version(policy)
    version = compute_digest(release.table_hashes, release.content_hashes, str(output.root), clips_version)
    writer = TrainerFileWriter(output, release.dataset, options, version)
    clip_paths = [output.root / build_rendered_clip_video_argument(release.dataset, *clip)["video"] for clip in clips]
    source_paths = {(video_root / name).resolve() for name in release.content_hashes}
    reject_overwrite_of_user_files(output, writer.list_output_paths(release.tables), source_paths)
    reject_overwrite_of_user_files(clip_directory, clip_paths if options.clips else [], source_paths)
    writer.validate_thinking_setting_consistency()

    if options.clips:
        clip_entries = {path: clip_directory.find_entry_matching_file(path) for path in clip_paths}
        outdated = {path: entry for path, entry in clip_entries.items() if entry and entry.version != clips_version}
        if outdated:  # No table may reference a clip that is re-rendered with different frames.
            _log_deleted_files(writer.remove_obsolete_tables(writer.retained_exports))
            # An unverified clip stays until its replacement is known: if they are equal, it needs no backup.
            _log_deleted_files(
                clip_directory.remove_tracked_files(path for path, entry in outdated.items() if entry.sha256)
            )
        media = render_clips(clips, clip_paths, video_root, clip_directory, policy, decoders)
    else:
        media = resolve_clips_to_source_intervals(clips, video_root, policy, decoders)
    media_by_key = {get_clip_key(clip.clip): clip_media for clip, clip_media in zip(clips, media, strict=True)}
    tables = {
        name: attach_local_videos_to_rows(table, release.row_format, media_by_key, require_complete_pairs=options.clips)
        for name, table in release.tables.items()
    }
    rows = {name + trainer.suffix: table.rows for name, table in tables.items() if table.rows}
    train_name = _select_train_table(tables, f"{release.dataset}_{options.table}")
    export = _build_trainer_export_metadata(release, rows, train_name, trainer, options.thinking, version)
    record = LocalizedDatasetMetadata(
        video_root=str(video_root),
        sampling=policy.model_dump(),
        tables=release.table_hashes,
        clips_version=clips_version,
        exports=writer.retained_exports | {options.format: export},
    )
    contents = {name: trainer.serialize_table(table_rows, options.thinking) for name, table_rows in rows.items()}
    arguments, deleted_paths = writer.write_files(contents, record)

    used_paths = {Path(row["media"].video) for table_rows in rows.values() for row in table_rows}
    if writer.retained_exports and not options.clips:
        used_paths.update(clip_paths)
    real_clip_directory = clip_directory.root.resolve()
    deleted_paths += clip_directory.remove_tracked_files(
        path
        for path in clip_directory.list_manifest_paths()
        if path.name.startswith(f"{release.dataset}-")
        and path not in used_paths
        and real_clip_directory / path.name not in source_paths
    )
    _log_deleted_files(deleted_paths)
    tables_by_path = {output.root / (name + trainer.suffix): table for name, table in tables.items()}
    return TrainerExportSummary(
        {path: len(table.rows) for path, table in tables_by_path.items()},
        {path: table.omitted_counts for path, table in tables_by_path.items()},
        arguments,
        output.root / get_trainer_arguments_file_name(options.format),
        [*output.list_manifest_paths(), *clip_directory.list_manifest_paths()],
    )


def _log_deleted_files(paths: Sequence[Path]) -> None:
    names = [path.name for path in paths if path.suffix != ".mp4"]
    if clip_count := len(paths) - len(names):
        names.append(f"{clip_count:,} clip{'s' if clip_count > 1 else ''}")
    if names:
        log_info(f"Deleted obsolete files: {', '.join(names)}")


def _list_distinct_clips(release: LoadedRelease) -> list[ClipWithSourceHash]:
    clips = {get_clip_key(clip): clip for table in release.tables.values() for clip in table["clip"].to_list()}
    content_hashes = release.content_hashes
    return [
        ClipWithSourceHash(content_hashes[clip["source"]], clip)
        for clip in clips.values()
        if clip["source"] in content_hashes
    ]


def _reject_fewer_or_smaller_frames(
    clips: list[ClipWithSourceHash], policy: FramePolicy, build_policy: FramePolicy
) -> None:
    """Raise `UsageError` if `policy` gives one of `clips` fewer or smaller frames than `build_policy`."""
    durations = {end - start for start, end in (get_bounds(request.clip["spans"]) for request in clips)}
    has_fewer_frames = any(
        compute_sampled_frame_count(duration, policy) < compute_sampled_frame_count(duration, build_policy)
        for duration in durations
    )
    if has_fewer_frames or policy.max_pixels < build_policy.max_pixels:
        raise UsageError(
            f"fps {policy.fps:g}, max_frames {policy.max_frames} and max_pixels {policy.max_pixels} give "
            f"{'fewer' if has_fewer_frames else 'smaller'} frames than the facts were confirmed in "
            f"(fps {build_policy.fps:g}, max_frames {build_policy.max_frames}, max_pixels {build_policy.max_pixels}), "
            "so the evidence for some answers may not be visible. Use the build's values, or pass --force."
        )


def _select_train_table(tables: dict[str, TrainingRowsWithOmissionCounts], requested_name: str) -> str:
    """Return `requested_name`, or the default table if the release has no such table. Raise if it has no rows."""
    name = requested_name if requested_name in tables else next(iter(tables))
    if name.endswith("_validation"):
        raise CueGateError(
            f"The release has no training rows: table {requested_name} is missing, "
            f"because every video was held out for validation ({name})."
        )
    if not tables[name].rows:
        raise CueGateError(
            f"Every row of {name} was omitted. Most common reason: {tables[name].omitted_counts.most_common(1)[0][0]}."
        )
    return name


def _build_trainer_export_metadata(
    release: LoadedRelease,
    rows: dict[str, list[TrainingRow]],
    train_name: str,
    trainer: TrainerAdapter,
    thinking: bool,
    version: str,
) -> ExportedTrainerFiles:
    all_rows = [row for table_rows in rows.values() for row in table_rows]
    validation_file_name = f"{release.dataset}_validation{trainer.suffix}"
    return ExportedTrainerFiles(
        files=list(rows),
        train=train_name + trainer.suffix,
        validation=validation_file_name if validation_file_name in rows else None,
        thinking=thinking,
        prompt_tokens=estimate_max_prompt_tokens(all_rows),
        response_tokens=_LONG_REPLY_TOKENS if thinking or release.row_format.has_hops else _SHORT_REPLY_TOKENS,
        max_frames=max(row["media"].nframes for row in all_rows),
        max_pixels=max(row["media"].resized_width * row["media"].resized_height for row in all_rows),
        version=version,
    )
