"""Cached replies are keyed by the weights that a server or the Hub reports for an unchanged model name."""

import socket
from contextlib import closing
from types import SimpleNamespace

import huggingface_hub
import pytest

from cuegate_assets.common.errors import UsageError
from cuegate_assets.models.readiness import validate_role_model_ready
from cuegate_assets.models.reply_cache import ReplyCache
from cuegate_assets.models.request import Completion, Form, Prose, Request
from cuegate_assets_tests.support.roles import StandaloneRole
from cuegate_assets_tests.support.server import ScriptedModelServer


@pytest.fixture
def get_replies(project, server):
    """Return a function that runs one step. Each reply names the root that produced it."""
    project.with_stories(0)
    server.script = lambda body: f"from {server.model_root}"

    def run_step(prompt_count=1, **model):
        project.raw_settings["models"]["default"] |= model

        async def request_reply_text(ask, index):
            return (await ask(Request("solve", Prose, {"question": index}))).text

        return set(StandaloneRole("solver", project.settings).map(request_reply_text, range(prompt_count)))

    return run_step


def test_each_root_has_separate_cached_replies(get_replies, server):
    for root, request_count in (("/runs/100", 1), ("/runs/200", 2), ("/runs/100", 2), ("/runs/200", 2)):
        server.model_root = root
        assert get_replies() == {f"from {root}"}
        assert len(server.received_requests) == request_count


def test_missing_root_or_unreachable_server_reuses_last_replies(get_replies, server):
    for server.model_root in ("/runs/100", "/runs/200"):
        get_replies()
    server.model_root = None
    assert get_replies() == {"from /runs/200"}
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        assert get_replies(base_url=f"http://127.0.0.1:{unused_socket.getsockname()[1]}/v1") == {"from /runs/200"}


def test_unversioned_replies_are_attributed_once_with_a_notice(get_replies, server, capsys):
    get_replies()
    server.model_root = "/runs/100"
    assert get_replies() == get_replies() == {"from None"}
    assert capsys.readouterr().err.count("now attributed to '/runs/100'") == 1
    server.model_root = "/runs/200"
    assert get_replies() == {"from /runs/200"}
    assert "weights changed to '/runs/200'" in capsys.readouterr().err


def test_replicas_with_different_roots_are_an_error(get_replies, project, server):
    with ScriptedModelServer() as other_server:
        server.model_root, other_server.model_root = "/runs/100", "/runs/200"
        with pytest.raises(UsageError, match=r"different weights.*/runs/100.*/runs/200"):
            get_replies(base_url=[server.url, other_server.url])
        assert server.received_requests == other_server.received_requests == []
        server.script = other_server.script
        with pytest.raises(UsageError, match="different weights"):
            validate_role_model_ready(StandaloneRole("solver", project.settings), [Form()])


def test_a_restart_with_other_weights_fails_the_step_and_caches_none_of_their_replies(get_replies, server):
    def restart_at_third_request(body):
        if len(server.received_requests) == 3:
            server.model_root = "/runs/200"
            return "reset"
        return None

    server.model_root, server.inject_fault = "/runs/100", restart_at_third_request
    with pytest.raises(UsageError, match=r"changed the weights.*/runs/200"):
        get_replies(5, concurrency=1)
    server.model_root = "/runs/100"
    assert get_replies(5) == {"from /runs/100"}


def test_hub_commits_have_separate_cached_replies(get_replies, project, monkeypatch):
    hub = SimpleNamespace(commit="a" * 40, downloaded_commit=None, is_online=False)

    def get_file_metadata(url, timeout):
        if not hub.is_online:
            raise ConnectionError
        return SimpleNamespace(commit_hash=hub.commit)

    class FakeBackend:
        seconds_starting = 0

        async def request_completion(self, call):
            return Completion(f"from {hub.commit[0]}", "stop")

        async def close(self):
            pass

    def get_downloaded_path(*_, **__):
        return hub.downloaded_commit and f"snapshots/{hub.downloaded_commit}/config.json"

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", get_file_metadata)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", get_downloaded_path)
    monkeypatch.setattr(StandaloneRole, "_start_backend", lambda _: FakeBackend())
    assert get_replies(backend="embedded", model="org/name") == {"from a"}  # unversioned, as 0.4.0 cached it
    hub.downloaded_commit, hub.commit, hub.is_online = hub.commit, "b" * 40, True
    assert get_replies() == {"from b"}
    hub.is_online = False
    assert get_replies() == {"from a"}  # the download that would load
    with closing(ReplyCache(project.settings.cache_directory)) as cache:
        assert sum(count for kind, count in cache.count_entries_by_kind().items() if kind.startswith("solver/")) == 2
