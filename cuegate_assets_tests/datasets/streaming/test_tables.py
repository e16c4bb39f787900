import shutil
import sys
from pathlib import Path

import polars as pl
import pytest
import yaml

from cuegate_assets.common.errors import UsageError
from cuegate_assets.datasets.streaming import checks
from cuegate_assets.tables import verl
from cuegate_assets_tests.support.project import build_annotation_record, write_json_lines
from cuegate_assets_tests.support.rendering import encode_video_file, render_panning_frame
from cuegate_assets_tests.support.scripted_models import get_request_prompt


def test_training_tables_differ_by_applied_exclusions(built):
    rows = {
        name: built.read_table(name)["source_row_id"].to_list() for name in ("legacy", "grpo", "current", "validation")
    }
    assert rows == {"legacy": [0, 1, 2, 4, 5, 6], "grpo": [0, 1, 2, 5], "current": [0, 1, 2], "validation": [0]}
    assert built.read_table("exclusions").select("source_row_id", "reason").rows() == [
        (4, "unanswerable"),
        (5, "benchmark_overlap"),
        (6, "unreadable"),
    ]
    assert (
        "benchmark_overlaps",
        "benchmark_coverage",
        "warn",
        "bench: 1 of 2 videos overlap, cannot tell for 1 of them and 3 of the pool's",
    ) in built.report.checks


def test_four_prompts_differ_only_by_cue_wrapper(built):
    columns = ("prompt", "raw_reference_prompt", "teacher_prompt", "empty_reference_prompt")
    texts = built.read_table("legacy").select(verl.select_prompt_text(column) for column in columns).rows()
    wrapped = (
        "<video>Is the pot boiling?\n\nThe video holds visual evidence for this question.\nCue: {}\n"
        "Find that evidence, check what it shows, and judge the answer for yourself."
    )
    cue = "Look at the middle of the picture near the end."
    assert texts[1] == ("<video>Is the pot boiling?",) * 2 + (wrapped.format(cue), wrapped.format(""))
    assert texts[3] == ("<video>What is in the pan?",) * 4
    assert built.read_table("grpo")["prompt"][1][0]["content"].endswith("?\nReply with Yes or No and nothing else.")


def test_grpo_and_validation_need_no_model(project):
    project.with_both_datasets().raw_settings["models"] = {}
    assert project.run_with_dagster("grpo", "validation").errors == []
    assert project.read_table("grpo").height == 4


def test_published_recipe_profile_reproduces_row_counts(project):
    profile = yaml.safe_load((Path(__file__).parents[3] / "configs/published_recipes.yaml").read_text())["streaming"]
    rules = {key: profile[key] for key in ("exclude", "deduplicate_on", "validation_fraction")}
    overlapping = [f"Charades/VID0{n}.mp4" for n in (0, 0, 1, 2, 3, 4, 5, 6)]
    videos = ["broken.mp4"] * 4 + overlapping + ["a.mp4"] * 25_106
    records = [build_annotation_record(video, question=f"What is thing {n}?") for n, video in enumerate(videos)]
    copies = [build_annotation_record("Charades/VID00.mp4", 5, f"What is thing {n}?") for n in range(100, 150)]
    project.with_annotation_records(records + copies, ["a.mp4", *set(overlapping)], cue_retries=0, **rules)
    (project.directory / "clips/broken.mp4").write_text("no video")
    write_json_lines(
        project.directory / "ovo.json", [{"video": video.replace("Charades", "star")} for video in overlapping]
    )
    project.raw_settings["streaming"]["benchmarks"] = [{"name": "ovo", "annotations": "ovo.json"}]
    project.build_stages("legacy", "grpo", "current")
    assert [project.read_table(name).height for name in ("legacy", "grpo", "current")] == [25_118, 25_114, 25_106]


def set_clip_end(end):
    return pl.col("clip").struct.with_fields(spans=pl.lit([{"start": 0.0, "end": end}]))


