"""Leak detection for free-text cues: rule-based checks, and the requests to the judge."""

import re
from enum import StrEnum, auto

from cuegate_assets.common.text import contains_negation_word, extract_word_stems, split_casefolded_words
from cuegate_assets.common.timestamps import split_timestamps_from_text
from cuegate_assets.datasets.streaming.questions.option_parser import ParsedQuestion, build_parsed_question_from_row
from cuegate_assets.datasets.streaming.schemas import QuestionPoolRow, VerifiableAnswerFormat
from cuegate_assets.models.request import Choice, Failure, Request
from cuegate_assets.models.role import Ask
from cuegate_assets.reward import normalize_answer

MAX_CUE_WORDS = 24


class CueLeakReason(StrEnum):
    """Why a free-text cue was rejected."""

    NOT_ONE_SHORT_SENTENCE = auto()
    TIME_OUTSIDE_WINDOW = auto()
    TIME_WITHOUT_UNIT = auto()
    NAMES_AN_OPTION = auto()
    ECHOES_THE_ANSWER = auto()
    MAKES_A_CLAIM = auto()
    GIVES_A_COUNT = auto()
    JUDGED_A_LEAK = auto()


_NUMBER = re.compile(r"\b\d+(?:\.\d+)?\b")
_SECOND_SENTENCE = re.compile(r"[a-z]{2}[.!?] +[A-Z]")
_OPTION_REFERENCE = re.compile(
    r"\b(?i:answer|options?|choices?|correct)\b|\([A-H]\)|(?<![\w.'’-])[B-H](?![\w'’-]|\.\w)"
)
_ASSERTION = re.compile(
    r"\b(?:yes|indeed|clearly|definitely|absent|absence|missing|there(?: is| are| was| were|['’]s)"
    r"|(?:confirm\w*|not(?:e|ice|ing)|see|shows?|showing|prov\w+) (?:that|how)"
    r"|you(?: will|['’]ll| can) (?:see|find|notice))\b",
    re.IGNORECASE,
)
_AUXILIARY_STEMS = extract_word_stems("do does did has have there any")
_INDIRECT_QUESTION = re.compile(r"\b(?:whether|if)\b.*", re.IGNORECASE)
_QUANTITY_WORDS = frozenset(
    {"both", "pair", "couple", "duo", "twin", "trio", "triple", "quartet", "dozen", "twice", "thrice", "once"}
    | {
        "single",
        "lone",
        "sole",
        "solitary",
        "only",
        "alone",
        "no",
        "none",
        "nobody",
        "empty",
        "third",
        "fourth",
        "fifth",
    }
)


def _echoes_correct_option(cue: str, question: ParsedQuestion, label: str) -> bool:
    """Return whether `cue` contains at least two, or half, of the word stems unique to the option `label`."""
    other_stems = extract_word_stems(
        " ".join([question.stem, *(option.text for option in question.options if option.label != label)])
    )
    unique_stems = extract_word_stems(question.get_option_text(label) or "") - other_stems
    shared_count = len(unique_stems & extract_word_stems(cue))
    return shared_count >= 2 or 0 < len(unique_stems) <= 2 * shared_count


def find_cue_leak_rule_violation(cue: str, row: QuestionPoolRow) -> CueLeakReason | None:
    """Return the first rule that `cue` violates for `row`, or None."""
    if not 3 <= len(cue.split()) <= MAX_CUE_WORDS or _SECOND_SENTENCE.search(cue):
        return CueLeakReason.NOT_ONE_SHORT_SENTENCE
    times, text = split_timestamps_from_text(cue)
    if any(not row["video_start"] <= time <= row["video_end"] for time in times):
        return CueLeakReason.TIME_OUTSIDE_WINDOW
    question = build_parsed_question_from_row(row)
    stem_words = set(split_casefolded_words(question.stem))
    # "around 35" may be a time, which `localize` could not move to a clip that starts at zero.
    numbers = (float(number) for number in _NUMBER.findall(text) if number not in stem_words)
    if any(0 < row["video_start"] <= number <= row["video_end"] for number in numbers):
        return CueLeakReason.TIME_WITHOUT_UNIT
    if any(set(split_casefolded_words(match)) - stem_words for match in _OPTION_REFERENCE.findall(text)):
        return CueLeakReason.NAMES_AN_OPTION
    if row["response_format"] == VerifiableAnswerFormat.MULTIPLE_CHOICE:
        return CueLeakReason.ECHOES_THE_ANSWER if _echoes_correct_option(text, question, row["ground_truth"]) else None
    if row["response_format"] == VerifiableAnswerFormat.BINARY:
        asserted_text = _INDIRECT_QUESTION.sub("", text)
        # "Look at the dog standing up" presupposes what "Is the dog standing up?" asks.
        restates_question = extract_word_stems(question.stem) - _AUXILIARY_STEMS <= extract_word_stems(asserted_text)
        return (
            CueLeakReason.MAKES_A_CLAIM
            if restates_question or _ASSERTION.search(asserted_text) or contains_negation_word(asserted_text)
            else None
        )
    for word in split_casefolded_words(
        re.sub(r"\b(?:each|every|which) one\b|\bone by one\b", "", text, flags=re.IGNORECASE)
    ):
        number = normalize_answer(word) or ""
        if number == row["ground_truth"] or (
            word not in stem_words and (number.isdecimal() or word in _QUANTITY_WORDS)
        ):
            return CueLeakReason.GIVES_A_COUNT
    return None


def get_answer_and_candidates(row: QuestionPoolRow) -> tuple[str, tuple[str, ...]]:
    """Return the correct answer and all candidate answers. For a multiple-choice `row`, these are option texts."""
    question, ground_truth = build_parsed_question_from_row(row), row["ground_truth"]
    if row["response_format"] == VerifiableAnswerFormat.MULTIPLE_CHOICE:
        return question.get_option_text(ground_truth) or ground_truth, tuple(
            dict.fromkeys(option.text for option in question.options)
        )
    return ground_truth, ("Yes", "No") if row["response_format"] == VerifiableAnswerFormat.BINARY else tuple(
        map(str, range(21))
    )


async def find_cue_leak_with_judge_model(ask: Ask, cue: str, row: QuestionPoolRow) -> StrEnum | None:
    """Return the reason to reject `cue`, or None if the judge passes it twice. A failed request rejects it.

    The judge first tries to answer the question from the cue, and then classifies the cue given the answer.
    """
    answer, candidates = get_answer_and_candidates(row)
    fields = {"question": row["question"], "answer": answer, "cue": cue}
    for task, choices, leak_choice in (
        ("read_cue", (*candidates, "cannot tell"), answer),
        ("leak", ("points", "reveals"), "reveals"),
    ):
        reply = await ask(Request(task, Choice, fields, choices, objections=(leak_choice,)))
        if isinstance(reply, Failure):
            return reply.reason
        if reply.answer == leak_choice:
            return CueLeakReason.JUDGED_A_LEAK
    return None
