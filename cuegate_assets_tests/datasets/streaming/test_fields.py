"""Fields that are unknown, nested, empty or private."""

import json
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.progress import register_log_listener
from cuegate_assets.datasets.streaming.annotations.questions import MalformedAnnotation, ParsedAnnotation
from cuegate_assets.readers.fields import RecordFieldNameMapping
from cuegate_assets.readers.records import read_video_paths
from cuegate_assets.readers.values import parse_stringified_list_or_dict
from cuegate_assets.tables import record_files
from cuegate_assets_tests.support.annotations import parse_annotation_file, parse_records, run_annotations_stage
from cuegate_assets_tests.support.project import write_json_lines

FLAT = {"video": "a.mp4", "question": "What is in the box?", "answer": "1"}
OPTIONS = ["Ink", "Tea", "Salt"]
STORED = Path(__file__).parents[2] / "stored"


@pytest.mark.parametrize(
    ("extra", "path", "field"),
    [
        ({"question_time": 4}, "question_time", "time"),
        ({"marker": "0:04"}, "marker", "time"),
        ({"evidence": [2.0, 4.5]}, "evidence", "time"),
        ({"meta": {"end": 4}}, "meta.end", "time"),
        ({"alternatives": OPTIONS}, "alternatives", "options"),
        ({"picks": OPTIONS}, "picks", "options"),
        ({"picks": str(OPTIONS)}, "picks", "options"),
        ({"picks": "A. Ink B. Tea"}, "picks", "options"),
        ({"picks": {"A": "Ink", "B": "Tea"}}, "picks", "options"),
        ({"meta": {"options": OPTIONS}}, "meta.options", "options"),
    ],
)
def test_unused_field_stops_the_run_until_it_is_named_or_ignored(extra, path, field):
    with pytest.raises(UsageError, match=rf"line 2: .*`fields: \{{{field}: '{path}'\}}`.*ignore: \['{path}'\]"):
        parse_records([FLAT, FLAT | extra])
    assert parse_records([FLAT | extra], ignore=[path]) == parse_records([FLAT])
    (question,) = parse_records([FLAT | extra], **{field: path})
    assert question.end if field == "time" else question.parsed.options


@pytest.mark.parametrize(
    "extra",
    [
        {"frame_idx": 120},
        {"max_time": 4},
        {"clip": {"start": 1, "end": 4}},
        {"video_path": "a.mp4", "video": {"video": "a.mp4", "video_end": 4}},
        {"answer1": "Ink", "answer2": "Tea"},
        {"A": "Ink", "B": "Tea", "D": "Salt"},
        {"options": OPTIONS, "choices": OPTIONS[::-1]},
    ],
)
def test_overridden_or_incomplete_field_stops_the_run(extra):
    with pytest.raises(UsageError, match="is not read"):
        parse_records([FLAT | extra])


@pytest.mark.parametrize(
    "extra",
    [
        {"duration": "short", "domain": "Knowledge", "url": "https://example.org/watch?v=1", "question_id": "001-1"},
        {"duration": 481.5, "question_type": "plotQA", "video_duration": "00:08:01", "fps": 30, "min_frames": 4},
        {"frame_count": 369, "width": 640, "height": 480, "qid": 2, "type": "TN", "resolution": [480, 640]},
        {"problem_id": 2, "data_type": "video", "problem_type": "numerical", "process": "<think>At 0:04…</think>"},
        {"task_type": "Counting", "frames_required": "single", "temporal_clue_type": "Prior"},
        {"thoughts": [{"timestamp": 1.0, "think": "A box."}], "temporal_scope": "Past"},
        {"extra_info": {"index": 3, "split": "train"}, "ability": "video", "tags": ["indoor", "box"]},
        {"time_of_day": "night", "segment_id": 4, "upload_time": "2024-05-01 10:00", "sentiment": 1, "clip": "take_2"},
    ],
)
def test_descriptive_fields_do_not_stop_the_run(extra):
    assert parse_records([FLAT | extra]) == parse_records([FLAT])


def test_forward_task_of_ovo_bench_is_answered_later():
    (question,) = parse_records([FLAT | {"ask_time": 3, "clue_time": 9, "test_info": [{"realtime": 5, "type": 0}]}])
    assert question.answered_later


def test_released_tables_load():
    paths = sorted(STORED.glob("*/release/*/data/**/*.parquet"))
    questions = [question for path in paths for question in parse_annotation_file(path)]
    assert len(paths) >= 5 and {type(question) for question in questions} == {ParsedAnnotation}


