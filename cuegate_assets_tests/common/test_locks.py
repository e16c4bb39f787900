import fcntl
import os
import socket
from contextlib import closing

import pytest

from cuegate_assets.common.locks import LockBusyError, acquire_lock
from cuegate_assets.models.reply_cache import ReplyCache


def test_lock_uses_writable_descriptor(tmp_path, monkeypatch):
    modes = []
    monkeypatch.setattr(fcntl, "flock", lambda file, _: modes.append(fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE))
    with acquire_lock(tmp_path / "lock", "the folder"):
        assert modes == [os.O_RDWR]


def test_reply_cache_excludes_other_hosts_while_open(tmp_path, monkeypatch):
    with closing(ReplyCache(tmp_path)):
        ReplyCache(tmp_path, wait=False).close()
        monkeypatch.setattr(socket, "gethostname", lambda: "another-host")
        with pytest.raises(LockBusyError, match="is in use on"):
            ReplyCache(tmp_path, wait=False)
    ReplyCache(tmp_path, wait=False).close()
