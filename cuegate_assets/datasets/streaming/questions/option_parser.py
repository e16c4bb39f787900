"""The parser that splits a question into its stem and options. It runs in linear time."""

import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

# White space, a question mark, a colon, a literal backslash-n, or a Chinese or Japanese character
_MARKER_BOUNDARY = r"(?:(?<![^\s?:\u3002-\u9fff])|(?<=\\n))"
_FULL_WIDTH = re.compile(r"[\uff01-\uff5e]")
# If two styles find the same number of options, the earlier wins. No two match at one index.
_STYLES = (
    r"(?:Option|Caption|Choice|Sentence) ([A-H1-8])[:.)]",
    r"([A-H])\.(?![A-Z]\.)",  # but not the A of "A.I."
    r"([A-H])\)",
    r"\(([A-H])\)",
    r"\[([A-H])\]",
    r"([A-H])[:、]",
    r"([A-H]) [-–](?= )",
    r"\(?([a-h])\)",
    r"([a-h])\.(?=\s)",
    r"\(?([1-8])[.)](?=\s)",
)
# A lookahead, since one style's marker can contain another's.
_ANY_STYLE = re.compile(f"{_MARKER_BOUNDARY}(?={'|'.join(f'({style})' for style in _STYLES)})")
# The last character of a possible marker. It matches wherever `_ANY_STYLE` does, and is much faster to search for.
_MARKER_END = re.compile(r"[.):\]、–-](?:(?<=[A-Ha-h1-8][.):\]、])(?<!(?<!\\)[a-z]..)|(?<=[A-H] [-–]))")
# The "B." of "red.B.blue", but not of "J.B. Hunt"
_UNSPACED_LABEL = re.compile(r"(?<=[\s.?:!;,])(?<!\b[A-Z]\.)([A-H])\.(?![A-Z]\.)")
# The "．J." of "B．J.B. Hunt". Its stop is masked, or the label would read as one more initial.
_INITIAL_AFTER_FULL_WIDTH_LABEL = re.compile(r"(．[A-Z])\.")
# Without H, since a list that reaches H may continue past what `_MARKER_END` counts.
_REGULAR_MARKERS = [
    [f"{separator}{letter}{punctuation} " for letter in "ABCDEFG"] for punctuation in ".)" for separator in "\n "
]
# "C. " at the start of a line
_LINE_LABEL = re.compile(r"^([A-Z])\. ", re.MULTILINE)
_HEADING = re.compile(r"(?:\b(?:options|choices)(?: are)? ?:)$", re.IGNORECASE)
_TRAILING_INSTRUCTION = re.compile(
    r"\s(?:Please |Only )?(?:[Aa]nswer|[Ss]elect|[Cc]hoose|[Rr]espond|[Rr]eply|[Gg]ive)\b.{0,40}"
    r"\b(?:letter|option|answer|choice)s?\b"
)

_MarkerCandidate = tuple[str, int, int]  # a label, and the start and end index of its marker


@dataclass(frozen=True, slots=True)
class AnswerOption:
    label: str
    text: str


@dataclass(frozen=True, slots=True)
class ParsedQuestion:
    """A question split into its stem and options."""

    stem: str
    options: tuple[AnswerOption, ...] = ()

    @property
    def labels(self) -> str:
        return "".join([option.label for option in self.options])

    @property
    def has_sequential_labels(self) -> bool:
        return string.ascii_uppercase.startswith(labels := self.labels) or "12345678".startswith(labels)

    def get_option_text(self, label: str) -> str | None:
        """Return the text of the option with `label`, or None unless exactly one option has it."""
        texts = [option.text for option in self.options if option.label == label]
        return texts[0] if len(texts) == 1 else None


class OptionLabelMatch(NamedTuple):
    """An option's label with its punctuation, such as "(B)", and its indices in the question."""

    label: str
    start: int
    end: int
    starts_line: bool = True
    starts_sentence: bool = True


def convert_to_half_width(text: str) -> str:
    """Replace full-width letters and signs, as in `Ａ．` and `（A）`, one for one, so that indices do not change."""
    return text if text.isascii() else _FULL_WIDTH.sub(lambda match: chr(ord(match[0]) - 0xFEE0), text)


def parse_stem_and_options(question: str) -> ParsedQuestion:
    """Return the stem and options of `question`. If no options are found, the whole text is the stem."""
    max_marker_count = len(_MARKER_END.findall(convert_to_half_width(question)))
    if max_marker_count < 2:
        return ParsedQuestion(question.strip())
    labels: Sequence[str] = string.ascii_uppercase
    if not (texts := _split_stem_and_sequential_options(question, max_marker_count)):
        markers = find_option_label_matches(question)
        if not markers:
            return ParsedQuestion(question.strip())
        labels = [marker.label for marker in markers]
        starts, ends = [0, *(marker.end for marker in markers)], [*(marker.start for marker in markers), None]
        texts = [_unescape_newlines_and_strip(question[start:end]) for start, end in zip(starts, ends, strict=True)]
    stem, *texts = texts
    texts[-1] = _TRAILING_INSTRUCTION.split(texts[-1].partition("\n")[0], maxsplit=1)[0].strip()
    if stem.endswith(":"):
        stem = _HEADING.sub("", stem).strip()
    return ParsedQuestion(stem, tuple(map(AnswerOption, labels, texts)))


