"""Stages that write a directory, such as a release. Such a stage's table lists its files with their hashes.

The output manifest is in the parent directory, so that a release contains only files to publish.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypedDict

import polars as pl

from cuegate_assets.common.files import get_cached_file_digest
from cuegate_assets.common.manifest import find_manifest_entry_matching_file, read_output_manifest
from cuegate_assets.common.output_directory import DisplacedUserFileBackup, ManifestTrackedDirectory
from cuegate_assets.tables.schema import Table


class OutputFileHashRow(TypedDict):
    """One row of a directory stage's table."""

    path: Annotated[str, "Path from the folder"]
    bytes: Annotated[int, "Size"]
    sha256: Annotated[str, "Hash; empty for a clip, since clips are too large to read at every look"]


FILES = Table("files", OutputFileHashRow, "One row is one file of a folder.")


def build_file_listing(directory: Path, paths: Iterable[Path] | None = None) -> pl.DataFrame:
    """Return an `OutputFileHashRow` for each regular, non-hidden file of `paths`, by default all under `directory`."""
    paths = directory.rglob("*") if paths is None else paths
    paths_by_name = {path.relative_to(directory).as_posix(): path for path in paths}
    return FILES.build_frame(
        OutputFileHashRow(path=name, bytes=path.stat().st_size, sha256=_hash_file_unless_mp4(path))
        for name, path in sorted(paths_by_name.items())
        if path.is_file() and not path.name.startswith(".")
    )


def _hash_file_unless_mp4(path: Path) -> str:
    return "" if path.suffix == ".mp4" else get_cached_file_digest(path) or ""


def find_modified_files(directory: Path, listing: pl.DataFrame) -> list[str]:
    """Return the paths in `listing` whose file in `directory` is missing or modified."""
    actual = build_file_listing(directory, (directory / name for name in listing["path"]))
    names = {name for name, *_ in set(listing.rows()) - set(actual.rows())}
    # The listing has only the size of a clip. The manifest beside it also has its modification time and hash.
    for parent in {Path(name).parent for name in listing.filter(sha256="")["path"]}:
        for name, entries in (read_output_manifest(directory / parent) or {}).items():
            if not find_manifest_entry_matching_file(directory / parent / name, entries):
                names.add((parent / name).as_posix())
    return sorted(names.intersection(listing["path"]))


@contextmanager
def open_staging_directory(
    directory: Path, previous_hashes: Mapping[str, str], backup: DisplacedUserFileBackup
) -> Iterator[Path]:
    """Yield an empty staging directory whose files replace CueGate's files in `directory` if the block succeeds.

    `previous_hashes` maps the paths in the stage's stored table to their hashes, for a build without a manifest.
    """
    with ManifestTrackedDirectory(directory.parent, backup) as output, output.reserve_temp_path(output.root) as staging:
        staging.mkdir()
        yield staging
        output.add_existing_files_to_manifest(
            {directory / name: sha256 or None for name, sha256 in previous_hashes.items()}
        )
        temp_paths = {directory / path.relative_to(staging): path for path in staging.rglob("*") if path.is_file()}
        output.commit_temp_files(temp_paths)
        previous_paths = [path for path in output.list_manifest_paths() if path.is_relative_to(directory)]
        output.remove_tracked_files(path for path in previous_paths if path not in temp_paths)
