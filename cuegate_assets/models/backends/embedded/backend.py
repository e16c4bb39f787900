"""Groups queued calls into batches, which one worker thread processes sequentially."""

import asyncio
import ctypes
import gc
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from cuegate_assets.common.errors import UsageError
from cuegate_assets.config.models import ModelSettings
from cuegate_assets.models.loaded_model_cache import LoadedModelCache
from cuegate_assets.models.request import Completion, ModelBackendRequest
from cuegate_assets.models.weights import report_model_startup

if TYPE_CHECKING:
    from cuegate_assets.models.backends.embedded.generation import TransformersModel

_MAX_BATCH_SIZE = 24
_BATCH_WINDOW_S = 0.2


class _EmbeddedModelHandle:
    """A handle to an in-memory model, which can outlive a step."""

    def __init__(self) -> None:
        self.model: TransformersModel | None = None
        self.closed = threading.Event()

    def unload_model(self) -> None:
        self.model = None
        _release_freed_memory()


class EmbeddedBackend:
    def __init__(self, role: str, settings: ModelSettings, loaded_models: LoadedModelCache) -> None:
        self._role, self._settings, self._loaded_models = role, settings, loaded_models
        self._call_queue: asyncio.Queue[tuple[ModelBackendRequest, asyncio.Future[Completion]]] = asyncio.Queue()
        self._executor, self.startup_duration_s = ThreadPoolExecutor(1), 0.0
        self._handle: _EmbeddedModelHandle = (
            loaded_models.pop_model_handle(settings.load_settings_hash) or _EmbeddedModelHandle()
        )
        self._batch_task = asyncio.create_task(self._process_batches())

    async def request_completion(self, call: ModelBackendRequest) -> Completion:
        reply_future: asyncio.Future[Completion] = asyncio.get_running_loop().create_future()
        self._call_queue.put_nowait((call, reply_future))
        futures: list[asyncio.Future[Any]] = [reply_future, self._batch_task]
        await asyncio.wait(futures, return_when=asyncio.FIRST_COMPLETED)
        if not reply_future.done():
            self._batch_task.result()  # re-raises the exception that ended the batch loop
        return reply_future.result()

    async def close(self) -> None:
        self._handle.closed.set()
        self._batch_task.cancel()
        await asyncio.gather(self._batch_task, return_exceptions=True)
        await asyncio.to_thread(self._executor.shutdown)
        del self._batch_task  # its traceback references the model
        self._handle.closed.clear()
        self._loaded_models.store_model_for_reuse(
            self._settings.load_settings_hash, self._handle, self._handle.unload_model
        )

    async def _process_batches(self) -> None:
        loop = asyncio.get_running_loop()
        if model := self._handle.model:
            model.apply_settings_and_reset_cache(self._settings)
        else:
            started_at = loop.time()
            async with report_model_startup(self._settings, f"Loading {self._settings.model} for the {self._role}"):
                model = self._handle.model = await loop.run_in_executor(self._executor, self._load_model)
            self.startup_duration_s = loop.time() - started_at

        def create_completion_callback(reply_future: asyncio.Future[Completion]) -> Callable[[Completion], object]:
            return lambda completion: loop.call_soon_threadsafe(reply_future.set_result, completion)

        while True:
            batch = [await self._call_queue.get()]
            await asyncio.sleep(_BATCH_WINDOW_S)
            while len(batch) < _MAX_BATCH_SIZE and not self._call_queue.empty():
                batch.append(self._call_queue.get_nowait())
            await loop.run_in_executor(
                self._executor,
                model.generate_completions,
                [(call, create_completion_callback(reply_future)) for call, reply_future in batch],
            )

    def _load_model(self) -> "TransformersModel":
        try:
            from cuegate_assets.models.backends.embedded.generation import TransformersModel
        except ImportError as error:
            raise UsageError(
                f"backend 'embedded' needs {error.name} to load {self._settings.model}. Install cuegate[cpu]."
            ) from None
        return TransformersModel(self._settings, self._handle.closed)


def _release_freed_memory() -> None:
    """Return freed memory to the OS. glibc would retain it, and the next model's thread could not reuse it."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
