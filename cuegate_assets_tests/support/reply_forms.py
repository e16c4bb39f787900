"""Reply forms and their expected scores. `@` stands for a value, and `§` for another value of the same type."""

_BARE = [
    *("@", "@.", "@!", " @ \n", "(@)", "[@]", "@)", "**@**", "*@*", "__@__", "`@`", '"@"', "'@'", "$@$", "\\(@\\)"),
    *("- @", "> @", "## @", "```\n@\n```", "```text\n@\n```", "<b>@</b>", "Option @", "It is @.", "@\r\n", "（@）"),
    *("@. The lid is off.", "@, because the lid is off.", "@ because the lid is off", "@ - the lid is off"),
    *("@ (the lid is off)", "**@**\n\nThe lid is off.", "The lid is off.\n\n@", "The lid is off. @", "@\n@"),
    *("The lid is off, so it is @.", "Based on the video, @.", "@ is correct.", "**@** is the correct answer."),
    *("1. The cook enters.\n2. The lid comes off.\n\n@", "The lid is off.\nTherefore, @."),
]
_ANNOUNCED = [
    *("The answer is @", "The answer is: @.", "Answer: @", "ANSWER: @", "answer = @", "Answer - @", "Answer:@"),
    *("**Answer:** @", "**Answer**: **@**", "**Answer: @**", "Final answer: (@)", "### Final Answer\n\n@", "#### @"),
    *("The correct answer is:\n\n**@**", "The correct option is @.", "The best choice is @.", "I choose @", "Answer @"),
    *("The answer to the question is @.", "The answer should be @.", "I think the answer is @.", "Result: @"),
    *("The answer is most likely @.", "The answer is, therefore, @.", "✅ **Answer: @**", "答案是@。", "答案：@"),
    *('{"answer": "@"}', '```json\n{"reason": "The lid is off.", "answer": "@", "confidence": 0.9}\n```'),
    *("The lid is not off, so the answer is @.", "It could be §. The lid is off, so the answer is @."),
    "The answer is @. Wait, let me check the lid. It is off, so the answer is @.",
]
_EXPLAINED = [
    "The answer is @. While § might seem plausible, the jar is not open.",
    *("The answer is @. The jars are in the sink.", "#### @\nNothing else moves.", "Answer: @\nA cook opens a jar."),
    *("The answer is @ because the jar is open.", "The answer is @, since no one opens it.", "The answer is @, not §."),
    *("The answer is @ (see 0:05).", "The answer is @. There are 2 jars at the left and 5 at the right."),
    *("The answer is @. One jar is red, and two are blue.", "The answer is @. It shows in frame 7. The jar is open."),
    *("The answer is @. § is wrong.", "The answer is @ rather than §.", "The answer is @. I hope this helps!"),
    *("The answer is @. The cook stirs, possibly to cool the soup.", "The answer is @. The jar is not red or blue."),
    *(
        "Answer: @\n\nExplanation:\n1. The cook enters.\n2. The jar opens.",
        "Answer: @\nThis answer is based on the lid.",
    ),
    *("The answer is @. Would you like more detail?", "\\boxed{@} The jar is open.", "Answer: @. The guests wait."),
]
_BOXED = [
    *(
        "\\boxed{@}",
        "$\\boxed{@}$",
        "\\[\n\\boxed{@}\n\\]",
        "\\fbox{@}",
        "\\framebox{@}",
        "\\boxed {@}",
        "\\boxed{(@)}",
    ),
    *("\\boxed{\\text{@}}", "\\boxed{\\text{\\textbf{@}}}", "\\boxed{\\mathbf{\\mathrm{{@}}}}", "\\boxed{\\boxed{@}}"),
    *("\\boxed{\\textbf{(@)}\\ \\text{the jar}}", "\\boxed{\\text{Answer: } @}", "<answer>@</answer>", "<answer>@"),
    *("<answer>\n@\n</answer>", "<ANSWER>@</ANSWER>", "<answer>\\boxed{@}</answer>", "<answer>**@**</answer>"),
    *("<answer>The answer is @.</answer>", "<answer>@. The jar is open.</answer>", "<|begin_of_box|>@<|end_of_box|>"),
    *(
        "The answer is <|begin_of_box|>@<|end_of_box|>.",
        "<|begin_of_box|>\\boxed{@}<|end_of_box|>",
        "\\boxed{@}\\boxed{@}",
    ),
    *(
        "So \\boxed{x_1 < x_2}.\n**Answer: @**",
        "Use \\boxed{}. I get \\boxed{@}.",
        "The one that is not true is \\boxed{@}.",
    ),
    *("Final Answer: The final answer is $\\boxed{@}$. I hope it is correct.", "So \\Rightarrow \\boxed{@}"),
]
_WITH_SPECIAL_TOKENS = [
    *("<think>§?</think>@", "Maybe §.\n</think>\n\n@", "◁think▷The answer is §.◁/think▷@", "[THINK]§[/THINK]@"),
    *("<thinking>§</thinking>@", "<thought>§</thought>@", "<seed:think>§</seed:think>@", "<unused94>§<unused95>@"),
    *("<|channel>thought\n§<channel|>@<turn|>", "@<|im_end|>", "@<end_of_turn>", "@<\uff5cend▁of▁sentence\uff5c>"),
    "<|channel|>analysis<|message|>§<|end|><|start|>assistant<|channel|>final<|message|>@<|return|>",
    "<think>\\boxed{§}</think><answer>The jar is open, so <|begin_of_box|>@<|end_of_box|>.</answer>",
]
_SEVERAL_ANSWERS = [
    *(
        "The answer is @. Some would say §.",
        "The answer is @. I lean towards §.",
        "The answer is @. My runner-up is §.",
    ),
    *("(@)(§)", "(@) (§)", "[@][§]", "@ §", "@, §", "@/§", "@ or §", "@ and §", "@; §", "@ | §", "@\n§", "@. §."),
    *("- @\n- §", "**@** **§**", "@. cat §. dog", "@) cat\n§) dog", "Either @ or §.", "@ (§)", "@\nThe jar.\n§"),
    *("Answer: @, §", "Answer: @ §", "Answer: @ & §", "Answer: (@)(§)", "Answer: @\n§", "Answer: @\nAnswer: §"),
    *("The answer is @ or §.", "The answer is @ (or §).", "The answer is @ and §.", "The answer is @ to §."),
    *("The answer is @. Or maybe §.", "The answer is @. It could also be §.", "The answer is @. § is also possible."),
    *(
        "The answer is @. It is §.",
        "The answer is @. §.",
        "The answer is @.\n\nAlternatively, §.",
        "@. The answer is §.",
    ),
    *("The answer is @. § also matches the jar.", "The answer is @. Second guess: §", "The answer is @. §?"),
    *(
        "The answer is @. The jar is open. Then again, the lid might make it §.",
        "The answer is @. I cannot rule out §.",
    ),
    *("The answer is @ if the jar is open, otherwise §.", "If it is open, the answer is @. Otherwise the answer is §."),
    *("The answer is @. Or maybe §. The answer is @.", "Answer: @\nFinal answer: §", "@ is correct. § is correct."),
    *("\\boxed{@} \\boxed{§}", "\\boxed{@, §}", "\\boxed{@} or §", "§ or \\boxed{@}", "§, \\boxed{@}", "\\boxed{@}\n§"),
    *("\\boxed{@}\nAnswer: §", "Answer: §\n\\boxed{@}", "\\boxed{@ \\text{ or } §}\nAnswer: @", "\\fbox{@}\\boxed{§}"),
    *("<answer>@</answer><answer>§</answer>", "<answer>\\boxed{@} or §</answer>", "<answer>§ \\boxed{@}</answer>"),
    *("<|begin_of_box|>@<|end_of_box|><|begin_of_box|>§<|end_of_box|>", '{"answer": ["@", "§"]}', "答案是@或§。"),
    *("@<|im_end|>§", "Answer: @\n1. §\n2. @", "The answer is @, though § is not wrong."),
]
_HEDGED_OR_RETRACTED = [
    *("@?", "Maybe @.", "Is it @?", "The answer is @?", "Perhaps the answer is @.", "The answer might be @."),
    *(
        "The answer is @, maybe.",
        "The answer is @. Or not.",
        "The answer is @. I am not sure.",
        "It may be \\boxed{@}.",
    ),
    *("The answer is @ if the jar is open.", "I wonder whether the answer is @.", "\\boxed{@}, but I could be wrong."),
    *("I cannot tell, but the answer is @.", "The answer is @. This is just a guess.", "\\boxed{@?}", "\\boxed{@}?"),
    *("The answer is @. No, wait.", "The answer is @. Actually, §.", "The answer is @. That is wrong.", "Not @."),
    *("The answer is @. Scratch that.", "The answer is @, which is incorrect.", "The answer is @. Sorry, I mean §."),
    *("The answer is not @.", "The answer isn't @.", "I don't think the answer is @.", "Wrong answer: @", "~~@~~"),
    *(
        "It is not \\boxed{@}.",
        "\\boxed{@} is wrong.",
        "\\boxed{\\text{not } @}",
        "@ is not the answer.",
        "\\boxed{\\neq @}",
    ),
    *("The answer is @. It is not @.", "Anything but \\boxed{@}", "The answer is @. \\boxed{\\text{none of these}}"),
]
_TRUNCATED = [
    "<think>The answer is @",
    "◁think▷\\boxed{@}",
    "[THINK]@",
    "</think>@<think>Hm",
    "\\boxed{@",
    "so we get @",
]

REPLY_FORMS = {
    **dict.fromkeys([*_BARE, *_ANNOUNCED, *_EXPLAINED, *_BOXED, *_WITH_SPECIAL_TOKENS], 1),
    **dict.fromkeys([*_SEVERAL_ANSWERS, *_HEDGED_OR_RETRACTED, *_TRUNCATED], 0),
}
