"""The reward for both datasets: one final answer, matched exactly.

In verl, set `reward.custom_reward_function.path` to this file. It is loaded by path in the
trainer's environment, so it imports nothing but the standard library.

A *value* is a letter, an integer, Yes or No, and one grammar reads all three types:

1. Thinking and markup are removed, and boxes, equations and list labels are replaced by sentinels.
2. The most explicit *claims* select the answer: a box, an announcement, a line of its own, or a sentence.
3. The answer is rejected if the reply hedges it, retracts it, or offers an *alternative*: another value of its type.

Parsing never sees the ground truth, so no reply can score against two answers. It takes linear time.
"""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

# Thinking and markup

_THINKING_MARKERS = {
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought", "seed:think")},
    "◁think▷": "◁/think▷",  # Kimi
    "[THINK]": "[/THINK]",  # Mistral
    "<|channel>thought": "<channel|>",  # Gemma
    "<unused94>": "<unused95>",  # MedGemma
    "<|channel|>analysis": "<|channel|>final<|message|>",  # gpt-oss
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
}
_THINKING_START = re.compile("|".join(map(re.escape, _THINKING_MARKERS)))
_THINKING_END = re.compile("|".join(map(re.escape, _THINKING_MARKERS.values())))
_SPECIAL_TOKEN = re.compile(r"<[|\uff5c][\w▁]{1,30}[|\uff5c]>|<end_of_turn>|<turn\|>|<eos>|</s>")
_BOX_DELIMITER = re.compile(
    r"(?P<open_tag><answer>|<\|begin_of_box\|>)|(?P<close_tag></answer>|<\|end_of_box\|>)"
    r"|(?P<open_box>\\(?:boxed|fbox|framebox) ?\{)|[_^]?\{|\}",
    re.IGNORECASE,
)

# Private-use characters. They are deleted from the input, so that a reply cannot forge them.
_BOX_START, _BOX_END, _BOXED, _BOXED_STEP, _UNPARSED, _RESULT, _SUM, _STEP, _ITEM = map(chr, range(0xE000, 0xE009))
_CHARACTER_MAP = {
    **dict.fromkeys([*range(0xE000, 0xE009), 0x200B, 0xFEFF], ""),
    **{code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},  # full-width ASCII
    **str.maketrans({"\u2212": "-", "–": "-", "—": " - ", "’": "'", "。": ". ", "、": ", ", "…": "..."}),
}
_SUBSTITUTIONS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\(?:times|cdot)\b|·|(?<=[0-9A-H)])(?: \* |\*)(?=[0-9(]|[A-H]\b)", "×"),
        (r"\\(?:text(?:bf|it|rm|tt)?|math(?:bf|it|rm|sf)|mbox|boxed|underline|displaystyle|left|right|q?quad)\b", ""),
        (r"</?(?:strong|em|b|i|u|p|code)>|```[a-z]{0,10}\n|\\[()\[\],!]|[`$\"“”✅✔]", ""),
        (r"(?<![^\W_])[*_]++|(?<![*_])[*_]++(?![^\W_])|(?<!\w)'|'(?!\w)", ""),
        ("最终答案", " final 答案"),
        ("答案(?:应该)?[是为]?|故选", " answer: "),
        ("或者?|还是", " or "),
        ("也?可能是?|也许是?", " maybe "),
        ("不是", " not "),
        ("选项", " option "),
        (r"\b(?:e\.g|i\.e)\.", "namely"),
        (r"\\[ ;:]|(?m:^> )", " "),
    )
]

# Values

