"""The top-level settings, and the keys that all dataset sections share."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from cuegate_assets.config.licenses import normalize_hub_license_id
from cuegate_assets.config.models import ModelSettings, RoleName
from cuegate_assets.config.sections import ExistingDirectory, ResolvedPath, StrictSettingsBase
from cuegate_assets.config.training import TrainingSettings
from cuegate_assets.config.video import FramePolicy, VideoDecodingSettings


class DatasetSettings(StrictSettingsBase):
    """The base class of a dataset's section. Shared code reads a dataset's settings only through these properties."""

    license: Annotated[str, AfterValidator(normalize_hub_license_id)] | None = None
    credit: str | None = None

    @property
    @abstractmethod
    def frame_policies(self) -> list[FramePolicy]:
        """Every frame policy with which the dataset sends video to a model."""

    @property
    @abstractmethod
    def private_directories(self) -> list[Path]:
        """The local directories whose paths must not appear in a release."""


class DatasetIndependentSettings(StrictSettingsBase):
    """The dataset-independent keys. `cuegate_assets.settings.Settings` adds a section for each dataset."""

    built_in_prompts: ClassVar[tuple[Path, ...]] = ()

    output: ResolvedPath = Field(default=Path("out"), validate_default=True)
    cache: ResolvedPath | None = None
    decisions: ResolvedPath = Field(default=Path("decisions.jsonl"), validate_default=True)
    splits: ResolvedPath | None = None
    models: dict[Literal["default", RoleName], ModelSettings] = {}
    prompts: ExistingDirectory | None = None
    decoding: VideoDecodingSettings = VideoDecodingSettings()
    training: TrainingSettings | None = None
    check_schedule: str = Field(default="0 6 * * *", pattern=r"^\S+( \S+){4}$")

    @property
    def cache_directory(self) -> Path:
        return self.cache or self.output / "cache"

    @property
    def splits_path(self) -> Path:
        return self.splits or self.decisions.with_name("splits.jsonl")

    @property
    def dataset_sections(self) -> list[DatasetSettings]:
        return [value for value in vars(self).values() if isinstance(value, DatasetSettings)]

    @property
    def frame_policies(self) -> list[FramePolicy]:
        return [policy for section in self.dataset_sections for policy in section.frame_policies]

    def get_model_settings(self, role: RoleName) -> ModelSettings | None:
        """Return the model settings of `role`, else the `default` entry, else None."""
        return self.models.get(role) or self.models.get("default")
