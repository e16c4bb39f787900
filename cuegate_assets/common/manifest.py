"""The output manifest: the list of the files that CueGate wrote under a directory.

It is a JSON Lines file: a header, then one entry per line. An entry is appended before its file is created,
so after a crash a path can have several entries, and a file that matches any of them is CueGate's.
"""

import json
import os
import re
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.files import get_cached_file_digest

MANIFEST_NAME = ".cuegate-manifest"
FORMAT_VERSION = 1
MANIFEST_HEADER = b'{"format": "cuegate-output-manifest", "format_version": %d}\n' % FORMAT_VERSION
_HEADER_PATTERN = re.compile(rb'\{"format": "cuegate-output-manifest", "format_version": (\d+)')


class OutputManifestFileEntry(NamedTuple):
    path: str  # relative to the manifest's directory
    size: int | None = None  # None for a temporary path
    sha256: str | None = None  # None if the content is unverified, in which case the file is never deleted
    mtime_ns: int | None = None  # set for videos and unverified files, which are then recognized without hashing
    version: str = ""  # the writer's own label, such as a hash of a clip's render settings


def read_output_manifest(directory: Path) -> dict[str, list[OutputManifestFileEntry]] | None:
    """Return the entries of the manifest in `directory` by path, or None if there is no manifest."""
    manifest_path = directory / MANIFEST_NAME
    if manifest_path.is_symlink() or not manifest_path.is_file():
        return None
    content = manifest_path.read_bytes() or MANIFEST_HEADER  # A crash can leave a new manifest empty.
    if not (header := _HEADER_PATTERN.match(content)):
        return None
    if int(header[1]) > FORMAT_VERSION:
        raise UsageError(f"{manifest_path} has format {int(header[1])}, from a newer CueGate. Upgrade CueGate.")
    entries: dict[str, list[OutputManifestFileEntry]] = {}
    for line in content.splitlines()[1:]:
        with suppress(ValueError, TypeError):  # A crash or a full disk can truncate a line.
            entry = OutputManifestFileEntry(**json.loads(line))
            if not os.path.isabs(entry.path) and ".." not in entry.path.split("/"):
                entries.setdefault(entry.path, []).append(entry)
    return entries


def serialize_manifest_entries(entries: Iterable[OutputManifestFileEntry]) -> bytes:
    records = ({key: value for key, value in entry._asdict().items() if value not in (None, "")} for entry in entries)
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def append_manifest_entries(directory: Path, entries: Sequence[OutputManifestFileEntry]) -> None:
    """Append `entries` to the manifest in `directory`, creating it if necessary."""
    with (directory / MANIFEST_NAME).open("ab") as file:
        # The newline terminates a truncated last line.
        file.write((b"\n" if file.tell() else MANIFEST_HEADER) + serialize_manifest_entries(entries))
        file.flush()
        if any(entry.size is not None for entry in entries):  # Losing a temporary path only leaks disk space.
            os.fsync(file.fileno())


def find_manifest_entry_matching_file(
    path: Path, entries: Sequence[OutputManifestFileEntry], *, verify: bool = False
) -> OutputManifestFileEntry | None:
    """Return the latest of `entries` that describes the regular file at `path`, or None.

    An equal size and modification time are sufficient unless `verify` is set, which requires an equal hash.
    """
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    candidates = [entry for entry in reversed(entries) if entry.size == status.st_size and stat.S_ISREG(status.st_mode)]
    for entry in candidates:
        if not verify and entry.mtime_ns == status.st_mtime_ns:
            return entry
    return next((entry for entry in candidates if entry.sha256 and entry.sha256 == get_cached_file_digest(path)), None)
