"""Tests of third-party annotation files: record layouts, container formats and answer styles."""

import gzip
import json
import unicodedata

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuegate_assets.common.errors import UsageError
from cuegate_assets.datasets.audit import run_checks_on_verl_table
from cuegate_assets.datasets.streaming.annotations.answers import (
    AmbiguousAnswerIndexBaseError,
    AnswerIndexConvention,
    AnswerNumberingDetector,
    derive_format_and_ground_truth,
)
from cuegate_assets.datasets.streaming.annotations.option_lists import merge_options_into_question
from cuegate_assets.datasets.streaming.annotations.questions import ParsedAnnotation, read_annotation_file_questions
from cuegate_assets.planning.plan import estimate_run_cost
from cuegate_assets.readers.fields import RecordFieldNameMapping
from cuegate_assets.readers.records import read_video_paths
from cuegate_assets_tests.support.annotations import parse_records
from cuegate_assets_tests.support.project import build_annotation_record, write_json_lines

LETTERS = "ABCDEFGHIJ"


def label_options(options):
    return [f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=False)]


def make_chat_turns(question, answer, role="role", content="content", names=("user", "assistant")):
    return [{role: name, content: text} for name, text in zip(names, (question, answer), strict=True)]


def format_question(stem, options):
    return "\n".join([stem, *label_options(options)])


LAYOUTS = {
    "thinkstream": lambda s, o, a: {
        "video_path": "a.mp4",
        "conversations": [make_chat_turns(s, a)[0] | {"options": o}, make_chat_turns(s, a)[1]],
    },
    "llava": lambda s, o, a: {
        "video": "a.mp4",
        "conversations": make_chat_turns(
            f"<image>\n{format_question(s, o)}", str(a), "from", "value", ("human", "gpt")
        ),
    },
    "swift": lambda s, o, a: {
        "videos": ["a.mp4"],
        "messages": make_chat_turns(f"{format_question(s, o)}\n<video>", str(a)),
    },
    "verl": lambda s, o, a: {
        "videos": [{"video": "a.mp4"}],
        "prompt": make_chat_turns(f"<video>{format_question(s, o)}", "")[:1],
        "reward_model": {"ground_truth": a},
    },
    "video_mme": lambda s, o, a: {
        "video_id": "001",
        "videoID": "a",
        "question": s,
        "options": label_options(o),
        "answer": a,
    },
    "mlvu": lambda s, o, a: {"video": "a.mp4", "question": s, "candidates": o, "answer": a},
    "next_qa": lambda s, o, a: {"video": "a", "question": s, "answer": a} | {f"a{n}": text for n, text in enumerate(o)},
    "video_r1": lambda s, o, a: {"path": "./a.mp4", "problem": s, "options": label_options(o), "solution": a},
    "mapping": lambda s, o, a: {
        "video": "a.mp4",
        "question": s,
        "options": dict(zip(LETTERS, o, strict=False)),
        "gt": a,
    },
    "letter_columns": lambda s, o, a: {"video": "a", "question": s, "answer": a} | dict(zip(LETTERS, o, strict=False)),
    "star": lambda s, o, a: {
        "video_id": "a",
        "question": s,
        "choices": [{"choice_id": index, "choice": text} for index, text in enumerate(o)],
        "answer": a,
    },
    "hugging_face": lambda s, o, a: {"video": {"bytes": None, "path": "a.mp4"}, "question": s, "option": o, "gt": a},
    "content_parts": lambda s, o, a: {
        "id": 1,
        "messages": make_chat_turns(
            [{"type": "video", "video": "a.mp4"}, {"type": "text", "text": format_question(s, o)}],
            [{"type": "text", "text": str(a)}],
        ),
    },
    "grouped": lambda s, o, a: {"video_path": "a.mp4", "questions": [{"question": s, "options": o, "answer": a}]},
}
ANSWER_STYLES = [
    *(lambda n, text, form=form: form.format(LETTERS[n], text) for form in ("{0}", "({0})", "{0}.", "{0}. {1}", "{1}")),
    *(lambda n, text, form=form: form.format(LETTERS[n], text) for form in ("Option {0}: {1}", "<answer>{0}</answer>")),
    lambda n, text: f"The answer is {LETTERS[n]}.",
    lambda n, text: chr(ord("Ａ") + n),
    lambda n, text: n,
    lambda n, text: str(n + 1),
]
LABEL_LIKE_TEXTS = [
    "red",
    "A",
    "B",
    "C",
    "d",
    "0",
    "1",
    "2",
    "3",
    "one",
    "K. Tanaka",
    "J.B. HUNT",
    "A.I.",
    "Plan B",
    "1.5",
    "Yes",
]
STEMS = ["Which?", "It has Vitamin A. Which?", "Order?\n1. Saw.\n2. Sand.\n3. Paint.", "Which: (a) up, or (b) down?"]
QUESTIONS = st.lists(st.sampled_from(LABEL_LIKE_TEXTS), min_size=2, max_size=10, unique=True).flatmap(
    lambda options: st.tuples(st.sampled_from(STEMS), st.just(options), st.integers(0, len(options) - 1))
)


