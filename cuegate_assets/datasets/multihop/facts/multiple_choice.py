"""Multiple-choice requests with lettered options, the format that vision models are trained on."""

import string
from collections.abc import Sequence

from cuegate_assets.models.request import Choice, Failure, Request
from cuegate_assets.models.role import Ask


async def ask_multiple_choice(ask: Ask, task: str, options: Sequence[str], objections: Sequence[str]) -> str | Failure:
    """Return the option whose letter the model answers. The prompt of `task` lists the options as `$options`."""
    option_by_letter = dict(zip(string.ascii_uppercase, options, strict=False))
    option_list = "\n".join(f"{letter}. {option}" for letter, option in option_by_letter.items())
    objection_letters = tuple(letter for letter, option in option_by_letter.items() if option in objections)
    reply = await ask(
        Request(task, Choice, {"options": option_list}, tuple(option_by_letter), objections=objection_letters)
    )
    return reply if isinstance(reply, Failure) else option_by_letter[reply.answer]
