"""The `streaming` section of the settings."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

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
from cuegate_assets.datasets.streaming.drop_reasons import ExclusionReason
from cuegate_assets.readers.fields import RecordFieldNameMapping

# Applied even if `exclude` omits them, so that a list written without them cannot disable them by accident.
_IMPLICIT_EXCLUSIONS = frozenset(
    {
        ExclusionReason.DISTANT_PAST,
        ExclusionReason.TIME_AFTER_QUESTION,
        ExclusionReason.AMBIGUOUS_TIME,
        ExclusionReason.FOLLOW_UP,
    }
)


class WindowFramePolicy(FramePolicy):
    """The frame policy for a question's window, with the streaming defaults."""

    fps: PositiveFloat = 2
    max_frames: int = Field(default=60, ge=1)
    max_pixels: int = Field(default=200_704, ge=1024)


class AnnotationFileSettings(StrictSettingsBase):
    """One entry of `streaming.annotations`: a file and how to read it."""

    path: ExistingFile
    select: Literal["all", "pass_rate"] = "all"
    split: Literal["train", "validation"] | None = None
    fields: RecordFieldNameMapping = RecordFieldNameMapping()
    first_index: Literal[0, 1] | None = None


class StreamingSettings(DatasetSettings):
    video_root: ExistingDirectory
    annotations: Annotated[
        list[Annotated[AnnotationFileSettings, BeforeValidator(lambda v: v if isinstance(v, dict) else {"path": v})]],
        BeforeValidator(ensure_list),
        Field(min_length=1),
    ]
    rewrite_prefixes: dict[str, str] = {}
    window_s: PositiveFloat = 30
    validation_fraction: UnitFraction = 0.05
    deduplicate_on: Literal["window", "question"] = "window"
    benchmarks: list[Benchmark] = []
    preflight: Literal["auto", "trainer"] = "auto"
    exclude: list[ExclusionReason] = list(ExclusionReason)
    allow: list[ExclusionReason] = []
    shortcut_cap: PositiveFloat = 1.2
    policy: WindowFramePolicy = WindowFramePolicy()
    pass_rate_samples: PositiveInt = 8
    cue_style: Literal["pointer", "free_text"] = "pointer"
    cue_retries: NonNegativeInt = 3
    blind_sample: NonNegativeInt = 500
    teacher_sample: NonNegativeInt = 200

    @model_validator(mode="after")
    def _validate_allow_exclude_disjoint(self) -> Self:
        if "exclude" in self.model_fields_set and (conflicts := sorted(set(self.exclude) & set(self.allow))):
            raise ValueError(f"{conflicts[0]} is in both exclude and allow; expected it in at most one")
        return self

    @property
    def excluded_reasons(self) -> list[ExclusionReason]:
        """The exclusions that the tables apply: `exclude` and the implicit ones, minus `allow`."""
        reasons = _IMPLICIT_EXCLUSIONS.union(self.exclude).difference(self.allow)
        return [reason for reason in ExclusionReason if reason in reasons]

    @property
    def frame_policies(self) -> list[FramePolicy]:
        return [self.policy]

    @property
    def private_directories(self) -> list[Path]:
        directories = [self.video_root, *map(Path, self.rewrite_prefixes)]
        directories += [source.path.parent for source in self.annotations]
        directories += [benchmark.base_directory for benchmark in self.benchmarks]
        return directories
