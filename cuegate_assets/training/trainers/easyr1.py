"""The EasyR1 format. EasyR1 is not on PyPI, so this format is untested with it."""

from collections.abc import Sequence

from cuegate_assets.training.exports import (
    AllDatasetsTrainerExports,
    TrainerAdapter,
    build_reward_module_source,
    encode_json_lines,
)
from cuegate_assets.training.rows import TrainingRow, get_ground_truth, get_prompt_text
from cuegate_assets.video.clips import ALL_FRAMES_FPS

_REWARD_FILE_NAME = "cuegate_reward_easyr1.py"
_REWARD_ADAPTER = '''

def score_batch(reward_inputs):
    """`compute_score` as EasyR1 calls a reward: with a list of replies, each beside its answer."""
    return [
        {"overall": compute_score("", each["response"], each["ground_truth"], {"thinking": %s})}
        for each in reward_inputs
    ]
'''


def _serialize_easyr1_jsonl(rows: Sequence[TrainingRow], _thinking: bool) -> bytes:
    return encode_json_lines(
        {"problem": get_prompt_text(row["prompt"]), "answer": get_ground_truth(row), "videos": [row["media"].video]}
        for row in rows
    )


def _build_easyr1_arguments(export_set: AllDatasetsTrainerExports) -> list[str]:
    """Return the arguments for the most recently localized dataset only, since EasyR1 accepts one training file."""
    latest = AllDatasetsTrainerExports(export_set.output_directory, export_set.exports[-1:])
    return [
        f"data.train_files={latest.train_files[0]}",
        *(f"data.val_files={path}" for path in latest.validation_files),
        *("data.prompt_key=problem", "data.answer_key=answer", "data.video_key=videos"),
        f"data.video_fps={ALL_FRAMES_FPS}",
        *("data.min_pixels=1024", f"data.max_pixels={latest.get_field_max_across_exports('max_pixels')}"),
        f"data.max_prompt_length={latest.get_field_max_across_exports('prompt_tokens')}",
        f"data.max_response_length={latest.get_field_max_across_exports('response_tokens')}",
        f"worker.reward.reward_function={export_set.output_directory / _REWARD_FILE_NAME}:score_batch",
    ]


EASYR1 = TrainerAdapter(
    ".easyr1.jsonl",
    _serialize_easyr1_jsonl,
    {_REWARD_FILE_NAME: lambda export_set: build_reward_module_source(_REWARD_ADAPTER % export_set.thinking)},
    _build_easyr1_arguments,
)
