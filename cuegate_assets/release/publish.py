"""Writing a release in the Hugging Face layout, with its manifest. Private data blocks the release."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.pipeline.provenance import ReleaseProvenance
from cuegate_assets.pipeline.stage_directories import build_file_listing
from cuegate_assets.tables.outcome import Outcome
from cuegate_assets.tables.parquet import write_parquet
from cuegate_assets.tables.schema import Table

FORMAT_VERSION = 3
MANIFEST_PATH, SOURCES_PATH = "metadata/manifest.json", "metadata/sources.json"
ReleaseLayout = Mapping[str, Mapping[str, str]]  # the file of each split, by configuration and then by split


class ReleaseRowFormat(NamedTuple):
    """The properties of a release's rows that `localize` needs. The manifest stores them."""

    id_column: str
    has_hops: bool = False  # answers follow from `hops` that were confirmed in the policy's frames


@dataclass(frozen=True)
class ReleaseContents:
    """The files, tables and metadata that a dataset publishes."""

    dataset: str
    files: Mapping[str, bytes]
    tables: Mapping[str, pl.DataFrame]  # by path
    table: Table[Any]  # declares the columns of all `tables`
    row_format: ReleaseRowFormat
    layout: ReleaseLayout
    sources: Mapping[str, str]  # each video's hash, by its path relative to `video_root`
    policy: FramePolicy  # the frame sampling of the build's model requests


def serialize_json(value: object) -> bytes:
    return json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n"


def validate_release_table_not_empty(name: str, provenance: ReleaseProvenance) -> None:
    """Raise `CueGateError` if table `name` has no rows, naming the first stage that dropped all of its input."""
    stage_metadata = list(provenance.records.values())
    if not provenance.records[name].rows:
        empty_stage = next(
            (metadata for metadata in stage_metadata if metadata.rows_in and not metadata.rows), stage_metadata[0]
        )
        raise CueGateError(
            f"No release was written, since {name} is empty. {empty_stage.name} {empty_stage.empty_table_explanation}."
        )


def write_release_directory(
    contents: ReleaseContents, provenance: ReleaseProvenance, output_directory: Path
) -> Outcome:
    """Write `contents` and the manifest into the empty `output_directory`, and return a table of the files."""
    files = {**contents.files, SOURCES_PATH: serialize_json(dict(sorted(contents.sources.items())))}
    for name in (*files, *contents.tables, MANIFEST_PATH):
        (output_directory / name).parent.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (output_directory / name).write_bytes(content)
    for name, rows in contents.tables.items():
        write_parquet(output_directory / name, contents.table.schema, rows)
    manifest = {
        "format_version": FORMAT_VERSION,
        "dataset": contents.dataset,
        "configurations": contents.layout,
        "row_format": contents.row_format._asdict(),
        "policy": contents.policy.model_dump(),
        "files": build_file_listing(output_directory).to_dicts(),
        "stages": {
            name: metadata.model_dump(include={"settings", "rows_in", "rows", "drops", "sha256"})
            for name, metadata in provenance.records.items()
        },
    }
    (output_directory / MANIFEST_PATH).write_bytes(serialize_json(manifest))
    if (result := provenance.check_privacy(output_directory)).status == "fail":
        raise CueGateError(
            f"The {contents.dataset} release was not written: {result.summary} ({', '.join(result.offenders)}). "
            "Remove it from the questions, file names or settings that contain it."
        )
    return Outcome.made(build_file_listing(output_directory))
