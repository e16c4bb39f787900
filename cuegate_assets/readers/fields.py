"""Which key of a record holds which field: the default names, and the `fields` setting that overrides them."""

import functools
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, field_validator

from cuegate_assets.config.sections import StrictSettingsBase, ensure_list
from cuegate_assets.readers.values import parse_stringified_list_or_dict

RawRecord = Mapping[str, Any]

_BOUND_PREFIXES = ("video", "clip", "segment", "window", "time", "timestamp")
# In the form that `normalize_field_name` returns. For a video, question or answer, the first name with a value wins.
DEFAULT_NAMES = {
    "video": ("video_path", "video", "videos", "path", "video_name", "videoID", "video_id", "video_url"),
    "question": ("question", "problem"),
    "options": ("options", "candidates", "choices", "option"),
    "answer": ("gt", "solution", "answer", "ground_truth", "answer_id"),
    "time": ("realtime", "time_stamp", "timestamp", "time"),
    "start": (
        "start",
        "start_time",
        "start_timestamp",
        "begin",
        "begin_time",
        *(f"{p}_start" for p in _BOUND_PREFIXES),
    ),
    "end": ("end", "end_time", "end_timestamp", "stop", "stop_time", *(f"{p}_end" for p in _BOUND_PREFIXES)),
}
CHAT_NAMES = ("conversations", "messages", "prompt")
GROUP_NAMES = ("questions", "mc_question")

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_a-zA-Z]+")


@functools.lru_cache(maxsize=4096)
def split_field_name_into_words(name: str) -> tuple[str, ...]:
    """Return the lower-case words and numbers of a field's name, as in `startTime`, `Start time` or `option_1`."""
    return tuple(word.lower() for word in _WORD.findall(name))


def normalize_field_name(name: object) -> str:
    """Return `name` in snake case. `videoID` stays as it is, since Video-MME has a different `video_id` beside it."""
    return "videoID" if name in ("videoID", "videoid") else "_".join(split_field_name_into_words(str(name)))


def get_nested_value(record: RawRecord, path: str) -> Any:
    """Return the value of the key `path`, or else at the dotted `path`, in which a number is a list index; or None."""
    if path in record:
        return record[path]
    value: Any = record
    for key in path.split("."):
        value = parse_stringified_list_or_dict(value)
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        elif isinstance(value, dict):
            value = value.get(key)
        else:
            return None
    return value


class RecordFieldNameMapping(StrictSettingsBase):
    """A file's own names for the fields. Each is a key, or a dotted path to a nested one."""

    video: str | None = None
    question: str | None = None
    options: str | list[str] | None = None  # one field with all options, or one field for each
    answer: str | None = None
    time: str | None = None
    start: str | None = None
    end: str | None = None
    ignore: Annotated[list[str], BeforeValidator(ensure_list)] = []

    @field_validator("time", "start", "end")
    @classmethod
    def _reject_frame_index_time_field(cls, path: str | None) -> str | None:
        words = set(split_field_name_into_words((path or "").rpartition(".")[2]))
        if words & {"frame", "frames"} and not words & {"time", "timestamp", "s", "sec", "seconds", "ms"}:
            raise ValueError(f"{path!r} looks like a frame index; expected a field in seconds")
        return path

    def get_configured_field_paths(self) -> list[tuple[str, str]]:
        """Return each field that is set, with its path. `options` appears once for each of its paths."""
        values = ((field, getattr(self, field)) for field in DEFAULT_NAMES)
        return [
            (field, path) for field, value in values if value for path in ([value] if isinstance(value, str) else value)
        ]