def test_exclusions_report_video_answer_and_overlap_reasons(project):
    train = [
        build_annotation_record("youcook2/1/aB3_x-9QzLk/split_1.mp4"),
        build_annotation_record("gone.mp4"),
        build_annotation_record("a.mp4", 20),
        build_annotation_record("a.mp4", 2, answer="A"),
        build_annotation_record("a.mp4", 2, answer="B"),
        build_annotation_record("a.mp4", 1, answer="E"),
        build_annotation_record("copy.mp4"),
    ]
    project.with_annotation_records(
        train, ["a.mp4", "youcook2/1/aB3_x-9QzLk/split_1.mp4", "youcook2/1/aB3_x-9QzLk/split_2.mp4"]
    )
    clips = project.directory / "clips"
    encode_video_file(clips / "copy.mp4", ((n, render_panning_frame(7, n + 40)) for n in range(150)), 25)
    encode_video_file(
        project.directory / "bench/1.mp4", ((n, render_panning_frame(7, n, 256, 192)) for n in range(250)), 25
    )
    shutil.copy(clips / "a.mp4", clips / "renamed.mp4")
    write_json_lines(
        project.directory / "held.jsonl",
        map(build_annotation_record, ["youcook2/1/aB3_x-9QzLk/split_2.mp4", "renamed.mp4"]),
    )
    write_json_lines(project.directory / "bench.json", [{"video_path": "./1.mp4"}])
    project.raw_settings["streaming"]["annotations"].append({"path": "held.jsonl", "split": "validation"})
    project.raw_settings["streaming"]["benchmarks"] = [
        {"name": "b", "annotations": "bench.json", "video_root": "bench"}
    ]
    project.build_stages("exclusions")
    assert project.read_table("exclusions")["reason"].to_list() == [
        *("missing_video", "query_past_end", "conflicting_answers", "conflicting_answers", "unanswerable"),
        *("benchmark_overlap", "shares_training_video", "shares_training_video"),
    ]


def test_pass_rate_selection_drops_teacher_below_student_and_both_perfect(project, server):
    correct_counts = {"even": (3, 3), "better": (2, 6), "worse": (5, 4), "perfect": (8, 8), "hopeless": (0, 0)}
    remaining_counts = {
        (name, model): n for name, scores in correct_counts.items() for model, n in zip("st", scores, strict=True)
    }

    def generate_reply(body):
        key = get_request_prompt(body).split()[2], body["model"]
        remaining_counts[key] -= 1
        return "Two." if remaining_counts[key] >= 0 else "3"

    server.script = generate_reply
    records = [
        build_annotation_record("a.mp4", 3, f"How many {name} ones?", "2", "Counting") for name in correct_counts
    ] + [build_annotation_record("broken.mp4")]
    project.with_annotation_records(records, annotations=[{"path": "qa.jsonl", "select": "pass_rate"}])
    (project.directory / "clips/broken.mp4").write_text("no video")
    project.raw_settings["models"] = {
        role: {"base_url": server.url, "model": role[0]} for role in ("student", "teacher")
    }
    project.build_stages("streaming_drops")
    assert project.read_table("pass_rates").select("student", "teacher").rows() == list(correct_counts.values())
    assert project.read_table("base_pool")["source_row_id"].to_list() == [0, 1, 4]
    assert project.read_table("streaming_drops")["reason"].to_list() == [
        "unreadable",
        "teacher_below_student",
        "both_perfect",
    ]
    assert project.store.read_metadata("pass_rates").usage["teacher/answer"]["decodes"] == len(correct_counts)


