"""Fixtures that all test packages share."""

import copy
import os
import shutil
from contextlib import closing

import pytest
from hypothesis import settings

from cuegate_assets.config.video import VideoDecodingSettings
from cuegate_assets.models.backends import endpoint, throttle
from cuegate_assets.video.decoder_pool import DecoderPool
from cuegate_assets_tests.support import edge_case_videos
from cuegate_assets_tests.support.browser import open_browser_context
from cuegate_assets_tests.support.project import SyntheticProject
from cuegate_assets_tests.support.server import ScriptedModelServer

os.environ |= {"SVT_LOG": "0", "HF_HUB_DISABLE_TELEMETRY": "1", "DAGSTER_DISABLE_TELEMETRY": "1"}
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def shorten_retry_delays(monkeypatch):
    monkeypatch.setattr(endpoint, "FIRST_BACKOFF_S", 0.002)
    monkeypatch.setattr(endpoint, "MAX_BACKOFF_S", 0.02)
    monkeypatch.setattr(throttle, "MIN_PAUSE_S", 0.002)
    monkeypatch.setattr(throttle, "MAX_PAUSE_S", 0.02)


@pytest.fixture
def server():
    with ScriptedModelServer() as scripted_server:
        yield scripted_server


@pytest.fixture
def project(tmp_path, server):
    return SyntheticProject(tmp_path / "project", server.url)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A project with both datasets, built once through Dagster. Tests must not modify it."""
    with ScriptedModelServer() as scripted_server:
        project = SyntheticProject(tmp_path_factory.mktemp("built"), scripted_server.url).with_both_datasets()
        project.report, project.server = project.run_with_dagster(), scripted_server
        assert project.report.errors == []
        yield project


@pytest.fixture
def copy_of_built(built, tmp_path, server):
    """An up-to-date copy of `built` that a test may modify."""
    project = SyntheticProject(tmp_path / "copy", server.url)
    shutil.copytree(built.directory, project.directory, ignore=shutil.ignore_patterns("dagster"), dirs_exist_ok=True)
    project.raw_settings = copy.deepcopy(built.raw_settings) | {"models": project.raw_settings["models"]}
    project.build_stages()
    return project


@pytest.fixture(scope="session")
def decoders(tmp_path_factory):
    with closing(DecoderPool(VideoDecodingSettings(workers=2), tmp_path_factory.mktemp("cache"))) as decoder_pool:
        yield decoder_pool


@pytest.fixture(scope="session")
def awkward_videos(tmp_path_factory):
    return edge_case_videos.write_edge_case_videos(tmp_path_factory.mktemp("awkward"))


@pytest.fixture
def page():
    with open_browser_context() as context:
        yield context.new_page()
