"""Reporting the review decisions that apply to nothing in a build."""

from collections.abc import Sequence

from cuegate_assets.pipeline.graph import StageGraph
from cuegate_assets.pipeline.stage import DatasetDefinition
from cuegate_assets.review.decisions import ReviewDecisions

_MAX_IDS_SHOWN = 5


def describe_unmatched_review_decisions(graph: StageGraph, datasets: Sequence[DatasetDefinition]) -> str | None:
    """Return a warning about the decisions on `datasets` that match no stored row, fact or cue, if there are any."""
    decisions_path = graph.settings.decisions
    decisions = {
        decision.id: decision
        for dataset in datasets
        for decision in ReviewDecisions(decisions_path, dataset.name).list_effective_decisions()
    }
    unmatched_keys = {key for decision in decisions.values() for key in decision.target_lookup_keys}
    for dataset in graph.datasets:  # a manually added line has no dataset, and may belong to any
        if unmatched_keys and graph.store.is_table_intact(dataset.training_table):
            unmatched_keys -= dataset.find_review_keys(graph.store, unmatched_keys)
    ids = [id_ for id_, decision in decisions.items() if unmatched_keys.issuperset(decision.target_lookup_keys)]
    if not ids:
        return None
    shown_ids = ", ".join(ids[:_MAX_IDS_SHOWN]) + (", …" if len(ids) > _MAX_IDS_SHOWN else "")
    return (
        f"Decisions in {decisions_path} that match no row, fact or cue: {len(ids):,} ({shown_ids}). They are kept. "
        'Correct a mistyped id, or add a line with that id and "verdict": "unmarked" to dismiss it.'
    )
