"""A record's own list of options, which takes precedence over anything in its question that looks like one."""

import re
import string
from collections.abc import Sequence
from typing import Any

from cuegate_assets.datasets.streaming.questions.option_parser import (
    AnswerOption,
    ParsedQuestion,
    convert_to_half_width,
    find_option_label_matches,
    parse_stem_and_options,
)
from cuegate_assets.readers.values import (
    coerce_value_to_text,
    format_redacted_repr,
    is_null_or_blank,
    parse_stringified_list_or_dict,
)

# "B. ", "(b) ", "[2] ", "Option B: " or "B - ", before an option's text; but not the "1." of "1.5 m"
LABEL = re.compile(
    r"(?:(?i:option|caption|choice|sentence) )?[(\[]?([A-Za-z]|[1-9](?!\.\d|:\d))"
    r"(?:\.(?![A-Z]\.)|[)\]:、]| [-–](?= )) ?"
)
_DIGITS = "123456789"
_TEXT_KEYS = ("choice", "text", "option", "content", "value")
_LABEL_KEYS = ("label", "key", "letter", "choice_id", "option_id", "id", "index")


def parse_option_list(value: object) -> list[str]:
    """Return the entries of an options field, with "" for an empty one. Raise `ValueError` if it is not a list."""
    value = parse_stringified_list_or_dict(value)
    if isinstance(value, str):
        return _split_options_text(coerce_value_to_text(value))
    if isinstance(value, dict):
        return _format_labelled_options(list(value.items()))
    if not isinstance(value, list):
        raise ValueError("expected a list of options")
    if value and all(isinstance(entry, dict) for entry in value):  # as in STAR
        pairs = [
            (_get_first_non_null_field(entry, _LABEL_KEYS), _get_first_non_null_field(entry, _TEXT_KEYS))
            for entry in value
        ]
        if all(text is None for _, text in pairs):
            raise ValueError(f"expected each option's text under one of {', '.join(_TEXT_KEYS)}")
        return _format_labelled_options(pairs)
    if ... in value or (len(value) > 5 and value[3] == "..."):
        raise ValueError("the list was abbreviated with '...' when it was saved; expected every option")
    return [_coerce_option_to_text(entry) for entry in value]


def _coerce_option_to_text(entry: object) -> str:
    return (
        "" if is_null_or_blank(entry) or entry != entry else coerce_value_to_text(entry)
    )  # pandas writes an empty cell as NaN


def _get_first_non_null_field(entry: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((entry[key] for key in keys if entry.get(key) is not None), None)


def _format_labelled_options(pairs: list[tuple[Any, Any]]) -> list[str]:
    """Return the entries for pairs of label and text. Indices from 0 are left out, since they repeat the order."""
    labels, texts = [str(label) for label, _ in pairs], [_coerce_option_to_text(text) for _, text in pairs]
    if set(labels) == {"None"} or labels == [str(index) for index in range(len(labels))]:
        return texts
    if not all(re.fullmatch("[A-Za-z1-9]", label) for label in labels):
        raise ValueError("expected labels such as A and B, or indices in order")
    return [f"{label}. {text}" for label, text in zip(labels, texts, strict=True) if text]


def _split_options_text(text: str) -> list[str]:
    """Split one cell into options: at its line breaks, or else at its labels."""
    lines = [line.strip() for line in re.split(r"\n|\\n", text)]
    if len(lines) > 1:
        return lines
    starts = [marker.start for marker in find_option_label_matches(text)]
    if starts[:1] != [0]:
        raise ValueError('expected a list such as ["red", "blue"], labels such as A. and B., or one option per line')
    return [text[start:end].strip() for start, end in zip(starts, [*starts[1:], len(text)], strict=True)]


def merge_options_into_question(question: str, entries: Sequence[str]) -> tuple[str, ParsedQuestion]:
    """Return the question as it is asked, and its stem and options. Raise `ValueError` if `entries` are ambiguous.

    The entries are appended to `question`, unless it has the same options already.
    """
    in_text = parse_stem_and_options(question)
    if not any(entries):
        return question, in_text
    options, lines = _parse_labelled_options(entries) or _assign_option_letters(entries)
    if len(options) < 2:
        raise ValueError(f"options: expected at least 2, got {len(options)}")
    if options == in_text.options:
        return question, in_text
    if sorted(option.text for option in options) == sorted(option.text for option in in_text.options):
        raise ValueError(
            f"options: the question has the same options as {format_redacted_repr(lines)} under other labels, "
            "so the answer is ambiguous"
        )
    return "\n".join([question, *lines]), ParsedQuestion(question, options)


def _parse_labelled_options(entries: Sequence[str]) -> tuple[tuple[AnswerOption, ...], list[str]] | None:
    """Return the options and their lines if the entries have labels, or else None. Empty entries are skipped."""
    lines = [entry for entry in entries if entry]
    matches = [(LABEL.match(convert_to_half_width(line)), line) for line in lines]
    options = tuple(AnswerOption(match[1].upper(), line[match.end() :].strip()) for match, line in matches if match)
    empty_labels = [option.label for option in options if not option.text]
    if len(empty_labels) == len(options) or any(map(str.isdecimal, empty_labels)):
        return None  # "4." is a number with a full stop
    labels = "".join(sorted(option.label for option in options))
    if len(options) < 2 or not (string.ascii_uppercase.startswith(labels) or _DIGITS.startswith(labels)):
        # Labels with a gap, as when an option was removed, are still labels. Initials come in any order.
        in_order = "".join(option.label for option in options)
        if len(options) < len(lines) or in_order != labels or len(set(labels)) < len(labels) or labels[:1] not in "A1":
            return None
    if len(options) < len(lines):
        raise ValueError(f"options: {len(options)} of {len(lines)} entries have a label; expected all or none")
    return options, lines


def _assign_option_letters(entries: Sequence[str]) -> tuple[tuple[AnswerOption, ...], list[str]]:
    """Label each entry with the letter of its index, so that an empty entry does not shift the others."""
    if len(entries) > len(string.ascii_uppercase):
        raise ValueError(f"options: expected at most 26, got {len(entries)}")
    options = tuple(
        AnswerOption(label, entry) for label, entry in zip(string.ascii_uppercase, entries, strict=False) if entry
    )
    return options, [f"{option.label}. {option.text}" for option in options]