_SMALL_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_NUMBER_WORDS = {word: n for n, word in enumerate(f"{_SMALL_NUMBERS} sixteen seventeen eighteen nineteen".split())}
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_NUMBER_WORDS |= {word: 20 + 10 * index for index, word in enumerate(_TENS.split("|"))}
_WORD_CHARACTER = "0-9A-Za-zÀ-ÖØ-öø-ɏ_'"  # not \w: Chinese has no space before a value
_VALUE = re.compile(
    rf"(?<![{_WORD_CHARACTER}\\])(?<![a-z]{{2}}-)(?<![0-9][.,:](?=[0-9]))"
    rf"(?:[+-]?[0-9]++(?:[.,:][0-9]++)*+|(?:{_TENS})[ -](?:{'|'.join(_SMALL_NUMBERS.split()[1:10])})"
    rf"|{'|'.join(_NUMBER_WORDS)}|yes|no|[a-z])(?![{_WORD_CHARACTER}]|-[a-z]{{2}})",
    re.IGNORECASE | re.ASCII,
)
# 7, -7, 1,200 or 7.0
_INTEGER = re.compile(r"([+-]?(?:[0-9]{1,3}(?:,[0-9]{3}){1,5}|[0-9]{1,18}))(?:\.0+)?")
# What follows a value that modifies no noun: "A because" and "3.", but not "A towel", "no dog" or "3 cups"
_STANDALONE_SUFFIX = re.compile(
    r"(?! ?\w)| ?[^\x00-\u024f]| [A-Z](?![\w-])| (?i:or|and|because|since|as|but|so|is|was|if|unless|which|it|the"
    r"|there|he|she|they|would|could|might|may|seems|fits|works|also|too|then|maybe|rather|yes|no)\b"
)
# "I" and lower-case letters are words or abbreviations unless one of these follows
_WEAK_LETTER_SUFFIX = re.compile(r"(?! ?\w)| (?:or|and|because|since|is)\b")
# "frame 4", "at 12" and "the one" refer to something other than an answer
_REFERENCE_PREFIX = re.compile(
    r"\b(?:frame|scene|step|hop|shot|clip|image|at|in|the|no\.?|each|which)s? $", re.IGNORECASE
)

# Equations and lists

_OPERAND = r"\({0,9}-?(?:[0-9]{1,18}+(?:[.,][0-9]{1,18}+){0,6}+|[A-H])(?!\w)\){0,9}+"
_EXPRESSION = re.compile(rf"(?<![\w.]){_OPERAND}(?:(?: ?[-+×/^=] ?|(?=\()){_OPERAND})++")
# "A = " or "so B is ", before a box that holds the value of that letter; but not "A + B = "
_STEP_PREFIX = re.compile(r"(?:^|[,;:.] ?|[a-z] |^- )[A-H] ?(?:=|:|is\b) ?$")
_LIST_LABEL = re.compile(r"(?:^|(?<=[.;] ))[-#> ]{0,8}\(?([0-9]{1,2}|[A-H])[.):] (?!\(?\w[.):]|\w$)", re.MULTILINE)

# Claims

_LEAD_IN = re.compile(
    rf"(?:[\s:(\[#>{_BOXED}{_RESULT}{_SUM}]|-\s|(?:option|choice|letter|clearly|definitely|simply|indeed|exactly"
    r"|therefore|thus|(?:most )?likely|probably|i think|it is|it's)\b,?){0,16}+",
    re.IGNORECASE,
)
_COPULA = r" ?(?:(?:is|(?:would|should|must|will|seems to|appears to) be)\b|[:=\n→]|-+>|- )"
_ANSWER_NOUN = r"answer(?: (?:to|for) (?:the|this|your) question| here)?"
_FINAL_ANNOUNCEMENT = re.compile(rf"\bfinal[ _]{_ANSWER_NOUN}{_COPULA}", re.IGNORECASE)
_ANNOUNCEMENT = re.compile(
    rf"\b(?:{_ANSWER_NOUN}|(?:correct|right|best|final|my) (?:option|choice)){_COPULA}(?: there (?:are|is)\b)?"
    r"|\bi(?: would| will|'d|'ll)? (?:choose|pick|select|go with)\b|^####(?= ?\S+$| ?\S+[.,] )",
    re.IGNORECASE | re.MULTILINE,
)
_TOTAL_ANNOUNCEMENT = re.compile(rf"\b(?:result|total|sum|count|conclusion){_COPULA}", re.IGNORECASE)
_LINE_START = re.compile(r"^(?:(?:final )?answer )?", re.IGNORECASE | re.MULTILINE)
_LINE_END = re.compile(r"[ )\].!]{0,8}(?:\n|$)")
# What separates an opening value from its explanation. "A: 15" assigns a value to a letter.
_LABEL_SUFFIX = re.compile(r"[)\].,;!\n]|:(?! ?-?[0-9])| [-(]| (?:because|since|as|it|there|he|she|they)\b|$")
_ENDORSEMENT = re.compile(r"\)? is (?:correct|right|the (?:(?:correct|right|best) )?(?:answer|option|choice))\b")
_CONCLUSION = re.compile(r"(?:so|therefore|thus|hence|overall|in total|in conclusion)\b", re.IGNORECASE)
_PREDICATE_PREFIX = re.compile(r"(?:^|[,:;(.\n→]|\b(?:is|be|so|option|choice|say))\s?$", re.IGNORECASE)

