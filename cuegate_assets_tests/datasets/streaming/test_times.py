"""No kept row ends after any time that its record gives for the question."""

import json
import random
from collections import Counter

import polars as pl
import pytest

from cuegate_assets.common.errors import UsageError
from cuegate_assets.readers.values import parse_time_to_seconds
from cuegate_assets_tests.support.annotations import WINDOW_S, parse_records, run_annotations_stage
from cuegate_assets_tests.support.project import write_json_lines

QUESTION = "Is the gate open?"
TIME_FORMATTERS = [
    lambda t: t,
    lambda t: f" {t} ",
    lambda t: f"{t}s",
    lambda t: f"{t} seconds",
    lambda t: f"{round(t * 1000)} ms",
    lambda t: str(t).replace(".", ","),
    lambda t: f"{t:,.2f}",
    lambda t: f"{t // 60:.0f}:{t % 60:04.1f}",
    lambda t: f"{t // 3600:02.0f}:{t % 3600 // 60:02.0f}:{t % 60:06.3f}".replace(".", ","),
]
AMBIGUOUS_TIME_FORMATTERS = [
    lambda t: f"00:{t // 60:02.0f}:{t % 60 // 1:02.0f}:12",
    lambda t: f"00:{t // 60:02.0f}:{t % 60 // 1:02.0f};12",
    lambda t: f"{t:.3f}".replace(".", ",") if t < 1000 else f"{int(t):,}",
    lambda t: f"about {t}",
    lambda t: [t],
]
TIME_NAMES = ["timestamp", "time", "Time Stamp", "realtime", "time_s", "Timestamp (s)"]
BOUND_NAMES = [("start", "end"), ("video_start", "video_end"), ("startTime", "endTime"), ("Start (s)", "End (s)")]
UNKNOWN_NAMES = ["question_time", "askedAt", "t", "query_sec", "cutoff", "ts", "提问时间", "querytime", "clip_end_ms"]
# For each layout, the mappings that can hold a time, from the outermost to the innermost.
LEVELS = {
    "flat": ["record", "video"],
    "keyed": ["record", "video"],
    "wrapped": ["file", "record", "video"],
    "grouped": ["record", "video", "entry"],
    "chat": ["record", "video", "entry"],
    "parts": ["record", "entry", "video"],
}


def make_record(layout, by_level):
    file, record, entry, video = (by_level.get(level, {}) for level in ("file", "record", "entry", "video"))
    video_field = {"video": {"video": "a.mp4", **video} if video else "a.mp4"}
    flat = {"question": QUESTION, "answer": "Yes"}
    parts = [{"type": "video", "video": "a.mp4", **video}, {"type": "text", "text": QUESTION}]
    reply = {"role": "assistant", "content": "Yes"}
    return {
        "flat": video_field | flat | record,
        "keyed": {"17": video_field | flat | record},
        "wrapped": {"data": [video_field | flat | record], **file},
        "grouped": video_field | record | {"questions": [flat | entry]},
        "chat": video_field | record | {"conversations": [{"role": "user", "content": QUESTION, **entry}, reply]},
        "parts": record | {"messages": [{"role": "user", "content": parts, **entry}, reply]},
    }[layout]


def write_record(directory, record, rng, *, allow_table):
    suffix = rng.choice(["jsonl", "json", "csv"] if allow_table else ["jsonl", "json"])
    path = directory / f"qa.{suffix}"
    if suffix == "csv":
        cells = {name: json.dumps(v) if isinstance(v, list | dict) else v for name, v in record.items()}
        pl.DataFrame([cells]).write_csv(path, separator=rng.choice(",;"))
    else:
        path.write_text(json.dumps(record, indent=1 if suffix == "json" else None))
    return path


