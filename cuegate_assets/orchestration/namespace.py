"""The Dagster names of one configuration's assets, jobs and resources."""

from dataclasses import dataclass

import dagster as dg


@dataclass(frozen=True)
class DagsterNamespace:
    """Prefixes Dagster names, so that several configurations and a host project can share one `Definitions`."""

    prefix: str | None = None

    def get_asset_key(self, table: str) -> dg.AssetKey:
        """Return the asset key of the table or source named `table`."""
        return dg.AssetKey([self.prefix, table] if self.prefix else [table])

    def add_namespace_prefix(self, name: str) -> str:
        """Return `name` with the prefix, for a job, group, step, sensor or resource."""
        return f"{self.prefix}_{name}" if self.prefix else name