# Hedges, denials and alternatives

_HEDGE_WORDS = "or|either|maybe|perhaps|possibly|might|may|could|alternatively|otherwise|unless"
_HEDGE = re.compile(rf"\b(?:{_HEDGE_WORDS}|unsure|unclear|uncertain|guess|guessing)\b", re.IGNORECASE)
_NEGATION = re.compile(
    r"\b(?:not|cannot|never|neither|wrong|incorrect|false|impossible|unlikely|ruled? out|excluded?|rather than"
    r"|instead of)\b|n't\b",
    re.IGNORECASE,
)
# What makes the next value a hypothesis, a denial or a bound: "I doubt that the answer is", "at least"
_NON_ASSERTION_PREFIX = re.compile(
    rf"(?:\b(?:{_HEDGE_WORDS}|not|cannot|never|nor|wrong|incorrect|false|doubt|deny|if|whether|suppose|assume|except"
    r"|anything but|than|at least|at most|up to|over|under|about|around|roughly|approximately|nearly|almost|between"
    r"|minus|negative|possible)|n't|\b(?:maybe|perhaps|possibly|alternatively|otherwise),)"
    r"(?: (?:think|believe|say|claim|sure|true|be|that|the|my|option|correct|final|it is|it's|there are|also"
    rf"|answer is|answer:?)){{0,8}}+[ (]{{0,3}}{_BOXED}?$"
    rf"|(?:(?<![-=\n])[<>]|[≤≥≈≠~±√^]|\\(?!rightarrow|implies|to\b|therefore)[a-z]+) ?{_BOXED}?$"
    r"|^if (?!we\b|you\b)",
    re.IGNORECASE,
)
_NON_ASSERTION_SUFFIX = re.compile(
    r"[ )\]]{0,4}(?:[?%+^/]|\\(?:pi|sqrt|frac|%)|(?:hundred|thousand|million|dozen|and a half|(?:more|less) than)\b)"
    r"|[ )\],;(-]{0,4}(?:or|if(?! we\b| you\b)|unless|assuming|at (?:least|most)(?! \w))\b",
    re.IGNORECASE,
)
_RETRACTION = re.compile(
    r"\b(?:(?:scratch|ignore|disregard|forget|retract) (?:that|this|it|my)|never mind|just kidding"
    r"|take (?:that|it) back|hard to say|answer(?: is|:) (?:none|unknown)"
    r"|on second thought|my mistake|changed? my mind|correction:|actually,? no(?! \w)|(?:but|no,?|oh) wait"
    r"|i(?: am|'m| was) (?:not (?:\w+ )?(?:sure|certain)|unsure|wrong|mistaken)"
    r"|i (?:do not|don't|cannot|can't) (?:\w+ )?(?:know|tell|be sure|decide|determine))\b"
    r"|(?:^|[.,\n] ?)(?:wait|oops|correction)[,.!:]",
    re.IGNORECASE,
)
# "that is wrong" or "not sure", in a clause that names no value
_DENIAL = re.compile(
    r"\b(?:that|this|it|which|answer)\b.{0,30}(?:incorrect|false|(?:not|n't) (?:correct|right|true|it|the answer))"
    r"|\bwrong\b|\bnot (?:sure|certain|really)\b",
    re.IGNORECASE,
)
# "No, that is not true" agrees with its No
_NEGATIVE_ECHO = re.compile(r",? (?:it|that|this|there)(?: is|'s| was| are)(?: not|n't| incorrect| false)( \w+)?")
_REVISION = re.compile(r"\b(?:actually|really|instead|probably|possible|plausible|i mean|make that)\b", re.IGNORECASE)
# What turns a standalone value in any clause into an offer
_OFFER = re.compile(
    r"\b(?:also|too|equally|as well|correct|valid|acceptable|i|my|me|we|say|argue|answer|alternative|candidate)\b",
    re.IGNORECASE,
)
_CONCESSION = re.compile(r"(?:while|although)\b", re.IGNORECASE)
# A clause of only these words, values, hedges and negations is about the answer, not about the video.
_META_WORD = re.compile(
    r"\b(?:i|we|it|that|this|which|there|the|an?|my|is|are|am|was|be|s|m|d|ll|isn|can|do|don|would|will|should|seems?"
    r"|think|say|mean|choose|pick|select|go|get|with|make|try|and|but|so|then|to|as|well|also|too|both|just|only|still"
    r"|though|although|however|else|if|now|again|hmm|sorry|rather|even|likely|equally|sure|certain|true|right"
    r"|correct|valid|acceptable|fits|works|best|final|second|another|alternative|backup|answers?|options?|choices?"
    r"|total|result|plus|minus|times|point|through|versus|vs|yes|no)\b",
    re.IGNORECASE,
)
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?]) |\n")
_CLAUSE_BOUNDARY = re.compile(
    r"[,;](?![0-9])| - | (?=\(|(?:and|but|so|because|since|if|while|whereas|although|though)\b)", re.IGNORECASE
)
_LIST_SEPARATOR = re.compile(rf"[ ,;/&|+×()\[\]{_BOXED}-]*+(?:and [ ({_BOXED}]*+)?")

