"""Parses the responses of OpenAI-style servers, in each provider's format, into completions and errors."""

import json
import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from cuegate_assets.common.text import quote_excerpt
from cuegate_assets.models.backends.redaction import redact_api_key
from cuegate_assets.models.choice_probabilities import SampledToken, compute_choice_probabilities
from cuegate_assets.models.request import Completion, FinishReason

MAX_RETRY_AFTER_S = 300.0
_FINISH_REASONS: dict[str | None, FinishReason] = {"length": "length", "content_filter": "filtered"}
_TOO_LONG_CODES = {"input_tokens", "input_text", "context_length_exceeded", "exceed_context_size_error"}
# vLLM gives no code for a prompt that its video makes too long: "… is longer than the maximum model length of 4096".
_TOO_LONG_MESSAGE = re.compile(r"maximum (?:model|context) length|model's context length")
_EXCEEDS_WHOLE_LIMIT = "Request too large"  # OpenAI's 429 for one request with more tokens than a minute allows
_SECONDS_PATTERN = r"[0-9]*\.?[0-9]+"


@dataclass(frozen=True)
class RetryableRequestError:
    """An error that a retry may resolve."""

    detail: str
    retry_after_s: float = 0
    is_unreachable: bool = False
    is_busy: bool = False  # rate-limited or overloaded
    may_be_restart: bool = True


@dataclass(frozen=True)
class HttpClientError:
    """An error that no retry of the same request resolves."""

    status: int
    message: str
    is_out_of_credit: bool = False

    def __str__(self) -> str:
        return f"HTTP {self.status}: {quote_excerpt(self.message)}"


class _MessageContentPart(BaseModel):
    type: str = "text"
    content: "_Content" = Field(default=None, validation_alias=AliasChoices("text", "thinking", "reasoning", "refusal"))


_Content = str | list[_MessageContentPart] | None


class _ResponseMessage(BaseModel):
    content: _Content = None
    refusal: str | None = None
    reasoning: str | None = Field(default=None, validation_alias=AliasChoices("reasoning_content", "reasoning"))


class _TokenLogprob(BaseModel):
    token: str
    logprob: float
    top_logprobs: "list[_TokenLogprob] | None" = None

    def convert_to_sampled_token(self) -> SampledToken:
        alternatives = {logprob.token: math.exp(logprob.logprob) for logprob in self.top_logprobs or ()}
        return SampledToken(self.token, math.exp(self.logprob), alternatives)


class _ChoiceLogprobs(BaseModel):
    content: list[_TokenLogprob] | None = None


class _ResponseChoice(BaseModel):
    message: _ResponseMessage
    logprobs: _ChoiceLogprobs | None = None
    finish_reason: str | None = None


class _ResponseTokenUsage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _ChatResponse(BaseModel):
    choices: list[_ResponseChoice] = Field(min_length=1)
    usage: _ResponseTokenUsage | None = None


def parse_chat_response(
    status: int, payload: bytes, headers: Mapping[str, str] = {}, scored_choices: Sequence[str] = (), api_key: str = ""
) -> Completion | RetryableRequestError | HttpClientError:
    """Parse a chat response. `api_key` is redacted from each text after decoding, and before any truncation."""
    if status == 200:
        try:
            return _extract_completion_from_response(
                _ChatResponse.model_validate_json(payload), scored_choices, api_key
            )
        except ValidationError:
            pass
    fields = _parse_error_response_body(payload.decode(errors="replace"))
    message = redact_api_key(str(fields["message"]), api_key)
    codes = {str(fields.get(name)) for name in ("param", "code", "type")}
    if status == 200 and "429" not in codes:  # OpenRouter reports an upstream rate limit in a 200
        return RetryableRequestError(f"the body is not a chat completion: {quote_excerpt(message)}")
    error = HttpClientError(status, message, is_out_of_credit=status == 402 or "insufficient_quota" in codes)
    if error.is_out_of_credit or (status == 429 and message.startswith(_EXCEEDS_WHOLE_LIMIT)):
        return error
    if status in (200, 408, 429) or status >= 500:
        delay_s = max(_parse_retry_after(headers), _parse_gemini_retry_delay(fields))
        return RetryableRequestError(
            str(error),
            min(delay_s, MAX_RETRY_AFTER_S),
            is_busy=status in (200, 429, 503, 529),
            may_be_restart=status >= 500,
        )
    if codes & _TOO_LONG_CODES or _TOO_LONG_MESSAGE.search(message):
        return Completion(quote_excerpt(message), "too_long")
    return error


def _extract_completion_from_response(
    response: _ChatResponse, scored_choices: Sequence[str], api_key: str
) -> Completion | RetryableRequestError:
    choice, usage = response.choices[0], response.usage or _ResponseTokenUsage()
    if choice.finish_reason in ("abort", "error"):
        return RetryableRequestError("the server abandoned the request")
    message = choice.message
    refusal = message.refusal or _join_content_parts(message.content, "refusal")
    finish: FinishReason = "filtered" if refusal else _FINISH_REASONS.get(choice.finish_reason) or "stop"
    tokens = [logprob.convert_to_sampled_token() for logprob in (choice.logprobs and choice.logprobs.content) or ()]
    return Completion(
        redact_api_key(refusal or _get_message_content_text(message.content), api_key),
        finish,
        usage.prompt_tokens or 0,
        usage.completion_tokens or 0,
        redact_api_key(message.reasoning or _join_content_parts(message.content, "thinking", "reasoning"), api_key),
        compute_choice_probabilities(tokens, scored_choices) if scored_choices else None,
    )


def _get_message_content_text(content: _Content) -> str:
    return content if isinstance(content, str) else _join_content_parts(content, "text", "output_text")


def _join_content_parts(content: _Content, *part_types: str) -> str:
    """Concatenate the parts of `content` that have one of `part_types`."""
    parts = content if isinstance(content, list) else []
    return "".join(_get_message_content_text(part.content) for part in parts if part.type in part_types)


def _parse_retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds in `Retry-After`, which is a number or an HTTP date, or 0 if it is neither."""
    value = headers.get("Retry-After", "").strip()
    if re.fullmatch(_SECONDS_PATTERN, value):
        return float(value)
    if (retry_at := _parse_http_date(value)) is None:
        return 0
    # The server's own `Date` cancels any skew between its clock and ours.
    return max(0, retry_at - (_parse_http_date(headers.get("Date", "")) or time.time()))


def _parse_http_date(value: str) -> float | None:
    try:
        date = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _parse_gemini_retry_delay(fields: Mapping[str, Any]) -> float:
    """Return the seconds in Gemini's `details[].retryDelay`, such as "58s", or 0 if there is none."""
    details = fields.get("details")
    for detail in details if isinstance(details, list) else ():
        if isinstance(detail, dict) and (
            match := re.fullmatch(f"({_SECONDS_PATTERN})s", str(detail.get("retryDelay")))
        ):
            return float(match[1])
    return 0


def _parse_error_response_body(body: str) -> dict[str, Any]:
    """Return the error's fields, always with a `message`. Gemini nests them in a list; SGLang does not nest them."""
    try:
        error = json.loads(body)
    except ValueError:
        return {"message": body}
    decoded_body = json.dumps(error, ensure_ascii=False)
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict) and isinstance(error.get("error"), dict):
        error = error["error"]
    return {"message": decoded_body} | (error if isinstance(error, dict) else {})
