"""Checks on the multi-hop tables. Those that take only `keepers` also serve `cuegate audit`."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import polars as pl

from cuegate_assets.common.text import contains_negation_word
from cuegate_assets.datasets.multihop.questions.arithmetic import (
    compute_totals_for_all_branch_paths,
    enumerate_branch_combinations,
)
from cuegate_assets.datasets.multihop.questions.composition import get_branch_values
from cuegate_assets.datasets.multihop.questions.pair_validation import find_question_pair_violations
from cuegate_assets.datasets.multihop.schemas import CaptioningSetupMetadata, QuestionHop
from cuegate_assets.datasets.multihop.stages.videos import compute_effective_resolution
from cuegate_assets.tables import verl
from cuegate_assets.tables.checks import (
    MAX_OFFENDERS,
    Result,
    build_check_result_from_violations,
    check_proportion_in_range,
    create_unknown_check_result,
    get_most_severe_check_result,
)
from cuegate_assets.tables.proportions import BinomialProportion

THEN_RATE_BOUNDS = (0.35, 0.65)
MAX_TEXT_ONLY_RATE = 0.57
MAX_MODAL_FRACTION = 0.03
_STANDARD_RESOLUTIONS = (144, 240, 360, 480, 720, 1080, 1440, 2160)

# Strategies that ignore the video. Each returns whether to take a hop's THEN branch.
_HOP_STRATEGIES: dict[str, Callable[[QuestionHop], bool]] = {
    "all_then": lambda hop: True,
    "all_else": lambda hop: False,
    "larger_number": lambda hop: hop["then_value"] > hop["else_value"],
    "smaller_number": lambda hop: hop["then_value"] < hop["else_value"],
    "believe_affirmatives": lambda hop: not contains_negation_word(hop["condition"]),
}
_STRATEGY_DESCRIPTIONS = {
    "all_then": "always deciding yes",
    "all_else": "always deciding no",
    "larger_number": "taking each larger number",
    "smaller_number": "taking each smaller number",
    "believe_affirmatives": "believing whatever is not negated",
    "modal_total": "giving the commonest total",
}


def _check_source_and_edit_rows_separately(check: Callable[[pl.DataFrame], Result], keepers: pl.DataFrame) -> Result:
    """Run `check` on the source rows and the edit rows separately, and return the worse result.

    The two rows of a pair are correlated, so a confidence interval must count the pair once.
    """
    if "variant" not in keepers or keepers["variant"].n_unique() < 2:
        return check(keepers)
    results = {name: check(rows) for (name,), rows in keepers.group_by("variant", maintain_order=True)}
    return dataclasses.replace(
        get_most_severe_check_result(results.values()),
        summary=". ".join(f"{name} rows: {result.summary}" for name, result in results.items()),
    )


def check_then_branch_rate(keepers: pl.DataFrame) -> Result:
    """Check the fraction of hops that take THEN. Fail if it shows that the truth values are biased."""
    return _check_source_and_edit_rows_separately(_check_variant_then_rate, keepers)


def _check_variant_then_rate(keepers: pl.DataFrame) -> Result:
    holds = keepers["hops"].explode().struct.field("holds").drop_nulls()
    return check_proportion_in_range(BinomialProportion(int(holds.sum()), len(holds)), THEN_RATE_BOUNDS, "fail")


def _iter_questions_with_path_totals(
    keepers: pl.DataFrame,
) -> Iterator[tuple[str, str, Sequence[QuestionHop], str | None, list[int]]]:
    """Yield each row's id, prompt, hops, answer and path totals. The totals are empty for an invalid expression."""
    columns = keepers.select(
        id=verl.select_row_id(keepers),
        text=verl.select_prompt_text(),
        hops="hops",
        sum="expression",
        truth=verl.select_ground_truth(),
    )
    for row_id, text, hops, expression, answer in columns.iter_rows():
        try:
            totals = (
                compute_totals_for_all_branch_paths(expression, get_branch_values(hops)) if 0 < len(hops) <= 12 else []
            )
        except (SyntaxError, ValueError, TypeError):
            totals = []
        yield row_id, text, hops, answer, totals


