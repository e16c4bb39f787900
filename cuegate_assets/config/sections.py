"""The base class and field types of settings sections: unknown keys are rejected, and paths are resolved."""

import difflib
import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)


def _resolve_settings_path(path: Path, info: ValidationInfo) -> Path:
    """Return `path` as an absolute path from the settings file's directory, with `~` and variables expanded."""
    base_directory: Path = (info.context or {}).get("base_directory", Path.cwd())
    expanded = os.path.expandvars(path)
    if unset_variable := re.search(r"\$\{?(\w+)", expanded):
        raise ValueError(f"the environment variable {unset_variable[1]} is not set. Set it, or use a literal path")
    return (base_directory / Path(expanded).expanduser()).resolve()


def _validate_directory_exists(path: Path) -> Path:
    if not path.is_dir():
        raise ValueError(f"no such directory: {path}. Relative paths are resolved from the settings file's directory")
    return path


def _validate_file_exists(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"no such file: {path}. Relative paths are resolved from the settings file's directory")
    return path


def ensure_list(value: object) -> object:
    """Return `value` if it is a list or a tuple, else `[value]`."""
    return value if isinstance(value, list | tuple) else [value]


ResolvedPath = Annotated[Path, AfterValidator(_resolve_settings_path)]
ExistingDirectory = Annotated[ResolvedPath, AfterValidator(_validate_directory_exists)]
ExistingFile = Annotated[ResolvedPath, AfterValidator(_validate_file_exists)]
UnitFraction = Annotated[float, Field(ge=0, le=1)]


class StrictSettingsBase(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, raw_section: object) -> object:
        for key in raw_section if isinstance(raw_section, dict) else ():
            if key not in cls.model_fields:
                close_matches = difflib.get_close_matches(str(key), cls.model_fields, n=1)
                suggestion = (
                    f"Did you mean {close_matches[0]!r}?"
                    if close_matches
                    else f"Use one of: {', '.join(cls.model_fields)}"
                )
                raise ValueError(f"unknown key {key!r}. {suggestion}")
        return raw_section
