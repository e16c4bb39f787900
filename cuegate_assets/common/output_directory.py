"""Replacing and deleting output files. A file is overwritten or deleted only if its hash is in the manifest."""

import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from cuegate_assets.common.files import (
    TEMP_NAME_PATTERN,
    delete_temp_path,
    rename_temp_files_to_targets,
    reserve_temp_path,
    write_files_atomically,
)
from cuegate_assets.common.hashing import compute_file_digest
from cuegate_assets.common.manifest import (
    MANIFEST_HEADER,
    MANIFEST_NAME,
    OutputManifestFileEntry,
    append_manifest_entries,
    find_manifest_entry_matching_file,
    read_output_manifest,
    serialize_manifest_entries,
)
from cuegate_assets.common.progress import log_info

BACKUP_PATH_PATTERN = re.compile(r"/set_aside/\d{8}-\d{6}-[0-9a-f]{8}$")
_MAX_MOVES_LOGGED = 20


class DisplacedUserFileBackup:
    """A uniquely named directory in `<output_directory>/set_aside`, for files that must move but may be the user's."""

    def __init__(self, output_directory: Path) -> None:
        self._output_directory = output_directory
        self._directory = output_directory / "set_aside" / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:8]}"
        self._move_count = 0

    def move_path_to_backup(self, path: Path) -> None:
        """Move the file, link or directory at `path` into the backup, and log it."""
        is_inside = path.is_relative_to(self._output_directory)
        destination = self._directory / path.relative_to(self._output_directory if is_inside else path.anchor)
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, destination)
        self._move_count += 1
        if self._move_count <= _MAX_MOVES_LOGGED:
            log_info(f"Moved {path} to {destination}: its content is not in CueGate's manifest")
        elif self._move_count == _MAX_MOVES_LOGGED + 1:
            log_info(f"Moving further files to {self._directory}")


