import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuegate_assets.contamination.origins import parse_video_origin

UUID = "0a1b2c3d-0000-4000-8000-123456789abc"
YOUTUBE_LAYOUTS = [
    *(
        "web/ytb_{}.mp4",
        "activitynet/v_{}.mkv",
        "Kinetics-700/videos/{}_000179_000189.mp4",
        "youcook2/222/{}/split_5.mp4",
    ),
    *(
        "COIN/{}.mp4",
        "cuts/{}_30.0_180.0.mp4",
        "scenes/v_{}-Scene-002.mp4",
        "downloads/Harbour walk [{}].webm",
        "cross_task/{}.mp4",
        "youcook2/{}.mp4",
        "hirest/{}_63_216.mp4",
        "YouTube_Games/{}&list=PLx&index=2.mp4",
    ),
]


@given(st.from_regex(r"[A-Za-z0-9_-]{11}", fullmatch=True), st.sampled_from(YOUTUBE_LAYOUTS))
def test_youtube_id_is_parsed_from_every_path_layout(youtube_id, layout):
    assert parse_video_origin(layout.format(youtube_id)) == ("youtube", youtube_id)


@pytest.mark.parametrize(
    ("path", "expected_origin"),
    [
        ("academic/Charades/AB12C.mp4", ("charades", "AB12C")),
        ("star\\AB12C.mp4", ("charades", "AB12C")),
        (f"ego4d/{UUID}.mp4", ("ego4d", UUID)),
        (f"Ego4D/video/{UUID}.mp4", ("ego4d", UUID)),
        (f"Ego4D/clips/{UUID}.mp4", ("ego4d_clip", UUID)),
        ("perception_test/videos/video_10064.mp4", ("perception_test", "10064")),
        ("perception_test/video_10064.mp4", ("perception_test", "10064")),
        ("mine/aB3_x-9QzLk.mp4", ("youtube", "aB3_x-9QzLk")),
        ("aB3_x-9QzLk", ("youtube", "aB3_x-9QzLk")),
        ("mine/aB3_x-9QzLk_clip_3.mp4", ("youtube", "aB3_x-9QzLk")),
        ("mine/Harbour walk-aB3_x-9QzLk.mp4", ("youtube", "aB3_x-9QzLk")),
        ("mine/my_holidays.mp4", None),
        ("AutoEvalMetaData/1.mp4", None),
        ("thumos/video_test_0001468.mp4", None),
        ("YouTube_Games/PLabcdefghijklmnopqrstuvwxyz012345&index=3.mp4", None),
        ("./videos/sample_348_real.mp4", None),
    ],
)
def test_origin_is_parsed_from_path(path, expected_origin):
    assert parse_video_origin(path) == expected_origin
