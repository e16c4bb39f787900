import re
import resource
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from cuegate_assets.common.errors import CueGateError, UsageError
from cuegate_assets.datasets.multihop import drop_reasons as multihop
from cuegate_assets.datasets.multihop.questions.question_groups import get_used_fact_ids
from cuegate_assets.datasets.streaming import drop_reasons as streaming
from cuegate_assets.orchestration.metadata import build_asset_preview_metadata
from cuegate_assets.pipeline.freshness import FreshnessChecker
from cuegate_assets.reports.unmatched_decisions import describe_unmatched_review_decisions
from cuegate_assets.review.decisions import ReviewDecision, ReviewDecisions, append_review_decisions
from cuegate_assets_tests.support.execution import execute_stages
from cuegate_assets_tests.support.project import build_annotation_record as annotation


def test_concurrent_appends_preserve_all_decisions_and_manual_line(tmp_path):
    path, manual_line = tmp_path / "decisions.jsonl", b'\xef\xbb\xbf{"id": " typed ", "verdict": "wrong"}'
    path.write_bytes(manual_line)
    with ThreadPoolExecutor(8) as executor:
        list(
            executor.map(
                lambda n: append_review_decisions(
                    path, [ReviewDecision(id=str(n), verdict="wrong", about="x" * 9000 + str(n))]
                ),
                range(80),
            )
        )
    assert path.read_bytes().startswith(manual_line)
    assert all(map(ReviewDecisions(path, "multihop").is_marked_wrong, ["typed", *map(str, range(80))]))


def test_invalid_decision_error_names_line(tmp_path):
    (path := tmp_path / "decisions.jsonl").write_text(
        '{"id": "a", "verdict": "right"}\n{"id": "b", "verdict": "bad"}\n'
    )
    with pytest.raises(UsageError, match="line 2: verdict"):
        ReviewDecisions(path, "multihop")


def test_failed_append_leaves_the_file_unchanged(tmp_path):
    append_review_decisions(path := tmp_path / "decisions.jsonl", [ReviewDecision(id="a", verdict="wrong")])
    original, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(original) + 10, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            append_review_decisions(path, [ReviewDecision(id="b", verdict="wrong")])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == original


@pytest.mark.parametrize("row_fields", [{"cause": "fact", "video": "a.mp4"}, {}], ids=["format 2", "format 1"])
@pytest.mark.parametrize("correction", ["unmarked", "right"])
def test_undoing_a_fact_restores_the_row_that_it_rejected(tmp_path, row_fields, correction):
    path, shared_fields = (
        tmp_path / "decisions.jsonl",
        {"verdict": "wrong", "sampled": True, "time": "2027-01-01T00:00:00"},
    )
    append_review_decisions(
        path,
        [
            ReviewDecision(id="fact", kind="fact", **shared_fields),
            ReviewDecision(id="row", kind="row", **shared_fields, **row_fields),
            ReviewDecision(id="other", kind="row", **shared_fields),
        ],
    )
    assert ReviewDecisions(path, "multihop").is_marked_wrong("row")
    append_review_decisions(path, [ReviewDecision(id="fact", verdict=correction)])
    assert [ReviewDecisions(path, "multihop").get_verdict(id_) for id_ in ("row", "other")] == ["unmarked", "wrong"]


def test_rejection_during_a_run_prevents_the_release(project):
    project.with_annotation_records([annotation("a.mp4"), annotation("a.mp4", 4)])
    freshness = FreshnessChecker(project.graph)
    with pytest.raises(CueGateError, match="streaming_rejections changed after base_pool was built"):
        for stage in freshness.graph.stages.values():
            execute_stages(freshness, [stage])
            if stage.name == "cues":
                project.get_cli_output("reject", "qa.jsonl:1")
    assert not list(project.store.output.glob("release/**/*.parquet"))
    project.build_stages()
    assert pl.read_parquet(project.store.output / "release/streaming/data/current").height == 1


def test_only_decisions_that_match_nothing_are_reported(copy_of_built):
    project, hops = copy_of_built, copy_of_built.read_table("keepers")["hops"][0]
    ids = [project.read_table("keepers")["pair_id"][0], *(hop["fact_id"] for hop in hops)]
    ids += [project.read_table("base_pool")["sample_id"][1], project.read_table("cues")["cue_id"].drop_nulls()[0]]
    decisions = [ReviewDecision(id=id_, verdict="wrong") for id_ in (*ids, "train-mistyped", "dismissed")]
    append_review_decisions(
        project.settings.decisions, [*decisions, ReviewDecision(id="dismissed", verdict="unmarked")]
    )
    project.build_stages("keepers", "current")
    assert ": 1 (train-mistyped)" in describe_unmatched_review_decisions(project.graph, project.graph.datasets)


def test_rejected_fact_drops_its_questions_and_quota_is_refilled(copy_of_built, server):
    project, before = copy_of_built, copy_of_built.read_table("keepers")
    fact = next(hop["fact_id"] for hop in before["hops"][0] if hop["kind"] != "order")
    assert "The fact" in project.get_cli_output("reject", fact)
    assert (
        project.get_stale_stage_names() >= {"judge_verdicts", "multihop_release"}
        and "streaming_release" not in project.get_stale_stage_names()
    )
    project.build_stages()
    after = project.read_table("keepers")
    assert after.height == before.height
    assert not any(fact in get_used_fact_ids(row) for row in after.to_dicts())
    assert project.read_drop_counts("judge_verdicts")["rejected_by_reviewer"] > 0
    assert set(server.get_received_tasks()) <= {"solve", "guess_hop"}
    project.get_cli_output("reject", "--undo", fact)
    project.build_stages()
    assert project.read_table("keepers").equals(before)


