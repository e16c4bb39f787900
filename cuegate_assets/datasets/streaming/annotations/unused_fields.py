"""Detecting a field that is not read although it looks like a time or a list of options."""

import datetime
import functools
import re
from collections.abc import Container
from typing import Literal, NamedTuple

from cuegate_assets.datasets.streaming.questions.option_parser import parse_stem_and_options
from cuegate_assets.readers.fields import normalize_field_name, split_field_name_into_words
from cuegate_assets.readers.records import MAX_DEPTH
from cuegate_assets.readers.values import is_null_or_blank, parse_stringified_list_or_dict

SuspectKind = Literal["time", "options"]


def _make_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Fields of public sets and of CueGate's tables that describe the video, or the way to the answer.
_UNRELATED_NAMES = _make_word_set("""
    thoughts subtitles object_tracking point_tracking action_localisation sound_localisation grounded_question
    situations question_program hops kinds teacher_prompt raw_reference_prompt empty_reference_prompt cue_text tag
    tags keywords category categories video_categories
""")
_TIME_WORDS = _make_word_set("""
    t ts tc pts at when until till from to asked start starts end ends begin stop onset offset cutoff moment moments
    s sec secs second seconds ms msec millis milliseconds min minute minutes frame frames span spans segment
    segments window windows interval intervals range bound bounds clip
""")
_TIME_NAME = re.compile(r"(?<![^_])time|times?(?![^_])|stamp|时间|时刻|時間")
# A length, a count, a size or a date is not a time in the video.
_QUANTITY_WORDS = _make_word_set("""
    duration length len count num n number total size shape resolution ratio rate fps pixels bbox box created
    updated
""")
_ID_WORDS = frozenset({"id", "ids", "uid", "idx", "index", "name", "path", "file", "type", "score"})
_OPTION_WORDS = _make_word_set("""
    option options opt opts choice choices candidate candidates distractor distractors alternative alternatives
    answers 选项
""")
_OPTION_COLUMN = re.compile(
    r"(?:answer|ans|a)_(?:\d+|[a-j])|[b-j]|(?:op|opt|option|choice)[a-j]|(?:wrong|incorrect)_answer.*"
)
_ANSWER_WORDS = frozenset({"correct", "right", "gold", "gt", "answer"})

_CLOCK_OR_SECONDS = r"(?:\d+(?:[:;]\d\d){1,3}(?:[.,]\d+)?|\d+(?:[.,]\d+)? ?(?:ms|s|secs?|seconds?))"
_TIME_VALUE = re.compile(rf"\[?(?:[\d:.,]+s? ?(?:-->|[-–~,]|to) ?)?{_CLOCK_OR_SECONDS}\]?")
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
_MAX_TIME_LENGTH = 60


class UnreadTimeOrOptionsField(NamedTuple):
    path: str
    value: object
    kind: SuspectKind


@functools.lru_cache(maxsize=4096)
def _classify_field_name(name: str) -> Literal["time", "options", "unrelated", "neutral"]:
    """Return what `name` suggests. A field with a neutral name is judged by its value."""
    words, normalized = set(split_field_name_into_words(name)), normalize_field_name(name)
    if normalized in _UNRELATED_NAMES or normalized in ("min_frames", "max_frames"):
        return "unrelated"
    if words & _QUANTITY_WORDS and not (words & {"frame"} and words & {"num", "number"}):
        return "unrelated"
    if _TIME_NAME.search(normalized) or "frame" in words or (words & _TIME_WORDS and not words & _ID_WORDS):
        return "time"
    if _OPTION_COLUMN.fullmatch(normalized) or (words & _OPTION_WORDS and not words & (_ID_WORDS | _ANSWER_WORDS)):
        return "options"
    return "neutral"


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _could_be_time(value: object, depth: int = 0) -> bool:
    """Return whether `value` fits a name that suggests a time, as "night" does not fit `time_of_day`."""
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return depth < MAX_DEPTH and any(_could_be_time(item, depth + 1) for item in items)
    if isinstance(value, str):
        is_text = len(value) > _MAX_TIME_LENGTH or re.match(r"[^\W\d]{2}.*[\d_.-]\w*[^\W\d]|[^\W\d]+_", value)
        return not is_text and not _DATE.match(value) and re.search(r"\d", value) is not None
    return not isinstance(value, bool | datetime.date | None)


def _looks_like_time(value: object) -> bool:
    """Return whether `value` is a clock time, a number with a unit of time, or an ascending pair of numbers."""
    if isinstance(value, list):
        is_range = len(value) == 2 and all(map(_is_number, value)) and 0 <= value[0] < value[1]
        return is_range or all(isinstance(item, str) and _looks_like_time(item) for item in value)
    if isinstance(value, str):
        return len(value) <= _MAX_TIME_LENGTH and _TIME_VALUE.fullmatch(value.strip()) is not None
    return isinstance(value, datetime.timedelta | datetime.time)


def _looks_like_options(value: object) -> bool:
    """Return whether `value` is a list of texts or numbers, a mapping by label, or a text that is only options."""
    if isinstance(value, list):
        texts = [item.get("text") or item.get("choice") if isinstance(item, dict) else item for item in value]
        return 2 <= len(texts) <= 26 and all(isinstance(text, str) or _is_number(text) for text in texts)
    if isinstance(value, dict):
        return {"A", "B"} <= {str(key).upper() for key in value}
    if not isinstance(value, str):
        return False
    parsed = parse_stem_and_options(value)
    return bool(parsed.options and not parsed.stem) or ("|" in value and "\n" not in value)


def find_unread_time_or_options_field(
    path: str, value: object, skipped_paths: Container[str], *, needs_options: bool, depth: int = 0
) -> UnreadTimeOrOptionsField | None:
    """Return the first field at or under `path`, apart from `skipped_paths`, that looks like a time or like options.

    Unless the question `needs_options`, a list is suspect only if it is a direct field with a name for options.
    """
    name = path.rpartition(".")[2]
    name_kind = _classify_field_name(name)
    if (
        name_kind == "unrelated"
        or path in skipped_paths
        or is_null_or_blank(value := parse_stringified_list_or_dict(value))
    ):
        return None
    if name == "clip" and isinstance(value, dict) and {"source", "spans"} <= value.keys():
        return None  # CueGate's own tables, whose `videos` column gives the same window
    if needs_options and isinstance(value, dict) and _looks_like_options(value):
        return UnreadTimeOrOptionsField(path, value, "options")
    children = [
        (f"{path}.{key}", child)
        for item in (value if isinstance(value, list) else [value])
        if isinstance(item, dict) and depth < MAX_DEPTH
        for key, child in item.items()
    ]
    for child_path, child in children:
        if suspect := find_unread_time_or_options_field(
            child_path, child, skipped_paths, needs_options=needs_options, depth=depth + 1
        ):
            return suspect
    has_named_child = any(child_path in skipped_paths for child_path, _ in children)
    if name_kind == "options":
        is_suspect = not isinstance(value, bool) and not has_named_child and (needs_options or not depth)
        return UnreadTimeOrOptionsField(path, value, "options") if is_suspect else None
    if (name_kind == "time" and not has_named_child and _could_be_time(value)) or _looks_like_time(value):
        return UnreadTimeOrOptionsField(path, value, "time")
    return UnreadTimeOrOptionsField(path, value, "options") if needs_options and _looks_like_options(value) else None
