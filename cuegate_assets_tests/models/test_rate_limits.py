"""`EndpointBackend` against rate-limited servers, on a virtual clock."""

import pytest

from cuegate_assets.models.backends.endpoint import ServerUnavailableError
from cuegate_assets.models.request import Completion
from cuegate_assets_tests.support.rate_limits import (
    LIMITERS,
    FixedWindowLimiter,
    RandomRejectionLimiter,
    RateLimitedServer,
    SlidingWindowLimiter,
    simulate_step,
)


@pytest.fixture(autouse=True)
def shorten_retry_delays():
    """Override the fixture of this name in `conftest.py`, so that the real backoff applies."""


def measure_rate(servers, request_count, **settings):
    results, duration_s = simulate_step(servers, request_count, **settings)
    assert [type(result) for result in results] == [Completion] * request_count
    return request_count / duration_s


@pytest.mark.parametrize("limiter", LIMITERS)
def test_throughput_approaches_a_per_second_limit(limiter):
    server = RateLimitedServer(limiter(20, 1), latency_s=(1, 2))
    assert measure_rate([server], 1500) >= 0.75 * 20
    assert server.rejected_count < 400


@pytest.mark.parametrize("sends_retry_after", [False, True])
def test_a_per_minute_limit_does_not_fail_the_step(sends_retry_after):
    server = RateLimitedServer(SlidingWindowLimiter(60, 60), sends_retry_after)
    assert measure_rate([server], 400) >= 0.7
    assert server.rejected_count < 400


def test_an_unlimited_server_gets_full_concurrency():
    server = RateLimitedServer(RandomRejectionLimiter(0), latency_s=(1, 1))
    assert measure_rate([server], 1024, one_way_delay_s=0) == pytest.approx(256, rel=0.001)


def test_sporadic_rejections_do_not_pause_other_requests():
    assert measure_rate([RateLimitedServer(RandomRejectionLimiter(0.2), latency_s=(1, 1))], 1024) > 100


def test_a_replica_that_rejects_everything_does_not_slow_the_other():
    servers = [RateLimitedServer(RandomRejectionLimiter(probability), latency_s=(1, 1)) for probability in (1, 0)]
    assert measure_rate(servers, 1024) > 200


def test_single_request_retries_for_over_a_minute_without_retry_after():
    limiter = FixedWindowLimiter(1, 120)
    assert measure_rate([RateLimitedServer(limiter)], 2, concurrency=1) < 2 / 60


@pytest.mark.parametrize("request_count", [40, 1000])
def test_the_step_fails_after_retries_pauses_without_a_success(request_count):
    server = RateLimitedServer(RandomRejectionLimiter(1))
    with pytest.raises(ServerUnavailableError, match=r"rejects every request.*Rate limit reached"):
        simulate_step([server], request_count)
    assert 10 <= server.rejected_count - min(request_count, 256) <= 12
