"""`<dataset>_settings.json`, which records what `localize` wrote for one dataset of an output directory."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from cuegate_assets.common.files import get_cached_file_digest
from cuegate_assets.common.output_directory import ManifestTrackedDirectory
from cuegate_assets.common.progress import log_info
from cuegate_assets.config.training import TrainerName
from cuegate_assets.training.exports import ExportedTrainerFiles
from cuegate_assets.training.trainers import (
    TRAINERS,
    get_trainer_arguments_file_name,
    list_trainer_support_and_args_files,
)
from cuegate_assets.video.listing import CLIP_NAME

_SUFFIX = "_settings.json"


class LocalizedDatasetMetadata(BaseModel, extra="forbid"):
    video_root: str
    sampling: dict[str, float]
    tables: dict[str, str]  # the hash of each table of the release
    clips_version: str = ""  # a hash of the sampling and the code that the clips were rendered with
    exports: dict[TrainerName, ExportedTrainerFiles] = {}


def get_export_record_path(output_directory: Path, dataset: str) -> Path:
    return output_directory / f"{dataset}{_SUFFIX}"


def _read_dataset_export_record(path: Path) -> LocalizedDatasetMetadata | None:
    """Return the record at `path`, or None if the file is missing, invalid or about another dataset."""
    try:
        record = LocalizedDatasetMetadata.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None
    prefix = f"{path.name.removesuffix(_SUFFIX)}_"
    is_valid = (record.tables or record.clips_version) and all(name.startswith(prefix) for name in record.tables)
    return record if is_valid else None


def read_trainer_exports(
    output: ManifestTrackedDirectory, current_dataset: str
) -> dict[str, dict[TrainerName, ExportedTrainerFiles]]:
    """Return the exports in `output` whose tables all exist, by dataset and trainer.

    Log each unusable export, except those of `current_dataset`, which is being localized.
    """
    exports: dict[str, dict[TrainerName, ExportedTrainerFiles]] = {}
    for path in output.list_manifest_paths():
        if not (path.name.endswith(_SUFFIX) and path.exists()):
            continue
        dataset, record = path.name.removesuffix(_SUFFIX), _read_dataset_export_record(path)
        errors = [] if record else [f"{path} is invalid"]
        for trainer_name, export in record.exports.items() if record else ():
            if missing := [name for name in export.files if not (output.root / name).is_file()]:
                errors.append(f"{output.root / missing[0]} is missing")
            else:
                exports.setdefault(dataset, {})[trainer_name] = export
        if errors and dataset != current_dataset:
            log_info(f"{'; '.join(errors)}. Localize {dataset} again to include it in the arguments")
    return exports


def add_legacy_export_files_to_manifest(output: ManifestTrackedDirectory, clips: ManifestTrackedDirectory) -> None:
    """List the files of each dataset that has a record but no manifest, as in a directory from 0.4.0 or earlier.

    A record has no hashes of those files, so they are listed as unverified: they are backed up, never deleted.
    """
    has_listed_clips = bool(clips.list_manifest_paths())
    clip_paths: list[Path] = []
    hashes: dict[Path, str | None] = {}
    for path in sorted(output.root.glob(f"*{_SUFFIX}")):
        if (output.is_path_in_manifest(path) and has_listed_clips) or not (record := _read_dataset_export_record(path)):
            continue
        dataset = path.name.removesuffix(_SUFFIX)
        if record.clips_version:
            matches = filter(None, (CLIP_NAME.fullmatch(clip.name) for clip in clips.root.glob("*.mp4")))
            clip_paths += [clips.root / match[0] for match in matches if match["dataset"] == dataset]
        if not output.is_path_in_manifest(path):
            hashes |= dict.fromkeys(
                output.root / name for name in _list_possible_export_file_names(output.root, dataset, record)
            )
            hashes[path] = get_cached_file_digest(path)
    clips.add_existing_files_to_manifest(dict.fromkeys(clip_paths))
    output.add_existing_files_to_manifest(hashes)


def _list_possible_export_file_names(
    output_directory: Path, dataset: str, record: LocalizedDatasetMetadata
) -> list[str]:
    """Return the names that `localize` can have written for `record`, or for an earlier release of `dataset`."""
    table_names = {f"{dataset}_validation", *(name.removesuffix(".parquet") for name in record.tables)}
    names = [name for export in record.exports.values() for name in export.files]
    for trainer_name, trainer in TRAINERS.items():
        is_before_arguments = trainer_name == "verl" and "exports" not in record.model_fields_set  # 0.2.1
        if is_before_arguments or (output_directory / get_trainer_arguments_file_name(trainer_name)).exists():
            names += [
                *(name + trainer.suffix for name in table_names),
                *list_trainer_support_and_args_files(trainer_name),
            ]
    return [name for name in names if "/" not in name]
