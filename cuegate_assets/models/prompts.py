"""Loads and renders a role's prompt templates: `prompts/<role>/<task>.txt`, with `$name` placeholders."""

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from string import Template

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.text import quote_excerpt


def load_prompts(role: str, directories: Iterable[Path], overrides: Path | None = None) -> dict[str, str]:
    """Return the prompts of `role` in `directories`, by task.

    A file in `overrides` replaces the prompt of the same name, and must use the same fields.
    """
    paths = sorted(path for directory in directories for path in (directory / role).glob("[!.]*.txt"))
    prompts = {path.stem: path.read_text("utf-8-sig").strip() for path in paths}
    assert len(prompts) == len(paths), f"duplicate prompt names for role {role}: {paths}"
    for path in (overrides / role).glob("[!.]*.txt") if overrides else ():
        if path.stem not in prompts:
            raise UsageError(f"prompts: {path} overrides no {role} prompt; expected one of: {', '.join(prompts)}.")
        try:
            text = path.read_text("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise UsageError(f"prompts: {path} is not UTF-8 text. Save it as UTF-8.") from None
        expected_fields = sorted(_get_template_fields(prompts[path.stem]))
        if sorted(_get_template_fields(text)) != expected_fields:
            raise UsageError(f"{path} must use the fields {expected_fields}, each written as $name, and no others.")
        prompts[path.stem] = text
    return prompts


def render_prompt(prompt: str, fields: Mapping[str, object]) -> str:
    """Substitute `fields` into `prompt` in a single pass, so that a `$` in a value stays literal."""
    if missing_fields := _get_template_fields(prompt) - fields.keys():
        raise UsageError(
            f"Request.fields has no value for ${min(missing_fields)} in the prompt {quote_excerpt(prompt, 80)}."
        )
    return Template(prompt).safe_substitute(fields)


@functools.cache
def _get_template_fields(prompt: str) -> set[str]:
    return set(Template(prompt).get_identifiers())
