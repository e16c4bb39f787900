"""Parsing of an annotated answer into a label, Yes, No or an integer for the reward. The whole answer must parse."""

import functools
import re
import string
from typing import NamedTuple

from cuegate_assets.common.text import split_casefolded_words
from cuegate_assets.datasets.streaming.annotations.option_lists import LABEL
from cuegate_assets.datasets.streaming.questions.option_parser import ParsedQuestion, convert_to_half_width
from cuegate_assets.datasets.streaming.schemas import VerifiableAnswerFormat

# The only <answer> element, perhaps after reasoning; \boxed{B}; "The answer is B."; or **B**
_WRAPPER = re.compile(
    r"(?:(?!<answer>).)*+<answer>([^<]*+)</answer>|\\(?:boxed|text|textbf)\{(.*)\}\.?"
    r"|(?:the )?(?:correct |right |final )?answer(?: is\b:?|:)(.*)|(?:\*\*|[$`])([^*$`]+)(?:\*\*|[$`])\.?",
    re.IGNORECASE | re.DOTALL,
)
_MAX_WRAPPERS = 4
# "B", "b.", "(B)" or "Option 2"
_LABEL_ALONE = re.compile(r"(?:(?i:option|caption|choice|sentence) )?[(\[\"]?([A-Za-z1-9])[)\]\"]?[.:]?")
_SECOND_LABEL = re.compile(r"(?<!\w)[A-H](?:[.):\]]|$)")
_INDEX = re.compile(r"[0-9]{1,2}")
# 7, -7, 1,200 or 7.0
_INTEGER = re.compile(r"([+-]?(?:[1-9][0-9]{0,2}(?:,[0-9]{3}){1,5}|[0-9]{1,18}))(?:\.00?)?")
_NUMBER_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen twenty"""
_WORD_VALUES = {
    **{word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())},
    **dict.fromkeys(("yes", "true", "是", "是的", "对", "有"), "Yes"),
    **dict.fromkeys(("no", "false", "否", "不是", "不", "没有"), "No"),
}
# "Yes, it is" or "No. The door is shut": one clause with a subject, which "No. 7" and "No, thanks" lack
_YES_NO_CLAUSE = re.compile(r"(yes|no)[,.!] ((?:it|he|she|they|there|the|this|that|an?)\b[^.?!;]+)")
_QUALIFIERS = frozenset(
    {"yes", "but", "or", "if", "unless", "although", "though", "however", "maybe", "perhaps", "depends", "except"}
)
_FORMATS = {"".join(split_casefolded_words(name)): name.value for name in VerifiableAnswerFormat}


class AnswerIndexConvention(NamedTuple):
    """What a number means as an answer to lettered options, throughout one file."""

    first_index: int | None  # None if numbers are not indices
    may_be_text: bool


class AmbiguousAnswerIndexBaseError(Exception):
    """A file's answers are indices, and nothing in it shows whether they start at 0 or at 1."""


@functools.lru_cache(maxsize=1024)  # most answers are one of a few labels
def _strip_answer_wrappers(answer: str) -> str:
    for _ in range(_MAX_WRAPPERS):
        if not (match := _WRAPPER.fullmatch(answer)):
            break
        answer = match[match.lastindex or 0].strip()
    return answer


def _normalize_answer_text(text: str) -> str:
    return " ".join(convert_to_half_width(text).split()).rstrip(".。")


def _find_option_labels_by_text(question: ParsedQuestion, text: str) -> list[str]:
    """Return the labels of the options whose text is `text`: exactly, or else in any letter case."""
    expected = _normalize_answer_text(text)
    # Normalizing keeps an option's spaces, so a multi-word option cannot equal a one-word answer, the usual case.
    is_one_word = " " not in expected
    texts = [
        (option.label, _normalize_answer_text(option.text))
        for option in question.options
        if not (is_one_word and " " in option.text)
    ]
    if not texts:
        return []
    exact = [label for label, option_text in texts if option_text == expected]
    return exact or [label for label, option_text in texts if option_text.casefold() == expected.casefold()]


def _could_be_option_index(answer: str, question: ParsedQuestion) -> bool:
    return bool(_INDEX.fullmatch(answer)) and question.labels.isalpha()


class AnswerNumberingDetector:
    """What the answers of one file show about its numbers: whether they are indices, and where those start."""

    def __init__(self) -> None:
        self.number_count = self._answer_count = 0
        self._has_zero = self._has_last = self._has_index = self._has_text = False

    def add_answer(self, answer: str, question: ParsedQuestion) -> None:
        """Add the `answer` to a `question` that has options."""
        answer = _strip_answer_wrappers(answer)
        self._answer_count += 1
        if not _could_be_option_index(answer, question):
            self._has_text = self._has_text or bool(_find_option_labels_by_text(question, answer))
            return
        self.number_count += 1
        number, option_count = int(answer), ord(max(question.labels)) - ord("A") + 1
        if _find_option_labels_by_text(question, answer):
            self._has_text |= number > option_count  # a text that could also be an index shows nothing
        elif number <= option_count:
            self._has_index = True
            self._has_zero |= number == 0
            self._has_last |= number == option_count

    def infer_numbering(self) -> AnswerIndexConvention:
        """Raise `AmbiguousAnswerIndexBaseError` if most answers are indices, and they could start at 0 or at 1."""
        if not self._has_index:
            return AnswerIndexConvention(None, may_be_text=self._has_text)
        if self._has_zero != self._has_last:
            return AnswerIndexConvention(0 if self._has_zero else 1, self._has_text)
        if 2 * self.number_count > self._answer_count:
            raise AmbiguousAnswerIndexBaseError
        return AnswerIndexConvention(None, may_be_text=False)  # a few numeric answers drop only their own rows


