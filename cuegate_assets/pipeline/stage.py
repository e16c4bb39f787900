"""The declarations of a dataset: its stages, and their sources, tasks and checks."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.files import get_file_stat
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.config.models import ROLES, RoleName
from cuegate_assets.models.request import Form
from cuegate_assets.pipeline.evaluation_sample import EvaluationSample
from cuegate_assets.pipeline.review_entries import ReviewEntry, ReviewIndex
from cuegate_assets.pipeline.workload import DatasetInputSizeEstimator
from cuegate_assets.tables.checks import Result
from cuegate_assets.tables.outcome import Outcome
from cuegate_assets.tables.schema import Table
from cuegate_assets.tables.store import TableStore
from cuegate_assets.video.listing import compute_video_directory_digest, list_input_files

BarChartData = Mapping[str, float]
_TEXT_TO_JSON_FORM = Form(has_schema=True)


@dataclass(frozen=True)
class Source:
    """Input files and video directories that no stage produces."""

    name: str
    description: str
    paths: Sequence[Path] = ()  # files, and directories of which every file but CueGate's output is tracked
    video_folders: Sequence[Path] = ()  # directories of which only the videos are tracked
    more_paths: Callable[[], Sequence[Path]] = list  # files that are known only once another stage has run
    state: Callable[[], object] = list  # returns the relevant part of a file that is only partly tracked
    gates_release: bool = False  # whether a change during a run prevents the release of that run's tables

    def compute_version(self) -> str:
        """Return a hash that changes when any of the files, or `state`, changes."""
        files = [file for path in self.paths for file in (list_input_files(path) if path.is_dir() else [path])]
        file_stats = [(file.name, get_file_stat(file)) for file in (*files, *self.more_paths())]
        return compute_digest(
            file_stats, [compute_video_directory_digest(video_root) for video_root in self.video_folders], self.state()
        )


@dataclass(frozen=True)
class Check:
    """A test of a stored table. A failed blocking check stops the downstream stages, including any release."""

    name: str
    description: str
    evaluate: Callable[[TableStore], Result]
    blocking: bool = False
    waits_for: str | None = None  # a downstream table that contains the measurements


@dataclass(frozen=True)
class Task:
    """One type of request that a stage sends to a role. Its prompt is the file `<role>/<name>.txt`."""

    role: RoleName
    name: str
    form: Form = _TEXT_TO_JSON_FORM
    # False if the settings turn the task off: its role then needs no model, no readiness check and no label in the UI.
    is_enabled: bool = True
    is_on_demand: bool = False  # whether some input makes it send requests even if `is_enabled` is False
    max_requests: float = float("inf")  # limits the estimate, for a stage that takes a sample

    def __str__(self) -> str:
        return f"{self.role}/{self.name}"


@dataclass(frozen=True)
class DagsterTableDisplaySpec:
    """The metadata that the Dagster UI displays for a table, besides its counts and a preview."""

    plots: Callable[[TableStore], Mapping[str, BarChartData]] | None = None
    samples: Callable[[TableStore], list[ReviewEntry]] | None = None
    checks: Sequence[str] = ()  # the checks whose results are shown with the table
    funnel: Mapping[str, str] = field(default_factory=dict)  # the upstream stages, each with the unit of its rows


@dataclass(frozen=True)
class Stage:
    """A table and the function that builds it.

    The function receives one keyword argument for each dependency declared here, and no other. The stage's version
    therefore covers everything that determines its result, provided that `sources` lists each file that it reads.
    """

    table: Table[Any]
    function: Callable[..., Outcome | Iterable[Outcome]]
    inputs: Sequence[str] = ()  # upstream tables, each passed under its name
    scans: Sequence[str] = ()  # the same, but passed as lazy frames
    options: Mapping[str, Any] = field(default_factory=dict)  # settings, each passed under its name
    tasks: Sequence[Task] = ()  # each task's role is passed under the role's name
    prompts: Path | None = None  # the directory of the tasks' prompts, if they are not built in
    sources: Sequence[Source] = ()  # the files that it reads, through paths among its options
    state_files: Sequence[Source] = ()  # files that it reads and then extends, so their version is taken afterwards
    prepare: Callable[[TableStore], None] | None = (
        None  # runs before its freshness is evaluated, with the stored tables
    )
    try_sources: Callable[[], object] | None = None  # validates the sources before any stage runs
    decodes: bool = False  # passes `decoders`
    drops_of: Sequence[str] = ()  # passes `drops`: the drops of these stages
    output_directory: Path | None = None  # passes it: an empty staging directory, whose files then move here
    writes_in_place: bool = False  # passes it without staging, so that an interrupted function can resume
    is_release: bool = False  # passes `provenance`, and runs only if no upstream blocking check fails
    after: Sequence[str] = ()  # further tables that must be up to date first, such as those that a release reports on
    has_funnel: bool = True  # False if it generates rows, and so has no input rows to account for
    checks: Sequence[Check] = ()
    views: DagsterTableDisplaySpec = field(default_factory=DagsterTableDisplaySpec)

    def __post_init__(self) -> None:
        """Raise `UsageError` unless the declaration matches the function's signature."""
        if not inspect.isfunction(self.function) or self.function.__closure__:
            raise UsageError(
                f"Stage {self.name!r}: got {self.function!r}; expected a plain function. "
                "Pass captured values as options."
            )
        if invalid_roles := [task.role for task in self.tasks if task.role not in ROLES]:
            raise UsageError(
                f"Stage {self.name!r}: invalid role {invalid_roles[0]!r} in tasks; expected one of {', '.join(ROLES)}."
            )
        parameters = sorted(inspect.signature(self.function).parameters)
        if parameters != sorted(self.function_argument_names):
            raise UsageError(
                f"The stage {self.name} declares {sorted(self.function_argument_names)}, "
                f"but {self.function.__name__} takes {parameters}."
            )

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def roles(self) -> list[RoleName]:
        return list(dict.fromkeys(task.role for task in self.tasks))

    @property
    def is_dropped_rows_report(self) -> bool:
        """Whether its rows are the drops of other stages."""
        return bool(self.drops_of) and not (self.has_funnel or self.output_directory)

    @property
    def upstream_stage_names(self) -> list[str]:
        return list(dict.fromkeys([*self.inputs, *self.scans, *self.drops_of, *self.after]))

    @property
    def function_argument_names(self) -> list[str]:
        """The names of the keyword arguments that the function receives."""
        extras = {
            "decoders": self.decodes,
            "drops": self.drops_of,
            "output_directory": self.output_directory,
            "provenance": self.is_release,
        }
        extra_names = (name for name, is_declared in extras.items() if is_declared)
        return [*self.inputs, *self.scans, *self.options, *self.roles, *extra_names]


@dataclass(frozen=True)
class DatasetDefinition:
    """A dataset's stages, and the callbacks and columns that the commands use."""

    name: str
    description: str  # two sentences on what it is for
    stages: Sequence[Stage]  # in topological order
    workload_reader: DatasetInputSizeEstimator
    training_table: str
    select_example: Callable[
        [pl.LazyFrame], pl.LazyFrame
    ]  # selects a prompt and its answer from that table, for display
    load_review_index: Callable[[TableStore], ReviewIndex]  # the kept and dropped rows, for review
    load_evaluation_samples: Callable[
        [TableStore, str], list[EvaluationSample]
    ]  # the rows of a split, for `cuegate evaluate`
    find_review_keys: Callable[[TableStore, set[str]], set[str]]  # the decisions' keys that match a row, fact or cue
    # For `cuegate explain`:
    get_id_aliases: Callable[[TableStore, str], list[str]]  # the ids that the tables use for a path or an id
    id_columns: Sequence[str]  # the most specific first
    shown_columns: Sequence[str]

    @property
    def sources(self) -> list[Source]:
        """The distinct sources of its stages."""
        return list({source.name: source for stage in self.stages for source in stage.sources}.values())
