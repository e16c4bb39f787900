"""Run planning: which stages are stale and what their requests will cost, without executing a stage."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cuegate_assets.config.models import RoleName
from cuegate_assets.models.costs import RoleCost, TokenUsage
from cuegate_assets.models.model_role import RoleModelClient
from cuegate_assets.models.reply_cache import ReplyCache, get_reply_cache_path
from cuegate_assets.models.request import Form
from cuegate_assets.models.runtime import PipelineRunResources
from cuegate_assets.pipeline.freshness import FreshnessChecker
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.pilot import get_pilot_directory
from cuegate_assets.pipeline.stage import DatasetDefinition, Stage, Task
from cuegate_assets.pipeline.workload import DatasetInputSize
from cuegate_assets.planning.estimates import estimate_task_token_usage
from cuegate_assets.tables.store import TableMetadata, TableStore
from cuegate_assets.video.decoder_pool import DecoderPool


@dataclass(frozen=True)
class TaskUsageEstimate:
    """The estimated remaining usage of one task."""

    task: Task
    remaining_usage: TokenUsage
    is_upper_bound: bool  # after a change, the number of cached replies that still apply is unknown
    is_measured: bool
    needs_model: bool  # whether a reply is likely to be missing from the cache


@dataclass
class StageFreshnessAndCostEstimate:
    """The freshness of one stage, and the plans of its tasks if it is stale."""

    name: str
    is_up_to_date: bool
    cached_reply_count: int = 0
    tasks: list[TaskUsageEstimate] = field(default_factory=list)

    @property
    def remaining_usage(self) -> TokenUsage:
        return sum((task.remaining_usage for task in self.tasks), TokenUsage())


@dataclass(frozen=True)
class RunCostEstimate:
    """The stage plans of a run, with the remaining cost of each role."""

    stages: list[StageFreshnessAndCostEstimate]
    role_costs: list[RoleCost]
    inputs: dict[str, str]  # the workload summary of each dataset


def estimate_run_cost(graph: StageGraph, names: Sequence[str] = (), *, wait: bool = True) -> RunCostEstimate:
    """Return the freshness and the remaining cost of each stage in a run of `names`.

    Raise if a stage could not read its files. If `wait` is False and another host has the reply cache open, raise
    `LockBusyError`.
    """
    with PipelineRunResources(graph.settings, wait=wait) as runtime:
        has_cache = get_reply_cache_path(graph.settings.cache_directory).exists()
        planner = _RunCostEstimator(graph, runtime.reply_cache if has_cache else None, runtime.decoders)
        stages = [planner.estimate_stage_work(stage) for stage in graph.resolve_targets_to_stages(names)]
        inputs = {name: workload.summary for name, workload in planner.workloads.items()}
        return RunCostEstimate(stages, planner.estimate_role_costs(stages), inputs)


class _RunCostEstimator:
    """Estimates remaining usage from the stored tables, the pilot and the reply cache."""

    def __init__(self, graph: StageGraph, cache: ReplyCache | None, decoders: DecoderPool) -> None:
        self._graph, self._freshness, self._cache, self._decoders = graph, FreshnessChecker(graph), cache, decoders
        self._stores = [graph.store, TableStore(get_pilot_directory(graph.settings))]
        self._count_replies_after = functools.cache(lambda rowid: cache.count_entries_by_kind(rowid) if cache else {})
        self.workloads: dict[str, DatasetInputSize] = {}  # by dataset

    def estimate_stage_work(self, stage: Stage) -> StageFreshnessAndCostEstimate:
        plan = StageFreshnessAndCostEstimate(stage.name, not self._freshness.find_stale_stages(stage))
        # The UI runs no plan, so it may have stored an empty table from invalid input.
        if stage.try_sources and not (plan.is_up_to_date and self._graph.store.read_metadata(stage.name).rows):
            stage.try_sources()
        if (
            stage.name == (dataset := self._graph.get_dataset_of_stage(stage)).workload_reader.table
            and not plan.is_up_to_date
        ):
            self._get_dataset_input_size(dataset)  # reads the input, and raises the errors that a run would
        for task in (task for task in stage.tasks if task.is_enabled):
            plan.cached_reply_count += self._count_cached_replies(stage, task, after_rowid=0)
            if not plan.is_up_to_date:
                plan.tasks.append(self._estimate_remaining_task_usage(stage, task))
        return plan

    def _count_cached_replies(self, stage: Stage, task: Task, after_rowid: int) -> int:
        """Count the replies cached after `after_rowid` for the current model and prompt of `task`, on any input."""
        role = self._graph.get_stage_model_roles(stage)[task.role]
        return (
            self._count_replies_after(after_rowid).get(role.get_reply_cache_kind(task.name), 0) if role.has_model else 0
        )

    def _get_dataset_input_size(self, dataset: DatasetDefinition) -> DatasetInputSize:
        if dataset.name not in self.workloads:
            sizing = dataset.workload_reader
            is_table_current = not self._freshness.find_stale_stages(self._graph.stages[sizing.table])
            workload = (
                sizing.read_from_store(self._graph.store)
                if is_table_current
                else sizing.estimate_from_files(self._decoders, self._stores)
            )
            self.workloads[dataset.name] = workload
        return self.workloads[dataset.name]

    def _select_baseline_metadata(self, stage: Stage) -> TableMetadata | None:
        """Return the metadata to scale from. Prefer the current recipe, and then the full build to the pilot."""
        records = [store.read_metadata(stage.name) for store in self._stores if store.has_table(stage.name)]
        return min(
            records,
            key=lambda metadata: (
                not self._matches_current_stage_config(metadata, stage),
                not (metadata.basis and metadata.basis.total_size),
            ),
            default=None,
        )

    def _matches_current_stage_config(self, record: TableMetadata, stage: Stage) -> bool:
        return record.basis is not None and record.basis.recipe == self._graph.hash_stage_and_ancestor_configs(stage)

    def _has_model_stage_config_changed(self, stage: Stage) -> bool:
        """Return whether the last built model stage among `stage` and its ancestors had a different recipe."""
        for ancestor in reversed(self._graph.get_subgraph([stage.name])):
            if ancestor.tasks and (record := self._select_baseline_metadata(ancestor)):
                return not self._matches_current_stage_config(record, ancestor)
        return False

    def _estimate_remaining_task_usage(self, stage: Stage, task: Task) -> TaskUsageEstimate:
        record, store = self._select_baseline_metadata(stage), self._graph.store
        workload = self._get_dataset_input_size(self._graph.get_dataset_of_stage(stage))
        total, cached, is_measured = estimate_task_token_usage(task, workload, record)
        new_reply_count = self._count_cached_replies(
            stage, task, record.basis.cache_position if record and record.basis else 0
        )
        remaining = total.subtract_clamped(cached)
        remaining = remaining * max(0, 1 - new_reply_count / remaining.requests) if remaining.requests else remaining
        # An upstream table will change although the input size has not, so an estimate of 0 is unreliable.
        is_unexplained = (
            round(remaining.requests) == 0 and store.has_table(stage.name) and self._has_pending_input_change(stage)
        )
        has_new_weights = self._freshness.have_model_weights_changed(stage)
        is_upper_bound = is_unexplained or has_new_weights or self._has_model_stage_config_changed(stage)
        cached_count = self._count_cached_replies(stage, task, after_rowid=0)
        # With replies but no measured build, the estimate is too rough to tell whether any are missing.
        has_misses = round(total.requests) > cached_count and (is_measured or not cached_count)
        # A task that sent nothing in a pilot may have work in the rest of the input.
        has_new_input = bool(record and record.basis and workload.item_sizes.total() > record.basis.total_size)
        needs_model = has_new_weights or has_misses or (has_new_input and not cached_count)
        return TaskUsageEstimate(task, total if is_upper_bound else remaining, is_upper_bound, is_measured, needs_model)

    def _has_pending_input_change(self, stage: Stage) -> bool:
        has_stale_input = bool(self._freshness.find_stale_stages(stage).keys() - {stage.name})
        return (
            has_stale_input
            or self._freshness.get_input_versions(stage) != self._graph.store.read_metadata(stage.name).inputs
        )

    def estimate_role_costs(self, stages: Sequence[StageFreshnessAndCostEstimate]) -> list[RoleCost]:
        tasks_by_role: dict[RoleName, list[TaskUsageEstimate]] = {}
        for task in (task for stage in stages for task in stage.tasks):
            tasks_by_role.setdefault(task.task.role, []).append(task)
        return [
            self._estimate_role_cost(RoleModelClient(name, self._graph.settings), tasks)
            for name, tasks in tasks_by_role.items()
        ]

    def _estimate_role_cost(self, role: RoleModelClient, tasks: list[TaskUsageEstimate]) -> RoleCost:
        usage = sum((task.remaining_usage for task in tasks), TokenUsage())
        seconds_per_token = (
            self._cache.get_seconds_per_token(role.throughput_cache_key) if self._cache and role.has_model else None
        )
        has_token_counts = all(task.is_measured or not task.remaining_usage.requests for task in tasks)
        seconds = (
            None
            if usage.requests and (seconds_per_token is None or not has_token_counts)
            else (seconds_per_token or 0) * usage.tokens
        )
        price = role.model.price if role.has_model else None
        return RoleCost(role.name, usage, seconds, price, any(task.is_upper_bound for task in tasks), has_token_counts)


def list_required_model_roles(stages: Iterable[Stage]) -> list[RoleName]:
    """Return the roles of the enabled tasks of `stages`."""
    return list(dict.fromkeys(task.role for stage in stages for task in stage.tasks if task.is_enabled))


def group_request_forms_by_role(plans: Iterable[StageFreshnessAndCostEstimate]) -> dict[RoleName, set[Form]]:
    """Return the request forms of each role that is expected to send requests under `plans`."""
    forms: dict[RoleName, set[Form]] = {}
    for task in (task.task for plan in plans for task in plan.tasks if task.needs_model):
        forms.setdefault(task.role, set()).add(task.form)
    return forms
