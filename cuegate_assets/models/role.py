"""The interface through which a stage sends requests.

Stages import only this module and `request`, so that a change to the engine or to a backend makes no table stale.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol, TypeVar

from cuegate_assets.config.models import ModelSettings
from cuegate_assets.models.request import Failure, R, Request
from cuegate_assets.video.frames import Clip

Item = TypeVar("Item")
T = TypeVar("T")


class Ask(Protocol):
    """A callable that sends one request about the current item, and returns its reply or its failure."""

    def __call__(self, request: Request[R], /) -> Awaitable[R | Failure]: ...


class Role(Protocol):
    """A model in one role, such as the judge."""

    @property
    def model(self) -> ModelSettings: ...

    def map(
        self,
        work: Callable[[Ask, Item], Awaitable[T]],
        items: Sequence[Item],
        clip: Callable[[Item], Clip] | None = None,
    ) -> list[T]:
        """Run `work` on all `items` concurrently, within the model's limits, and return the results in order.

        Each request about an item shows `clip(item)`, which is decoded once. Decoding and the model start only at a
        cache miss.
        """
