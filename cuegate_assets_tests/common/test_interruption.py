"""SIGINT and SIGTERM at random times. CUEGATE_TEST_SIGNALS sets how many of each are sent."""

import os
import re
import signal
import subprocess
import time
from contextlib import closing

import pytest

from cuegate_assets.common.hashing import create_rng
from cuegate_assets.models.reply_cache import ReplyCache
from cuegate_assets_tests.support.project import build_annotation_record
from cuegate_assets_tests.support.waiting import wait_until

SIGNAL_COUNT = int(os.environ.get("CUEGATE_TEST_SIGNALS", "1"))
SIGNALS = [signal.SIGINT, signal.SIGTERM] * SIGNAL_COUNT
INTERPRETER_STARTUP_S = 0.5  # until then, the interpreter's default signal handlers apply


def assert_clean_exit_on_signal(project, signal_number, wait_before_signal):
    """Start a run, send `signal_number` once `wait_before_signal` returns, and check the exit status and output."""
    log_path = project.directory / "log"
    with log_path.open("w") as file:
        process = subprocess.Popen(project.build_command_line("run"), stdout=file, stderr=file, start_new_session=True)
    try:
        time.sleep(INTERPRETER_STARTUP_S)
        wait_before_signal(log_path)
        assert process.poll() is None
        # A terminal sends Ctrl-C to the whole process group.
        (os.killpg if signal_number == signal.SIGINT else os.kill)(process.pid, signal_number)
        assert process.wait(10) == 128 + signal_number
    finally:
        process.kill()
    text = log_path.read_text()
    assert text.splitlines()[-1].startswith(f"Stopped by {signal_number.name}.")
    assert not re.search("Traceback|Error|Warning", text)


def count_cached_replies(project):
    with closing(ReplyCache(project.store.output / "cache")) as cache:
        return sum(count for kind, count in cache.count_entries_by_kind().items() if kind.count("/") == 2)


@pytest.mark.parametrize(("seed", "signal_number"), list(enumerate(SIGNALS)))
def test_interrupted_endpoint_run_caches_every_reply(project, server, seed, signal_number):
    project.with_both_datasets().raw_settings["models"]["default"]["concurrency"] = 4
    server.delay_s, generator = 0.02, create_rng("endpoint", seed)
    request_count = generator.choice([0, generator.randrange(200), generator.randrange(200)])

    def wait_before_signal(_):
        wait_until(lambda: len(server.received_requests) >= request_count)
        time.sleep(generator.uniform(0, 0.3 if request_count else 4))

    assert_clean_exit_on_signal(project, signal_number, wait_before_signal)
    assert count_cached_replies(project) == len(server.answered_requests) == len(server.received_requests)


@pytest.mark.parametrize(("seed", "signal_number"), list(enumerate(SIGNALS)))
def test_interrupted_embedded_run_exits_cleanly_and_keeps_cached_replies(project, seed, signal_number):
    model = {"backend": "embedded", "model": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct", "concurrency": 1}
    project.with_annotation_records(
        [build_annotation_record("a.mp4", 1 + tenth / 10) for tenth in range(40)], policy={"max_frames": 1}
    )
    project.raw_settings["models"] = {"default": model | {"max_failed_share": 1}}
    cached_counts = []

    def wait_before_signal(log_path):
        wait_until(lambda: "Loading" in log_path.read_text())
        time.sleep(create_rng("embedded", seed).uniform(0, 14))
        cached_counts.append(count_cached_replies(project))

    assert_clean_exit_on_signal(project, signal_number, wait_before_signal)
    assert count_cached_replies(project) >= cached_counts[0]
