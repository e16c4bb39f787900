"""Detecting orphaned runs, whose process has died. Dagster would show them as started and queue behind them forever.

A process that executes a run holds a lock file named after the run id. The lock is released when the process exits.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from cuegate_assets.common.files import get_file_stat
from cuegate_assets.common.locks import acquire_lock, is_locked
from cuegate_assets.orchestration.instance import get_dagster_home

_UNFINISHED_STATUSES = [dg.DagsterRunStatus.STARTING, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING]
_STARTUP_TIMEOUT_S = 120  # a new run's process acquires its lock well within this time


def _get_run_lock_directory(output_directory: Path) -> Path:
    return output_directory / ".runs"


@contextmanager
def hold_run_liveness_lock(run_id: str, output_directory: Path) -> Iterator[None]:
    """Hold the lock file that shows that this process is executing the run `run_id`."""
    path = _get_run_lock_directory(output_directory) / f"{run_id}.{os.getpid()}"
    temp_path = path.with_name(f".{path.name}")
    with acquire_lock(temp_path, "this run"):
        temp_path.rename(path)  # so that no other process sees the file unlocked
        try:
            yield
        finally:
            path.unlink()


def fail_orphaned_runs(instance: dg.DagsterInstance, output_directory: Path) -> None:
    """Mark as failed each unfinished run on `output_directory` whose process has died."""
    # A host project's instance also has runs without CueGate assets, which never acquire a lock.
    is_cuegate_instance = Path(instance.root_directory).resolve() == get_dagster_home(output_directory).resolve()
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED_STATUSES)):
        lock_paths = [
            path
            for path in _get_run_lock_directory(output_directory).glob(f"{run.run_id}.*")
            if _is_run_lock_file(path)
        ]
        if any(map(is_locked, lock_paths)):
            continue
        stale_lock_paths = [
            path for path in lock_paths if path.exists()
        ]  # a process that exits cleanly removes its file
        if stale_lock_paths or (
            is_cuegate_instance and _get_seconds_since_last_event(instance, run) > _STARTUP_TIMEOUT_S
        ):
            instance.report_run_failed(
                run, "The run's process died. Its completed work is stored; launch the run again."
            )
            for path in stale_lock_paths:
                path.unlink(missing_ok=True)


def _is_run_lock_file(path: Path) -> bool:
    """Return whether `path` is as `hold_run_liveness_lock` creates it: an empty file whose suffix is a process id."""
    file_stat = get_file_stat(path)
    return path.suffix[1:].isdigit() and not path.is_symlink() and file_stat is not None and file_stat.size == 0


def _get_seconds_since_last_event(instance: dg.DagsterInstance, run: dg.DagsterRun) -> float:
    """Return the seconds since the last event of `run`, or 0 if it has none."""
    last_events = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    return time.time() - last_events[0].timestamp if last_events else 0
