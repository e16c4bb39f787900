"""Parsing and formatting timestamps, in record fields and in prose: "at 0:04", "from 3 to 5 s", "at second 12"."""

import re
import unicodedata

_NUMBER = r"\d+(?:\.\d+)?"
_UNIT = r"(?:s|secs?|seconds?)\b"
# "the last 5 seconds" and "for 2 s" are durations, not timestamps
_DURATION = rf"\b(?i:(?:first|last|final|opening|closing|past|for) [\w.]+ {_UNIT})"
# 0:04, 1:02:03 or 0:04.5s
_CLOCK = rf"\b(?:\d+:)?\d+:{_NUMBER}s?\b"
# "3 to 5 s", "4-second" or "second 12"
_SECONDS = rf"\b(?:{_NUMBER} ?(?:-|–|to|and) ?)?{_NUMBER}[ -]?{_UNIT}|\bseconds? {_NUMBER}"
_TIME_PHRASE = re.compile(rf"(?P<duration>{_DURATION})|{_CLOCK}|{_SECONDS}")
_TIMESTAMP = re.compile(rf"(?:\d+:)*{_NUMBER}")

# 65, 65.5, 65,5 or 6.55e1, with an optional unit
_DECIMAL = re.compile(r"([-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d{1,2})?) ?(ms|s|secs?|seconds?|秒)?", re.IGNORECASE)
# 1,250.5, 1.250,5 or 1 250,5
_GROUPED_DECIMAL = re.compile(r"(\d{1,3}(?:,\d{3})+(?=\.)|\d{1,3}(?:[. ]\d{3})+(?=,))[.,](\d+)")
_AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}(?!\d)")
# 1:05, 00:01:05.5 or, as in subtitles, 00:01:05,500
_CLOCK_TIME = re.compile(r"\d{1,4}(?::[0-5]?\d){1,2}(?:[.,]\d+)?s?")
_TIMECODE = re.compile(r"\d+[:;]\d+[:;]\d+[:;]\d+")


def parse_seconds(text: str, default_unit_s: float = 1.0) -> float:
    """Return the seconds in `text`, which is a number or a clock time. Raise `ValueError` with the reason otherwise.

    A number without a unit is multiplied by `default_unit_s`.
    """
    text = unicodedata.normalize("NFKC", text)  # full-width digits and no-break spaces
    if _CLOCK_TIME.fullmatch(text):
        return parse_clock_time(text.removesuffix("s").replace(",", "."))
    if match := _GROUPED_DECIMAL.fullmatch(text):
        return float(f"{re.sub('[., ]', '', match[1])}.{match[2]}") * default_unit_s
    if _AMBIGUOUS_COMMA.match(text):
        raise ValueError("the comma could separate thousands or decimals; write the number as 1250 or 1.25")
    if match := _DECIMAL.fullmatch(text):
        unit_s = default_unit_s if not match[2] else 0.001 if match[2].lower() == "ms" else 1.0
        return float(match[1].replace(",", ".")) * unit_s
    if _TIMECODE.fullmatch(text):
        raise ValueError("a timecode ends in a frame count, whose rate is unknown; write it as 00:00:01.2")
    raise ValueError("expected seconds, or a clock time such as 00:01:05")


def format_clock_time(seconds: float) -> str:
    """Format `seconds` as minutes and seconds, with tenths if they are non-zero: 0:04 or 1:07.5."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}".removesuffix(".0")


def parse_clock_time(text: str) -> float:
    """Return the seconds in `text`, such as 7.5, 0:07.5 or 1:00:07. Raise `ValueError` for any other format."""
    parts = reversed(text.split(":", 2))
    return sum(float(part) * 60.0**power for power, part in enumerate(parts))


def split_timestamps_from_text(text: str) -> tuple[list[float], str]:
    """Return the timestamps in `text` in seconds, and `text` with all timestamps and durations removed."""
    phrases = (match[0] for match in _TIME_PHRASE.finditer(text) if not match["duration"])
    timestamps = [parse_clock_time(timestamp) for phrase in phrases for timestamp in _TIMESTAMP.findall(phrase)]
    return timestamps, _TIME_PHRASE.sub(" ", text)


def rebase_timestamps_in_text(text: str, origin_s: float) -> str:
    """Return `text` with each timestamp made relative to `origin_s`, in its original format."""

    def shift_timestamp(match: re.Match[str]) -> str:
        seconds = max(0, parse_clock_time(match[0]) - origin_s)
        return format_clock_time(seconds) if ":" in match[0] else f"{round(seconds, 1):g}"

    return _TIME_PHRASE.sub(
        lambda phrase: phrase[0] if phrase["duration"] else _TIMESTAMP.sub(shift_timestamp, phrase[0]), text
    )
