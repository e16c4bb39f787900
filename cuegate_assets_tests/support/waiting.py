"""Polling utilities for tests that run subprocesses."""

import time

import psutil


def wait_until(condition, timeout_s=90):
    """Poll `condition` and return its first truthy result. Fail after `timeout_s` seconds."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"condition still false after timeout_s={timeout_s}"
        time.sleep(0.05)
    return result


def has_process_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
