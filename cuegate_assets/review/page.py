"""The review page's static files, and the serialization of the data that `page.js` reads."""

import json
import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from cuegate_assets.common.timestamps import format_clock_time
from cuegate_assets.pipeline.review_entries import ReviewEntry, ReviewIndex, ReviewTarget
from cuegate_assets.pipeline.stage_directories import build_file_listing
from cuegate_assets.review.media import ReviewMedia, extract_still_files, get_media_file_name
from cuegate_assets.tables.outcome import Outcome
from cuegate_assets.video.decoder_pool import DecoderPool
from cuegate_assets.video.stills import StillFrameRequest

PAGE_FILES = {name: Path(__file__).with_suffix(Path(name).suffix) for name in ("index.html", "page.css", "page.js")}
_MAX_STATIC_ENTRIES_PER_STATUS = 200


def build_review_page_overview(dataset: str, review_index: ReviewIndex, built_at: datetime) -> dict[str, Any]:
    """Return the data that the page needs before it loads any entry: the build time and the counts by status."""
    return {
        "dataset": dataset,
        "built": f"{built_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC",
        "counts": list(review_index.status_counts.items()),
        "meanings": {status: review_index.meanings[status] for status in review_index.status_counts},
        "total": review_index.index.height,
    }


def format_review_data_as_javascript(data: dict[str, Any]) -> str:
    """Return JavaScript that assigns `data` to `REVIEW`. A page opened through `file://` cannot fetch JSON."""
    return f"const REVIEW = {json.dumps(data)};\n"


def serialize_review_entry(
    entry: ReviewEntry,
    get_media_url: Callable[[ReviewMedia], str | None],
    serialize_mark: Callable[[ReviewTarget], Any],
) -> dict[str, Any]:
    """Return `entry` as JSON data for `page.js`. Frames for which `get_media_url` returns None are omitted."""

    def serialize_frame_urls_and_time(still: StillFrameRequest) -> dict[str, Any]:
        return {
            "src": get_media_url(still),
            "large": get_media_url(still.copy_with_large_size()),
            "time": format_clock_time(still.time),
        }

    return {
        "id": entry.id,
        "title": entry.title,
        "video": entry.video,
        "statuses": entry.statuses,
        "text": entry.text,
        "notes": entry.notes,
        "mark": entry.subject and serialize_mark(entry.subject),
        "players": [
            {"label": player.label, "src": get_media_url(player), "poster": get_media_url(player.poster_frame)}
            for player in entry.players
        ],
        "panels": [
            {
                "heading": panel.heading,
                "notes": panel.notes,
                "frames": [serialize_frame_urls_and_time(still) for still in panel.stills if get_media_url(still)],
                "mark": panel.subject and serialize_mark(panel.subject),
            }
            for panel in entry.panels
        ],
    }


def write_static_review_page(
    dataset: str, review_index: ReviewIndex, decoders: DecoderPool, output_directory: Path
) -> Outcome:
    """Write a static page and its frames to `output_directory`. A large build is randomly sampled by status."""
    random_rank = pl.col("draw").rank("ordinal").over(pl.col("statuses").list.last())
    entries = review_index.load_entries_with_evidence(
        review_index.index.filter(random_rank <= _MAX_STATIC_ENTRIES_PER_STATUS)
    )
    still_paths = extract_still_files(
        (still for entry in entries for panel in entry.panels for still in panel.stills), decoders
    )
    (output_directory / "media").mkdir()
    for path in still_paths.values():
        shutil.copyfile(path, output_directory / "media" / path.name)

    def get_media_url(media: ReviewMedia) -> str | None:
        return (
            f"media/{get_media_file_name(media)}"
            if isinstance(media, StillFrameRequest) and media in still_paths
            else None
        )

    serialized_entries = [serialize_review_entry(entry, get_media_url, lambda _: None) for entry in entries]
    (output_directory / "data.js").write_text(
        format_review_data_as_javascript(
            build_review_page_overview(dataset, review_index, datetime.now(UTC)) | {"entries": serialized_entries}
        )
    )
    for name, path in PAGE_FILES.items():
        shutil.copyfile(path, output_directory / name)
    return Outcome.made(build_file_listing(output_directory))