def test_no_kept_row_ends_after_any_time_in_its_record(tmp_path):
    rng, outcomes = random.Random(23), Counter()
    for _ in range(600):
        layout = rng.choice(list(LEVELS))
        levels, time = LEVELS[layout], rng.randrange(40, 3400) / 2
        by_level = {level: {} for level in levels}
        start, end_times = None, [time]
        if rng.random() < 0.5:
            by_level[rng.choice(levels)][rng.choice(TIME_NAMES)] = rng.choice(TIME_FORMATTERS)(time)
        else:
            start = time - 6
            bounds = (rng.choice(TIME_FORMATTERS)(start), rng.choice(TIME_FORMATTERS)(time))
            by_level[rng.choice(levels)].update(zip(rng.choice(BOUND_NAMES), bounds, strict=True))
        kind = rng.choice(["clean", "clean", "conflict", "conflict", "unknown", "ambiguous"])
        if kind != "clean":
            other_time, mapping = time + rng.choice([-9, -3, -0.5, 0.5, 9]), by_level[rng.choice(levels)]
            names = UNKNOWN_NAMES if kind == "unknown" else TIME_NAMES + [end for _, end in BOUND_NAMES]
            format_time = rng.choice(AMBIGUOUS_TIME_FORMATTERS if kind == "ambiguous" else TIME_FORMATTERS)
            mapping[rng.choice([name for name in names if name not in mapping])] = format_time(other_time)
            end_times.append(other_time)
        record = make_record(layout, by_level)
        path = write_record(tmp_path, record, rng, allow_table=layout not in ("keyed", "wrapped"))
        if kind == "unknown":
            with pytest.raises(UsageError, match=r"`fields: \{time: "):
                run_annotations_stage(path)
            outcomes[kind, "stopped"] += 1
            continue
        outcome = run_annotations_stage(path)
        windows = outcome.kept.select("video_start", "video_end").rows()
        assert all(end <= min(end_times) for _, end in windows), record
        assert len(windows) + len(outcome.drops) == 1, record
        if kind == "clean":
            assert windows == [(max(0, time - WINDOW_S) if start is None else start, time)], record
        outcomes[kind, "kept" if windows else "dropped"] += 1
    assert outcomes.pop(("ambiguous", "kept"), 0) == 0
    assert len(outcomes) == 5 and min(outcomes.values()) > 30, outcomes


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("1,250", "thousands"),
        ("12,500 s", "thousands"),
        ("00:00:01:05", "timecode"),
        ("1:75", "expected seconds"),
        ("1_0", "expected seconds"),
        ("nan", "expected seconds"),
        (float("nan"), "expected seconds"),
        (True, "expected seconds"),
        (1_700_000_000, "start of the video"),
    ],
)
def test_ambiguous_time_is_rejected_with_reason(value, reason):
    with pytest.raises(ValueError, match=reason):
        parse_time_to_seconds(value)


@pytest.mark.parametrize(
    ("times", "fields", "expected"),
    [
        ({"video": {"video": "a.mp4", "video_start": 0, "video_end": 20}, "timestamp": 4}, {}, (0, 4)),
        ({"time": "[0:00:10 - 0:01:00]", "time_stamp": "0:00:20"}, {}, (10, 20)),
        ({"time": "1\u00a0250,5"}, {}, (None, 1250.5)),
        ({"time": "\uff11\uff12"}, {}, (None, 12)),
        ({"time": "0,250"}, {}, (None, 0.25)),
        ({"time": "1.250,5"}, {}, (None, 1250.5)),
        ({"span": [3, 9]}, {"time": "span"}, (3, 9)),
        ({"span": [3, 9]}, {"start": "span.0", "end": "span.1"}, (3, 9)),
        ({"meta": {"asked_ms": 4500}}, {"time": "meta.asked_ms"}, (None, 4.5)),
        ({"timestamp": 1_700_000_000, "time": 7}, {"ignore": "timestamp"}, (None, 7)),
    ],
)
def test_window_is_resolved_from_time_fields(times, fields, expected):
    (question,) = parse_records([{"video": "a.mp4", "question": QUESTION, "answer": "Yes", **times}], **fields)
    assert (question.start, question.end) == expected


@pytest.mark.parametrize(
    ("times", "reason"),
    [
        ({"timestamp": 4, "time": 20}, "time is 20 s, but timestamp is 4 s"),
        ({"timestamp": 30, "start": 10, "end": 16}, "timestamp is 30 s, but end is 16 s"),
        ({"timestamp": 30, "answer_time": 4}, "timestamp is 30 s, but answer_time is 4 s"),
        ({"start_time": 4}, "no time or end, though start_time is set"),
        ({"video": "https://example.org/a.mp4#t=2,4"}, "the URL has a time in it"),
    ],
)
def test_conflicting_times_drop_the_row_and_name_the_fields(tmp_path, times, reason):
    path = write_json_lines(tmp_path / "qa.jsonl", [{"video": "a.mp4", "question": QUESTION, "answer": "Yes", **times}])
    (drop,) = run_annotations_stage(path).drops
    assert drop.reason == "malformed_record" and reason in drop.detail


def test_later_turn_keeps_the_segment_of_the_last_video_part():
    record = make_record("parts", {"video": {"video_start": 2, "video_end": 8}})
    record["messages"] += [{"role": "user", "content": "Is it red?"}, {"role": "assistant", "content": "No"}]
    assert [(q.video, q.start, q.end) for q in parse_records([record])] == [("a.mp4", 2, 8)] * 2
