"""Write a tiny Qwen vision model with random weights: `python tiny_qwen.py DIRECTORY Qwen3VL|Qwen3_5`.

With a third argument, its image and video tokens get Qwen's own ids, which ms-swift assumes.
"""

import sys

import torch
import transformers

CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for part in m.content %}{% if part.type == 'text' %}{{ part.text }}"
    "{% elif 'video' in part.type %}<|vision_start|><|video_pad|><|vision_end|>"
    "{% else %}<|vision_start|><|image_pad|><|vision_end|>{% endif %}{% endfor %}{% endif %}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\n"
)
SPECIAL_TOKENS = {
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
    "image_token": "<|image_pad|>",
    "video_token": "<|video_pad|>",
}
QWEN_IMAGE_TOKEN_ID = 151_655

TEXT_CONFIG = {
    "hidden_size": 256,
    "intermediate_size": 256,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 128,
    "max_position_embeddings": 65_536,
}
VISION_CONFIG = {"depth": 2, "hidden_size": 128, "intermediate_size": 128, "num_heads": 2, "out_hidden_size": 256}
ROPE_PARAMETERS = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [24, 20, 20], "mrope_interleaved": True}
CONFIGS_BY_FAMILY = {
    "Qwen3VL": (
        TEXT_CONFIG | {"num_hidden_layers": 2, "rope_parameters": ROPE_PARAMETERS},
        VISION_CONFIG | {"deepstack_visual_indexes": [0]},
    ),
    "Qwen3_5": (TEXT_CONFIG | {"num_hidden_layers": 4, "head_dim": 256}, VISION_CONFIG),
}


def write_tiny_model(output_directory, family, use_qwen_token_ids=False):
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    if use_qwen_token_ids:
        tokenizer.add_tokens([f"<|unused_{n}|>" for n in range(len(tokenizer), QWEN_IMAGE_TOKEN_ID - 2)])
    tokenizer.add_special_tokens({"additional_special_tokens": list(SPECIAL_TOKENS.values())})
    tokenizer.chat_template = CHAT_TEMPLATE
    text_config, vision_config = CONFIGS_BY_FAMILY[family]
    config = getattr(transformers, f"{family}Config")(
        text_config=text_config | {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id},
        vision_config=vision_config,
        **{f"{name}_id": tokenizer.convert_tokens_to_ids(token) for name, token in SPECIAL_TOKENS.items()},
    )
    torch.manual_seed(0)
    getattr(transformers, f"{family}ForConditionalGeneration")(config).save_pretrained(output_directory)
    transformers.Qwen3VLProcessor(
        image_processor=transformers.Qwen2VLImageProcessor(patch_size=16),
        video_processor=transformers.Qwen3VLVideoProcessor(size={"shortest_edge": 4096, "longest_edge": 25_165_824}),
        tokenizer=tokenizer,
        chat_template=CHAT_TEMPLATE,
    ).save_pretrained(output_directory)
    return output_directory


if __name__ == "__main__":
    write_tiny_model(*sys.argv[1:])
