import itertools

from hypothesis import given
from hypothesis import strategies as st

from cuegate_assets.settings import DEMO_CONFIG
from cuegate_assets.video.analysis import analyze_video
from cuegate_assets.video.shots import split_shots_into_segments
from cuegate_assets_tests.support.rendering import encode_video_file, render_panning_frame

VIDEOS = DEMO_CONFIG.parent / "videos"


def detect_cuts(path):
    return analyze_video(path).cuts


def test_cuts_are_detected_in_edited_footage_but_not_in_single_shot():
    assert detect_cuts(VIDEOS / "stories/eight_scenes.mp4") == list(range(3, 24, 3))
    assert detect_cuts(VIDEOS / "clips/rabbit.mp4") == []


def test_sudden_motion_is_not_a_cut():
    assert detect_cuts(VIDEOS / "clips/cockatoo.mp4") == []


def test_cut_between_views_with_same_colors_is_detected(tmp_path):
    views = ((index, render_panning_frame(0, 0)[:, :: 1 if index < 20 else -1]) for index in range(40))
    assert detect_cuts(encode_video_file(tmp_path / "views.mp4", views, 10)) == [2]


def test_cuts_do_not_depend_on_the_container(tmp_path):
    options = {"bf": "3", "b_strategy": "0", "sc_threshold": "0"}  # the cut is on a non-reference frame
    mp4_path, mkv_path = (
        encode_video_file(
            tmp_path / name, ((index, render_panning_frame(index // 21, 0)) for index in range(40)), 10, options=options
        )
        for name in ("a.mp4", "a.mkv")
    )
    assert detect_cuts(mp4_path) == detect_cuts(mkv_path) == [2.2]


@given(st.lists(st.floats(0, 1)), st.floats(2, 500))
def test_segments_cover_video_and_last_two_to_ten_seconds(fractions, duration):
    segments = split_shots_into_segments(sorted(fraction * duration for fraction in fractions), duration)
    assert (segments[0][0], round(segments[-1][1] - duration, 3)) == (0, 0)
    assert all(first[1] == second[0] for first, second in itertools.pairwise(segments))
    assert all(1.999 <= end - start <= 10.001 for start, end in segments)
