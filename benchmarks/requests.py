"""Measure the request engine's throughput against simulated servers on loopback."""

import asyncio
import json
import multiprocessing
import random
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from aiohttp import web

from benchmarks.input_videos import prepare_input_video
from cuegate_assets.common.hashing import compute_file_digest
from cuegate_assets.models.request import Choice, Request
from cuegate_assets.models.role import Ask
from cuegate_assets.settings import Settings
from cuegate_assets.video.decoder_pool import DecodeJob, DecoderPool
from cuegate_assets.video.frames import Clip, sample_jpeg_frames, sample_midpoint_times
from cuegate_assets_tests.support.roles import StandaloneRole

_ANSWER = '{"answer": "true"}'
_USAGE = {"prompt_tokens": 200, "completion_tokens": 6, "total_tokens": 206}
_REPLY = json.dumps({"choices": [{"message": {"content": _ANSWER}, "finish_reason": "stop"}], "usage": _USAGE})
_PROMPT_PADDING = "A sentence of a caption about a scene. " * 20


def _run_simulated_server(listener: socket.socket, slot_count: int, spans: Any) -> None:
    """Serve a fixed reply on `listener`, immediately if `slot_count` is 0.

    Otherwise each request occupies a slot for a log-normal time with a median of 0.4 s, which is recorded in `spans`.
    """
    semaphore, latency_rng = asyncio.Semaphore(slot_count), random.Random(0)

    async def handle_request(request: web.Request) -> web.Response:
        await request.read()
        if slot_count:
            async with semaphore:
                start_time = time.monotonic()
                await asyncio.sleep(min(0.4 * latency_rng.lognormvariate(0, 1), 8))
                spans.put((start_time, time.monotonic()))
        return web.Response(text=_REPLY, content_type="application/json")

    app = web.Application(client_max_size=2**28)
    app.router.add_route("*", "/{route:.*}", handle_request)
    web.run_app(app, sock=listener, print=None, access_log=None, backlog=2048)


@contextmanager
def _start_simulated_server(slot_count: int = 0, concurrency: int = 500) -> Iterator[tuple[Settings, Any]]:
    """Start a simulated server, and yield settings that point to it and the queue of its busy spans."""
    with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener, tempfile.TemporaryDirectory() as directory:
        spans: Any = multiprocessing.Queue()
        server = multiprocessing.Process(target=_run_simulated_server, args=(listener, slot_count, spans))
        server.start()
        model = {
            "base_url": f"http://127.0.0.1:{listener.getsockname()[1]}/v1",
            "model": "m",
            "concurrency": concurrency,
        }
        try:
            yield (
                Settings.model_validate(
                    {"output": directory, "multihop": {"videos": directory}, "models": {"default": model}}
                ),
                spans,
            )
        finally:
            server.kill()


async def _send_claim_request(ask: Ask, index: int) -> object:
    return await ask(Request("guess_hop", Choice, {"claim": f"{_PROMPT_PADDING}{index}"}, ("true", "false")))


def _measure_cuegate_throughput(settings: Settings, request_count: int, get_clip: Any = None) -> float:
    """Send `request_count` requests through CueGate, and return the requests per second."""
    start_time = time.monotonic()
    assert (
        StandaloneRole("blind_solver", settings).map(_send_claim_request, range(request_count), get_clip)
        == [Choice(answer="true")] * request_count
    )
    return request_count / (time.monotonic() - start_time)


def _measure_datatrove_throughput(settings: Settings, request_count: int) -> float:
    """Send `request_count` requests through datatrove, and return the requests per second."""
    from datatrove.data import Document
    from datatrove.pipeline.inference.run_inference import InferenceConfig, InferenceRunner
    from datatrove.pipeline.writers import JsonlWriter
    from loguru import logger

    async def run_rollout(document: Any, generate: Any) -> Any:
        return await generate({"messages": [{"role": "user", "content": document.text}], "max_tokens": 96})

    logger.remove()
    url, output = settings.models["default"].base_url[0].removesuffix("/v1"), settings.output / "datatrove"
    writer = JsonlWriter(str(output), "${rank}_${chunk_index}.jsonl", compression=None)
    config = InferenceConfig("endpoint", "m", endpoint_url=url, server_ready_delay_sec=0.01)
    runner = InferenceRunner(run_rollout, config, writer, checkpoints_local_dir=str(settings.output / "checkpoints"))
    start_time = time.monotonic()
    runner.run(
        (Document(f"{_PROMPT_PADDING}{index}", str(index)) for index in range(request_count)), rank=0, world_size=1
    )
    elapsed = time.monotonic() - start_time
    rows = [json.loads(line) for path in output.glob("*.jsonl") for line in path.read_text().splitlines()]
    assert [row["metadata"]["rollout_results"][0]["text"] for row in rows] == [_ANSWER] * request_count
    return request_count / elapsed


def benchmark_text_requests(request_count: int = 12_000) -> None:
    with _start_simulated_server() as (settings, _):
        cuegate_rate, datatrove_rate = (
            _measure_cuegate_throughput(settings, request_count),
            _measure_datatrove_throughput(settings, request_count),
        )
    print(
        f"text requests, cached: {cuegate_rate:,.0f} a second; "
        f"datatrove {datatrove_rate:,.0f}, {cuegate_rate / datatrove_rate:.1f}×"
    )


def benchmark_slot_utilization(slot_count: int = 256, request_count: int = 5000) -> None:
    with _start_simulated_server(slot_count, concurrency=slot_count) as (settings, queue):
        _measure_cuegate_throughput(settings, request_count)
        spans = [queue.get() for _ in range(request_count)]
    window_start, window_end = min(start for start, _ in spans) + 1, max(start for start, _ in spans)
    utilization = sum(max(0, min(end, window_end) - max(start, window_start)) for start, end in spans) / (
        slot_count * (window_end - window_start)
    )
    print(
        f"{slot_count} simulated slots: {utilization:.1%} busy, from the second second until the last request is sent"
    )


def benchmark_video_requests(request_count: int = 40) -> None:
    path = prepare_input_video("real", 1080, 40)

    content_hash = compute_file_digest(path)[:32]

    def build_clip(index: int) -> Clip:
        start = index % 8 * 5
        return Clip(Path(path), content_hash, start, start + 5, sample_midpoint_times(start, start + 5, 5), 2_073_600)

    jobs = [DecodeJob(Path(path), content_hash, (build_clip(index),)) for index in range(request_count)]
    with _start_simulated_server() as (settings, _):
        start_time = time.monotonic()
        with closing(DecoderPool(settings.decoding, settings.cache_directory)) as decoders:
            frame_count = sum(
                len(result.jpegs) for _, result in decoders.run_jobs_as_completed("", sample_jpeg_frames, jobs)
            )
        decode_fps, request_fps = (
            frame_count / (time.monotonic() - start_time),
            _measure_cuegate_throughput(settings, request_count, build_clip) * frame_count / request_count,
        )
    print(
        f"video requests, 1080p: {request_fps:.1f} frames a second "
        f"against {decode_fps:.1f} for decoding alone, {request_fps / decode_fps:.0%}"
    )


if __name__ == "__main__":
    benchmark_text_requests()
    benchmark_slot_utilization()
    benchmark_video_requests()