def test_rejected_cue_is_removed_and_its_row_is_kept(copy_of_built):
    project = copy_of_built
    row = project.read_table("current").join(project.read_table("cues"), "sample_id").row(0, named=True)
    project.get_cli_output("reject", row["cue_id"])
    project.build_stages()
    assert project.read_table("current").filter(sample_id=row["sample_id"])["cue_available"].to_list() == [False]


def test_ambiguous_reject_records_nothing_and_right_verdict_rebuilds_only_release(copy_of_built):
    project = copy_of_built
    assert "matches 5 entries" in project.get_cli_output("reject", "qa.jsonl:1", "a.mp4")
    assert not project.settings.decisions.exists()
    append_review_decisions(project.settings.decisions, [ReviewDecision(id="any", verdict="right", dataset="multihop")])
    assert project.build_stages() == ["multihop_release"]


def test_building_release_also_builds_review_page(copy_of_built):
    project = copy_of_built
    project.get_cli_output("reject", "pot boiling")
    project.build_stages("streaming_release")
    assert '["rejected_by_reviewer", 1]' in (project.store.output / "review/streaming/data.js").read_text()
    (frame := next((project.store.output / "review/streaming/media").iterdir())).unlink()
    project.build_stages("streaming_review")
    assert frame.exists()


def test_every_reason_has_a_description():
    assert set(multihop.MultihopDropReason) <= multihop.REASON_DESCRIPTIONS.keys()
    assert {
        *streaming.StreamingDropReason,
        *streaming.QuestionIssue,
        *streaming.ExclusionReason,
        *streaming.CueStatus,
    } <= streaming.REASON_DESCRIPTIONS.keys()


def test_drop_counts_match_across_review_page_ui_card_and_tables(project, decoders, monkeypatch):
    project.with_both_datasets()
    benchmark = project.raw_settings["streaming"]["benchmarks"][0]
    project.raw_settings["streaming"]["benchmarks"].append(benchmark | {"name": "again"})  # two findings, and one row
    project.build_stages()
    graph, freshness = project.graph, FreshnessChecker(project.graph)
    monkeypatch.setattr("cuegate_assets.orchestration.metadata._render_bar_chart", dict)
    drop_tables = {"multihop": ["multihop_drops"], "streaming": ["streaming_drops", "exclusions"]}
    for dataset in graph.datasets:
        page_counts = dataset.load_review_index(graph.store).status_counts
        card = (project.store.output / "release" / dataset.name / "README.md").read_text().replace("\\", "")
        for name in drop_tables[dataset.name]:
            table_counts = dict(project.read_table(name)["reason"].value_counts().rows())
            assert (
                table_counts
                and table_counts == build_asset_preview_metadata(graph.stages[name], freshness, decoders)["reasons"]
            )
            for reason, count in table_counts.items():
                funnel_count = sum(map(int, re.findall(rf"[|,] {reason} (\d+)", card)))
                assert page_counts[reason] == count
                assert f"| {reason} | {count} |" in card if name == "exclusions" else funnel_count == count
        assert page_counts["train"] == project.read_table(dataset.training_table).height
    assert project.read_table("exclusions").filter(pl.col("reason") == "benchmark_overlap").height == 1


@pytest.mark.parametrize(
    ("query", "expected_first_line"),
    [
        ("qa.jsonl:1", "In the streaming release, in balanced, current, grpo, legacy: it passed every stage."),
        ("{folder}/qa.jsonl:4", "Not in the streaming release: unverifiable_format (The answer is not"),
        ("Is the POT boiling?", "In the streaming release, in balanced, current, grpo, legacy: it passed"),
        ("AB12C.mp4", "In the streaming release, in grpo, legacy, but left out of current as benchmark_overlap"),
        ("{folder}/clips/broken.mp4", "In the streaming release, in legacy, but left out of current as unreadable"),
        ("{folder}/stories/broken.mp4", "Not in the multihop release: unreadable"),
        ("story1.mp4", "In the multihop release, in train: 16 rows are kept, and the rest is left out as surplus"),
        ("{question}", "In the multihop release, in train: it passed every stage."),
        ("{surplus}", "Not in the multihop release: surplus (The question is sound"),
        ("nothing like it", "Error: Nothing in"),
    ],
)
def test_explain_first_line_states_release_status(built, query, expected_first_line):
    surplus = built.read_table("multihop_drops").filter(reason="surplus")["id"][0]
    query = query.format(
        folder=built.directory, question=built.read_table("keepers")["question_id"][1], surplus=surplus
    )
    assert built.get_cli_output("explain", query).startswith(expected_first_line)


def test_explain_distinguishes_duplicate_from_original_and_counts_blank_lines(project):
    project.with_annotation_records([annotation("a.mp4"), annotation("a.mp4")])
    (path := project.directory / "qa.jsonl").write_text(path.read_text().replace("\n", "\n\n", 1) + '{"video": 3}\n')
    project.build_stages()
    output = project.get_cli_output("explain", "qa.jsonl:3")
    assert output.startswith("Not in the streaming release: duplicate")
    assert "a copy of qa.jsonl, line 1" in output and "kept" not in output
    assert "malformed_record" in project.get_cli_output("explain", "qa.jsonl:4").splitlines()[0]
    project.get_cli_output("reject", "qa.jsonl:1")
    assert "has been marked wrong" in project.get_cli_output("explain", "qa.jsonl:1").splitlines()[0]
