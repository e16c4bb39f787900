"""The `annotations` stage, which reads the annotation files into a table with one row per question."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.common.progress import log_info
from cuegate_assets.common.text import escape_control_characters, redact_emails
from cuegate_assets.datasets.streaming.annotations.answers import (
    AmbiguousAnswerIndexBaseError,
    AnswerIndexConvention,
    AnswerNumberingDetector,
    derive_format_and_ground_truth,
)
from cuegate_assets.datasets.streaming.annotations.questions import (
    MalformedAnnotation,
    ParsedAnnotation,
    read_annotation_file_questions,
)
from cuegate_assets.datasets.streaming.drop_reasons import StreamingDropReason
from cuegate_assets.datasets.streaming.questions.option_parser import AnswerOption
from cuegate_assets.datasets.streaming.schemas import ANNOTATIONS, AnnotationRow
from cuegate_assets.datasets.streaming.settings import AnnotationFileSettings
from cuegate_assets.readers.paths import VideoPathResolver
from cuegate_assets.tables.outcome import Drop, InputRecordLocation, Outcome

DATA_SOURCE = "cuegate_streaming"


class _QuestionLocation(NamedTuple):
    """Where a question is in the annotation files."""

    file: str
    row: int  # the record's index in its file
    turn: int  # the question's index in its record
    location: str  # for messages, such as "line 7"


class _AnnotationReader:
    """Turns the questions of annotation files into rows, and counts what it reads."""

    def __init__(self, paths: VideoPathResolver, window_s: float) -> None:
        self._get_relative_path, self._window_s = functools.cache(paths.get_relative_path), window_s
        self.record_count = self.question_count = 0

    def read_rows(self, source: AnnotationFileSettings, name: str) -> Iterator[AnnotationRow | Drop]:
        """Yield a row or a drop for each question. From the first answer that may be an index, they are buffered."""
        evidence, numbering = AnswerNumberingDetector(), AnswerIndexConvention(source.first_index, may_be_text=False)
        pending: list[tuple[ParsedAnnotation | MalformedAnnotation, _QuestionLocation]] = []
        row = -1
        for row, (location, questions) in enumerate(read_annotation_file_questions(source.path, source.fields)):
            self.record_count += 1
            self.question_count += len(questions)
            for turn, question in enumerate(questions):
                if isinstance(question, ParsedAnnotation) and question.parsed.options and question.first_index is None:
                    evidence.add_answer(question.answer, question.parsed)
                origin = _QuestionLocation(name, row, turn, location)
                if evidence.number_count and source.first_index is None:
                    pending.append((question, origin))
                else:
                    yield self._build_annotation_row_or_drop(source, question, origin, numbering)
        if row < 0:
            log_info(
                f"Warning: {source.path} has no records. Export it again, or remove it from streaming.annotations."
            )
        if pending:
            numbering = _infer_answer_index_base_or_raise(source, evidence)
            yield from (
                self._build_annotation_row_or_drop(source, question, origin, numbering) for question, origin in pending
            )

    def _build_annotation_row_or_drop(
        self,
        source: AnnotationFileSettings,
        annotation: ParsedAnnotation | MalformedAnnotation,
        origin: _QuestionLocation,
        numbering: AnswerIndexConvention,
    ) -> AnnotationRow | Drop:
        name, row, turn, location = origin
        record_id = f"{name}:{row}:{turn}"
        source_place = f"{name}, {location}"
        if isinstance(annotation, MalformedAnnotation):
            detail = escape_control_characters(f"{source_place}: {annotation.reason}")
            return Drop(
                record_id,
                StreamingDropReason.MALFORMED_RECORD,
                detail,
                location=InputRecordLocation(name, row, source_place),
            )
        if (video := self._get_relative_path(annotation.video)) is None:
            detail = f"{annotation.video[:300]} is not inside video_root; streaming.rewrite_prefixes can map it there"
            source_location = InputRecordLocation(name, row, source_place)
            return Drop(
                record_id, StreamingDropReason.UNSAFE_PATH, f"{source_place}: {detail}", location=source_location
            )
        if annotation.first_index is not None and source.first_index is None:
            numbering = AnswerIndexConvention(annotation.first_index, may_be_text=False)
        response_format, ground_truth = derive_format_and_ground_truth(
            annotation.answer, annotation.parsed, annotation.response_format, numbering
        )
        start = (
            max(0.0, round((annotation.end or 0) - self._window_s, 6)) if annotation.start is None else annotation.start
        )
        question, stem, options = redact_emails(annotation.question), annotation.parsed.stem, annotation.parsed.options
        is_redacted = question != annotation.question
        if is_redacted:
            stem, options = (
                redact_emails(stem),
                tuple(AnswerOption(option.label, redact_emails(option.text)) for option in options),
            )
        row_hash = compute_digest(video, start, annotation.end, annotation.question, ground_truth or annotation.answer)[
            :16
        ]
        return {
            "sample_id": f"{source.split or 'train'}-{row_hash}",
            "record_id": record_id,
            "source_file": name,
            "source_row_id": row,
            "source_place": source_place,
            "split": source.split,
            "select": source.select,
            "video": video,
            "video_start": start,
            "has_own_start": annotation.start is not None,
            "video_end": annotation.end,
            "question": question,
            "stem": stem,
            "options": [{"label": option.label, "text": option.text} for option in options],
            "response_format": response_format,
            "data_source": annotation.data_source or DATA_SOURCE,
            "privacy_redacted": is_redacted,
            "answer": annotation.answer,
            "ground_truth": ground_truth,
            "answered_later": annotation.answered_later,
        }


def _infer_answer_index_base_or_raise(
    source: AnnotationFileSettings, evidence: AnswerNumberingDetector
) -> AnswerIndexConvention:
    try:
        return evidence.infer_numbering()
    except AmbiguousAnswerIndexBaseError:
        raise UsageError(
            f"{source.path}: the answers are option indices, but it is ambiguous whether they start at 0 or 1. "
            f"Set first_index in streaming.annotations: `{{path: {source.path.name}, first_index: 0}}`, or 1."
        ) from None


def _get_unique_file_base_names(sources: list[AnnotationFileSettings]) -> list[str]:
    """Return each file's name without its directory, which a release must not show. Repeated names are numbered."""
    names, name_counts = [], Counter[str]()
    for source in sources:
        name = escape_control_characters(source.path.name)
        name_counts[name] += 1
        names.append(name if name_counts[name] == 1 else f"{name} ({name_counts[name]})")
    return names


def read_annotations(
    sources: list[AnnotationFileSettings],
    video_root: Path,
    rewrite_prefixes: dict[str, str],
    window_s: float,
) -> Outcome:
    """Read every question in `sources` and compute its window. Raise `UsageError` if most questions are unusable."""
    for path, count in Counter(source.path for source in sources).items():
        if count > 1:
            raise UsageError(f"streaming.annotations lists {path} {count} times; expected each file once.")
    reader = _AnnotationReader(VideoPathResolver(video_root, rewrite_prefixes), window_s)
    row_results = itertools.chain.from_iterable(map(reader.read_rows, sources, _get_unique_file_base_names(sources)))
    outcome = Outcome.of(ANNOTATIONS, None, row_results)
    if len(outcome.drops) > max(1, outcome.kept.height):
        counts = f"{len(outcome.drops):,} of {reader.question_count:,}"
        raise UsageError(
            f"{counts} questions in streaming.annotations cannot be used. First error: {outcome.drops[0].detail}"
        )
    return Outcome(reader.question_count, outcome.kept, outcome.drops, {"records": reader.record_count})
