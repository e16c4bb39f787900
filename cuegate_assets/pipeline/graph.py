"""The dependency graph of a build's stages, with their roles and versions."""

import graphlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from cuegate_assets.common.code_version import compute_code_version
from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.config.models import RoleName
from cuegate_assets.config.shared import DatasetIndependentSettings
from cuegate_assets.models.model_role import RoleModelClient
from cuegate_assets.pipeline.pilot import PILOT_SIZE_OPTION
from cuegate_assets.pipeline.stage import DatasetDefinition, Stage
from cuegate_assets.tables.store import TableStore

# /a, \\server\a, ~/a, ../a, C:\a or s3://a
_EXTERNAL_PATH_PATTERN = re.compile(r"[/\\]|(?:~|\.\.|\w+:)[/\\]")


def _validate_and_sort_stages(declared: Iterable[Stage]) -> dict[str, Stage]:
    """Return the stages by name, in topological order and otherwise as `declared`. Datasets may share a stage."""
    stages: dict[str, Stage] = {}
    for stage in declared:
        if stages.setdefault(stage.name, stage) is not stage:
            raise UsageError(f"Two stages have a table named {stage.name!r}. Rename one, or share one Stage object.")
    for stage in stages.values():
        if missing := [name for name in stage.upstream_stage_names if name not in stages]:
            raise UsageError(f"Stage {stage.name!r} reads {missing[0]!r}, which no stage produces.")
    try:
        return {stage.name: stage for stage in sort_stages_topologically(list(stages.values()), lambda ready: ready[0])}
    except graphlib.CycleError as error:
        raise UsageError(f"The stages' inputs form a cycle: {' → '.join(error.args[1])}.") from None


def sort_stages_topologically(stages: Sequence[Stage], select_next: Callable[[list[Stage]], Stage]) -> Iterator[Stage]:
    """Yield `stages` after their inputs. `select_next` chooses among the ready ones, listed in the given order."""
    sorter, ready_names = (
        graphlib.TopologicalSorter({stage.name: stage.upstream_stage_names for stage in stages}),
        set[str](),
    )
    sorter.prepare()
    while sorter.is_active():
        ready_names.update(sorter.get_ready())
        yield (stage := select_next([stage for stage in stages if stage.name in ready_names]))
        ready_names.remove(stage.name)
        sorter.done(stage.name)


def _create_stage_model_roles(stage: Stage, settings: DatasetIndependentSettings) -> dict[RoleName, RoleModelClient]:
    task_names = {role: [task.name for task in stage.tasks if task.role == role] for role in stage.roles}
    return {role: RoleModelClient(role, settings, names, stage.prompts) for role, names in task_names.items()}


