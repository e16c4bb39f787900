"""Resolution of all times that a record gives for a question into one window, which ends after none of them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from cuegate_assets.readers.fields import split_field_name_into_words
from cuegate_assets.readers.values import format_redacted_repr, parse_time_to_seconds, split_time_range

TOLERANCE_S = 1.0  # times that differ by at most this agree, since a clock time is often rounded to a second
_MILLISECOND_WORDS = frozenset({"ms", "msec", "millis", "milliseconds"})


class AnnotationTimeWindow(NamedTuple):
    start: float | None  # None unless the record gives a start
    end: float | None  # None for a question that is asked at the end of its video
    is_answered_later: bool


def resolve_annotation_time_window(times: Iterable[tuple[str, str, Any]]) -> AnnotationTimeWindow:
    """Return the window for `times`, which are triples of field, path and raw value.

    The window is the intersection of the segments, cut at the query time. Raise `ValueError` if a time cannot be
    parsed, or if a query time is later than another query time, a segment's end or the answer.
    """
    parsed: dict[str, list[tuple[float, str]]] = {"time": [], "start": [], "end": [], "answer_time": []}
    for field, path, value in times:
        unit_s = 1.0 if _MILLISECOND_WORDS.isdisjoint(split_field_name_into_words(path)) else 0.001
        bounds = split_time_range(value) if field == "time" and not isinstance(value, float) else None
        try:
            if bounds:
                parsed["start"].append((parse_time_to_seconds(bounds[0], unit_s), path))
                parsed["end"].append((parse_time_to_seconds(bounds[1], unit_s), path))
            else:
                parsed[field].append((parse_time_to_seconds(value, unit_s), path))
        except ValueError as error:
            raise ValueError(f"{path} is {format_redacted_repr(value)}: {error}") from None
    query_times, starts, ends, answer_times = parsed.values()
    start = max(starts)[0] if starts else None
    if not query_times and not ends:
        # Any other lone start may be the query time, and the rest of the video would then be future frames.
        if lone_paths := [path for _, path in starts + answer_times if not path.endswith("video_start")]:
            raise ValueError(f"the question has no time or end, though {lone_paths[0]} is set")
        return AnnotationTimeWindow(start, None, is_answered_later=False)
    end, end_path = min(query_times + ends + answer_times)
    latest, latest_path = max(query_times) if query_times else min(ends)
    if latest > end + TOLERANCE_S:
        raise ValueError(
            f"conflicting times: {latest_path} is {latest:g} s, but {end_path} is {end:g} s. "
            "List a field that is not about the question in `fields: {ignore: [FIELD]}`"
        )
    return AnnotationTimeWindow(start, end, bool(answer_times) and max(answer_times)[0] > latest + TOLERANCE_S)