def _get_branch_path_index(path: Iterator[bool]) -> int:
    """Return the index of `path` in the result of `enumerate_branch_combinations`."""
    return int("".join("0" if then else "1" for then in path), 2)


def check_blind_solver_rate(keepers: pl.DataFrame, kept_fraction: float = 1) -> Result:
    """Check that no strategy that ignores the video is more accurate than chance.

    Chance is divided by `kept_fraction`, the fraction of rows that passed the too-easy filter.
    """
    return _check_source_and_edit_rows_separately(
        lambda rows: _check_variant_blind_solver_rate(rows, kept_fraction), keepers
    )


def _check_variant_blind_solver_rate(keepers: pl.DataFrame, kept_fraction: float) -> Result:
    hits: Counter[str] = Counter(dict.fromkeys(_HOP_STRATEGIES, 0))
    answers: Counter[str | None] = Counter()
    hop_counts: Counter[int] = Counter()
    for _, _, hops, answer, totals in _iter_questions_with_path_totals(keepers):
        if not totals:
            continue
        is_correct = [str(total) == answer for total in totals]
        hits.update(
            name
            for name, takes_then in _HOP_STRATEGIES.items()
            if is_correct[_get_branch_path_index(map(takes_then, hops))]
        )
        hits.update(
            "pattern_" + "".join("ET"[then] for then in path)
            for path, matches in zip(enumerate_branch_combinations(len(hops)), is_correct, strict=True)
            if matches
        )
        answers[answer] += 1
        hop_counts[len(hops)] += 1
    if not (question_count := hop_counts.total()):
        return create_unknown_check_result("no questions")
    hits["modal_total"] = max(answers.values())
    chance = sum(count / 2**hops for hops, count in hop_counts.items()) / question_count
    best, best_hits = hits.most_common(1)[0]
    return check_proportion_in_range(
        BinomialProportion(best_hits, question_count),
        (0, min(1, chance / kept_fraction)),
        "fail",
        comparison_count=len(_HOP_STRATEGIES) + sum(2**hops for hops in hop_counts) + len(answers),
        label=f"the best is {_describe_guessing_strategy(best)}:",
        figures={"chance": chance} | {name: hits[name] / question_count for name in (*_HOP_STRATEGIES, "modal_total")},
    )


def _describe_guessing_strategy(strategy: str) -> str:
    if path := strategy.partition("pattern_")[2]:
        return "always deciding " + ", ".join("yes" if step == "T" else "no" for step in path)
    return _STRATEGY_DESCRIPTIONS[strategy]


def check_answer_diversity(keepers: pl.DataFrame) -> Result:
    """Check the fraction of rows that have the most frequent answer."""
    return _check_source_and_edit_rows_separately(_check_variant_answer_diversity, keepers)


def _check_variant_answer_diversity(keepers: pl.DataFrame) -> Result:
    answers = Counter(keepers.select(verl.select_ground_truth()).to_series())
    rate, distinct = BinomialProportion(max(answers.values(), default=0), answers.total()), len(answers)
    label = f"{distinct:,} distinct answers; the commonest:"
    return check_proportion_in_range(
        rate,
        (0, MAX_MODAL_FRACTION),
        "warn",
        comparison_count=distinct or 1,
        label=label,
        figures={"distinct": distinct},
    )


def check_text_only_hop_accuracy(trials: pl.DataFrame) -> Result:
    """Check the blind solver's accuracy per hop. A fact counts once, because guesses on its hops are correlated."""
    hops = trials.explode("fact_ids", "hops_right").drop_nulls().unique("fact_ids", keep="first")["hops_right"]
    questions = BinomialProportion(int(trials["hops_right"].list.all().sum()), trials.height)
    figures = {"per_question": questions.value or 0, "questions": questions.n}
    result = check_proportion_in_range(
        BinomialProportion(int(hops.sum()), len(hops)), (0, MAX_TEXT_ONLY_RATE), "warn", figures=figures, alpha=0.05
    )
    return dataclasses.replace(result, summary=f"per hop {result.summary}; per question {questions}")


