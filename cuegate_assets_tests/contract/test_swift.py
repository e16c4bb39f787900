"""Contract test that runs two real GRPO steps with ms-swift on the CPU. `make contract-swift` runs it."""

import json
import os
import subprocess

import pytest

pytestmark = pytest.mark.contract
_SHORT_RUN_ARGUMENTS = (
    "--rlhf_type grpo --model_type qwen3_vl --template qwen3_vl --check_model false --use_cpu true "
    "--torch_dtype float32 --bf16 false --fp16 false --tuner_type full --max_steps 2 --num_generations 2 "
    "--per_device_train_batch_size 2 --per_device_eval_batch_size 2 --gradient_accumulation_steps 1 "
    "--max_completion_length 8 --logging_steps 1 --report_to none --save_strategy no --eval_strategy no "
    "--add_version false --dataloader_num_workers 0"
)
# Random weights never produce an answer, so this plugin passes a correct and an incorrect reply to the registered
# reward. It logs the rewards and the shapes of the loaded videos.
_SPY_PLUGIN = """
import json, os, qwen_vl_utils
from swift.rewards import orms

def log_call(entry):
    with open(os.environ["SPY_LOG"], "a") as log:
        print(json.dumps(entry), file=log)

class SpyReward(orms["cuegate"]):
    def __call__(self, completions, **columns):
        log_call({"rewards": super().__call__([columns["solution"][0], "I cannot tell."], **columns)})
        return [0.0, 1.0]

def fetch_video(entry, original=qwen_vl_utils.fetch_video, **options):
    result = original(entry, **options)
    log_call({"shape": list(result[0][0].shape)})
    return result

orms["spy"], qwen_vl_utils.fetch_video = SpyReward, fetch_video
"""


@pytest.mark.parametrize("dataset", ["multihop", "streaming"])
def test_swift_trains_two_steps_with_cuegate_reward(built, trainer_bin, trainer_model, tmp_path, dataset):
    result = built.localize_dataset(dataset, tmp_path / "local", format="swift")
    (tmp_path / "spy.py").write_text(_SPY_PLUGIN)
    arguments = list(result.arguments)
    arguments.insert(arguments.index("--external_plugins") + 2, tmp_path / "spy.py")
    arguments.insert(arguments.index("--reward_funcs") + 2, "spy")
    command = [trainer_bin / "swift", "rlhf", *arguments, *_SHORT_RUN_ARGUMENTS.split()]
    environment = os.environ | {"USE_HF": "1", "SPY_LOG": str(tmp_path / "spy.jsonl")}
    subprocess.run([*command, "--model", trainer_model, "--output_dir", tmp_path / "run"], env=environment, check=True)

    log_entries = map(json.loads, (tmp_path / "run/logging.jsonl").read_text().splitlines())
    steps = [entry for entry in log_entries if "rewards/CueGateReward/mean" in entry and "grad_norm" in entry]
    assert [float(step["grad_norm"]) > 0 for step in steps] == [True, True]
    calls = list(map(json.loads, (tmp_path / "spy.jsonl").read_text().splitlines()))
    assert [call["rewards"] for call in calls if "rewards" in call] == [[1, 0], [1, 0]]
    rows = map(json.loads, next(iter(result.row_counts)).read_text().splitlines())
    video_options = [row["chat_template_kwargs"] for row in rows]
    expected_shapes = {
        (options["nframes"], 3, options["resized_height"], options["resized_width"]) for options in video_options
    }
    loaded_shapes = {tuple(call["shape"]) for call in calls if "shape" in call}
    assert loaded_shapes
    assert loaded_shapes <= expected_shapes
