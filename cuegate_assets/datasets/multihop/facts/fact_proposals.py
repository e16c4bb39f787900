"""The generator's fact proposals for a scene, and their conversion into facts with false twins."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import Field, create_model

from cuegate_assets.common.hashing import compute_digest, create_rng
from cuegate_assets.common.text import contains_phrase, extract_word_stems, sanitize_model_text, split_casefolded_words
from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.facts.fact_twins import (
    adapt_false_value_grammar,
    describe_fact,
    find_wording_drop_reason,
    replace_value_with_gap,
    strip_article,
    strip_quotes,
)
from cuegate_assets.datasets.multihop.facts.text_rules import is_colour, is_plural
from cuegate_assets.datasets.multihop.footage.caption_formatting import split_sentences
from cuegate_assets.datasets.multihop.kinds import Kind
from cuegate_assets.datasets.multihop.schemas import CaptionEvidence, CaptionRow, FactRow, SceneRow
from cuegate_assets.models.request import Reply, Request
from cuegate_assets.tables.outcome import Drop

MAX_FACTS_PER_SCENE = 12
NEUTRAL_PRIOR = 0.5
_MAX_CROSS_SCENE_TWINS = 3


class ProposedFact(Reply):
    sentence: int
    kind: str
    statement: str
    value: str
    false_values: list[str] = Field(min_length=1, max_length=3)


class Proposal(Reply):
    facts: Sequence[ProposedFact]


class SceneContext(NamedTuple):
    """A scene, and the captions that are needed to build facts about it."""

    scene: SceneRow
    captions: list[CaptionRow]  # the scene's captions
    other_captions: str  # the joined captions of the rest of the passage

    @property
    def evidence_sentences(self) -> list[CaptionEvidence]:
        """Each sentence of `captions`, with the span of its segment."""
        return [
            CaptionEvidence(start=caption["start"], end=caption["end"], quote=sentence)
            for caption in self.captions
            for sentence in split_sentences(caption["caption"])
        ]


@functools.cache
def _build_fact_proposal_reply_class(kinds: tuple[str, ...]) -> type[Proposal]:
    """Return a subclass of `Proposal` whose schema allows only `kinds`."""
    allowed: Any = Literal[kinds]
    fact: Any = create_model("ProposedFact", __base__=ProposedFact, kind=(allowed, ...))
    return create_model("Proposal", __base__=Proposal, facts=(list[fact], Field(max_length=MAX_FACTS_PER_SCENE)))


def build_fact_proposal_request(
    context: SceneContext, scene_names: str, kinds: Mapping[str, Kind], fact_count: int
) -> Request[Proposal]:
    fields = {
        "kinds": "\n".join(f"  - {kind.name}: {kind.asks}" for kind in kinds.values()),
        "scenes": scene_names,
        "count": fact_count,
        "name": context.scene["namings"][0]["name"],
        "sentences": "\n".join(
            f"{number}. {evidence['quote']}" for number, evidence in enumerate(context.evidence_sentences, 1)
        ),
    }
    return Request("propose", _build_fact_proposal_reply_class(tuple(kinds)), fields, max_tokens=200 + 120 * fact_count)


def convert_proposal_to_fact_rows(
    proposal: Proposal, context: SceneContext, kinds: Mapping[str, Kind]
) -> list[list[FactRow] | Drop]:
    """Return, for each proposed fact, either a drop or one `FactRow` per valid false value, best first."""
    results: list[list[FactRow] | Drop] = []
    seen_values: list[set[str]] = []
    for index, proposed in enumerate(proposal.facts):
        origin = f"{context.scene['scene_id']}/f{index}"
        # Generators label "the tram is green" as an object fact, which would bypass the cap on colour facts.
        is_mislabelled = is_colour(proposed.value) and all(map(is_colour, proposed.false_values)) and "colour" in kinds
        result = _build_fact_row_per_false_value(
            origin, proposed, context, kinds["colour" if is_mislabelled else proposed.kind]
        )
        if not isinstance(result, Drop):
            value = extract_word_stems(result[0]["true_value"]) or set(split_casefolded_words(result[0]["true_value"]))
            if any(value <= earlier for earlier in seen_values):
                result = Drop(origin, MultihopDropReason.REPEATED_FACT, describe_fact(result[0]))
            seen_values.append(value)
        results.append(result)
    return results


def _build_fact_row_per_false_value(
    origin: str, proposed: ProposedFact, context: SceneContext, kind: Kind
) -> list[FactRow] | Drop:
    """Return one `FactRow` per valid false value of `proposed`, or a drop if there is none."""
    scene, evidence = context.scene, context.evidence_sentences
    if not 1 <= proposed.sentence <= len(evidence):
        return Drop(origin, MultihopDropReason.UNSUPPORTED, f"the caption has no sentence {proposed.sentence}")
    value, *false_values = (
        strip_quotes(sanitize_model_text(text)) for text in (proposed.value, *proposed.false_values)
    )
    value = value if kind.is_quoted else strip_article(value)
    statement = (
        replace_value_with_gap(sanitize_model_text(proposed.statement), value)
        if split_casefolded_words(value)
        else None
    )
    fitted_values = (
        (
            raw_value if kind.is_quoted else adapt_false_value_grammar(raw_value, statement, value)
            for raw_value in false_values
        )
        if statement
        else ()
    )
    facts = [
        FactRow(
            fact_id="",
            origin=origin,
            video_id=scene["video_id"],
            passage_id=scene["passage_id"],
            scene_id=scene["scene_id"],
            family=kind.name,
            scene=scene["namings"][0]["name"],
            statement=statement or "",
            true_value=value,
            false_value=false_value,
            evidence=[evidence[proposed.sentence - 1]],
            prior=NEUTRAL_PRIOR,
        )
        for false_value in rank_false_values(
            [raw_value for raw_value in fitted_values if raw_value and split_casefolded_words(raw_value)], context
        )
    ]
    if not facts:
        return Drop(
            origin,
            MultihopDropReason.BAD_TWIN,
            sanitize_model_text(f"{proposed.statement} [{value} | {', '.join(false_values)}]"),
        )
    reasons = [find_wording_drop_reason(fact, kind) for fact in facts]
    valid_facts = [assign_fact_id(fact) for fact, reason in zip(facts, reasons, strict=True) if not reason]
    return valid_facts or Drop(origin, reasons[0] or MultihopDropReason.BAD_TWIN, describe_fact(facts[0]))


def rank_false_values(false_values: list[str], context: SceneContext) -> list[str]:
    """Sort `false_values` so that those mentioned in another scene, which are as likely as the true value, are first.

    A value that the scene's own captions mention may also be true, so it is returned only if there is no other.
    """
    scene_text = " ".join(caption["caption"] for caption in context.captions)
    distinct = list(dict.fromkeys(false_values))
    unmentioned = [value for value in distinct if not contains_phrase(scene_text, strip_article(value))]
    return sorted(
        unmentioned or distinct, key=lambda value: not contains_phrase(context.other_captions, strip_article(value))
    )


def add_false_values_from_other_scenes(
    twins: list[FactRow], passage_facts: Sequence[FactRow], context: SceneContext, kind: Kind
) -> list[FactRow]:
    """Return `twins`, plus twins whose false value is the true value of a similar fact in another scene.

    Generated false values are rarer than true values, which a text-only model can detect. Cross-scene values have the
    same distribution as true ones.
    """
    fact, scene_text = twins[0], " ".join(caption["caption"] for caption in context.captions)
    values = [
        other["true_value"]
        for other in passage_facts
        if other["family"] == fact["family"]
        and _get_grammatical_form(other["true_value"]) == _get_grammatical_form(fact["true_value"])
        and not contains_phrase(scene_text, other["true_value"])
    ]
    create_rng("borrowed", fact["origin"]).shuffle(values)
    existing_values = {twin["false_value"] for twin in twins}
    cross_scene_twins = (
        assign_fact_id(fact | {"false_value": value}) for value in dict.fromkeys(values) if value not in existing_values
    )
    return [
        *twins,
        *itertools.islice(
            (twin for twin in cross_scene_twins if not find_wording_drop_reason(twin, kind)), _MAX_CROSS_SCENE_TWINS
        ),
    ]


def _get_grammatical_form(value: str) -> tuple[int, bool, bool]:
    """Return the word count, plurality and "-ing" ending, which must match for one value to replace another."""
    return len(split_casefolded_words(value)), is_plural(value), value.endswith("ing")


def assign_fact_id(fact: FactRow) -> FactRow:
    """Set `fact_id` to a hash of the fact's content and evidence, and return `fact`."""
    identity = {name: value for name, value in fact.items() if name not in ("fact_id", "origin", "prior")}
    fact["fact_id"] = f"{fact['video_id']}/f-{compute_digest(identity)[:12]}"
    return fact
