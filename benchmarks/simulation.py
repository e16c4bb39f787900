"""Simulate the multi-hop graph on hard synthetic stories with known ground truth, using error-prone scripted models."""

import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import av
import click
import polars as pl

from cuegate_assets.common.hashing import create_rng, is_in_hash_based_sample
from cuegate_assets.datasets.multihop import checks
from cuegate_assets.datasets.multihop.facts.fact_twins import format_true_or_false_condition
from cuegate_assets.tables.proportions import BinomialProportion
from cuegate_assets_tests.support import stories
from cuegate_assets_tests.support.project import SyntheticProject
from cuegate_assets_tests.support.scripted_models import ScriptedModels, estimate_story_rank, estimate_value_weight
from cuegate_assets_tests.support.server import ScriptedModelServer
from cuegate_assets_tests.support.stories import (
    FIRST_HARD_STORY_ID,
    SCENE_NAME_PATTERN,
    compute_question_total,
    evaluate_condition,
    get_story_scenes,
)

TableRow = dict[str, Any]
_HELD_OUT_MODEL = "a model that took no part"


def compute_success_rate(outcomes: Any) -> BinomialProportion:
    counts = Counter(map(bool, outcomes))
    return BinomialProportion(counts[True], counts.total())


def report_prior_accuracy(video_count: int) -> None:
    """Print how often a model without the video guesses an order or a value correctly, before any filtering."""
    orders, values = [], []
    for story_id in range(FIRST_HARD_STORY_ID, FIRST_HARD_STORY_ID + video_count):
        scenes = get_story_scenes(story_id)
        for first, second in itertools.combinations(dict.fromkeys(scene_truth["subject"] for scene_truth in scenes), 2):
            if evaluate_condition(f"{first} before {second}", scenes):
                orders.append(
                    estimate_story_rank(_HELD_OUT_MODEL, first) < estimate_story_rank(_HELD_OUT_MODEL, second)
                )
        for scene_truth, (kind, template) in itertools.product(scenes, stories.STATEMENT_TEMPLATES.items()):
            statement = template.format(subject=scene_truth["subject"], value="___")
            false_value = create_rng("twin", story_id, statement).choice(
                [value for value in stories.VALUES_BY_KIND[kind] if value != scene_truth[kind]]
            )
            values.append(
                estimate_value_weight(_HELD_OUT_MODEL, statement, scene_truth[kind])
                > estimate_value_weight(_HELD_OUT_MODEL, statement, false_value)
            )
    print(
        f"The world: a blind model guesses an order {compute_success_rate(orders)}, "
        f"and a value {compute_success_rate(values)}"
    )


def report_fact_recall(project: SyntheticProject) -> None:
    """Print the fraction of true facts that pass the filters.

    A fact is true if its value holds in every scene of its passage that shows its subject.
    """
    passages = project.read_table("passages").join(project.read_table("videos").select("video_id", "video"), "video_id")
    scenes_by_passage = {row["passage_id"]: _get_passage_scenes(row) for row in passages.to_dicts()}
    passage_by_scene = dict(project.read_table("scenes").select("scene_id", "passage_id").iter_rows())
    facts = project.read_table("facts").to_dicts()
    kept_count = sum(
        bool(evaluate_condition(format_true_or_false_condition(fact, True), scenes_by_passage[fact["passage_id"]]))
        for fact in facts
    )
    dropped_counts: Counter[str] = Counter()
    for fact_id, _, reason, detail in project.store.read_drops("facts").iter_rows():
        if twins := re.match(r"(?:(.*): )?(.*)\[(\w+) \| .*?\]", detail):
            claim = f"{twins[2]}{twins[3]} in the scene with {twins[1] or twins[2]}"
            # Only an id derived from a scene's identifies the passage. Otherwise accept any passage of the video.
            source_passage = passage_by_scene.get(fact_id.rpartition("/")[0])
            passage_ids = (
                [source_passage]
                if source_passage
                else [passage_id for passage_id in scenes_by_passage if passage_id.startswith(fact_id.split("/")[0])]
            )
            dropped_counts[reason] += any(
                evaluate_condition(claim, scenes_by_passage[passage_id])
                for passage_id in passage_ids
                if SCENE_NAME_PATTERN.search(claim.split("scene with")[1])
            )
    true_fact_count = kept_count + dropped_counts.total()
    rule_drop_count = sum(count for reason, count in dropped_counts.items() if reason != "guessable")
    print(
        f"  good facts that survive the rules and the generator's check: "
        f"{BinomialProportion(true_fact_count - rule_drop_count, true_fact_count)}"
    )


