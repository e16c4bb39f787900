"""Collecting a question's fields from the nested mappings around it: record, group entry, chat turn and video."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from cuegate_assets.readers.fields import (
    CHAT_NAMES,
    DEFAULT_NAMES,
    GROUP_NAMES,
    RawRecord,
    RecordFieldNameMapping,
    get_nested_value,
    normalize_field_name,
)
from cuegate_assets.readers.values import is_null_or_blank

TIME_FIELDS = ("time", "start", "end", "answer_time")
_RECORD_NAMES = {
    **DEFAULT_NAMES,
    "chat": CHAT_NAMES,
    "group": GROUP_NAMES,
    **{name: (name,) for name in ("answer_time", "response_format", "interaction_mode", "data_source", "test_info")},
}
_MESSAGE_NAMES = {**_RECORD_NAMES, "role": ("role", "from"), "content": ("content", "value", "text"), "type": ("type",)}
_SECONDS_SUFFIX = re.compile(r"(?:_in)?_(?:s|secs?|seconds)$")
# a0 as in NExT-QA, option_1, choice a, or a bare letter
_OPTION_COLUMN = re.compile(r"(a(?=_\d)|option|choice|)_?((?<=.)\d{1,2}|[a-j])")


@dataclass(slots=True)
class AnnotationFieldScope:
    """The fields that apply at one level of a record. Each value comes with its dotted path from the record."""

    values: dict[str, tuple[str, Any]]  # by field; the innermost level wins
    times: tuple[tuple[str, str, Any], ...]  # the field, path and value of every time at any level
    unused: tuple[tuple[str, Any], ...]


EMPTY_SCOPE = AnnotationFieldScope({}, (), ())


class _RecordKeyToFieldMap(NamedTuple):
    """How to read the mappings that have one sequence of keys."""

    entries: list[tuple[str, str, str | None]]  # key, path and field, with a field's preferred key last
    option_keys: list[str]
    configured: list[tuple[str, str, str]]  # field, path in the mapping, and path in `fields`


class AnnotationFieldScopeReader:
    """Reads mappings into scopes, by the default names and the `fields` setting of one file."""

    def __init__(self, fields: RecordFieldNameMapping) -> None:
        self._fields, self._paths = fields, fields.get_configured_field_paths()
        self._get_key_map = functools.lru_cache(maxsize=1024)(self._map_record_keys_to_fields)
        self.matched_paths: set[str] = set()  # the paths in `fields` that had a value in some mapping
        # Without list indices, as `find_unread_time_or_options_field` builds them.
        self.skipped_paths = {*fields.ignore, *(re.sub(r"\.\d+\b", "", path) for _, path in self._paths)}

    def extend_scope_with_fields(
        self, mapping: RawRecord, prefix: str, parent: AnnotationFieldScope, *, is_message: bool = False
    ) -> AnnotationFieldScope:
        """Return `parent` extended by the fields of `mapping`, whose path from the record is `prefix`."""
        key_map = self._get_key_map(tuple(mapping), prefix, is_message)
        values, times, unused = parent.values.copy(), parent.times, parent.unused
        for key, path, field in key_map.entries:
            value = mapping[key]
            if (not value or (type(value) is str and value.isspace())) and is_null_or_blank(value):  # calls it rarely
                continue
            if field is None:
                unused += ((path, value),)
            elif field in TIME_FIELDS:
                times += ((field, path, value),)
            else:
                previous = values.get(field)
                # A video, chat or list of options that is overridden may hold a time or other options.
                if previous and field in ("video", "chat", "group", "options") and previous[1] != value:
                    is_same_level = previous is not parent.values.get(field)
                    unused += (
                        (previous,)
                        if is_same_level and (field != "video" or _looks_like_list_or_dict(previous[1]))
                        else ()
                    )
                values[field] = (path, value)
        if key_map.option_keys:
            self._add_option_columns(values, prefix + key_map.option_keys[0], map(mapping.get, key_map.option_keys))
        option_values = []
        for field, relative_path, configured_path in key_map.configured:
            value = get_nested_value(mapping, relative_path)
            if field == "options" and isinstance(self._fields.options, list):
                option_values.append(value)
            elif is_null_or_blank(value):
                continue
            elif field in TIME_FIELDS:
                times += ((field, prefix + relative_path, value),)
            else:
                values[field] = (prefix + relative_path, value)
            if not is_null_or_blank(value):
                self.matched_paths.add(configured_path)
        if option_values:
            self._add_option_columns(values, "options", option_values)
        return AnnotationFieldScope(values, times, unused)

    @staticmethod
    def _add_option_columns(values: dict[str, tuple[str, Any]], path: str, cells: Iterable[Any]) -> None:
        if not all(map(is_null_or_blank, options := list(cells))):
            values["options"] = (path, options)

    def _map_record_keys_to_fields(self, keys: tuple[str, ...], prefix: str, is_message: bool) -> _RecordKeyToFieldMap:
        configured = [(field, path.removeprefix(prefix), path) for field, path in self._paths]
        claimed_keys = {relative_path for _, relative_path, _ in configured}
        keys = tuple(key for key in keys if key not in claimed_keys and f"{prefix}{key}" not in self._fields.ignore)
        names = _MESSAGE_NAMES if is_message else _RECORD_NAMES
        ranked = [(*_match_key_to_default_field(key, names), key) for key in keys]
        has_options = self._fields.options or any(field == "options" for field, _, _ in ranked)
        option_keys = [] if has_options else _find_option_column_names(keys)
        entries: list[tuple[str, str, str | None]] = []
        for field, _, key in sorted(ranked, key=lambda entry: -entry[1]):
            is_overridden = field in ("video", "question", "options", "answer") and getattr(self._fields, field)
            if (is_overridden and field == "video") or (field == "chat" and self._fields.question):
                entries.append((key, f"{prefix}{key}", None))  # not read, but it may hold a time
            elif not is_overridden and key not in option_keys:
                entries.append((key, f"{prefix}{key}", field))
        return _RecordKeyToFieldMap(entries, option_keys, configured)


def _looks_like_list_or_dict(value: object) -> bool:
    return isinstance(value, dict | list) or str(value).startswith(("{", "["))


def _match_key_to_default_field(key: str, names: dict[str, tuple[str, ...]]) -> tuple[str | None, int]:
    """Return the field that `key` is a default name of, or None, and its rank among the names; the lowest wins."""
    name = normalize_field_name(key)
    for field, field_names in names.items():
        candidate = _SECONDS_SUFFIX.sub("", name) if field in TIME_FIELDS else name
        if candidate in field_names:
            return field, 2 * field_names.index(candidate) + (key != name)
    return None, 0


def _find_option_column_names(keys: Iterable[str]) -> list[str]:
    """Return the longest run of keys such as `a0`, `a1` or `A`, `B`, in order, if it has at least two."""
    by_prefix: dict[str, dict[str, str]] = {}
    for key in keys:
        if match := _OPTION_COLUMN.fullmatch(normalize_field_name(key)):
            by_prefix.setdefault(match[1], {})[match[2]] = key
    runs: list[list[str]] = [[]]
    for by_label in by_prefix.values():
        for labels in ("abcdefghij", [str(number) for number in range(0 if "0" in by_label else 1, 27)]):
            length = next((index for index, label in enumerate(labels) if label not in by_label), len(labels))
            runs.append([by_label[label] for label in labels[:length]])
    longest = max(runs, key=len)
    return longest if len(longest) > 1 else []
