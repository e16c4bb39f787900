"""Scanning of a release directory for paths, credentials and addresses that must not be published."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl
import pyarrow.parquet as pq

from cuegate_assets.common.text import EMAIL_PATTERN, MIN_SECRET_LENGTH
from cuegate_assets.config.shared import DatasetIndependentSettings
from cuegate_assets.pipeline.stage import Check
from cuegate_assets.tables.checks import Result, build_check_result_from_violations, create_unknown_check_result

_SEARCHED_SUFFIXES = (".parquet", ".json", ".jsonl", ".md")
# Matches before the first slash of "see /data" or, in JSON, of "see\n/data"; but not before that of "my/data".
_PATH_START_PATTERN = r"(?:(?<![\w.-])|(?<=\\n))"


def _collect_private_strings(settings: DatasetIndependentSettings) -> dict[str, set[str]]:
    """Return the strings that must not appear in a release, by kind."""
    directories = [settings.output, settings.cache_directory, Path.home()]
    directories += [directory for section in settings.dataset_sections for directory in section.private_directories]
    models = settings.models.values()
    api_keys = {os.environ.get(name, "").strip() for name in ("HF_TOKEN", *(model.api_key_env for model in models))}
    return {
        "an absolute path of this build": {
            _format_directory_as_search_string(directory)
            for directory in directories
            if directory.is_absolute() and directory.name
        },
        "a credential": {key for key in api_keys if len(key) >= MIN_SECRET_LENGTH},
        "a server's address": {"//" + urlsplit(url).netloc for model in models for url in model.base_url},
    }


def _format_directory_as_search_string(directory: Path) -> str:
    """Return the string to search for. A top-level `directory` gets a slash, as a video may show a bare "/data"."""
    return str(directory) if directory.parent.name else f"{directory}/"


def _read_file_as_text_chunks(path: Path) -> Iterator[str]:
    """Yield the content of `path` as text: Parquet in batches of JSON lines, and any other file whole."""
    if path.suffix == ".parquet":
        yield from (pl.DataFrame(rows).write_ndjson() for rows in pq.ParquetFile(path).iter_batches(10_000))
    else:
        yield path.read_text("utf-8")


def _contains_private_string(text: str, private_string: str) -> bool:
    """Return whether `text` contains `private_string`. An absolute path does not match inside a relative one."""
    if private_string not in text:
        return False
    return (
        not private_string.startswith("/")
        or re.search(_PATH_START_PATTERN + re.escape(private_string), text) is not None
    )


def _contains_email(text: str) -> bool:
    return "@" in text and any(
        EMAIL_PATTERN.search(line.replace("\\n", " ")) for line in text.splitlines() if "@" in line
    )


def scan_for_private_data(directory: Path, settings: DatasetIndependentSettings) -> Result:
    """Fail if a file in `directory` contains a path, key or server address of this build, or an e-mail address.

    The result lists the files, never the matched text.
    """
    private_strings = _collect_private_strings(settings)
    files_by_kind: dict[str, set[str]] = {}
    paths = [path for path in sorted(directory.rglob("[!.]*")) if path.suffix in _SEARCHED_SUFFIXES and path.is_file()]
    if not paths:
        return create_unknown_check_result("the folder holds no files")
    for path in paths:
        for text in _read_file_as_text_chunks(path):
            kinds = [
                kind
                for kind, strings in private_strings.items()
                if any(_contains_private_string(text, secret) for secret in strings)
            ]
            if _contains_email(text):
                kinds.append("an e-mail address")
            for kind in kinds:
                files_by_kind.setdefault(f"files with {kind}", set()).add(path.relative_to(directory).as_posix())
    return build_check_result_from_violations({kind: sorted(files) for kind, files in files_by_kind.items()})


def declare_privacy_check(directory: Path, settings: DatasetIndependentSettings) -> Check:
    """Return a blocking check that scans the release in `directory` for private data."""
    return Check(
        "privacy",
        "No path, key or address in any file.",
        lambda _: scan_for_private_data(directory, settings),
        blocking=True,
    )
