"""Jobs, the daily schedule and the sensors."""

from typing import Any

import dagster as dg

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.files import get_file_stat
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.orchestration.checks import build_dagster_check_result_fields
from cuegate_assets.orchestration.liveness import fail_orphaned_runs
from cuegate_assets.orchestration.namespace import DagsterNamespace
from cuegate_assets.pipeline.freshness import FreshnessChecker
from cuegate_assets.pipeline.gates import UP_TO_DATE, check_stage_up_to_date
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.stage import DatasetDefinition, Stage

_WATCH_INTERVAL_S = 30
_DEBOUNCE_INTERVAL_S = 300


def build_stage_asset_selection(stages: list[Stage], namespace: DagsterNamespace) -> dg.AssetSelection:
    """Return a selection of the assets of `stages`, with their sources and checks."""
    sources = {source.name for stage in stages for source in stage.sources}
    return dg.AssetSelection.assets(
        *(namespace.get_asset_key(name) for name in (*(stage.name for stage in stages), *sources))
    )


def define_in_process_job(name: str, assets: dg.AssetSelection, description: str) -> Any:
    """Return a job that runs `assets` in one process.

    Spawning a step costs seconds, and the heavy work already runs in other processes.
    """
    return dg.define_asset_job(name, assets, description=description, executor_def=dg.in_process_executor)


def build_dataset_job(dataset: DatasetDefinition, graph: StageGraph, namespace: DagsterNamespace) -> Any:
    return define_in_process_job(
        namespace.add_namespace_prefix(dataset.name),
        build_stage_asset_selection(graph.resolve_targets_to_stages([dataset.name]), namespace),
        dataset.description,
    )


def build_asset_check_schedule(graph: StageGraph, namespace: DagsterNamespace) -> dg.ScheduleDefinition:
    checks = dg.AssetSelection.checks_for_assets(*map(namespace.get_asset_key, graph.stages))
    job = define_in_process_job(namespace.add_namespace_prefix("checks"), checks, "Runs every check, and no model.")
    cron = graph.settings.check_schedule
    try:
        return dg.ScheduleDefinition(
            name=namespace.add_namespace_prefix("daily_checks"),
            job=job,
            cron_schedule=cron,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise UsageError(
            f"check_schedule: {cron!r} is not a valid cron expression. Expected minute, hour, day, month and weekday, "
            "as in '0 6 * * *'."
        ) from None


def build_freshness_sensor(graph: StageGraph, namespace: DagsterNamespace) -> dg.SensorDefinition:
    sources = {source.name: source for dataset in graph.datasets for source in dataset.sources}.values()

    @dg.sensor(
        name=namespace.add_namespace_prefix("watch_sources"),
        minimum_interval_seconds=_WATCH_INTERVAL_S,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def report_source_changes(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Update each asset's up_to_date check when files change, and fail orphaned runs. Starts no run."""
        fail_orphaned_runs(context.instance, graph.settings.output)
        freshness = FreshnessChecker(graph)
        versions = {source.name: freshness.get_source_version(source) for source in sources}
        results = {name: check_stage_up_to_date(stage, freshness) for name, stage in graph.stages.items()}
        # A run reports this check too, so an unchanged result must be emitted again after a table is written.
        state_hash = compute_digest(
            versions,
            [
                (name, result.summary, get_file_stat(graph.store.get_table_path(name)))
                for name, result in results.items()
            ],
        )
        if state_hash == context.cursor:
            return dg.SensorResult()
        events: list[Any] = [
            dg.AssetObservation(namespace.get_asset_key(name), tags={"dagster/data_version": version})
            for name, version in versions.items()
        ]
        # Dagster's own "Unsynced" marks only the direct children of a change. This check marks all descendants.
        events += [
            dg.AssetCheckEvaluation(
                namespace.get_asset_key(name), UP_TO_DATE, **build_dagster_check_result_fields(result)
            )
            for name, result in results.items()
        ]
        return dg.SensorResult(asset_events=events, cursor=state_hash)

    return report_source_changes


def build_rebuild_sensor(dataset: DatasetDefinition, job: Any, namespace: DagsterNamespace) -> dg.SensorDefinition:
    @dg.sensor(
        name=namespace.add_namespace_prefix(f"build_{dataset.name}_on_change"),
        job=job,
        minimum_interval_seconds=_DEBOUNCE_INTERVAL_S,
    )
    def request_run_on_change(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Build the dataset once its videos or annotations have changed and then been stable for one sensor tick."""
        version = compute_digest([source.compute_version() for source in dataset.sources])
        is_stable = context.cursor == version  # otherwise files may still be being copied
        return dg.SensorResult([dg.RunRequest(run_key=version)] if is_stable else [], cursor=version)

    return request_run_on_change