@pytest.mark.parametrize(
    ("document", "fields"),
    [
        ({"7": FLAT | {"options": OPTIONS, "answer": "B"}}, {}),
        ({"data": {"a.mp4": [{"question": FLAT["question"], "options": OPTIONS, "answer": "Tea"}]}}, {}),
        (
            {
                "a.mp4": {
                    "metadata": {"video_id": "a.mp4", "frame_rate": 30, "num_frames": 90, "resolution": [720, 1280]},
                    "mc_question": [{"id": 0, "question": FLAT["question"], "options": OPTIONS, "answer_id": 1}],
                }
            },
            {},
        ),
        (
            {"media": [{"file": "a.mp4"}], "qa": {"text": FLAT["question"], "picks": OPTIONS, "right": "B"}},
            {"video": "media.0.file", "question": "qa.text", "options": "qa.picks", "answer": "qa.right"},
        ),
        (
            {"meta": {"file": "a.mp4"}, "pairs": [{"q": FLAT["question"], "options": OPTIONS, "a": "B"}]},
            {"video": "meta.file", "question": "pairs.q", "answer": "pairs.a"},
        ),
    ],
)
def test_nested_layout_is_read_as_annotations_and_as_a_benchmark(tmp_path, document, fields):
    (path := tmp_path / "qa.json").write_text(json.dumps(document))
    rows = run_annotations_stage(path, **fields).kept.select("video", "question", "ground_truth").rows()
    assert rows == [("a.mp4", "What is in the box?\nA. Ink\nB. Tea\nC. Salt", "B")]
    assert read_video_paths(path, RecordFieldNameMapping(**fields)) == {"a.mp4"}


def test_names_of_nested_parts_are_not_taken_for_video_ids(tmp_path):
    path = write_json_lines(tmp_path / "qa.jsonl", [{"media": {"video": "a.mp4"}, "qa": {"question": "Is it on?"}}])
    with pytest.raises(UsageError, match="dotted path"):
        read_video_paths(path, RecordFieldNameMapping())


def test_invalid_fields_entry_is_reported():
    with pytest.raises(UsageError, match=r"no record has a value for `fields: \{time: wen\}`"):
        parse_records([FLAT], time="wen")
    with pytest.raises(ValidationError, match="frame index"):
        RecordFieldNameMapping(time="frame_idx")


def test_options_beside_several_questions_are_not_lost_silently():
    turns = [{"role": "user", "content": "Which?"}, {"role": "assistant", "content": "1"}] * 2
    questions = parse_records([{"video": "a.mp4", "options": OPTIONS, "messages": turns}])
    assert questions == [MalformedAnnotation("the record's options could belong to any of its questions")] * 2


@pytest.mark.parametrize(
    "value",
    [["it's", 'a "mug"', "x' 'y"], ["a long option " * 4] * 3, [1, 20, 3], [{"a": np.array(["x", "y"], object)}] * 2],
)
def test_numpy_list_repr_is_decoded(value):
    assert parse_stringified_list_or_dict(str(np.array(value, object))) == json.loads(json.dumps(value, default=list))


def test_document_on_one_line_may_exceed_the_line_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(record_files, "MAX_RECORD_CHARACTERS", 200)
    assert len(parse_annotation_file(write_json_lines(tmp_path / "qa.json", [{"data": [FLAT] * 9}]))) == 9


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("qa.csv", "video,question,answer\na.mp4,,Yes\nb.mp4, ,No\n", "row 2: the question is empty"),
        ("qa.csv", "video,question,answer,time,time\na.mp4,Q?,Yes,9,4\n", "two columns named 'time'"),
        ("qa.csv", "video,question,answer,time\na.mp4,Q?,Yes,1,250\n", "line 2: .*5 cells under 4 column names"),
        ("qa.jsonl", '{"video": "a.mp4", "time": 4, "time": 9}', "line 1: an object has the key 'time' twice"),
    ],
)
def test_error_names_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=message):
        run_annotations_stage(tmp_path / name)


@pytest.mark.parametrize(("name", "text"), [("x.csv", ""), ("x.csv", "video,question\n"), ("x.json", "[]")])
def test_empty_file_is_reported_and_other_files_are_read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    messages = []
    with register_log_listener(messages.append):
        outcome = run_annotations_stage(write_json_lines(tmp_path / "qa.jsonl", [FLAT]), tmp_path / name)
    assert outcome.kept.height == 1 and len(messages) == 1 and f"{name} has no records" in messages[0]


@pytest.mark.parametrize(
    "url",
    [
        "https://cdn.example.org/v/a.mp4?X-Amz-Signature=SECRET&X-Amz-Date=1",
        "https://cdn.example.org/v/a.mp4?x=SECRET",
        "https://jo:SECRET@cdn.example.org/v/a.mp4#SECRET",
        "cdn.example.org/v/a.mp4?token=SECRET",
    ],
)
def test_signed_url_reaches_no_row_drop_or_error(tmp_path, url):
    entries = [FLAT | {"video": url}, FLAT | {"video": [url, url]}, FLAT | {"time": url}, FLAT, FLAT, FLAT]
    path = write_json_lines(tmp_path / "qa.jsonl", entries)
    refused, mapped = (
        run_annotations_stage(path),
        run_annotations_stage(path, rewrite_prefixes={url.partition("/v/")[0]: ""}),
    )
    assert mapped.kept["video"][0] == "v/a.mp4"
    with pytest.raises(UsageError) as error:
        parse_records([FLAT | {"picks": [url, url]}])
    benchmark = read_video_paths(write_json_lines(tmp_path / "benchmark.jsonl", entries[:1]), RecordFieldNameMapping())
    assert "SECRET" not in repr([refused.drops, refused.kept.rows(), mapped.kept.rows(), error.value, benchmark])
