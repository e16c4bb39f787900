import itertools
import socket

import pytest

from cuegate_assets.common.errors import CueGateError, UsageError
from cuegate_assets.models import engine
from cuegate_assets.models.request import Prose, Request
from cuegate_assets_tests.support.project import SyntheticProject
from cuegate_assets_tests.support.roles import StandaloneRole
from cuegate_assets_tests.support.scripted_models import extract_request_jpegs, get_request_prompt, identify_task
from cuegate_assets_tests.support.server import ScriptedModelServer


@pytest.fixture
def request_echoes(project, server):
    server.script = get_request_prompt
    project.with_stories(0)

    def request_echoes(texts, **model):
        project.raw_settings["models"]["default"] |= model

        async def request_echo(ask, text):
            reply = await ask(Request("solve", Prose, {"question": text}))
            return reply.text if isinstance(reply, Prose) else reply.reason

        role = StandaloneRole("solver", project.settings)
        replies = role.map(request_echo, list(texts))
        role.validate_step_and_get_usage()
        return replies

    return request_echoes


NUMBER_PROMPTS = [str(n) for n in range(40)]


def test_duplicate_requests_are_sent_once_and_dollar_signs_stay_literal(request_echoes, server):
    texts = ["$question {x} ${y}", "b", "b"]
    assert request_echoes(texts) == request_echoes(texts) == texts
    assert len(server.received_requests) == 2
    request_echoes(texts, sampling={"temperature": 0.1})
    assert len(server.received_requests) == 4


def test_in_flight_requests_reach_but_never_exceed_concurrency(request_echoes, server):
    server.delay_s = 0.05
    assert request_echoes(NUMBER_PROMPTS, concurrency=5) == NUMBER_PROMPTS
    assert server.max_in_flight == 5


def test_pixel_limit_bounds_in_flight_requests(project, server, monkeypatch):
    monkeypatch.setattr(engine, "MAX_BUFFERED_PIXELS", 1)
    server.delay_s = 0.05
    project.with_stories(1).build_stages("captions_1080p")
    assert (len(server.received_requests), server.max_in_flight) == (6, 1)


@pytest.mark.parametrize(
    ("fault", "reason", "is_retried"),
    [
        ("too_long", "prompt_too_long", False),
        (400, "request_failed", False),
        (500, "request_failed", True),
        (429, "request_failed", True),
    ],
)
def test_request_failure_affects_only_its_row(request_echoes, server, fault, reason, is_retried):
    server.inject_fault = lambda body: fault if get_request_prompt(body) == "7" else None
    assert request_echoes(NUMBER_PROMPTS) == [reason if text == "7" else text for text in NUMBER_PROMPTS]
    server.inject_fault = lambda body: None
    assert (request_echoes(NUMBER_PROMPTS) == NUMBER_PROMPTS) == is_retried


@pytest.mark.parametrize(
    ("fault", "expected_message"),
    [
        (401, "refused the key"),
        (404, "does not serve scripted"),
        (503, "rejects every request.*refused"),
        (500, "not answering.*refused"),
        (402, "Add credit"),
        ((429, {"error": {"type": "insufficient_quota"}}), "Add credit"),
        (400, "requests failed"),
    ],
)
def test_server_wide_error_fails_the_step(request_echoes, server, fault, expected_message):
    server.inject_fault = lambda body: fault
    with pytest.raises(CueGateError, match=expected_message):
        request_echoes(NUMBER_PROMPTS)


def test_always_rate_limited_requests_fail_only_their_rows(request_echoes, server):
    server.inject_fault = lambda body: 429 if get_request_prompt(body) in NUMBER_PROMPTS[:6] else None
    assert request_echoes(NUMBER_PROMPTS) == ["request_failed"] * 6 + NUMBER_PROMPTS[6:]


def test_initial_failure_burst_does_not_fail_the_step(request_echoes, server):
    server.inject_fault = lambda body: "too_long" if int(get_request_prompt(body)) < 200 else None
    assert request_echoes(map(str, range(1200))).count("prompt_too_long") == 200


@pytest.mark.parametrize(("too_long_count", "should_fail"), [(1, False), (2, False), (3, True)])
def test_resampled_prompt_counts_once_in_failure_rate(project, server, too_long_count, should_fail):
    server.script = get_request_prompt
    server.inject_fault = lambda body: "too_long" if int(get_request_prompt(body)) < too_long_count else None

    async def retry_until_usable(ask, index):
        for sample in range(4):
            if isinstance(await ask(Request("solve", Prose, {"question": index}, sample=sample)), Prose):
                return

    role = StandaloneRole("solver", project.with_stories(0).settings)
    if should_fail:
        with pytest.raises(CueGateError, match="3 of the solver's 10 distinct"):
            role.map(retry_until_usable, range(10))
    else:
        role.map(retry_until_usable, range(10))
        assert role.validate_step_and_get_usage().permanent_failure_count == too_long_count


