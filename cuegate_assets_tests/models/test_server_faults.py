"""A faulty server fails the step with an error that names the cause. After a fix, a rerun succeeds."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.models.reply_cache import ReplyCache, get_reply_cache_path
from cuegate_assets.pipeline.freshness import FreshnessChecker
from cuegate_assets_tests.support.execution import execute_stages
from cuegate_assets_tests.support.project import SyntheticProject, build_annotation_record
from cuegate_assets_tests.support.scripted_models import (
    ReplyWithLogprobs,
    ScriptedModels,
    get_request_prompt,
    identify_task,
)
from cuegate_assets_tests.support.server import ScriptedModelServer

VIDEO_TOO_LONG_RESPONSE = {
    "error": {"message": "The prompt (length 5000) is longer than the maximum model length of 4096."}
}


def make_project(directory, url):
    project = (
        SyntheticProject(directory, url)
        .with_stories(1)
        .with_annotation_records([build_annotation_record("a.mp4", time) for time in range(1, 6)])
    )
    project.raw_settings["models"]["default"]["retries"] = 1
    return project


@pytest.fixture(scope="module")
def reference_project(tmp_path_factory):
    with ScriptedModelServer() as server:
        project = make_project(tmp_path_factory.mktemp("clean"), server.url)
        project.build_stages("keepers", "current")
        project.request_count = len(server.received_requests)
    return project


@pytest.fixture
def project(reference_project, tmp_path, server):
    project = SyntheticProject(tmp_path, server.url)
    shutil.copytree(
        reference_project.directory, tmp_path, ignore=shutil.ignore_patterns("tables", "replies.*"), dirs_exist_ok=True
    )
    project.raw_settings = reference_project.raw_settings | {"models": project.raw_settings["models"]}
    project.raw_settings["models"]["default"]["retries"] = 1
    return project


def make_fixed_reply_script(task, text):
    return lambda body: text if identify_task(body) == task else ScriptedModels()(body)


@pytest.mark.parametrize(
    ("task", "text", "fault", "expected_message"),
    [
        ("caption", "", None, "the reply is empty"),
        ("caption", "<think>Perhaps a fox", None, "ends while the model is thinking: '<think>Perhaps a fox'"),
        ("caption", "It shows the", "content_filter", "content filter stopped the reply: 'It shows the'"),
        ("caption", "", "too_long", "does not fit the model's context"),
        ("verify", "", (400, VIDEO_TOO_LONG_RESPONSE), "does not fit the model's context.*4096"),
        ("verify", "{" + " \n" * 90, "length", "padded with white space.*disable_any_whitespace"),
        ("verify", '{"answer": "unclear"}', None, "verifier objected in all"),
        ("rule", "Sure, I can help.", None, "not the JSON that was asked for.*Sure, I can help"),
        ("rule", '{"answer": "both"}', None, "judge objected in all.*'both'"),
        ("solve", "", None, "the reply is empty"),
        ("solve", "First, A is", "length", "cut off at max_tokens: 'First, A is'"),
        ("solve", "I cannot see any video.", None, "holds no answer: 'I cannot see any video.'"),
        ("cue", "", (400, [{"error": {"message": "Unknown name top_k"}}]), "Unknown name top_k"),
        ("cue", "", (429, {"error": {"message": "no quota left"}}), "no quota left"),
        ("cue", "", (500, {"message": "engine stopped"}), "engine stopped"),
        ("leak", '{"answer": "reveals"}', None, "judge objected in all.*'reveals'"),
    ],
)
def test_rerun_after_server_fix_resends_only_failed_requests(
    project, reference_project, server, task, text, fault, expected_message
):
    server.script, server.inject_fault = (
        make_fixed_reply_script(task, text),
        lambda body: fault if identify_task(body) == task else None,
    )
    with pytest.raises(CueGateError, match=expected_message):
        project.build_stages("keepers", "current")
    successful_bodies = [body for body in server.answered_requests if identify_task(body) != task]
    server.script, server.inject_fault, server.received_requests = ScriptedModels(), lambda body: None, []
    project.build_stages("keepers", "current")
    assert project.read_data_files() == reference_project.read_data_files()
    assert not [body for body in server.received_requests if body in successful_bodies]


@pytest.mark.parametrize("wrapper", ["A purple horse? No.\n</think>\n\n{}", "<think>Hm.</think>{}", "```json\n{}\n```"])
def test_output_unchanged_by_thinking_blocks_and_code_fences(project, reference_project, server, wrapper):
    def generate_wrapped_reply(body):
        is_wrapped = "response_format" in body or "think" in wrapper
        reply = ScriptedModels()(body)
        if isinstance(reply, ReplyWithLogprobs):
            return reply.with_surrounding_text(*wrapper.split("{}"))
        return wrapper.format(reply) if is_wrapped else reply

    server.script = generate_wrapped_reply
    project.build_stages("keepers", "current")
    assert project.read_data_files() == reference_project.read_data_files()
    assert len(server.received_requests) == reference_project.request_count


def fail_one_cue(server):
    server.inject_fault = lambda body: (
        "too_long" if identify_task(body) == "cue" and " to 3 s" in get_request_prompt(body) else None
    )


def test_cached_failure_is_retried_only_after_model_settings_change(project, server):
    fail_one_cue(server)
    project.build_stages("cues")
    assert project.store.read_metadata("cues").failed_request_count == 1
    server.inject_fault, server.received_requests = lambda body: None, []
    assert project.build_stages("cues") == []
    project.raw_settings["models"]["default"]["timeout_s"] = 60
    assert project.build_stages("cues") == ["cues"]
    assert server.get_received_tasks() == ["cue"]
    assert project.read_table("cues")["cue_text"].null_count() == 0


def test_summary_suggests_retry_failed_which_resends_requests(project, server):
    fail_one_cue(server)
    assert "1 in cues. `cuegate run --retry-failed`" in project.run_cli_subprocess("run", "cues").stdout
    server.inject_fault, server.received_requests = lambda body: None, []
    assert "retry-failed" not in project.run_cli_subprocess("run", "cues", "--retry-failed").stdout
    assert server.get_received_tasks() == ["cue"]


def test_release_is_blocked_when_every_cue_leaks(project, server):
    server.script = make_fixed_reply_script("cue", json.dumps({"cue": "Look at the wooden spoon."}))
    with pytest.raises(CueGateError, match=r"cue_coverage fails.*Look at the wooden spoon"):
        project.build_stages("streaming_release")


def test_videos_removed_during_a_run_fail_the_step(project, reference_project):
    project.build_stages("preflight")
    freshness = FreshnessChecker(project.graph)
    assert not freshness.find_stale_stages(freshness.graph.stages["preflight"])
    (project.directory / "clips").rename(project.directory / "away")
    with pytest.raises(CueGateError, match="requests failed, the last as unreadable"):
        execute_stages(freshness, [freshness.graph.stages["cues"]])
    (project.directory / "away").replace(project.directory / "clips")
    project.build_stages("keepers", "current")
    assert project.read_data_files() == reference_project.read_data_files()


@pytest.mark.parametrize(
    ("task", "text", "finish"),
    [
        ("caption", "", "stop"),
        ("caption", "It shows the", "stop"),  # truncated by a content filter
        ("caption", "", "too_long"),
        ("rule", "{ \n", "length"),
        ("solve", "", "stop"),
        ("solve", "So the total is", "length"),
    ],
)
def test_invalid_replies_in_format_1_cache_are_requested_again(project, reference_project, server, task, text, finish):
    shutil.copy(
        get_reply_cache_path(reference_project.store.output / "cache"),
        get_reply_cache_path(project.store.output / "cache"),
    )
    entry_json = json.dumps({"text": text, "finish": finish, "prompt_tokens": 1, "output_tokens": 1})
    with closing(
        sqlite3.connect(get_reply_cache_path(project.store.output / "cache"), isolation_level=None)
    ) as database:
        corrupted_count = database.execute(
            "UPDATE entries SET value = ? WHERE kind LIKE ?", (entry_json, f"%/{task}/%")
        ).rowcount
        database.execute("PRAGMA user_version = 1")
    project.build_stages("keepers", "current")
    assert server.get_received_tasks() == [task] * corrupted_count
    assert project.read_data_files() == reference_project.read_data_files()


def test_changed_local_weights_or_revision_miss_the_cache(project, server, tmp_path):
    def count_caption_requests():
        server.received_requests = []
        project.build_stages("captions_1080p")
        return len(server.received_requests)

    weights = Path(tmp_path, "checkpoint/model.safetensors")
    weights.parent.mkdir()
    weights.write_text("first")
    project.raw_settings["models"]["default"]["model"] = str(weights.parent)
    assert count_caption_requests() == 6
    weights.write_text("second")
    assert count_caption_requests() == 6
    weights.write_text("first")
    assert count_caption_requests() == 0
    weights.write_text("third")
    server.script.caption_suffix = " Third."
    assert count_caption_requests() == 6
    shutil.rmtree(weights.parent)
    assert (count_caption_requests(), project.read_table("captions_1080p")["caption"][0][-6:]) == (0, "Third.")
    project.raw_settings["models"]["default"]["model"] = "scripted"
    assert count_caption_requests() == 6
    project.raw_settings["models"]["default"]["vllm_args"] = ["--revision", "v2"]
    assert count_caption_requests() == 6
    with closing(ReplyCache(project.store.output / "cache")) as cache:
        assert sum(count for kind, count in cache.count_entries_by_kind().items() if kind.startswith("captioner")) == 30
