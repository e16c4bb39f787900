"""The settings of the model that serves a role."""

import itertools
import re
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.config.sections import StrictSettingsBase, UnitFraction, ensure_list

RoleName = Literal[
    "captioner", "generator", "verifier", "judge", "solver", "blind_solver", "cue_writer", "student", "teacher"
]
ROLES: tuple[RoleName, ...] = get_args(RoleName)
_THINKING_TOKENS = 8192


def _validate_server_url(url: str) -> str:
    """Return `url` without trailing slashes. The error omits `url`, since it may contain a credential."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
        raise ValueError(
            "expected an http(s) URL without credentials or a query, such as http://127.0.0.1:8000/v1. "
            "Pass any API key through api_key_env"
        )
    return url.rstrip("/")


class SamplingSettings(StrictSettingsBase):
    temperature: float = Field(default=0.7, ge=0)
    top_p: UnitFraction = 0.8
    top_k: int = 20
    min_p: UnitFraction = 0
    repetition_penalty: PositiveFloat = 1


class ModelPrice(StrictSettingsBase):
    """A model's prices, in any single currency."""

    prompt: NonNegativeFloat = 0  # per million tokens
    output: NonNegativeFloat = 0
    hour: NonNegativeFloat = 0


class ModelSettings(StrictSettingsBase):
    backend: Literal["endpoint", "vllm", "embedded"] = "endpoint"
    model: str
    sampling: SamplingSettings = SamplingSettings()
    max_tokens: PositiveInt | None = None
    thinking: bool = False
    frames_as: Literal["video", "images"] = "video"
    dialect: Literal["vllm", "openai"] = "vllm"
    extra_body: dict[str, JsonValue] = {}
    concurrency: PositiveInt = 256
    max_failed_share: UnitFraction = 0.2
    price: ModelPrice | None = None
    base_url: Annotated[list[Annotated[str, AfterValidator(_validate_server_url)]], BeforeValidator(ensure_list)] = []
    api_key_env: str = Field(default="CUEGATE_API_KEY", pattern=r"^[A-Z_][A-Z0-9_]*$")  # a name, never the key itself
    timeout_s: PositiveFloat = 900
    retries: NonNegativeInt = 10
    gpus: list[NonNegativeInt] | None = None
    pipeline_parallel: PositiveInt = 1
    max_model_len: PositiveInt | None = None
    vllm_command: Annotated[list[str], BeforeValidator(ensure_list)] = ["vllm"]
    vllm_args: list[Annotated[str, Field(coerce_numbers_to_str=True)]] = []

    @model_validator(mode="after")
    def _require_endpoint_url(self) -> Self:
        if self.backend == "endpoint" and not self.base_url:
            raise ValueError("backend 'endpoint' requires base_url, such as http://127.0.0.1:8000/v1")
        return self

    @property
    def public_model_name(self) -> str:
        """The model name for tables and dataset cards. For a local checkpoint, the last path component."""
        # Qwen/Qwen3.5-9B or llama3:8b, but not /models/a, ../a, ~/a, runs/3/last or C:\models\a
        is_name = re.fullmatch(r"(?:\w[^/\\]*/)?[^/\\]+", self.model)
        return self.model if is_name else PureWindowsPath(self.model).name

    @property
    def reply_affecting_settings(self) -> dict[str, Any]:
        """The settings that determine a reply, which excludes the server's address and throughput settings."""
        required_settings = self.model_dump(include={"model", "sampling", "max_tokens", "thinking", "frames_as"})
        # Stored cache keys depend on these two being absent where they have their defaults.
        return required_settings | self.model_dump(include={"dialect", "extra_body"}, exclude_defaults=True)

    @property
    def settings_hash(self) -> str:
        """A hash of all settings except `price`."""
        return compute_digest(self.model_dump(mode="json", exclude={"price"}))[:16]

    @property
    def load_settings_hash(self) -> str | None:
        """A hash that is equal for roles that can share a loaded model. None for an endpoint, which is not loaded."""
        request_fields = {"sampling", "max_tokens", "extra_body", "max_failed_share", "price", "timeout_s", "retries"}
        return (
            None if self.backend == "endpoint" else compute_digest(self.model_dump(mode="json", exclude=request_fields))
        )

    @property
    def revision(self) -> str | None:
        """The Hugging Face Hub revision that `vllm_args` selects."""
        return self.get_vllm_option("--revision")

    def get_vllm_option(self, name: str) -> str | None:
        """Return the last value of the option `name` in `vllm_args`, in any syntax that vLLM accepts, or None."""
        arguments = [part for argument in self.vllm_args for part in argument.split("=", 1)]
        values = [value for argument, value in itertools.pairwise(arguments) if argument.replace("_", "-") == name]
        return values[-1] if values else None

    def get_max_output_tokens(self, task_limit: int) -> int:
        """Return `max_tokens` for a request whose task needs `task_limit` tokens, excluding thinking."""
        if self.max_tokens:
            return self.max_tokens
        return task_limit + _THINKING_TOKENS if self.thinking else task_limit
