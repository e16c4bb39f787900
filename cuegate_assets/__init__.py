"""CueGate builds training data for video-language models. This module exports its public Python API.

Each name is imported lazily, since every decoder process and `cuegate --help` import this package.
"""

import importlib
from typing import Any

_MODULE_BY_NAME = {
    "load_settings": "settings",
    "run": "orchestration.runner",
    "build_definitions": "orchestration.factory",
    "ModelResource": "orchestration.resources",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
