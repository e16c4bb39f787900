"""Table declarations, and grouping of a table's rows by a column.

A row type is a TypedDict whose fields carry their descriptions. The type checker, the Arrow
schema, the schema check, the UI's column view and the dataset cards all read that one class.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Generic, TypeVar, cast, get_args, get_origin, get_type_hints

import polars as pl
import pyarrow as pa

Row = TypeVar("Row", bound=Mapping[str, Any])

_GROUPS_PER_READ = 256
_SCALAR_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


def _convert_to_arrow_type(hint: Any) -> pa.DataType:
    if hint in _SCALAR_TYPES:
        return _SCALAR_TYPES[hint]
    if get_origin(hint) is UnionType:
        return _convert_to_arrow_type(next(member for member in get_args(hint) if member is not NoneType))
    if get_origin(hint) is list:
        return pa.list_(pa.field("element", _convert_to_arrow_type(get_args(hint)[0])))
    return pa.struct({name: _convert_to_arrow_type(field) for name, field in get_type_hints(hint).items()})


@dataclass(frozen=True)
class Table(Generic[Row]):
    """The declaration of a table, with conversions between its typed rows and polars frames."""

    name: str
    row_type: type[Row]
    description: str

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(_convert_to_arrow_type(self.row_type))

    @cached_property
    def column_descriptions(self) -> dict[str, str]:
        hints = get_type_hints(self.row_type, include_extras=True)
        return {name: get_args(hint)[1] for name, hint in hints.items()}

    @cached_property
    def non_nullable_columns(self) -> list[str]:
        """The names of the non-nullable columns."""
        return [name for name, hint in get_type_hints(self.row_type).items() if NoneType not in get_args(hint)]

    def build_frame(self, rows: Iterable[Row]) -> pl.DataFrame:
        return pl.DataFrame(pa.RecordBatch.from_struct_array(pa.array(list(rows), pa.struct(self.schema))))

    def rows(self, frame: pl.DataFrame) -> list[Row]:
        return cast(list[Row], frame.to_dicts())

    def get_row(self, frame: pl.DataFrame, index: int) -> Row:
        return cast(Row, frame.row(index, named=True))

    def iter_rows(self, frame: pl.DataFrame) -> Iterator[Row]:
        return cast(Iterator[Row], frame.iter_rows(named=True))


def partition_by_column(frame: pl.DataFrame, column: str) -> dict[str, pl.DataFrame]:
    """Return zero-copy slices of `frame` by their value in `column`. Equal values must be contiguous."""
    runs = frame.with_row_index().group_by(column, maintain_order=True).agg(pl.first("index"), pl.len())
    assert len(frame[column].rle()) == runs.height
    return {value: frame.slice(start, length) for value, start, length in runs.iter_rows()}


class LazyTablePartitionReader:
    """`partition_by_column` for a lazy frame. It loads a few consecutive groups at a time, so access them in order."""

    def __init__(self, table: pl.LazyFrame, column: str) -> None:
        self._table, self._column = table, column
        runs = table.select(pl.col(column).rle()).collect().unnest(column)
        self.values: list[str] = runs["value"].to_list()
        self._row_offsets = [0, *runs["len"].cum_sum()]
        self._group_indices = {value: index for index, value in enumerate(self.values)}
        self._loaded_groups: dict[str, pl.DataFrame] = {}
        self.height: int = self._row_offsets[-1]

    def __getitem__(self, value: str) -> pl.DataFrame:
        if value not in self._loaded_groups:
            group_index = self._group_indices[value]
            start, end = (
                self._row_offsets[group_index],
                self._row_offsets[min(group_index + _GROUPS_PER_READ, len(self.values))],
            )
            self._loaded_groups = partition_by_column(self._table.slice(start, end - start).collect(), self._column)
        return self._loaded_groups[value]


Split = Annotated[str, "`train` or `validation`"]
