"""Settings for converting a release to a trainer's files: the `localize` options and the `training` section."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from cuegate_assets.config.sections import StrictSettingsBase
from cuegate_assets.config.video import FramePolicy

TrainerName = Literal["verl", "swift", "easyr1", "llamafactory"]


class TrainingSettings(StrictSettingsBase):
    format: TrainerName = "verl"
    table: Literal["balanced", "current"] = "balanced"  # the training table, if a release has several
    fps: PositiveFloat | None = None
    max_frames: int | None = Field(default=None, ge=2)
    max_pixels: int | None = Field(default=None, ge=4096)
    clips: bool = True
    thinking: bool = False
    force: bool = False

    @model_validator(mode="after")
    def _require_clips_unless_verl_format(self) -> Self:
        if not self.clips and self.format != "verl":
            raise ValueError(
                f"format {self.format!r} requires clips: it reads only a video path and would ignore each row's window"
            )
        return self

    def apply_frame_overrides_to_policy(self, build_policy: FramePolicy) -> FramePolicy:
        """Return `build_policy`, overridden by the frame settings that are set in this section."""
        return build_policy.model_copy(update=self.model_dump(include=set(FramePolicy.model_fields), exclude_none=True))
