"""Declarations of the multi-hop checks: each check's name, its table, and whether it blocks a release."""

from cuegate_assets.datasets.multihop import checks
from cuegate_assets.pipeline.stage import Check
from cuegate_assets.tables.store import TableStore


def _get_solver_kept_fraction(store: TableStore) -> float:
    """Return the fraction of rows that passed the too-easy filter, or 1 if `solver_trials` is empty."""
    metadata = store.read_metadata("solver_trials")
    return metadata.rows / (metadata.rows + metadata.drops.get("too_easy", 0)) if metadata.rows else 1


KEEPER_CHECKS = (
    Check(
        "then_rate",
        "The share of conditions that hold. Near a half, neither yes nor no is a good guess.",
        lambda store: checks.check_then_branch_rate(store.read("keepers")),
        blocking=True,
    ),
    Check(
        "blind_solver_rate",
        "The accuracy of the best strategy that never watches.",
        lambda store: checks.check_blind_solver_rate(store.read("keepers"), _get_solver_kept_fraction(store)),
        blocking=True,
    ),
    Check(
        "integrity",
        "Answers equal their recomputed totals, paths differ, only order tells a pair apart, and rows load in verl.",
        lambda store: checks.check_multihop_row_integrity(store.read("keepers")),
        blocking=True,
    ),
    Check(
        "answer_diversity",
        "The share of rows that have the commonest answer.",
        lambda store: checks.check_answer_diversity(store.read("keepers")),
    ),
    Check(
        "text_only_rate",
        "A language model's accuracy per hop, with no video.",
        lambda store: checks.check_text_only_hop_accuracy(store.read("blind_trials")),
        waits_for="blind_trials",
    ),
)
MIXED_ORACLE_CHECK = Check(
    "mixed_oracle",
    "Whether all videos were captioned by one model, at one frame rate and size.",
    lambda store: checks.check_for_mixed_caption_setups(store.read("captions_1080p"), store.read("videos")),
)
