import json
from dataclasses import asdict

import pytest

from cuegate_assets.datasets.streaming.cues.leak_detection import find_cue_leak_rule_violation
from cuegate_assets.datasets.streaming.questions.option_parser import parse_stem_and_options
from cuegate_assets_tests.support.project import MULTIPLE_CHOICE_QUESTION, build_annotation_record
from cuegate_assets_tests.support.rendering import read_barcode
from cuegate_assets_tests.support.scripted_models import extract_request_jpegs, get_request_prompt, identify_task

ROWS = {
    "choice": {"question": MULTIPLE_CHOICE_QUESTION, "ground_truth": "B", "response_format": "Multiple Choice"},
    "binary": {"question": "Is the lid on the pot?", "ground_truth": "No", "response_format": "Binary"},
    "count": {"question": "How many cups stand by the two jugs?", "ground_truth": "3", "response_format": "Counting"},
}


@pytest.mark.parametrize(
    ("kind", "cue", "expected_leak"),
    [
        ("choice", "Watch the cook's right hand at 0:09.", None),
        ("choice", "Watch the hand between 6 and 8 seconds.", None),
        ("choice", "Watch the hand in the last 2 seconds.", None),
        ("choice", "Watch the hand at 0:14.", "time_outside_window"),
        ("choice", "Watch the hand from 2-7 s.", "time_outside_window"),
        ("choice", "Watch the hand at 11.5s.", "time_outside_window"),
        ("choice", "Watch the hand around 7.", "time_without_unit"),
        ("choice", "Look for the spoons.", "echoes_the_answer"),
        ("choice", "Consider B closely here.", "names_an_option"),
        ("choice", "The second option fits.", "names_an_option"),
        ("choice", "", "not_one_short_sentence"),
        ("choice", "Look left. Then look right.", "not_one_short_sentence"),
        ("choice", "Look " + "far " * 24, "not_one_short_sentence"),
        ("binary", "Check whether or not there is a lid near the end.", None),
        ("binary", "Look at the lid on the pot.", "makes_a_claim"),
        ("binary", "There is a lid by the stove.", "makes_a_claim"),
        ("binary", "Look at the pot, which isn't covered.", "makes_a_claim"),
        ("count", "Count the cups by the two jugs at 0:09.", None),
        ("count", "Look at the three cups.", "gives_a_count"),
        ("count", "Look at the pair of cups.", "gives_a_count"),
    ],
)
def test_leak_rules_return_first_violation(kind, cue, expected_leak):
    assert (
        find_cue_leak_rule_violation(
            cue,
            ROWS[kind] | asdict(parse_stem_and_options(ROWS[kind]["question"])) | {"video_start": 5, "video_end": 10},
        )
        == expected_leak
    )


def test_cue_request_contains_only_stem_and_window(project, server):
    project.with_annotation_records([build_annotation_record("a.mp4", 2.55)]).build_stages("cues")
    writer_request, _, judge_request = server.received_requests
    assert "What does the cook pick up?" in get_request_prompt(writer_request)
    assert not any(option in get_request_prompt(writer_request) for option in ("ladle", "spoon", "whisk"))
    assert max(map(read_barcode, extract_request_jpegs(writer_request))) == 25
    assert "Answer: A wooden spoon" in get_request_prompt(judge_request)


def test_rejected_cue_is_regenerated(project, server):
    cues = iter(
        ["Look at the wooden spoon.", "Look at what stirs soup.", "Look at the carved one.", "Look at the cook's hand."]
    )
    server.script.reply_to_cue = lambda text, body: json.dumps({"cue": next(cues)})
    server.script.reply_to_read_cue = lambda text, body: json.dumps(
        {"answer": "A wooden spoon" if "carved" in text else "A whisk"}
    )
    server.script.reply_to_leak = lambda text, body: json.dumps({"answer": "reveals" if "stirs" in text else "points"})
    project.with_annotation_records([build_annotation_record("a.mp4")]).build_stages("cues")
    (row,) = project.read_table("cues").to_dicts()
    assert row["cue_text"] == "Look at the cook's hand."
    assert [attempt["reason"] for attempt in row["rejections"]] == ["echoes_the_answer", *["judged_a_leak"] * 2]


@pytest.mark.parametrize("verdict", ["", None, "{}", '{"answer": "fine"}', '{"answer": "poi', '{"answer": "reveals"}'])
def test_row_has_no_cue_unless_judge_accepts_it(project, server, verdict):
    server.script.reply_to_leak = lambda text, body: '{"answer": "points"}' if "pot boiling" in text else verdict
    valid_record = build_annotation_record("a.mp4", 4, "Is the pot boiling?", "yes", "Binary")
    project.with_annotation_records([build_annotation_record("a.mp4"), valid_record]).raw_settings["models"]["default"][
        "max_failed_share"
    ] = 1
    project.build_stages("current")
    (row,) = project.read_table("current").filter(ground_truth="B").to_dicts()
    assert (row["cue_available"], row["cue_text"]) == (False, None)
    assert row["prompt"] == row["teacher_prompt"] == row["raw_reference_prompt"] == row["empty_reference_prompt"]
    assert sum(identify_task(body) == "cue" for body in server.received_requests) == 4 + 1


def test_media_tag_and_email_are_removed_from_cue(project, server):
    server.script.reply_to_cue = lambda text, body: json.dumps(
        {"cue": "Look at the <video> sent to jo@example.org today."}
    )
    project.with_annotation_records([build_annotation_record("a.mp4")]).build_stages("current")
    assert project.read_table("current").select("cue_text", "privacy_redacted").row(0) == (
        "Look at the video sent to [REDACTED_EMAIL] today.",
        True,
    )
