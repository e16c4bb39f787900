"""Atomic file writes that survive a crash or a full disk, and detection of file changes."""

import functools
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from cuegate_assets.common.hashing import compute_file_digest

TEMP_NAME_PATTERN = re.compile(r"\.cuegate-[0-9a-f]{32}\.tmp")


class FileStat(NamedTuple):
    """The `stat` fields that reveal a change to a file without reading it."""

    size: int
    modified_ns: int
    changed_ns: int  # ctime, which also changes on a rename or when the mtime is reset


def get_file_stat(path: Path | str) -> FileStat | None:
    """Return the size and times of `path`, or None if it does not exist."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return FileStat(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def get_cached_file_digest(path: Path) -> str | None:
    """Return the SHA-256 of `path`, or None if it is not a file. The result is cached until its `FileStat` changes."""
    file_stat = get_file_stat(path)
    return _compute_memoized_file_digest(path, file_stat) if file_stat and path.is_file() else None


@functools.lru_cache(maxsize=1024)
def _compute_memoized_file_digest(path: Path, _: FileStat) -> str:
    return compute_file_digest(path)


def create_and_fsync_file(path: Path, content: bytes) -> None:
    """Create `path` with `content` and fsync it. Raise `FileExistsError` if `path` exists."""
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def reserve_temp_path(directory: Path) -> Iterator[Path]:
    """Yield a random, unused path in `directory`. Delete the file or directory at that path on exit."""
    directory.mkdir(parents=True, exist_ok=True)
    temp_path = directory / f".cuegate-{uuid.uuid4().hex}.tmp"
    try:
        yield temp_path
    finally:
        delete_temp_path(temp_path)


def delete_temp_path(temp_path: Path) -> None:
    """Delete the file or directory tree at a path from `reserve_temp_path`, if there is one."""
    if temp_path.is_dir():
        shutil.rmtree(temp_path, ignore_errors=True)  # Workers of a killed process may still be writing into it.
    else:
        temp_path.unlink(missing_ok=True)


def rename_temp_files_to_targets(temp_paths: Mapping[Path, Path]) -> None:
    """Rename each value of `temp_paths` to its key, in order."""
    for path, temp_path in temp_paths.items():
        temp_path.replace(path)


def write_files_atomically(
    contents: Mapping[Path, bytes],
    reserve: Callable[[Path], AbstractContextManager[Path]] = reserve_temp_path,
    commit: Callable[[Mapping[Path, Path]], None] = rename_temp_files_to_targets,
) -> None:
    """Write `contents` to temporary files from `reserve`, then pass them to `commit` once all are on disk.

    The default `commit` overwrites unconditionally. `ManifestTrackedDirectory` overwrites only CueGate's files.
    """
    with ExitStack() as exit_stack:
        temp_paths = {path: exit_stack.enter_context(reserve(path.parent)) for path in contents}
        for path, temp_path in temp_paths.items():
            create_and_fsync_file(temp_path, contents[path])
        commit(temp_paths)


def create_file_if_absent(path: Path, content: bytes) -> bool:
    """Write `path` atomically unless it exists, even as a dangling link. Return whether it was written."""
    if os.path.lexists(path):
        return False
    write_files_atomically({path: content})
    return True
