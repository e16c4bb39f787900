"""The SIGALRM timer that terminates a decoder process when it stops making progress."""

import signal

_timeout_s = 0  # stays 0, which disables the alarm, outside decoder processes


def set_watchdog_timeout(timeout_s: int) -> None:
    """Start the alarm with `timeout_s`, or cancel it if that is 0."""
    global _timeout_s
    _timeout_s = timeout_s
    signal.alarm(timeout_s)


def reset_timeout() -> None:
    """Restart the alarm, so that a long video is not mistaken for a hang."""
    if _timeout_s:
        signal.alarm(_timeout_s)
