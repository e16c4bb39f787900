"""The summary at the end of a run: row counts, check results, an example row and output paths."""

from cuegate_assets.cli.costs import print_cost_table
from cuegate_assets.cli.printing import print_line, print_omitted_row_counts, print_table
from cuegate_assets.pipeline.gates import ROUTINE_CHECKS
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.stage import Stage
from cuegate_assets.reports.run_report import RunReport, TableCheckStatusLine


def print_run_summary(graph: StageGraph, report: RunReport) -> None:
    built_stages = [graph.stages[name] for name in report.built]
    _print_stage_row_counts(graph, built_stages)
    _print_check_results(report.checks)
    print_cost_table("Spent by", report.spent)
    for dataset in graph.datasets:
        if dataset.training_table in report.built:
            for prompt, answer in (
                dataset.select_example(graph.store.scan_table(dataset.training_table)).collect().iter_rows()
            ):
                print_line(f"\nA row of {dataset.training_table}:\n{prompt}\nAnswer: {answer}")
    if built_stages:
        print_line(f"\n{'tables':<19}{graph.store.output / 'tables'}")
    for stage in built_stages:
        if stage.output_directory:
            index_page = stage.output_directory / "index.html"
            print_line(f"{stage.name:<19}{index_page if index_page.exists() else stage.output_directory}")
            print_omitted_row_counts(graph.store.read_metadata(stage.name).notes.get("left_out", {}))
    for warning in report.warnings:
        print_line(f"\nWarning: {warning}")
    if report.was_up_to_date:
        print_line("\nEverything was up to date, so nothing was run.")
    elif built_stages and not report.spent:
        print_line("\nThis run made no request.")


def _print_stage_row_counts(graph: StageGraph, built_stages: list[Stage]) -> None:
    """Print each stage's input and output row counts, the reason for each empty table, and failed request counts."""
    metadata_by_stage = {stage.name: graph.store.read_metadata(stage.name) for stage in built_stages}
    rows = []
    for stage in built_stages:
        metadata = metadata_by_stage[stage.name]
        if not (stage.output_directory or stage.is_dropped_rows_report):
            rows_in = f"{metadata.rows_in:,}" if stage.has_funnel else ""
            rows.append((stage.name, rows_in, f"{metadata.rows:,}", metadata.drop_summary))
    print_table(("Stage", "In", "Kept", "Dropped"), rows)
    for stage in built_stages:
        metadata = metadata_by_stage[stage.name]
        if not metadata.rows and (metadata.rows_in or not stage.upstream_stage_names):
            line = f"{stage.name} is empty: it {metadata.empty_table_explanation}."
            most_common_reason = max(metadata.drops, key=metadata.drops.__getitem__, default="")
            if detail := graph.store.read_drops(stage.name).filter(reason=most_common_reason)["detail"].first():
                line += f" For one: {detail!s}"
            print_line(line)
    if failure_counts := [
        f"{metadata.failed_request_count:,} in {name}"
        for name, metadata in metadata_by_stage.items()
        if metadata.failed_request_count
    ]:
        print_line(f"Requests that failed: {', '.join(failure_counts)}. `cuegate run --retry-failed` asks them again.")


def _print_check_results(checks: list[TableCheckStatusLine]) -> None:
    """Print a table of `checks`. Routine checks that pass are only counted."""
    listed_checks = [check for check in checks if check.status != "pass" or check.name not in ROUTINE_CHECKS]
    print_table(("Table", "Check", "Status", "Result"), listed_checks)
    if routine_count := len(checks) - len(listed_checks):
        print_line(f"{routine_count} checks of files, row counts and freshness pass.")
    if unknown_count := sum(check.status == "unknown" for check in checks):
        print_line(f"{unknown_count} checks could not judge, and so have not passed.")
