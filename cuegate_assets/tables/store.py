"""Reading and writing the tables of one build.

tables/<asset>.parquet          the rows
tables/drops/<asset>.parquet    the rows that the stage dropped
tables/records/<asset>.json     the `TableMetadata` of both, with their hashes; replaced last
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow.parquet as pq
from pydantic import BaseModel

from cuegate_assets.common.errors import CueGateError, UsageError
from cuegate_assets.common.files import create_and_fsync_file, get_cached_file_digest
from cuegate_assets.common.hashing import compute_file_digest
from cuegate_assets.common.locks import acquire_lock
from cuegate_assets.common.output_directory import DisplacedUserFileBackup, ManifestTrackedDirectory
from cuegate_assets.tables.outcome import DROPS, Outcome
from cuegate_assets.tables.parquet import FORMAT_VERSION, ParquetBatchWriter
from cuegate_assets.tables.schema import Table


class UsageEstimateBaseline(BaseModel):
    """The measurements from which `plan` scales a stage's requests to a different input."""

    recipe: str  # a hash of the options, models, prompts and code of the stage and of all above it
    items: dict[str, float]  # a sample of the videos or questions, each with its size
    total_size: float = 0  # of all items, in caption segments or rows; 0 in records from 0.4.0, which are not scaled
    measured_tasks: list[str] = []  # the tasks that were enabled in that build
    cache_position: int


class TableMetadata(BaseModel):
    """The provenance, statistics and hashes of a stored table."""

    format_version: int = FORMAT_VERSION
    name: str
    code_version: str  # the stage's version: its options, models, prompts and code
    run_id: str = ""
    inputs: dict[str, str]  # the data version of each table and source that was read
    settings: dict[str, Any]
    settled: bool  # false if a rerun should retry some rows, as after a decoder crash
    usage: dict[str, dict[str, int]]
    failed_under: dict[str, str] = {}  # for each role with failed requests, the hash of its settings
    weights_versions: dict[str, str] = {}  # for each role that was used; "" if its weights were not identified
    basis: UsageEstimateBaseline | None = None
    seconds: float
    rows_in: int
    rows: int
    drops: dict[str, int]
    notes: dict[str, Any]
    sha256: str
    drops_sha256: str

    @property
    def data_version(self) -> str:
        return self.sha256[:16] + self.drops_sha256[:16]

    @property
    def failed_request_count(self) -> int:
        """The count of permanently failed requests. Only `--retry-failed` or a change to their model retries them."""
        return sum(counts.get("failed", 0) for counts in self.usage.values())

    @property
    def drop_summary(self) -> str:
        return ", ".join(f"{reason} {count:,}" for reason, count in sorted(self.drops.items(), key=lambda d: -d[1]))

    @property
    def empty_table_explanation(self) -> str:
        return f"dropped all {self.rows_in:,} of its rows: {self.drop_summary}" if self.rows_in else "had no input"


@dataclass(frozen=True)
class UncommittedTable:
    """A table in temporary files. `commit` takes the other `TableMetadata` fields, and replaces the stored table."""

    has_input_count: bool  # whether every batch had `rows_in`
    commit: Callable[..., None]


def conform_frame_to_table_schema(stored: pl.LazyFrame, table: Table[Any]) -> pl.LazyFrame:
    """Return `stored` with exactly the columns and fields of `table`. Those that it lacks are null."""
    schema = table.build_frame([]).schema
    if stored.collect_schema() == schema:
        return stored
    return stored.match_to_schema(
        schema,
        missing_columns="insert",
        missing_struct_fields="insert",
        extra_columns="ignore",
        extra_struct_fields="ignore",
    )


