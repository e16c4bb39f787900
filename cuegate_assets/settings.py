"""Loading and validating the settings file."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.validation_errors import describe_validation_error
from cuegate_assets.datasets.registry import Settings

__all__ = ["DEMO_CONFIG", "Settings", "load_settings"]

DEMO_CONFIG = Path(__file__).parent / "demo" / "cuegate.yaml"


class _UniqueKeyLoader(yaml.SafeLoader):
    """A YAML loader that rejects duplicate keys. `SafeLoader` silently keeps the last value."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen_keys = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen_keys and name != "<<":
                raise yaml.YAMLError(
                    f"duplicate key {name!r} on line {key.start_mark.line + 1}. Remove one occurrence."
                )
            seen_keys.add(name)
        return node


def load_settings(path: Path) -> Settings:
    """Return the validated settings in the file at `path`. Raise `UsageError` with the invalid key and the fix."""
    try:
        raw_settings = yaml.load(path.read_bytes(), _UniqueKeyLoader) or {}
        settings = Settings.model_validate(raw_settings, context={"base_directory": path.resolve().parent})
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Pass --config FILE, or write one with `cuegate init`.") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {error}") from None
    except ValidationError as error:
        messages = (f"{path}: {describe_validation_error(detail)}" for detail in error.errors())
        raise UsageError("\n".join(messages)) from None
    if path.resolve() == DEMO_CONFIG.resolve():  # output must not be written inside the installed package
        output = Path("data/demo").resolve()
        return settings.model_copy(update={"output": output, "decisions": output / "decisions.jsonl"})
    return settings
