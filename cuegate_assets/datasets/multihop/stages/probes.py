"""The `caption_probes` stage: scores captions against known on-screen text."""

from pathlib import Path

import polars as pl
from pydantic import BaseModel, Field

from cuegate_assets.common.text import contains_phrase
from cuegate_assets.datasets.multihop.drop_reasons import MultihopDropReason
from cuegate_assets.datasets.multihop.footage.video_ids import derive_file_id_from_path
from cuegate_assets.datasets.multihop.schemas import CAPTION_PROBES, CAPTIONS, OnScreenTextCaptionResultRow
from cuegate_assets.tables.outcome import Drop, Outcome
from cuegate_assets.tables.record_files import read_validated_records
from cuegate_assets.tables.schema import partition_by_column


class OnScreenTextProbe(BaseModel, coerce_numbers_to_str=True):
    video: str
    time: float
    text: str = Field(min_length=1)
    misreadings: list[str] = []


def classify_on_screen_text_transcription(probe: OnScreenTextProbe, caption: str) -> str:
    """Return "read" if `caption` has the probe's text, "misread" if it has a known misreading, and else "silent"."""
    if contains_phrase(caption, probe.text):
        return "read"
    return "misread" if any(contains_phrase(caption, misreading) for misreading in probe.misreadings) else "silent"


def score_captions_against_text_probes(
    videos: pl.DataFrame, captions_1080p: pl.DataFrame, path: Path | None
) -> Outcome:
    """Score the caption at the time of each probe in the file `path` as read, misread or silent."""
    captions, empty_captions = partition_by_column(captions_1080p, "video_id"), captions_1080p.clear()
    video_ids = dict(videos.select("video", "video_id").iter_rows())
    probes = list(read_validated_records(path, OnScreenTextProbe)) if path else []

    def score_caption_at_probe_time(probe: OnScreenTextProbe) -> OnScreenTextCaptionResultRow | Drop:
        video = probe.video.replace("\\", "/").removeprefix("./")
        video_id = video_ids.get(video) or derive_file_id_from_path(video)
        for segment in CAPTIONS.iter_rows(captions.get(video_id, empty_captions)):
            if segment["start"] <= probe.time < segment["end"]:
                meta = segment["_caption_meta"]
                return OnScreenTextCaptionResultRow(
                    video_id=video_id,
                    time=probe.time,
                    text=probe.text,
                    outcome=classify_on_screen_text_transcription(probe, segment["caption"]),
                    captioner=meta["model"],
                    max_pixels=meta["max_pixels"],
                )
        return Drop(video_id, MultihopDropReason.NO_CAPTION, f"{probe.video} has no caption at {probe.time:g} s")

    outcome = Outcome.of(CAPTION_PROBES, len(probes), map(score_caption_at_probe_time, probes))
    counts = outcome.kept.group_by("captioner", "max_pixels", "outcome").len("probes")
    outcome.notes["scores"] = counts.sort(pl.all()).to_dicts()
    return outcome
