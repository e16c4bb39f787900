import json

import polars as pl
import pytest

from cuegate_assets.common.errors import UsageError
from cuegate_assets.tables import record_files
from cuegate_assets_tests.support.project import MULTIPLE_CHOICE_QUESTION, build_annotation_record, write_json_lines

CLEAN_RECORDS = [
    build_annotation_record("sub/a.mp4"),
    build_annotation_record("sub/a.mp4", 4.0, "Is it hot?", "No", "Binary"),
    build_annotation_record("sub/a.mp4", 35.5, "How many?", "2", "Counting"),
]


def format_jsonl(entries, end="\n"):
    return "".join(json.dumps(entry) + end for entry in entries)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + format_jsonl(CLEAN_RECORDS),
        format_jsonl(CLEAN_RECORDS, "\r\n"),
        "\n" + format_jsonl(CLEAN_RECORDS, "\n  \n"),
        format_jsonl(CLEAN_RECORDS).rstrip(),
        json.dumps(CLEAN_RECORDS, indent=2),
        format_jsonl(entry | {"thoughts": [{"a": 1}], "id": 3} for entry in CLEAN_RECORDS),
        format_jsonl(
            [
                build_annotation_record(
                    "sub\\a.mp4", "3", MULTIPLE_CHOICE_QUESTION.replace("\n", "\r\n"), "(b)", "multiple choice"
                ),
                build_annotation_record("./sub/a.mp4", 4, " Is it hot?", "NO.", "BINARY"),
                build_annotation_record("/path/to/video_root/sub/a.mp4", " 35.50", "How many?", 2, "counting"),
            ]
        ),
        format_jsonl(
            [
                build_annotation_record("sub/a.mp4", answer="A wooden spoon", response_format="Multiple_Choice"),
                build_annotation_record("sub//a.mp4", 4, "<video>Is it hot?", False, "Binary"),
                build_annotation_record("sub/a.mp4", 35.5, "How many?", "two", None),
            ]
        ),
    ],
)
def test_formatting_variants_produce_identical_rows(project, text):
    project.with_annotation_records(CLEAN_RECORDS, ["sub/a.mp4"]).build_stages("base_pool")
    clean = project.read_table("base_pool")
    assert clean.select("ground_truth", "video_start", "video_end").rows() == [
        ("B", 0, 3),
        ("No", 0, 4),
        ("2", 5.5, 35.5),
    ]
    (project.directory / "qa.jsonl").write_bytes(text.encode())
    assert "annotations" in project.build_stages("base_pool")
    assert project.read_table("base_pool").drop("source_place").equals(clean.drop("source_place"))


@pytest.mark.parametrize(
    ("invalid_line", "expected_message"),
    [
        (b'{"video_path": "a.mp4", "conver', "line 3: cut-off or malformed"),
        (b'{"a":' * 100_000, "line 3: nested too deeply"),
        (b'{"a": "' + b"x" * 600_000 + b'"}', "line 3: the record is over the limit"),
        (b'{"a": "\xe9"}', "is not UTF-8"),
    ],
    ids=["cut", "deep", "huge", "latin"],
)
def test_invalid_line_error_reports_location_and_cause(project, invalid_line, expected_message, monkeypatch):
    monkeypatch.setattr(record_files, "MAX_RECORD_CHARACTERS", 550_000)
    project.with_annotation_records([])
    (project.directory / "qa.jsonl").write_bytes(
        format_jsonl([build_annotation_record("a.mp4")], "\n\n").encode() + invalid_line
    )
    with pytest.raises(UsageError, match=f"qa.jsonl.* {expected_message}"):
        project.build_stages("annotations")


