import pytest

from cuegate_assets.models.replies import parse_reply
from cuegate_assets.models.request import Choice, Completion, EvaluationReply, Failure, Prose, Request
from cuegate_assets.reward import parse_final_answer

WRAPPERS = [
    *("<think>A fox?</think>\n{}", "◁think▷A fox?◁/think▷{}", "A fox?◁/think▷ {}", "[THINK]A fox?[/THINK]{}"),
    *("<|channel>thought\nA fox?<channel|>{}<turn|>", "<|begin_of_box|>{}<|end_of_box|>"),
    "<think>A fox?</think><answer><|begin_of_box|>{}<|end_of_box|></answer>",
]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_markers_are_removed_from_every_reply_type(wrapper):
    def parse_wrapped(text, reply_type):
        return parse_reply(Completion(wrapper.format(text), "stop"), Request("task", reply_type, choices=("yes", "no")))

    assert parse_wrapped("A dog runs.", Prose).text == "A dog runs."
    assert parse_wrapped('{"answer": "no"}', Choice).answer == "no"
    assert parse_final_answer(parse_wrapped("B", EvaluationReply).text) == "B"


@pytest.mark.parametrize("text", ["◁think▷A fox?", "[THINK]A fox?", "A dog runs. <think>Or a fox?"])
def test_unclosed_thinking_block_is_a_failure(text):
    failure = parse_reply(Completion(text, "stop"), Request("task", Prose))
    assert isinstance(failure, Failure)
    assert "ends while the model is thinking" in failure.detail
