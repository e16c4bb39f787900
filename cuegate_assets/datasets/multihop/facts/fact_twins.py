"""The text of a fact and of its false twin, which differ only in the value that fills one gap."""

import re
from collections.abc import Sequence

from cuegate_assets.common.hashing import is_in_hash_based_sample
from cuegate_assets.common.text import contains_negation_word, extract_word_stems, normalize_phrase_text
from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.facts.text_rules import is_plural, may_be_synonymous, mentions_relative_time
from cuegate_assets.datasets.multihop.kinds import Kind
from cuegate_assets.datasets.multihop.schemas import FactRow
from cuegate_assets.models.request import Choice, Request

GAP = "___"
_ARTICLE_GAP = f"a/an {GAP}"
_ARTICLE = re.compile(r"^(?:an?|the) ", re.IGNORECASE)
_DETERMINED_GAP = re.compile(rf"(?:\b(?:an|the|his|her|its|their)|['’]s) {GAP}", re.IGNORECASE)
# "the tower is a/an ___" asks for a category, so both "landmark" and "monument" can be true
_CATEGORY_STATEMENT = re.compile(rf"\b(?:is|was) {_ARTICLE_GAP}$(?<!there is {_ARTICLE_GAP})")
_QUOTED = re.compile(r'"[^"]*"|“[^”]*”')


def strip_quotes(value: str) -> str:
    return value.strip(" .\"'“”")


def strip_article(value: str) -> str:
    return _ARTICLE.sub("", value)


def fix_indefinite_article(phrase: str) -> str:
    """Return `phrase` with a leading "a" or "an" corrected to match the next letter."""
    return re.sub(r"^an? (.)", lambda match: ("an " if match[1].lower() in "aeiou" else "a ") + match[1], phrase)


def replace_value_with_gap(statement: str, value: str) -> str | None:
    """Replace `value` in `statement` with `GAP`. Return None unless it occurs exactly once.

    A preceding "a" or "an" becomes "a/an", because it would hint at the value.
    """
    statement = re.sub(r"^(?:The|An?|There)\b", lambda match: match[0].lower(), statement.rstrip(". "))
    pattern = rf"(?<![\w-])(an? )?{re.escape(value)}(?![\w-])"
    gapped, count = re.subn(pattern, lambda match: _ARTICLE_GAP if match[1] else GAP, statement, flags=re.IGNORECASE)
    return gapped if count == 1 and gapped.count(GAP) == 1 else None


def adapt_false_value_grammar(false_value: str, statement: str, true_value: str) -> str | None:
    """Return `false_value` with the article that the gap needs, or None if its grammar would reveal it as false.

    It keeps its article after "with", so "with chopsticks" gets "with a fork". It loses it after "the" or "a/an".
    """
    if _ARTICLE.match(false_value) and not _DETERMINED_GAP.search(statement):
        return false_value if statement.endswith(GAP) else None
    bare = strip_article(false_value)
    allows_any_plurality = (
        statement.endswith(GAP) and _DETERMINED_GAP.search(statement) and _ARTICLE_GAP not in statement
    )
    return bare if allows_any_plurality or is_plural(bare) == is_plural(true_value) else None


def format_gapped_condition(fact: FactRow) -> str:
    return f"in the scene with {fact['scene']}, {fact['statement']}"


def format_true_or_false_condition(fact: FactRow, holds: bool) -> str:
    """Return the question text of the fact if `holds`, and otherwise of its false twin."""
    value = fact["true_value"] if holds else fact["false_value"]
    statement = fact["statement"].replace(_ARTICLE_GAP, fix_indefinite_article(f"a {value}")).replace(GAP, value)
    return f"{statement} in the scene with {fact['scene']}"


def find_wording_drop_reason(fact: FactRow, kind: Kind) -> MultihopDropReason | None:
    """Return the drop reason if the text of `fact` is ambiguous or reveals the answer, and otherwise None."""
    true_value, false_value = fact["true_value"], fact["false_value"]
    if may_be_synonymous(true_value, false_value) or GAP in false_value + fact["scene"]:
        return MultihopDropReason.BAD_TWIN
    if _CATEGORY_STATEMENT.search(fact["statement"]):
        return MultihopDropReason.BAD_TWIN
    # Quoted text, such as a sign that reads "DO NOT EAT", does not negate the statement.
    unquoted_texts = [_QUOTED.sub("", fact["statement"]), *(() if kind.is_quoted else (true_value, false_value))]
    if any(map(contains_negation_word, unquoted_texts)):
        return MultihopDropReason.NEGATED
    if any(map(mentions_relative_time, unquoted_texts)):
        return MultihopDropReason.RELATIVE_TIME
    if (extract_word_stems(true_value) ^ extract_word_stems(false_value)) & extract_word_stems(
        format_gapped_condition(fact)
    ):
        return MultihopDropReason.SELF_ANSWERING_SCENE
    return None


def get_revealing_values(fact: FactRow) -> list[str]:
    """Return the normalized values that no other hop's text may contain. Stop words such as "on" are omitted."""
    return [
        normalize_phrase_text(strip_article(value))
        for value in (fact["true_value"], fact["false_value"])
        if extract_word_stems(value)
    ]


def find_facts_revealing_each_other(facts: Sequence[FactRow]) -> list[set[int]]:
    """Return, for each fact, the indices of the facts that cannot be in the same question, including its own.

    Two facts conflict if the text of one contains a value of the other. Both the true and the false text count, so the
    result does not depend on the sampled truth values.
    """
    texts = [
        "|".join(normalize_phrase_text(format_true_or_false_condition(fact, holds)) for holds in (True, False))
        for fact in facts
    ]
    conflicts = [{index} for index in range(len(facts))]
    for value_index, fact in enumerate(facts):
        values = get_revealing_values(fact)
        for text_index, text in enumerate(texts):
            if any(value in text for value in values):
                conflicts[value_index].add(text_index)
                conflicts[text_index].add(value_index)
    return conflicts


def describe_fact(fact: FactRow) -> str:
    """Return a one-line description for a drop's detail, such as `a dog: the dog is [brown | white]`."""
    values = f"[{fact['true_value']} | {fact['false_value']}]"
    return f"{fact['scene']}: {fact['statement'].replace(GAP, values)}"


def is_true_value_checked_first(fact: FactRow) -> bool:
    """Return whether the generator's check lists the true value first. The judge gets the opposite order."""
    return is_in_hash_based_sample(0.5, "check", fact["origin"])


def build_fill_in_blank_request(
    task: str, fact: FactRow, true_first: bool, *rejection_choices: str, **fields: object
) -> Request[Choice]:
    """Return a request that asks which value fills the gap.

    The choices are values instead of letters, because small models are biased towards "A". With `rejection_choices`,
    such as "neither", the request tests the fact, and every answer except the true value is an objection.
    """
    first, second = fact["true_value"], fact["false_value"]
    if not true_first:
        first, second = second, first
    fields |= {"statement": format_gapped_condition(fact), "first": first, "second": second}
    objections = (fact["false_value"], *rejection_choices) if rejection_choices else ()
    return Request(task, Choice, fields, choices=(first, second, *rejection_choices), objections=objections)
