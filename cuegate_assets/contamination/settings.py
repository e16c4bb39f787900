"""The settings of a benchmark whose videos are excluded from training."""

from pathlib import Path

from cuegate_assets.config.sections import ExistingDirectory, ExistingFile, StrictSettingsBase
from cuegate_assets.readers.fields import RecordFieldNameMapping


class Benchmark(StrictSettingsBase):
    name: str
    annotations: ExistingFile
    video_root: ExistingDirectory | None = None
    fields: RecordFieldNameMapping = RecordFieldNameMapping()

    @property
    def base_directory(self) -> Path:
        """The directory that the benchmark's video paths are relative to."""
        return self.video_root or self.annotations.parent