def test_escaped_api_key_is_not_cached(request_echoes, project, server, monkeypatch):
    monkeypatch.setenv("CUEGATE_API_KEY", "secret/key+12345")
    server.inject_fault = lambda body: (400, {"detail": "got secret%2Fkey%2B12345"})
    assert request_echoes(["a"]) == ["request_failed"]
    cache_bytes = b"".join(path.read_bytes() for path in project.settings.cache_directory.glob("replies.*"))
    assert b"got [key]" in cache_bytes and b"secret" not in cache_bytes


def test_unreachable_replica_is_skipped(request_echoes, server):
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        assert (
            request_echoes(
                NUMBER_PROMPTS,
                base_url=[f"http://127.0.0.1:{unused_socket.getsockname()[1]}/v1", server.url],
                retries=0,
            )
            == NUMBER_PROMPTS
        )


def test_outage_stores_no_table_and_caches_received_replies(project, server):
    project.with_stories().raw_settings["models"]["default"]["concurrency"] = 1
    server.inject_fault = lambda body: 503 if len(server.answered_requests) >= 11 else None
    with pytest.raises(CueGateError, match="rejects every request"):
        project.build_stages("captions_1080p")
    assert not project.store.has_table("captions_1080p")
    server.inject_fault = lambda body: None
    project.build_stages("captions_1080p")
    assert len(server.answered_requests) == project.read_table("captions_1080p").height == 12


def test_truncated_caption_is_retried_with_new_seeds_then_dropped(project, server):
    server.inject_fault = lambda body: (
        "length" if body["media_io_kwargs"]["video"]["frames_indices"][0] < 3000 else None
    )
    project.with_stories(1).build_stages("captions_1080p")
    assert project.read_drop_counts("captions_1080p") == {"malformed_reply": 1}
    assert len({body["seed"] for body in server.received_requests}) == len(server.received_requests) == 5 + 3


def test_output_unchanged_after_transient_errors_and_replica_crash(built, tmp_path, server):
    fault_kinds = itertools.cycle([429, 500, 502, 503, "reset", "stall", "cut", "abort"])
    request_counter, crash_counter, faults = itertools.count(), itertools.count(), []

    def inject_transient_fault(body):
        if next(request_counter) % 10:
            return None
        faults.append(fault := next(fault_kinds))
        return fault

    with ScriptedModelServer() as crashing_server:
        server.inject_fault, crashing_server.inject_fault = (
            inject_transient_fault,
            lambda body: (
                crashing_server.simulate_crash() if next(crash_counter) == 20 else inject_transient_fault(body)
            ),
        )
        project = SyntheticProject(tmp_path, [server.url, crashing_server.url]).with_both_datasets()
        project.raw_settings["models"]["default"] |= {"timeout_s": 0.5, "concurrency": 32}
        project.build_stages()
    assert len(set(faults)) == 8
    assert 20 < len(crashing_server.received_requests) < 60
    assert project.read_data_files() == built.read_data_files()


def test_request_bodies_have_expected_sampling_schema_and_frames(built):
    bodies = {identify_task(body): body for body in built.server.received_requests}
    expected_sampling = {"temperature": 0.7, "top_p": 0.8, "top_k": 20, "min_p": 0, "repetition_penalty": 1}
    assert all(expected_sampling.items() <= body.items() for body in bodies.values())
    assert {task for task, body in bodies.items() if body["presence_penalty"]} == {"caption"}
    assert {task for task, body in bodies.items() if "response_format" not in body} == {"caption", "solve"}
    timing = bodies["solve"]["media_io_kwargs"]["video"]
    assert (timing["num_frames"], timing["frames_indices"][-1], len(extract_request_jpegs(bodies["solve"]))) == (
        -1,
        18_000,
        18,
    )
    assert bodies["solve"]["mm_processor_kwargs"]["size"]["longest_edge"] == 18 * 64 * 64
    assert (
        built.store.read_metadata("solver_trials").usage["solver/solve"]["decodes"]
        == built.read_table("judge_verdicts")["clip"].n_unique()
    )


def test_frames_as_images_sends_labelled_image_parts(project, server):
    project.with_stories(1).raw_settings["models"]["default"]["frames_as"] = "images"
    project.build_stages("captions_1080p")
    assert [part["type"] for part in server.received_requests[0]["messages"][0]["content"]] == [
        "text",
        "image_url",
    ] * 3 + ["text"]


def test_prompt_override_with_missing_field_is_rejected(project):
    (project.directory / "prompts/judge").mkdir(parents=True)
    (project.directory / "prompts/judge/rule.txt").write_text("Is $claim true?")
    project.with_stories(0).raw_settings["prompts"] = "prompts"
    with pytest.raises(UsageError, match="must use the fields"):
        StandaloneRole("judge", project.settings)