def _get_passage_scenes(passage: TableRow) -> list[dict[str, str]]:
    story = int(Path(passage["video"]).stem.removeprefix("story"))
    ends = list(itertools.accumulate(shot.seconds for shot in stories.generate_hard_shots(story)))
    shots = zip(get_story_scenes(story), [0, *ends], ends, strict=False)
    return [scene for scene, start, end in shots if start < passage["end"] and end > passage["start"]]


def read_rendered_scenes(project: SyntheticProject) -> dict[str, list[dict[str, str]]]:
    """Return the scenes of each row's rendered clip in playback order, read from its barcodes, by sample id."""
    project.localize_dataset("multihop")
    rows = pl.read_parquet(project.directory / "local/multihop_train.parquet")
    scenes_by_clip: dict[str, list[dict[str, str]]] = {}
    for path in rows["videos"].list.first().struct.field("video").unique():
        with av.open(path) as clip:
            codes = (stories.read_scene_code(frame.to_ndarray(format="rgb24")) for frame in clip.decode(video=0))
            scenes_by_clip[path] = [stories.get_scene_truth(code) for code, _ in itertools.groupby(codes)]
    return {
        sample_id: scenes_by_clip[entries[0]["video"]]
        for sample_id, entries in rows.select("sample_id", "videos").iter_rows()
    }


def has_wrong_answer(row: TableRow, scenes: list[dict[str, str]]) -> bool:
    """Return whether the question of `row`, evaluated on `scenes`, has another total or an ambiguous condition."""
    truth_values = []
    total = compute_question_total(
        row["prompt"][0]["content"],
        lambda text: truth_values.append(evaluate_condition(text, scenes)) or truth_values[-1],
    )
    return None in truth_values or total != row["answer"]


def report_order_blind_accuracy(rows: list[TableRow], scenes_by_question: dict[str, list[dict[str, str]]]) -> None:
    """Print the accuracy of solvers that see every scene's content but must guess the order."""

    def is_solved(row: TableRow, guess_order: Callable[[TableRow, str], bool]) -> bool:
        scenes = scenes_by_question[row["question_id"]]

        def guess_condition(text: str) -> bool:
            return bool(evaluate_condition(text, scenes)) if stories.extract_details(text) else guess_order(row, text)

        return compute_question_total(row["prompt"][0]["content"], guess_condition) == row["answer"]

    def guess_randomly(row: TableRow, text: str) -> bool:
        return is_in_hash_based_sample(0.5, "coin", row["pair_id"], text)

    def guess_from_prior(_: TableRow, text: str) -> bool:
        first, second = (estimate_story_rank(_HELD_OUT_MODEL, name) for name in SCENE_NAME_PATTERN.findall(text))
        return first < second

    def guess_with_edit_hint(row: TableRow, text: str) -> bool:
        """For an edited row, invert one or both of the two order guesses, as edits do."""
        orders = [hop["condition"] for hop in row["hops"] if hop["kind"] == "order"]
        reversed_orders = create_rng("reverses", row["pair_id"]).choice([orders[:1], orders[1:], orders])
        return guess_from_prior(row, text) != (
            row["variant"] == "edit" and any(order in text for order in reversed_orders)
        )

    for label, guess in (
        ("by coin", guess_randomly),
        ("by story", guess_from_prior),
        ("also told of the edit", guess_with_edit_hint),
    ):
        print(f"  order-blind solver, {label}: {compute_success_rate(is_solved(row, guess) for row in rows)}")


