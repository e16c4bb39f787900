"""Cleaning a question's text of what belongs to its source's prompt format."""

import functools
import re

from cuegate_assets.datasets.streaming.questions.option_parser import find_option_label_matches, parse_stem_and_options

_PLACEHOLDER = re.compile(r"(?:<(?:video|image)>(?:\s|\\n(?![a-z]))*)")
_PLACEHOLDERS = ("<video>", "<image>")
_ESCAPE = "\\n"
_ESCAPED_LINE_BREAK = re.compile(r"(?<!\\)(?:\\r)?\\n")

# A format instruction is a sentence that starts with one of these verbs, contains one of these format terms, and has
# no word outside the three lists. So "Give the number of cups." is part of the question, and stays.
# A sentence with such a verb that names a <think> or <answer> tag is one too, whatever its other words.
_VERBS = """answer response respond reply give provide output return write state put enclose wrap select choose pick
think explain"""
_FORMAT_TERMS = """letter letters label only just directly yes number numeral digit digits integer word words phrase
sentence sentences tag tags boxed format json explain explanation explanations reasoning monologue
step steps detail brief briefly
concise concisely short true text"""
_OTHER_WORDS = """a an the your you it its this that these those to of from for with without within in into inside
between on by as at and or no not do don t s e g i etc b c d f one single whole full complete exactly either using use
please kindly now first then finally final end before after should must be is need option options choice choices
answers answering question correct best right most appropriate suitable accurate likely given provided
following above below listed available multiple corresponding corresponds matches matching based video capital
uppercase arabic numerical numeric value false nothing else anything any other additional extra further include
including followed why how about carefully thinking thought process reason justify let us me few form simple simply
parentheses brackets example like such detailed enclosed wrapped placed internal"""
_FORMAT_TERM_SET = frozenset(_FORMAT_TERMS.split())
_VOCABULARY = frozenset(f"{_VERBS} {_FORMAT_TERMS} {_OTHER_WORDS}".split())
_OPENING = (
    r"(?:(?:please|kindly|only|just|directly|now|first|then|finally|you(?: must| should| need to)?|let['’]s),? ){0,3}"
    rf"(?:{'|'.join(_VERBS.split())}|(?:your|the) (?:final )?(?:answer|response|reasoning)|do not|don['’]t)\b"
)
_INSTRUCTION = re.compile(
    # At the start of a sentence, or capitalized after an option that has no full stop
    r"(?:(?<![^\n(\[?？。])|(?<=[.?!:>)\]] )|(?<=\s\s)|(?<=\\n)|(?<= )(?=[A-Z(]))"
    rf"(?P<bracket>[(\[])?(?i:{_OPENING})"
    r"(?:e\.g\.|i\.e\.|etc\.(?=\))|[^.?!:\n]){0,240}?"
    r"(?(bracket)\.?[)\]]\.?|(?:[.!:]|(?=\n|\\n|\Z)))(?=\s|\\n|\Z)"
)
_REPLY_TAG = re.compile(r"<(?:think|answer)>")
_WORD = re.compile(r"[^\W_]+")
# A last line that invites the reply, as in "The best answer is:" or "Best option: ("
_REPLY_PREFIX = re.compile(r"(?i:(?:the |your )?(?:best |correct |final )?(?:answer|option)(?: is)?: ?\(?)")
_TO_LOWERCASE_WORDS = bytes(byte if bytes([byte]).isalpha() else ord(" ") for byte in range(256)).lower()
_ENCODED_VERBS = frozenset(_VERBS.encode().split())


def clean_question(question: str) -> str:
    """Return `question` as it is stored.

    It removes a `<video>` or `<image>` placeholder at either end, decodes escaped line breaks between options, and
    removes instructions on the format of the reply, since CueGate appends its own.
    """
    question = _remove_media_placeholder(question.replace("\r\n", "\n").strip())
    if "\\n" in question and _has_escaped_option_separator(question):
        question = _ESCAPED_LINE_BREAK.sub("\n", question).strip()
    body, _, last_line = question.rpartition("\n")
    if body and _REPLY_PREFIX.fullmatch(last_line):
        question = body.rstrip()
    return _remove_format_instructions(question) if _has_instruction_verb(question) else question


def _remove_media_placeholder(question: str) -> str:
    if match := _PLACEHOLDER.match(question):
        return question[match.end() :]
    if question.endswith(_PLACEHOLDERS):
        return question[: question.rindex("<")].rstrip().removesuffix("\\n")
    return question


def _has_escaped_option_separator(question: str) -> bool:
    return any(
        question[max(0, m.start - 16) : m.start].rstrip(" \t").endswith("\\n")
        for m in find_option_label_matches(question)
    )


def _has_instruction_verb(question: str) -> bool:
    """A fast test that spares most questions the search for `_INSTRUCTION`."""
    encoded = question.replace("\\n", " ").encode("ascii", "replace")
    return not _ENCODED_VERBS.isdisjoint(encoded.translate(_TO_LOWERCASE_WORDS).split())


def _is_format_instruction(sentence: str) -> bool:
    words = _WORD.findall(sentence.casefold())
    if _REPLY_TAG.search(sentence):
        return True
    return not _FORMAT_TERM_SET.isdisjoint(words) and all(word in _VOCABULARY or word.isdecimal() for word in words)


def _remove_format_instructions(question: str) -> str:
    """Remove the instructions in the stem and after the last option. Options and quoted text are not changed."""
    matches = [match for match in _INSTRUCTION.finditer(question) if _is_format_instruction(match[0])]
    if not matches:
        return question
    # The letters in "Reply with (A) or (B)" are no markers.
    markers = find_option_label_matches(_INSTRUCTION.sub(_mask_format_instruction, question))
    options_start = markers[0].start if markers else len(question)
    last_option_start = len(question) - len(question[markers[-1].end :].lstrip()) if markers else len(question)
    segments, start, quote_count, counted_to = [], 0, 0, 0
    for match in matches:
        quote_count += sum(question.count(quote, counted_to, match.start()) for quote in '"“”')
        counted_to = match.start()
        if quote_count % 2 == 0 and not options_start <= match.start() <= last_option_start:
            segments.append(question[start : match.start()])
            start = match.end()
    cleaned = functools.reduce(_join_text_around_instruction, [*segments, question[start:]])
    return (
        cleaned if parse_stem_and_options(cleaned).stem else question
    )  # an instruction that is the whole stem is the question


def _mask_format_instruction(match: re.Match[str]) -> str:
    return "x" * len(match[0]) if _is_format_instruction(match[0]) else match[0]


def _join_text_around_instruction(left: str, right: str) -> str:
    """Join the text on both sides of a removed instruction, with a line break if either side had one."""
    separator = "\n" if right.lstrip(" ").startswith("\n") or left.endswith("\n") else " "
    return f"{left.rstrip().removesuffix(_ESCAPE)}{separator}{right.lstrip().removeprefix(_ESCAPE)}".strip()
