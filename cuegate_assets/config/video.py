"""Settings for sampling and decoding videos."""

from pydantic import Field, PositiveFloat, PositiveInt

from cuegate_assets.config.sections import StrictSettingsBase

MIN_CLIP_DURATION_S = 0.1  # a question at 0 s still needs a clip of nonzero duration


class FramePolicy(StrictSettingsBase):
    """The frame rate, frame count and resolution at which the trained model receives a video."""

    fps: PositiveFloat = 1
    max_frames: int = Field(default=140, ge=2)
    max_pixels: int = Field(default=50_176, ge=1024)


class VideoDecodingSettings(StrictSettingsBase):
    workers: PositiveInt | None = None
    timeout_s: PositiveInt = 900
    dask_scheduler: str | None = None
