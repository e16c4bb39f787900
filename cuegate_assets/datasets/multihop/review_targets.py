"""The multi-hop review targets: the questions and facts on which a reviewer can record a decision."""

from cuegate_assets.datasets.multihop.facts.fact_twins import format_true_or_false_condition
from cuegate_assets.datasets.multihop.schemas import FactRow
from cuegate_assets.pipeline.review_entries import ReviewTarget

DATASET = "multihop"


def build_question_review_target(key: str, video_id: str, text: str) -> ReviewTarget:
    """Return the review target of a pair, or of an unpaired row."""
    return ReviewTarget("row", key, f"{video_id}: {text}")


def build_fact_review_target(fact: FactRow) -> ReviewTarget:
    return ReviewTarget("fact", fact["fact_id"], f"{fact['video_id']}: {format_true_or_false_condition(fact, True)}")
