"""The owner of the objects that live as long as a run: the decoder pool, the reply cache and the loaded model."""

from contextlib import ExitStack, closing
from functools import cached_property
from typing import Self

from cuegate_assets.config.shared import DatasetIndependentSettings
from cuegate_assets.models.loaded_model_cache import LoadedModelCache
from cuegate_assets.models.reply_cache import ReplyCache
from cuegate_assets.video.decoder_pool import DecoderPool


class PipelineRunResources:
    """A context manager that creates each object at first use, and closes it on exit."""

    def __init__(self, settings: DatasetIndependentSettings, *, wait: bool = True) -> None:
        """Unless `wait` is set, `reply_cache` raises `LockBusyError` if another host has the cache open."""
        self._settings, self._wait, self._exit_stack = settings, wait, ExitStack()
        self.decoders = self._exit_stack.enter_context(
            closing(DecoderPool(settings.decoding, settings.cache_directory))
        )
        self.base_urls: dict[str, list[str]] = {}  # by role; replaces `base_url` in the settings for this run
        self.loaded_models = LoadedModelCache()
        self._exit_stack.callback(self.loaded_models.unload_model_unless_listed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    @cached_property
    def reply_cache(self) -> ReplyCache:
        return self._exit_stack.enter_context(closing(ReplyCache(self._settings.cache_directory, wait=self._wait)))
