import asyncio

import pytest

from cuegate_assets.models.request import Choice, Prose, Request
from cuegate_assets.settings import DEMO_CONFIG
from cuegate_assets.video.frames import Clip
from cuegate_assets_tests.support.project import compute_content_hash
from cuegate_assets_tests.support.roles import StandaloneRole

CLIP_DIRECTORY = DEMO_CONFIG.parent / "videos/clips"


def make_clip(name, times=(1.0,), max_pixels=230_400):
    return Clip(
        CLIP_DIRECTORY / f"{name}.mp4", compute_content_hash(CLIP_DIRECTORY / f"{name}.mp4"), 0, 2, times, max_pixels
    )


def test_smallest_real_model_distinguishes_two_videos_in_one_batch(project):
    model = {
        "backend": "embedded",
        "model": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
        "sampling": {"temperature": 0},
    }
    project.with_stories(0).raw_settings["models"] = {"default": model}
    question = {"question": "What is shown in this video? Answer in one short sentence."}

    async def ask_about_clip(ask, name):
        choice = Request("solve", Choice, question, ("a dog", "a plant"))
        requests = (
            choice,
            Request("solve", Prose, question, max_tokens=200),
            Request("solve", Prose, question, max_tokens=10**6),
        )
        return await asyncio.gather(*map(ask, requests))

    project.raw_settings["models"]["default"]["max_failed_share"] = 1
    dog, plant = StandaloneRole("solver", project.settings).map(ask_about_clip, ["dog", "plant"], make_clip)
    assert (dog[0].answer, plant[0].answer) == ("a dog", "a plant")
    assert "dog" in dog[1].text
    assert "dog" not in plant[1].text
    assert dog[2].reason == "prompt_too_long"


@pytest.mark.parametrize(("family", "frames_as"), [("Qwen3VL", "video"), ("Qwen3VL", "images"), ("Qwen3_5", "video")])
def test_qwen_vision_models_return_valid_choices(project, tmp_path, family, frames_as):
    from cuegate_assets_tests.support import tiny_qwen

    model_directory = tiny_qwen.write_tiny_model(tmp_path / "model", family)
    model = {"backend": "embedded", "model": str(model_directory), "frames_as": frames_as}
    project.with_stories(0).raw_settings["models"] = {"default": model}
    role, times = StandaloneRole("solver", project.settings), {"dog": (0.5, 1.0, 1.5), "plant": (1.0,)}
    request = Request("solve", Choice, {"question": "Which?"}, ("a dog", "a plant"))
    replies = role.map(lambda ask, _: ask(request), list(times), lambda name: make_clip(name, times[name], 50_176))
    assert [type(reply) for reply in replies] == [Choice, Choice]
    assert role.validate_step_and_get_usage().by_task["solve"]["prompt_tokens"] > 3 * 40  # three pairs of frames


def test_prefix_sharing_preserves_logits():
    import torch
    import transformers

    from cuegate_assets.models.backends.embedded.prefix_cache import PromptPrefixKvCache, TokenizedPrompt

    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=20, num_key_value_heads=1, **sizes)
    network = transformers.LlamaForCausalLM(config).eval().requires_grad_(False)
    prefix_cache = PromptPrefixKvCache(network, padding_token=0)
    for prompts in (
        [[1, 2, 3, 4], [1, 2, 5], [1, 2, 5], [1, 2], [6, 7]],
        [[1, 2, 3, 7], [1, 8]],
        [[9] * 300, [9] * 280 + [3]],
    ):
        inputs = prefix_cache.prefill_batch([TokenizedPrompt(prompt, None, {}) for prompt in prompts])
        batched_output = network.generate(**inputs, max_new_tokens=1, return_dict_in_generate=True, output_logits=True)
        individual_logits = torch.stack([network(torch.tensor([prompt])).logits[0, -1] for prompt in prompts])
        assert torch.allclose(batched_output.logits[0], individual_logits, atol=1e-5)


def test_int8_error_is_small_with_outlier_features_and_tokens():
    import torch

    from cuegate_assets.models.backends.embedded.int8 import Int8Linear

    torch.manual_seed(0)
    linear, rows = torch.nn.Linear(512, 256).requires_grad_(False), torch.randn(32, 512)
    rows[:, :4] *= 200
    rows[0] *= 100
    expected, quantized = linear(rows), Int8Linear(linear, torch.empty(0))(rows)
    assert ((quantized - expected).norm(dim=1) / expected.norm(dim=1)).max() < 0.01
