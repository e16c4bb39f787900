"""The `multihop` section of the settings."""

import math
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from cuegate_assets.config.sections import (
    ExistingDirectory,
    ExistingFile,
    StrictSettingsBase,
    UnitFraction,
    ensure_list,
)
from cuegate_assets.config.shared import DatasetSettings
from cuegate_assets.config.video import FramePolicy
from cuegate_assets.contamination.settings import Benchmark
from cuegate_assets.datasets.multihop.kinds import BUILT_IN_KINDS, Kind

_DEFAULT_SCENE_LIMIT = 12  # a higher `facts_per_video` raises the limit
_MAX_SCENE_LIMIT = 25  # 26 option letters, of which one is for "none of these"


def _resolve_built_in_fact_kind(value: object) -> object:
    """Return the built-in kind if `value` is a name, and otherwise `value`."""
    if isinstance(value, str) and value not in BUILT_IN_KINDS:
        raise ValueError(
            f"{value!r} is not a built-in kind ({', '.join(BUILT_IN_KINDS)}). "
            "Write a kind of your own as a mapping, such as {name: gesture, asks: which gesture someone makes}"
        )
    return BUILT_IN_KINDS[value] if isinstance(value, str) else value


class CaptionFramePolicy(FramePolicy):
    max_frames: int = Field(default=24, ge=1, le=48)  # vLLM rejects more than about 49 frames of 1080p
    max_pixels: int = Field(default=2_073_600, ge=1024)


class QuestionSettings(StrictSettingsBase):
    hops: Annotated[list[Annotated[int, Field(ge=2, le=8)]], BeforeValidator(ensure_list), Field(min_length=1)] = [5]
    order_hops: int = Field(default=2, ge=0, le=2)
    routed: bool = True
    per_video: PositiveInt = 8
    max_fact_reuse: PositiveInt = 3

    @property
    def min_scene_count(self) -> int:
        """The minimum number of scenes for a question. An order hop or a routed hop needs two."""
        return 2 if self.order_hops or self.routed else 1


class TooEasySettings(StrictSettingsBase):
    rollouts: NonNegativeInt = 8
    drop_at: PositiveInt | None = None
    full_run_share: UnitFraction = 0.05

    @model_validator(mode="after")
    def _validate_drop_at(self) -> Self:
        if self.drop_at and self.drop_at > self.rollouts:
            raise ValueError(
                f"drop_at ({self.drop_at}) exceeds rollouts ({self.rollouts}). "
                "Lower drop_at, or remove it and set rollouts to 0 to keep every question"
            )
        return self


class MultihopSettings(DatasetSettings):
    videos: ExistingDirectory
    min_resolution: NonNegativeInt = 1080
    benchmarks: list[Benchmark] | None = None
    captions: ExistingFile | None = None
    caption_frames: CaptionFramePolicy = CaptionFramePolicy()
    probes: ExistingFile | None = None
    passages: bool = True
    kinds: list[Annotated[Kind, BeforeValidator(_resolve_built_in_fact_kind)]] = Field(
        default=list(BUILT_IN_KINDS.values()), min_length=1
    )
    facts_per_segment: PositiveInt = 4
    facts_per_video: PositiveInt = 32
    balance_priors: bool = True
    context_characters: int = Field(default=24_000, ge=200)
    policy: FramePolicy = FramePolicy()
    questions: QuestionSettings = QuestionSettings()
    too_easy: TooEasySettings = TooEasySettings()
    blind_sample: NonNegativeInt = 500
    validation_fraction: UnitFraction = 0.05

    @property
    def min_segment_count(self) -> int:
        """The minimum number of segments that a passage needs for one question."""
        min_fact_count = min(self.questions.hops) - self.questions.order_hops
        return max(self.questions.min_scene_count, math.ceil(min_fact_count / self.facts_per_segment))

    @property
    def max_scene_count(self) -> int:
        """The maximum number of scenes that are named in one passage."""
        return min(max(_DEFAULT_SCENE_LIMIT, self.facts_per_video // self.facts_per_segment), _MAX_SCENE_LIMIT)

    @property
    def frame_policies(self) -> list[FramePolicy]:
        return [self.caption_frames, self.policy]

    @property
    def private_directories(self) -> list[Path]:
        return [self.videos, *(benchmark.base_directory for benchmark in self.benchmarks or ())]
