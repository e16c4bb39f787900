"""An executor on a Dask cluster, for which a lost task is a transient error of one video."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future, InvalidStateError
from contextlib import suppress
from typing import Any

from distributed import Client, KilledWorker

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.common.urls import redact_url_credentials_in_text
from cuegate_assets.video.probe import TransientDecodeError


class DaskExecutor(Executor):
    """Submits tasks to the scheduler at `address`. Raises `CueGateError` if that is unreachable."""

    def __init__(self, address: str) -> None:
        self._unreachable_message = (
            f"decoding.dask_scheduler={redact_url_credentials_in_text(address)!r} is unreachable. "
            "Start the scheduler, or unset it to decode locally."
        )
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
        except OSError:
            raise CueGateError(self._unreachable_message) from None
        self._executor = self._client.get_executor(pure=False)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Start the task. Its result is a `TransientDecodeError` if its workers die or the cluster cancels it."""
        if self._client.status != "running":
            raise CueGateError(self._unreachable_message)
        task = self._executor.submit(function, *args, **kwargs)
        future: Future[Any] = Future()
        future.add_done_callback(lambda _: task.cancel())  # no effect on a finished task
        task.add_done_callback(lambda _: _forward_dask_result_to_future(task, future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Close the connection, which cancels every unfinished task."""
        self._client.close()


def _forward_dask_result_to_future(task: Future[Any], future: Future[Any]) -> None:
    with suppress(InvalidStateError):  # the caller has cancelled `future`
        try:
            result = task.result()
        except KilledWorker:
            future.set_result(TransientDecodeError("the Dask worker died"))
        except CancelledError:
            future.set_result(TransientDecodeError("the Dask task was cancelled"))
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(result)
