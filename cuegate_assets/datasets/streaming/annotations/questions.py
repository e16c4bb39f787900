"""Reading and validation of the questions in an annotation file."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.text import split_casefolded_words
from cuegate_assets.datasets.streaming.annotations.layouts import CONTEXT_PREFIX, AnnotationRecordSplitter
from cuegate_assets.datasets.streaming.annotations.option_lists import merge_options_into_question, parse_option_list
from cuegate_assets.datasets.streaming.annotations.question_text import clean_question
from cuegate_assets.datasets.streaming.annotations.scopes import AnnotationFieldScope
from cuegate_assets.datasets.streaming.annotations.times import resolve_annotation_time_window
from cuegate_assets.datasets.streaming.annotations.unused_fields import (
    UnreadTimeOrOptionsField,
    find_unread_time_or_options_field,
)
from cuegate_assets.datasets.streaming.questions.option_parser import ParsedQuestion
from cuegate_assets.readers.fields import (
    DEFAULT_NAMES,
    RawRecord,
    RecordFieldNameMapping,
    normalize_field_name,
)
from cuegate_assets.readers.records import build_missing_fields_error, iter_records
from cuegate_assets.readers.values import coerce_value_to_text, format_redacted_repr

_BATCH_SIZE = 256  # records per step; running one step at a time is much faster than interleaving the steps
_REQUIRED_FIELDS = ("video", "question", "answer")
_DELAYED_MODES = (["event", "trigger"], ["continuous", "output"])
_PARSERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys((*_REQUIRED_FIELDS, "response_format", "interaction_mode", "data_source"), coerce_value_to_text),
    "options": parse_option_list,
}


class ParsedAnnotation(NamedTuple):
    video: str
    start: float | None  # None unless the record gives a start
    end: float | None  # None for a question that is asked at the end of its video
    question: str  # with its options
    parsed: ParsedQuestion
    answer: str
    first_index: int | None  # the index of the first option, if the layout defines it
    response_format: str | None
    answered_later: bool
    data_source: str | None


class MalformedAnnotation(NamedTuple):
    reason: str


def read_annotation_file_questions(
    path: Path, fields: RecordFieldNameMapping
) -> Iterator[tuple[str, list[ParsedAnnotation | MalformedAnnotation]]]:
    """Yield the location and the questions of each record in the file at `path`.

    Raise `UsageError` if a question has an unused field that looks like a time or like options, and after the last
    record if none had a known layout, or if a path in `fields` matched nothing.
    """
    reader, records, first_record = AnnotationRecordSplitter(fields), iter_records(path, fields), None
    seen_fields: set[str] = set()
    while batch := list(itertools.islice(records, _BATCH_SIZE)):
        first_record = first_record or next((record for _, record, _ in batch if isinstance(record, dict)), None)
        scopes_by_record = [
            (location, reader.split_record_into_questions(record, context)) for location, record, context in batch
        ]
        results = []
        for location, scopes in scopes_by_record:
            questions: list[ParsedAnnotation | MalformedAnnotation] = []
            for scope in scopes:
                if isinstance(scope, ValueError):
                    questions.append(MalformedAnnotation(str(scope)))
                    seen_fields.update(_REQUIRED_FIELDS)  # the record's own error says more than a layout error would
                    continue
                seen_fields.update(scope.values)
                questions.append(question := _parse_annotation_from_fields(scope))
                if scope.unused and isinstance(question, ParsedAnnotation) and "test_info" not in scope.values:
                    _reject_unread_time_or_options(
                        scope, question, reader.scope_reader.skipped_paths, f"{path}, {location}"
                    )
            results.append((location, questions))
        yield from results
    if first_record:
        _validate_required_fields_found(path, fields, first_record, seen_fields, reader.scope_reader.matched_paths)


def _parse_annotation_from_fields(scope: AnnotationFieldScope) -> ParsedAnnotation | MalformedAnnotation:
    values: dict[str, Any] = {}
    for field, (path, value) in scope.values.items():
        if parser := _PARSERS.get(field):
            try:
                values[field] = parser(value)
            except ValueError as error:
                return MalformedAnnotation(f"{path} is {format_redacted_repr(value)}: {error}")
    for field in _REQUIRED_FIELDS:
        if not values.get(field):
            return MalformedAnnotation(f"the {field} is empty")
    try:
        question, parsed = merge_options_into_question(clean_question(values["question"]), values.get("options", ()))
        start, end, is_answered_later = resolve_annotation_time_window(scope.times)
    except ValueError as error:
        return MalformedAnnotation(str(error))
    if "interaction_mode" in values:
        is_answered_later = split_casefolded_words(values["interaction_mode"]) in _DELAYED_MODES
    is_answered_later |= "test_info" in scope.values  # OVO-Bench's forward tasks
    first_index = 0 if scope.values["answer"][0] == "mc_question.answer_id" else None  # Perception Test
    video, answer = values["video"], values["answer"]
    response_format, data_source = values.get("response_format"), values.get("data_source")
    return ParsedAnnotation(
        video, start, end, question, parsed, answer, first_index, response_format, is_answered_later, data_source
    )


def _reject_unread_time_or_options(
    scope: AnnotationFieldScope, question: ParsedAnnotation, skipped_paths: set[str], location: str
) -> None:
    for path, value in scope.unused:
        needs_options = not question.parsed.options and not path.startswith(CONTEXT_PREFIX)
        if suspect := find_unread_time_or_options_field(path, value, skipped_paths, needs_options=needs_options):
            raise UsageError(f"{location}: {_format_unread_field_error(suspect)}")
        if path.startswith(CONTEXT_PREFIX) and isinstance(value, dict | list):
            skipped_paths.add(path)  # every record shares it, and it may be large


def _format_unread_field_error(suspect: UnreadTimeOrOptionsField) -> str:
    name = format_redacted_repr(suspect.path)
    if suspect.kind == "time":
        meaning, entry = "a time", f"`fields: {{time: {name}}}` (or `start` or `end`)"
    else:
        meaning, entry = "options", f"`fields: {{options: {name}}}` (or a list with one field for each option)"
    return (
        f"the field {name} is not read, but its value {format_redacted_repr(suspect.value)} looks like {meaning}. "
        f"Beside the file's path in the settings, write {entry} to read it, "
        f"or `fields: {{ignore: [{name}]}}` to ignore it."
    )


def _validate_required_fields_found(
    path: Path, fields: RecordFieldNameMapping, record: RawRecord, seen_fields: set[str], matched_paths: set[str]
) -> None:
    """Raise if a required field, or a path in `fields`, has no value in any record and no key in `record`."""
    for field, field_path in fields.get_configured_field_paths():
        if field_path not in matched_paths and field_path not in record:
            raise UsageError(
                f"{path}: no record has a value for `fields: {{{field}: {field_path}}}`. "
                f"The first has the fields {format_redacted_repr(list(record))}."
            )
    names = set(map(normalize_field_name, record))
    missing_fields = [
        field
        for field in _REQUIRED_FIELDS
        if field not in seen_fields and not getattr(fields, field) and names.isdisjoint(DEFAULT_NAMES[field])
    ]
    if missing_fields:
        raise build_missing_fields_error(path, record, missing_fields)
