"""Utilities that measure the time and peak memory of a function or a command, each in a separate process."""

import multiprocessing
import resource
import subprocess
import time
from collections.abc import Callable
from typing import Any, NamedTuple


class ResourceUsage(NamedTuple):
    seconds: float
    cpu_s: float
    peak_mb: float  # of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_s:.2f} s of CPU, {self.peak_mb:,.0f} MB"


def _call_and_measure(function: Callable[..., Any], *args: object) -> tuple[ResourceUsage, Any]:
    start_time, cpu_before = time.monotonic(), time.process_time()
    result = function(*args)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return ResourceUsage(time.monotonic() - start_time, time.process_time() - cpu_before, peak_mb), result


def measure_function(function: Callable[..., Any], *args: object) -> tuple[ResourceUsage, Any]:
    """Call `function(*args)` in a new process. Return its usage, excluding start-up and imports, and its result."""
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply(_call_and_measure, (function, *args))


def measure_command(command: list[str]) -> ResourceUsage:
    """Run `command` and return its resource usage, including start-up and child processes."""
    # A direct child would inherit this process's peak RSS; a child of GNU time does not.
    result = subprocess.run(["time", "-f", "%e %U %S %M", *command], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    seconds, user, system, kilobytes = map(float, result.stderr.splitlines()[-1].split())
    return ResourceUsage(seconds, user + system, kilobytes / 1024)