_MAX_ANSWER_LENGTH, _MAX_PROSE_LENGTH, _PREFIX_LENGTH = 2000, 300, 100
_MAX_VALUE_COUNT = 5000  # a reply with more is a repetition loop, and parsing it would stall a training step


class _AnswerValueMention(NamedTuple):
    """A value and its span in the text."""

    canonical: str
    start: int
    end: int
    is_standalone: bool  # False for "3 cups" and for the result of an equation

    @property
    def type(self) -> str:
        if self.canonical in ("Yes", "No"):
            return "boolean"
        return "letter" if self.canonical.isalpha() else "number"


def strip_thinking(reply: str) -> str | None:
    """Return the text after the last thinking block of `reply`, or None if a block is still open at its end."""
    text = _THINKING_END.split(reply)[-1]
    return None if _THINKING_START.search(text) else text


def strip_special_tokens(text: str) -> str:
    """Return `text` without chat-template tokens, such as GLM's `<|begin_of_box|>`."""
    return _SPECIAL_TOKEN.sub("", text)


def _strip_markup_and_mark_answer_boxes(reply: str) -> str:
    """Return `reply` as plain text, with `_BOX_START` and `_BOX_END` around each box and answer tag."""
    closers: list[str] = []

    def replace_answer_box_delimiter(match: re.Match[str]) -> str:
        if match["open_tag"] or match["close_tag"]:
            return _BOX_START if match["open_tag"] else _BOX_END
        if match[0] == "}":
            return closers.pop() if closers else " "
        closers.append(_BOX_END if match["open_box"] else " ")
        return _BOX_START if match["open_box"] else match[0][:-1] or " "

    text = _BOX_DELIMITER.sub(replace_answer_box_delimiter, reply.translate(_CHARACTER_MAP).replace("{,}", ","))
    text = _SPECIAL_TOKEN.sub("\n", text) + (_UNPARSED if _BOX_END in closers else "")
    for pattern, replacement in _SUBSTITUTIONS:
        text = pattern.sub(replacement, text)
    return _normalize_spaces(text)


