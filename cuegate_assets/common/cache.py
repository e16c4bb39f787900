"""A SQLite key-value cache that commits each result as it arrives: model replies and per-video results."""

import json
import os
import sqlite3
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from cuegate_assets.common.errors import CueGateError, UsageError
from cuegate_assets.common.files import reserve_temp_path
from cuegate_assets.common.locks import acquire_lock, acquire_single_host_lock, is_locked
from cuegate_assets.common.output_directory import DisplacedUserFileBackup
from cuegate_assets.common.progress import log_info

_CREATE_TABLE_SQL = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, kind TEXT, value TEXT)"
# SQLite overwrites and deletes files with these suffixes. Those that it wrote start with these bytes or with zeros.
_SIDECAR_SIGNATURES = {
    "-wal": b"\x37\x7f\x06",
    "-shm": (3007000).to_bytes(4, sys.byteorder),
    "-journal": b"\xd9\xd5\x05\xf9",
}


class KeyValueCache:
    """A persistent map from string keys to JSON values. Each entry has a `kind`, for counting and bulk deletion."""

    def __init__(self, path: Path, migrations: Sequence[str] = (), *, wait: bool = True) -> None:
        """Open or create the database at `path`. Each of `migrations` is the SQL for the next format, from format 1.

        A corrupt file is replaced by its readable entries. If another host has the file open, block, or raise
        `LockBusyError` if `wait` is false.
        """
        self._path, self._corruption_marker = path, path.with_suffix(".is-damaged")
        host_lock, opening_lock = path.with_name(f".{path.stem}.cuegate-lock"), path.with_suffix(".opening")
        with acquire_lock(opening_lock, str(path)):
            if not is_locked(host_lock):  # Closing a sidecar file would release an open connection's POSIX locks.
                _back_up_non_sqlite_sidecar_files(path, self._corruption_marker)
        with ExitStack() as exit_stack:
            # SQLite's write-ahead log is coordinated through shared memory, so it is unsafe across hosts.
            exit_stack.enter_context(acquire_single_host_lock(host_lock, str(path), wait=wait))
            with acquire_lock(opening_lock, str(path)):
                if self._corruption_marker.exists() or not _is_readable_database(path):
                    _recover_database(path)
                    self._corruption_marker.unlink(missing_ok=True)
                self._connection = exit_stack.enter_context(closing(_connect_database(path)))
                self._migrate_schema([_CREATE_TABLE_SQL, *migrations])
            self._exit_stack = exit_stack.pop_all()

    def _migrate_schema(self, migrations: list[str]) -> None:
        tables = [name for (name,) in self._execute_sql("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        if tables and "entries" not in tables:
            raise UsageError(f"{self._path} is not a CueGate cache: its tables are {tables}. Move it, or set `cache`.")
        ((version,),) = self._execute_sql("PRAGMA user_version")
        if version > len(migrations):
            raise UsageError(f"{self._path} has format {version}, from a newer CueGate. Upgrade CueGate to use it.")
        # Keys are random, so each insert dirties its own page, and the default of 1,000 would checkpoint too often.
        for pragma in ("journal_mode = WAL", "synchronous = NORMAL", "wal_autocheckpoint = 16000"):
            self._execute_sql(f"PRAGMA {pragma}")
        for next_version, migration in enumerate(migrations[version:], version + 1):
            for statement in ("BEGIN IMMEDIATE", migration, f"PRAGMA user_version = {next_version}", "COMMIT"):
                self._execute_sql(statement)

    def _execute_sql(self, statement: str, *values: object) -> list[Any]:
        """Execute `statement` and return its rows. On corruption, mark the file for recovery at the next open."""
        try:
            return self._connection.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            if not _is_corruption_error(error):
                raise
            self._corruption_marker.touch()
            raise CueGateError(f"{self._path} is damaged. Run again to recover its readable entries.") from None

    def get_value(self, key: str) -> Any:
        """Return the value stored under `key`, or None."""
        rows = self._execute_sql("SELECT value FROM entries WHERE key = ?", key)
        return json.loads(rows[0][0]) if rows else None

    def store_value(self, key: str, kind: str, value: object) -> None:
        self._execute_sql("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", key, kind, json.dumps(value))

    def store_values(self, kind: str, values: Mapping[str, object]) -> None:
        """Store `values` by key in one statement, for results that are cheaper to compute than to commit."""
        serialized_values = json.dumps({key: json.dumps(value) for key, value in values.items()})
        self._execute_sql(
            "INSERT OR REPLACE INTO entries SELECT key, ?, value FROM json_each(?)", kind, serialized_values
        )

    def delete_keys(self, keys: Iterable[str]) -> None:
        self._execute_sql("DELETE FROM entries WHERE key IN (SELECT value FROM json_each(?))", json.dumps([*keys]))

    def delete_entries_of_kind(self, kind: str) -> None:
        self._execute_sql("DELETE FROM entries WHERE kind = ?", kind)

    def get_max_rowid(self) -> int:
        """Return the highest rowid, which is lower than that of every entry stored later."""
        return int(self._execute_sql("SELECT coalesce(max(rowid), 0) FROM entries")[0][0])

    def count_entries_by_kind(self, after: int = 0) -> dict[str, int]:
        """Return the entry count of each kind, among entries whose rowid exceeds `after`; see `get_max_rowid`."""
        return dict(self._execute_sql("SELECT kind, count(*) FROM entries WHERE rowid > ? GROUP BY kind", after))

    def close(self) -> None:
        self._exit_stack.close()


def _connect_database(path: Path) -> sqlite3.Connection:
    # Disabling the thread check is safe because a run uses the connection from one thread at a time.
    return sqlite3.connect(path, isolation_level=None, timeout=60, check_same_thread=False)


def _back_up_non_sqlite_sidecar_files(path: Path, corruption_marker: Path) -> None:
    """Move away the files that opening the database at `path` would destroy, unless they are SQLite's or empty."""
    signatures = {Path(f"{path}{suffix}"): (signature, bytes(4)) for suffix, signature in _SIDECAR_SIGNATURES.items()}
    backup = DisplacedUserFileBackup(path.parent)
    for sidecar in filter(os.path.lexists, [*signatures, corruption_marker]):
        if sidecar.is_file() and not sidecar.is_symlink():
            with sidecar.open("rb") as file:
                header = file.read(4)
            if not header or header.startswith(signatures.get(sidecar, ())):
                continue
        backup.move_path_to_backup(sidecar)


def _is_corruption_error(error: sqlite3.DatabaseError) -> bool:
    return error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def _is_readable_database(path: Path) -> bool:
    """Return whether SQLite can read the schema at `path`. It cannot if the file is truncated."""
    with closing(_connect_database(path)) as database:
        try:
            database.execute("SELECT * FROM sqlite_schema")
        except sqlite3.DatabaseError as error:
            if not _is_corruption_error(error):
                raise
            return False
    return True


def _recover_database(path: Path) -> None:
    """Replace the database at `path` by its entries up to the first corrupt one, and rename the original."""
    backup_path = path.with_suffix(f".damaged-{time.time_ns()}")
    with reserve_temp_path(path.parent) as temp_path:
        entry_count = _copy_readable_entries(path, temp_path)
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                Path(f"{path}{suffix}").rename(f"{backup_path}{suffix}")
        temp_path.rename(path)
    log_info(f"{path} was damaged. Recovered {entry_count:,} entries, and renamed the original to {backup_path.name}")


def _copy_readable_entries(source: Path, destination: Path) -> int:
    """Copy the entries before the first damaged one to a new database, and return their count."""
    with closing(_connect_database(source)) as damaged, closing(_connect_database(destination)) as repaired:
        repaired.executescript(f"{_CREATE_TABLE_SQL}; BEGIN")
        with suppress(sqlite3.DatabaseError):
            damaged.execute("PRAGMA writable_schema = ON")  # lets SQLite read a truncated file
            repaired.execute(f"PRAGMA user_version = {damaged.execute('PRAGMA user_version').fetchone()[0]}")
            for entry in damaged.execute("SELECT * FROM entries WHERE json_valid(value)"):
                repaired.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", entry)
        repaired.execute("COMMIT")
        return repaired.total_changes
