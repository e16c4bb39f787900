import os
import shutil

import pytest

from cuegate_assets.video import probe


@pytest.mark.parametrize(("limit", "value"), [("MAX_PIXELS", 128 * 96 - 1), ("MAX_FRAMES", 100)])
def test_video_over_limit_is_rejected_before_decoding(awkward_videos, tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(probe, limit, value)
    with pytest.raises(probe.UnreadableVideoError, match="the limit"):
        probe.probe_video(shutil.copy(awkward_videos / "good.mp4", tmp_path / "copy.mp4"))


@pytest.mark.parametrize(
    ("name", "irregularity"),
    [
        ("good.mp4", None),
        ("quarter_turn.mp4", None),
        ("dropped_second.mp4", "variable frame rate"),
        ("starts_after_audio.mp4", "the picture starts late"),
        ("open_gop.mp4", "open GOP"),
        ("hidden_tail.mp4", "an edit list hides frames"),
        ("corrupt_middle.mp4", "damaged packets"),
        ("transport.ts", "not H.264 in MP4"),
    ],
)
def test_probe_reports_expected_irregularity(awkward_videos, name, irregularity):
    assert probe.probe_video(awkward_videos / name).irregularity == irregularity


def test_rendering_video_fixtures_does_not_enable_realtime_scheduling(awkward_videos):
    assert os.sched_getscheduler(0) not in (os.SCHED_FIFO, os.SCHED_RR)