def _normalize_spaces(text: str) -> str:
    """Remove blank lines, repeated spaces, and spaces inside brackets or before punctuation."""
    text = "\n".join(" ".join(words) for line in text.splitlines() if (words := line.split()))
    return re.sub(r"(?<=[(\[]) | (?=[.,;:)\]](?![0-9]))", "", text)


def _replace_equation_with_result(match: re.Match[str]) -> str:
    """Return a sentinel and the result of the equation in `match`. Any other expression is returned unchanged."""
    left, _, result = match[0].rpartition("=")
    result = result.strip(" ()")
    if not _INTEGER.fullmatch(result) or not re.search(r"[A-H]|[0-9)] ?[-+×/^(]", left):
        return match[0]
    if re.match(r"\(?[A-H] ?=", match[0]):
        return _STEP + result
    return (_SUM if re.search("[A-H]", left) else _RESULT) + result


def _mask_enumerated_list_labels(text: str) -> str:
    """Replace with `_ITEM` the labels of each list that counts up from 1 or A, since they offer no answer."""
    lists: list[list[re.Match[str]]] = []
    open_lists: dict[str, list[re.Match[str]]] = {}  # by the label of their next item
    for match in _LIST_LABEL.finditer(text):
        label = match[1]
        items = open_lists.pop(label, [])
        if label in ("1", "A"):
            lists.append(items)
        items.append(match)
        open_lists[str(int(label) + 1) if label.isdigit() else chr(ord(label) + 1)] = items
    label_starts = {match.start() for items in lists if len(items) > 1 for match in items}
    return _LIST_LABEL.sub(lambda match: f"{_ITEM} " if match.start() in label_starts else match[0], text)


def _parse_answer_candidate_at_index(text: str, index: int) -> _AnswerValueMention | None:
    """Return the value that starts at `index`. A number that is not an integer keeps its spelling."""
    if not (match := _VALUE.match(text, index)):
        return None
    token, end, sentinel = match[0].lower(), match.end(), text[index - 1 : index]
    is_option = text[max(0, index - 7) : index].lower() in ("option ", "choice ")
    is_standalone = sentinel == _BOXED or is_option or bool(_STANDALONE_SUFFIX.match(text, end))
    if integer := _INTEGER.fullmatch(token):
        canonical = str(int(integer[1].replace(",", "")))
    elif not token[0].isalpha():
        canonical = token
    elif token in ("yes", "no") or len(token) == 1:
        canonical = token.capitalize()
        is_weak_letter = len(token) == 1 and (match[0].islower() or token == "i") and sentinel != _BOXED
        is_determiner = token in ("a", "no") and not is_standalone
        is_numero = token == "no" and re.match(r"\. ?[0-9]++(?! \w)", text[end : end + 24])  # "No. 7"
        if is_determiner or is_numero or (is_weak_letter and not _WEAK_LETTER_SUFFIX.match(text, end)):
            return None
    else:
        canonical = str(sum(_NUMBER_WORDS[word] for word in re.split("[ -]", token)))
    return _AnswerValueMention(
        canonical, index, end, is_standalone and sentinel not in (_RESULT, _SUM, _STEP, _BOXED_STEP)
    )


def _get_sentence_text_before_index(text: str, index: int) -> str:
    """Return the last `_PREFIX_LENGTH` characters before `index`, or fewer if its sentence starts later."""
    return text[max(0, index - _PREFIX_LENGTH) : index].rpartition("\n")[2].rpartition(". ")[2]


def _find_answer_candidates(text: str) -> Iterator[_AnswerValueMention]:
    """Yield each value in `text` that could be an answer, which excludes timestamps and references."""
    for match in _VALUE.finditer(text):
        value = _parse_answer_candidate_at_index(text, match.start())
        if value and ":" not in match[0] and not _REFERENCE_PREFIX.search(text, max(0, value.start - 8), value.start):
            yield value


def _is_answer_asserted(text: str, value: _AnswerValueMention) -> bool:
    return not _NON_ASSERTION_PREFIX.search(_get_sentence_text_before_index(text, value.start))


