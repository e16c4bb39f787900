from dataclasses import asdict

import polars as pl
import pytest
from pydantic import ValidationError

from cuegate_assets.common.text import CONTROL_TOKEN, sanitize_model_text
from cuegate_assets.datasets.streaming.questions.option_parser import parse_stem_and_options
from cuegate_assets.datasets.streaming.questions.question_references import (
    add_time_reference_columns,
    extract_video_timestamps_s,
    is_follow_up_question,
)
from cuegate_assets.datasets.streaming.questions.window_rules import (
    compute_max_window_s_for_policy,
    extend_window_start_for_history,
    find_out_of_window_references,
)
from cuegate_assets.datasets.streaming.schemas import BASE_POOL
from cuegate_assets.datasets.streaming.settings import StreamingSettings, WindowFramePolicy
from cuegate_assets.tables import verl
from cuegate_assets_tests.support.project import build_annotation_record, write_json_lines


def build_pool(question, end=100.0, explicit_start=None):
    row = asdict(parse_stem_and_options(question)) | {
        "sample_id": "id",
        "question": question,
        "ground_truth": "B",
        "video_end": end,
    }
    start = max(0, end - 30) if explicit_start is None else explicit_start
    return BASE_POOL.build_frame([row | {"video_start": start, "has_own_start": explicit_start is not None}])


@pytest.mark.parametrize(
    ("question", "expected_time"),
    [
        ("Who enters at 1:07?", 67),
        ("Who enters between 00:00:05 and 1:00:10.5?", 3610.5),
        ("Wer kommt bei 0:12 herein?", 12),
        ("第12秒时谁进来了", 12),
        ("在1分20秒谁进来了", 80),
        ("Who enters at 12s?", 12),
        ("Who enters at the 12-second mark?", 12),
        ("Who enters at the 12th second?", 12),
        ("Who enters twenty-five seconds into the video?", 25),
        ("Who enters at 1 minute and 5 seconds?", 65),
        ("Who enters at 1m5s?", 65),
        ("Who enters at minute 1?", 60),
        ("Who enters from 50 seconds to 2 minutes?", 120),
        ("Who enters from 3 to 9 s?", 9),
        ("What does the clock show at 0:20?", 20),
        ("When does she enter?\nA. 5 s\nB. 15 s\nC. 500 s", 15),
        ("Quand entre-t-elle ?\nA. 0:05\nB. 0:15", 15),
        ("How long does she wait?\nA. 5 s\nB. 15 s", None),
        ("What does the clock read?\nA. 10:15\nB. 11:45", None),
        ("Who scores when the clock shows 10:45?", None),
        ("Who scores with 2:30 on the clock?", None),
        ("Who runs when the timer counts down from 29 to 24 seconds?", None),
        ("Does the shop open at 9:30 a.m.?", None),
        ("Who holds the sign 'Back at 12:30'?", None),
        ("Is the picture 16:9?", None),
        ("Does she stir for 10 seconds?", None),
        ("Does she look at a second pot?", None),
        ("Does he drive at 30 m/s?", None),
    ],
)
def test_named_time_is_parsed_from_question(question, expected_time):
    assert add_time_reference_columns(build_pool(question))["named_time_s"].item() == expected_time


@pytest.mark.parametrize(
    ("question", "end", "explicit_start", "expected_start", "expected_issue"),
    [
        ("Who enters at 1:20?", 100, None, 0, None),
        ("Who entered at the very start?", 236, None, 0, None),
        ("Who entered at the very start?", 237, None, 207, "distant_past"),
        ("How many cups have been filled so far?", 100, None, 0, None),
        ("How many times has the bell rung?", 900, None, 870, "distant_past"),
        ("Who spoke in the first 10 seconds?", 100, None, 0, None),
        ("视频开头是谁", 100, None, 0, None),
        ("Who entered a minute ago?", 100, None, 0, None),
        ("Who entered 10 seconds ago?", 100, None, 70, None),
        ("Who stands at the start line?", 900, None, 870, None),
        ("Which letter is at the start of the word?", 900, None, 870, None),
        ("Who holds the sign “So far so good”?", 900, None, 870, None),
        ("Who enters at 2:00?", 100, None, 0, "time_after_question"),
        ("Who enters at 0:20?", 10, None, 0, "time_after_question"),
        ("Who enters at 0:10?", 9.8, None, 0, None),
        ("Who entered at the start?", 100, 40, 40, None),
        ("Who entered at the start?", 100, 70, 70, "ambiguous_time"),
        ("Who enters at 0:45?", 100, 40, 40, "ambiguous_time"),
        ("Who enters at 0:45?", 100, 0, 0, None),
    ],
)
def test_time_reference_determines_window_start_and_issue(
    question, end, explicit_start, expected_start, expected_issue
):
    rows = add_time_reference_columns(build_pool(question, end, explicit_start))
    pool = rows.with_columns(
        extend_window_start_for_history(compute_max_window_s_for_policy(WindowFramePolicy()))
    ).select(BASE_POOL.schema.names)
    assert pool["video_start"].item() == expected_start
    assert [reason for _, reason, _ in find_out_of_window_references(pool, 30)] == (
        [expected_issue] if expected_issue else []
    )


