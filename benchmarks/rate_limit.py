"""A step's throughput against a rate-limited server that counts rejected requests, at default settings.

The per-second limits run against real loopback servers. Each of the 12 scenarios takes three minutes, and two run
at once on each core, since CPU contention lowers the result. The per-minute limits run on a virtual clock.
"""

import asyncio
import itertools
import os
import socket
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor

from aiohttp import web

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.common.progress import console
from cuegate_assets.models.request import Choice, Completion, Request
from cuegate_assets.models.role import Ask
from cuegate_assets.settings import Settings
from cuegate_assets_tests.support.rate_limits import LIMITERS, RateLimitedServer, simulate_step
from cuegate_assets_tests.support.roles import StandaloneRole

_LATENCIES_S = ((0, 0), (1, 2))


async def _start_server(server: RateLimitedServer, listener: socket.socket) -> web.AppRunner:
    async def handle_chat(request: web.Request) -> web.Response:
        await request.read()
        status, body, headers = await server.handle_request()
        return web.Response(status=status, body=body, headers=headers)

    app = web.Application()
    app.router.add_post("/v1/chat/completions", handle_chat)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=1024).start()
    return runner


async def _send_claim_request(ask: Ask, index: int) -> object:
    return await ask(Request("guess_hop", Choice, {"claim": index}, ("true", "false")))


def _time_step(server: RateLimitedServer, request_count: int) -> tuple[RateLimitedServer, float]:
    """Return `server` with its final counts, and the seconds that one step took against it."""
    console.quiet = True
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener, tempfile.TemporaryDirectory() as directory:
        runner = asyncio.run_coroutine_threadsafe(_start_server(server, listener), loop).result()
        model = {"base_url": f"http://127.0.0.1:{listener.getsockname()[1]}/v1", "model": "m"}
        settings = {"output": directory, "multihop": {"videos": directory}, "models": {"default": model}}
        role = StandaloneRole("blind_solver", Settings.model_validate(settings))
        started_at = time.monotonic()
        try:
            assert role.map(_send_claim_request, range(request_count)) == [Choice(answer="true")] * request_count
            return server, time.monotonic() - started_at
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()


def _print_result(limit: str, server: RateLimitedServer, outcome: str) -> None:
    retry_after = "with" if server.sends_retry_after else "without"
    print(
        f"{limit}, {type(server.limiter).__name__}, {retry_after} Retry-After, replies within {server.latency_s[1]} s: "
        f"{outcome}, {server.rejected_count:,} rejected",
        flush=True,
    )


def measure_loopback(limit: int = 20, request_count: int = 3000) -> None:
    scenarios = itertools.product(LIMITERS, (False, True), _LATENCIES_S)
    servers = [RateLimitedServer(limiter(limit, 1), *options) for limiter, *options in scenarios]
    with ProcessPoolExecutor(2 * (os.cpu_count() or 1)) as pool:
        for server, duration_s in pool.map(_time_step, servers, itertools.repeat(request_count)):
            _print_result(f"{limit} a second", server, f"{request_count / duration_s / limit:.0%} of the limit")


def measure_simulated(limit: int, request_count: int) -> None:
    for limiter, sends_retry_after in itertools.product(LIMITERS, (False, True)):
        server = RateLimitedServer(limiter(limit, 60), sends_retry_after, _LATENCIES_S[1])
        try:
            results, duration_s = simulate_step([server], request_count)
            assert all(isinstance(result, Completion) for result in results)
            outcome = f"{request_count / duration_s / (limit / 60):.0%} of the limit"
        except CueGateError:
            outcome = "the step failed"
        _print_result(f"{limit:,} a minute (virtual clock)", server, outcome)


if __name__ == "__main__":
    measure_loopback()
    measure_simulated(1200, 20_000)
    measure_simulated(60, 1000)
    measure_simulated(15, 400)
