"""Server-side rate limiters, and a simulation of `EndpointBackend` against them on a virtual clock.

Each limiter counts rejected requests against its limit. `register_request(now)` returns 0 for an accepted request,
and otherwise the seconds until one would be accepted.
"""

import asyncio
import json
import math
import random
import selectors
from collections import deque
from dataclasses import dataclass
from unittest import mock

from cuegate_assets.config.models import ModelSettings
from cuegate_assets.models.backends import endpoint
from cuegate_assets.models.backends.responses import parse_chat_response
from cuegate_assets.models.backends.transport import HttpTransport, ServerReplica
from cuegate_assets.models.request import ModelBackendRequest

REPLY_BODY = json.dumps({"choices": [{"message": {"content": '{"answer": "true"}'}, "finish_reason": "stop"}]}).encode()
REJECTION_BODY = b'{"error": {"message": "Rate limit reached."}}'


class FixedWindowLimiter:
    def __init__(self, limit, window_s):
        self._limit, self._window_s, self._window_index, self._count = limit, window_s, None, 0

    def register_request(self, now):
        if (window_index := now // self._window_s) != self._window_index:
            self._window_index, self._count = window_index, 0
        self._count += 1
        return 0 if self._count <= self._limit else (window_index + 1) * self._window_s - now


class SlidingWindowLimiter:
    def __init__(self, limit, window_s):
        self._window_s, self._arrivals = window_s, deque([-math.inf] * limit, maxlen=limit)

    def register_request(self, now):
        is_accepted = self._arrivals[0] <= now - self._window_s
        self._arrivals.append(now)
        return 0 if is_accepted else self._arrivals[0] + self._window_s - now


class TokenBucketLimiter:
    """A rejected request also takes a token, so the balance can be negative."""

    def __init__(self, limit, window_s):
        self._capacity, self._rate, self._tokens, self._updated_at = limit, limit / window_s, limit, -math.inf

    def register_request(self, now):
        self._tokens = min(self._capacity, self._tokens + (now - self._updated_at) * self._rate) - 1
        self._updated_at = now
        return 0 if self._tokens >= 0 else (1 - self._tokens) / self._rate


class RandomRejectionLimiter:
    """Rejects a fraction of the requests, whatever their rate."""

    def __init__(self, probability):
        self._probability, self._rng = probability, random.Random(0)

    def register_request(self, now):
        return 1 if self._rng.random() < self._probability else 0


LIMITERS = (FixedWindowLimiter, SlidingWindowLimiter, TokenBucketLimiter)


@dataclass
class RateLimitedServer:
    limiter: object
    sends_retry_after: bool = False
    latency_s: tuple = (0, 0)  # the range for accepted requests
    rejected_count: int = 0

    def __post_init__(self):
        self._rng = random.Random(0)

    async def handle_request(self):
        """Return the status, body and headers for one request."""
        if wait_s := self.limiter.register_request(asyncio.get_running_loop().time()):
            self.rejected_count += 1
            return 429, REJECTION_BODY, {"Retry-After": str(math.ceil(wait_s))} if self.sends_retry_after else {}
        await asyncio.sleep(self._rng.uniform(*self.latency_s))
        return 200, REPLY_BODY, {}


class VirtualClockLoop(asyncio.SelectorEventLoop):
    """Advances its clock instead of sleeping."""

    def __init__(self, start_time):
        self._now = start_time
        selector = selectors.SelectSelector()
        selector.select = self._advance_clock
        super().__init__(selector)

    def time(self):
        return self._now

    def _advance_clock(self, timeout):
        self._now += timeout and timeout + 1e-6
        return []


def simulate_step(servers, request_count, seed=0, one_way_delay_s=0.005, **settings):
    """Send `request_count` calls to one replica for each of `servers`. Return the results and the virtual seconds."""
    replicas = {ServerReplica(f"http://127.0.0.1/{index}"): server for index, server in enumerate(servers)}
    model = ModelSettings(model="m", base_url=[replica.url for replica in replicas], **settings)

    async def post_chat(_, replica, body, logprob_choices):
        await asyncio.sleep(one_way_delay_s)
        response = await replicas[replica].handle_request()
        await asyncio.sleep(one_way_delay_s)
        return parse_chat_response(*response)

    async def run_step():
        backend, results = endpoint.EndpointBackend("judge", model, list(replicas)), []
        indexes, started_at = iter(range(request_count)), loop.time()

        async def run_worker():
            for index in indexes:
                results.append(
                    await backend.request_completion(ModelBackendRequest("Hello", None, 16, 0, index, index))
                )

        try:
            await asyncio.gather(*(run_worker() for _ in range(model.concurrency)))
        finally:
            await backend.close()
        return results, loop.time() - started_at

    loop = VirtualClockLoop(start_time=random.Random(seed).uniform(0, 60))
    with (
        mock.patch.object(HttpTransport, "post_chat", post_chat),
        mock.patch.object(endpoint, "random", random.Random(seed)),
        mock.patch.object(endpoint, "log_info", lambda _: None),
        asyncio.Runner(loop_factory=lambda: loop) as runner,
    ):
        return runner.run(run_step())
