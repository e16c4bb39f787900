"""Specific scenarios in which a stale, incorrect or lost row could go undetected."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from cuegate_assets.common.errors import CueGateError, UsageError
from cuegate_assets.contamination.declarations import declare_uncomparable_videos_check
from cuegate_assets.datasets.multihop.stages import keepers
from cuegate_assets.pipeline.freshness import FreshnessChecker
from cuegate_assets.pipeline.gates import evaluate_check
from cuegate_assets.planning.plan import estimate_run_cost
from cuegate_assets.stages import Outcome, Source, Stage, Table
from cuegate_assets.tables.outcome import DROPS
from cuegate_assets.video import listing
from cuegate_assets_tests.support.execution import execute_stages
from cuegate_assets_tests.support.project import SyntheticProject, build_annotation_record
from cuegate_assets_tests.support.rendering import write_numbered_video
from cuegate_assets_tests.support.scripted_models import identify_task
from cuegate_assets_tests.support.stories import render_story


def test_release_only_run_fails_and_names_stale_ancestors(copy_of_built):
    project, before = copy_of_built, copy_of_built.read_data_files()
    (project.directory / "bench.json").write_text('[{"video": "star/OTHER.mp4"}]')
    project.raw_settings["streaming"]["cue_retries"] = 1
    expected_message = (
        "benchmark_overlaps: benchmark_files changed; cues: its settings.*streaming job.*run streaming_release"
    )
    with pytest.raises(CueGateError, match=expected_message):
        project.build_stages("streaming_release", only=True)
    assert project.read_data_files() == before


def test_new_video_makes_descendants_stale_until_built(copy_of_built):
    project = copy_of_built
    render_story(project.directory / "stories/new.mp4", 5)
    multihop = {stage.name for stage in project.graph.datasets[0].stages}
    assert (
        project.get_stale_stage_names()
        == multihop
        == {plan.name for plan in estimate_run_cost(project.graph).stages if not plan.is_up_to_date}
    )
    project.build_stages("captions_1080p")
    assert project.get_stale_stage_names() == multihop - {"videos", "captions_1080p"}


def test_videos_swapped_after_inventory_do_not_poison_cache(project, server):
    project.with_stories(2).build_stages("videos")
    first_path, second_path, temp_path = (
        project.directory / name for name in ("stories/story0.mp4", "stories/story1.mp4", "spare")
    )

    def swap_videos():
        for old, new in ((first_path, temp_path), (second_path, first_path), (temp_path, second_path)):
            old.rename(new)

    freshness = FreshnessChecker(project.graph)
    freshness.find_stale_stages(freshness.graph.stages["videos"])  # a run lists its sources once, at its start
    swap_videos()
    with pytest.raises(CueGateError, match="modified after it was listed"):
        execute_stages(freshness, [freshness.graph.stages["captions_1080p"]])
    assert server.received_requests == []
    swap_videos()
    project.build_stages("captions_1080p")
    assert project.read_table("captions_1080p").height == 12


def test_partially_copied_video_is_reread_when_complete(project):
    project.with_annotation_records(
        [build_annotation_record("a.mp4"), build_annotation_record("b.mp4")], ("a.mp4", "b.mp4")
    )
    full_content = (project.directory / "clips/b.mp4").read_bytes()
    project.build_stages("base_pool")
    (project.directory / "clips/b.mp4").write_bytes(full_content[:100])
    project.build_stages("preflight")
    (project.directory / "clips/b.mp4").write_bytes(full_content)
    project.build_stages("preflight")
    assert project.read_table("preflight")["verdict"].to_list() == ["ok", "ok"]


@pytest.mark.parametrize("name", ["late.bin", ".hidden/late.mp4"])
def test_added_missing_video_is_detected_regardless_of_name(project, name):
    project.with_annotation_records([build_annotation_record("a.mp4"), build_annotation_record(name)]).build_stages(
        "grpo"
    )
    (project.directory / "clips/.hidden").mkdir()
    write_numbered_video(project.directory / "new.mp4", range(60), fps=10, seed=3)
    (project.directory / "new.mp4").rename(project.directory / "clips" / name)
    project.build_stages("grpo")
    assert project.read_table("grpo").height == 2


def test_reused_captions_report_failed_segment_as_drop(project, server):
    def is_second_segment(body):
        return identify_task(body) == "caption" and 3000 <= body["media_io_kwargs"]["video"]["frames_indices"][0] < 6000

    server.inject_fault = lambda body: "too_long" if is_second_segment(body) else None
    project.with_stories(1).build_stages("multihop_release")
    first = project.read_table("captions_1080p")
    released = shutil.copy(project.store.output / "release/multihop/captions/captions_1080p.jsonl", project.directory)
    project.raw_settings["multihop"]["captions"] = released
    project.build_stages("captions_1080p")
    assert project.read_drop_counts("captions_1080p") == {"no_caption": 1}
    assert project.read_table("captions_1080p").equals(first)


def test_id_changes_if_and_only_if_row_changes(copy_of_built):
    def read_rows_by_id(table, column):
        return {
            row.pop(column): row
            for row in copy_of_built.read_table(table).drop("origin", "prior", strict=False).to_dicts()
        }

    tables = {"facts": "fact_id", "candidates": "question_id"}
    before = {table: read_rows_by_id(table, column) for table, column in tables.items()}
    copy_of_built.raw_settings["multihop"]["facts_per_segment"] = 5
    copy_of_built.build_stages("candidates")
    for table, column in tables.items():
        old, new = before[table], read_rows_by_id(table, column)
        assert new.keys() - old.keys()
        assert {id_ for id_, row in new.items() if row in old.values()} == new.keys() & old.keys()
    assert before["facts"].keys() & read_rows_by_id("facts", "fact_id").keys()


def test_corrected_video_root_restores_rows_with_absolute_paths(project):
    project.with_annotation_records(
        [
            build_annotation_record("a.mp4"),
            build_annotation_record("a.mp4", 2),
            build_annotation_record(str(project.directory / "clips/a.mp4"), 4),
        ]
    )
    shutil.copytree(project.directory / "clips", project.directory / "copy")
    for video_root, expected_row_count in (("copy", 2), ("clips", 3)):
        project.raw_settings["streaming"]["video_root"] = video_root
        project.build_stages("base_pool")
        assert project.read_table("base_pool").height == expected_row_count


def test_check_ignores_measurement_by_different_model(copy_of_built):
    copy_of_built.raw_settings["models"]["blind_solver"] = copy_of_built.raw_settings["models"]["default"] | {
        "model": "stronger"
    }
    graph = copy_of_built.graph
    (check,) = (check for check in graph.stages["keepers"].checks if check.name == "text_only_rate")
    assert evaluate_check(check, graph.stages["keepers"], FreshnessChecker(graph)).summary.startswith("not measured")


@pytest.mark.parametrize(("videos", "expected_status"), [('[{"video": "star/AB12C.mp4"}]', "warn"), ("[]", "unknown")])
def test_coverage_check_does_not_pass_without_comparable_benchmark(project, videos, expected_status):
    project.with_annotation_records(
        [build_annotation_record("a.mp4")], benchmarks=[{"name": "bench", "annotations": "bench.json"}]
    )
    (project.directory / "bench.json").write_text(videos)
    project.build_stages("benchmark_overlaps")
    assert declare_uncomparable_videos_check("benchmark_overlaps").evaluate(project.store).status == expected_status


def test_source_version_changes_with_any_file_in_directory(tmp_path):
    source = Source("notes", "", [tmp_path])
    before = source.compute_version()
    (tmp_path / "notes.json").touch()
    assert source.compute_version() != before


def test_failed_step_stores_nothing(copy_of_built, monkeypatch):
    copy_of_built.raw_settings["multihop"]["validation_fraction"] = 1
    copy_of_built.build_stages("video_splits")
    before = copy_of_built.read_data_files()
    monkeypatch.setattr(keepers, "get_captioner_by_video", lambda _: 1 / 0)
    assert "keepers failed" in str(copy_of_built.run_with_dagster("keepers").errors[0])
    assert copy_of_built.read_data_files() == before


def test_truncated_reply_cache_recovers_readable_entries(copy_of_built, built, server):
    cache_path = copy_of_built.store.output / "cache/replies.sqlite"
    os.truncate(cache_path, cache_path.stat().st_size * 3 // 4)
    shutil.rmtree(copy_of_built.store.output / "tables")
    copy_of_built.build_stages()
    assert copy_of_built.read_data_files() == built.read_data_files()
    assert 0 < len(server.received_requests) < len(built.server.received_requests) / 2
    assert list(cache_path.parent.glob("replies.damaged-*"))


def test_corrupt_reply_cache_is_reported_then_recovered(copy_of_built, built):
    cache_path = copy_of_built.store.output / "cache/replies.sqlite"
    with cache_path.open("r+b") as file:
        file.seek(8 * 4096)
        file.write(b"\xff" * 4 * 4096)
    shutil.rmtree(copy_of_built.store.output / "tables")
    with pytest.raises(CueGateError, match=r"replies\.sqlite is damaged"):
        copy_of_built.build_stages()
    copy_of_built.build_stages()
    assert copy_of_built.read_data_files() == built.read_data_files()


def test_truncated_metadata_is_reported_and_rebuilt(copy_of_built):
    os.truncate(copy_of_built.store.output / "tables/records/facts.json", 50)
    with pytest.raises(CueGateError, match=r"facts\.json is damaged"):
        copy_of_built.read_table("facts")
    assert copy_of_built.build_stages() == ["facts"]


def test_unreadable_directory_and_non_utf8_name_are_reported_as_drops(project, monkeypatch):
    project.with_stories(1)
    (project.directory / "stories/lost+found").mkdir()
    (project.directory / "stories" / os.fsdecode(b"caf\xe9.mp4")).write_text("x")
    scandir = os.scandir

    def scandir_without_root(path):
        if str(path).endswith("lost+found"):
            raise PermissionError
        return scandir(path)

    monkeypatch.setattr(listing.os, "scandir", scandir_without_root)
    project.build_stages("videos")
    details = project.store.read_drops("videos")["detail"].to_list()
    assert details == [r"caf\udce9.mp4: rename it, in UTF-8", "lost+found/: it cannot be opened"]


def test_concurrent_builds_share_reply_cache(tmp_path, server):
    projects = [SyntheticProject(tmp_path / name, server.url).with_stories(1) for name in ("one", "other", "third")]
    for project in projects:
        project.raw_settings["cache"] = "../cache"
    with ThreadPoolExecutor() as executor:
        list(executor.map(lambda project: project.build_stages("facts"), projects[:2]))
    server.received_requests = []
    projects[2].build_stages("facts")
    assert server.received_requests == []
    assert projects[0].read_data_files() == projects[1].read_data_files() == projects[2].read_data_files()


def takes_a_default(videos, limit=3):
    return Outcome.made(videos)


def test_stage_rejects_undeclared_function_parameter():
    with pytest.raises(UsageError, match=r"declares \['videos'\], but takes_a_default takes \['limit', 'videos'\]"):
        Stage(Table("mine", DROPS.row_type, ""), takes_a_default, inputs=["videos"])
