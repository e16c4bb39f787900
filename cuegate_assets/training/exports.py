"""The description of a trainer's format and exported files, and the limits that its arguments must cover."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from cuegate_assets import reward
from cuegate_assets.training.rows import TrainingRow, get_prompt_text, get_teacher_prompt
from cuegate_assets.video.frame_conversion import PATCH_GRID_PIXELS

PATCH_SIZE = PATCH_GRID_PIXELS // 2  # of Qwen3-VL and Qwen3.5, which merge 2×2 patches into a token
_TIME_LABEL_TOKENS = len("<1234.5 seconds>") + 2  # per pair of frames, including the delimiter tokens
_TEMPLATE_TOKENS = 64
_MIN_FRAME_TOKENS = 9  # the loader upscales a smaller frame
_TOKEN_MULTIPLE = 256


class ExportedTrainerFiles(BaseModel):
    """One dataset's files for one trainer, and their maximum token and frame counts."""

    files: list[str]
    train: str
    validation: str | None
    thinking: bool
    prompt_tokens: int
    response_tokens: int
    max_frames: int
    max_pixels: int
    version: str = ""  # a hash of the release, the paths and the sampling that the tables were written for


@dataclass(frozen=True)
class AllDatasetsTrainerExports:
    """All exports for one trainer in an output directory, one per dataset."""

    output_directory: Path
    exports: Sequence[ExportedTrainerFiles]

    @property
    def train_files(self) -> list[Path]:
        return [self.output_directory / export.train for export in self.exports]

    @property
    def validation_files(self) -> list[Path]:
        return [self.output_directory / export.validation for export in self.exports if export.validation]

    @property
    def thinking(self) -> bool:
        return self.exports[0].thinking

    def get_field_max_across_exports(self, field: str) -> int:
        """Return the maximum of `field` over all exports."""
        return max(int(getattr(export, field)) for export in self.exports)


@dataclass(frozen=True)
class TrainerAdapter:
    """The file format, support files and arguments of one trainer."""

    suffix: str  # of a table's file
    serialize_table: Callable[[Sequence[TrainingRow], bool], bytes]  # takes the rows and the `thinking` setting
    support_files: Mapping[
        str, Callable[[AllDatasetsTrainerExports], bytes]
    ]  # builders by file name, such as the reward's
    build_arguments: Callable[[AllDatasetsTrainerExports], list[str]]


def estimate_max_prompt_tokens(rows: Iterable[TrainingRow]) -> int:
    """Return an upper bound on the prompt tokens of `rows`. No tokenizer is available, so a byte counts as a token."""
    max_tokens = 0
    for row in rows:
        media = row["media"]
        frame_tokens = max(_MIN_FRAME_TOKENS, media.resized_width * media.resized_height // PATCH_GRID_PIXELS**2)
        video_tokens = media.nframes // 2 * (frame_tokens + _TIME_LABEL_TOKENS)
        max_tokens = max(
            max_tokens, video_tokens + len(get_prompt_text(get_teacher_prompt(row)).encode()) + _TEMPLATE_TOKENS
        )
    return math.ceil(max_tokens / _TOKEN_MULTIPLE) * _TOKEN_MULTIPLE


def build_reward_module_source(adapter: str = "") -> bytes:
    """Return the source of the standalone reward module, followed by the trainer-specific `adapter` code."""
    return Path(reward.__file__).read_bytes() + adapter.encode()


def encode_json_lines(records: Iterable[object]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()
