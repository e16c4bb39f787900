import itertools
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.datasets.multihop import workload
from cuegate_assets.datasets.registry import Settings
from cuegate_assets.pipeline.pilot import assign_size_stratified_ranks
from cuegate_assets.planning.plan import estimate_run_cost
from cuegate_assets_tests.support.project import build_annotation_record
from cuegate_assets_tests.support.stories import render_story


def run_plan_json(project):
    return json.loads(project.get_cli_output("plan", "--json"))


def build_and_measure_usage(project, server):
    """Build all stages, and return the request and token counts that `server` recorded."""
    previous_count = len(server.received_requests)
    usage = [counts for name in project.build_stages() for counts in project.store.read_metadata(name).usage.values()]
    tokens = {name: sum(counts.get(name, 0) for counts in usage) for name in ("prompt_tokens", "output_tokens")}
    return {"requests": len(server.received_requests) - previous_count, **tokens}


def test_pilot_writes_no_release_and_full_build_reuses_its_replies(project, server):
    names = [f"{number}.mp4" for number in range(6)]
    project.with_stories(4, blind_sample=20).with_annotation_records(
        [build_annotation_record(name) for name in names], names, blind_sample=3
    )
    project.raw_settings["training"] = {}
    assert (
        "Spent by" in (output := project.get_cli_output("run", "--sample", "2")) and "A pilot has no release" in output
    )
    pilot = project.store.output / "pilot"
    assert not (
        project.store.read_all_metadata()
        or list(project.store.output.rglob("release"))
        or (pilot / "training").exists()
    )
    assert "since none has been written" in project.get_cli_output("explain", "cook").splitlines()[0]
    pilot_requests = set(map(compute_digest, server.received_requests))
    project.build_stages()
    assert len(set(map(compute_digest, server.received_requests))) == len(server.received_requests)
    shutil.rmtree(project.store.output)
    server.received_requests.clear()
    project.build_stages()
    assert pilot_requests < set(map(compute_digest, server.received_requests))


def test_plan_scales_pilot_usage_and_gives_upper_bound_after_prompt_edit(project, server):
    project.with_stories(0)
    for story in range(10):
        render_story(project.directory / f"stories/story{story}.mp4", story, scenes=(3, 6, 12)[story % 3])
    project.raw_settings["models"]["default"]["price"] = {"prompt": 2, "output": 10}
    plan = run_plan_json(project)
    assert plan["requests"] > 0 and "cuegate run --sample" in project.get_cli_output("plan")
    assert [plan[key] for key in ("prompt_tokens", "output_tokens", "hours", "money")] == [None] * 4
    project.build_pilot(3)
    plan = run_plan_json(project)
    assert plan["hours"] > 0 and not plan["is_upper_bound"]
    assert plan["money"] == pytest.approx((2 * plan["prompt_tokens"] + 10 * plan["output_tokens"]) / 1e6, rel=0.01)
    for name, actual in build_and_measure_usage(project, server).items():
        assert plan[name] == pytest.approx(actual, rel=0.2)
    assert run_plan_json(project)["requests"] == 0

    (prompt_directory := project.directory / "prompts/captioner").mkdir(parents=True)
    (prompt_directory / "caption.txt").write_text(
        (Settings.built_in_prompts[0] / "captioner/caption.txt").read_text() + "More."
    )
    project.raw_settings["prompts"], server.script.caption_error_rate = "prompts", 0.5
    project.build_stages("captions_1080p")  # from here on, only the tables' input shows that the prompt was edited
    plan = run_plan_json(project)
    assert plan["is_upper_bound"] and "up to" in project.get_cli_output("plan")
    for name, actual in build_and_measure_usage(project, server).items():
        assert plan[name] >= 0.8 * actual > 0


def test_plan_counts_captions_from_durations_and_reports_dropped_videos(project):
    project.with_stories(0, min_resolution=64)
    render_story(project.directory / "stories/long.mp4", 0, scenes=30)
    render_story(project.directory / "stories/small.mp4", 1, size=(32, 32))
    (project.directory / "stories/broken.mp4").write_text("no video")
    plan = run_plan_json(project)
    assert plan["roles"]["captioner"]["requests"] == 9  # 90 s, until its cuts are known
    assert "3 videos, of which the settings drop 2" in plan["input"]["multihop"]
    project.build_stages("videos")
    assert run_plan_json(project)["roles"]["captioner"]["requests"] == 30


def test_plan_counts_replaced_video_as_uncached(project):
    project.with_stories(2).build_stages()
    (project.directory / "stories/story0.mp4").unlink()
    render_story(project.directory / "stories/new.mp4", 7)
    project.build_stages("videos")
    assert run_plan_json(project)["roles"]["captioner"]["requests"] == 6


def test_plan_counts_renamed_videos_as_cached(project):
    project.with_stories(2).build_stages()
    (project.directory / "stories/story0.mp4").rename(project.directory / "stories/renamed.mp4")
    render_story(project.directory / "stories/new.mp4", 7)
    assert run_plan_json(project)["roles"]["captioner"]["requests"] == 6


@given(st.lists(st.integers(0, 10**9), max_size=70), st.integers(1, 70))
def test_pilot_sample_is_evenly_spread_over_file_sizes(sizes, sample_size):
    draws = assign_size_stratified_ranks({str(rank): 70 * size + rank for rank, size in enumerate(sorted(sizes))})
    ranks_in_draw_order = [int(name) for name in sorted(draws, key=draws.get)]
    assert sorted(ranks_in_draw_order) == list(range(len(sizes)))
    gaps = [
        later - earlier
        for earlier, later in itertools.pairwise([0, *sorted(ranks_in_draw_order[:sample_size]), len(sizes)])
    ]
    assert max(gaps) <= 2 * len(sizes) / sample_size + 1


def test_plan_and_explain_succeed_with_any_table_corrupted(copy_of_built):
    for path in sorted((copy_of_built.store.output / "tables").rglob("*.parquet")):
        original_bytes = path.read_bytes()
        path.write_bytes(b"")
        stale = {stage.name for stage in estimate_run_cost(copy_of_built.graph, []).stages if not stage.is_up_to_date}
        assert path.stem in stale
        assert "in the multihop release" in copy_of_built.get_cli_output("explain", "story0.mp4").lower()
        path.write_bytes(original_bytes)


def test_segment_estimate_uses_cut_rate_of_similar_durations():
    known_sizes = [
        workload._VideoWorkloadStats(100, 9, segment_count=3),
        workload._VideoWorkloadStats(900, 1200, segment_count=150),
    ]
    rates = workload._compute_segment_rates_by_duration(known_sizes)
    assert [workload._estimate_segment_count(duration_s, rates) for duration_s in (12, 800)] == [4, 100]
    assert workload._estimate_segment_count(25, {}) == 3
