"""The layouts of a record: one question, a group of questions, or a chat. Each gives one field scope per question."""

import re
from collections.abc import Iterator
from typing import Any

from cuegate_assets.datasets.streaming.annotations.scopes import (
    EMPTY_SCOPE,
    AnnotationFieldScope,
    AnnotationFieldScopeReader,
)
from cuegate_assets.datasets.streaming.questions.option_parser import parse_stem_and_options
from cuegate_assets.readers.fields import RawRecord, RecordFieldNameMapping, get_nested_value
from cuegate_assets.readers.records import MAX_DEPTH, parse_video_field
from cuegate_assets.readers.values import (
    coerce_value_to_text,
    format_redacted_repr,
    is_null_or_blank,
    parse_stringified_list_or_dict,
)

CONTEXT_PREFIX = "file."  # starts the path of a field that is outside the records
_ROLE_ALIASES = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant"}
_TEXT_AND_VIDEO_PARTS = ("text", "input_text", "output_text", "video", "video_url", "input_video")
_URL_TIME = re.compile(r"://.*[?&#](?:t|start|end)=")
_REWARD_PATH = "reward_model.ground_truth"
_NO_VALUE = ("", None)


class AnnotationRecordSplitter:
    """Splits the records of one file into questions."""

    def __init__(self, fields: RecordFieldNameMapping) -> None:
        self._fields, self.scope_reader = fields, AnnotationFieldScopeReader(fields)
        # With `question: qa.text`, a list under `qa` is a group of questions.
        self._group_path = (
            "" if re.search(r"\.\d", fields.question or "") else (fields.question or "").rpartition(".")[0]
        )

    def split_record_into_questions(
        self, record: object, context: RawRecord
    ) -> list[AnnotationFieldScope | ValueError]:
        """Return the scope of each question in `record`, or the error that makes it unusable."""
        if not isinstance(record, dict):
            return [ValueError(f"expected a record with named fields, got {type(record).__name__}")]
        parent = EMPTY_SCOPE
        if context:
            parent = self.scope_reader.extend_scope_with_fields(context, CONTEXT_PREFIX, parent)
            parent.values = {"video": ("id", context["video_id"])} if "video_id" in context else {}
        return self._split_mapping_into_questions(record, "", parent, 0) or [ValueError("the record has no question")]

    def _split_mapping_into_questions(
        self, mapping: RawRecord, prefix: str, parent: AnnotationFieldScope, depth: int
    ) -> list[AnnotationFieldScope | ValueError]:
        try:
            scope = self._read_scope_with_video(mapping, prefix, parent)
            has_reward = "reward_model" in mapping and not self._fields.answer
            if has_reward and not is_null_or_blank(answer := get_nested_value(mapping, _REWARD_PATH)):
                scope.values["answer"] = (_REWARD_PATH, answer)
            chat_path, turns = scope.values.pop("chat", _NO_VALUE)
            group_path, entries = scope.values.pop("group", _NO_VALUE)
            if isinstance(turns := parse_stringified_list_or_dict(turns), list):
                return list(self._split_chat_into_questions(turns, f"{chat_path}.", scope))
        except ValueError as error:
            return [error]
        may_be_group = self._group_path and not depth
        if may_be_group and isinstance(
            configured := parse_stringified_list_or_dict(get_nested_value(mapping, self._group_path)), list
        ):
            group_path, entries = self._group_path, configured
            scope.unused = tuple(_remove_field_at_dotted_path(scope.unused, group_path))
        if not isinstance(entries := parse_stringified_list_or_dict(entries), list) or depth >= MAX_DEPTH:
            return [scope]
        results: list[AnnotationFieldScope | ValueError] = []
        for entry in entries:
            if isinstance(entry, dict):
                results += self._split_mapping_into_questions(entry, f"{group_path}.", scope, depth + 1)
            else:
                results.append(ValueError(f"{group_path}: expected named fields, got {type(entry).__name__}"))
        return results

    def _read_scope_with_video(
        self, mapping: RawRecord, prefix: str, parent: AnnotationFieldScope, *, is_message: bool = False
    ) -> AnnotationFieldScope:
        """Read `mapping` and the mapping of its video, if it has one. The scope's video is then a path."""
        scope = self.scope_reader.extend_scope_with_fields(mapping, prefix, parent, is_message=is_message)
        video = scope.values.get("video")
        if video is None or video is parent.values.get("video"):
            return scope
        path, value = video
        try:
            video_path, video_mapping = parse_video_field(value)
            if "://" in video_path and _URL_TIME.search(str(value)[:4096]):
                raise ValueError(
                    f"the URL has a time in it (video {format_redacted_repr(video_path)}); put it in `start` and `end`"
                )
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        scope.values["video"] = (path, video_path)
        if not video_mapping:
            return scope
        inner = self.scope_reader.extend_scope_with_fields(video_mapping, f"{path}.", scope)
        return AnnotationFieldScope(scope.values, inner.times, inner.unused)

    def _read_chat_turn(self, turn: object, prefix: str) -> tuple[str, AnnotationFieldScope]:
        """Return the role and the scope of one chat turn. The text of its parts is joined as `content`."""
        if not isinstance(turn, dict):
            raise ValueError(f"{prefix[:-1]}: expected a turn with named fields, got {type(turn).__name__}")
        scope = self._read_scope_with_video(turn, prefix, EMPTY_SCOPE, is_message=True)
        role = str(scope.values.pop("role", _NO_VALUE)[1]).strip().lower()
        path, content = scope.values.get("content", _NO_VALUE)
        if isinstance(content, list):
            scope = self._merge_chat_content_parts(content, path, scope)
        return _ROLE_ALIASES.get(role, role), scope

    def _merge_chat_content_parts(
        self, parts: list[Any], path: str, scope: AnnotationFieldScope
    ) -> AnnotationFieldScope:
        texts, videos = [], set()
        for part in parts:
            scope.values.pop("content", None)
            scope.values.pop("type", None)
            mapping = part if isinstance(part, dict) else {"text": part}
            scope = self._read_scope_with_video(mapping, f"{path}.", scope, is_message=True)
            if (part_type := scope.values.get("type", ("", "text"))[1]) not in _TEXT_AND_VIDEO_PARTS:
                raise ValueError(
                    f"{path}: a part has the type {format_redacted_repr(part_type)}; expected text or video"
                )
            if "content" in scope.values:
                text_path, text = scope.values["content"]
                try:
                    texts.append(coerce_value_to_text(text))
                except ValueError as error:
                    raise ValueError(f"{text_path} is {format_redacted_repr(text)}: {error}") from None
            if "video" in scope.values:
                videos.add(scope.values["video"][1])
        if len(videos) > 1:
            raise ValueError(f"{path}: expected one video, got {len(videos)}")
        scope.values["content"] = (path, "\n".join(texts))
        return scope

    def _split_chat_into_questions(
        self, turns: list[Any], prefix: str, record_scope: AnnotationFieldScope
    ) -> Iterator[AnnotationFieldScope | ValueError]:
        messages = [message for turn in turns if (message := self._read_chat_turn(turn, prefix))[0] != "system"]
        is_single_question = [role for role, _ in messages].count("user") == 1
        has_timed_turn = any(field == "time" for _, turn in messages for field, _, _ in turn.times)
        shared = record_scope.values.copy()
        if not is_single_question:  # an answer or options beside several questions could belong to any of them
            shared.pop("answer", None)
            shared.pop("options", None)
        segment: tuple[tuple[str, str, Any], ...] = ()
        for index, (role, turn) in enumerate(messages):
            if role == "assistant":
                continue
            if role != "user":
                yield ValueError(f"a turn has the role {format_redacted_repr(role)}; expected user or assistant")
                continue
            times, unused = record_scope.times + turn.times, record_scope.unused + turn.unused
            if "video" in turn.values:  # later turns ask about the same video and segment
                shared["video"], segment = turn.values["video"], tuple(time for time in turn.times if time[0] != "time")
            else:
                times += segment
            values = shared | turn.values
            values["question"] = values.get("content", ("content", ""))
            if index + 1 < len(messages) and messages[index + 1][0] == "assistant":
                reply = messages[index + 1][1]
                values["answer"] = reply.values.get("content", ("content", ""))
                times += tuple([("answer_time", path, value) for _, path, value in reply.times])
                unused += reply.unused
            if "answer" not in values:
                yield ValueError("the question has no answer")
            elif has_timed_turn and not any(field == "time" for field, _, _ in times):
                yield ValueError("the question has no timestamp, though other turns have")
            elif (
                "options" in record_scope.values.keys() - values
                and not parse_stem_and_options(str(values["question"][1])).options
            ):
                yield ValueError("the record's options could belong to any of its questions")
            else:
                yield AnnotationFieldScope(values, times, unused)


def _remove_field_at_dotted_path(fields: tuple[tuple[str, Any], ...], removed_path: str) -> Iterator[tuple[str, Any]]:
    """Yield `fields` without the one at `removed_path`. A mapping that contains it is replaced by its other fields."""
    for path, value in fields:
        if removed_path.startswith(f"{path}.") and isinstance(mapping := parse_stringified_list_or_dict(value), dict):
            yield from _remove_field_at_dotted_path(
                tuple((f"{path}.{key}", child) for key, child in mapping.items()), removed_path
            )
        elif path != removed_path:
            yield path, value
