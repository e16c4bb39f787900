"""The ms-swift 4.6 format."""

from collections.abc import Sequence

from cuegate_assets.training.exports import (
    AllDatasetsTrainerExports,
    TrainerAdapter,
    build_reward_module_source,
    encode_json_lines,
)
from cuegate_assets.training.rows import TrainingRow, get_ground_truth, get_prompt_text, get_teacher_prompt

_REWARD_FILE_NAME = "cuegate_reward_swift.py"
_REWARD_PLUGIN = '''

from swift.rewards import ORM, orms


class CueGateReward(ORM):
    """`compute_score` as ms-swift calls a reward: with a batch of replies, and a list for each column."""

    def __call__(self, completions, solution, thinking, **_):
        return [
            compute_score(solution_str=reply, ground_truth=truth, extra_info={"thinking": thinks})
            for reply, truth, thinks in zip(completions, solution, thinking, strict=True)
        ]


orms["cuegate"] = CueGateReward
'''


def _build_swift_row(row: TrainingRow, thinking: bool) -> TrainingRow:
    media = row["media"]
    return {
        "messages": row["prompt"],
        "videos": [media.video],
        "solution": get_ground_truth(row),
        "teacher_prompt": get_prompt_text(get_teacher_prompt(row)),
        "thinking": thinking,
        # ms-swift passes these to qwen-vl-utils with the path, so that every frame is loaded at its stored size.
        "chat_template_kwargs": {
            "nframes": media.nframes,
            "resized_width": media.resized_width,
            "resized_height": media.resized_height,
        },
    }


def _serialize_swift_jsonl(rows: Sequence[TrainingRow], thinking: bool) -> bytes:
    return encode_json_lines(_build_swift_row(row, thinking) for row in rows)


def _build_swift_arguments(export_set: AllDatasetsTrainerExports) -> list[str]:
    validation = ["--val_dataset", *map(str, export_set.validation_files)] if export_set.validation_files else []
    return [
        *("--dataset", *map(str, export_set.train_files)),
        *validation,
        *(
            "--max_length",
            str(
                export_set.get_field_max_across_exports("prompt_tokens")
                + export_set.get_field_max_across_exports("response_tokens")
            ),
        ),
        *("--max_completion_length", str(export_set.get_field_max_across_exports("response_tokens"))),
        *("--enable_thinking", str(export_set.thinking).lower()),
        *("--external_plugins", str(export_set.output_directory / _REWARD_FILE_NAME)),
        *("--reward_funcs", "cuegate"),
        *("--teacher_kl_coef", "0"),  # otherwise a `teacher_prompt` column silently enables self-distillation
    ]


SWIFT = TrainerAdapter(
    ".swift.jsonl",
    _serialize_swift_jsonl,
    {_REWARD_FILE_NAME: lambda _: build_reward_module_source(_REWARD_PLUGIN)},
    _build_swift_arguments,
)
