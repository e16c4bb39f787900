"""Encodes calls as network inputs, with the model's chat template and processor."""

import io
import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import transformers
from PIL import Image
from transformers.video_utils import VideoMetadata

from cuegate_assets.common.errors import UsageError
from cuegate_assets.config.models import ModelSettings
from cuegate_assets.models.backends.request_body import (
    compute_processor_pixel_limits,
    format_frame_timestamp_label,
    pad_to_even_frame_count,
)
from cuegate_assets.models.request import ModelBackendRequest
from cuegate_assets.video.frames import JpegFrames

_TEMPLATE_DATE = date(2027, 1, 2)  # chat templates insert the current date, which would change replies daily
# strftime_now("%d %B %Y")
_STRFTIME_NOW_PATTERN = re.compile(r"strftime_now\((.)(.*?)\1\)")


class PromptEncoder:
    def __init__(self, settings: ModelSettings, model_type: str) -> None:
        self._settings, self._is_qwen3 = settings, model_type.startswith("qwen3")
        self._processor: Any = transformers.AutoProcessor.from_pretrained(settings.model)
        self.tokenizer = getattr(self._processor, "tokenizer", self._processor)
        self.tokenizer.padding_side = "left"
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        if template := self._processor.chat_template:
            self._processor.chat_template = _STRFTIME_NOW_PATTERN.sub(
                lambda match: repr(f"{_TEMPLATE_DATE:{match[2]}}"), template
            )
        self._has_vision = self._processor is not self.tokenizer
        self._accepts_video = settings.frames_as == "video" and hasattr(self._processor, "video_processor")

    def encode_prompt_batch(self, calls: Sequence[ModelBackendRequest]) -> dict[str, Any]:
        """Return `calls` as one left-padded batch. Either all of them have frames, or none."""
        videos = [call.frames for call in calls if call.frames]
        if videos and not self._has_vision:
            raise UsageError(f"{self._settings.model} accepts no video. Give this role a vision-language model.")
        options = {
            "text": [self._render_chat_template(call) for call in calls],
            "add_special_tokens": not self._processor.chat_template,  # a template adds them itself
            "padding": True,
            "return_tensors": "pt",
        }
        if not videos:
            return dict(self.tokenizer(**options))
        if self._accepts_video:
            return dict(self._processor(**options, **self._build_video_processor_kwargs(videos)))
        return dict(self._processor(**options, images=[_decode_jpeg_frames(frames) for frames in videos]))

    def _render_chat_template(self, call: ModelBackendRequest) -> str:
        if not self._processor.chat_template:
            return call.text
        parts: list[dict[str, str]] = []
        if call.frames and self._accepts_video:
            parts.append({"type": "video"})
        elif call.frames:
            for time in call.frames.times:
                parts += [{"type": "text", "text": format_frame_timestamp_label(time)}, {"type": "image"}]
        content = [*parts, {"type": "text", "text": call.text}] if self._has_vision else call.text
        text: str = self._processor.apply_chat_template(
            [{"role": "user", "content": content}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=self._settings.thinking,
        )
        return text

    def _build_video_processor_kwargs(self, videos: list[JpegFrames]) -> dict[str, Any]:
        """Return the processor arguments for `videos` that preserve every frame and its timestamp."""
        options: dict[str, Any] = {"do_sample_frames": False, "videos": [], "video_metadata": []}
        if self._is_qwen3:  # as under vLLM
            videos = [pad_to_even_frame_count(frames) for frames in videos]
            options["size"] = compute_processor_pixel_limits(max(videos, key=lambda frames: frames.pixel_count))
        for frames in videos:
            milliseconds = [round(time * 1000) for time in frames.times]
            options["videos"].append([np.stack([np.asarray(image) for image in _decode_jpeg_frames(frames)])])
            options["video_metadata"].append([VideoMetadata(milliseconds[-1] + 1, 1000, frames_indices=milliseconds)])
        return options


def _decode_jpeg_frames(frames: JpegFrames) -> list[Image.Image]:
    return [Image.open(io.BytesIO(jpeg)) for jpeg in frames.jpegs]