@given(st.lists(QUESTIONS, min_size=1, max_size=6), st.sampled_from(list(LAYOUTS)), st.sampled_from(ANSWER_STYLES))
def test_answer_resolves_to_intended_option_or_none(questions, layout, style):
    records = [
        LAYOUTS[layout](stem, options, style(correct_index, options[correct_index]))
        for stem, options, correct_index in questions
    ]
    annotations = parse_records(records)
    assert all(isinstance(annotation, ParsedAnnotation) for annotation in annotations), annotations
    evidence = AnswerNumberingDetector()
    for annotation in annotations:
        evidence.add_answer(annotation.answer, annotation.parsed)
    try:
        numbering = evidence.infer_numbering()
    except AmbiguousAnswerIndexBaseError:
        return
    for annotation, (_, options, correct_index) in zip(annotations, questions, strict=True):
        assert [option.text for option in annotation.parsed.options] == options
        response_format, ground_truth = derive_format_and_ground_truth(
            annotation.answer, annotation.parsed, None, numbering
        )
        assert (response_format, ground_truth) in {
            ("Multiple Choice", LETTERS[correct_index]),
            ("Multiple Choice", None),
        }


@pytest.mark.parametrize(
    ("answer", "options", "ground_truth"),
    [
        *((answer, ["x", "y"], "B") for answer in ("b", "Ｂ", "**B**", "Option B: y", "Answer: B", "\\boxed{B}", "Y.")),
        ("b", ["k", "m", "b"], "C"),
        ("A. Moreau", ["K. Tanaka", "A. Moreau"], "B"),
        ("one", ["1. 3", "2. 1"], "2"),
        ("Option 2: y", ["Option 1: x", "Option 2: y"], "2"),
        ("A", ["C", "A", "B"], None),
        ("A. y", ["x", "y"], None),
        *((answer, [], "Yes") for answer in ("true", "是", "<answer>yes</answer>")),
    ],
)
def test_answer_styles_resolve_to_ground_truth(answer, options, ground_truth):
    assert (
        derive_format_and_ground_truth(
            answer, merge_options_into_question("Q?", options)[1], None, AnswerIndexConvention(None, False)
        )[1]
        == ground_truth
    )


@pytest.mark.parametrize(("answers", "first_index"), [((0, 2), 0), ((3, 1), 1), ((1, 2), None), ((0, 3), None)])
def test_first_index_is_inferred_from_file_or_required(project, answers, first_index):
    records = [LAYOUTS["mlvu"](f"Which, {n}?", ["x", "y", "z"], answer) for n, answer in enumerate(answers)]
    project.with_annotation_records(records)
    if first_index is None:
        with pytest.raises(UsageError, match="first_index: 0"):
            estimate_run_cost(project.graph)
        project.raw_settings["streaming"]["annotations"] = [{"path": "qa.jsonl", "first_index": (first_index := 0)}]
    project.build_stages("annotations")
    assert project.read_table("annotations")["ground_truth"].to_list() == [
        dict(enumerate("ABC")).get(n - first_index) for n in answers
    ]


def make_flat_table(records):
    return pl.DataFrame(
        [{name: json.dumps(v) if isinstance(v, list | dict) else v for name, v in r.items()} for r in records]
    )


