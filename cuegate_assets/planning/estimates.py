"""Estimation of a task's requests and tokens, by scaling an earlier build's usage to the current input size."""

from typing import NamedTuple

from cuegate_assets.models.costs import TokenUsage
from cuegate_assets.pipeline.stage import Task
from cuegate_assets.pipeline.workload import DatasetInputSize
from cuegate_assets.tables.store import TableMetadata


class TokenUsageEstimate(NamedTuple):
    total: TokenUsage  # with an empty reply cache
    cached: TokenUsage  # the part that the earlier build has cached, if only the input has changed
    is_measured: bool  # if False, the request count is approximate and the token counts are unknown


def get_recorded_task_token_usage(record: TableMetadata, task: str) -> TokenUsage:
    """Return the usage of the valid replies to `task` in the build of `record`, including cache hits."""
    counts = record.usage.get(task, {})
    valid_count = counts.get("distinct", 0) - counts.get("failed", 0)
    return TokenUsage(valid_count, counts.get("distinct_prompt_tokens", 0), counts.get("distinct_output_tokens", 0))


def estimate_task_token_usage(
    task: Task, workload: DatasetInputSize, record: TableMetadata | None
) -> TokenUsageEstimate:
    """Scale the usage in `record` to `workload`. Without a baseline, count one request per segment or row."""
    sizes = workload.item_sizes
    if not (record and (baseline := record.basis) and baseline.total_size and str(task) in baseline.measured_tasks):
        return TokenUsageEstimate(TokenUsage(min(sizes.total(), task.max_requests)), TokenUsage(), is_measured=False)
    measured = get_recorded_task_token_usage(record, str(task))
    total = measured * (sizes.total() / baseline.total_size)
    if total.requests > task.max_requests:
        total *= task.max_requests / total.requests
    retained_size = sum(size for key, size in baseline.items.items() if key in sizes)
    return TokenUsageEstimate(total, measured * (retained_size / sum(baseline.items.values())), is_measured=True)
