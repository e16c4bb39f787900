import pytest

from cuegate_assets.datasets.streaming.annotations.question_text import clean_question

CHOICE = "Which tool is used?\nA. A saw\nB. A drill"
INSTRUCTIONS = [
    "Answer with the option's letter from the given choices directly.",
    "Please provide only the single option letter (e.g., A, B, C, D, etc.) within the <answer> </answer> tags.",
    "Respond with only the letter (A, B, C, or D) of the correct option.",
    "Provide your reasoning between the <think> and </think> tags, and then your verdict in <answer> tags.",
    "You FIRST think as an internal monologue. The reasoning MUST BE enclosed within <think> </think> tags. "
    "The final answer MUST BE put in \\boxed{}.",
    "Only give the best option.",
    "Answer the question using a single word or phrase.",
    "Think step by step, then put your final answer in \\boxed{}.",
    "Answer in a full sentence and explain why.",
    "Your answer must be one letter. Do not explain.",
    "Reply with (A) or (B) only.",
    "(Answer yes or no)",
    "Please answer yes or no:",
    "Reply with the label of the right option and nothing else.",
    "Reply with Yes or No and nothing else.",
    "Reply with one integer and nothing else.",
]


@pytest.mark.parametrize("instruction", INSTRUCTIONS)
def test_format_instruction_is_removed_at_any_position(instruction):
    stem, _, options = CHOICE.partition("\n")
    for separator in (" ", "\n", "\n\n", "\\n"):
        assert clean_question(f"{CHOICE}{separator}{instruction}") == CHOICE
        assert clean_question(f"{instruction}{separator}{CHOICE}") == CHOICE
        assert clean_question(f"{stem}{separator}{instruction}\n{options}") == CHOICE
        assert clean_question(f"Is it on?{separator}{instruction}") == "Is it on?"


@pytest.mark.parametrize(
    "question",
    [
        CHOICE.replace("\n", "\\n"),
        CHOICE.replace("\n", "\\r\\n"),
        CHOICE.replace("\n", "\r\n"),
        f"<video>\n{CHOICE}",
        f"<image>\\n{CHOICE}",
        f"{CHOICE}\n<video>",
        f"{CHOICE}\nAnswer with one letter.\nThe best answer is:",
    ],
)
def test_escapes_and_placeholders_are_removed(question):
    assert clean_question(question) == CHOICE


@pytest.mark.parametrize(
    "question",
    [
        CHOICE,
        "Look at the shelf. Give the number of cups.",
        "How long does it take? Answer in minutes.",
        "Give the number.",
        "Select the correct sentence.\nA. He go\nB. He goes",
        "What does he do next?\nA. Reply with a letter.\nB. Stop. Answer yes or no.\nC. Write a letter",
        'The sign says "Stop. Answer yes or no. Go." What colour is it?',
        "Does the editor show C:\\new?",
        "What is typed?\nA. print('\\n')\nB. exit()",
        "Did she answer yes or no?",
    ],
)
def test_question_content_is_unchanged(question):
    assert clean_question(question) == question
