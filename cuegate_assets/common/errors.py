"""Errors that the user can fix. They are printed as one message, without a traceback."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager


class CueGateError(Exception):
    """A step cannot finish. None of its output is published."""

    exit_status = 1


class UsageError(CueGateError):
    """The command line, the settings or an input file is invalid."""

    exit_status = 2


def _get_io_error_hint(error: OSError | sqlite3.Error) -> str:
    """Return a troubleshooting hint for the code of `error`, or "" if there is none."""
    code = getattr(error, "sqlite_errorname", None) or errno.errorcode.get(getattr(error, "errno", 0), "")
    if code in ("EROFS", "EACCES", "EPERM") or code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
        return "Check its permissions, and that its disk is not read-only. "
    if code in ("ENOSPC", "EDQUOT", "EFBIG") or code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return "Is the disk full? "
    return ""


@contextmanager
def translate_io_errors() -> Iterator[None]:
    """Re-raise OS and SQLite errors, such as a full disk or a denied write, as `CueGateError`."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        message = f"A file cannot be read or written: {error}. {_get_io_error_hint(error)}Earlier results are kept."
        raise CueGateError(message) from None
