"""The return type of a stage: its kept rows, and a reason for each dropped row."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, NamedTuple, Self, TypedDict

import polars as pl

from cuegate_assets.tables.schema import Row, Table


class DropRow(TypedDict):
    id: Annotated[str, "The id of what was dropped"]
    stage: Annotated[str, "The asset that dropped it"]
    reason: Annotated[str, "The drop code"]
    detail: Annotated[str, "The evidence, in words"]
    video: Annotated[str | None, "The path of a dropped video file"]
    source_file: Annotated[str | None, "The annotation file of a record that could not be read"]
    source_row_id: Annotated[int | None, "That record's index in the file"]
    source_place: Annotated[str | None, "That record's file and line, as an editor counts lines"]


BATCH_SIZE = 5000  # in rows, which take far more memory as Python objects than in a frame
DROPS = Table("drops", DropRow, "One row is one thing that a stage dropped.")


class InputRecordLocation(NamedTuple):
    """The location of a record in an input file."""

    source_file: str
    source_row_id: int
    source_place: str


@dataclass(frozen=True, slots=True)
class Drop:
    """A dropped row. `video` and `location` identify one that is in no table."""

    id: str
    reason: StrEnum
    detail: str = ""
    video: str | None = None
    location: InputRecordLocation | None = None

    def to_drops_table_row(self, stage_name: str) -> DropRow:
        source_file, source_row_id, source_place = self.location or (None, None, None)
        return DropRow(
            id=self.id,
            stage=stage_name,
            reason=self.reason.value,
            detail=self.detail,
            video=self.video,
            source_file=source_file,
            source_row_id=source_row_id,
            source_place=source_place,
        )


@dataclass(frozen=True)
class Outcome:
    """The rows that a stage kept and dropped. A stage returns one, or an iterable of batches that the store streams."""

    # Counted from the stage's input, so that the funnel check detects a lost row. None if it creates its rows.
    rows_in: int | None
    kept: pl.DataFrame
    drops: list[Drop] = field(default_factory=list)
    notes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table[Row], rows_in: int | None, row_results: Iterable[Row | Drop]) -> Self:
        """Collect `row_results`, each of which is a row of `table` or its drop."""
        batches = list(batch_kept_and_dropped_rows(table, rows_in, row_results))
        drops = [drop for batch in batches for drop in batch.drops]
        return cls(rows_in, pl.concat(batch.kept for batch in batches), drops)

    @classmethod
    def made(cls, rows: pl.DataFrame, **notes: Any) -> Self:
        """Wrap `rows` that the stage created, such as findings about other tables."""
        return cls(None, rows, notes=notes)


def batch_kept_and_dropped_rows(
    table: Table[Row], rows_in: int | None, row_results: Iterable[Row | Drop]
) -> Iterator[Outcome]:
    """Yield `row_results` in at least one batch of up to `BATCH_SIZE`. The first batch carries `rows_in`."""
    remaining = iter(row_results)
    while True:
        batch = list(itertools.islice(remaining, BATCH_SIZE))
        drops = [result for result in batch if isinstance(result, Drop)]
        yield Outcome(rows_in, table.build_frame(result for result in batch if not isinstance(result, Drop)), drops)
        if len(batch) < BATCH_SIZE:
            return
        rows_in = rows_in and 0


def sift(frame: pl.DataFrame, id_column: str, rules: Mapping[StrEnum, tuple[pl.Expr, pl.Expr]]) -> Outcome:
    """Drop each row of `frame` for the first of `rules` that it matches. A rule is a condition and a drop detail."""
    kept, drops = frame, []
    for reason, (condition, detail) in rules.items():
        is_match = kept.select(condition.fill_null(False)).to_series()
        matches = kept.select(id_column, detail.alias("detail")).filter(is_match)
        drops += [Drop(id_, reason, text or "") for id_, text in matches.iter_rows()]
        kept = kept.filter(~is_match)
    return Outcome(frame.height, kept, drops)
