"""Progress and status messages, written to standard error and, while a step runs, to Dagster's log."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from cuegate_assets.common.text import escape_control_characters

REPORT_INTERVAL_S = 20.0
_REDRAW_INTERVAL_S = 0.5

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_listeners: list[Callable[[str], None]] = []


@dataclass(eq=False)
class ProgressTracker:
    """The progress of one operation. The caller updates the fields, and `track_progress` reports them."""

    label: str
    total: int | None = None  # None if the total is unknown
    unit: str = ""
    done: int = 0
    started: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        elapsed_s = time.monotonic() - self.started
        if not self.total:
            return f"{self.label}: {_format_duration(elapsed_s)} so far"
        count = f"{self.label}: {self.done:,} of {self.total:,} {self.unit}"
        if not self.done:
            return f"{count} after {_format_duration(elapsed_s)}, so no rate or time left yet"
        per_second = self.done / elapsed_s
        remaining_s = max(0, self.total - self.done) / per_second
        return f"{count}, {60 * per_second:,.1f} a minute, about {_format_duration(remaining_s)} left"


_active_trackers: list[ProgressTracker] = []


def _format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def log_info(text: str) -> None:
    """Print `text` to standard error, and pass it to the registered listeners."""
    console.print(escape_control_characters(text))
    _notify_log_listeners(text)


def _notify_log_listeners(text: str) -> None:
    for listener in list(_listeners):
        listener(text)


@contextmanager
def register_log_listener(listener: Callable[[str], None]) -> Iterator[None]:
    """Pass every message and progress line in this context to `listener`, on the thread that logs it."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def track_progress(label: str, total: int | None = None, unit: str = "") -> Iterator[ProgressTracker]:
    """Yield a tracker and report it until exit: as a bar on a terminal, and as a periodic line in every log.

    A separate thread does the reporting, so a blocked operation is reported too.
    """
    tracker, stop_event = ProgressTracker(label, total, unit), threading.Event()
    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    progress_display = Progress(*columns, console=console, transient=True, disable=not (console.is_terminal and unit))
    task_id = progress_display.add_task(label, total=total)

    def report_progress_periodically() -> None:
        last_report_time = time.monotonic()
        while not stop_event.wait(min(_REDRAW_INTERVAL_S, REPORT_INTERVAL_S)):
            progress_display.update(task_id, completed=tracker.done, total=tracker.total)
            is_due = time.monotonic() - last_report_time >= REPORT_INTERVAL_S
            if is_due and (tracker.total or tracker is _active_trackers[-1]):
                last_report_time = time.monotonic()
                _log_progress(tracker)

    reporter = threading.Thread(target=report_progress_periodically, daemon=True)
    _active_trackers.append(tracker)
    reporter.start()
    try:
        with progress_display:
            yield tracker
    finally:
        stop_event.set()
        reporter.join()
        _active_trackers.remove(tracker)


def _log_progress(tracker: ProgressTracker) -> None:
    if console.is_terminal and tracker.unit:  # The terminal already shows a progress bar.
        _notify_log_listeners(str(tracker))
    else:
        log_info(str(tracker))