CONTAINERS = {
    "qa.json": lambda path, records: path.write_text(json.dumps(records, indent=1)),
    "nested.json": lambda path, records: path.write_text(json.dumps([records[:1], records[1:]])),
    "wrapped.json": lambda path, records: path.write_text(json.dumps({"version": 1, "data": records}, indent=1)),
    "qa.jsonl.gz": lambda path, records: path.write_bytes(gzip.compress(write_json_lines(path, records).read_bytes())),
    "qa.parquet": lambda path, records: pl.DataFrame(records).write_parquet(path),
    "qa.tsv": lambda path, records: make_flat_table(records).write_csv(path, separator="\t"),
    "qa.csv.gz": lambda path, records: path.write_bytes(gzip.compress(make_flat_table(records).write_csv().encode())),
    "sheet.CSV": lambda path, records: path.write_bytes(
        make_flat_table(records).write_csv(separator=";", line_terminator="\r\n", include_bom=True).encode() + b";\r\n"
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_parses_identically_from_every_container(tmp_path, layout):
    records = [LAYOUTS[layout](stem, ["ink, black", 'a "mug"', "thé"], "B") for stem in ("What is it?", "And; then?")]
    expected = [parse_records([entry]) for entry in records]
    assert [len(annotation.parsed.options) for (annotation,) in expected] == [3, 3]
    for name, write in CONTAINERS.items():
        write(tmp_path / name, records)
        assert [
            questions for _, questions in read_annotation_file_questions(tmp_path / name, RecordFieldNameMapping())
        ] == expected, name
        assert read_video_paths(tmp_path / name, RecordFieldNameMapping()) == {expected[0][0].video}


def test_field_names_are_case_insensitive():
    mixed_case_record = {
        "Video": "a.mp4",
        "question": "What is it?",
        "A0": "Ink",
        "A1": "Tea",
        "ANSWER": "B",
        "Timestamp": "3",
    }
    (expected,) = parse_records([{name.lower(): value for name, value in mixed_case_record.items()}])
    assert parse_records([mixed_case_record]) == [expected] and len(expected.parsed.options) == 2


def test_csv_needs_no_fields_setting_and_plan_counts_untimed_rows(project):
    project.with_annotation_records([], annotations=["qa.csv"])
    (project.directory / "qa.csv").write_text(
        "video,time,question,Option A,option_b,option_c,answer\n"
        "a.mp4,0:02,What is it?,Ink,Tea,,B\na.mp4,0:03,Is it on?,,,,Y\na.mp4,,How many?,,,,3\n"
    )
    assert "1 have no time" in estimate_run_cost(project.graph).inputs["streaming"]
    project.build_stages("base_pool")
    assert project.read_table("base_pool").select("video_end", "question", "ground_truth").rows() == [
        (2, "What is it?\nA. Ink\nB. Tea", "B"),
        (3, "Is it on?", "Yes"),
        (6, "How many?", "3"),
    ]


def test_keyed_records_video_ids_clock_times_and_untimed_questions_are_read(project):
    accented = "café.mp4"
    project.with_annotation_records([], ["sub/700100.mp4", unicodedata.normalize("NFD", accented)], window_s=8)
    keyed = {"700100": {"speed": [{"question": "Is it fast?", "answer": "true"}]}}
    (project.directory / "keyed.json").write_text(json.dumps(keyed, indent=1))
    write_json_lines(project.directory / "qa.jsonl", [build_annotation_record(accented, "00:00:05")])
    project.raw_settings["streaming"]["annotations"].append("keyed.json")
    project.build_stages("base_pool")
    assert project.read_table("base_pool").select("video", "video_end", "ground_truth").rows() == [
        (unicodedata.normalize("NFD", accented), 5, "B"),
        ("sub/700100.mp4", 6, "Yes"),
    ]
    project.raw_settings["streaming"]["window_s"] = 4
    project.build_stages("base_pool")
    assert project.read_table("base_pool").select("video_start", "video_end").rows() == [(1, 5)]
    assert project.read_drop_counts("verifiable_qa") == {"video_too_long": 1}


def test_unknown_role_is_malformed_and_does_not_shift_answers():
    chat = [*make_chat_turns("Is it on?", "Yes", names=("user", "narrator")), *make_chat_turns("Is it off?", "No")]
    *errors, annotation = parse_records([{"video": "a.mp4", "messages": chat}])
    assert (len(errors), annotation.question, annotation.answer) == (2, "Is it off?", "No")


def test_unknown_layout_error_lists_fields_and_required_setting(project):
    project.with_annotation_records([{"clip": "a.mp4", "ask": "Is it on?", "answer": "Yes"}])
    with pytest.raises(UsageError, match=r"'clip', 'ask', 'answer'.*`fields: \{video: FIELD, question: FIELD\}`"):
        estimate_run_cost(project.graph)
    project.raw_settings["streaming"]["annotations"] = [
        {"path": "qa.jsonl", "fields": {"video": "clip", "question": "ask"}}
    ]
    project.build_stages("base_pool")
    assert project.read_table("base_pool").height == 1


@pytest.mark.parametrize(
    ("records", "benchmark", "expected_message"),
    [
        ([build_annotation_record("gone.mp4")], [{"video": "b.mp4"}], "videos are missing"),
        ([build_annotation_record("a.mp4", "soon")] * 2, [{"video": "b.mp4"}], "cannot be used"),
        ([build_annotation_record("a.mp4")], [{"clip": "b.mp4"}], "fields: "),
    ],
)
def test_plan_and_run_raise_same_input_errors(project, records, benchmark, expected_message):
    project.with_annotation_records(records, benchmarks=[{"name": "b", "annotations": "b.jsonl"}])
    write_json_lines(project.directory / "b.jsonl", benchmark)
    for run_command in (lambda: estimate_run_cost(project.graph), project.build_stages):
        with pytest.raises(UsageError, match=expected_message):
            run_command()


def test_same_relative_path_in_pool_and_benchmark_is_overlap(project):
    project.with_annotation_records(
        [build_annotation_record("a.mp4")], benchmarks=[{"name": "b", "annotations": "qa.jsonl"}]
    )
    project.build_stages("benchmark_overlaps")
    assert project.read_table("benchmark_overlaps")["detail"].to_list() == ["b: same path as a.mp4"]


def test_audit_detects_shortcuts_in_tagged_answers(tmp_path):
    rows = [
        LAYOUTS["verl"](f"What is in box {n}?", ["ink", "a brass telescope"], "<answer>B</answer>") for n in range(120)
    ]
    pl.DataFrame(rows).write_parquet(tmp_path / "theirs.parquet")
    statuses = {name: result.status for name, result in run_checks_on_verl_table(tmp_path / "theirs.parquet").items()}
    assert (statuses["longest_option"], statuses["answer_skew"], statuses["answer_diversity"]) == (
        "warn",
        "warn",
        "unknown",
    )
