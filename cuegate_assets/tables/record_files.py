"""Reading user-supplied records from JSON Lines, JSON, CSV, TSV and Parquet. Text formats may be gzipped."""

import csv
import gzip
import io
import json
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.text import quote_excerpt
from cuegate_assets.common.urls import strip_url_credentials
from cuegate_assets.common.validation_errors import describe_validation_error

MAX_RECORD_CHARACTERS = 16 * 2**20
MAX_DOCUMENT_CHARACTERS = 512 * 2**20

Model = TypeVar("Model", bound=BaseModel)
Records = Iterator[tuple[str, Any]]


class _DuplicateKeyError(Exception):
    """A JSON object has a duplicate key, so parsing it would discard a value."""


def read_file_records_with_locations(path: Path) -> Records:
    """Yield each record of `path` as (location, record), such as ("line 7", ...). Raise `UsageError` if malformed."""
    name = path.name.lower()
    if name.endswith(".parquet"):
        yield from _read_parquet_records(path)
        return
    opener: Any = gzip.open if name.endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            is_table = name.removesuffix(".gz").endswith((".csv", ".tsv"))
            yield from (
                _parse_csv_records(_read_whole_file_with_size_limit(file, path), path)
                if is_table
                else _read_json_or_jsonl_records(file, path)
            )
    except UnicodeDecodeError:
        raise UsageError(
            f"{path} is not UTF-8 text. Save it as UTF-8. If it is Parquet or gzip, end its name in .parquet or .gz."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UsageError(f"{path} is truncated or is not valid gzip.") from None


def _read_parquet_records(path: Path) -> Records:
    try:
        rows = (row for batch in pq.ParquetFile(path).iter_batches(1024) for row in batch.to_pylist())
        yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
    except pa.ArrowException as error:
        raise UsageError(f"{path} cannot be read as Parquet: {error}") from None


def _read_whole_file_with_size_limit(file: IO[str], path: Path) -> str:
    file.seek(0)
    if len(text := file.read(MAX_DOCUMENT_CHARACTERS + 1)) > MAX_DOCUMENT_CHARACTERS:
        raise UsageError(f"{path} is over the limit of 512 MB. Save it as Parquet, or as JSON with a record per line.")
    return text


def _parse_csv_records(text: str, path: Path) -> Records:
    """Yield rows numbered as in a spreadsheet. Every cell stays a string, so that an id keeps its leading zeros."""
    separator = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    csv.field_size_limit(MAX_RECORD_CHARACTERS)
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True)
    header: list[str] = []
    try:
        for number, cells in enumerate(reader, 1):
            if not any(map(str.strip, cells)):
                continue
            if not header:
                header = _parse_csv_header(cells, path)
            elif any(map(str.strip, cells[len(header) :])):
                raise csv.Error(f"{len(cells)} cells under {len(header)} column names")
            else:
                yield f"row {number}", dict(zip_longest(header, cells[: len(header)]))
    except csv.Error as error:
        raise UsageError(
            f"{path}, line {reader.line_num}: cannot be read as a table ({error}). The first line must name every "
            "column, and a cell that holds the separator or a quote must be in quotes."
        ) from None


def _parse_csv_header(cells: list[str], path: Path) -> list[str]:
    """Return the column names. A column without one, such as pandas' index, is named by its number."""
    names = [cell.strip() or f"column {number}" for number, cell in enumerate(cells, 1)]
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise UsageError(
            f"{path} has two columns named {_quote_redacted_field_name(duplicates[0])}. Rename or remove one."
        )
    return names


def _read_json_or_jsonl_records(file: IO[str], path: Path) -> Records:
    """Read JSON lines, or one document: a list, or an object whose first line is unfinished or over 16 MB."""
    lines = enumerate(iter(lambda: file.readline(MAX_RECORD_CHARACTERS + 1), ""), 1)
    is_first = True
    for number, line in lines:
        text, is_too_long = line.strip(), len(line) > MAX_RECORD_CHARACTERS
        if is_first and (is_too_long or text.startswith("[") or text.endswith(("{", "[", ",", ":"))):
            document = _parse_json(_read_whole_file_with_size_limit(file, path), path, 1)
            records = document if isinstance(document, list) else [document]
            yield from ((f"record {number}", record) for number, record in enumerate(records, 1))
            return
        if is_too_long:
            raise UsageError(f"{path}, line {number}: the record is over the limit of 16 MB.")
        if text:
            is_first = False
            yield f"line {number}", _parse_json(text, path, number)


def _build_dict_rejecting_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise _DuplicateKeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return mapping


_DECODER = json.JSONDecoder(object_pairs_hook=_build_dict_rejecting_duplicate_keys)


def _parse_json(text: str, path: Path, first_line: int) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise UsageError(f"{path}, line {line}: cut-off or malformed JSON ({error.msg}). Fix or remove it.") from None
    except _DuplicateKeyError as error:
        location = f"{path}" if "\n" in text else f"{path}, line {first_line}"
        raise UsageError(
            f"{location}: an object has the key {_quote_redacted_field_name(str(error))} twice. Remove one."
        ) from None
    except (RecursionError, ValueError):
        raise UsageError(f"{path}, line {first_line}: nested too deeply, or a number is too long.") from None


def _quote_redacted_field_name(name: str) -> str:
    return quote_excerpt(strip_url_credentials(name), 80)


def read_validated_records(path: Path, model: type[Model]) -> Iterator[Model]:
    """Yield the records of `path` as instances of `model`. Raise `UsageError` at the first invalid one."""
    for location, record in read_file_records_with_locations(path):
        try:
            yield model.model_validate(record)
        except ValidationError as error:
            raise UsageError(f"{path}, {location}: {describe_validation_error(error.errors()[0])}") from None
