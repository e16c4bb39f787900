"""Tests an endpoint with small requests before any costly work, and finds the setting that resolves a rejection."""

import asyncio
import io
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import yaml
from PIL import Image

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.progress import log_info
from cuegate_assets.config.models import ModelSettings
from cuegate_assets.models.backends.endpoint import EndpointBackend, ServerUnavailableError
from cuegate_assets.models.backends.transport import ServerReplica
from cuegate_assets.models.engine import PROSE_PENALTY, SEEDS_PER_REQUEST
from cuegate_assets.models.replies import build_reply_schema, parse_reply
from cuegate_assets.models.request import (
    Choice,
    Completion,
    Failure,
    FailureReason,
    Form,
    ModelBackendRequest,
    Prose,
    Request,
)
from cuegate_assets.video.frames import JpegFrames

TEXT_PROMPT = "This is a test of the connection. Say OK."
JSON_PROMPT = 'This is a test of the connection. Reply in JSON as {"answer": "ready"}.'
_TEXT_REQUEST = Request("handshake", Prose, max_tokens=32)
_JSON_REQUEST = Request("handshake", Choice, choices=("ready",), max_tokens=32)
_MAX_ERROR_RETRIES = 4
_FRAME_SIZE = 64
_SAMPLING_FIELDS = ("temperature", "top_p", "presence_penalty", "seed")
_VLLM_FLAG = "--trust-request-mm-kwargs"


class ModelSettingsRejectedError(UsageError):
    """The server rejects a request, and accepts it once `overrides` are applied by `override_model_settings`."""

    def __init__(self, role: str, problem: str, overrides: Mapping[str, Any]) -> None:
        self.problem, self.overrides = problem, overrides
        super().__init__(
            f"{problem} It works with `{format_single_line_yaml(overrides)[1:-1]}`: add that to models.{role}."
        )


def override_model_settings(model: ModelSettings, overrides: Mapping[str, Any]) -> ModelSettings:
    """Return `model` with `overrides`. An `extra_body` adds its fields to the model's, and an empty one clears them."""
    if extra_body := overrides.get("extra_body"):
        overrides = {**overrides, "extra_body": model.extra_body | extra_body}
    return model.model_copy(update=overrides)


def format_single_line_yaml(value: object) -> str:
    """Return `value` as YAML on one line."""
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, width=sys.maxsize).strip()


async def run_endpoint_handshake(
    role: str, model: ModelSettings, forms: Collection[Form], frame_limits: Mapping[str, int] = {}
) -> None:
    """Raise unless one replica gives a usable reply to each of `forms`, and no replica rejects one.

    `frame_limits` has the value of each `max_frames` setting by its key, for the error message.
    """
    largest_forms = {  # a later form replaces one that differs only in having fewer frames
        replace(form, max_frames=min(form.max_frames, 1)): form
        for form in sorted(forms, key=lambda form: (form.max_frames, repr(form)))
    }

    async def probe_replica(url: str) -> ServerUnavailableError | None:
        try:
            for form in largest_forms.values():
                await _ReplicaCapabilityProbe(role, model, url, frame_limits).validate_request_features(form)
        except ServerUnavailableError as error:
            return error
        return None

    errors = [error for error in await asyncio.gather(*map(probe_replica, model.base_url)) if error]
    if len(errors) == len(model.base_url):
        raise errors[0]
    for error in errors:
        log_info(f"{error} Meanwhile its work goes to the other replicas.")


