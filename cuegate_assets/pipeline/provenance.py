"""The build information that a release stage receives."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from cuegate_assets.tables.checks import Result
from cuegate_assets.tables.store import TableMetadata


@dataclass(frozen=True)
class ReleaseProvenance:
    """The metadata and check results of the stages upstream of a release."""

    records: Mapping[str, TableMetadata]  # by stage name, in topological order
    checks: Mapping[str, Mapping[str, Result]]  # by table, then by name
    check_descriptions: Mapping[str, str]
    check_privacy: Callable[[Path], Result]  # scans a directory for this build's paths, keys and addresses
