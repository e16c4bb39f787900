"""Load the dataset named by the arguments, and print its rows as JSON. Runs in LLaMA-Factory's environment."""

import json
import sys

from llamafactory.data import get_dataset, get_template_and_fix_tokenizer
from llamafactory.hparams import get_train_args
from llamafactory.model import load_tokenizer

if __name__ == "__main__":
    model_args, data_args, training_args, _, _ = get_train_args(sys.argv[1:])
    tokenizer_module = load_tokenizer(model_args)
    tokenizer, processor = tokenizer_module["tokenizer"], tokenizer_module["processor"]
    template = get_template_and_fix_tokenizer(tokenizer, data_args)
    rows = []
    for row in get_dataset(template, model_args, data_args, training_args, "sft", **tokenizer_module)["train_dataset"]:
        inputs = template.mm_plugin.get_mm_inputs([], row["videos"], [], [0], [1], [0], [row["input_ids"]], processor)
        reply = tokenizer.decode([token for token in row["labels"] if token >= 0])
        rows.append(
            {"grid": inputs["video_grid_thw"][0].tolist(), "reply": reply, "text": tokenizer.decode(row["input_ids"])}
        )
    print(json.dumps(rows))
