"""Rendering a `QuestionSpec` as rows. Branch values, truth values and templates each have their own RNG."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from cuegate_assets.common.hashing import compute_digest, create_rng
from cuegate_assets.datasets.multihop.facts.fact_twins import format_true_or_false_condition
from cuegate_assets.datasets.multihop.kinds import ORDER_KIND
from cuegate_assets.datasets.multihop.questions.arithmetic import (
    LETTERS,
    Branches,
    evaluate_expression_for_branches,
    sample_expression_and_branch_values,
)
from cuegate_assets.datasets.multihop.questions.question_sampling import OrderHopSpec, QuestionSpec
from cuegate_assets.datasets.multihop.schemas import (
    EDIT,
    SOURCE,
    CandidateQuestionRow,
    CaptionEvidence,
    FactRow,
    PassageRow,
    QuestionHop,
)
from cuegate_assets.video.clips import SourceVideoSpans, create_unedited_clip

# Each template states that {0} precedes {1}. Swapping the names gives the false version.
_ORDER_CONDITION_TEMPLATES = (
    "the scene with {0} comes before the scene with {1}",
    "the video shows {0} before it shows {1}",
    "we see {0} earlier than {1}",
)
_PLAIN_HOP_TEMPLATES = (
    "If {condition}, then {letter} = {then}, else {letter} = {otherwise}.",
    "Check whether {condition}. If so, {letter} = {then}; if not, {letter} = {otherwise}.",
    "Let {letter} = {then} if {condition}, and {letter} = {otherwise} otherwise.",
)
_ROUTED_HOP_TEMPLATES = (
    "When {router} = {route}, the question is whether {condition}. When {router} = {other_route}, it is whether "
    "{other_condition}. Yes gives {letter} = {then}, and no gives {letter} = {otherwise}.",
    "If you found {router} = {route}, decide whether {condition}. If you did not, decide whether {other_condition}. "
    "Let {letter} = {then} if it is so, and {letter} = {otherwise} if not.",
    "For {router} = {route}, see whether {condition}; for {router} = {other_route}, see whether {other_condition}. "
    "True makes {letter} = {then}, and false makes {letter} = {otherwise}.",
)


class _SampledHopCondition(NamedTuple):
    """A randomly chosen true or false version of a fact or a scene order."""

    fact_id: str
    kind: str
    condition: str
    holds: dict[str, bool]  # by variant
    evidence: list[CaptionEvidence]


class _HopConditionsAndRouting(NamedTuple):
    """One hop of the question text, shared by both rows of a pair. A routed hop has two conditions."""

    conditions: list[_SampledHopCondition]
    router: int | None
    first_if_router_holds: bool  # which outcome of the router selects `conditions[0]`


def get_branch_values(hops: Sequence[QuestionHop]) -> Branches:
    return [(hop["then_value"], hop["else_value"]) for hop in hops]


def compute_answer_from_hops(expression: str, hops: Sequence[QuestionHop]) -> int:
    """Return the value of `expression` on the path given by each hop's `holds`."""
    return evaluate_expression_for_branches(expression, get_branch_values(hops), [hop["holds"] for hop in hops])


def _build_scene_order_condition(step: OrderHopSpec, holds: bool, template_rng: random.Random) -> _SampledHopCondition:
    scenes = list(step.order) if holds else list(step.order)[::-1]
    return _SampledHopCondition(
        step.order.id,
        ORDER_KIND,
        template_rng.choice(_ORDER_CONDITION_TEMPLATES).format(*(scene["name"] for scene in scenes)),
        {SOURCE: holds, EDIT: holds != step.is_reversed},
        [CaptionEvidence(start=scene["start"], end=scene["end"], quote=scene["quote"]) for scene in scenes],
    )


def _build_fact_condition(fact: FactRow, holds: bool) -> _SampledHopCondition:
    holds_by_variant = {SOURCE: holds, EDIT: holds}
    return _SampledHopCondition(
        fact["fact_id"], fact["family"], format_true_or_false_condition(fact, holds), holds_by_variant, fact["evidence"]
    )


def _sample_hop_conditions_and_routing(
    spec: QuestionSpec, truth_rng: random.Random, template_rng: random.Random
) -> list[_HopConditionsAndRouting]:
    """Choose the true or false version of each condition in `spec`, and the route order of each routed hop."""
    hop_specs = []
    for step in spec.steps:
        if isinstance(step, OrderHopSpec):
            hop_specs.append(
                _HopConditionsAndRouting(
                    [_build_scene_order_condition(step, truth_rng.random() < 0.5, template_rng)], None, True
                )
            )
        else:
            conditions = [_build_fact_condition(fact, truth_rng.random() < 0.5) for fact in step.facts]
            hop_specs.append(_HopConditionsAndRouting(conditions, step.router, template_rng.random() < 0.5))
    return hop_specs


