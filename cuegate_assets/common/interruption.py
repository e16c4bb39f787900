"""Prompt shutdown on SIGINT or SIGTERM, without losing the replies of in-flight requests.

Python raises a signal's exception at an arbitrary point in the main thread, and both asyncio's callbacks and Dagster
swallow some of those exceptions. The main thread therefore only waits, and the work runs in other threads.
"""

import asyncio
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SHUTDOWN_TIMEOUT_S = 6.0
_POLL_INTERVAL_S = 0.05
_SHOW_CURSOR = "\r\x1b[K\x1b[?25h"  # a progress bar hides it

_shutdown_hooks: list[Callable[[], object]] = []


@contextmanager
def register_shutdown_hook(shutdown_hook: Callable[[], object]) -> Iterator[None]:
    """Make `run_with_signal_handling` call `shutdown_hook` before exiting, if a signal arrives in this context."""
    _shutdown_hooks.append(shutdown_hook)
    try:
        yield
    finally:
        _shutdown_hooks.remove(shutdown_hook)


def run_interruptible_coroutine(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` like `asyncio.run`, but in another thread. An interruption cancels it."""
    interrupted = threading.Event()

    async def cancel_when_interrupted() -> T:
        task = asyncio.create_task(coroutine)
        while not (task.done() or interrupted.is_set()):
            await asyncio.wait([task], timeout=_POLL_INTERVAL_S)
        task.cancel()
        return await task

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(asyncio.run, cancel_when_interrupted())

        def cancel_coroutine_and_wait() -> None:
            interrupted.set()
            wait([future])

        try:
            with register_shutdown_hook(cancel_coroutine_and_wait):
                return future.result()
        finally:
            interrupted.set()


def run_with_signal_handling(function: Callable[[], T]) -> T:
    """Return the result of `function`. On SIGINT or SIGTERM, exit the process within a few seconds instead.

    The stack is not unwound, which is safe because everything that CueGate stores survives `kill -9`.
    """
    received_signals: list[int] = []
    previous_handlers = {
        signal_number: signal.signal(signal_number, lambda signum, _: received_signals.append(signum))
        for signal_number in _SIGNALS
    }
    try:
        future = _run_function_in_new_thread(function)
        while not (future.done() or received_signals):
            wait([future], _POLL_INTERVAL_S)
    finally:
        if received_signals:
            _exit_process_on_signal(received_signals)
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
    return future.result()


def _run_function_in_new_thread(function: Callable[[], T]) -> Future[T]:
    return ThreadPoolExecutor(1).submit(function)


def _exit_process_on_signal(received_signals: list[int]) -> NoReturn:
    """Report the signal, run the shutdown hooks with output muted, and exit. A second signal skips the wait."""
    message = (
        f"Stopped by {signal.Signals(received_signals[0]).name}. The replies so far are kept: run again to carry on.\n"
    )
    if sys.stderr.isatty():
        message = _SHOW_CURSOR + message
    stderr_fd, devnull_fd = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(devnull_fd, 1)
    os.dup2(devnull_fd, 2)
    with suppress(OSError):  # The process reading stderr may have been killed by the same signal.
        os.write(stderr_fd, message.encode())
    deadline = time.monotonic() + _SHUTDOWN_TIMEOUT_S
    hook_futures = [_run_function_in_new_thread(shutdown_hook) for shutdown_hook in list(_shutdown_hooks)]
    while wait(hook_futures, _POLL_INTERVAL_S).not_done and len(received_signals) == 1 and time.monotonic() < deadline:
        pass
    os._exit(128 + received_signals[0])
