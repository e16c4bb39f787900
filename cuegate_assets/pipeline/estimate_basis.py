"""The input size that is stored with a table, so that `cuegate plan` can scale its usage later."""

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.models.runtime import PipelineRunResources
from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.stage import Stage
from cuegate_assets.tables.store import UsageEstimateBaseline

_MAX_STORED_ITEMS = 100


def build_usage_estimate_baseline(
    stage: Stage, graph: StageGraph, runtime: PipelineRunResources
) -> UsageEstimateBaseline | None:
    """Return the baseline to store with the table of `stage`, or None if its requests cannot be scaled."""
    reader = graph.get_dataset_of_stage(stage).workload_reader
    task_names = [str(task) for task in stage.tasks if task.is_enabled]
    if not task_names or reader.table not in (ancestor.name for ancestor in graph.get_ancestors(stage)):
        return None
    sizes = reader.read_from_store(graph.store).item_sizes
    return UsageEstimateBaseline(
        recipe=graph.hash_stage_and_ancestor_configs(stage),
        items={key: sizes[key] for key in sorted(sizes, key=compute_digest)[:_MAX_STORED_ITEMS]},
        total_size=sizes.total(),
        measured_tasks=task_names,
        cache_position=runtime.reply_cache.get_max_rowid(),
    )
