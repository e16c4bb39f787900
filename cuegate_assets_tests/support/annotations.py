"""Utilities that parse annotation records without a project or a build."""

import tempfile
from pathlib import Path

from cuegate_assets.datasets.streaming.annotations.questions import read_annotation_file_questions
from cuegate_assets.datasets.streaming.settings import AnnotationFileSettings
from cuegate_assets.datasets.streaming.stages.annotations import read_annotations
from cuegate_assets.readers.fields import RecordFieldNameMapping
from cuegate_assets_tests.support.project import write_json_lines

WINDOW_S = 30


def parse_annotation_file(path, **fields):
    """Return the questions parsed from the file at `path`, with `fields` as the field mapping."""
    return [
        question
        for _, questions in read_annotation_file_questions(path, RecordFieldNameMapping(**fields))
        for question in questions
    ]


def parse_records(records, **fields):
    """Write `records` to a temporary JSON Lines file, and return the questions parsed from it."""
    with tempfile.TemporaryDirectory() as directory:
        return parse_annotation_file(write_json_lines(Path(directory, "qa.jsonl"), records), **fields)


def run_annotations_stage(*paths, rewrite_prefixes=None, **fields):
    """Return the outcome of the `annotations` stage for the files at `paths`."""
    sources = [AnnotationFileSettings(path=path, fields=fields) for path in paths]
    return read_annotations(sources, paths[0].parent, rewrite_prefixes or {}, WINDOW_S)
