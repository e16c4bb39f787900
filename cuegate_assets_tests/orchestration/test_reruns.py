"""Tests that a rerun after a change, a crash or a concurrent run repeats as little work as possible."""

import os
import resource
import shutil
import subprocess
import time
from collections import Counter

import psutil
import pytest

from cuegate_assets.common.hashing import create_rng
from cuegate_assets.models.prompts import load_prompts
from cuegate_assets.planning.plan import estimate_run_cost
from cuegate_assets_tests.support.scripted_models import identify_task
from cuegate_assets_tests.support.server import ScriptedModelServer
from cuegate_assets_tests.support.stories import render_story
from cuegate_assets_tests.support.waiting import has_process_exited, wait_until

KILL_COUNT = int(os.environ.get("CUEGATE_TEST_KILLS", "4"))


@pytest.fixture
def built_project(project, server):
    project.with_both_datasets().build_stages()
    server.first_build_requests, server.received_requests = server.received_requests, []
    return project


def test_unchanged_project_rebuilds_no_stage(built_project):
    assert built_project.build_stages() == []
    assert all(
        stage.is_up_to_date and not round(stage.remaining_usage.requests)
        for stage in estimate_run_cost(built_project.graph).stages
    )


def test_cached_report_is_reused_until_source_or_table_changes(project):
    first = project.with_stories(1).run_with_dagster("captions_1080p")
    second = project.run_with_dagster("captions_1080p")
    assert (first.was_up_to_date, second.was_up_to_date, second.checks) == (False, True, first.checks)
    assert [bill.usage.requests for bill in first.spent] == [6]
    render_story(project.directory / "stories/new.mp4", 5)
    assert not project.run_with_dagster("captions_1080p").was_up_to_date
    project.store.get_table_path("videos").write_bytes(b"")
    assert not project.run_with_dagster("captions_1080p").was_up_to_date


def test_tables_rebuilt_from_cache_are_byte_identical(built_project, server):
    before = built_project.read_data_files()
    for directory in ("tables", "release"):
        shutil.rmtree(built_project.store.output / directory)
    built_project.build_stages()
    assert built_project.read_data_files() == before
    assert server.received_requests == []
    assert not any(
        "decodes" in counts
        for metadata in built_project.store.read_all_metadata().values()
        for counts in metadata.usage.values()
    )


def test_moved_video_directory_and_new_base_url_send_no_requests(built_project):
    shutil.copytree(built_project.directory / "stories", built_project.directory / "moved", copy_function=shutil.copy)
    built_project.raw_settings["multihop"]["videos"] = "moved"
    with ScriptedModelServer() as other_server:
        built_project.raw_settings["models"]["default"]["base_url"] = other_server.url
        before = built_project.read_data_files()
        built_project.build_stages()
    assert (other_server.received_requests, built_project.read_data_files()) == ([], before)


def test_new_video_sends_only_its_requests_and_changes_no_other_row(built_project, server):
    before = built_project.read_table("keepers")
    render_story(built_project.directory / "stories/a_new_one.mp4", 9)
    planned_requests = {
        stage.name: round(stage.remaining_usage.requests) for stage in estimate_run_cost(built_project.graph).stages
    }
    built_project.build_stages()
    assert Counter(server.get_received_tasks())["caption"] == Counter(server.get_received_tasks())["propose"] == 6
    assert 0 < planned_requests["captions_1080p"] <= 6
    assert not {body["seed"] for body in server.received_requests} & {
        body["seed"] for body in server.first_build_requests
    }
    assert built_project.read_table("keepers").tail(before.height).equals(before)


def test_changed_prompt_or_model_resends_only_that_roles_requests(built_project, server):
    (built_project.directory / "prompts/verifier").mkdir(parents=True)
    (built_project.directory / "prompts/verifier/verify.txt").write_text(
        load_prompts("verifier", built_project.settings.built_in_prompts)["verify"] + " Look twice."
    )
    built_project.raw_settings["prompts"] = "prompts"
    assert built_project.build_stages()[0] == "pixel_checks"
    assert set(server.get_received_tasks()) == {"verify"}
    server.received_requests.clear()
    built_project.raw_settings["models"]["cue_writer"] = {"base_url": server.url, "model": "another"}
    built_project.build_stages()
    assert set(server.get_received_tasks()) == {"cue"}
    for dataset, text in (("multihop", "verify"), ("streaming", "another")):
        assert text in (built_project.store.output / f"release/{dataset}/metadata/manifest.json").read_text()
    assert "another" in (built_project.store.output / "release/streaming/README.md").read_text()


def test_output_unchanged_after_sigkill_at_random_times(built, project, server):
    project.with_both_datasets().raw_settings["models"]["default"]["concurrency"] = 4
    kill_rng, expected_request_count = create_rng("kills"), len(built.server.received_requests)
    for request_threshold in sorted(kill_rng.sample(range(expected_request_count - 20), KILL_COUNT)):
        process = psutil.Popen(project.build_command_line("run"), stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        wait_until(lambda: len({body["seed"] for body in server.received_requests}) >= request_threshold)  # noqa: B023
        time.sleep(kill_rng.random() / 4)
        children = process.children(recursive=True)
        process.kill()
        process.wait()
        wait_until(lambda: all(has_process_exited(child.pid) for child in children))  # noqa: B023
        assert all(project.read_table(name).height >= 0 for name in project.store.read_all_metadata())
    assert project.run_cli_subprocess("run").returncode == 0
    assert project.read_data_files() == built.read_data_files()
    assert expected_request_count <= len(server.received_requests) <= expected_request_count + 4 * KILL_COUNT
    assert not list(project.store.output.rglob("*.tmp"))


def test_concurrent_runs_on_one_output_directory_are_serialized(built, project, server):
    runs = [subprocess.Popen(project.with_both_datasets().build_command_line("run"), stdout=subprocess.DEVNULL)]
    runs.append(subprocess.Popen(runs[0].args, stdout=subprocess.DEVNULL))
    assert [run.wait() for run in runs] == [0, 0]
    assert project.read_data_files() == built.read_data_files()
    assert len(server.received_requests) == len(built.server.received_requests)


def test_failed_write_leaves_tables_unchanged(built_project):
    before = built_project.read_data_files()
    built_project.raw_settings["multihop"]["questions"] = {"hops": 3}
    original_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, original_limit[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            built_project.build_stages("candidates")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limit)
    assert built_project.read_data_files() == before


def test_api_key_is_sent_but_never_stored_or_printed(project, server, monkeypatch):
    server.api_key = "sk-1f2e3d4c5b6a"
    monkeypatch.setenv("CUEGATE_API_KEY", server.api_key)
    rejected_requests = []
    server.inject_fault = lambda body: (
        rejected_requests.append(1) or 400 if identify_task(body) == "verify" and not rejected_requests else None
    )
    result = project.with_both_datasets().run_cli_subprocess("run")
    assert result.returncode == 0
    assert "refused Bearer [key]" in str(project.read_table("multihop_drops").rows())
    stored_bytes = b"".join(path.read_bytes() for path in project.store.output.rglob("*") if path.is_file())
    tables = str([project.read_table(name).rows() for name in project.store.read_all_metadata()])
    assert server.api_key not in result.stdout + result.stderr + tables + stored_bytes.decode("latin-1")
