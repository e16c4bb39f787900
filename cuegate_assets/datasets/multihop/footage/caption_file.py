"""The file that `multihop.captions` names: its format, and the matching of its entries to videos."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import BaseModel, Field, model_validator

from cuegate_assets.common.errors import UsageError
from cuegate_assets.datasets.multihop.footage.video_ids import derive_file_id_from_path, derive_video_id_from_hash
from cuegate_assets.datasets.multihop.schemas import CaptioningSetupMetadata
from cuegate_assets.tables.record_files import read_validated_records

_EXPECTED_FORMAT = (
    'Expected one JSON line per video: {"video_id": "FILE NAME", "segments": [{"start": 0, "end": 4.5, "caption": '
    '"TEXT"}], "_caption_meta": {"model": "NAME", "max_pixels": 2073600, "fps": 2, "max_frames": 24}}'
)


class CaptionSegment(BaseModel, allow_inf_nan=False, str_strip_whitespace=True):
    start: float = Field(ge=0)
    end: float
    caption: str = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_span(self) -> Self:
        if self.end < self.start:
            raise ValueError(f"end ({self.end:g}) is before start ({self.start:g})")
        return self


class VideoCaptionsRecord(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    """The captions of one video: one line of `captions_1080p.jsonl`."""

    video_id: str
    content: str | None = None
    segments: list[CaptionSegment]
    meta: CaptioningSetupMetadata = Field(alias="_caption_meta")


def _normalize_path(path: str) -> str:
    """Return `path` with forward slashes and composed accents. macOS stores accents decomposed."""
    return unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./")


def _get_file_name_and_stem(path: str) -> tuple[str, str]:
    """Return the file name and the stem of `path`."""
    normalized_path = PurePosixPath(_normalize_path(path))
    return normalized_path.name, normalized_path.stem


class ImportedCaptionLookup:
    """The entries of a captions file.

    An entry with a `content` hash matches by that alone, so a renamed video keeps its captions and a replaced one does
    not. Any other entry matches by its `video_id`: a CueGate id, a relative path, a file name or a stem.
    """

    def __init__(self, path: Path) -> None:
        self.error_prefix = f"multihop.captions ({path})"
        try:
            self.entries = list(read_validated_records(path, VideoCaptionsRecord))
        except UsageError as error:
            raise UsageError(f"multihop.captions: {error}\n{_EXPECTED_FORMAT}") from None
        self._by_content: dict[str, VideoCaptionsRecord] = {}
        self._by_id: dict[str, VideoCaptionsRecord] = {}
        for entry in self.entries:
            index = self._by_content if entry.content else self._by_id
            key = entry.content or _normalize_path(entry.video_id)
            if index.setdefault(key, entry).segments != entry.segments:
                raise UsageError(
                    f"{self.error_prefix} has two different entries for {entry.video_id!r}. "
                    "Put all segments of a video in one entry."
                )

    def match_captions_to_videos(self, content_hashes: Mapping[str, str | None]) -> dict[str, VideoCaptionsRecord]:
        """Return the entry of each video that has one. `content_hashes` is keyed by path, with None if not computed."""
        distinct_videos = {(_get_file_name_and_stem(path), content or path) for path, content in content_hashes.items()}
        name_counts = Counter(name for names, _ in distinct_videos for name in names)
        matches = {}
        for path, content_hash in content_hashes.items():
            unique_ids = [derive_video_id_from_hash(content_hash or ""), derive_file_id_from_path(path), path]
            candidates = [
                self._by_content.get(content_hash or ""),
                *(self._by_id.get(_normalize_path(key)) for key in unique_ids),
            ]
            names = [name for name in _get_file_name_and_stem(path) if name in self._by_id]
            if entry := next(filter(None, candidates), None):
                matches[path] = entry
            elif names and name_counts[names[0]] > 1:
                raise UsageError(
                    f"{self.error_prefix} has captions for {names[0]!r}, and {name_counts[names[0]]} videos have that "
                    f"name. Set its video_id to a relative path, such as {path!r}."
                )
            elif names:
                matches[path] = self._by_id[names[0]]
        return matches