def _find_option_labels_for_number(
    number: int, by_text: list[str], question: ParsedQuestion, numbering: AnswerIndexConvention
) -> set[str]:
    """Return every label that `number` may mean. If the file shows no convention, that is its text and both indices."""
    first_index, may_be_text = numbering
    bases = [first_index] if first_index is not None else [] if may_be_text else [0, 1]
    letters = {string.ascii_uppercase[number - base] for base in bases if 0 <= number - base < 26}
    by_index = letters.intersection(question.labels)
    return by_index if first_index is not None and not may_be_text else by_index | set(by_text)


def _find_option_labels_for_answer(answer: str, by_text: list[str], question: ParsedQuestion) -> set[str]:
    """Return every label that `answer` may mean: as an option's text, as a label, or as a label with its own text."""
    half_width = convert_to_half_width(answer)
    if match := _LABEL_ALONE.fullmatch(half_width):
        return {*by_text, match[1].upper()} if not by_text or match[1] in question.labels else set(by_text)
    if (match := LABEL.match(half_width)) and match[1].upper() in _find_option_labels_by_text(
        question, answer[match.end() :]
    ):
        return {*by_text, match[1].upper()}
    return set(by_text)


def _resolve_answer_to_option_label(
    answer: str, question: ParsedQuestion, numbering: AnswerIndexConvention
) -> str | None:
    """Return the label of the one option that the unwrapped `answer` can mean, or None."""
    by_text = _find_option_labels_by_text(question, answer)
    if _could_be_option_index(answer, question):
        labels = _find_option_labels_for_number(int(answer), by_text, question, numbering)
    else:
        labels = _find_option_labels_for_answer(answer, by_text, question)
    if not labels and (
        value := _canonicalize_annotated_answer(answer)
    ):  # "one" or "true" may be an option's text in other words
        labels = {option.label for option in question.options if _normalize_answer_text(option.text) == value}
    return labels.pop() if len(labels) == 1 else None


@functools.lru_cache(maxsize=1024)
def _canonicalize_annotated_answer(answer: str) -> str | None:
    """Return the unwrapped `answer` as Yes, No, an integer or a capital letter, or None if it is anything else."""
    text = _normalize_answer_text(answer).rstrip("!").strip('"“”').replace("\u2212", "-")
    if value := _WORD_VALUES.get(text.casefold()):
        return value
    if match := _INTEGER.fullmatch(text):
        return str(int(match[1].replace(",", "")))
    if (match := _LABEL_ALONE.fullmatch(text)) and match[1].isalpha():
        return match[1].upper()
    clause = _YES_NO_CLAUSE.fullmatch(text.casefold())
    if (
        clause
        and _QUALIFIERS.isdisjoint(split_casefolded_words(clause[2]))
        and not re.search(r"\bno\b(?! \w)", clause[2])
    ):
        return clause[1].capitalize()
    return None


def parse_answer_without_options(answer: str) -> str | None:
    """Return the value of `answer` where its options are unknown, as in an audit. "B. A whisk" is then B."""
    answer = _strip_answer_wrappers(answer.strip())
    if value := _canonicalize_annotated_answer(answer):
        return value
    match = LABEL.match(convert_to_half_width(answer))
    is_one_label = match and match[1].isupper() and not _SECOND_LABEL.search(answer, match.end())
    return match[1] if match and is_one_label else None


def infer_response_format(value: str | None) -> str:
    """Return the response format of the parsed answer `value`."""
    if value is None or value.startswith("-"):
        return "Open-ended"
    if value in ("Yes", "No"):
        return VerifiableAnswerFormat.BINARY
    return VerifiableAnswerFormat.COUNTING if value.isdecimal() else VerifiableAnswerFormat.MULTIPLE_CHOICE


@functools.lru_cache(maxsize=64)
def _parse_response_format(stated_format: str) -> str:
    return _FORMATS.get("".join(split_casefolded_words(stated_format)), stated_format)


def derive_format_and_ground_truth(
    answer: str, question: ParsedQuestion, stated_format: str | None, numbering: AnswerIndexConvention
) -> tuple[str, str | None]:
    """Return the row's response format, and its ground truth or None if `answer` is not a value of that format."""
    answer = _strip_answer_wrappers(answer)
    value, label = _canonicalize_annotated_answer(answer), None
    if question.options:
        label = _resolve_answer_to_option_label(answer, question, numbering)
    elif value in ("Y", "N"):  # without options, these letters are not labels
        value = "Yes" if value == "Y" else "No"
    if stated_format:
        response_format = _parse_response_format(stated_format)
    elif question.options and (label or infer_response_format(value) != VerifiableAnswerFormat.BINARY):
        response_format = VerifiableAnswerFormat.MULTIPLE_CHOICE
    else:
        response_format = infer_response_format(value)
    if response_format == VerifiableAnswerFormat.MULTIPLE_CHOICE and question.options:
        return response_format, label
    return response_format, value if infer_response_format(value) == response_format else None
