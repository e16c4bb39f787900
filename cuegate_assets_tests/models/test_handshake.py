"""The handshake's probe requests, against mock servers that reject what other providers document as unsupported."""

import re

import pytest
import yaml

from cuegate_assets.common.errors import UsageError
from cuegate_assets.models.backends.transport import ServerReplica
from cuegate_assets.models.readiness import validate_role_model_ready
from cuegate_assets.models.request import Form
from cuegate_assets_tests.support.project import build_annotation_record
from cuegate_assets_tests.support.roles import StandaloneRole
from cuegate_assets_tests.support.scripted_models import ScriptedModels, extract_request_jpegs, identify_task

STANDARD_FIELDS = {"model", "messages", "temperature", "top_p", "presence_penalty", "seed", "response_format"}
FORMS_WITH_FRAMES = [Form(has_schema=True, max_frames=140, has_logprobs=True, has_presence_penalty=True)]


def make_rejection_fault(condition, message="refused"):
    return lambda body: (400, {"error": {"message": message}}) if condition(body) else None


def has_nonstandard_fields(body):
    return set(body) - STANDARD_FIELDS != {"max_completion_tokens"}


@pytest.fixture
def check_readiness(project):
    project.with_stories(0)
    return lambda: validate_role_model_ready(StandaloneRole("verifier", project.settings), FORMS_WITH_FRAMES)


@pytest.mark.parametrize(
    ("condition", "expected_setting"),
    [
        (has_nonstandard_fields, "dialect: openai"),
        (lambda body: body.get("presence_penalty"), "extra_body: {presence_penalty: null}"),
        (lambda body: body.get("top_logprobs", 0) > 8, "extra_body: {top_logprobs: 5}"),
        (lambda body: "logprobs" in body, "extra_body: {logprobs: null, top_logprobs: null}"),
        (lambda body: "video_url" in str(body["messages"]), "frames_as: images"),
        (lambda body: has_nonstandard_fields(body) or "top_p" in body, "dialect: openai, extra_body: {top_p: null}"),
    ],
)
def test_rejection_error_names_the_setting_that_resolves_it(
    check_readiness, project, server, condition, expected_setting
):
    server.inject_fault = make_rejection_fault(condition)
    with pytest.raises(UsageError, match=re.escape(f"`{expected_setting}`")):
        check_readiness()
    project.raw_settings["models"]["default"] |= yaml.safe_load(f"{{{expected_setting}}}")
    assert check_readiness() == f"scripted: {server.url}"


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [
        (make_rejection_fault(lambda body: len(extract_request_jpegs(body)) > 1), "one image at most"),
        (make_rejection_fault(extract_request_jpegs), "text alone"),
        (make_rejection_fault(lambda body: "response_format" in body), "does not honour response_format"),
        (
            make_rejection_fault(lambda body: "media_io_kwargs" in body, "needs --trust-request-mm-kwargs"),
            "Start it with --trust",
        ),
    ],
)
def test_rejection_error_names_the_server_limitation(check_readiness, server, fault, expected_message):
    server.inject_fault = fault
    with pytest.raises(UsageError, match=expected_message):
        check_readiness()


def test_frame_limit_error_names_the_limit_and_setting(check_readiness, project, server):
    server.inject_fault = make_rejection_fault(lambda body: len(extract_request_jpegs(body)) > 36)
    with pytest.raises(UsageError, match=r"140 frames.*lower multihop\.policy\.max_frames to 36\."):
        check_readiness()
    assert validate_role_model_ready(
        StandaloneRole("verifier", project.settings), [Form(has_schema=True, max_frames=36)]
    )


def test_declared_forms_match_sent_requests(built):
    forms = {task.name: task.form for stage in built.graph.stages.values() for task in stage.tasks}
    for body in built.server.received_requests:
        form = forms[identify_task(body)]
        assert (form.has_logprobs, form.has_presence_penalty) == ("logprobs" in body, body["presence_penalty"] > 0)


def test_ignored_enable_thinking_suggests_reasoning_effort(check_readiness, server):
    server.script = lambda body: ScriptedModels()(body) if body.get("reasoning_effort") == "none" else "<think>Well,"
    with pytest.raises(UsageError, match=re.escape("`extra_body: {reasoning_effort: none}`")):
        check_readiness()


def test_invalid_judge_model_fails_before_cue_writer_runs(project, server):
    project.with_annotation_records([build_annotation_record("a.mp4")]).raw_settings["models"]["judge"] = {
        "base_url": server.url,
        "model": "typo",
    }
    server.inject_fault = lambda body: 404 if body["model"] == "typo" else None
    (error,) = project.run_with_dagster().errors
    assert re.search("judge's server .* does not serve typo .* It lists scripted", str(error))
    assert (error.exit_status, server.received_requests, project.store.read_all_metadata()) == (2, [], {})


def test_text_only_server_is_accepted_for_the_judge(project, server):
    server.inject_fault = make_rejection_fault(extract_request_jpegs)
    (error,) = (
        project.with_annotation_records([build_annotation_record("a.mp4")], teacher_sample=0).run_with_dagster().errors
    )
    assert "Give models.cue_writer a vision-language model" in str(error)
    assert "not ready" not in next(
        line for line in project.run_cli_subprocess("plan").stdout.splitlines() if line.startswith("judge")
    )


def test_fully_cached_role_skips_handshake(project, server):
    project.with_annotation_records([build_annotation_record("a.mp4")]).build_stages("cues")
    project.store.get_table_path("cues").unlink()
    assert project.run_with_dagster("cues").errors == []
    assert server.handshakes == []


def test_openai_dialect_sends_only_standard_fields(project, server):
    server.inject_fault = make_rejection_fault(has_nonstandard_fields)
    project.with_stories(1).raw_settings["models"]["default"] |= {"dialect": "openai", "extra_body": {"seed": 7}}
    project.build_stages("pixel_checks")
    assert project.read_table("pixel_checks").height > 0
    assert {body["seed"] for body in server.received_requests} == {7}
    assert server.received_requests[-1]["response_format"]["json_schema"]["strict"]


def test_proxy_is_bypassed_for_loopback_and_no_proxy_hosts(monkeypatch):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("no_proxy", "near.invalid")
    proxies = [
        ServerReplica(f"https://{host}/v1").proxy_url for host in ("far.invalid", "near.invalid", "127.0.0.1:8000")
    ]
    assert proxies == ["http://127.0.0.1:3128", None, None]
