"""Backward compatibility with stored data. Never regenerate a directory in `stored`: add one for each new format."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
import yaml
from click.testing import CliRunner

from cuegate_assets import build_definitions
from cuegate_assets.cli import main
from cuegate_assets.common.errors import UsageError
from cuegate_assets.datasets.audit import run_checks_on_verl_table
from cuegate_assets.datasets.streaming.review_targets import compute_cue_id
from cuegate_assets.models.reply_cache import ReplyCache
from cuegate_assets.models.request import Choice, Request
from cuegate_assets.pipeline.review_entries import ReviewFilter
from cuegate_assets.reports.unmatched_decisions import describe_unmatched_review_decisions
from cuegate_assets.review.page import build_review_page_overview
from cuegate_assets.tables.store import TableStore
from cuegate_assets.video.frames import Clip
from cuegate_assets_tests.support.roles import StandaloneRole
from cuegate_assets_tests.support.trainer_loading import load_video_entry


@pytest.fixture
def stored_output(project):
    return Path(shutil.copytree(Path(__file__).parent / "stored/format_1", project.store.output))


def send_clip_request(project, question="Kept?"):
    """Send one video request. It uses a custom prompt, so the stored cache key is independent of built-in ones."""
    (project.directory / "prompts/solver").mkdir(parents=True)
    (project.directory / "prompts/solver/solve.txt").write_text("Stored: $question")
    project.with_stories(1).raw_settings["prompts"] = "prompts"
    request = Request("solve", Choice, {"question": question}, ("yes", "no"), max_tokens=8)
    clip = Clip(project.directory / "stories/story0.mp4", "0123abcd", 0, 3, (0.5, 1.5), 4096)
    return StandaloneRole("solver", project.settings).map(lambda ask, _: ask(request), [0], lambda _: clip)


def test_format_1_reply_is_cache_hit(stored_output, project, server):
    assert send_clip_request(project) == [Choice(answer="yes")]
    assert server.received_requests == []


def test_format_2_reply_is_cache_hit(project, server):
    shutil.copytree(Path(__file__).parent / "stored/format_2", project.store.output)
    assert send_clip_request(project, "Kept in format 2?") == [Choice(answer="no")]
    assert server.received_requests == []


def test_format_1_tables_are_readable(stored_output):
    store = TableStore(stored_output)
    assert {name: store.read(name).height for name in store.read_all_metadata() if store.is_table_intact(name)} == {
        "current": 3,
        "keepers": 2,
    }
    assert all(
        run_checks_on_verl_table(store.get_table_path(name))["integrity"].status == "pass"
        for name in store.read_all_metadata()
    )


def test_format_1_releases_can_be_localized(stored_output, project):
    project.with_both_datasets()
    results = [project.localize_dataset(name) for name in ("multihop", "streaming")]
    assert [row_count for result in results for row_count in result.row_counts.values()] == [
        2,
        3,
        1,
        5,
        4,
    ]  # `legacy` has a broken video
    (entry,) = pl.read_parquet(project.directory / "local/multihop_train.parquet")["videos"][0]
    assert len(load_video_entry(entry)[0]) == 18


def extract_build(project, version):
    with tarfile.open(Path(__file__).parent / f"stored/build_{version}.tar.xz") as archive:
        archive.extractall(project.directory, filter="data")
    project.raw_settings = yaml.safe_load(project.config_path.read_text()) | {"models": project.raw_settings["models"]}


@pytest.mark.parametrize("version", ["0_2_1", "0_4_0"])
def test_every_command_reads_stored_build_without_rebuild(project, server, version):
    extract_build(project, version)
    keeper, row = project.read_table("keepers").row(-1, named=True), project.read_table("current").row(-1, named=True)
    ids = [
        keeper["question_id"],
        keeper["hops"][0]["fact_id"],
        row["sample_id"],
        compute_cue_id(row["sample_id"], row["cue_text"]),
    ]
    for row_id in ids:
        assert project.get_cli_output("explain", row_id).startswith("In the ")
    assert project.get_cli_output("reject", *ids).count("is marked wrong") == 4
    assert "to build" in project.get_cli_output("plan")
    server.script = lambda body: "Yes"
    evaluation = project.get_cli_output("evaluate", "scripted", "--base-url", server.url, "--split", "train", "--json")
    scores = json.loads(evaluation[evaluation.index("{") :])["scores"]
    assert {name: score["video"]["rows"]["n"] for name, score in scores.items()} == {
        "multihop": project.read_table("keepers").filter(split="train").height,
        "streaming": project.read_table("current").height,
    }
    for dataset in project.graph.datasets:
        review_index = dataset.load_review_index(project.store)
        assert build_review_page_overview(dataset.name, review_index, datetime.now(UTC))["meanings"]
        assert review_index.status_counts["train"] == scores[dataset.name]["video"]["rows"]["n"]
        assert all(
            entry.players and entry.subject
            for entry in review_index.load_entries_with_evidence(review_index.filter_index(ReviewFilter(status="kept")))
        )
        assert any(project.localize_dataset(dataset.name).row_counts.values())
    output = str(project.store.output)
    assert "No setting, model" in CliRunner().invoke(main, ["compare", output, output], catch_exceptions=False).output
    assert run_checks_on_verl_table(project.store.get_table_path("current"))["integrity"].status == "pass"


def test_upgrade_from_0_4_0_preserves_splits_and_decisions_after_video_renames(project):
    extract_build(project, "0_4_0")

    def read_state():
        pool = project.read_table("base_pool").join(
            project.read_table("cues"), "sample_id", "left", maintain_order="left"
        )
        videos = project.read_table("video_splits").join(project.read_table("videos"), "video_id").sort("content")
        return pool.select("content", "video_end", "split", "status").rows(), videos.select("content", "split").rows()

    before, decisions = read_state(), project.settings.decisions.read_text()
    for root, renames in {"clips": {"a": "d", "d": "e"}, "stories": {"story0": "story1", "story1": "story0"}}.items():
        contents = {new: (project.directory / root / f"{old}.mp4").read_bytes() for old, new in renames.items()}
        for old in renames:
            (project.directory / root / f"{old}.mp4").unlink()
        for new, content in contents.items():
            (project.directory / root / f"{new}.mp4").write_bytes(content)
    annotations = project.directory / "qa.jsonl"
    annotations.write_text(annotations.read_text().replace('"d.mp4"', '"e.mp4"').replace('"a.mp4"', '"d.mp4"'))
    project.build_stages("current", "keepers")
    assert read_state() == before
    assert project.read_drop_counts("base_pool") == {"rejected_by_reviewer": 2}
    assert project.settings.decisions.read_text().startswith(decisions)
    assert ": 1 (story0-c8b841fa/pair-" in describe_unmatched_review_decisions(project.graph, project.graph.datasets)


def test_0_4_0_decisions_apply_without_the_stored_tables(project):
    extract_build(project, "0_4_0")
    shutil.rmtree(project.store.output / "tables")
    project.build_stages("base_pool")
    rejected_ids = project.store.read_drops("base_pool").filter(reason="rejected_by_reviewer")["id"]
    assert "qa.jsonl:2:0" in rejected_ids
    assert project.read_table("base_pool").filter(split="validation")["video"].unique().to_list() == ["d.mp4"]


def test_0_2_1_build_is_readable_and_rebuild_reuses_cached_captions_and_cues(project, server):
    extract_build(project, "0_2_1")
    stored_tables = {
        name: project.read_table(name)
        for name in project.store.read_all_metadata()
        if project.store.is_table_intact(name)
    }
    assert len(stored_tables) == 30
    check_run = build_definitions(project.settings).resolve_job_def("checks").execute_in_process()
    assert {check.metadata["status"].value for check in check_run.get_asset_check_evaluations()} == {"unknown", "warn"}
    project.raw_settings["streaming"]["cue_style"] = "free_text"
    project.build_stages()
    assert not {"caption", "cue"} & set(server.get_received_tasks())
    for name, changed_columns in {"captions_1080p": ["segment_id", "video_id"], "current": ["sample_id"]}.items():
        expected = stored_tables[name].drop(changed_columns)
        assert project.read_table(name).select(expected.columns).equals(expected)
    assert not (project.store.output / "set_aside").exists()


def test_newer_format_raises_usage_error(stored_output, project):
    for path in (
        stored_output / "tables/records/current.json",
        stored_output / "release/streaming/metadata/manifest.json",
    ):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with closing(sqlite3.connect(stored_output / "cache/replies.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    for open_stored_data in (
        lambda: TableStore(stored_output).read("current"),
        lambda: ReplyCache(stored_output / "cache"),
        lambda: project.localize_dataset("streaming"),
    ):
        with pytest.raises(UsageError, match="from a newer CueGate"):
            open_stored_data()
