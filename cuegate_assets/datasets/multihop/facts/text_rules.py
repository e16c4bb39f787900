"""Lexical rules for scene names and fact values: relative time, colours, plurals and synonyms."""

import re

from cuegate_assets.common.text import extract_word_stems, split_casefolded_words

# Phrases that an edit would make false, such as "the opening shot", "again" or "at the end of the video"
_RELATIVE_TIME = re.compile(
    r"\b(?:again|earlier|later|previous|previously|reappears?|(?:segment|scene) \d+"
    r"|(?:opening|closing|first|second|third|last|final|next|following|same) (?:shot|scene|clip|segment|part|time)"
    r"|(?:start|beginning|middle|end) of the (?:video|clip))\b",
    re.IGNORECASE,
)
# Groups of near-synonyms. A word can be in several: "teal" is close to both "blue" and "green".
_SYNONYM_GROUPS = [
    frozenset(extract_word_stems(group))
    for group in (
        *("blue navy azure indigo cobalt cyan turquoise teal aqua", "green olive lime emerald mint teal turquoise"),
        *("red crimson scarlet maroon burgundy", "purple violet lavender lilac magenta indigo", "pink rose magenta"),
        *("grey gray silver charcoal", "black charcoal dark", "white ivory cream", "brown tan beige khaki bronze"),
        *("beige cream ivory", "yellow gold golden blond blonde amber", "orange amber peach", "mug cup"),
        *("sofa couch settee", "table desk", "counter countertop worktop", "road street", "path trail track"),
        *("pot pan saucepan", "bowl dish", "plate dish", "jacket coat", "shirt blouse top", "sweater jumper hoodie"),
        *("hat cap", "trousers pants jeans", "bag backpack handbag purse", "phone smartphone cellphone"),
        *("laptop computer", "screen monitor display", "bike bicycle", "car vehicle automobile", "boat ship"),
        *("rock stone boulder", "forest wood woods", "sea ocean", "grass lawn field meadow", "floor ground"),
        *("carpet rug mat", "stairs steps staircase", "shop store", "house home building", "bush shrub"),
        *("kid child boy", "kid child girl", "man guy person", "woman lady person", "centre center middle"),
        *("near beside next", "under below beneath underneath", "above over", "walking strolling"),
        *("running jogging sprinting", "talking speaking chatting", "looking watching staring gazing"),
        *("cutting slicing chopping dicing", "stirring mixing whisking", "holding carrying", "smiling grinning"),
        *("closed shut", "big large huge", "small little tiny", "fast quick quickly rapidly"),
    )
]
# "chopsticks", but not "glass", "bus" or "tennis"
_PLURAL = re.compile(r"\b(?:\w{2,}[^\Wsui]s|people|men|women|children)$", re.IGNORECASE)
_COLOURS = frozenset(
    split_casefolded_words(
        "red orange yellow green blue purple pink brown black white grey gray silver gold golden beige navy teal tan"
    )
)
_ARTICLES = frozenset({"a", "an", "the"})


def mentions_relative_time(text: str) -> bool:
    return _RELATIVE_TIME.search(text) is not None


def is_colour(value: str) -> bool:
    return bool(_COLOURS.intersection(split_casefolded_words(value))) and set(
        split_casefolded_words(value)
    ) <= _COLOURS | {
        "and",
        "dark",
        "light",
    }


def is_plural(phrase: str) -> bool:
    return _PLURAL.search(phrase) is not None


def may_be_synonymous(first_value: str, second_value: str) -> bool:
    """Return whether both values could describe one thing: "red" and "dark red", "mug" and "cup", "navy" and "blue".

    Stop words and word order are significant, so "on" differs from "off", and "left to right" from "right to left".
    """
    first, second = (
        [_get_stem(word) for word in split_casefolded_words(value) if word not in _ARTICLES]
        for value in (first_value, second_value)
    )
    if sorted(first) == sorted(second):
        return first == second or "and" in first
    only_first, only_second = set(first) - set(second), set(second) - set(first)
    return not (only_first and only_second) or any(only_first | only_second <= group for group in _SYNONYM_GROUPS)


def _get_stem(word: str) -> str:
    return min(extract_word_stems(word), default=word)
