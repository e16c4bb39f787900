"""Adapts the request rate to one server's rate limit, which is known only from its rejections (429, 503).

Requests are not delayed until the server rejects many of them. Then all requests pause, and resume at the rate that
the server accepted, averaged over the last cycle and its pause. That rate grows until the next pause.
"""

import math
from collections import deque
from dataclasses import dataclass, field

MIN_PAUSE_S, MAX_PAUSE_S = 1.0, 60.0
# The first pause needs strong evidence, since a lower rate does not help against sporadic rejections.
_MAX_SAMPLE_SIZE, _FIRST_PAUSE_FRACTION = 64, 1 / 2
# A later pause starts when this fraction of the requests of this duration is rejected.
_SAMPLE_DURATION_S, _PAUSE_FRACTION = 1.0, 1 / 5
# The rate doubles in this multiple of the measured cycle's duration, since a short cycle gives a poor estimate.
_DOUBLING_FACTOR = 6
_MIN_DOUBLING_S, _MAX_DOUBLING_S = 8.0, 60.0
_MAX_DOUBLINGS = 30
# Tuned with `benchmarks/rate_limit.py`. See `_RequestsBetweenRateLimitPauses.estimate_resume_request_rate`.
_BURST_FACTOR, _FINAL_RATE_FACTOR, _MAX_MEAN_FACTOR = 0.85, 0.95, 1.3
_TIMER_SLACK_S = 0.02  # a timer that fires late by up to this does not lower the rate


@dataclass
class _RequestsBetweenRateLimitPauses:
    """The requests between two pauses."""

    started_at: float
    sent_count: int = 0
    rejected_count: int = 0
    duration_s: float = 0
    final_rate: float | None = None  # the rate at the last request, or None before the first pause
    rejected_indexes: deque[int] = field(default_factory=lambda: deque(maxlen=_MAX_SAMPLE_SIZE))

    @property
    def accepted_count(self) -> int:
        """Includes the requests in flight."""
        return self.sent_count - self.rejected_count

    def estimate_resume_request_rate(self, resume_at: float) -> float:
        """Return the requests per second to resume at. A long pause lowers it, since it implies a long window."""
        elapsed_s = resume_at - self.started_at
        if self.final_rate is None:
            # An unpaced burst. If the server counts rejected requests, they account for part of a long pause.
            capacity = _BURST_FACTOR * min(self.sent_count, self.accepted_count * elapsed_s / MIN_PAUSE_S)
        else:
            # The rate grew, so its final value is nearer the limit than its mean, unless it was never reached.
            capacity = _FINAL_RATE_FACTOR * self.final_rate * self.duration_s
            capacity = min(capacity, _MAX_MEAN_FACTOR * self.accepted_count)
        return max(1, capacity) / elapsed_s


@dataclass(frozen=True)
class RateLimitRequestTicket:
    cycle: _RequestsBetweenRateLimitPauses
    index: int


class AdaptiveThrottle:
    """The rate limit state of one server. `now` is a monotonic time in seconds."""

    def __init__(self) -> None:
        self.consecutive_pauses = 0  # since the last successful response
        self._cycle: _RequestsBetweenRateLimitPauses | None = None  # None during a pause
        self._past_cycles: list[_RequestsBetweenRateLimitPauses] = []
        self._resume_at = self._last_slot_at = -math.inf

    def get_delay(self, now: float) -> float:
        """Return the seconds until the next request may be sent. The value can shrink faster than time passes."""
        if not self._past_cycles:
            return 0
        if self._cycle is None:
            return max(0, self._resume_at - now)
        return max(0, self._last_slot_at + self._compute_request_interval_s(now) - now)

    def record_send(self, now: float) -> RateLimitRequestTicket:
        if self._cycle is None:
            self._cycle, self._last_slot_at = _RequestsBetweenRateLimitPauses(now), now
        elif self._past_cycles:
            interval_s = self._compute_request_interval_s(now)
            self._last_slot_at = max(self._last_slot_at + interval_s, now - _TIMER_SLACK_S)
            self._cycle.final_rate = 1 / interval_s
        self._cycle.sent_count += 1
        self._cycle.duration_s = now - self._cycle.started_at
        return RateLimitRequestTicket(self._cycle, self._cycle.sent_count)

    def reset_consecutive_pauses(self) -> None:
        self.consecutive_pauses = 0

    def record_rejection(self, request: RateLimitRequestTicket, retry_after_s: float, now: float) -> bool:
        """Return True if a shared pause covers the rejection, and False if it is sporadic."""
        request.cycle.rejected_count += 1
        request.cycle.rejected_indexes.append(request.index)
        if request.cycle is self._cycle:
            if not self._is_rejection_threshold_reached(request, now):
                return False
            self._start_pause(request.cycle, now)
        if self._cycle is None:
            self._resume_at = max(self._resume_at, now + retry_after_s)
        return True

    def _is_rejection_threshold_reached(self, request: RateLimitRequestTicket, now: float) -> bool:
        """Judge by the requests that were sent around `request`, since rejections can overtake slow replies."""
        sample_size, fraction = float(_MAX_SAMPLE_SIZE), _FIRST_PAUSE_FRACTION
        if self._past_cycles:
            sample_size = min(
                sample_size, request.index, math.ceil(_SAMPLE_DURATION_S / self._compute_request_interval_s(now))
            )
            fraction = _PAUSE_FRACTION
        rejected_count = sum(0 <= request.index - index < sample_size for index in request.cycle.rejected_indexes)
        return rejected_count >= fraction * sample_size

    def _start_pause(self, cycle: _RequestsBetweenRateLimitPauses, now: float) -> None:
        self._resume_at = now + min(MIN_PAUSE_S * 2 ** min(self.consecutive_pauses, _MAX_DOUBLINGS), MAX_PAUSE_S)
        self.consecutive_pauses += 1
        self._past_cycles = [self._get_last_cycle_with_successes(), cycle] if self._past_cycles else [cycle]
        self._cycle = None

    def _get_last_cycle_with_successes(self) -> _RequestsBetweenRateLimitPauses:
        """Return the latest finished cycle in which the server accepted a request."""
        return self._past_cycles[-1] if self._past_cycles[-1].accepted_count else self._past_cycles[0]

    def _compute_request_interval_s(self, now: float) -> float:
        """Return the seconds between two requests."""
        cycle = self._get_last_cycle_with_successes()
        doubling_s = min(max(_DOUBLING_FACTOR * cycle.duration_s, _MIN_DOUBLING_S), _MAX_DOUBLING_S)
        # Quadratic, to stay near the estimate at first and still recover soon if the limit is lifted.
        doublings = ((now - self._resume_at) / doubling_s) ** 2
        return 1 / (cycle.estimate_resume_request_rate(self._resume_at) * math.exp2(min(doublings, _MAX_DOUBLINGS)))
