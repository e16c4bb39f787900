"""Iteration over a file's records and the videos that they name, in any layout."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from cuegate_assets.common.errors import UsageError
from cuegate_assets.readers.fields import (
    CHAT_NAMES,
    DEFAULT_NAMES,
    GROUP_NAMES,
    RawRecord,
    RecordFieldNameMapping,
    get_nested_value,
    normalize_field_name,
)
from cuegate_assets.readers.values import (
    format_redacted_repr,
    is_null_or_blank,
    parse_stringified_list_or_dict,
    parse_video_path,
)
from cuegate_assets.tables.record_files import read_file_records_with_locations

_WRAPPER_NAMES = ("data", "annotations", "records", "items", "questions", "database")
_QUESTION_NAMES = frozenset((*DEFAULT_NAMES["question"], *CHAT_NAMES, *GROUP_NAMES))
_NESTING_NAMES = (*CHAT_NAMES, *GROUP_NAMES, "content")
_MAX_NAMES_SHOWN = 20
MAX_DEPTH = 8


class RecordWithFileLocation(NamedTuple):
    location: str  # such as "line 7"
    record: Any
    context: RawRecord  # what the file says outside the record: a wrapper's other fields, and a key as `video_id`


@functools.lru_cache(maxsize=1024)
def _select_keys_by_normalized_name(keys: tuple[str, ...], names: tuple[str, ...]) -> list[str]:
    """Return the `keys` that have one of `names`, in the order of `names`."""
    return [key for name in names for key in keys if normalize_field_name(key) == name]


def _get_video_field_value(record: RawRecord, path: str | None) -> Any:
    """Return the value at `path`, or if that is None the first one under a default name for the video."""
    keys = [path] if path else _select_keys_by_normalized_name(tuple(record), DEFAULT_NAMES["video"])
    for key in keys:
        if not is_null_or_blank(value := get_nested_value(record, key)):
            return value
    return None


def _has_question_field(record: RawRecord, fields: RecordFieldNameMapping) -> bool:
    if fields.question and (fields.question in record or fields.question.partition(".")[0] in record):
        return True
    return not _QUESTION_NAMES.isdisjoint(map(normalize_field_name, record))


def _get_question_list(value: object) -> list[Any] | None:
    """Return the questions of `[question, ...]` or, as in TempCompass, of `{aspect: [question, ...]}`; or None."""
    lists: list[Any] = list(value.values()) if isinstance(value, dict) else [value]
    if not all(isinstance(entries, list) and all(isinstance(e, dict) for e in entries) for entries in lists):
        return None
    return [entry for entries in lists for entry in entries]


def _unpack_keyed_records(mapping: RawRecord, fields: RecordFieldNameMapping) -> list[tuple[Any, RawRecord]] | None:
    """Return the values of `{id: record}` or `{id: questions}`, each with its id as context; None for other layouts."""
    if not all(isinstance(value, dict | list | None) for value in mapping.values()):
        return None
    items: list[tuple[Any, RawRecord]] = []
    question_count = video_count = 0
    for key, value in mapping.items():
        has_question = isinstance(value, dict) and _has_question_field(value, fields)
        if not has_question and (questions := _get_question_list(value)) is not None:
            value, has_question = {"questions": questions}, True
        question_count += has_question
        video_count += isinstance(value, dict) and _get_video_field_value(value, fields.video) is not None
        items.append((value, {"video_id": key}))
    # One record in nested parts, such as {"media": {"video": ...}, "qa": {"question": ...}}, has no such majority.
    return items if 2 * max(question_count, video_count) > len(items) else None


def _unpack_record_container(value: Any, fields: RecordFieldNameMapping) -> list[tuple[Any, RawRecord]] | None:
    """Return the items of a list, a wrapper or a mapping by id, each with its context. Return None for a record."""
    if isinstance(value, list):
        return [(item, {}) for item in value]
    if not isinstance(value, dict) or _get_video_field_value(value, fields.video) is not None:
        return None
    for name in _WRAPPER_NAMES:
        inner = value.get(name)
        if isinstance(inner, dict | list) and not _has_question_field({k: None for k in value if k != name}, fields):
            siblings = {key: field for key, field in value.items() if key != name and not _get_question_list(field)}
            items = [(item, {}) for item in inner] if isinstance(inner, list) else _unpack_keyed_records(inner, fields)
            if items is not None:
                return [(item, {**siblings, **context}) for item, context in items]
    return None if _has_question_field(value, fields) else _unpack_keyed_records(value, fields)


def _iter_nested_records(
    located: RecordWithFileLocation, fields: RecordFieldNameMapping, depth: int
) -> Iterator[RecordWithFileLocation]:
    items = (
        _unpack_record_container(located.record, fields)
        if depth < MAX_DEPTH and "video_id" not in located.context
        else None
    )
    if items is None:
        yield located
        return
    for number, (item, context) in enumerate(items, 1):
        inner = RecordWithFileLocation(f"{located.location}, item {number}", item, {**located.context, **context})
        yield from _iter_nested_records(inner, fields, depth + 1)


def iter_records(path: Path, fields: RecordFieldNameMapping) -> Iterator[RecordWithFileLocation]:
    """Yield each record of the file at `path`, from inside any lists, wrappers and mappings by id."""
    for location, value in read_file_records_with_locations(path):
        yield from _iter_nested_records(RecordWithFileLocation(location, value, {}), fields, 0)


def build_missing_fields_error(path: Path, record: RawRecord, missing_fields: list[str]) -> UsageError:
    """Return the error for a file whose `record` has no key for `missing_fields`."""
    names = ", ".join(map(format_redacted_repr, list(record)[:_MAX_NAMES_SHOWN]))
    entry = ", ".join(f"{field}: FIELD" for field in missing_fields)
    defaults = "; ".join(f"{field} as {', '.join(DEFAULT_NAMES[field])}" for field in missing_fields)
    return UsageError(
        f"{path} has the fields {names}, and none is known to hold the {' or the '.join(missing_fields)}. Name it "
        f"beside the file's path in the settings: `fields: {{{entry}}}`, with a dotted path such as `meta.clip` for "
        f"a nested field. By default CueGate looks for {defaults}."
    )


def parse_video_field(value: object) -> tuple[str, RawRecord]:
    """Return the path in a video field, and its mapping if it has one. Raise `ValueError` unless it has one path."""
    value = parse_stringified_list_or_dict(value)
    if isinstance(value, list):
        if len(value) != 1:
            raise ValueError(f"expected one video, got {len(value)}")
        value = value[0]
    if not isinstance(value, dict):
        return parse_video_path(value), {}
    path = _get_video_field_value(value, None)
    if is_null_or_blank(path := value.get("url") if path is None else path):
        raise ValueError(
            f"expected a mapping with a value for `video` or `path`, "
            f"got the keys {format_redacted_repr(list(value))}; "
            "a video that is embedded must be saved as a file"
        )
    return parse_video_path(path), value


def _iter_record_video_paths(record: RawRecord, path: str | None, depth: int = 0) -> Iterator[str]:
    """Yield the videos of `record`, and of its questions, chat turns and content parts."""
    if (value := _get_video_field_value(record, path)) is not None:
        yield parse_video_field(value)[0]
    head, _, rest = (path or "").partition(".")
    keys = {
        *_select_keys_by_normalized_name(tuple(record), _NESTING_NAMES),
        *([head] if rest and value is None else []),
    }
    for key in keys if depth < MAX_DEPTH else ():
        entries = parse_stringified_list_or_dict(record.get(key))
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict):
                yield from _iter_record_video_paths(entry, rest if key == head else path, depth + 1)


def read_video_paths(path: Path, fields: RecordFieldNameMapping) -> set[str]:
    """Return the videos that the file names. Raise at a record that names none, since it could not be screened."""
    videos: set[str] = set()
    for location, record, context in iter_records(path, fields):
        if not isinstance(record, dict):
            raise UsageError(
                f"{path}, {location}: expected a record with fields such as `video`, "
                f"got {format_redacted_repr(record)}."
            )
        try:
            record_videos = set(_iter_record_video_paths(record, fields.video)) or set(
                _iter_record_video_paths(context, None)
            )
        except ValueError as error:
            raise UsageError(f"{path}, {location}: invalid video field: {error}.") from None
        if not record_videos and not videos:
            raise build_missing_fields_error(path, record, ["video"])
        if not record_videos or "" in record_videos:
            raise UsageError(f"{path}, {location}: the video is missing or empty. Fix or remove the record.")
        videos |= record_videos
    return videos
