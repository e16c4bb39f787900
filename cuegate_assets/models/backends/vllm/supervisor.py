"""Runs a server for as long as standard input stays open: `python supervisor.py COMMAND...`.

The pipe closes when the step ends, even by `kill -9`. This process inherits the GPU locks, so
they are free only once the server and all its workers are gone.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
from contextlib import suppress

_SIGTERM_TIMEOUT_S = 20
_PR_SET_CHILD_SUBREAPER = 36


def run_command_until_stdin_closes(command: list[str]) -> int:
    """Run `command` until it exits or stdin closes, terminate its process group, and return its exit status."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # adopts the workers if the server ends first
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        while server.poll() is None and not select.select([sys.stdin], [], [], 0.1)[0]:
            pass
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(server.pid, signal.SIGTERM)
            server.wait(_SIGTERM_TIMEOUT_S)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        status = server.wait()
        with suppress(ChildProcessError):  # a killed worker does not release its GPU memory immediately
            while True:
                os.waitpid(-server.pid, 0)
    return status


if __name__ == "__main__":
    sys.exit(run_command_until_stdin_closes(sys.argv[1:]))
