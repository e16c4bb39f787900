"""Inferring from a file's path the source video that it was cut from."""

import functools
import re
from typing import NamedTuple

from cuegate_assets.common.hashing import hash_to_fraction


class SourceVideoId(NamedTuple):
    namespace: str
    id: str


_YOUTUBE_ID = r"([A-Za-z0-9_-]{11})"
_LIKELY_YOUTUBE_ID = r"(?=.{0,10}[a-z])(?=.{1,10}[A-Z])([A-Za-z0-9_-]{10}[AEIMQUYcgkosw048])"
# _000179_000189 or _30.0_180.0
_TIME_RANGE = r"_\d+(?:\.\d+)?[_-]\d+(?:\.\d+)?"
# Such a range, or -Scene-002, _clip_3, _part2, _5 or .f137
_CUT_SUFFIX = rf"{_TIME_RANGE}|[_-](?i:scene|clip|part|seg|segment|split|chunk|shot)[_-]?\d+|_\d{{1,6}}|\.f\d+"
_UUID = r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
# Tried in order on the end of the path, without its extension. Ids are case-sensitive and directories are not.
_PATTERNS = [
    (namespace, re.compile(f"/{pattern}$"))
    for namespace, pattern in (
        ("charades", r"(?i:charades[^/]*|star)/(?:[^/]+/)?([A-Z0-9]{5})"),
        ("perception_test", r"(?i:perception_test)/(?:[^/]+/)?video_(\d+)"),
        ("ego4d_clip", rf"(?i:ego4d)/(?:[^/]+/)?clips/{_UUID}"),
        ("ego4d", rf"(?i:ego4d)/(?:[^/]+/){{0,2}}{_UUID}"),
        ("youtube", rf"(?:ytb_|v_){_YOUTUBE_ID}(?:{_CUT_SUFFIX})?"),
        ("youtube", rf"{_YOUTUBE_ID}{_TIME_RANGE}"),
        ("youtube", rf"[^/]*\[{_YOUTUBE_ID}\](?:{_CUT_SUFFIX})?"),  # as yt-dlp names a download
        ("youtube", rf"{_YOUTUBE_ID}&list=[^/]*"),
        ("youtube", rf"{_YOUTUBE_ID}/split_\d+"),
        ("youtube", rf"(?i:coin|cross_task|youcook2|hirest|youtube[^/]*)/{_YOUTUBE_ID}"),
        # In other directories, a bare name must resemble an id: mixed case, and a valid last character.
        ("youtube", rf"{_LIKELY_YOUTUBE_ID}(?:{_CUT_SUFFIX})?"),
        ("youtube", rf"[^/]*[- ]{_LIKELY_YOUTUBE_ID}"),  # as youtube-dl does
    )
]
_EXTENSION = re.compile(r"\.(?:[A-Za-z][A-Za-z0-9]{1,3}|3gp)$")
_SCENE_SUFFIX = re.compile(r"-Scene-\d+(?=\.\w+$)")  # as PySceneDetect names its cuts


def parse_video_origin(path: str) -> SourceVideoId | None:
    path_suffix = "/" + _EXTENSION.sub("", path[-256:].replace("\\", "/"))
    for namespace, pattern in _PATTERNS:
        if match := pattern.search(path_suffix):
            return SourceVideoId(namespace, match[1])
    return None


@functools.lru_cache(maxsize=2**18)  # the plan, the splits and the checks each call this for every video
def get_video_origin_key(path: str) -> str:
    """Return a key that all cuts of one source share: the origin if known, else `path` without its scene number."""
    return ":".join(parse_video_origin(path) or ("file", _SCENE_SUFFIX.sub("", path)))


def hash_origin_to_split_fraction(path: str) -> float:
    """Return the number in [0, 1) that selects the first split of a video at `path`. It is equal for one origin."""
    return hash_to_fraction("split", get_video_origin_key(path))