def _split_stem_and_sequential_options(question: str, marker_count: int) -> list[str] | None:
    """Return the stem and the options' texts, if all `marker_count` possible markers form one regular list.

    This is the common case. The result is the same as from `find_option_label_matches`, which is several times slower.
    """
    for markers in _REGULAR_MARKERS:
        if markers[0] in question and "\\" not in question:
            texts, rest = [], question
            for marker in markers[:marker_count]:
                text, _, rest = rest.partition(marker)
                texts.append(text.strip())
            texts.append(rest.strip())
            return texts if len(texts) > marker_count and all(texts) else None
    return None


def find_option_label_matches(question: str) -> list[OptionLabelMatch]:
    """Return the markers of the options in `question`: at least two, or none."""
    text = convert_to_half_width(_INITIAL_AFTER_FULL_WIDTH_LABEL.sub(r"\1_", question))
    line_markers = _find_line_start_option_labels(text)
    markers = max(
        (_select_option_label_sequence(text, candidates) for candidates in _find_option_labels_by_style(text)),
        key=len,
        default=[],
    )
    # A final list of lettered lines beats steps that are numbered or lettered before it, and may run past H.
    if len(line_markers) > len(markers) or (len(line_markers) > 1 and markers[-1].start < line_markers[0].start):
        markers = line_markers
    if len(markers) < 2 or markers[0].label not in "A1":
        markers = max(markers, _find_unspaced_option_labels(text), key=len)
    return markers if len(markers) > 1 else []


def _find_line_start_option_labels(question: str) -> list[OptionLabelMatch]:
    """Return the markers of the last lines that start with a letter, if the letters run from A without a gap."""
    markers = [OptionLabelMatch(match[1], match.start(), match.end()) for match in _LINE_LABEL.finditer(question)]
    count = ord(markers[-1].label) - ord("A") + 1 if markers else 0
    markers = markers[-count:]
    return markers if "".join([marker.label for marker in markers]) == string.ascii_uppercase[:count] else []


def _find_unspaced_option_labels(question: str) -> list[OptionLabelMatch]:
    """Return the markers of "How many.A.3.B.4", if the letters run from A without a gap and each has a text."""
    markers = _filter_plausible_option_labels(
        question, [(match[1], *match.span()) for match in _UNSPACED_LABEL.finditer(question)]
    )
    return markers if string.ascii_uppercase.startswith("".join(marker.label for marker in markers)) else []


def _unescape_newlines_and_strip(text: str) -> str:
    return text.replace("\\n", "\n").strip()


def _find_option_labels_by_style(question: str) -> list[list[_MarkerCandidate]]:
    """Return the matches of each style, in the order of `_STYLES`."""
    by_style: dict[int, list[_MarkerCandidate]] = {}
    for match in _ANY_STYLE.finditer(question):
        group = match.lastindex or 0  # the style's group, which contains the label's
        by_style.setdefault(group, []).append((match[group + 1].upper(), *match.span(group)))
    return [by_style[group] for group in sorted(by_style)]


def _select_option_label_sequence(question: str, candidates: list[_MarkerCandidate]) -> list[OptionLabelMatch]:
    markers = _filter_plausible_option_labels(question, candidates)
    if len(markers) < 2:
        return []
    first_index = _find_first_option_label_index(markers)
    selected, rest = markers[first_index : first_index + 1], markers[first_index + 1 :]
    line_labels = {marker.label for marker in rest if marker.starts_line}
    for marker in rest:
        # Where options have lines of their own, a marker inside a line counts only if it fills a gap.
        fills_gap = marker.label not in line_labels and ord(marker.label) == ord(selected[-1].label) + 1
        if marker.starts_line or not line_labels or fills_gap:
            selected.append(marker)
    return selected if len({marker.label for marker in selected}) > 1 else []


def _filter_plausible_option_labels(question: str, candidates: list[_MarkerCandidate]) -> list[OptionLabelMatch]:
    """Return the candidates that start a line or are followed by text, which the "C." of "Vitamin C." is not."""
    markers = []
    limits = [start for _, start, _ in candidates[1:]] + [len(question)]
    for (label, start, end), limit in zip(candidates, limits, strict=False):
        prefix = question[max(0, start - 16) : start].replace("\\n", "\n").rstrip(" \t")
        starts_line = not prefix or prefix.endswith("\n")
        if starts_line or _unescape_newlines_and_strip(question[end:limit]):
            markers.append(OptionLabelMatch(label, start, end, starts_line, starts_line or prefix[-1] in "?:.!"))
    return markers


def _find_first_option_label_index(markers: list[OptionLabelMatch]) -> int:
    """Return the index of the first marker after the stem. Ambiguity resolves early, as a short stem cannot leak."""
    first_index = next((index for index, marker in enumerate(markers[:-1]) if marker.starts_sentence), 0)
    starts_list = markers[first_index].label in "A1" or not any(m.label in "A1" for m in markers[:first_index])
    return first_index if starts_list else 0


def build_parsed_question_from_row(row: Mapping[str, Any]) -> ParsedQuestion:
    """Return the stem and options that were stored with a pool row."""
    return ParsedQuestion(
        row["stem"], tuple([AnswerOption(option["label"], option["text"]) for option in row["options"]])
    )
