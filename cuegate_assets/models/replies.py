"""Derives the JSON schema of a reply class, and parses a completion into a reply or a failure."""

import functools
import re
from typing import Any

from pydantic import ValidationError

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.common.text import quote_excerpt
from cuegate_assets.models.request import (
    Choice,
    ChoiceWithProbabilities,
    Completion,
    EvaluationReply,
    Failure,
    FailureReason,
    FreeTextReply,
    R,
    Reply,
    Request,
    Rollout,
)
from cuegate_assets.reward import parse_final_answer, strip_special_tokens, strip_thinking

# ```json\n{"answer": "yes"}\n```
_CODE_FENCE_PATTERN = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_ANSWER_TAG_PATTERN = re.compile(r"</?answer>")  # GLM wraps every reply in it
_MIN_PADDING_LENGTH = 16  # this many trailing whitespace characters indicate padding, not formatting
# The vLLM setting that forbids whitespace in JSON. It can be set only on the command line.
COMPACT_JSON_CONFIG = '{"backend":"xgrammar","disable_any_whitespace":true}'
_THINKING_ADVICE = "Set thinking: true, or turn it off through extra_body"


@functools.lru_cache(maxsize=4096)
def build_reply_schema(reply_type: type[Reply], choices: tuple[str, ...]) -> tuple[dict[str, Any] | None, str]:
    """Return the JSON schema that constrains the model (None for free text) and the schema's hash."""
    schema = (
        None
        if issubclass(reply_type, FreeTextReply)
        else _strip_schema_titles_and_descriptions(_generate_json_schema(reply_type))
    )
    if schema and choices:
        schema["properties"]["answer"]["enum"] = list(choices)
    return schema, compute_digest(schema)


@functools.cache
def _generate_json_schema(reply_type: type[Reply]) -> dict[str, Any]:
    return reply_type.model_json_schema()


def _strip_schema_titles_and_descriptions(schema: dict[str, Any]) -> dict[str, Any]:
    """Return `schema` without titles and descriptions, so that editing them does not invalidate cached replies."""
    return {
        key: _strip_schema_titles_and_descriptions(value) if isinstance(value, dict) else value
        for key, value in schema.items()
        if not (key in ("title", "description") and isinstance(value, str))
    }


def parse_reply(completion: Completion, request: Request[R]) -> R | Failure:
    """Return the reply in `completion`, or a failure whose detail states the error and quotes the text."""
    if completion.finish == "too_long":
        return Failure(FailureReason.PROMPT_TOO_LONG, f"the prompt does not fit the model's context: {completion.text}")
    # Without a reasoning parser, a server leaves the model's thinking in front of its reply.
    after_thinking = strip_thinking(completion.text)
    text = (after_thinking or "").strip()
    if not issubclass(request.reply, EvaluationReply | Rollout):  # the reward reads answer markers
        text = _ANSWER_TAG_PATTERN.sub("", strip_special_tokens(text)).strip()
    error_detail = _describe_incomplete_reply(completion, text, is_thinking=after_thinking is None)
    if issubclass(request.reply, EvaluationReply):
        return request.reply.model_validate({"text": "" if error_detail else text})
    if error_detail:
        return Failure(FailureReason.MALFORMED_REPLY, error_detail)
    try:
        reply = _parse_and_validate_reply_text(text, request)
        return (
            reply.model_copy(update={"shares": completion.shares or {}})
            if isinstance(reply, ChoiceWithProbabilities)
            else reply
        )
    except ValidationError as error:
        error_detail = f"the reply is not the JSON that was asked for ({error.errors()[0]['msg']})"
    except ValueError as error:
        error_detail = str(error)
    return Failure(FailureReason.MALFORMED_REPLY, f"{error_detail}: {quote_excerpt(text)}")


def _describe_incomplete_reply(completion: Completion, text: str, *, is_thinking: bool) -> str | None:
    """Return the reason why `completion` is incomplete, or None if it is complete."""
    if completion.finish == "filtered":
        return f"the server's content filter stopped the reply: {quote_excerpt(completion.text)}"
    if not text and completion.reasoning:
        return (
            f"the reply is empty, apart from its reasoning: {quote_excerpt(completion.reasoning)}. {_THINKING_ADVICE}"
        )
    if is_thinking:
        return f"the reply ends while the model is thinking: {quote_excerpt(completion.text)}. {_THINKING_ADVICE}"
    if completion.finish == "length":
        if completion.text[-_MIN_PADDING_LENGTH:].isspace():
            flag = f"--structured-outputs-config '{COMPACT_JSON_CONFIG}'"
            return f"the reply was padded with white space up to max_tokens. Start vLLM with {flag}"
        return f"the reply was cut off at max_tokens: {quote_excerpt(completion.text)}"
    return None if text else "the reply is empty"


def _parse_and_validate_reply_text(text: str, request: Request[R]) -> R:
    """Return `text` as an instance of `request.reply`. Raise `ValueError` if it is invalid."""
    reply_type = request.reply
    if issubclass(reply_type, Rollout) and parse_final_answer(text) is None:
        raise ValueError("the reply holds no answer")
    if issubclass(reply_type, FreeTextReply):
        return reply_type.model_validate({"text": text})
    if not text.startswith("{") and (fence_match := _CODE_FENCE_PATTERN.search(text)):
        text = fence_match[1]
    reply = reply_type.model_validate_json(text)
    if isinstance(reply, Choice) and reply.answer not in request.choices:
        raise ValueError("the answer is none of the choices")
    return reply