@dataclass(frozen=True)
class _ReplicaCapabilityProbe:
    role: str
    model: ModelSettings
    url: str
    frame_limits: Mapping[str, int]

    async def validate_request_features(self, form: Form) -> None:
        if not (failure := await self._send_probe(form)):
            return
        if form.max_frames > 2:
            small_form = replace(form, max_frames=2)
            if not (small_failure := await self._send_probe(small_form)):
                advice = self._build_frame_limit_advice(form, await self._find_frame_limit(form))
                raise UsageError(f"{self._describe_failure(form, failure)} {advice}")
        else:
            small_form, small_failure = form, failure
        problem = self._describe_failure(small_form, small_failure)
        for overrides in _iter_candidate_setting_overrides(self.model, small_form, small_failure):
            if not await self._send_probe(small_form, **overrides):
                if _VLLM_FLAG in small_failure.detail:
                    problem += f" Start it with {_VLLM_FLAG}, or change a setting."
                raise ModelSettingsRejectedError(self.role, problem, overrides)
        raise UsageError(f"{problem} {await self._diagnose_unsupported_feature(form)}")

    def _describe_failure(self, form: Form, failure: Failure) -> str:
        features = {
            f"{form.max_frames} frames": form.max_frames,
            "a JSON schema": form.has_schema,
            "logprobs": form.has_logprobs and self.model.dialect == "vllm",
            "a presence penalty": form.has_presence_penalty,
        }
        description = " and ".join(name for name, is_sent in features.items() if is_sent) or "plain text"
        return f"The {self.role}'s server at {self.url} fails a test request with {description}: {failure.detail}."

    async def _find_frame_limit(self, form: Form) -> int:
        """Bisect between 2 frames, which the server accepts, and `form.max_frames`, which it rejects."""
        accepted_count, rejected_count = 2, form.max_frames
        while rejected_count - accepted_count > 1:
            frame_count = (accepted_count + rejected_count) // 2
            if await self._send_probe(replace(form, max_frames=frame_count)):
                rejected_count = frame_count
            else:
                accepted_count = frame_count
        return accepted_count

    def _build_frame_limit_advice(self, form: Form, frame_limit: int) -> str:
        keys = [key for key, count in self.frame_limits.items() if count == form.max_frames]
        keys = keys or [key for key, count in self.frame_limits.items() if count > frame_limit]
        return (
            f"Its frame limit is {frame_limit}. Raise the server's limit, "
            f"or lower {' and '.join(keys) or 'max_frames'} to {frame_limit}."
        )

    async def _diagnose_unsupported_feature(self, form: Form) -> str:
        """Return advice for when no model setting helps, based on which simpler request succeeds."""
        if form.max_frames > 1 and not await self._send_probe(Form(form.has_schema, 1), dialect="openai"):
            return f"It takes one image at most. Raise the server's limit, or give models.{self.role} another server."
        if form.max_frames and not await self._send_probe(Form(form.has_schema), dialect="openai"):
            return f"It takes text alone. Give models.{self.role} a vision-language model."
        if form.has_schema and not await self._send_probe(Form(False, min(form.max_frames, 2)), dialect="openai"):
            return (
                f"It does not honour response_format, which the {self.role} needs. "
                f"Give models.{self.role} another server."
            )
        return f"Check models.{self.role}.model and the server's log."

    async def _send_probe(self, form: Form, **overrides: Any) -> Failure | None:
        """Send a request of `form` with `overrides` applied to the model. Retry a malformed reply with a new seed."""
        model = override_model_settings(self.model, overrides)
        request = _JSON_REQUEST if form.has_schema else _TEXT_REQUEST
        call = ModelBackendRequest(
            text=JSON_PROMPT if form.has_schema else TEXT_PROMPT,
            schema=build_reply_schema(request.reply, request.choices)[0],
            max_tokens=model.get_max_output_tokens(request.max_tokens),
            presence_penalty=PROSE_PENALTY if form.has_presence_penalty else 0,
            seed=0,
            affinity=0,
            frames=_create_grey_frames(form.max_frames) if form.max_frames else None,
            scored_choices=request.choices if form.has_logprobs else (),
        )
        endpoint = EndpointBackend(self.role, model, [ServerReplica(self.url)])
        try:
            for seed in range(SEEDS_PER_REQUEST):
                failure = _find_probe_failure(
                    await endpoint.request_completion(replace(call, seed=seed), _MAX_ERROR_RETRIES), request
                )
                if not failure or failure.reason is not FailureReason.MALFORMED_REPLY:
                    break
        finally:
            await endpoint.close()
        return failure


def _find_probe_failure(result: Completion | Failure, request: Request[Any]) -> Failure | None:
    if isinstance(result, Failure):
        return result
    if request is _TEXT_REQUEST and result.finish == "length":  # a long reply is no error
        result = replace(result, finish="stop")
    reply = parse_reply(result, request)
    return reply if isinstance(reply, Failure) else None


def _iter_candidate_setting_overrides(model: ModelSettings, form: Form, failure: Failure) -> Iterator[dict[str, Any]]:
    """Yield the changes to `model` that may resolve `failure`, the smallest first."""

    def build_extra_body_override(**fields: object) -> dict[str, Any]:
        return {"extra_body": fields}

    if failure.reason is FailureReason.MALFORMED_REPLY:  # the server may ignore `enable_thinking` in the chat template
        yield build_extra_body_override(reasoning_effort="none")
        yield build_extra_body_override(enable_thinking=False)
        return
    if form.has_presence_penalty:
        yield build_extra_body_override(presence_penalty=None)
    if model.dialect == "vllm":
        if form.has_logprobs:
            yield build_extra_body_override(top_logprobs=5)
            yield build_extra_body_override(logprobs=None, top_logprobs=None)
        if form.max_frames and model.frames_as == "video":
            yield {"frames_as": "images"}
        yield {"dialect": "openai"}
    if model.extra_body:
        yield {"extra_body": {}}
    dialect = {"dialect": "openai"} if model.dialect == "vllm" else {}
    for fields in (*([name] for name in _SAMPLING_FIELDS), _SAMPLING_FIELDS):
        yield dialect | build_extra_body_override(**dict.fromkeys(fields))


def _create_grey_frames(count: int) -> JpegFrames:
    jpeg = io.BytesIO()
    Image.new("RGB", (_FRAME_SIZE, _FRAME_SIZE), "grey").save(jpeg, "JPEG")
    return JpegFrames([jpeg.getvalue()] * count, [float(second) for second in range(count)], _FRAME_SIZE, _FRAME_SIZE)
