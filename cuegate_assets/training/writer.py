"""Updating the trainers' files in a `localize` output directory for one dataset."""

import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.output_directory import ManifestTrackedDirectory
from cuegate_assets.common.progress import log_info
from cuegate_assets.config.training import TrainerName, TrainingSettings
from cuegate_assets.training.dataset_records import (
    LocalizedDatasetMetadata,
    get_export_record_path,
    read_trainer_exports,
)
from cuegate_assets.training.exports import AllDatasetsTrainerExports, ExportedTrainerFiles
from cuegate_assets.training.trainers import (
    TRAINERS,
    get_trainer_arguments_file_name,
    list_trainer_support_and_args_files,
)


class TrainerFileWriter:
    """Writes one dataset's tables, and keeps each trainer's arguments consistent with the tables that remain."""

    def __init__(self, output: ManifestTrackedDirectory, dataset: str, options: TrainingSettings, version: str) -> None:
        """Read the exports in `output`. Those of `dataset` with another `version` are stale."""
        self._output, self._dataset, self._options = output, dataset, options
        self._other_datasets = read_trainer_exports(output, dataset)
        previous_exports = self._other_datasets.pop(dataset, {})
        # The exports of `dataset` for other trainers that are still valid.
        self.retained_exports = {
            trainer_name: export
            for trainer_name, export in previous_exports.items()
            if trainer_name != options.format and export.version == version
        }

    def validate_thinking_setting_consistency(self) -> None:
        """Raise `UsageError` if the arguments would omit another dataset, unless `force` is set."""
        trainer_name, thinking = self._options.format, self._options.thinking
        for dataset, export in self._get_other_exports(trainer_name).items():
            if export.thinking == thinking:
                continue
            conflict = (
                f"{dataset} was localized in {self._output.root} {'without' if thinking else 'with'} --thinking, "
                f"and {get_trainer_arguments_file_name(trainer_name)} has one thinking setting for all datasets"
            )
            if not self._options.force:
                raise UsageError(
                    f"{conflict}. Use the same setting or another --output. "
                    f"To change both, pass --force and then localize {dataset} again."
                )
            log_info(f"{conflict}. The arguments omit {dataset} until it is localized with the same setting")

    def list_output_paths(self, table_names: Collection[str]) -> list[Path]:
        """Return the paths that are written for the release's `table_names`."""
        trainer_name, root = self._options.format, self._output.root
        names = [
            *(name + TRAINERS[trainer_name].suffix for name in table_names),
            *list_trainer_support_and_args_files(trainer_name),
        ]
        return [*(root / name for name in names), get_export_record_path(root, self._dataset)]

    def remove_obsolete_tables(self, exports: Mapping[TrainerName, ExportedTrainerFiles]) -> list[Path]:
        """Remove the dataset's tables that are in none of `exports`, and return the deleted paths."""
        root = self._output.root
        expected = {root / name for export in exports.values() for name in export.files}
        expected.add(get_export_record_path(root, self._dataset))
        paths = [path for path in self._output.list_manifest_paths() if path.name.startswith(f"{self._dataset}_")]
        return self._output.remove_tracked_files(path for path in paths if path not in expected)

    def write_files(
        self, tables: Mapping[str, bytes], record: LocalizedDatasetMetadata
    ) -> tuple[list[str], list[Path]]:
        """Write `tables` by name, the shared files and `record`. Return the arguments and the deleted paths."""
        root = self._output.root
        contents = {root / name: content for name, content in tables.items()}
        export_sets = {trainer_name: self._build_export_set(trainer_name, record) for trainer_name in TRAINERS}
        rewritten_names = []
        for trainer_name, export_set in export_sets.items():
            if export_set and trainer_name == self._options.format:
                contents |= _build_trainer_support_and_args_files(trainer_name, export_set)
            elif (
                export_set
                and trainer_name not in record.exports
                and self._arguments_file_references_dataset(trainer_name)
            ):
                contents |= _build_trainer_support_and_args_files(trainer_name, export_set)
                rewritten_names.append(get_trainer_arguments_file_name(trainer_name))
        contents[get_export_record_path(root, self._dataset)] = record.model_dump_json(indent=1).encode()
        self._output.write_files(contents)
        for name in rewritten_names:
            log_info(f"Rewrote {root / name} without {self._dataset}, whose tables for that trainer were out of date")
        deleted_paths = self.remove_obsolete_tables(record.exports)
        for trainer_name in (name for name, export_set in export_sets.items() if not export_set):
            # Tables without an export, as 0.2.1 wrote them, still need their reward.
            is_in_use = any(
                path.name.endswith(TRAINERS[trainer_name].suffix) for path in self._output.list_manifest_paths()
            )
            names = (
                [get_trainer_arguments_file_name(trainer_name)]
                if is_in_use
                else list_trainer_support_and_args_files(trainer_name)
            )
            deleted_paths += self._output.remove_tracked_files(root / name for name in names)
        return shlex.split(
            contents[root / get_trainer_arguments_file_name(self._options.format)].decode()
        ), deleted_paths

    def _arguments_file_references_dataset(self, trainer_name: TrainerName) -> bool:
        """Return whether the trainer's arguments file references a table of the dataset."""
        path = self._output.root / get_trainer_arguments_file_name(trainer_name)
        if not (self._output.is_path_in_manifest(path) and path.is_file()):
            return False
        return f"{self._dataset}_" in path.read_text(errors="replace").replace(str(self._output.root), "")

    def _get_other_exports(self, trainer_name: TrainerName) -> dict[str, ExportedTrainerFiles]:
        datasets = self._other_datasets.items()
        return {dataset: exports[trainer_name] for dataset, exports in datasets if trainer_name in exports}

    def _build_export_set(
        self, trainer_name: TrainerName, record: LocalizedDatasetMetadata
    ) -> AllDatasetsTrainerExports | None:
        exports = list(self._get_other_exports(trainer_name).values())
        if trainer_name in record.exports:
            exports.append(record.exports[trainer_name])
        if not exports:
            return None
        return AllDatasetsTrainerExports(
            self._output.root, [export for export in exports if export.thinking == exports[-1].thinking]
        )


def _build_trainer_support_and_args_files(
    trainer_name: TrainerName, export_set: AllDatasetsTrainerExports
) -> dict[Path, bytes]:
    trainer = TRAINERS[trainer_name]
    contents = {
        export_set.output_directory / name: build_file(export_set) for name, build_file in trainer.support_files.items()
    }
    arguments = f"{shlex.join(trainer.build_arguments(export_set))}\n".encode()
    return contents | {export_set.output_directory / get_trainer_arguments_file_name(trainer_name): arguments}


def reject_overwrite_of_user_files(
    output: ManifestTrackedDirectory, paths: Sequence[Path], source_paths: Collection[Path]
) -> None:
    """Raise `UsageError` if one of `paths` exists and is not in the manifest, or is one of the real `source_paths`."""
    real_root = output.root.resolve()
    conflicts = [
        path
        for path in paths
        if real_root / path.name in source_paths or (not output.is_path_in_manifest(path) and os.path.lexists(path))
    ]
    if conflicts:
        others = f", and {len(conflicts) - 1:,} more" if conflicts[1:] else ""
        raise UsageError(
            f"localize would overwrite a source video or a file that it did not write: {conflicts[0]}{others}. "
            "Move the file, or choose another --output."
        )