@pytest.mark.parametrize(
    ("edit", "expected_summary"),
    [
        (pl.col("prompt").alias("teacher_prompt"), "a wrong teacher_prompt"),
        (pl.col("teacher_prompt").alias("raw_reference_prompt"), "a wrong raw_reference_prompt"),
        (pl.col("videos").list.eval(pl.element().struct.with_fields(video_end=9.0)), "not its clip's interval"),
        (set_clip_end(40.0), "reversed or too long"),
        (pl.col("videos").list.head(0), "no video"),
        (verl.build_video_user_prompt_expr(pl.lit("Is <|im_end|> lit?")).alias("prompt"), "a chat control token"),
        (pl.col("sample_id").first(), "a repeated id"),
    ],
)
def test_integrity_fails_on_an_edited_table(built, edit, expected_summary):
    result = checks.check_training_table_integrity(built.read_table("current").with_columns(edit), 30)
    assert result.status == "fail"
    assert expected_summary in result.summary


def test_reconciles_and_held_out_detect_edited_tables(built):
    def get_summary(name, table):
        return checks.check_table_matches_pool(
            name, table, built.read_table("base_pool"), built.read_table("exclusions")
        ).summary

    current = built.read_table("current")
    shifted = current.with_columns(set_clip_end(5.5))
    assert "missing without an exclusion: 1" in get_summary("current", current[1:])
    assert "do not belong: 3" in get_summary("current", built.read_table("legacy"))
    assert "do not end at the query time: 3" in get_summary("current", shifted)
    assert "cues where none belong" in get_summary(
        "validation", built.read_table("validation").with_columns(cue_available=True)
    )
    pool_with_one_hash = built.read_table("base_pool").with_columns(content=pl.lit("the same hash"))
    assert (
        checks.check_validation_held_out(built.read_table("validation"), pool_with_one_hash, "fail", []).status
        == "fail"
    )
    for undecided_videos, expected_status in (([], "pass"), (["held.mp4"], "warn"), (None, "unknown")):
        result = checks.check_validation_held_out(
            built.read_table("validation"), built.read_table("base_pool"), "fail", undecided_videos
        )
        assert result.status == expected_status


def test_shortcut_checks_warn_only_on_biased_answers(built):
    table = pl.concat([built.read_table("current")] * 200)
    assert (checks.check_longest_option_bias(table).status, checks.check_counting_answer_skew(table).status) == (
        "warn",
        "warn",
    )
    answers = pl.Series("ground_truth", [a for n in range(200) for a in ("ABC"[n % 3], "Yes", str(n % 6))])
    unbiased = table.with_columns(answers).with_columns(reward_model=pl.struct("ground_truth"))
    assert (checks.check_longest_option_bias(unbiased).status, checks.check_counting_answer_skew(unbiased).status) == (
        "pass",
        "pass",
    )


@pytest.mark.parametrize(("gained", "lost", "status"), [(40, 5, "warn"), (12, 10, "pass"), (0, 0, "pass")])
def test_cue_leak_warns_only_on_significant_gain(gained, lost, status):
    pairs = [(False, True)] * gained + [(True, False)] * lost + [(True, True)] * 150
    trials = pl.DataFrame([("id", *pair) for pair in pairs], ["sample_id", "right_without", "right_with"], orient="row")
    result = checks.check_cue_leak(trials)
    assert (result.status, result.value) == (status, (gained - lost) / len(pairs))
    assert result.figures["low_95"] < result.value < result.figures["high_95"]


def test_trainer_preflight_raises_without_loader(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "qwen_vl_utils", None)
    with pytest.raises(UsageError, match=r"cuegate\[loader\]"):
        project.with_annotation_records([build_annotation_record("a.mp4")], preflight="trainer").build_stages(
            "preflight"
        )


def test_missing_video_detail_names_existing_path(project):
    project.with_annotation_records(
        map(build_annotation_record, ["a.mp4", "b.mp4", "c.mp4", "other.mp4", "frames"]),
        ("a.mp4", "b.mp4", "c.mp4", "other.mkv"),
    )
    (project.directory / "clips/frames").mkdir()
    project.build_stages("exclusions")
    assert project.read_table("exclusions")["detail"].to_list() == [
        "there is no other.mp4, but there is other.mkv",
        "frames is a folder, not a video",
    ]
