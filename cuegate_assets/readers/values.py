"""Parsers for the value of one field. Each raises `ValueError` with the reason if it does not understand the value."""

import ast
import datetime
import json
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

from cuegate_assets.common.timestamps import parse_seconds
from cuegate_assets.common.urls import redact_url_credentials_in_text, strip_url_credentials

MAX_TEXT_LENGTH = 100_000
_MAX_SECONDS = 1e7  # larger than any video's duration, and smaller than a Unix time
# NumPy prints a list without commas, and a nested one as `array([...], dtype=object)`.
_NUMPY_TOKEN = re.compile(
    r"""(?P<value>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[\]}]|\d[\d.]*+|None)"""
    r"""(?P<gap>\s++(?=['"{\[\d-]|None|array))?|(?P<array>array(?=\()|, *+dtype=\w+)|\\."""
)
_URL = re.compile(r"//[^\s'\"]+")
# "10-16", "0:10 – 0:16", "10 to 16" or "00:00:10,000 --> 00:00:16,000"
_RANGE_SEPARATOR = re.compile(r"(?<=[\ds]) ?(?:-->|[-–—~]|to) ?(?=\d)")


def is_null_or_blank(value: object) -> bool:
    """Return whether `value` is null, blank or an empty list."""
    return value is None or (not value.strip() if isinstance(value, str) else value == [])


def format_redacted_repr(value: object) -> str:
    """Return a short representation of `value` for a message, without the credentials of URLs."""
    text = redact_url_credentials_in_text(_URL.sub(lambda url: strip_url_credentials(url[0]), repr(value)))
    return text if len(text) <= 80 else f"{text[:80]}…"


def parse_stringified_list_or_dict(value: Any) -> Any:
    """Return the list or mapping that a string encodes, in JSON or as Python or NumPy prints it, or else `value`."""
    if not (isinstance(value, str) and value.lstrip().startswith(("[", "{")) and len(value) <= MAX_TEXT_LENGTH):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(value)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(_NUMPY_TOKEN.sub(_convert_numpy_repr_token, value.strip()))
    return value


def _convert_numpy_repr_token(token: re.Match[str]) -> str:
    return "" if token["array"] else f"{token['value']}," if token["gap"] else token[0]


def coerce_value_to_text(value: object) -> str:
    """Return `value` as stripped text. A boolean becomes Yes or No."""
    if isinstance(value, str):
        if len(value) > MAX_TEXT_LENGTH:
            raise ValueError(f"the text has {len(value):,} characters; expected at most {MAX_TEXT_LENGTH:,}")
        if not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise ValueError("the text contains an unpaired UTF-16 surrogate")
        text = value.replace("\r\n", "\n").strip()
        return redact_url_credentials_in_text(text) if "@" in text or "=" in text else text
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, float) and value == value:  # not NaN
        return str(int(value) if value.is_integer() else value)  # an integer column with a null is stored as floats
    if isinstance(value, int | Decimal):
        return str(value)
    raise ValueError(f"expected text, got {type(value).__name__}")


def parse_video_path(value: object) -> str:
    """Return a video's path, id or URL, without credentials."""
    if isinstance(value, bool):
        raise ValueError(f"expected a path, got {value}")
    return strip_url_credentials(coerce_value_to_text(value))


def parse_time_to_seconds(value: object, unit_s: float = 1.0) -> float:
    """Return `value` in seconds. A number without a unit is multiplied by `unit_s`."""
    if isinstance(value, float):
        seconds = value * unit_s
    elif isinstance(value, (int, Decimal)) and not isinstance(value, bool):
        seconds = float(min(max(value, -(10**20)), 10**20)) * unit_s
    elif isinstance(value, str):
        seconds = parse_seconds(value.strip(), unit_s)
    elif isinstance(value, datetime.timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, datetime.time):
        seconds = parse_seconds(value.isoformat())
    else:
        raise ValueError("expected seconds, or a clock time such as 00:01:05")
    if not abs(seconds) < _MAX_SECONDS:
        raise ValueError("expected seconds from the start of the video")
    return seconds if unit_s == 1 else round(seconds, 6)


def split_time_range(value: object) -> list[Any] | None:
    """Return the two bounds of a range such as `[10, 16]` or "0:10-0:16", not yet parsed, or None if it is not one."""
    bounds = parse_stringified_list_or_dict(value)
    if isinstance(bounds, str):
        bounds = _RANGE_SEPARATOR.split(bounds.strip("[] "))
    return bounds if isinstance(bounds, list) and len(bounds) == 2 else None