def _find_answers_after_pattern(pattern: re.Pattern[str], text: str) -> list[_AnswerValueMention]:
    """Return the asserted values that follow a match of `pattern`."""
    lead_ins = (_LEAD_IN.match(text, match.end()) for match in pattern.finditer(text))
    values = (_parse_answer_candidate_at_index(text, lead_in.end()) for lead_in in lead_ins if lead_in)
    return [value for value in values if value and _is_answer_asserted(text, value)]


def _find_answers_after_sentinel(sentinel: str, text: str) -> list[_AnswerValueMention]:
    return [
        value for match in re.finditer(sentinel, text) if (value := _parse_answer_candidate_at_index(text, match.end()))
    ]


def _find_answers_in_conclusion(text: str) -> list[_AnswerValueMention]:
    """Return the values in a concluding sentence, or in a short reply, if it is complete and has no hedge."""
    last_sentence = _SENTENCE_BOUNDARY.split(text)[-1]
    is_conclusion = _CONCLUSION.match(last_sentence) or _VALUE.fullmatch(last_sentence.strip("()."))
    prose = last_sentence if is_conclusion and _ITEM not in text else text
    is_complete = prose.endswith((".", "!")) or _VALUE.match(prose.lstrip("("))
    if len(prose) > _MAX_PROSE_LENGTH or not is_complete or _HEDGE.search(prose) or re.search(f"[?{_ITEM}]", prose):
        return []
    values = [value for value in _find_answer_candidates(text) if value.start >= len(text) - len(prose)]
    for value in values:
        clause = _CLAUSE_BOUNDARY.split(_get_sentence_text_before_index(text, value.start))[-1]
        if _NEGATION.search(clause) or not _is_answer_asserted(text, value) or clause.endswith((_STEP, _SUM)):
            return []
    predicates = [
        value
        for value in values
        if value.is_standalone and _PREDICATE_PREFIX.search(_get_sentence_text_before_index(text, value.start))
    ]
    claims = predicates or [value for value in values if value.type == "number"]
    return [value for value in values if claims and value.type == claims[0].type]


def _select_most_explicit_answers(text: str) -> list[_AnswerValueMention]:
    """Return the most explicit claims in `text`, and the other claims of their type, which must agree with them."""
    line_starts = _find_answers_after_pattern(_LINE_START, text)
    labels = [value for value in line_starts if value.is_standalone and _LABEL_SUFFIX.match(text, value.end)]
    first_line_end, last_line_start = (text + "\n").index("\n"), text.rfind("\n")
    opening = [value for value in labels if value.start < first_line_end]
    closing = [value for value in labels if value.start > last_line_start]
    announced = _find_answers_after_pattern(_ANNOUNCEMENT, text)
    if (
        claims := _find_answers_after_sentinel(_BOXED, text)
        or _find_answers_after_pattern(_FINAL_ANNOUNCEMENT, text)
        or announced
    ):
        return claims + [value for value in announced + opening if value.type == claims[0].type]

    sums = _find_answers_after_sentinel(_SUM, text)
    totals = _find_answers_after_pattern(_TOTAL_ANNOUNCEMENT, text) + (
        sums if sums and text[sums[-1].end :] in ("", ".") else []
    )
    if claims := [value for value in opening + closing if _LINE_END.match(text, value.end)] or opening:
        return claims + [value for value in labels + totals[-1:] if value.type == claims[0].type]
    if totals:
        return totals
    if closing:
        return [value for value in labels if value.type == closing[0].type]
    values = _find_answer_candidates(text) if _ENDORSEMENT.search(text) else ()
    endorsed = [value for value in values if _ENDORSEMENT.match(text, value.end)]
    return endorsed or _find_answers_after_sentinel(_BOXED_STEP, text) or _find_answers_in_conclusion(text)


def _is_clause_only_about_answer(clause: str) -> bool:
    """Return whether `clause` has no word that describes the video."""
    for pattern in (_NEGATION, _HEDGE, _REVISION, _META_WORD, _VALUE):
        clause = pattern.sub(" ", clause)
    return not re.search(r"[^\W\d_]{2}", clause)