def check_multihop_row_integrity(keepers: pl.DataFrame) -> Result:
    """Fail on a row that verl cannot load, a wrong total, or a pair that differs in more than frame order."""
    if keepers.is_empty():
        return create_unknown_check_result("no questions")
    rules = verl.build_verl_row_validation_rules(keepers)
    rules["an answer that is no plain integer"] = ~verl.select_ground_truth().str.contains(r"^(0|-?[1-9]\d*)$")
    if "answer" in keepers:
        rules["two different answers"] = pl.col("answer").cast(pl.String) != verl.select_ground_truth()
    if "split" in keepers:
        rules["a video in both splits"] = (
            pl.col("split").n_unique().over(verl.build_source_video_expression(keepers)) > 1
        )
    violations = verl.find_row_ids_violating_rules(keepers, rules)
    for row_id, text, hops, answer, totals in (
        _iter_questions_with_path_totals(keepers) if has_hop_columns(keepers) else ()
    ):
        if not totals or str(totals[_get_branch_path_index(hop["holds"] for hop in hops)]) != answer:
            violations.setdefault("an answer that is not the recomputed total", []).append(row_id)
        elif len(set(totals)) < len(totals):
            violations.setdefault("two paths with one total", []).append(row_id)
        elif not all(hop["condition"] in text and (hop.get("other_condition") or "") in text for hop in hops):
            violations.setdefault("a prompt that lacks a hop", []).append(row_id)
    if has_hop_columns(keepers) and {"pair_id", "variant", "clip"} <= set(keepers.columns):
        violations |= find_question_pair_violations(keepers)
    return build_check_result_from_violations(violations)


def has_hop_columns(table: pl.DataFrame) -> bool:
    return "expression" in table and {"condition", "holds", "then_value", "else_value"} <= verl.get_struct_field_names(
        table, "hops"
    )


def _describe_caption_setup(meta: CaptioningSetupMetadata, width: int, height: int) -> str:
    """Describe a video's captioning setup. Its resolution is the video's, capped by `meta["max_pixels"]`."""
    effective_resolution = min(compute_effective_resolution(width, height), math.sqrt(meta["max_pixels"] * 9 / 16))
    nearest = min(_STANDARD_RESOLUTIONS, key=lambda standard: abs(math.log(standard / effective_resolution)))
    return f"{meta['model']} at about {nearest}p, {meta['fps']:g} fps and at most {meta['max_frames']} frames a segment"


def check_for_mixed_caption_setups(captions: pl.DataFrame, videos: pl.DataFrame) -> Result:
    """Count the captioning setups. Warn if there are several, because the setup then confounds video content."""
    if captions.is_empty():
        return create_unknown_check_result("no captions")
    captioned_videos = captions.select("video_id", "_caption_meta").unique().join(videos, "video_id").sort("video_id")
    setups: dict[str, list[str]] = {}
    for video_id, *setup_fields in captioned_videos.select("video_id", "_caption_meta", "width", "height").iter_rows():
        setups.setdefault(_describe_caption_setup(*setup_fields), []).append(video_id)
    ranked = sorted(setups.items(), key=lambda setup: (-len(setup[1]), setup[0]))
    summary = "; ".join(f"{len(ids):,} videos by {setup}" for setup, ids in ranked)
    minority_ids = [video_id for _, ids in ranked[1:] for video_id in ids]
    return Result("warn" if minority_ids else "pass", len(ranked), summary, offenders=minority_ids[:MAX_OFFENDERS])


def summarize_checks_by_captioner(keepers: pl.DataFrame) -> Iterator[tuple[str, int, str, str]]:
    """Yield each captioner's name, row count, and `then_rate` and `blind_solver_rate` summaries."""
    for (name,), rows in keepers.group_by(pl.col("extra_info").struct.field("captioner"), maintain_order=True):
        yield name, rows.height, check_then_branch_rate(rows).summary, check_blind_solver_rate(rows).summary
