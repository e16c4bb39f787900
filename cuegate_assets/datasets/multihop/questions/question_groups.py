"""Grouping rows by question. A question has one row or a pair of rows, which are kept or dropped together."""

import itertools
from collections.abc import Iterable
from typing import TypeVar

import polars as pl

from cuegate_assets.datasets.multihop.schemas import MultihopQuestionRow
from cuegate_assets.tables.outcome import Drop

Q = TypeVar("Q", bound=MultihopQuestionRow)
QUESTION_KEY = pl.coalesce("pair_id", "question_id").alias("key")


def get_pair_or_question_id(row: MultihopQuestionRow) -> str:
    """Return the id shared by all rows of the question: `pair_id`, or `question_id` for an unpaired row."""
    return row["pair_id"] or row["question_id"]


def group_rows_by_question(rows: Iterable[Q]) -> list[list[Q]]:
    """Return the rows of each question. They are adjacent in every table."""
    return [list(group) for _, group in itertools.groupby(rows, get_pair_or_question_id)]


def build_drops_for_question_rows(rows: Iterable[MultihopQuestionRow], drop: Drop) -> list[Drop]:
    """Return a drop for each of `rows`, with the reason and detail of `drop`."""
    return [Drop(row["question_id"], drop.reason, drop.detail) for row in rows]


def get_used_fact_ids(row: MultihopQuestionRow) -> list[str]:
    """Return the ids of the scene orders and facts that `row` uses, on either route."""
    return [fact_id for hop in row["hops"] for fact_id in (hop["fact_id"], hop["other_fact_id"]) if fact_id]
