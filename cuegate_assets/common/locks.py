"""File locks based on `flock`, which the operating system releases however the holding process exits."""

import asyncio
import fcntl
import os
import random
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.progress import log_info, track_progress

_POLL_INTERVAL_S = 0.1
_HOST_PREFIX = b"cuegate host: "


class LockBusyError(Exception):
    """Another host holds the lock, and the caller passed `wait=False`."""


@contextmanager
def _open_lock_file(path: Path) -> Iterator[int]:
    """Yield a descriptor of the lock file `path`, writable if possible, since NFS needs that for an exclusive lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o666)  # Override the umask, since other users lock this file too.
    descriptor = os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _try_acquire_exclusive_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _report_lock_wait(resource_name: str) -> Iterator[None]:
    message = f"Waiting for another run to finish with {resource_name}"
    log_info(message)
    with track_progress(message):
        yield


@contextmanager
def acquire_lock(path: Path, resource_name: str) -> Iterator[None]:
    """Hold an exclusive lock on `path`, blocking until it is free. `resource_name` appears in the wait message."""
    with _open_lock_file(path) as descriptor:
        if not _try_acquire_exclusive_lock(descriptor):
            with _report_lock_wait(resource_name):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def is_locked(path: Path) -> bool:
    """Return whether any process holds a lock on `path`."""
    try:
        with path.open("r+b" if os.access(path, os.W_OK) else "rb") as file:
            return not _try_acquire_exclusive_lock(file.fileno())
    except FileNotFoundError:
        return False


async def acquire_lock_async(exit_stack: ExitStack, path: Path, resource_name: str) -> int:
    """Hold an exclusive lock on `path` until `exit_stack` closes. The wait can be cancelled.

    Return the file descriptor, which a child process can inherit to share the lock.
    """
    descriptor = exit_stack.enter_context(_open_lock_file(path))
    if not _try_acquire_exclusive_lock(descriptor):
        with _report_lock_wait(resource_name):
            while not _try_acquire_exclusive_lock(descriptor):
                await asyncio.sleep(_POLL_INTERVAL_S)
    return descriptor


@contextmanager
def acquire_single_host_lock(path: Path, resource_name: str, *, wait: bool = True) -> Iterator[None]:
    """Hold a lock on `path` that is shared with this host's processes and excludes those of other hosts.

    The file contains the name of the owning host. Changing that name requires the exclusive lock.
    """
    host, has_logged_wait = socket.gethostname().encode(), False
    with _open_lock_file(path) as descriptor:
        while True:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            content = os.pread(descriptor, 512, 0)
            if path.is_symlink() or (content and not content.startswith(_HOST_PREFIX)):
                raise UsageError(
                    f"{path} is not a CueGate lock file, and {resource_name} needs that name. Move the file."
                )
            holder = content.removeprefix(_HOST_PREFIX)
            if holder == host:
                break
            if _try_acquire_exclusive_lock(descriptor):
                os.ftruncate(descriptor, 0)
                os.pwrite(descriptor, _HOST_PREFIX + host, 0)
                continue
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            if holder and not wait:
                raise LockBusyError(f"{resource_name} is in use on {holder.decode()}")
            if holder and not has_logged_wait:
                log_info(f"Waiting for {holder.decode()} to finish with {resource_name}")
                has_logged_wait = True
            time.sleep(random.uniform(0.05, 0.5))  # Random jitter prevents livelock between hosts.
        yield
