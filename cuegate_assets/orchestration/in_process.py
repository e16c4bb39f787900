"""Running a selection of stages through Dagster, in this process."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
import yaml

from cuegate_assets.common.errors import CueGateError, UsageError
from cuegate_assets.common.interruption import register_shutdown_hook
from cuegate_assets.common.locks import acquire_lock
from cuegate_assets.orchestration.automation import build_stage_asset_selection, define_in_process_job
from cuegate_assets.orchestration.factory import build_dagster_definitions_from_graph
from cuegate_assets.orchestration.liveness import fail_orphaned_runs
from cuegate_assets.orchestration.namespace import DagsterNamespace
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.stage import Stage
from cuegate_assets.reports.run_report import RunReport, TableCheckStatusLine

_QUIET_RUN_CONFIG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def build_job_for_selected_stages(graph: StageGraph, selected_stages: list[Stage]) -> dg.JobDefinition:
    """Return the resolved job that materializes and checks `selected_stages`."""
    job = define_in_process_job(
        "cuegate_run",
        build_stage_asset_selection(selected_stages, DagsterNamespace()),
        "What `cuegate run` was asked for.",
    )
    return dg.Definitions.merge(
        build_dagster_definitions_from_graph(graph, DagsterNamespace()), dg.Definitions(jobs=[job])
    ).resolve_job_def(job.name)


def execute_dagster_job_in_process(
    job: dg.JobDefinition, dagster_home: Path, output_directory: Path
) -> dg.ExecuteInProcessResult:
    """Run `job` in this process, and store its run history in the Dagster instance at `dagster_home`, for the UI."""
    run_id = str(uuid.uuid4())
    with (
        _translate_run_history_db_errors(dagster_home),
        acquire_lock(dagster_home / ".run.lock", str(output_directory)),
        _open_dagster_instance(dagster_home) as instance,
        register_shutdown_hook(lambda: _report_run_canceled(instance, run_id)),
    ):
        fail_orphaned_runs(instance, output_directory)
        with _abort_on_event_log_error(instance):
            return job.execute_in_process(_QUIET_RUN_CONFIG, instance=instance, run_id=run_id, raise_on_error=False)


def _open_dagster_instance(dagster_home: Path) -> dg.DagsterInstance:
    """Open the instance. Dagster globs for `dagster.yaml`, and would miss it in a directory such as `run[1]`."""
    overrides = yaml.safe_load((dagster_home / "dagster.yaml").read_bytes())
    return dg.DagsterInstance.local_temp(str(dagster_home), overrides=overrides)


class _EventLogWriteError(BaseException):
    """Not an `Exception`, since Dagster's log handler prints each of those before it passes it on."""


@contextmanager
def _abort_on_event_log_error(instance: dg.DagsterInstance) -> Iterator[None]:
    """End the run silently if `instance` cannot store an event, as on a full disk, and raise the first such error."""
    handle_new_event = instance.handle_new_event
    errors: list[sqlalchemy.exc.OperationalError] = []

    def store_event_or_abort_run(*args: Any, **kwargs: Any) -> None:
        try:
            handle_new_event(*args, **kwargs)
        except sqlalchemy.exc.OperationalError as error:
            errors.append(error)
            raise _EventLogWriteError from None

    instance.handle_new_event = store_event_or_abort_run  # type: ignore[method-assign]
    try:
        yield
    except* _EventLogWriteError:
        pass
    if errors:
        raise errors[0]


@contextmanager
def _translate_run_history_db_errors(dagster_home: Path) -> Iterator[None]:
    """Translate database errors of Dagster's run history, which is often the first write to fail on a full disk."""
    try:
        yield
    except sqlalchemy.exc.OperationalError as error:
        raise error.orig or error from None
    except sqlalchemy.exc.DatabaseError as error:
        raise CueGateError(
            f"The run history in {dagster_home} is damaged ({error.orig}). "
            f"Delete {dagster_home / 'history'} and {dagster_home / 'schedules'}, "
            "which contain no tables or cached replies."
        ) from None


def _report_run_canceled(instance: dg.DagsterInstance, run_id: str) -> None:
    if dagster_run := instance.get_run_by_id(run_id):
        instance.report_run_canceled(dagster_run, "Stopped by a signal.")


def build_run_report(result: dg.ExecuteInProcessResult, table_order: list[str]) -> RunReport:
    """Return a report of the Dagster events in `result`, with the tables in `table_order`."""
    built_tables = {event.asset_key.path[-1] for event in result.get_asset_materialization_events() if event.asset_key}
    report = RunReport(built=[name for name in table_order if name in built_tables])
    for check in result.get_asset_check_evaluations():
        status, summary = str(check.metadata["status"].value), str(check.metadata["summary"].value)
        report.checks.append(TableCheckStatusLine(check.asset_key.path[-1], check.check_name, status, summary))
    report.checks.sort(key=lambda line: table_order.index(line.table))
    failed_checks = [line for line in report.checks if line.status == "fail"]
    report.errors += [CueGateError(f"{line.name} fails on {line.table}: {line.summary}.") for line in failed_checks]
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if (failure_data := failure.user_failure_data) and "exit_status" in failure_data.metadata:
            is_usage_error = failure_data.metadata["exit_status"].value == UsageError.exit_status
            report.errors.append(
                UsageError(failure_data.description) if is_usage_error else CueGateError(failure_data.description)
            )
        elif not (failed_checks and str(event.step_key).startswith("check_")):  # a blocking check also fails its step
            report.errors.append(CueGateError(f"{event.step_key} failed:\n{failure.error_display_string}"))
    if not (result.success or report.errors):
        report.errors.append(CueGateError(f"Run {result.run_id} did not finish. `cuegate ui` has its log."))
    return report