def test_every_dropped_record_has_a_reason(project, server):
    unanswered = build_annotation_record("a.mp4") | {
        "conversations": build_annotation_record("a.mp4")["conversations"][:1]
    }
    cases = [
        *[(build_annotation_record("a.mp4", time), None) for time in range(1, 6)],
        (build_annotation_record("a.mp4", 1), "duplicate"),
        (build_annotation_record("a.mp4", response_format="Open-ended"), "unverifiable_format"),
        (build_annotation_record("a.mp4", interaction_mode="Event Trigger"), "answer_after_question"),
        (build_annotation_record("a.mp4", answer="maybe"), "unparsed_answer"),
        (build_annotation_record("a.mp4", -1), "bad_window"),
        (build_annotation_record("a.mp4", question="Is <image> there? A. x B. y"), "media_tag"),
        (build_annotation_record("a.mp4", "soon"), "malformed_record"),
        (build_annotation_record("a.mp4", question="half an emoji \ud83d"), "malformed_record"),
        (unanswered, "malformed_record"),
        (7, "malformed_record"),
        *[
            (build_annotation_record(path), "unsafe_path")
            for path in ("../a.mp4", "x/../../a.mp4", f"{server.url}/a.mp4", "/etc/a.mp4", "C:\\a.mp4")
        ],
    ]
    project.with_annotation_records([entry for entry, _ in cases]).build_stages("streaming_drops")
    reasons_by_row = dict(project.read_table("streaming_drops").select("source_row_id", "reason").rows())
    assert [reasons_by_row.get(row) for row in range(len(cases))] == [reason for _, reason in cases]
    assert project.read_table("base_pool").height == 5
    assert server.received_requests == []


def test_chat_turns_become_rows_with_options_and_redacted_emails(project):
    entry = build_annotation_record("a.mp4", 2, "Who wrote?", "A")
    entry["conversations"][0]["options"] = ["jo@example.org", "@jo"]
    entry["conversations"] += build_annotation_record("a.mp4", 4)["conversations"]
    project.with_annotation_records([entry]).build_stages("current")
    first, second = project.read_table("current").to_dicts()
    assert first["prompt"] == [{"role": "user", "content": "<video>Who wrote?\nA. [REDACTED_EMAIL]\nB. @jo"}]
    assert "example.org" not in str(first)
    assert [(row["privacy_redacted"], row["source_row_id"]) for row in (first, second)] == [(True, 0), (False, 0)]


def test_parquet_input_keeps_windows_and_discards_cues(project):
    project.with_annotation_records(
        [], ["set/a.mp4"], annotations=["old.parquet"], rewrite_prefixes={"/mnt/x/set/data": "set"}
    )
    rows = [
        {
            "prompt": [{"role": "user", "content": "<video>" + MULTIPLE_CHOICE_QUESTION}],
            "videos": [{"video": video, "video_start": 1.5, "video_end": end}],
            "reward_model": {"ground_truth": "B"},
            "cue_text": "An old cue.",
        }
        for video, end in (("/mnt/x/set/data/a.mp4", 4.0), (str(project.directory / "clips/set/a.mp4"), 5.0))
    ]
    pl.DataFrame(rows).write_parquet(project.directory / "old.parquet")
    project.build_stages("current")
    current = project.read_table("current")
    assert current["videos"].to_list() == [[{"video": "set/a.mp4", "video_start": 1.5, "video_end": e}] for e in (4, 5)]
    assert "An old cue." not in str(current.to_dicts())


def test_mostly_missing_videos_raise_with_example_path(project):
    with pytest.raises(UsageError, match=r"2 of 3 videos are missing, such as .*clips/x\.mp4"):
        project.with_annotation_records(map(build_annotation_record, ["a.mp4", "x.mp4", "y.mp4"])).build_stages(
            "base_pool"
        )


def test_adding_a_record_changes_no_other_id_or_split(project):
    clips = [f"{n}.mp4" for n in range(8)]
    project.with_annotation_records(map(build_annotation_record, clips), clips, validation_fraction=0.5).build_stages(
        "base_pool"
    )
    before = project.read_table("base_pool")["sample_id"].to_list()
    write_json_lines(
        project.directory / "qa.jsonl", [build_annotation_record("0.mp4", 1), *map(build_annotation_record, clips)]
    )
    project.build_stages("base_pool")
    assert project.read_table("base_pool")["sample_id"].to_list()[1:] == before
    assert {id_.split("-")[0] for id_ in before} == {"train", "validation"}
