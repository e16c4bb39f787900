"""The Python API of `cuegate run`."""

from collections.abc import Mapping, Sequence

from cuegate_assets.common.errors import translate_io_errors
from cuegate_assets.datasets.registry import Settings, build_stage_graph
from cuegate_assets.orchestration.instance import create_dagster_home
from cuegate_assets.orchestration.last_report import cache_successful_run_report, load_cached_run_report_if_fresh
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.stage import Stage
from cuegate_assets.reports.run_report import RunReport, compute_role_costs
from cuegate_assets.reports.unmatched_decisions import describe_unmatched_review_decisions


def run(
    settings: Settings,
    names: Sequence[str] = (),
    *,
    retry_failed: bool = False,
    stages: Mapping[str, Sequence[Stage]] | None = None,
    sample: int | None = None,
) -> RunReport:
    """Materialize and check the assets in `names` and their dependencies, or all assets if `names` is empty.

    `retry_failed` retries the requests that failed in earlier runs. `stages` adds custom stages, by dataset.
    `sample` builds a pilot on that many videos of each dataset, in `<output>/pilot`.
    """
    return materialize_graph_assets(
        build_stage_graph(settings, stages, pilot_size=sample), names, retry_failed=retry_failed
    )


def materialize_graph_assets(graph: StageGraph, names: Sequence[str], *, retry_failed: bool) -> RunReport:
    """Materialize the assets of `graph` in `names`, and return the report, with a warning for unmatched decisions."""
    report = _run_stages_or_reuse_cached_report(graph, names, retry_failed=retry_failed)
    released_datasets = [
        dataset
        for dataset in graph.datasets
        if dataset.training_table in report.built and any(stage.is_release for stage in dataset.stages)
    ]
    with translate_io_errors():  # a pilot has no release, and only some of the rows that decisions name
        if warning := describe_unmatched_review_decisions(graph, released_datasets):
            report.warnings.append(warning)
    return report


def _run_stages_or_reuse_cached_report(graph: StageGraph, names: Sequence[str], *, retry_failed: bool) -> RunReport:
    selected_stages = graph.resolve_targets_to_stages(names)
    with translate_io_errors():
        if not retry_failed and (report := load_cached_run_report_if_fresh(graph, selected_stages)):
            return report
        # Imported lazily, since importing Dagster takes longer than the up-to-date check above.
        from cuegate_assets.orchestration.in_process import (
            build_job_for_selected_stages,
            build_run_report,
            execute_dagster_job_in_process,
        )
        from cuegate_assets.planning.plan import estimate_run_cost, list_required_model_roles
        from cuegate_assets.planning.preparation import check_model_roles_ready, delete_cached_request_failures

        job, output_directory = build_job_for_selected_stages(graph, selected_stages), graph.settings.output
        home = create_dagster_home(output_directory)  # first, so that an unwritable directory fails before any request
        if retry_failed:
            delete_cached_request_failures(graph, selected_stages)
        # Planning rereads the input files, so it is done only to find the models that have pending requests.
        roles = (
            check_model_roles_ready(graph, estimate_run_cost(graph, names).stages)
            if list_required_model_roles(selected_stages)
            else []
        )
        if errors := [role.error for role in roles if role.error]:
            return RunReport(errors=list(dict.fromkeys(errors)))
        report = build_run_report(
            execute_dagster_job_in_process(job, home, output_directory), [stage.name for stage in selected_stages]
        )
        report.spent = compute_role_costs(graph)
        cache_successful_run_report(report, graph, selected_stages)
    return report
