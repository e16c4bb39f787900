"""The review pages, in real Chromium."""

import json
import shutil
import urllib.error
import urllib.request
from datetime import UTC, datetime

import polars as pl
import pytest
from playwright.sync_api import expect

from cuegate_assets_tests.support.browser import (
    MARKUP_INJECTION_TEXT,
    needs_chromium,
    save_screenshot,
    start_review_server,
)
from cuegate_assets_tests.support.server import ScriptedModelServer
from cuegate_assets_tests.support.waiting import wait_until

pytestmark = needs_chromium


def read_released_values(project, column):
    files = (project.store.output / "release").glob("*/data/**/*.parquet")
    return {value for table in map(pl.read_parquet, files) if column in table for value in table[column]}


def assert_mark_pressed(locator):
    expect(locator.locator("[aria-pressed=true]").first).to_be_visible()


def test_rejected_row_stays_out_of_release_until_unmarked(copy_of_built, page):
    project = copy_of_built
    with start_review_server(project) as url:
        page.goto(url)
        first_article, other_tab = page.locator("article").first, page.context.new_page()
        pair = first_article.locator("h2").inner_text()
        play_script = "video => video.play().then(() => Math.round(video.duration))"
        assert [video.evaluate(play_script) > 15 for video in first_article.locator("video").all()] == [True, True]
        other_tab.goto(f"{url}/streaming/#search=pot+boiling")
        row = other_tab.locator("h2").inner_text().split()[0]
        page.keyboard.press("w")
        other_tab.get_by_title("Mark this row wrong").click()
        assert_mark_pressed(first_article)
        assert_mark_pressed(other_tab)
        save_screenshot(page, "review")
    assert pair in read_released_values(project, "pair_id") and row in read_released_values(project, "sample_id")
    project.build_stages()
    assert pair not in read_released_values(project, "pair_id") and row not in read_released_values(
        project, "sample_id"
    )
    assert project.read_table("keepers").height == 32

    project.raw_settings["multihop"] |= {"questions": {"per_video": 7}, "policy": {"fps": 2}}
    project.raw_settings["streaming"] |= {"window_s": 3.5, "exclude": ["unreadable"]}
    project.build_stages()
    decisions_text = project.settings.decisions.read_text()
    prompts = [
        json.dumps(prompt[0]["content"].removeprefix("<video>"))[1:-1]
        for prompt in project.read_table("keepers")["prompt"]
    ]
    assert not any(prompt in decisions_text for prompt in prompts)
    assert not project.read_table("base_pool")["question"].str.contains("boiling").any()
    with start_review_server(project) as url:
        page.goto(f"{url}/streaming/#status=rejected_by_reviewer")
        assert_mark_pressed(page)
        page.keyboard.press("u")
        expect(page.locator("[aria-pressed=true]")).to_have_count(0)
    project.build_stages()
    assert project.read_table("base_pool")["question"].str.contains("boiling").any()


def test_card_reports_accuracy_of_random_sample(copy_of_built, page):
    project = copy_of_built
    with start_review_server(project) as url:
        page.goto(f"{url}/multihop/")
        page.get_by_title("Mark this row right").first.click()  # not in the sample, so it does not count
        unsampled_title = page.locator("h2").first.inner_text()
        page.check("#sample")
        expect(page.locator("#position")).to_contain_text("of 16")
        wait_until(lambda: page.locator("h2").first.inner_text() != unsampled_title)
        marked = [article for article in page.locator("article").all() if unsampled_title not in article.inner_text()][
            :4
        ]
        for article in marked[:3]:
            article.get_by_title("Mark this row right").click()
            assert_mark_pressed(article)
        marked[3].locator("p").first.click()
        page.keyboard.press("l")
        page.keyboard.press("w")
        assert_mark_pressed(marked[3].locator("> .heading"))
    project.build_stages()
    assert (
        "Of 4 questions that were drawn at random and reviewed, 3 were marked right: 75.0%"
        in (project.store.output / "release/multihop/README.md").read_text()
    )


def fetch_status_code(url, body=None, **headers):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, body, headers)).status
    except urllib.error.HTTPError as error:
        return error.code


def test_server_rejects_cross_origin_requests_and_unknown_paths(copy_of_built, page):
    project, pair = copy_of_built, copy_of_built.read_table("keepers")["pair_id"][0]
    mark = json.dumps({"entry": pair, "subject": pair, "verdict": "wrong"})
    with start_review_server(project) as url, ScriptedModelServer() as other_site:
        page.goto(f"{other_site.url}/models")
        page.evaluate(
            "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).catch(() => {})",
            [f"{url}/multihop/decisions", mark],
        )
        assert fetch_status_code(f"{url}/multihop/decisions", mark.encode()) == 403
        assert fetch_status_code(f"{url}/multihop/entries", Host="rebound.example") == 403
        for path in (
            "cuegate.yaml",
            "multihop/page.py",
            "multihop/media/..%2Freplies.sqlite",
            "multihop/../out/tables",
        ):
            assert fetch_status_code(f"{url}/{path}") == 404
        assert fetch_status_code(f"{url}/multihop/decisions", mark.replace("wrong", "odd").encode(), Origin=url) == 400
        assert not project.settings.decisions.exists()
        assert fetch_status_code(f"{url}/multihop/decisions", mark.encode(), Origin=url) == 200


@pytest.mark.parametrize("is_served", [True, False])
def test_filters_are_stored_in_url_and_match_tables(project, server, page, tmp_path, is_served):
    caption = server.script.reply_to_caption
    server.script.reply_to_caption = lambda text, body: caption(text, body).replace(".", f" {MARKUP_INJECTION_TEXT}.")
    project.with_stories(2)
    (project.directory / "stories/story0.mp4").rename(project.directory / "stories/story10.mp4")
    project.build_stages("multihop_review")
    static_copy = shutil.copytree(project.store.output / "review/multihop", tmp_path / "elsewhere")
    with start_review_server(project) as url:
        page.goto(url if is_served else (static_copy / "index.html").as_uri())
        expect(page.locator("section").first).to_contain_text(MARKUP_INJECTION_TEXT)
        expect(page.locator("#about")).to_contain_text(f"{datetime.now(UTC):%Y}")
        page.locator("section img").first.click()
        wait_until(lambda: page.locator("dialog img").evaluate("image => image.naturalWidth"))
        page.keyboard.press("Escape")
        assert page.evaluate("window.ran") is None

        surplus = project.read_drop_counts("judge_verdicts")["surplus"]
        page.select_option("#status", label=f"surplus ({surplus})")
        expect(page.locator("#position")).to_contain_text(f"of {surplus // 2}")
        page.go_back()
        expect(page.locator("#status")).to_have_value("")
        expect(page.locator("mark").first).to_have_text("kept")
        for query in ("story1", "STORY1.mp4"):
            page.fill("#search", query)
            expect(page.locator("#position")).to_contain_text("of 32")
            assert set(page.locator("a.video").all_inner_texts()) == {"story1.mp4"}
        title = page.locator("h2").nth(3).inner_text()
        page.locator("h2 a").nth(3).click()
        page.reload()
        expect(page.locator("h2")).to_have_text([title])
