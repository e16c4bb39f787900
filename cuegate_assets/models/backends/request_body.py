"""Builds the body of a chat request, so that the server passes the sampled frames to the model unchanged."""

import base64
import dataclasses
import hashlib
from typing import Any

from cuegate_assets.config.models import ModelSettings
from cuegate_assets.models.choice_probabilities import TOP_LOGPROBS_COUNT
from cuegate_assets.models.request import ModelBackendRequest
from cuegate_assets.video.frames import JpegFrames

_MIN_PIXELS = 4096


def build_chat_request_body(model: ModelSettings, call: ModelBackendRequest) -> dict[str, Any]:
    """Return the JSON body for `call` in the dialect of `model`, with its `extra_body` merged in."""
    body: dict[str, Any] = {
        "model": model.model,
        "temperature": model.sampling.temperature,
        "top_p": model.sampling.top_p,
        "presence_penalty": call.presence_penalty,
        "seed": call.seed,
    }
    if model.dialect == "vllm":
        body |= vars(model.sampling)  # an omitted field would default to the model's generation config
        body |= {"max_tokens": call.max_tokens, "chat_template_kwargs": {"enable_thinking": model.thinking}}
    else:
        body["max_completion_tokens"] = call.max_tokens
    if call.schema:
        schema = {"name": "reply", "schema": call.schema, "strict": True}  # else OpenAI does not enforce it
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if call.scored_choices and model.dialect == "vllm":  # many hosted models reject it
        body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS_COUNT}
    content: object = call.text
    if call.frames and model.dialect == "vllm" and model.frames_as == "video":
        video, options = _build_video_content_part(call.frames)
        content = [video, {"type": "text", "text": call.text}]
        body |= options
    elif call.frames:
        content = [*_build_image_content_parts(call.frames), {"type": "text", "text": call.text}]
    return _deep_merge_body_overrides(body | {"messages": [{"role": "user", "content": content}]}, model.extra_body)


def _deep_merge_body_overrides(body: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `body` with `overrides` merged in recursively. A None value removes its field."""
    body = dict(body)
    for name, override in overrides.items():
        if override is None:
            body.pop(name, None)
        elif isinstance(override, dict) and isinstance(body.get(name), dict):
            body[name] = _deep_merge_body_overrides(body[name], override)
        else:
            body[name] = override
    return body


def pad_to_even_frame_count(frames: JpegFrames) -> JpegFrames:
    """Return `frames` with the last one repeated if their count is odd. Qwen requires frames in pairs."""
    if len(frames.jpegs) % 2 == 0:
        return frames
    return dataclasses.replace(frames, jpegs=[*frames.jpegs, frames.jpegs[-1]], times=[*frames.times, frames.times[-1]])


def compute_processor_pixel_limits(frames: JpegFrames) -> dict[str, int]:
    """Return the `size` at which Qwen's processor does not resize `frames`. It applies to the whole video."""
    return {"shortest_edge": _MIN_PIXELS, "longest_edge": max(_MIN_PIXELS, frames.pixel_count)}


def format_frame_timestamp_label(time: float) -> str:
    """Return the text that precedes a frame that is sent as an image."""
    return f"At {time:.1f} s:"


def _build_video_content_part(frames: JpegFrames) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the content part with `frames`, and the body fields that disable vLLM's resampling and resizing."""
    frames = pad_to_even_frame_count(frames)
    milliseconds = [round(time * 1000) for time in frames.times]
    encoded_frames = b",".join(map(base64.b64encode, frames.jpegs))
    video = {
        "type": "video_url",
        "video_url": {"url": "data:video/jpeg;base64," + encoded_frames.decode()},
        # The server caches a video by uuid, including its timestamps.
        "uuid": hashlib.sha256(encoded_frames + str(milliseconds).encode()).hexdigest(),
    }
    timing = {
        "num_frames": -1,  # otherwise vLLM loads only the first 32
        "fps": 1000,
        "frames_indices": milliseconds,
        "total_num_frames": max(milliseconds[-1] + 1, len(milliseconds)),
        "do_sample_frames": False,
    }
    return video, {
        "media_io_kwargs": {"video": timing},
        "mm_processor_kwargs": {"size": compute_processor_pixel_limits(frames)},
    }


def _build_image_content_parts(frames: JpegFrames) -> list[dict[str, Any]]:
    return [
        part
        for time, jpeg in zip(frames.times, frames.jpegs, strict=True)
        for part in (
            {"type": "text", "text": format_frame_timestamp_label(time)},
            {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()}},
        )
    ]
