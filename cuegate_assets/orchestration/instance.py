"""The Dagster instance in a build's output directory."""

from pathlib import Path

from cuegate_assets.common.files import create_file_if_absent
from cuegate_assets.common.locks import acquire_lock

_DEFAULT_DAGSTER_YAML = """\
telemetry: {enabled: false}
nux: {enabled: false}
compute_logs: {module: dagster._core.storage.noop_compute_log_manager, class: NoOpComputeLogManager}
concurrency: {runs: {max_concurrent_runs: 1}}
"""


def get_dagster_home(output_directory: Path) -> Path:
    return output_directory / "dagster"


def create_dagster_home(output_directory: Path) -> Path:
    """Create the instance directory if needed, and return it. An existing `dagster.yaml` is never overwritten."""
    home = get_dagster_home(output_directory)
    with acquire_lock(home / ".lock", str(home)):
        create_file_if_absent(home / "dagster.yaml", _DEFAULT_DAGSTER_YAML.encode())
    return home
