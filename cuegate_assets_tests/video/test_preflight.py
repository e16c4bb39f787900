"""Preflight results, compared with the barcodes of the frames that the real loader returns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuegate_assets.video import decode
from cuegate_assets.video.preflight import preflight_windows
from cuegate_assets.video.trainer_loader import compute_frame_index_range
from cuegate_assets_tests.support.edge_case_videos import VALID_VIDEO_NAMES, get_frame_numbers_by_tick
from cuegate_assets_tests.support.trainer_loading import READER_BACKENDS, get_frame_number_at, load_frame_numbers

WINDOWS = [(0, end) for end in (0, 0.01, 0.5, 1.95, 2.5, 3.3, 4.0, 4.1, 4.9)] + [(2.2, 4.7), (4, 4.02)]
POLICY_ARGS = (2, 60, 50_176)


@pytest.mark.parametrize("name", VALID_VIDEO_NAMES)
def test_window_with_frames_passes_and_only_regular_file_is_read_directly(awkward_videos, name):
    (path,) = awkward_videos.glob(f"{name}.*")
    first_frame_time = min(get_frame_numbers_by_tick(name)) / 30
    for (start, end), result in zip(WINDOWS, preflight_windows(path, WINDOWS, *POLICY_ARGS), strict=True):
        assert result.status == ("ok" if end >= first_frame_time else "unreadable"), (start, end, result)
        assert (result.source_end is not None) == (name == "good" and end - start > 0.1)


@pytest.mark.parametrize("reader", READER_BACKENDS)
@pytest.mark.parametrize("fps", [1, 2, 4])
def test_source_end_loads_correct_frames_from_source(awkward_videos, reader, fps):
    path, windows = awkward_videos / "good.mp4", [(max(0, tenth / 10 - 3), tenth / 10) for tenth in range(2, 82, 3)]
    for (start, end), result in zip(windows, preflight_windows(path, windows, *POLICY_ARGS), strict=True):
        assert result.source_end == pytest.approx(end, abs=2e-6)
        entry = {"video": str(path), "video_start": start, "video_end": result.source_end, "fps": fps}
        numbers = load_frame_numbers(entry | {"min_pixels": 4096}, reader)
        assert numbers == sorted(numbers)
        assert numbers[0] >= start * 30 - 1e-6
        assert numbers[-1] == get_frame_number_at(get_frame_numbers_by_tick("good"), end)


@pytest.mark.parametrize(
    ("name", "window", "status", "detail"),
    [
        ("good.mp4", (0, 8.2), "ok", ""),
        ("good.mp4", (0, 12), "query_past_end", "the video ends at 8.00 s"),
        ("one_frame.mp4", (0, 0), "ok", ""),
        ("starts_after_audio.mp4", (0, 1), "unreadable", "no picture by 1 s: the first comes at 2.00 s"),
        ("corrupt_keyframe.mp4", (0, 3), "ok", ""),
        ("corrupt_keyframe.mp4", (0, 5), "unreadable", "damaged picture at 4.4 s"),
        ("corrupt_keyframe.mp4", (6, 7), "ok", ""),
        ("corrupt_middle.mp4", (0, 1.6), "ok", ""),
        ("corrupt_middle.mp4", (0, 7), "unreadable", "damaged picture"),
        ("truncated.mp4", (0, 3), "ok", ""),
    ],
)
def test_window_has_expected_status_and_detail(awkward_videos, name, window, status, detail):
    (result,) = preflight_windows(awkward_videos / name, [window], *POLICY_ARGS)
    assert (result.status, result.detail[: len(detail)]) == (status, detail)


def test_trainer_loader_check_rejects_video_that_decord_cannot_load(awkward_videos):
    results = [
        preflight_windows(awkward_videos / name, [(0, 4)], *POLICY_ARGS, True) for name in ("good.mp4", "av1.mp4")
    ]
    assert [result.status for (result,) in results] == ["ok", "unreadable"]


@pytest.mark.parametrize("name", ["good.mp4", "matroska.mkv"])
def test_all_windows_of_a_video_share_one_decode(awkward_videos, monkeypatch, name):
    packets = []
    monkeypatch.setattr(decode.watchdog, "reset_timeout", lambda: packets.append(1))
    results = preflight_windows(awkward_videos / name, [(0, tenth / 10) for tenth in range(80)], *POLICY_ARGS)
    assert {result.status for result in results} == {"ok"}
    assert 100 < len(packets) <= 245


@given(
    st.integers(1, 200_000), st.sampled_from([5, 23.976, 25, 30000 / 1001, 60]), st.floats(0, 400), st.floats(0, 400)
)
def test_frame_range_matches_qwen_vl_utils(total_frames, video_fps, start, length):
    from qwen_vl_utils.vision_process import calculate_video_frame_range

    actual_range = compute_frame_index_range(total_frames, video_fps, start, start + length)
    try:
        first, last, _ = calculate_video_frame_range(
            {"video_start": start, "video_end": start + length}, total_frames, video_fps
        )
    except ValueError:
        assert len(actual_range) < 2
    else:
        assert actual_range == range(first, last + 1)
