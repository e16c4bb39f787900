"""The verl 0.9 format. All files share one schema, since verl concatenates its `train_files`."""

import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import pyarrow as pa
import pyarrow.parquet as pq

from cuegate_assets.tables.schema import Table
from cuegate_assets.tables.verl import PromptMessage, VerlRewardSpec
from cuegate_assets.training.exports import (
    PATCH_SIZE,
    AllDatasetsTrainerExports,
    TrainerAdapter,
    build_reward_module_source,
)
from cuegate_assets.training.rows import TrainingRow, get_ground_truth
from cuegate_assets.video.clips import QwenVideoArgument, SourceVideoSpans

_REWARD_FILE_NAME = "cuegate_reward.py"
_TEACHER_PROMPT_COLUMNS = ("teacher_prompt", "raw_reference_prompt", "empty_reference_prompt")


class _VerlVideoEntry(QwenVideoArgument):
    nframes: int
    resized_width: int
    resized_height: int


class _VerlTrainingExtraInfo(TypedDict):
    index: int
    thinking: bool
    sample_id: str | None
    question_id: str | None
    split: str | None
    captioner: str | None
    pair_id: str | None
    variant: str | None
    kinds: list[str] | None


class _VerlTrainingRow(TypedDict):
    sample_id: str
    prompt: list[PromptMessage]
    teacher_prompt: list[PromptMessage]
    raw_reference_prompt: list[PromptMessage]
    empty_reference_prompt: list[PromptMessage]
    videos: list[_VerlVideoEntry]
    clip: SourceVideoSpans
    data_source: str
    ground_truth: str
    reward_model: VerlRewardSpec
    response_format: str | None
    cue_text: str | None
    cue_available: bool
    extra_info: _VerlTrainingExtraInfo


_SCHEMA = Table("verl", _VerlTrainingRow, "One row is one prompt, with its video on this machine.").schema


def _build_verl_row(index: int, row: TrainingRow, thinking: bool) -> TrainingRow:
    sample_id = row["sample_id"]
    cue_defaults = dict.fromkeys(_TEACHER_PROMPT_COLUMNS, row["prompt"]) | {"cue_available": False}
    return {
        **cue_defaults,
        **row,
        "ground_truth": get_ground_truth(row),
        "videos": [row["media"]._asdict()],
        "extra_info": row.get("extra_info", {}) | {"index": index, "sample_id": sample_id, "thinking": thinking},
    }


def _serialize_verl_table(rows: Sequence[TrainingRow], thinking: bool) -> bytes:
    buffer = io.BytesIO()
    table = pa.Table.from_pylist([_build_verl_row(index, row, thinking) for index, row in enumerate(rows)], _SCHEMA)
    pq.write_table(table, buffer, compression="zstd")
    return buffer.getvalue()


def _quote_hydra_paths(paths: Path | list[Path]) -> str:
    """Return `paths` as a Hydra string or list, quoted so that a path may contain any character."""
    return json.dumps(paths, default=str, ensure_ascii=False, separators=(",", ":"))


def _build_verl_arguments(export_set: AllDatasetsTrainerExports) -> list[str]:
    validation = [f"data.val_files={_quote_hydra_paths(export_set.validation_files or export_set.train_files)}"]
    if (
        not export_set.validation_files
    ):  # verl requires val_files, but must not report validation scores on training rows
        validation += ["trainer.val_before_train=False", "trainer.test_freq=-1"]
    return [
        f"data.train_files={_quote_hydra_paths(export_set.train_files)}",
        *validation,
        f"data.max_prompt_length={export_set.get_field_max_across_exports('prompt_tokens')}",
        f"data.max_response_length={export_set.get_field_max_across_exports('response_tokens')}",
        f"data.image_patch_size={PATCH_SIZE}",
        f"+data.apply_chat_template_kwargs.enable_thinking={export_set.thinking}",
        f"reward.custom_reward_function.path={_quote_hydra_paths(export_set.output_directory / _REWARD_FILE_NAME)}",
    ]


VERL = TrainerAdapter(
    ".parquet",
    _serialize_verl_table,
    {_REWARD_FILE_NAME: lambda _: build_reward_module_source()},
    _build_verl_arguments,
)
