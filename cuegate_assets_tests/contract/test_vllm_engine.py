"""Contract tests against a real vLLM engine on the CPU, managed by the `vllm` backend. Run by `make contract-vllm`.

The model has random weights, so these test what the engine accepts and enforces, not the quality of its replies.
"""

import asyncio
import io
import os
import subprocess
import uuid
from collections import Counter
from pathlib import Path

import psutil
import pytest
from PIL import Image

from cuegate_assets.config.models import ModelSettings
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.models.backends.handshake import run_endpoint_handshake
from cuegate_assets.models.backends.vllm.launch import plan_vllm_launch
from cuegate_assets.models.backends.vllm.server import VllmServer
from cuegate_assets.models.loaded_model_cache import LoadedModelCache
from cuegate_assets.models.replies import parse_reply
from cuegate_assets.models.request import Choice, Completion, Form, ModelBackendRequest, Request
from cuegate_assets.video.frames import Clip, JpegFrames
from cuegate_assets_tests.support import tiny_qwen
from cuegate_assets_tests.support.project import build_annotation_record, compute_content_hash
from cuegate_assets_tests.support.roles import StandaloneRole
from cuegate_assets_tests.support.scripted_models import extract_request_jpegs, get_request_prompt, identify_task

pytestmark = pytest.mark.contract
BIN = Path(os.environ.get("ENGINE_ENV", "")) / "bin"
CPU_ENVIRONMENT = {"GLOO_SOCKET_IFNAME": "lo", "VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny")
    subprocess.run([BIN / "python", tiny_qwen.__file__, path, "Qwen3VL"], check=True)
    return path


@pytest.fixture
def model(model_directory, tmp_path, monkeypatch):
    """Model settings for the engine, with a stub `nvidia-smi` on the PATH."""
    gpu = f"GPU-{uuid.uuid4()}"
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '0, {gpu}, 81559'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for name, value in CPU_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    initial_children = psutil.Process().children(recursive=True)
    yield {
        "backend": "vllm",
        "model": str(model_directory),
        "vllm_command": str(BIN / "vllm"),
        "vllm_args": ["--dtype", "float32", "--enforce-eager", "--skip-mm-profiling"],
        "max_model_len": 4096,
        "concurrency": 16,
    }
    assert psutil.Process().children(recursive=True) == initial_children
    Path(f"/tmp/cuegate-{gpu}.lock").unlink(missing_ok=True)


def convert_body_to_call(body):
    """Reconstruct the call that produced the request `body` sent to the scripted server."""
    frames = None
    if jpegs := extract_request_jpegs(body):
        times = [ms / 1000 for ms in body["media_io_kwargs"]["video"]["frames_indices"]]
        frames = JpegFrames(jpegs, times, *Image.open(io.BytesIO(jpegs[0])).size)
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    max_tokens = min(body["max_tokens"], 96)
    return ModelBackendRequest(
        get_request_prompt(body), schema, max_tokens, body["presence_penalty"], body["seed"], 0, frames
    )


def test_engine_completes_every_task_and_returns_valid_choices(model, built, project, server, tmp_path):
    project.with_annotation_records(
        [build_annotation_record("a.mp4")], annotations=[{"path": "qa.jsonl", "select": "pass_rate"}]
    )
    project.build_stages("pass_rates")
    bodies, task_counts = [], Counter()
    for body in [*built.server.received_requests, *server.received_requests]:
        task_counts[identify_task(body)] += 1
        if task_counts[identify_task(body)] <= 8:
            bodies.append(body)
    assert len(task_counts) == 14
    calls, settings = [convert_body_to_call(body) for body in bodies], ModelSettings(**model)
    too_long_call = ModelBackendRequest(
        "word " * 4040, None, 8, 0, 0, 0, next(call.frames for call in calls if len(call.text) > 300 and call.frames)
    )

    async def send_all_calls():
        loaded_models = LoadedModelCache()
        backend = VllmServer("judge", plan_vllm_launch("judge", settings, [FramePolicy()]), tmp_path, loaded_models)
        try:
            completions = await asyncio.gather(*map(backend.request_completion, [*calls, too_long_call]))
            endpoint = settings.model_copy(update={"base_url": [backend.url]})
            for dialect in ("vllm", "openai"):
                await run_endpoint_handshake(
                    "judge", endpoint.model_copy(update={"dialect": dialect}), [Form(True, 2), Form()]
                )
            return completions
        finally:
            await backend.close()
            loaded_models.unload_model_unless_listed()

    *completions, too_long_result = asyncio.run(send_all_calls())
    assert too_long_result.finish == "too_long"
    assert all(isinstance(completion, Completion) and completion.output_tokens for completion in completions)
    choices = [
        parse_reply(completion, Request("", Choice, choices=tuple(call.schema["properties"]["answer"]["enum"])))
        for call, completion in zip(calls, completions, strict=True)
        if call.schema and "answer" in call.schema["properties"]
    ]
    assert len(choices) > 30
    assert {type(choice) for choice in choices} == {Choice}


@pytest.mark.parametrize("backend", ["vllm", "embedded"])
def test_role_returns_choice_on_vllm_and_embedded_backends(model, project, backend):
    project.with_stories(1).raw_settings["models"] = {"default": model | {"backend": backend}}
    video = project.directory / "stories/story0.mp4"
    clip = Clip(video, compute_content_hash(video), 0, 3, (0.5, 1.5, 2.5), 4096)
    role, request = (
        StandaloneRole("solver", project.settings),
        Request("solve", Choice, {"question": "Which?"}, ("this", "that")),
    )
    assert [type(reply) for reply in role.map(lambda ask, _: ask(request), [0], lambda _: clip)] == [Choice]
