"""Load data as verl does: `load_in_verl.py MODEL ARGUMENT...`. Runs in verl's environment, without starting Ray.

It parses the arguments into verl's configuration, loads the files as the trainer does, and prints the rows as JSON.
"""

import asyncio
import json
import sys

from hydra import compose, initialize_config_module
from verl.trainer.ppo.reward import get_custom_reward_fn
from verl.utils import hf_processor, hf_tokenizer
from verl.utils.dataset.rl_dataset import RLHFDataset
from verl.utils.tokenizer import build_multimodal_processor_inputs


def load_rows(files, config, tokenizer, processor):
    dataset, reward = RLHFDataset(files, tokenizer, config.data, processor), get_custom_reward_fn(config)
    for row in (dataset[index] for index in range(len(dataset))):
        messages, ground_truth = row["raw_prompt"], row["reward_model"]["ground_truth"]
        _, videos = asyncio.run(RLHFDataset.process_vision_info(messages, dataset.image_patch_size, config.data))
        text = processor.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=False, **config.data.apply_chat_template_kwargs
        )
        inputs = build_multimodal_processor_inputs(processor, text=[text], videos=videos)
        yield {
            "sample_id": row["sample_id"],
            "grid": inputs["video_grid_thw"][0].tolist(),
            "spare_tokens": config.data.max_prompt_length - len(inputs["input_ids"][0]),
            "prompt": tokenizer.decode(inputs["input_ids"][0]),
            "reward": reward(
                data_source=row["data_source"],
                solution_str=ground_truth,
                ground_truth=ground_truth,
                extra_info=row["extra_info"],
            ),
        }


if __name__ == "__main__":
    model, *arguments = sys.argv[1:]
    with initialize_config_module("verl.trainer.config", version_base=None):
        # Filter in this process: a worker forked after torch has run would deadlock.
        filter_overrides = ["data.filter_overlong_prompts=True", "data.filter_overlong_prompts_workers=null"]
        config = compose("ppo_trainer", [*arguments, *filter_overrides])
    preprocessors = hf_tokenizer(model), hf_processor(model)
    print(
        json.dumps(
            [
                list(load_rows(files, config, *preprocessors))
                for files in (config.data.train_files, config.data.val_files)
            ]
        )
    )
