"""Splitting, paginating and formatting captions for prompts."""

import re
from collections.abc import Iterable, Iterator

from cuegate_assets.datasets.multihop.schemas import CaptionRow
from cuegate_assets.video.clips import TimeSpan


def split_sentences(caption: str) -> list[str]:
    return re.split(r"(?<=[.!?])\s+(?=[^\sa-z])|(?<=[.!?][\"”])\s+(?=[A-Z])", caption)


def paginate_captions(captions: list[CaptionRow], max_characters: int) -> Iterator[list[CaptionRow]]:
    """Yield pages of consecutive captions with at most `max_characters` characters, and at least one caption.

    A passage fits on one page, unless it is a whole video.
    """
    page: list[CaptionRow] = []
    length = 0
    for caption in captions:
        if page and length + len(caption["caption"]) > max_characters:
            yield page
            page, length = [], 0
        page.append(caption)
        length += len(caption["caption"])
    if page:
        yield page


def format_caption_page(page: list[CaptionRow]) -> str:
    return "\n".join(f"Segment {number}: {caption['caption']}" for number, caption in enumerate(page, 1))


def filter_captions_by_span(captions: Iterable[CaptionRow], span: TimeSpan) -> list[CaptionRow]:
    """Return the captions that start inside `span`."""
    return [caption for caption in captions if span["start"] <= caption["start"] < span["end"]]