@pytest.mark.parametrize(("policy", "expected_s"), [({"max_frames": 11}, 36), ({"fps": 0.2}, 0)])
def test_max_history_follows_policy(policy, expected_s):
    assert compute_max_window_s_for_policy(WindowFramePolicy(**policy)) == expected_s


@pytest.mark.parametrize("unit", ["1", "1:", "at 1 s ", "one ", "clock is ", "1.", " "])
def test_time_parsing_terminates_on_repetitive_text(unit):
    assert set(extract_video_timestamps_s(unit * (20_000 // len(unit)))) <= {1}


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What does the woman in the previous question carry?", True),
        ("Is the dog referred to in the first question asleep?", True),
        ("Given your last answer, who won?", True),
        ("Where is the cup that you just mentioned?", True),
        ("What is the man mentioned earlier doing?", True),
        ("上一个问题中的人拿着什么", True),
        ("What is the last question on the screen?", False),
        ("Which word is in the first question shown?", False),
        ("How does the guest respond to the previous question?", False),
        ("Which tool is mentioned in the caption?", False),
        ("Who stood there in the previous scene?", False),
    ],
)
def test_follow_up_question_is_detected(question, expected):
    assert build_pool(question).select(is_follow_up_question()).item() is expected


@pytest.mark.parametrize(
    "token",
    ["<|im_start|>", "<\uff5cUser\uff5c>", "<end_of_turn>", "<turn|>", "[/INST]", "</s>", "<IMG_CONTEXT>", "<audio>"],
)
def test_control_token_is_matched_and_removed_even_if_nested(token):
    assert pl.Series([f"Is {token} lit?"]).str.contains(CONTROL_TOKEN.pattern).item()
    for index in range(len(token)):
        assert not CONTROL_TOKEN.search(sanitize_model_text(token[:index] + token + token[index:]))


def test_comparisons_and_brackets_are_not_control_tokens():
    text = "Is a < |b| > c, or <b> and [NOTE] shown?"
    assert sanitize_model_text(text) == text


def test_allow_conflicting_with_exclude_is_rejected(tmp_path):
    paths = {"video_root": tmp_path, "annotations": [write_json_lines(tmp_path / "qa.jsonl", [])]}
    assert "follow_up" not in StreamingSettings(**paths, allow=["follow_up"]).excluded_reasons
    with pytest.raises(ValidationError, match="follow_up is in both"):
        StreamingSettings(**paths, exclude=["follow_up"], allow=["follow_up"])


def test_build_applies_window_rules_with_an_exclude_list_that_omits_them(project):
    questions = [(3.5, "Was it on at 0:01?"), (5, "Was it on at the start?"), (5, "Is it on?"), (5, "Is </s> on?")]
    questions.append((5, "Is the lamp from the previous question on?"))
    records = [build_annotation_record("a.mp4", time, question, "yes", "Binary") for time, question in questions]
    segment = {"video": "a.mp4", "video_start": 0.5, "video_end": 5.5}
    records.append({"video": segment, "question": "Was it lit at the start?", "answer": "no"})
    project.with_annotation_records(records, window_s=2, policy={"max_frames": 2}, exclude=["unreadable"]).build_stages(
        "grpo"
    )
    table = project.read_table("grpo")
    assert table.select(*verl.select_clip_start_and_end(table)).rows() == [(0, 3.5), (3, 5), (0.5, 5.5)]
    assert project.read_table("exclusions")["reason"].to_list() == ["distant_past", "follow_up"]
    assert project.read_drop_counts("verifiable_qa") == {"media_tag": 1}

    def get_check_statuses():
        return [check.evaluate(project.store).status for check in project.graph.stages["grpo"].checks]

    assert get_check_statuses() == ["pass", "pass"]
    # A pool that extends windows without a rule is consistent with itself, and only `integrity` detects it.
    pool = project.read_table("base_pool")
    pool.with_columns(stem=pl.lit("Is it on?")).write_parquet(project.store.get_table_path("base_pool"))
    assert get_check_statuses() == ["fail", "pass"]
    pool.with_columns(pl.col("video_start").clip(upper_bound=1)).write_parquet(
        project.store.get_table_path("base_pool")
    )
    assert get_check_statuses() == ["pass", "fail"]