class StageGraph:
    """The stages of all configured datasets, in topological order.

    Code and prompts are read once. Create a new graph to detect an edit to either.
    """

    def __init__(
        self,
        settings: DatasetIndependentSettings,
        datasets: Sequence[DatasetDefinition],
        extra_stages: Mapping[str, Sequence[Stage]],
    ) -> None:
        if unknown_datasets := extra_stages.keys() - {dataset.name for dataset in datasets}:
            raise UsageError(
                f"Extra stages were given for dataset {min(unknown_datasets)!r}, but the settings have no such section."
            )
        self.settings, self.store = settings, TableStore(settings.output)
        self.datasets = [
            replace(dataset, stages=[*dataset.stages, *extra_stages.get(dataset.name, ())]) for dataset in datasets
        ]
        self.stages = _validate_and_sort_stages(stage for dataset in self.datasets for stage in dataset.stages)
        self._roles = {name: _create_stage_model_roles(stage, settings) for name, stage in self.stages.items()}
        self._versions: dict[str, str] = {}
        self._descriptions: dict[str, dict[str, Any]] = {}

    def get_stage_model_roles(self, stage: Stage) -> Mapping[RoleName, RoleModelClient]:
        """Return the roles of `stage`, each with only the prompts of that stage's tasks."""
        return self._roles[stage.name]

    def get_subgraph(self, names: Sequence[str]) -> list[Stage]:
        """Return the stages in `names` and their ancestors, in topological order."""
        required_names = set(names)
        for stage in reversed(self.stages.values()):
            if stage.name in required_names:
                required_names.update(stage.upstream_stage_names)
        return [stage for stage in self.stages.values() if stage.name in required_names]

    def get_ancestors(self, stage: Stage) -> list[Stage]:
        """Return the ancestors of `stage`, in topological order."""
        return self.get_subgraph(stage.upstream_stage_names)

    def get_stages_in_release_card(self, release: Stage) -> list[Stage]:
        """Return the stages that the card and manifest of `release` describe: its ancestors in the same dataset."""
        declared = {stage.name for stage in self.get_dataset_of_stage(release).stages}
        return [stage for stage in self.get_ancestors(release) if not stage.output_directory and stage.name in declared]

    def resolve_targets_to_stages(self, names: Sequence[str] = ()) -> list[Stage]:
        """Return the stages or datasets in `names` with their ancestors, in order, or all if `names` is empty."""
        stages_by_name = {dataset.name: [stage.name for stage in dataset.stages] for dataset in self.datasets}
        stages_by_name |= {name: [name] for name in self.stages}
        if unknown_names := [name for name in names if name not in stages_by_name]:
            raise UsageError(
                f"These settings have no asset called {unknown_names[0]}. Choose from: {', '.join(stages_by_name)}."
            )
        return self.get_subgraph([stage for name in names or stages_by_name for stage in stages_by_name[name]])

    def get_dataset_of_stage(self, stage: Stage) -> DatasetDefinition:
        """Return the first dataset that declares `stage`."""
        return next(dataset for dataset in self.datasets if any(member is stage for member in dataset.stages))

    def get_publishable_stage_config(self, stage: Stage) -> dict[str, Any]:
        """Return the options, models and code version of `stage`. It is published, so it has no path or URL."""
        if stage.name not in self._descriptions:
            self._descriptions[stage.name] = self._build_publishable_stage_config(stage)
        return self._descriptions[stage.name]

    def hash_stage_and_ancestor_configs(self, stage: Stage) -> str:
        """Return a hash of the descriptions of `stage` and its ancestors, independent of input and pilot size."""
        descriptions = [self.get_publishable_stage_config(ancestor) for ancestor in self.get_subgraph([stage.name])]
        return compute_digest(
            [item | {"options": item["options"] | {PILOT_SIZE_OPTION: None}} for item in descriptions]
        )[:16]

    def _build_publishable_stage_config(self, stage: Stage) -> dict[str, Any]:
        functions: list[Any] = [stage.function]
        if stage.is_release:  # its card includes the results of upstream checks
            functions += [check.evaluate for ancestor in self.get_ancestors(stage) for check in ancestor.checks]
        return {
            "options": _convert_to_publishable_json(stage.options),
            "models": {
                name: description
                for name, role in self.get_stage_model_roles(stage).items()
                if (description := role.build_model_metadata())
            },
            "code": compute_code_version(*functions),
        }

    def get_stage_version(self, stage: Stage) -> str:
        """Return a hash of the options, models, prompts, code and schema of `stage`."""
        if stage.name not in self._versions:
            role_versions = [role.version for role in self.get_stage_model_roles(stage).values()]
            full_options = repr(dict(stage.options))  # includes the paths that the description omits
            self._versions[stage.name] = compute_digest(
                self.get_publishable_stage_config(stage), full_options, role_versions, str(stage.table.schema)
            )[:16]
        return self._versions[stage.name]


def _convert_to_publishable_json(value: Any) -> Any:
    """Return `value` as JSON-compatible data, with local paths removed."""
    match value:
        case BaseModel():
            return _convert_to_publishable_json(vars(value))
        case Mapping():
            return {
                _convert_to_publishable_json(key): _convert_to_publishable_json(member) for key, member in value.items()
            }
        case list() | tuple():
            return [_convert_to_publishable_json(member) for member in value]
        case Path():
            return value.name if value.suffix and not value.is_dir() else "folder"
        case str() if _EXTERNAL_PATH_PATTERN.match(value):
            return f"path-{compute_digest(value)[:8]}"
    return value
