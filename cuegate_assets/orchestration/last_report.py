"""A cache of the last run's report. If nothing has changed, a run returns it without starting a Dagster run."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from cuegate_assets.common.code_version import compute_code_version
from cuegate_assets.common.files import get_cached_file_digest
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.common.locks import acquire_lock
from cuegate_assets.common.output_directory import DisplacedUserFileBackup, ManifestTrackedDirectory
from cuegate_assets.orchestration.instance import get_dagster_home
from cuegate_assets.pipeline.freshness import FreshnessChecker
from cuegate_assets.pipeline.gates import UP_TO_DATE, list_stage_checks
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.stage import Stage
from cuegate_assets.reports.run_report import RunReport, TableCheckStatusLine


class _CachedRunReport(BaseModel, extra="forbid"):
    state: str
    checks: list[TableCheckStatusLine]


def _get_run_report_cache_path(graph: StageGraph) -> Path:
    """Return the cache file's path. It is in the instance directory, so deleting that forces a Dagster run."""
    return get_dagster_home(graph.settings.output) / "last_report.json"


def _compute_run_report_cache_key(graph: StageGraph, selected_stages: list[Stage]) -> str:
    """Return a hash of everything that the check results depend on: the settings, the checks' code and the tables."""
    checks = [check for stage in selected_stages for check in list_stage_checks(stage)]
    code_hash = compute_code_version(*(check.evaluate for check in checks))
    table_metadata = [metadata.model_dump() for metadata in graph.store.read_all_metadata().values()]
    return compute_digest(
        repr(graph.settings),
        [stage.name for stage in selected_stages],
        [check.name for check in checks],
        code_hash,
        table_metadata,
    )


def cache_successful_run_report(report: RunReport, graph: StageGraph, selected_stages: list[Stage]) -> None:
    """Cache `report` if the run had no errors and left every table up to date."""
    is_up_to_date = all(line.status == "pass" for line in report.checks if line.name == UP_TO_DATE)
    if is_up_to_date and not report.errors:
        cached_report = _CachedRunReport(
            state=_compute_run_report_cache_key(graph, selected_stages), checks=report.checks
        )
        path, backup = _get_run_report_cache_path(graph), DisplacedUserFileBackup(graph.settings.output)
        with (
            acquire_lock(path.with_name(".lock"), str(path.parent)),
            ManifestTrackedDirectory(path.parent, backup) as output,
        ):
            if _read_cached_run_report(path):
                output.add_existing_files_to_manifest({path: get_cached_file_digest(path)})
            output.write_files({path: cached_report.model_dump_json().encode()})


def _read_cached_run_report(path: Path) -> _CachedRunReport | None:
    try:
        return _CachedRunReport.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None


def load_cached_run_report_if_fresh(graph: StageGraph, selected_stages: list[Stage]) -> RunReport | None:
    """Return the cached report if it covers exactly `selected_stages` and they are all up to date, else None."""
    if not (cached_report := _read_cached_run_report(_get_run_report_cache_path(graph))):
        return None
    freshness = FreshnessChecker(graph)
    if cached_report.state != _compute_run_report_cache_key(graph, selected_stages) or any(
        map(freshness.get_stale_reason, selected_stages)
    ):
        return None
    return RunReport(built=[stage.name for stage in selected_stages], checks=cached_report.checks, was_up_to_date=True)