def _is_clause_negated(clause: str) -> bool:
    return len(_NEGATION.findall(clause)) % 2 == 1


def _split_clauses(sentence: str) -> list[str]:
    """Split `sentence` into clauses. A list of values, as in "A, C and D are wrong", is not split."""
    sentence = re.sub(r"(?<=\b[A-H0-9]),? (?:and |or )?(?=[A-H0-9]\b)", " / ", sentence)
    return _CLAUSE_BOUNDARY.split(sentence)


def _offers_alternative_answer(text: str, answer: _AnswerValueMention) -> bool:
    """Return whether a value that differs from `answer` is listed before it, or offered in the text after it."""

    def find_alternatives(span: str) -> list[_AnswerValueMention]:
        return [
            value
            for value in _find_answer_candidates(span)
            if value.type == answer.type and value.canonical != answer.canonical
        ]

    prefix, suffix = _get_sentence_text_before_index(text, answer.start), text[answer.end :]
    if any(_LIST_SEPARATOR.fullmatch(prefix, value.end) for value in find_alternatives(prefix + "(")):
        return True
    line = suffix.partition("\n")[0]
    for value in find_alternatives(line):
        is_listed = value.start <= 8 and _LIST_SEPARATOR.fullmatch(line, 0, value.start) and value.is_standalone
        is_label = value.is_standalone and re.match(r"[.):] \w", line[value.end : value.end + 3])  # "A. cat B. dog"
        if is_listed or (is_label and not _NEGATION.search(line, max(0, value.start - 20), value.end + 30)):
            return True
    if not answer.is_standalone and (unit := re.match(r" [a-z]++", suffix)):  # "3 cups, 4 cups"
        suffix = suffix.replace(unit[0], "")
    for sentence in set(_SENTENCE_BOUNDARY.split(suffix)):
        if _CONCESSION.match(sentence) and _is_clause_negated(sentence):  # "While A may seem right, it is not."
            continue
        is_hedged = _HEDGE.search(sentence) or _REVISION.search(sentence)
        for clause in _split_clauses(sentence):
            if (alternatives := find_alternatives(clause)) and not _is_clause_negated(clause):
                is_standalone = any(value.is_standalone for value in alternatives)
                if is_hedged or (is_standalone and (_OFFER.search(clause) or _is_clause_only_about_answer(clause))):
                    return True
    return False


def _is_answer_retracted(text: str, answer: _AnswerValueMention) -> bool:
    """Return whether the sentence of `answer`, or the text after it, retracts, denies or doubts it."""
    suffix = text[answer.end :]
    if answer.canonical == "No" and (echo := _NEGATIVE_ECHO.match(suffix)):
        suffix = suffix[echo.end() :]
    if _RETRACTION.search(suffix) or _RETRACTION.search(_get_sentence_text_before_index(text, answer.start)):
        return True
    if not any(pattern.search(suffix) for pattern in (_HEDGE, _NEGATION)):
        return False
    is_topic = True  # whether "that" refers to the answer, and not to an option that was named since
    for sentence in _SENTENCE_BOUNDARY.split(answer.canonical + suffix):
        for clause in _split_clauses(sentence):
            values = {value.canonical for value in _find_answer_candidates(clause) if value.type == answer.type}
            if values or _ITEM in clause:
                is_topic = values == {answer.canonical}
            is_doubted = _HEDGE.search(clause) or (_is_clause_negated(clause) if values else _DENIAL.search(clause))
            if is_topic and is_doubted and _is_clause_only_about_answer(clause):
                return True
    return False


def _resolve_single_committed_answer(text: str, claims: list[_AnswerValueMention]) -> str | None:
    """Return the one answer of `claims`, or None if they differ or `text` does not commit to it."""
    if len({claim.canonical for claim in claims}) != 1:
        return None
    first, last = min(claims), max(claims)
    is_valid = (
        (first.type != "number" or _INTEGER.fullmatch(first.canonical))
        and _UNPARSED not in text[last.end :]
        and all(
            _is_answer_asserted(text, claim) and not _NON_ASSERTION_SUFFIX.match(text, claim.end) for claim in claims
        )
        and not _offers_alternative_answer(text, first)
        and not _is_answer_retracted(text, last)
    )
    return first.canonical if is_valid else None


