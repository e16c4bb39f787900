"""End-to-end tests of the Dagster UI in Chromium."""

import subprocess

import dagster as dg
import pytest
from playwright.sync_api import expect

from cuegate_assets_tests.support.browser import MARKUP_INJECTION_TEXT, needs_chromium, save_screenshot
from cuegate_assets_tests.support.scripted_models import identify_task
from cuegate_assets_tests.support.stories import render_story
from cuegate_assets_tests.support.ui import start_ui_server
from cuegate_assets_tests.support.waiting import wait_until

pytestmark = needs_chromium


@pytest.fixture
def xss_project(project, server):
    caption = server.script.reply_to_caption
    server.script.reply_to_caption = lambda text, body: caption(text, body).replace(".", f" {MARKUP_INJECTION_TEXT}.")
    assert project.with_stories(1).run_with_dagster("keepers").errors == []
    return project


def is_up_to_date_check_passing(instance, name):
    key = dg.AssetCheckKey(dg.AssetKey(name), "up_to_date")
    latest = instance.get_latest_asset_check_evaluation_record(key)
    return latest.status.value == "SUCCEEDED"


def test_dagster_ui_shows_assets_checks_and_staleness_and_recovers_from_killed_run(xss_project, page, server):
    render_story(xss_project.directory / "stories/new.mp4", 5)
    with (
        start_ui_server(xss_project) as url,
        dg.DagsterInstance.from_config(str(xss_project.store.output / "dagster")) as instance,
    ):
        page.goto(f"{url}/assets/keepers")
        expect(page.get_by_text("One row is one finished question").first).to_be_visible()
        page.goto(f"{url}/assets/keepers?view=events")
        page.get_by_text("Show Markdown").last.click()
        expect(page.get_by_role("dialog")).to_contain_text(MARKUP_INJECTION_TEXT)
        save_screenshot(page, "samples")
        assert page.evaluate("window.ran") is None

        page.goto(f"{url}/assets/keepers?view=checks&checkDetail=then_rate")
        expect(page.get_by_text("healthy: 0.350–0.650").or_(page.get_by_text("too few to tell")).first).to_be_visible()
        save_screenshot(page, "check")

        # A video was added after the build. The sensor marks every downstream asset as stale.
        wait_until(lambda: not any(is_up_to_date_check_passing(instance, name) for name in ("videos", "keepers")))
        page.goto(f"{url}/assets/captions_1080p?view=lineage&lineageScope=upstream&lineageDepth=1")
        expect(page.get_by_text("Unsynced").first).to_be_visible()
        expect(page.get_by_text("captioner", exact=True).first).to_be_visible()
        save_screenshot(page, "lineage")
        page.goto(f"{url}/assets/keepers?view=checks&checkDetail=up_to_date")
        expect(page.get_by_text("videos: video_folder changed").first).to_be_visible()
        save_screenshot(page, "stale")

        # A killed run occupies Dagster's only run slot until the sensor marks it as failed.
        server.inject_fault = lambda body: "stall" if identify_task(body) == "caption" else None
        run_process = subprocess.Popen(xss_project.build_command_line("run"))
        wait_until(lambda: server.get_received_tasks()[-1] == "caption")
        page.goto(f"{url}/runs/{instance.get_runs(limit=1)[0].run_id}")
        expect(page.get_by_text("Asking the captioner: 0 of").first).to_be_visible()
        save_screenshot(page, "progress")
        run_process.kill()
        run_process.wait()
        server.inject_fault = lambda body: None

        page.goto(f"{url}/locations/cuegate_assets.definitions/jobs/multihop")
        expect(page.get_by_text("Multi-hop: questions that chain facts").first).to_be_visible()
        save_screenshot(page, "job")
        page.get_by_role("button", name="Materialize all").click()
        wait_until(
            lambda: page.wait_for_timeout(500) or not xss_project.get_stale_stage_names(), 120
        )  # waiting processes the page's events
        wait_until(lambda: is_up_to_date_check_passing(instance, "keepers"))
        assert xss_project.read_table("keepers")["video_id"].n_unique() == 2
        assert len(instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE]))) == 1


def test_check_schedule_detects_table_modified_after_build(project):
    project.with_stories(1).build_stages("keepers")
    keepers = project.read_table("keepers")
    keepers.with_columns(keepers["answer"] + 1).write_parquet(project.store.get_table_path("keepers"))
    project.raw_settings["check_schedule"] = "* * * * *"
    with start_ui_server(project), dg.DagsterInstance.from_config(str(project.store.output / "dagster")) as instance:
        failed_schedule_filter = dg.RunsFilter(
            statuses=[dg.DagsterRunStatus.FAILURE], tags={"dagster/schedule_name": "daily_checks"}
        )
        run, *_ = wait_until(lambda: instance.get_runs(failed_schedule_filter), 180)
        events = instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    results = [event.dagster_event.event_specific_data for event in events]
    assert {
        (result.asset_key.path[0], result.check_name) for result in results if result.metadata["status"].value == "fail"
    } == {
        ("keepers", "schema"),
        ("keepers", "integrity"),
    }
