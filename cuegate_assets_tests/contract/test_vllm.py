"""Contract tests of requests against vLLM's preprocessing, which needs no GPU. `make contract-vllm` runs them."""

import json
import os
import re
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from cuegate_assets.config.models import ModelSettings
from cuegate_assets.datasets.multihop.settings import CaptionFramePolicy
from cuegate_assets.models.backends.request_body import build_chat_request_body
from cuegate_assets.models.backends.responses import parse_chat_response
from cuegate_assets.models.backends.vllm import launch
from cuegate_assets.models.request import ModelBackendRequest
from cuegate_assets.video.frames import Clip, sample_jpeg_frames, sample_midpoint_times
from cuegate_assets_tests.support import tiny_qwen
from cuegate_assets_tests.support.model_architectures import create_h100_gpus
from cuegate_assets_tests.support.rendering import encode_video_file, render_panning_frame
from cuegate_assets_tests.support.scripted_models import identify_task
from cuegate_assets_tests.support.waiting import wait_until

pytestmark = pytest.mark.contract
BIN = Path(os.environ.get("CONTRACT_ENV", "")) / "bin"
CPU_ONLY_ENVIRONMENT = os.environ | {
    "CUDA_VISIBLE_DEVICES": "",
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
}
MODEL = ModelSettings(model="tiny", backend="vllm")


@contextmanager
def start_render_server(model_directory, *flags):
    """Run `vllm launch render` with `flags`, and yield a function that posts a JSON body to a route."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    address = ["--host", "127.0.0.1", "--port", str(port), "--served-model-name", "tiny"]
    process = subprocess.Popen(
        [BIN / "vllm", "launch", "render", model_directory, *address, *flags],
        env=CPU_ONLY_ENVIRONMENT,
        start_new_session=True,
    )

    def post_json(route, body):
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}{route}", json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        try:
            with urllib.request.urlopen(request) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def is_server_ready():
        assert process.poll() is None
        with suppress(OSError):
            return post_json("/detokenize", {"model": "tiny", "tokens": [1]})

    try:
        wait_until(is_server_ready, 300)
        yield post_json
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny")
    subprocess.run([BIN / "python", tiny_qwen.__file__, path, "Qwen3_5"], check=True)
    return path


@pytest.fixture(scope="module")
def post_json(model_directory):
    with start_render_server(model_directory, "--trust-request-mm-kwargs") as post_json:
        yield post_json


def render_prompt(post_json, body):
    """Return the prompt that vLLM renders for the request `body`."""
    status, reply = post_json("/v1/chat/completions/render", body | {"model": "tiny"})
    assert status == 200, reply[:500]
    return json.loads(post_json("/detokenize", {"model": "tiny", "tokens": json.loads(reply)["token_ids"]})[1])[
        "prompt"
    ]


def build_video_request_body(tmp_path, frame_count, width, height, max_pixels, model=MODEL):
    numbered_frames = ((n, render_panning_frame(0, n, width, height)) for n in range(100 + frame_count))
    path = encode_video_file(tmp_path / "video.mp4", numbered_frames, 1, options={"preset": "ultrafast"})
    frames = sample_jpeg_frames(
        Clip(path, "", 100, 100 + frame_count, sample_midpoint_times(100, 100 + frame_count, frame_count), max_pixels)
    )
    return build_chat_request_body(model, ModelBackendRequest("Describe it.", None, 16, 1.5, 1, 0, frames))


def test_vllm_accepts_request_of_every_task(post_json, built):
    bodies = {identify_task(body): body for body in built.server.received_requests}
    assert len(bodies) == 13
    for body in bodies.values():
        assert ("<|video_pad|>" in render_prompt(post_json, body)) == ("media_io_kwargs" in body)


@pytest.mark.parametrize(
    ("count", "size", "max_pixels", "tokens_per_pair"),
    [
        (24, (1920, 1080), 2_073_600, 2040),
        (60, (320, 192), 200_704, 60),
        (1, (1920, 1080), 2_073_600, 2040),
        (5, (320, 192), 200_704, 60),
        (140, (640, 360), 50_176, 45),
    ],
)
def test_video_prompt_has_all_frame_tokens_and_source_timestamps(
    post_json, tmp_path, count, size, max_pixels, tokens_per_pair
):
    prompt = render_prompt(post_json, build_video_request_body(tmp_path, count, *size, max_pixels))
    pair_times = [(100 + n + min(101 + n, 99 + count)) / 2 for n in range(0, count, 2)]
    assert [float(time) for time in re.findall(r"<([\d.]+) seconds>", prompt)] == pair_times
    assert prompt.count("<|video_pad|>") == len(pair_times) * tokens_per_pair


def test_image_prompt_has_all_frame_tokens_and_timestamps(post_json, tmp_path):
    prompt = render_prompt(
        post_json,
        build_video_request_body(tmp_path, 3, 320, 192, 200_704, MODEL.model_copy(update={"frames_as": "images"})),
    )
    assert (prompt.count("<|image_pad|>"), "At 102.0 s:" in prompt) == (180, True)


@pytest.mark.parametrize(("word_count", "max_tokens"), [(70_000, 16), (3_000_000, 16)])
def test_overlong_prompt_is_classified_as_too_long(post_json, word_count, max_tokens):
    body = build_chat_request_body(MODEL, ModelBackendRequest("word " * word_count, None, max_tokens, 0, 1, 0))
    assert parse_chat_response(*post_json("/v1/chat/completions/render", body)).finish == "too_long"


def test_error_names_missing_trust_mm_kwargs_flag(model_directory, tmp_path):
    with start_render_server(model_directory) as post_json:
        error = parse_chat_response(
            *post_json("/v1/chat/completions/render", build_video_request_body(tmp_path, 2, 320, 192, 200_704))
        )
    assert "--trust-request-mm-kwargs" in str(error)


def test_serve_arguments_produce_valid_engine_config(model_directory, monkeypatch):
    monkeypatch.setattr(launch, "list_visible_gpus", lambda: create_h100_gpus(2))
    model = ModelSettings(model=str(model_directory), backend="vllm", thinking=True, vllm_command=str(BIN / "vllm"))
    arguments = launch.plan_vllm_launch("judge", model, [CaptionFramePolicy()]).build_arguments(8123)
    program = """
import sys
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser, command = FlexibleArgumentParser(), ServeSubcommand()
command.subparser_init(parser.add_subparsers(dest="subparser"))
args = parser.parse_args(sys.argv[1:])
command.validate(args)
args.model = args.model_tag
config = AsyncEngineArgs.from_cli_args(args).create_engine_config()
json = config.structured_outputs_config
print(args.host, args.port, config.parallel_config.data_parallel_size, config.scheduler_config.max_num_seqs, end=" ")
print(config.scheduler_config.encoder_cache_size >= 12 * 2040, json.disable_any_whitespace, json.reasoning_parser)
"""
    output = subprocess.check_output([BIN / "python", "-c", program, *arguments], env=CPU_ONLY_ENVIRONMENT, text=True)
    assert output.splitlines()[-1] == "127.0.0.1 8123 2 256 True True qwen3"
