import json

import pytest

from cuegate_assets.datasets.streaming import checks
from cuegate_assets_tests.support.project import build_annotation_record
from cuegate_assets_tests.support.scripted_models import extract_request_jpegs, get_request_prompt, identify_task


def test_free_text_request_contains_no_frame_option_or_answer(project, server):
    records = [
        build_annotation_record("a.mp4", 4.55),
        build_annotation_record("a.mp4", 3, "How many pots are there?", "17", "Counting"),
    ]
    project.with_annotation_records(records, cue_style="pointer").raw_settings["models"] = {
        "cue_writer": project.raw_settings["models"]["default"]
    }
    project.build_stages("current")
    assert (
        project.read_table("current")["cue_text"][0]
        == "Between 0:03 and 0:04.5, watch the cook's hands, at the lower left."
    )
    assert sorted(server.get_received_tasks()) == ["answer_type", "answer_type", "point", "point", "subject", "subject"]
    for body in server.received_requests:
        schema = body["response_format"]["json_schema"]["schema"]
        contains_options = "wooden spoon" in get_request_prompt(body) + json.dumps(schema)
        allows_free_text = not all("enum" in field for field in schema["properties"].values())
        assert "17" not in get_request_prompt(body) + json.dumps(schema)
        assert contains_options == (identify_task(body) == "answer_type" and "pots" not in get_request_prompt(body))
        assert allows_free_text == (identify_task(body) == "subject")
        assert bool(extract_request_jpegs(body)) == (identify_task(body) == "point")


def test_reply_that_violates_schema_produces_no_cue(project, server):
    server.script.reply_to_point = lambda text, body: json.dumps({"start": "1", "end": "2", "region": "by the spoon"})
    project.with_annotation_records([build_annotation_record("a.mp4")], cue_style="pointer").build_stages("cues")
    assert project.read_table("cues").select("cue_text", "status").row(0) == (None, "malformed_reply")


@pytest.mark.parametrize("guess", ["the wooden spoon", "the ladle"])
def test_subject_matching_any_option_is_retried(project, server, guess):
    subjects = iter([guess, "the cook"])
    server.script.reply_to_subject = lambda text, body: json.dumps({"subject": next(subjects)})
    project.with_annotation_records([build_annotation_record("a.mp4")], cue_style="pointer").build_stages("cues")
    (row,) = project.read_table("cues").to_dicts()
    assert ("watch the cook," in row["cue_text"], row["rejections"]) == (
        True,
        [{"cue": guess, "reason": "echoes_an_option"}],
    )


def test_answer_type_decides_span_and_region(project, server):
    answer_types = ["other", "time", "place", "both", "unsure", "invalid"]
    server.script.reply_to_answer_type = lambda text, body: json.dumps({"answer": text.split()[-1]})
    records = [
        build_annotation_record("a.mp4", 5, f"问题 {answer_type}", "No", "Binary") for answer_type in answer_types
    ]
    project.with_annotation_records(records, cue_style="pointer", window_s=2).build_stages("teacher_trials")
    cues = project.read_table("cues")
    assert cues["cue_text"].to_list() == [
        "Between 0:04 and 0:05, watch the cook's hands, at the lower left.",
        "Watch the cook's hands, at the lower left.",
        "Between 0:04 and 0:05, watch the cook's hands.",
        None,
        *["Watch the cook's hands."] * 2,
    ]
    assert (cues["status"][3], server.get_received_tasks().count("subject")) == ("nothing_to_point_at", 5)
    assert (checks.check_cue_coverage(cues).status, checks.check_cue_coverage(cues[3:]).status) == ("pass", "warn")
    # The teacher's times count from the clip's start.
    assert (
        sum(
            "Between 0:01 and 0:02" in get_request_prompt(body)
            for body in server.received_requests
            if identify_task(body) == "choose"
        )
        == 2
    )


@pytest.mark.parametrize("task", ["answer_type", "subject"])
def test_prompt_too_long_ends_the_row_after_one_request(project, server, task):
    server.inject_fault = lambda body: "too_long" if identify_task(body) == task else None
    project.with_annotation_records([build_annotation_record("a.mp4")], cue_style="pointer").build_stages("cues")
    assert project.read_table("cues")["status"].to_list() == ["prompt_too_long"]
    assert server.get_received_tasks().index(task) == len(server.get_received_tasks()) - 1


def test_row_without_evidence_has_no_cue_and_is_not_in_balanced(project, server):
    default_reply, reply = (
        server.script.reply_to_point,
        json.dumps({"start": "0", "end": "0", "region": "not in the window"}),
    )
    server.script.reply_to_point = lambda text, body: reply if "kettle" in text else default_reply(text, body)
    records = [
        build_annotation_record("a.mp4"),
        build_annotation_record("a.mp4", 4, "Did the kettle boil?", "yes", "Binary"),
    ]
    project.with_annotation_records(records, cue_style="pointer").build_stages("known_issues", "guessable_rows")
    assert server.received_requests == []
    project.build_stages("streaming_release")
    assert project.read_table("current")["cue_available"].to_list() == [True, False]
    assert project.read_drop_counts("balanced") == {"evidence_not_in_window": 1}
    issues = json.loads((project.store.output / "release/streaming/metadata/known_issues.json").read_text())
    assert [(issue["source_row_id"], issue["reason"]) for issue in issues] == [(1, "evidence_not_in_window")]
    assert "balanced: dropped as evidence_not_in_window" in project.get_cli_output("explain", "kettle")
