"""Each check that the graph declares warns or fails on a stored table with the corresponding injected fault."""

import shutil

import polars as pl
import pytest

from cuegate_assets.datasets.multihop.questions.composition import compute_answer_from_hops
from cuegate_assets.datasets.registry import build_stage_graph
from cuegate_assets.pipeline.freshness import FreshnessChecker
from cuegate_assets.pipeline.gates import check_stage_up_to_date, evaluate_check, list_stage_checks
from cuegate_assets.settings import DEMO_CONFIG, load_settings
from cuegate_assets.tables.outcome import Outcome
from cuegate_assets.tables.verl import build_verl_reward_spec_expr, build_video_user_prompt_expr
from cuegate_assets_tests.support.execution import replace_table

DEMO_GRAPH = build_stage_graph(load_settings(DEMO_CONFIG).model_copy(update={"training": None}))
CHECKS = [(stage.name, check.name) for stage in DEMO_GRAPH.stages.values() for check in list_stage_checks(stage)]


def rewrite_table(graph, name, transform, lost_row_count=0):
    """Replace table `name` by `transform` of it, with matching metadata, as a faulty stage would."""
    metadata, rows = graph.store.read_metadata(name), transform(graph.store.read(name))
    replace_table(
        graph.store, graph.stages[name].table, Outcome(rows.height + lost_row_count, rows, notes=metadata.notes)
    )


def repeat_rows(rows):
    return pl.concat([rows] * 150)


def create_table_fault(transform, table=None):
    return lambda graph, name: rewrite_table(graph, table or name, transform)


def force_then_branches(keepers):
    rows = keepers.to_dicts()
    for row in rows:
        row["hops"] = [hop | {"holds": True} for hop in row["hops"]]
        row["reward_model"]["ground_truth"] = str(compute_answer_from_hops(row["expression"], row["hops"]))
    return repeat_rows(pl.DataFrame(rows, keepers.schema))


def mark_all_guessed(trials):
    ids = pl.concat_list(pl.int_range(pl.len()).cast(pl.String))
    return repeat_rows(trials).with_columns(fact_ids=ids, hops_right=pl.lit([True]))


def mix_captioner_models(captions):
    return captions.with_columns(pl.col("_caption_meta").struct.with_fields(model="video_id"))


def use_training_video(validation):
    return validation.with_columns(pl.col("clip").struct.with_fields(source=pl.lit("a.mp4")))


def write_email_to_readme(graph, name):
    (graph.stages[name].output_directory / "README.md").write_text("Write to jo@example.org")


def delete_output_file(graph, name):
    (graph.stages[name].output_directory / graph.store.read(name)["path"][-1]).unlink()


FAULT_INJECTORS = {
    "schema": lambda graph, name: graph.store.get_table_path(name).write_bytes(b"edited"),
    "funnel": lambda graph, name: rewrite_table(graph, name, lambda rows: rows, lost_row_count=1),
    "files": delete_output_file,
    "privacy": write_email_to_readme,
    "mixed_oracle": create_table_fault(mix_captioner_models),
    "then_rate": create_table_fault(force_then_branches),
    "blind_solver_rate": create_table_fault(force_then_branches),
    "answer_diversity": create_table_fault(lambda rows: repeat_rows(rows.head(1))),
    "text_only_rate": create_table_fault(mark_all_guessed, "blind_trials"),
    "integrity": create_table_fault(
        lambda rows: rows.with_columns(reward_model=build_verl_reward_spec_expr(pl.lit("999999")))
    ),
    "reconciles": create_table_fault(lambda rows: rows.tail(-1)),
    "held_out": create_table_fault(use_training_video),
    "cue_coverage": create_table_fault(
        lambda cues: cues.with_columns(cue_text=None, rejections=pl.lit([{"cue": "Look", "reason": "judged_a_leak"}]))
    ),
    "cue_leak": create_table_fault(
        lambda rows: repeat_rows(rows).with_columns(right_with=True, right_without=False), "cue_trials"
    ),
    "cue_gain": create_table_fault(
        lambda rows: repeat_rows(rows).with_columns(right_with=False, right_without=True), "teacher_trials"
    ),
    "longest_option": create_table_fault(repeat_rows),
    "answer_skew": create_table_fault(repeat_rows),
    "text_shortcut": create_table_fault(
        lambda rows: repeat_rows(rows).with_columns(sample_id=pl.int_range(pl.len()).cast(pl.String))
    ),
    "count_skew": create_table_fault(repeat_rows),
    "missing_options": create_table_fault(
        lambda rows: rows.with_columns(prompt=build_video_user_prompt_expr(pl.lit("Which?")))
    ),
    "benchmark_coverage": lambda graph, name: None,  # the project's benchmark has a video whose overlap is undetermined
}


@pytest.fixture
def graph(built, tmp_path):
    for directory in ("tables", "release", "review"):
        shutil.copytree(built.store.output / directory, tmp_path / directory)
    return build_stage_graph(built.settings.model_copy(update={"output": tmp_path}))


def get_check_status(graph, table, name):
    stage = graph.stages[table]
    (check,) = (check for check in list_stage_checks(stage) if check.name == name)
    result = evaluate_check(check, stage, FreshnessChecker(graph))
    assert "cannot be read" not in result.summary
    return result.status


@pytest.mark.parametrize(("table", "name"), CHECKS)
def test_check_detects_injected_fault(graph, table, name):
    assert get_check_status(graph, table, name) in ("pass", "unknown") or name == "benchmark_coverage"
    FAULT_INJECTORS[name](graph, table)
    assert get_check_status(graph, table, name) in ("warn", "fail")


def test_up_to_date_check_reports_deleted_ancestor(graph):
    assert check_stage_up_to_date(graph.stages["keepers"], FreshnessChecker(graph)).status == "pass"
    graph.store.get_table_path("facts").unlink()
    assert check_stage_up_to_date(graph.stages["keepers"], FreshnessChecker(graph)).offenders[0] == "facts"


def test_files_check_fails_when_legacy_overwrites_current(graph):
    data = graph.stages["streaming_release"].output_directory / "data"
    shutil.copytree(data / "legacy", data / "current", dirs_exist_ok=True)
    assert get_check_status(graph, "streaming_release", "files") == "fail"


def test_integrity_check_compares_prompts_regardless_of_ids(graph):
    rewrite_table(
        graph, "current", lambda rows: rows.with_columns(sample_id=pl.col("sample_id") + "x", teacher_prompt="prompt")
    )
    assert get_check_status(graph, "current", "integrity") == "fail"


@pytest.mark.parametrize(
    ("table", "name"), [check for check in CHECKS if check[1] not in ("schema", "funnel", "files")]
)
def test_check_does_not_pass_on_empty_table(graph, table, name):
    if name not in ("privacy", "benchmark_coverage"):
        rewrite_table(graph, table, lambda rows: rows.clear())
    else:
        shutil.rmtree(graph.store.output / "tables")
    assert get_check_status(graph, table, name) != "pass"


def test_files_check_fails_on_deleted_training_table(project):
    project.with_stories(1).raw_settings["training"] = {}
    project.build_stages()
    assert get_check_status(project.graph, "multihop_training", "files") == "pass"
    (project.store.output / "training/multihop/multihop_train.parquet").unlink()
    assert get_check_status(project.graph, "multihop_training", "files") == "fail"
