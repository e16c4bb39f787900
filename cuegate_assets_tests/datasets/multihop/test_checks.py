"""Each multi-hop check, on an unbiased corpus and on a corpus with the defect that it detects."""

import polars as pl
import pytest

from cuegate_assets.common.hashing import create_rng
from cuegate_assets.datasets.multihop import checks
from cuegate_assets.datasets.multihop.questions.composition import compute_answer_from_hops
from cuegate_assets.datasets.multihop.schemas import CANDIDATES
from cuegate_assets.tables.verl import build_verl_reward_spec_expr, build_video_user_prompt_expr
from cuegate_assets_tests.datasets.multihop.test_candidates import SyntheticPassage


def build_keepers_table(rows):
    return CANDIDATES.build_frame(rows).with_columns(
        prompt=build_video_user_prompt_expr(pl.col("question")),
        videos=pl.concat_list(pl.struct(video=pl.lit("clips/c.mp4"), video_start=0.0, video_end=32.0)),
        reward_model=build_verl_reward_spec_expr(pl.col("answer").cast(pl.String)),
        split=pl.lit("train"),
    )


def build_corpus(mutate=lambda hop, generator: {}, size=600):
    """Return `size` questions without order hops. `mutate` returns the fields to override in each hop."""
    rows = [row for (row,) in SyntheticPassage().compose_questions(size, order_hops=0, routed=False)]
    for number, row in enumerate(rows):
        generator = create_rng("rig", number)
        row["hops"] = [hop | mutate(hop | {"index": index}, generator) for index, hop in enumerate(row["hops"])]
        row["question"] += "".join(hop["condition"] for hop in row["hops"])
        row |= {"question_id": f"v/q{number}", "answer": compute_answer_from_hops(row["expression"], row["hops"])}
    return build_keepers_table(rows)


def collect_check_failures(keepers):
    results = {
        "then_rate": checks.check_then_branch_rate(keepers),
        "blind_solver_rate": checks.check_blind_solver_rate(keepers),
        "integrity": checks.check_multihop_row_integrity(keepers),
        "answer_diversity": checks.check_answer_diversity(keepers),
    }
    return {name: result.summary for name, result in results.items() if result.status != "pass"}


def test_unbiased_corpus_passes_all_checks():
    assert collect_check_failures(build_corpus()) == {}


def test_blind_solver_rate_inconclusive_on_small_sample():
    assert "too few to tell" in checks.check_blind_solver_rate(build_corpus(size=8)).summary


def test_then_bias_fails_then_rate_and_blind_solver_rate():
    assert {"then_rate", "blind_solver_rate"} == collect_check_failures(
        build_corpus(lambda hop, generator: {"holds": generator.random() < 0.75})
    ).keys()


@pytest.mark.parametrize(
    ("mutate", "strategy"),
    [
        (
            lambda hop, generator: {"holds": (hop["then_value"] > hop["else_value"]) == (generator.random() < 0.75)},
            "taking each larger number",
        ),
        (
            lambda hop, generator: {} if hop["holds"] else {"condition": "it does not hold x"},
            "believing whatever is not negated",
        ),
        (lambda hop, generator: {"holds": hop["index"] % 2 == 0}, "always deciding yes, no, yes, no, yes"),
    ],
)
def test_blind_solver_rate_detects_shortcuts_that_pass_then_rate(mutate, strategy):
    failures = collect_check_failures(build_corpus(mutate))
    assert list(failures) == ["blind_solver_rate"]
    assert failures["blind_solver_rate"].startswith(f"the best is {strategy}:")


def test_integrity_fails_on_colliding_totals():
    failures = collect_check_failures(build_corpus(lambda hop, generator: {"then_value": 1, "else_value": 2}))
    assert "two paths with one total" in failures["integrity"]
    assert {"blind_solver_rate", "answer_diversity"} <= failures.keys()


def test_integrity_reports_id_of_wrong_answer():
    wrong_answer = pl.col("answer") + (pl.col("question_id") == "v/q7")
    result = checks.check_multihop_row_integrity(
        build_corpus().with_columns(
            wrong_answer, reward_model=build_verl_reward_spec_expr(wrong_answer.cast(pl.String))
        )
    )
    assert (result.status, result.offenders) == ("fail", ["v/q7"])


def test_integrity_fails_on_video_in_both_splits():
    keepers = build_corpus(size=2).with_columns(split=pl.Series(["train", "validation"]))
    assert "both splits" in checks.check_multihop_row_integrity(keepers).summary


def test_pairs_pass_and_count_once_in_sample_size():
    keepers = build_keepers_table(row for rows in SyntheticPassage().compose_questions(300) for row in rows)
    assert collect_check_failures(keepers) == {}
    assert checks.check_blind_solver_rate(keepers).figures["n"] == 300


def flip_fact_hop(source, edit):
    hop = next(hop for hop in edit["hops"] if hop["kind"] != "order")
    hop["holds"] = not hop["holds"]


@pytest.mark.parametrize(
    ("mutate", "expected_message"),
    [
        (lambda source, edit: edit.update(hops=source["hops"], clip=source["clip"]), "a pair with one answer"),
        (lambda source, edit: edit["clip"]["spans"].append({"start": 0, "end": 4}), "a pair with different frames"),
        (lambda source, edit: edit["clip"].update(source="other.mp4"), "a pair with different frames"),
        (
            lambda source, edit: edit["clip"]["spans"].sort(key=lambda span: span["start"]),
            "order hop that its clip contradicts",
        ),
        (flip_fact_hop, "a hop that its edit contradicts"),
        (lambda source, edit: edit.update(pair_id="another"), "without one source row and one edit row"),
        (lambda source, edit: edit.update(question=edit["question"] + " Edited."), "a pair with two texts"),
    ],
)
def test_integrity_fails_on_inconsistent_pair(mutate, expected_message):
    ((source, edit),) = SyntheticPassage().compose_questions(1)
    mutate(source, edit)
    edit["answer"] = compute_answer_from_hops(edit["expression"], edit["hops"])
    result = checks.check_multihop_row_integrity(build_keepers_table([source, edit]))
    assert (result.status, expected_message in result.summary) == ("fail", True), result.summary


@pytest.mark.parametrize(
    ("model", "sizes", "setup_count"),
    [
        (pl.lit("one"), [(1920, 1080), (3840, 2160)], 1),
        (pl.lit("one"), [(1920, 800), (1080, 1920)], 1),
        (pl.lit("one"), [(1920, 1080), (1280, 720)], 2),
        (pl.col("video_id"), [(1920, 1080), (1920, 1080)], 2),
    ],
)
def test_mixed_oracle_counts_captioner_and_resolution_setups(built, model, sizes, setup_count):
    captions = built.read_table("captions_1080p").with_columns(pl.col("_caption_meta").struct.with_fields(model=model))
    widths, heights = map(pl.Series, zip(*sizes, strict=True))
    result = checks.check_for_mixed_caption_setups(
        captions, built.read_table("videos").with_columns(width=widths, height=heights)
    )
    assert (result.status, result.value) == ("warn" if setup_count > 1 else "pass", setup_count)


@pytest.mark.parametrize(("correct_per_ten", "status"), [(5, "pass"), (7, "warn")])
def test_text_only_rate_warns_above_threshold(correct_per_ten, status):
    trials = pl.DataFrame(
        {
            "fact_ids": [[str(index)] for index in range(400)],
            "hops_right": [[index % 10 < correct_per_ten] for index in range(400)],
        }
    )
    assert checks.check_text_only_hop_accuracy(trials).status == status
