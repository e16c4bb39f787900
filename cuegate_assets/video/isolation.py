"""Running a decoder in a subprocess, so that a crash or a hang affects only one video.

Each calling thread owns one subprocess. That sets an alarm before each call, and SIGALRM terminates it
even if it is blocked in C code or its parent has exited.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cuegate_assets.common.files import FileStat, get_file_stat
from cuegate_assets.video import watchdog
from cuegate_assets.video.probe import TransientDecodeError, UnreadableVideoError

_thread_state = threading.local()


class _DecoderProcess:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve_requests; serve_requests()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )

    def send_request_and_read_reply(self, *message: object) -> Any:
        assert self.process.stdin and self.process.stdout
        pickle.dump(message, self.process.stdin)
        self.process.stdin.flush()
        return pickle.load(self.process.stdout)

    def __del__(self) -> None:
        """Kill the subprocess when the thread that owns it exits."""
        with suppress(BrokenPipeError), self.process:
            self.process.kill()


def run_in_subprocess(timeout_s: int, function: Callable[..., Any], *args: object) -> Any:
    """Return `function(*args)` from a subprocess, or its `UnreadableVideoError`. Retry once after a crash."""
    for _ in range(2):
        worker = _thread_state.worker = getattr(_thread_state, "worker", None) or _DecoderProcess()
        try:
            result, traceback_text = worker.send_request_and_read_reply(timeout_s, function, args)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            _thread_state.worker = None
            if (exit_status := worker.process.wait()) == -signal.SIGALRM:
                return TransientDecodeError(f"the decoder hung for {timeout_s} s")
        else:
            if traceback_text:
                raise RuntimeError(f"{function!r} raised an exception in a decoder process:\n{traceback_text}")
            return result
    return TransientDecodeError(f"the decoder crashed with status {exit_status}")


def run_decoder_if_file_unchanged(
    timeout_s: int, path: Path, expected_stat: FileStat, function: Callable[..., Any], *args: object
) -> Any:
    """Return the result of `run_in_subprocess`, if `path` has `expected_stat` both before and after the call."""
    if get_file_stat(path) == expected_stat:
        result = run_in_subprocess(timeout_s, function, *args)
        if get_file_stat(path) == expected_stat:
            return result
    return TransientDecodeError("the file changed while it was being read")


def serve_requests() -> None:
    reply_stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # keep the decoders' own output out of the reply stream
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        timeout_s, function, args = pickle.load(sys.stdin.buffer)
        watchdog.set_watchdog_timeout(timeout_s)
        try:
            reply: tuple[object, str | None] = function(*args), None
        except UnreadableVideoError as error:
            reply = error, None
        except MemoryError:
            reply = TransientDecodeError("the decoder ran out of memory"), None
        except Exception:
            reply = None, traceback.format_exc()
        watchdog.set_watchdog_timeout(0)
        pickle.dump(reply, reply_stream)
        reply_stream.flush()