def _extract_answer_from_plain_text(text: str) -> str | None:
    """Return the answer in `text`, which has no markup and whose boxes are already replaced."""
    text = _mask_enumerated_list_labels(_EXPRESSION.sub(_replace_equation_with_result, text))
    return _resolve_single_committed_answer(text, _select_most_explicit_answers(text))


def _extract_answer_from_boxed_text(text: str) -> str | None:
    """Return the answer in `text`, whose answer boxes are marked. Each innermost box is parsed as a reply."""
    if next(itertools.islice(_VALUE.finditer(text), _MAX_VALUE_COUNT, None), None):
        return None
    unparsed_types: set[str] = set()

    def replace_box_with_parsed_answer(match: re.Match[str]) -> str:
        if not (content := match[1].strip()):  # an empty box quotes the prompt
            return ""
        if step := re.fullmatch(r"[A-H] ?= ?(-?[0-9]+)", content):
            return _BOXED_STEP + step[1]
        if (answer := _extract_answer_from_plain_text(content if content.endswith(".") else content + ".")) is None:
            unparsed_types.update(value.type for value in _find_answer_candidates(content))
            return _UNPARSED
        is_step = not answer.isalpha() and _STEP_PREFIX.search(_get_sentence_text_before_index(text, match.start()))
        return f" {_BOXED_STEP if is_step else _BOXED}{answer} "

    replaced = re.sub(f"{_BOX_START}([^{_BOX_START}{_BOX_END}]*+){_BOX_END}", replace_box_with_parsed_answer, text)
    answer = _extract_answer_from_plain_text(_normalize_spaces(re.sub(f"[{_BOX_START}{_BOX_END}]", " ", replaced)))
    return None if answer is None or _AnswerValueMention(answer, 0, 0, True).type in unparsed_types else answer


def normalize_answer(answer: str) -> str | None:
    """Return a ground truth as an integer, `Yes`, `No` or a capital letter, or None if it is not exactly one of them.

    A letter, Yes or No may have text after it. An integer may not: "1. Open the lid" is a free-form answer.
    """
    if len(answer) > _MAX_ANSWER_LENGTH:
        return None
    text = re.sub(r"^(?i:option )?[(\[]?", "", _strip_markup_and_mark_answer_boxes(answer))
    if not (value := _parse_answer_candidate_at_index(text, 0)):
        return None
    suffix = text[value.end :]
    if not suffix.strip(")].!"):
        return value.canonical if value.type != "number" or _INTEGER.fullmatch(value.canonical) else None
    has_explanation = re.match({"letter": r"[.):\]]", "boolean": r"[,.!;:]\s", "number": "$"}[value.type], suffix)
    return _resolve_single_committed_answer(text, [value]) if has_explanation else None


def parse_final_answer(reply: str) -> str | None:
    """Return the one answer that `reply` commits to, in the canonical form of `normalize_answer`, or None."""
    text = strip_thinking(reply)
    return None if text is None else _extract_answer_from_boxed_text(_strip_markup_and_mark_answer_boxes(text))


def compute_score(
    data_source: str = "",
    solution_str: str | None = None,
    ground_truth: str = "",
    extra_info: dict[str, object] | None = None,
    **_: object,
) -> float:
    """Return 1.0 if the final answer of `solution_str` is `ground_truth`, else 0.0. verl calls this signature.

    `extra_info["thinking"]` means that the prompt opens a thinking block, so a reply that closes none scores 0.0.
    """
    if not isinstance(solution_str, str):
        raise TypeError(
            f"solution_str: expected one reply as a str, got {type(solution_str).__name__}. "
            "For a batch, call compute_score once per reply."
        )
    if extra_info and extra_info.get("thinking") and not _THINKING_END.search(solution_str):
        return 0.0
    answer = parse_final_answer(solution_str)
    return float(answer is not None and answer == normalize_answer(str(ground_truth)))