def report_question_quality(project: SyntheticProject) -> None:
    keepers, scenes_by_question = project.read_table("keepers"), read_rendered_scenes(project)
    rows, passages = keepers.to_dicts(), project.store.read_metadata("passages")
    sources = [row for row in rows if row["variant"] == "source"]
    hops = [hop for row in rows for hop in row["hops"]]
    passage_count = passages.rows + sum(passages.drops.values())
    print(f"  {len(sources):,} questions, {len(rows):,} rows; {len(sources) / passage_count:.2f} questions a passage")
    print(
        f"  {len(sources) / keepers['passage_id'].n_unique():.2f} for each passage that has any, "
        f"of {passage_count:,} passages"
    )
    for check in (checks.check_then_branch_rate, checks.check_blind_solver_rate, checks.check_multihop_row_integrity):
        print(f"  {check.__name__.removeprefix('check_')}: {(result := check(keepers)).status}, {result.summary}")
    for variant in ("source", "edit"):
        error_rate = compute_success_rate(
            has_wrong_answer(row, scenes_by_question[row["question_id"]]) for row in rows if row["variant"] == variant
        )
        print(f"  wrong answers in {variant} rows, judged from the rendered clips: {error_rate}")
    two_order_rows = [row for row in rows if sum(hop["kind"] == "order" for hop in row["hops"]) == 2]
    print(f"  rows with two order hops: {BinomialProportion(len(two_order_rows), len(rows))}")
    routed_hop_counts = Counter(sum(bool(hop["routed_by"]) for hop in row["hops"]) for row in sources)
    print(f"  questions by their routed hops: {dict(sorted(routed_hop_counts.items()))}")
    print(f"  hops by kind: {dict(Counter(hop['kind'] for hop in hops).most_common())}")
    report_order_blind_accuracy(two_order_rows, scenes_by_question)
    agreements = (hop["holds"] == hop["other_holds"] for row in sources for hop in row["hops"] if hop["routed_by"])
    print(f"  the condition that a route did not pick agrees with its hop: {compute_success_rate(agreements)}")
    used_facts = (
        project.read_table("pixel_checks").filter(pl.col("fact_id").is_in([hop["fact_id"] for hop in hops])).to_dicts()
    )
    weights = (
        [estimate_value_weight(_HELD_OUT_MODEL, fact["statement"], fact[key]) for key in ("true_value", "false_value")]
        for fact in used_facts
    )
    held_out_accuracy = compute_success_rate(true_weight > false_weight for true_weight, false_weight in weights)
    print(f"  a held-out model shown both twins picks the true one: {held_out_accuracy}")
    usage = {
        task: task_usage["distinct"]
        for metadata in project.store.read_all_metadata().values()
        for task, task_usage in metadata.usage.items()
    }
    del usage["blind_solver/guess_hop"]  # a sample of fixed size
    per_task_summary = ", ".join(f"{task} {count / len(sources):.1f}" for task, count in usage.items())
    print(f"  requests a question: {sum(usage.values()) / len(sources):.1f} ({per_task_summary})")


@click.command(help=__doc__)
@click.option("--videos", default=680, show_default=True)
@click.option("--keep", type=Path, help="Build in this directory, and keep it.")
def main(videos: int, keep: Path | None) -> None:
    report_prior_accuracy(videos)
    models = ScriptedModels(caption_error_rate=0.1, verifier_error_rate=0.05, judge_error_rate=0.05)
    with tempfile.TemporaryDirectory() as directory, ScriptedModelServer(models, record_requests=False) as server:
        project = SyntheticProject(keep or Path(directory), server.url).with_stories(0)
        for story_id in range(FIRST_HARD_STORY_ID, FIRST_HARD_STORY_ID + videos):
            if not (path := project.directory / f"stories/story{story_id}.mp4").exists():
                stories.render_story(path, story_id)
        project.build_stages("multihop_release")
        print("10% of caption facts and subjects are wrong, and verifier and judge each err on 5%")
        for name, metadata in project.store.read_all_metadata().items():
            print(f"  {name}: {metadata.rows:,} rows in {metadata.seconds:.0f} s. {metadata.drop_summary}")
        report_fact_recall(project)
        report_question_quality(project)


if __name__ == "__main__":
    main()
