"""Writing Parquet files in batches. Equal batches give equal bytes."""

import os
from pathlib import Path
from typing import Self

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from cuegate_assets.tables.outcome import BATCH_SIZE

FORMAT_VERSION = 1
_MAX_ROW_GROUP_SIZE = 20_000


class ParquetBatchWriter:
    """A context manager that writes the `schema` columns of each batch to a new file, merging small batches."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._schema, self._file = schema, path.open("xb")
        versioned_schema = schema.with_metadata({"cuegate_format_version": str(FORMAT_VERSION)})
        self._writer = pq.ParquetWriter(self._file, versioned_schema, compression="zstd")
        self._buffer: list[pl.DataFrame] = []
        self.row_count = self._flushed_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        with self._file:
            with self._writer:
                if error_type is None:
                    self._flush_buffer()
            self._file.flush()
            os.fsync(self._file.fileno())

    def write_batch(self, rows: pl.DataFrame) -> None:
        if rows.height:
            self._buffer.append(rows.select(self._schema.names))
            self.row_count += rows.height
        if self.row_count - self._flushed_count >= BATCH_SIZE:
            self._flush_buffer()

    def _flush_buffer(self) -> None:
        for rows in pl.concat(self._buffer).iter_slices(_MAX_ROW_GROUP_SIZE) if self._buffer else ():
            # One chunk, so that the bytes do not depend on how the frame was assembled.
            self._writer.write_table(rows.rechunk().to_arrow().cast(self._schema))
        self._buffer, self._flushed_count = [], self.row_count


def write_parquet(path: Path, schema: pa.Schema, rows: pl.DataFrame) -> None:
    with ParquetBatchWriter(path, schema) as writer:
        writer.write_batch(rows)
