"""The cache that holds a loaded model between the steps of a run, since a large model takes minutes to start."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple


class _LoadedModel(NamedTuple):
    identity: str | None
    handle: Any
    unload: Callable[[], object]


class LoadedModelCache:
    """Holds at most one model, since two might not fit on the same GPUs."""

    def __init__(self) -> None:
        self._model: _LoadedModel | None = None

    def unload_model_unless_listed(self, identities: Collection[str | None] = ()) -> None:
        """Unload the cached model, unless its identity is in `identities`."""
        if self._model and self._model.identity not in identities:
            model, self._model = self._model, None
            model.unload()

    def pop_model_handle(self, identity: str | None) -> Any:
        """Remove and return the handle of the model with `identity`, or None. Any other model is unloaded."""
        self.unload_model_unless_listed([identity])
        model, self._model = self._model, None
        return model.handle if model else None

    def store_model_for_reuse(self, identity: str | None, handle: Any, unload: Callable[[], object]) -> None:
        """Cache `handle` for a later step. `unload` is called when it is evicted."""
        self.unload_model_unless_listed()
        self._model = _LoadedModel(identity, handle, unload)
