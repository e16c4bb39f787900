"""Measure the review server's latency in Chromium, with 250,000 rows of each dataset.

The rows come from a small scripted build, replicated with new ids.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import polars as pl
from playwright.sync_api import Page

from cuegate_assets.common.progress import console
from cuegate_assets.datasets.multihop import drop_reasons as multihop
from cuegate_assets.datasets.streaming import drop_reasons as streaming
from cuegate_assets.tables.outcome import Drop, Outcome
from cuegate_assets_tests.support.browser import open_browser_context, start_review_server
from cuegate_assets_tests.support.execution import replace_table
from cuegate_assets_tests.support.project import SyntheticProject
from cuegate_assets_tests.support.server import ScriptedModelServer

_REASONS = {
    reason.value: reason
    for reason in (*multihop.MultihopDropReason, *streaming.StreamingDropReason, *streaming.ExclusionReason)
}
_ID_COLUMNS = ("question_id", "pair_id", "sample_id", "record_id", "id")
_TABLES_TO_REPLICATE = {
    "keepers": ("keepers", "candidates", "judge_verdicts"),
    "current": ("annotations", "verifiable_qa", "base_pool", "exclusions", "cues", "current", "validation"),
}


def _replicate_rows(rows: pl.DataFrame, copy_count: int) -> pl.DataFrame:
    copies = pl.DataFrame({"copy": range(copy_count)}).join(rows, how="cross", maintain_order="left_right")
    return copies.with_columns(pl.format("{}-{}", name, "copy").alias(name) for name in _ID_COLUMNS if name in rows)


def replicate_tables(project: SyntheticProject, row_count: int) -> None:
    """Replicate the tables that the pages read, and their drops, until each dataset has `row_count` kept rows."""
    store, stages = project.store, project.graph.stages
    for final_table, names in _TABLES_TO_REPLICATE.items():
        copy_count = -(-row_count // store.read_metadata(final_table).rows)
        for name in names:
            # The pages read only the drops of `judge_verdicts`.
            replicated = _replicate_rows(store.read(name), 1 if name == "judge_verdicts" else copy_count)
            dropped = (
                _replicate_rows(store.read_drops(name), copy_count)
                .select("id", "reason", "detail", "video")
                .iter_rows()
            )
            drops = [Drop(row_id, _REASONS[reason], detail, video) for row_id, reason, detail, video in dropped]
            replace_table(store, stages[name].table, Outcome(None, replicated, drops))


def _time_page_action(page: Page, action: Callable[[], object]) -> float:
    """Return the seconds from calling `action` until `page` has rendered the requested entries."""
    page.evaluate("document.querySelector('main')?.replaceChildren()")
    start_time = time.monotonic()
    action()
    page.wait_for_selector("article")
    return time.monotonic() - start_time


def _print_page_latencies(page: Page, url: str, search_query: str, reason: str) -> None:
    actions = {
        "open": lambda: page.goto(url, wait_until="commit"),
        "a status": lambda: page.select_option("#status", reason),
        "kept": lambda: page.select_option("#status", "kept"),
        "a search": lambda: page.fill("#search", search_query),
        "the next page": lambda: page.click("#next"),
        "the random sample": lambda: page.check("#sample"),
    }
    timings = ", ".join(f"{name} {_time_page_action(page, action):.2f} s" for name, action in actions.items())
    print(f"{url}: {timings}\n  {', '.join(page.locator('option').all_inner_texts()[1:5])}", flush=True)


@click.command(help=__doc__)
@click.option("--rows", default=250_000)
def main(rows: int) -> None:
    with tempfile.TemporaryDirectory() as directory, ScriptedModelServer() as server:
        project = SyntheticProject(Path(directory), server.url).with_both_datasets()
        with console.capture():
            project.build_stages()
        replicate_tables(project, rows)
        start_time = time.monotonic()
        with start_review_server(project) as url:
            print(f"the server starts in {time.monotonic() - start_time:.1f} s")
            with open_browser_context() as context:
                _print_page_latencies(context.new_page(), f"{url}/multihop/", "holds a", "surplus")
                _print_page_latencies(context.new_page(), f"{url}/streaming/", "pot boiling", "unreadable")


if __name__ == "__main__":
    main()
