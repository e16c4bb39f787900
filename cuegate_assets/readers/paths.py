"""Resolution of an annotation's video path to a path relative to the video root."""

import functools
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath

from cuegate_assets.common.urls import strip_url_credentials
from cuegate_assets.video.listing import list_input_video_paths

PLACEHOLDER_ROOT = "/path/to/video_root/"  # the prefix of each path in the published tables
_OUTSIDE_ROOT = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:/|data:|/|\.\.(?:/|$)")


def _normalize_path(path: str) -> str:
    return path.strip().replace("\\", "/").removeprefix("./").removeprefix(PLACEHOLDER_ROOT)


def resolve_video_aliases_to_files(video_root: Path, missing: Collection[str]) -> dict[str, str]:
    """Map each name in `missing` to the file under `video_root` that it matches, if exactly one does.

    A name may use another Unicode normalization form, as on macOS. An id omits the suffix, and perhaps the directories.
    """
    files_by_alias: dict[str, set[str]] = defaultdict(set)
    for file in list_input_video_paths(video_root) if missing else ():
        normalized = unicodedata.normalize("NFC", file)
        for alias in (normalized, normalized.rpartition(".")[0], PurePosixPath(normalized).stem):
            files_by_alias[alias].add(file)
    matches = {name: files_by_alias.get(unicodedata.normalize("NFC", name), set()) for name in missing}
    return {name: next(iter(files)) for name, files in matches.items() if len(files) == 1}


class VideoPathResolver:
    """Converts annotated video paths to paths relative to the video root, after applying prefix `rewrites`."""

    def __init__(self, video_root: Path, rewrites: Mapping[str, str]) -> None:
        self._rewrites = sorted(
            ((_normalize_path(strip_url_credentials(old)), _normalize_path(new)) for old, new in rewrites.items()),
            reverse=True,
        )
        self._is_root = functools.cache(lambda directory: Path(directory).resolve() == video_root)

    def get_relative_path(self, raw_path: str) -> str | None:
        """Return `raw_path` relative to the video root, or None for a URL or a path outside it. No file is opened."""
        path = _normalize_path(raw_path)
        if "\0" in path or len(path) > 4096:
            return None
        for old, new in self._rewrites:  # the longest matching prefix sorts first
            if path.startswith(old):
                path = new + path[len(old) :] if new else path[len(old) :].lstrip("/")
                break
        path = posixpath.normpath(path)
        if path.startswith("/"):
            root = next((directory for directory in PurePosixPath(path).parents if self._is_root(directory)), None)
            path = posixpath.relpath(path, root) if root else path
        return None if _OUTSIDE_ROOT.match(path) else path