class ManifestTrackedDirectory:
    """A directory and its manifest, as a context manager. The caller holds a lock that excludes other writers.

    Entering deletes the temporary paths of a killed process, and exiting compacts the manifest.
    """

    def __init__(self, root: Path, backup: DisplacedUserFileBackup) -> None:
        self.root, self._backup = root, backup
        entries = read_output_manifest(root)
        self._has_manifest, self._entries = entries is not None, entries or {}
        self._is_modified = False

    def __enter__(self) -> Self:
        for name in [name for name in self._entries if TEMP_NAME_PATTERN.fullmatch(name.rpartition("/")[2])]:
            delete_temp_path(self.root / name)
            del self._entries[name]
            self._is_modified = True
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_modified and not self._entries:
            (self.root / MANIFEST_NAME).unlink()
        elif self._is_modified:
            content = MANIFEST_HEADER + serialize_manifest_entries(
                entry for _, group in sorted(self._entries.items()) for entry in group
            )
            with suppress(OSError):  # The uncompacted manifest is valid too.
                write_files_atomically({self.root / MANIFEST_NAME: content}, self.reserve_temp_path)

    def list_manifest_paths(self) -> list[Path]:
        """Return the paths in the manifest, including those whose file has since been modified or deleted."""
        return [self.root / name for name in sorted(self._entries)]

    def is_path_in_manifest(self, path: Path) -> bool:
        return self._get_relative_posix_path(path) in self._entries

    def find_entry_matching_file(self, path: Path, *, verify: bool = False) -> OutputManifestFileEntry | None:
        """Return the entry that the file at `path` matches; see `find_manifest_entry_matching_file`."""
        entry = find_manifest_entry_matching_file(
            path, self._entries.get(self._get_relative_posix_path(path), ()), verify=verify
        )
        if entry and entry.sha256 and entry.mtime_ns not in (None, mtime_ns := path.stat().st_mtime_ns):
            # The file was copied or touched. Storing its new time avoids hashing it at every later check.
            self._entries[entry.path] = [entry._replace(mtime_ns=mtime_ns)]
            self._is_modified = True
        return entry

    def add_existing_files_to_manifest(self, hashes: Mapping[Path, str | None]) -> None:
        """List unlisted files that CueGate wrote without a manifest, given the SHA-256 that each was written with.

        A file whose hash is None is listed as unverified: it is moved to the backup instead of being deleted.
        """
        entries = []
        for path, sha256 in hashes.items():
            if not self.is_path_in_manifest(path) and path.is_file():
                status = path.stat()
                mtime_ns = None if sha256 else status.st_mtime_ns
                entries.append(
                    OutputManifestFileEntry(self._get_relative_posix_path(path), status.st_size, sha256, mtime_ns)
                )
        self._record_manifest_entries(entries)

    @contextmanager
    def reserve_temp_path(self, directory: Path) -> Iterator[Path]:
        """Yield a temporary path in `directory` that is deleted on exit, or by the next process after a crash."""
        with reserve_temp_path(directory) as temp_path:
            self._append_to_manifest([OutputManifestFileEntry(self._get_relative_posix_path(temp_path))])
            yield temp_path

    def write_files(self, contents: Mapping[Path, bytes]) -> None:
        """Write `contents` atomically and in order; see `commit_temp_files`."""
        write_files_atomically(contents, self.reserve_temp_path, self.commit_temp_files)

    def commit_temp_files(self, temp_paths: Mapping[Path, Path], version: str = "") -> None:
        """Rename each value of `temp_paths` to its key, and list it with `version`.

        An existing file is moved to the backup first, unless it has a hash from the manifest or the new content.
        """
        entries = {path: self._build_manifest_entry(path, temp_path, version) for path, temp_path in temp_paths.items()}
        for path, entry in entries.items():
            self._create_parent_directories(path)
            if os.path.lexists(path) and not find_manifest_entry_matching_file(
                path, [*self._entries.get(entry.path, ()), entry], verify=True
            ):
                self._backup.move_path_to_backup(path)
        self._record_manifest_entries(list(entries.values()))
        rename_temp_files_to_targets(temp_paths)
        self._entries |= {entry.path: [entry] for entry in entries.values()}

    def remove_tracked_files(self, paths: Iterable[Path]) -> list[Path]:
        """Delete those of `paths` that are listed, and return them. Modified files are moved to the backup instead."""
        deleted_paths = []
        for path in filter(self.is_path_in_manifest, paths):
            if self.find_entry_matching_file(path, verify=True):
                path.unlink()
                deleted_paths.append(path)
                self._remove_empty_parents(path)
            elif os.path.lexists(path):
                self._backup.move_path_to_backup(path)
            del self._entries[self._get_relative_posix_path(path)]
            self._is_modified = True
        return deleted_paths

    def _get_relative_posix_path(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _build_manifest_entry(self, path: Path, temp_path: Path, version: str) -> OutputManifestFileEntry:
        status = temp_path.stat()
        mtime_ns = status.st_mtime_ns if path.suffix == ".mp4" else None
        return OutputManifestFileEntry(
            self._get_relative_posix_path(path), status.st_size, compute_file_digest(temp_path), mtime_ns, version
        )

    def _record_manifest_entries(self, entries: list[OutputManifestFileEntry]) -> None:
        if entries:
            self._append_to_manifest(entries)
        for entry in entries:
            self._entries.setdefault(entry.path, []).append(entry)

    def _append_to_manifest(self, entries: list[OutputManifestFileEntry]) -> None:
        if not self._has_manifest and os.path.lexists(self.root / MANIFEST_NAME):
            self._backup.move_path_to_backup(self.root / MANIFEST_NAME)
        self._has_manifest = True
        append_manifest_entries(self.root, entries)
        self._is_modified = True

    def _list_parent_directories(self, path: Path) -> list[Path]:
        """Return the directories between `path` and the root, innermost first."""
        return [self.root / parent for parent in path.relative_to(self.root).parents[:-1]]

    def _create_parent_directories(self, path: Path) -> None:
        for parent in reversed(self._list_parent_directories(path)):
            if not parent.is_dir():
                if os.path.lexists(parent):
                    self._backup.move_path_to_backup(parent)
                parent.mkdir()

    def _remove_empty_parents(self, path: Path) -> None:
        with suppress(OSError):  # Raised by the first directory that is not empty.
            for parent in self._list_parent_directories(path):
                parent.rmdir()
