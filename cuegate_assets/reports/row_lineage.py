"""Row lineage: what each stage of a dataset did with given ids."""

from collections.abc import Iterator, Sequence

import polars as pl

from cuegate_assets.pipeline.stage import DatasetDefinition, Stage
from cuegate_assets.tables.store import TableStore

_MAX_VALUES_SHOWN = 5
# A table with one of these columns annotates rows instead of filtering them.
_OUTCOME_COLUMNS = ("reason", "verdict", "status")


def describe_row_lineage(store: TableStore, dataset: DatasetDefinition, ids: Sequence[str]) -> list[str]:
    """Return lines that describe what each stage did with `ids` and their child ids, without duplicate lines."""
    lines, seen_lines = [], set[str]()
    for stage in (
        stage for stage in dataset.stages if store.is_table_intact(stage.name) and not stage.is_dropped_rows_report
    ):
        for line in _describe_stage_outcome_for_ids(stage, store, dataset, list(ids)):
            if line not in seen_lines:
                seen_lines.add(line)
                lines.append(line)
    return lines


def _build_id_filter_expression(column: str, ids: list[str]) -> pl.Expr:
    """Return an expression that matches `ids` in `column`, and child ids of the form `<video id>/<part>`."""
    return pl.col(column).is_in(ids) | pl.col(column).str.split("/").list.first().is_in(ids)


def _describe_stage_outcome_for_ids(
    stage: Stage, store: TableStore, dataset: DatasetDefinition, ids: list[str]
) -> Iterator[str]:
    """Yield lines that describe the rows and drops of `stage` that match `ids`."""
    table = store.scan_table(stage.name)
    columns = table.collect_schema().names()
    id_column = next((column for column in dataset.id_columns if column in columns), None)
    if id_column is None:
        return
    rows = (
        table.select(id_column, *(name for name in dataset.shown_columns if name in columns))
        .filter(_build_id_filter_expression(id_column, ids))
        .collect()
    )
    outcome_column = next((column for column in _OUTCOME_COLUMNS if column in rows), None)
    if outcome_column:
        for (value,), group in rows.group_by(outcome_column, maintain_order=True):
            yield _add_row_count_suffix(f"{stage.name}: {value}", group)
    elif rows.height:
        yield _add_row_count_suffix(
            f"{stage.name}: {'kept' if stage.name == dataset.training_table else 'passed'}", rows
        )
    if rows.height == 1 or outcome_column == "reason":
        for column in (column for column in rows.columns if column not in (id_column, outcome_column)):
            values = (value for value in rows[column].head(_MAX_VALUES_SHOWN).to_list() if value not in (None, "", []))
            yield from (f"    {column}: {value}".replace("\n", "\n      ") for value in values)
    dropped = store.read_drops(stage.name).filter(_build_id_filter_expression("id", ids))
    for (reason,), drops in dropped.group_by("reason", maintain_order=True):
        yield _add_row_count_suffix(f"{stage.name}: dropped as {reason}", drops)
        yield from (f"    {detail}" for detail in drops["detail"].head(_MAX_VALUES_SHOWN) if detail)


def _add_row_count_suffix(line: str, rows: pl.DataFrame) -> str:
    return f"{line}, {rows.height} rows" if rows.height > 1 else line