def _render_multihop_question(
    hop_specs: list[_HopConditionsAndRouting], expression: str, branch_values: Branches, template_rng: random.Random
) -> str:
    lines = ["Use the video to find the value of each letter."]
    for letter, hop_spec, (then_value, else_value) in zip(LETTERS, hop_specs, branch_values, strict=False):
        fields = {
            "letter": letter,
            "then": then_value,
            "otherwise": else_value,
            "condition": hop_spec.conditions[0].condition,
        }
        if hop_spec.router is not None:
            route, other_route = branch_values[hop_spec.router][:: 1 if hop_spec.first_if_router_holds else -1]
            fields |= {"router": LETTERS[hop_spec.router], "route": route, "other_route": other_route}
            fields["other_condition"] = hop_spec.conditions[1].condition
        template = template_rng.choice(_PLAIN_HOP_TEMPLATES if hop_spec.router is None else _ROUTED_HOP_TEMPLATES)
        lines.append(f"{letter}: {template.format(**fields)}")
    lines.append(
        f"What is {expression}? Work through the letters in order, then give the final integer in \\boxed{{}}."
    )
    return "\n".join(lines)


def _build_hops_for_variant(
    hop_specs: list[_HopConditionsAndRouting], branch_values: Branches, variant: str
) -> list[QuestionHop]:
    """Return the hops of the `variant` row. A routed hop gets the condition that its router selects in that row."""
    hops: list[QuestionHop] = []
    for hop_spec, (then_value, else_value) in zip(hop_specs, branch_values, strict=True):
        active, inactive = hop_spec.conditions[0], None
        if hop_spec.router is not None:
            takes_first = hops[hop_spec.router]["holds"] == hop_spec.first_if_router_holds
            active, inactive = hop_spec.conditions if takes_first else hop_spec.conditions[::-1]
        hops.append(
            QuestionHop(
                fact_id=active.fact_id,
                kind=active.kind,
                condition=active.condition,
                holds=active.holds[variant],
                then_value=then_value,
                else_value=else_value,
                **active.evidence[0],
                evidence=active.evidence,
                routed_by=None if hop_spec.router is None else LETTERS[hop_spec.router],
                other_condition=inactive.condition if inactive else None,
                other_holds=inactive.holds[variant] if inactive else None,
                other_fact_id=inactive.fact_id if inactive else None,
                other_kind=inactive.kind if inactive else None,
            )
        )
    return hops


def compose_source_and_edit_rows(
    seed: str, spec: QuestionSpec, passage: PassageRow, source: str
) -> list[CandidateQuestionRow]:
    """Return the question's source row and, if `spec` has an edit, its edit row."""
    expression, branch_values = sample_expression_and_branch_values(create_rng("numbers", seed), len(spec.steps))
    template_rng = create_rng("sentences", seed)
    hop_specs = _sample_hop_conditions_and_routing(spec, create_rng("coins", seed), template_rng)
    text, video_id = _render_multihop_question(hop_specs, expression, branch_values, template_rng), passage["video_id"]
    clips = {SOURCE: create_unedited_clip(source, passage["start"], passage["end"])}
    if spec.edit:
        clips[EDIT] = SourceVideoSpans(source=source, spans=spec.edit.spans)
    hops = {variant: _build_hops_for_variant(hop_specs, branch_values, variant) for variant in clips}
    # Ids omit the source path, which may change.
    row_keys = {
        variant: (text, clip["spans"], [(hop["fact_id"], hop["other_fact_id"], hop["holds"]) for hop in hops[variant]])
        for variant, clip in clips.items()
    }
    pair_id = f"{video_id}/pair-{compute_digest(row_keys)[:12]}" if spec.edit else None
    return [
        CandidateQuestionRow(
            question_id=f"{video_id}/q-{compute_digest(row_keys[variant], pair_id)[:12]}",
            pair_id=pair_id,
            variant=variant,
            video_id=video_id,
            passage_id=passage["passage_id"],
            clip=clip,
            expression=expression,
            hops=hops[variant],
            answer=compute_answer_from_hops(expression, hops[variant]),
            question=text,
        )
        for variant, clip in clips.items()
    ]
