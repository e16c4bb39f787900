"""The LLaMA-Factory 0.9 format, for a supervised cold start."""

import json
from collections.abc import Sequence
from pathlib import Path

from cuegate_assets.training.exports import AllDatasetsTrainerExports, TrainerAdapter, encode_json_lines
from cuegate_assets.training.rows import TrainingRow, get_ground_truth
from cuegate_assets.training.worked_solution import build_worked_solution
from cuegate_assets.video.clips import ALL_FRAMES_FPS

_SUFFIX = ".llamafactory.jsonl"
_DATASET_LAYOUT = {
    "formatting": "sharegpt",
    "columns": {"messages": "messages", "videos": "videos"},
    "tags": {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"},
}


def _build_llamafactory_row(row: TrainingRow) -> TrainingRow:
    reply = build_worked_solution(row) if row["row_format"].has_hops else get_ground_truth(row)
    return {"messages": [*row["prompt"], {"role": "assistant", "content": reply}], "videos": [row["media"].video]}


def _serialize_llamafactory_jsonl(rows: Sequence[TrainingRow], _thinking: bool) -> bytes:
    return encode_json_lines(map(_build_llamafactory_row, rows))


def _build_llamafactory_dataset_info(export_set: AllDatasetsTrainerExports) -> bytes:
    files = (file for export in export_set.exports for file in export.files)
    info = {file.removesuffix(_SUFFIX): {"file_name": file, **_DATASET_LAYOUT} for file in files}
    return json.dumps(info, indent=1).encode()


def _join_dataset_names(files: list[Path]) -> str:
    return ",".join(file.name.removesuffix(_SUFFIX) for file in files)


def _build_llamafactory_arguments(export_set: AllDatasetsTrainerExports) -> list[str]:
    validation = (
        ["--eval_dataset", _join_dataset_names(export_set.validation_files)] if export_set.validation_files else []
    )
    return [
        *("--dataset_dir", str(export_set.output_directory)),
        *("--dataset", _join_dataset_names(export_set.train_files)),
        *validation,
        *(
            "--cutoff_len",
            str(
                export_set.get_field_max_across_exports("prompt_tokens")
                + export_set.get_field_max_across_exports("response_tokens")
            ),
        ),
        *("--video_fps", str(ALL_FRAMES_FPS)),
        *("--video_maxlen", str(export_set.get_field_max_across_exports("max_frames"))),
        *("--video_max_pixels", str(export_set.get_field_max_across_exports("max_pixels"))),
        *("--enable_thinking", str(export_set.thinking).lower()),
    ]


LLAMAFACTORY = TrainerAdapter(
    _SUFFIX,
    _serialize_llamafactory_jsonl,
    {"dataset_info.json": _build_llamafactory_dataset_info},
    _build_llamafactory_arguments,
)
