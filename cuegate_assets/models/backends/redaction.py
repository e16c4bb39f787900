"""Removes a model's API key from text that a server sent."""

import functools
import html.entities
import os
import re

from cuegate_assets.common.text import MIN_SECRET_LENGTH
from cuegate_assets.config.models import ModelSettings


def get_api_key(model: ModelSettings) -> str:
    return os.environ.get(model.api_key_env, "").strip()


def redact_api_key(text: str, api_key: str) -> str:
    """Replace `api_key` in `text`, whether literal or escaped for JSON, a URL or HTML."""
    return _compile_api_key_pattern(api_key).sub("[key]", text) if len(api_key) >= MIN_SECRET_LENGTH else text


@functools.cache
def _compile_api_key_pattern(api_key: str) -> re.Pattern[str]:
    return re.compile("".join(map(_build_escaped_character_regex, api_key)))


def _build_escaped_character_regex(character: str) -> str:
    """Match each encoding of `character`. Gateways nest an upstream error in their own, which repeats the escaping."""
    code = ord(character)
    literal = re.escape(character)
    encodings = [
        rf"\\{{1,8}}(?i:u{code:04x}|x{code:02x})",
        rf"%(?:25){{0,3}}(?i:{code:02x})",
        rf"&#(?:0{{0,4}}{code}|(?i:x0{{0,4}}{code:x}));",
        *(f"&{name}" for name, value in html.entities.html5.items() if value == character and name.endswith(";")),
        literal if character.isalnum() else rf"\\{{0,8}}{literal}",
    ]
    return f"(?:{'|'.join(encodings)})"
