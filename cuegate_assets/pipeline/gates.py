"""Evaluation of checks: the built-in ones, those that a stage declares, and the gate before a release."""

import polars as pl
import pyarrow as pa

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.pipeline.freshness import FreshnessChecker, format_stale_stage_reasons
from cuegate_assets.pipeline.privacy import scan_for_private_data
from cuegate_assets.pipeline.provenance import ReleaseProvenance
from cuegate_assets.pipeline.stage import Check, Stage
from cuegate_assets.pipeline.stage_directories import find_modified_files
from cuegate_assets.tables import checks
from cuegate_assets.tables.checks import Result, build_check_result_from_violations, create_unknown_check_result
from cuegate_assets.tables.store import TableStore

UP_TO_DATE = "up_to_date"
UP_TO_DATE_DESCRIPTION = "The table, and all above it, are what the present settings, code and source files give."
# Summaries list these only when they do not pass.
ROUTINE_CHECKS = ("schema", "funnel", "files", "reconciles", UP_TO_DATE)


def list_stage_checks(stage: Stage) -> list[Check]:
    """Return the checks on the stored table of `stage`. `up_to_date` is separate: it needs more than the store."""

    def check_stage_schema(store: TableStore) -> Result:
        return checks.check_table_integrity_and_schema(store, stage.table)

    def check_stage_row_accounting(store: TableStore) -> Result:
        return checks.check_row_counts_reconcile(store, stage.name)

    def check_stage_files_unmodified(store: TableStore) -> Result:
        assert stage.output_directory is not None
        return build_check_result_from_violations(
            {"files missing or changed": find_modified_files(stage.output_directory, store.read(stage.name))}
        )

    built_in_checks = [
        Check("schema", "The file is as built, with the declared columns.", check_stage_schema, blocking=True)
    ]
    if stage.has_funnel:
        built_in_checks.append(
            Check("funnel", "Rows in = rows kept + rows dropped.", check_stage_row_accounting, blocking=True)
        )
    if stage.output_directory:
        built_in_checks.append(
            Check("files", "The folder holds the files that were written.", check_stage_files_unmodified, blocking=True)
        )
    return [*built_in_checks, *stage.checks]


def check_stage_up_to_date(stage: Stage, freshness: FreshnessChecker) -> Result:
    """Return a warning if `stage` or any of its ancestors is stale."""
    if stale := freshness.find_stale_stages(stage):
        return Result("warn", len(stale), f"not up to date. {format_stale_stage_reasons(stale)}", offenders=list(stale))
    return Result("pass", 0, "up to date")


def evaluate_check(check: Check, stage: Stage, freshness: FreshnessChecker) -> Result:
    """Return the result of `check`, or `unknown` if its table or measurements are missing or stale."""
    graph = freshness.graph
    if not graph.store.was_table_ever_built(stage.name):
        return create_unknown_check_result(f"{stage.name} has not been built")
    if graph.store.has_table(stage.name) and graph.store.read_metadata(
        stage.name
    ).code_version != graph.get_stage_version(stage):
        return create_unknown_check_result(f"it was built with other settings or code; run `cuegate run {stage.name}`")
    if check.waits_for and freshness.get_stale_reason(graph.stages[check.waits_for]):
        return create_unknown_check_result(f"not measured as things stand; run `cuegate run {check.waits_for}`")
    try:
        return check.evaluate(graph.store)
    except (CueGateError, pl.exceptions.PolarsError, pa.ArrowException, OSError) as error:
        return Result("fail", None, f"the table cannot be read: {str(error).splitlines()[0]}")


def enforce_release_gates(release: Stage, freshness: FreshnessChecker) -> ReleaseProvenance:
    """Evaluate the checks upstream of `release` and return its provenance. Raise if a blocking check fails.

    Dagster's blocking applies only within one run, so the checks are evaluated again.
    """
    results: dict[str, dict[str, Result]] = {}
    reported_names = {stage.name for stage in freshness.graph.get_stages_in_release_card(release)}
    for stage in (stage for stage in freshness.graph.get_ancestors(release) if not stage.output_directory):
        stage_results = {}
        for check in (check for check in list_stage_checks(stage) if check.blocking or stage.name in reported_names):
            result = stage_results[check.name] = evaluate_check(check, stage, freshness)
            if check.blocking and result.status == "fail":
                raise CueGateError(f"No release was written: {check.name} fails on {stage.name}: {result.summary}.")
        if stage.name in reported_names:
            results[stage.name] = stage_results
    store, settings = freshness.graph.store, freshness.graph.settings
    descriptions = {
        check.name: check.description for name in results for check in list_stage_checks(freshness.graph.stages[name])
    }
    records = {name: store.read_metadata(name) for name in results}
    return ReleaseProvenance(
        records, results, descriptions, lambda directory: scan_for_private_data(directory, settings)
    )
