import errno
import os

import pytest

from cuegate_assets.common.errors import CueGateError, translate_io_errors
from cuegate_assets.common.files import write_files_atomically


def test_failed_write_replaces_no_file(tmp_path, monkeypatch):
    write_files_atomically({tmp_path / "a": b"old", tmp_path / "b": b"old"})
    fsync_errors = iter([None, OSError(errno.ENOSPC, "full")])

    def fail_second_fsync(_):
        if error := next(fsync_errors):
            raise error

    monkeypatch.setattr(os, "fsync", fail_second_fsync)
    with pytest.raises(OSError, match="full"):
        write_files_atomically({tmp_path / "a": b"new", tmp_path / "b": b"new"})
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": b"old", "b": b"old"}


@pytest.mark.parametrize(
    ("code", "expected_message"), [(errno.EROFS, "not read-only"), (errno.ENOSPC, "Is the disk full")]
)
def test_io_error_message_has_hint_for_errno(code, expected_message):
    with pytest.raises(CueGateError, match=expected_message), translate_io_errors():
        raise OSError(code, os.strerror(code))
