"""Comparing the training tables of two builds: check results, the distribution of hop kinds, and changed rows."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from cuegate_assets.common.text import quote_excerpt
from cuegate_assets.datasets.audit import run_checks_on_verl_table
from cuegate_assets.datasets.multihop.migrations.stored_tables import scan_questions_in_current_schema
from cuegate_assets.datasets.multihop.schemas import KEEPERS
from cuegate_assets.reports.build_comparison import ComparisonRow
from cuegate_assets.tables import verl
from cuegate_assets.tables.store import TableStore

_PROMPT_COLUMNS = {"keepers": "prompt", "current": "teacher_prompt"}  # by table
_MAX_EXAMPLE_ROWS = 3


def compare_training_tables(left: Path, right: Path) -> dict[str, list[ComparisonRow]]:
    """Return three comparison sections by title, for the training tables in both output directories."""
    stores = TableStore(left), TableStore(right)
    names = [name for name in _PROMPT_COLUMNS if all(store.has_table(name) for store in stores)]
    return {
        "Check": [line for name in names for line in _compare_check_results(name, stores)],
        "Kind of hop": _compare_hop_kind_fractions(stores) if "keepers" in names else [],
        "Rows": [line for name in names for line in _summarize_rows_unique_to_each_build(name, stores)],
    }


def _compare_check_results(name: str, stores: tuple[TableStore, TableStore]) -> Iterator[ComparisonRow]:
    left, right = (run_checks_on_verl_table(store.get_table_path(name)) for store in stores)
    for check in (check for check in left if left[check].value is not None or right[check].value is not None):
        yield f"{name}: {check}", *(f"{results[check].status}: {results[check].summary}" for results in (left, right))


def _compare_hop_kind_fractions(stores: tuple[TableStore, TableStore]) -> list[ComparisonRow]:
    kinds = [
        scan_questions_in_current_schema(store, KEEPERS).collect()["hops"].explode().struct.field("kind").drop_nulls()
        for store in stores
    ]
    fractions = [dict(build_kinds.value_counts(normalize=True).rows()) for build_kinds in kinds]
    return [
        (kind, *(f"{build_kinds.get(kind, 0):.1%}" for build_kinds in fractions))
        for kind in sorted(fractions[0] | fractions[1])
    ]


def _summarize_rows_unique_to_each_build(name: str, stores: tuple[TableStore, TableStore]) -> Iterator[ComparisonRow]:
    """Yield the count of rows unique to each build, and examples. A row whose cue or answer changed is in both."""
    columns = {"text": verl.select_prompt_text(_PROMPT_COLUMNS[name]), "answer": verl.select_ground_truth()}
    left, right = (
        rows.select(**columns, id=verl.select_row_id(rows)) for rows in (store.read(name) for store in stores)
    )
    unique_rows = [
        rows.join(other_rows, rows.columns, "anti", maintain_order="left")
        for rows, other_rows in ((left, right), (right, left))
    ]
    yield (
        f"{name}: only in this build",
        f"{unique_rows[0].height:,} of {left.height:,}",
        f"{unique_rows[1].height:,} of {right.height:,}",
    )
    for index in range(min(_MAX_EXAMPLE_ROWS, max(rows.height for rows in unique_rows))):
        yield "for one" if index == 0 else "", *(_format_example_row(rows, index) for rows in unique_rows)


def _format_example_row(rows: pl.DataFrame, index: int) -> str:
    if index >= rows.height:
        return ""
    text, answer, id_ = rows.row(index)
    return f"{id_}: {quote_excerpt(' '.join(text.removeprefix(verl.VIDEO_TAG).split()), 400)} Answer: {answer}"
