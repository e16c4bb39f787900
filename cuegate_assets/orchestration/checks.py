"""Checks as Dagster asset checks. They are separate from their assets, so that a schedule can run only the checks."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from cuegate_assets.orchestration.assets import get_run_freshness_checker
from cuegate_assets.orchestration.metadata import build_dagster_preview_table
from cuegate_assets.orchestration.namespace import DagsterNamespace
from cuegate_assets.orchestration.resources import convert_errors_to_step_failure
from cuegate_assets.pipeline.gates import (
    UP_TO_DATE,
    UP_TO_DATE_DESCRIPTION,
    check_stage_up_to_date,
    evaluate_check,
    list_stage_checks,
)
from cuegate_assets.pipeline.stage import Check, Stage
from cuegate_assets.tables.checks import Result

_DECIMAL_PLACES = 4


def build_dagster_check_result_fields(result: Result) -> dict[str, Any]:
    """Return the fields of a Dagster check result for `result`.

    Only `pass` passes. `warn` and `unknown` have severity WARN, and `fail` has severity ERROR.
    """
    metadata: dict[str, Any] = {"status": result.status, "summary": result.summary}
    for name, number in {"value": result.value, **result.figures}.items():
        if number is not None:
            metadata[name] = round(float(number), _DECIMAL_PLACES)
    if result.offenders:
        metadata["offending_ids"] = build_dagster_preview_table([{"id": id_} for id_ in result.offenders])
    return {
        "passed": result.status == "pass",
        "severity": dg.AssetCheckSeverity.ERROR if result.status == "fail" else dg.AssetCheckSeverity.WARN,
        "metadata": metadata,
    }


def build_asset_checks(stage: Stage, namespace: DagsterNamespace) -> list[dg.AssetChecksDefinition]:
    """Return the check steps of `stage`: one that runs immediately, and one per later table that checks depend on."""
    checks_by_dependency: dict[str | None, list[Check]] = {}
    for check in list_stage_checks(stage):
        checks_by_dependency.setdefault(check.waits_for, []).append(check)
    return [
        _build_dagster_check_step(stage, checks, waits_for, namespace)
        for waits_for, checks in checks_by_dependency.items()
    ]


def _build_dagster_check_step(
    stage: Stage, checks: list[Check], waits_for: str | None, namespace: DagsterNamespace
) -> dg.AssetChecksDefinition:
    """Return one step for `checks` that runs after the table `waits_for`, or with `up_to_date` if that is None."""
    key, name = namespace.get_asset_key(stage.name), f"check_{namespace.add_namespace_prefix(stage.name)}"
    additional_deps = [namespace.get_asset_key(waits_for)] if waits_for else None
    specs = [
        dg.AssetCheckSpec(
            check.name,
            asset=key,
            description=check.description,
            blocking=check.blocking,
            additional_deps=additional_deps,
        )
        for check in checks
    ]
    if waits_for:
        name += f"_with_{waits_for}"
    else:
        specs.append(dg.AssetCheckSpec(UP_TO_DATE, asset=key, description=UP_TO_DATE_DESCRIPTION))

    @dg.multi_asset_check(
        name=name, specs=specs, can_subset=True, required_resource_keys={namespace.add_namespace_prefix("tables")}
    )
    def evaluate_checks(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        freshness = get_run_freshness_checker(context, namespace)
        selected_names = {check_key.name for check_key in context.selected_asset_check_keys}
        with convert_errors_to_step_failure():
            results = {
                check.name: evaluate_check(check, stage, freshness) for check in checks if check.name in selected_names
            }
            if UP_TO_DATE in selected_names:
                results[UP_TO_DATE] = check_stage_up_to_date(stage, freshness)
        for check_name, result in results.items():
            yield dg.AssetCheckResult(asset_key=key, check_name=check_name, **build_dagster_check_result_fields(result))

    return evaluate_checks
