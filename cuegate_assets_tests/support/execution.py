"""Utilities that execute stages and store tables without Dagster."""

from cuegate_assets.models.runtime import PipelineRunResources
from cuegate_assets.pipeline.execution import execute_stage_if_stale

_PROVENANCE_FIELDS = {"code_version", "inputs", "settings", "settled", "usage", "seconds"}


def execute_stages(freshness, stages, run_id="run"):
    """Execute `stages` in one runtime, and return the names of those that were built."""
    with PipelineRunResources(freshness.graph.settings) as runtime:
        return [stage.name for stage in stages if execute_stage_if_stale(stage, freshness, runtime, run_id)]


def replace_table(store, table, outcome):
    """Store `outcome` under the provenance of the existing table, as a faulty stage would."""
    provenance = store.read_metadata(table.name).model_dump(include=_PROVENANCE_FIELDS)
    with store.write_uncommitted_table(table, [outcome]) as pending:
        pending.commit(**provenance)