def _write_kept_and_dropped_rows(
    table: Table[Any], batches: Iterable[Outcome], table_path: Path, drops_path: Path
) -> tuple[bool, dict[str, Any]]:
    """Write both files. Return whether every batch had `rows_in`, and the `TableMetadata` fields for the files."""
    input_counts, notes, reasons = [], dict[str, Any](), Counter[str]()
    with ParquetBatchWriter(table_path, table.schema) as rows, ParquetBatchWriter(drops_path, DROPS.schema) as drops:
        for batch in batches:
            rows.write_batch(batch.kept)
            if batch.drops:
                drops.write_batch(DROPS.build_frame(drop.to_drops_table_row(table.name) for drop in batch.drops))
            reasons.update(drop.reason.value for drop in batch.drops)
            input_counts.append(batch.rows_in)
            notes |= batch.notes
    has_input_count = None not in input_counts
    return has_input_count, {
        "rows_in": sum(filter(None, input_counts)) if has_input_count else rows.row_count + drops.row_count,
        "rows": rows.row_count,
        "drops": dict(sorted(reasons.items())),
        "notes": notes,
        "sha256": compute_file_digest(table_path),
        "drops_sha256": compute_file_digest(drops_path),
    }


@dataclass(frozen=True)
class TableStore:
    """The tables, drops and metadata under one output directory."""

    output: Path

    def get_table_path(self, name: str) -> Path:
        return self.output / "tables" / f"{name}.parquet"

    def _get_drops_path(self, name: str) -> Path:
        return self.output / "tables" / "drops" / f"{name}.parquet"

    def _get_metadata_path(self, name: str) -> Path:
        return self.output / "tables" / "records" / f"{name}.json"

    def acquire_lock(self) -> AbstractContextManager[None]:
        """Hold an exclusive lock on the output directory, blocking until it is free."""
        return acquire_lock(self.output / ".lock", str(self.output))

    @contextmanager
    def write_uncommitted_table(self, table: Table[Any], batches: Iterable[Outcome]) -> Iterator[UncommittedTable]:
        """Stream `batches` to temporary files, which are deleted on exit unless they were committed."""
        name = table.name
        with self._open_tables_directory(name) as output, ExitStack() as exit_stack:
            paths = (self._get_drops_path(name), self.get_table_path(name), self._get_metadata_path(name))
            temp_paths = {path: exit_stack.enter_context(output.reserve_temp_path(path.parent)) for path in paths}
            drops_path, table_path, metadata_path = temp_paths.values()
            has_input_count, statistics = _write_kept_and_dropped_rows(table, batches, table_path, drops_path)

            def commit(**fields: Any) -> None:
                create_and_fsync_file(
                    metadata_path, TableMetadata(name=name, **statistics, **fields).model_dump_json(indent=1).encode()
                )
                output.commit_temp_files(temp_paths)

            yield UncommittedTable(has_input_count, commit)

    def mark_for_rebuild(self, name: str) -> None:
        """Clear `settled` in the metadata of table `name`, so that the next run rebuilds it."""
        metadata = self.read_metadata(name).model_copy(update={"settled": False})
        with self._open_tables_directory(name) as output:
            output.write_files({self._get_metadata_path(name): metadata.model_dump_json(indent=1).encode()})

    @contextmanager
    def _open_tables_directory(self, name: str) -> Iterator[ManifestTrackedDirectory]:
        """Open `tables/` to replace table `name`. A file that CueGate did not write, or a damaged one, is set aside."""
        metadata_path = self._get_metadata_path(name)
        with ManifestTrackedDirectory(self.output / "tables", DisplacedUserFileBackup(self.output)) as output:
            is_unlisted = metadata_path.is_file() and not output.is_path_in_manifest(metadata_path)
            if is_unlisted and (metadata := self._try_read_metadata(name)) and metadata.name == name:
                hashes = {self._get_drops_path(name): metadata.drops_sha256, self.get_table_path(name): metadata.sha256}
                output.add_existing_files_to_manifest({**hashes, metadata_path: get_cached_file_digest(metadata_path)})
            yield output

    def has_table(self, name: str) -> bool:
        """Return whether the rows and drops of table `name` exist, and its metadata is readable."""
        return (
            self.get_table_path(name).exists()
            and self._get_drops_path(name).exists()
            and self._try_read_metadata(name) is not None
        )

    def read_metadata(self, name: str) -> TableMetadata:
        """Return the metadata of table `name`. Raise `CueGateError` if it is corrupt or a table file is missing."""
        rebuild_hint = f"Build it with `cuegate run {name}`."
        if not all(
            path.exists()
            for path in (self.get_table_path(name), self._get_drops_path(name), self._get_metadata_path(name))
        ):
            raise CueGateError(f"{name} has not been built in {self.output}. {rebuild_hint}")
        if metadata := self._try_read_metadata(name):
            return metadata
        raise CueGateError(f"{self._get_metadata_path(name)} is damaged. {rebuild_hint}")

    def _try_read_metadata(self, name: str) -> TableMetadata | None:
        try:
            stored = json.loads(self._get_metadata_path(name).read_bytes())
            if (version := stored["format_version"]) > FORMAT_VERSION:
                raise UsageError(
                    f"{self._get_metadata_path(name)} has format {version}, from a newer CueGate. Upgrade CueGate."
                )
            return TableMetadata.model_validate(stored)
        except (FileNotFoundError, IsADirectoryError, ValueError, KeyError, TypeError):
            return None

    def read_all_metadata(self) -> dict[str, TableMetadata]:
        """Return the metadata of every stored table by name, in topological order."""
        names = sorted(path.stem for path in (self.output / "tables" / "records").glob("*.json"))
        metadata_by_name = {name: self.read_metadata(name) for name in names if self.has_table(name)}
        ordered: dict[str, TableMetadata] = {}

        def add_table_after_its_inputs(name: str) -> None:
            if name in metadata_by_name and name not in ordered:
                for source in metadata_by_name[name].inputs:
                    add_table_after_its_inputs(source)
                ordered[name] = metadata_by_name[name]

        for name in metadata_by_name:
            add_table_after_its_inputs(name)
        return ordered

    def scan_table(self, name: str) -> pl.LazyFrame:
        self.read_metadata(name)  # raises if the table is missing or has a newer format
        return pl.scan_parquet(self.get_table_path(name), glob=False)

    def scan_table_or_empty(self, table: Table[Any]) -> pl.LazyFrame:
        """Return the table with its declared columns, or no rows if it is missing or damaged.

        A column or a field that the stored table lacks, because an earlier version wrote it, is null.
        """
        return (
            conform_frame_to_table_schema(self.scan_table(table.name), table)
            if self.is_table_intact(table.name)
            else table.build_frame([]).lazy()
        )

    def lacks_column(self, name: str, column: str) -> bool:
        return self.is_table_intact(name) and column not in pq.read_schema(self.get_table_path(name)).names

    def read_drops_if_built(self, *names: str) -> pl.DataFrame:
        return pl.concat(
            [DROPS.build_frame([]), *(self.read_drops(name) for name in names if self.is_table_intact(name))]
        )

    def read(self, name: str, *columns: str) -> pl.DataFrame:
        return self.scan_table(name).select(columns or pl.all()).collect()

    def read_drops(self, *names: str) -> pl.DataFrame:
        return pl.concat(
            conform_frame_to_table_schema(pl.scan_parquet(self._get_drops_path(name), glob=False), DROPS)
            for name in names
        ).collect()

    def was_table_ever_built(self, name: str) -> bool:
        """Return whether table `name` was ever built here, even if its rows were since deleted or modified."""
        return self._get_metadata_path(name).exists()

    def is_table_intact(self, name: str) -> bool:
        """Return whether the rows and drops of table `name` match the hashes in its metadata."""
        if not self.has_table(name):
            return False
        metadata = self.read_metadata(name)
        actual_hashes = (
            get_cached_file_digest(self.get_table_path(name)),
            get_cached_file_digest(self._get_drops_path(name)),
        )
        return actual_hashes == (metadata.sha256, metadata.drops_sha256)
