"""The lifecycle of a vLLM server: GPU locking, startup, restart after a crash, and shutdown."""

import asyncio
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import aiohttp

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.common.locks import acquire_lock_async
from cuegate_assets.models.backends.endpoint import EndpointBackend
from cuegate_assets.models.backends.transport import ServerReplica
from cuegate_assets.models.backends.vllm import supervisor
from cuegate_assets.models.backends.vllm.launch import START_TIMEOUT_S, VllmLaunchPlan
from cuegate_assets.models.loaded_model_cache import LoadedModelCache
from cuegate_assets.models.request import Completion, Failure, ModelBackendRequest
from cuegate_assets.models.weights import report_model_startup

_LOCK_DIRECTORY = Path("/tmp")  # shared by all users and jobs of a machine, regardless of TMPDIR
_MAX_STARTS_WITHOUT_REPLY = 3
_HEALTH_INTERVAL_S = 5
_LOG_TAIL_LINES = 30


class _VllmProcess:
    """A server process, its port and its GPU locks. It is bound to no event loop, so it can outlive a step."""

    def __init__(self, log_path: Path) -> None:
        self.log_path, self.exit_stack = log_path, ExitStack()
        self.gpu_locks: list[int] = []
        with socket.create_server(("127.0.0.1", 0)) as probe_socket:
            self.port = probe_socket.getsockname()[1]
        self.popen: subprocess.Popen[bytes] | None = None

    def stop_process(self) -> None:
        if self.popen:
            self.popen.communicate()  # closes the pipe that the supervisor watches, and waits
            self.popen = None

    def stop_and_free_gpus(self) -> None:
        with self.exit_stack:
            self.stop_process()


class VllmServer:
    """A backend that starts vLLM at its first call, unless an earlier step left the same model running."""

    def __init__(self, role: str, launch: VllmLaunchPlan, log_directory: Path, loaded_models: LoadedModelCache) -> None:
        self._role, self._launch, self._loaded_models = role, launch, loaded_models
        self._process: _VllmProcess = loaded_models.pop_model_handle(launch.model.load_settings_hash) or _VllmProcess(
            log_directory / f"{role}.log"
        )
        self._log_path, self._port = self._process.log_path, self._process.port
        self._startup_lock = asyncio.Lock()
        self._health_checked_at = self.startup_duration_s = 0.0
        self._starts_without_reply = 0
        self._is_starting = False
        self._fatal_error: CueGateError | None = None
        self.url, replica_count = f"http://127.0.0.1:{self._port}/v1", launch.placement.replicas
        replicas = (
            [ServerReplica(self.url, rank) for rank in range(replica_count)]
            if replica_count > 1
            else [ServerReplica(self.url)]
        )
        self._endpoint = EndpointBackend(role, launch.model, replicas, self._ensure_running)

    async def request_completion(self, call: ModelBackendRequest) -> Completion | Failure:
        result = await self._endpoint.request_completion(call)
        self._starts_without_reply = 0
        return result

    async def close(self) -> None:
        process = self._process
        if self._fatal_error or self._is_starting:
            await asyncio.to_thread(process.stop_and_free_gpus)
        else:
            await asyncio.to_thread(
                self._loaded_models.store_model_for_reuse,
                self._launch.model.load_settings_hash,
                process,
                process.stop_and_free_gpus,
            )
        await self._endpoint.close()

    async def _ensure_running(self) -> None:
        async with self._startup_lock:
            if self._fatal_error:
                raise self._fatal_error
            if await self._is_server_running():
                return
            if self._starts_without_reply >= _MAX_STARTS_WITHOUT_REPLY:
                raise self._record_fatal_error_with_log_tail("keeps crashing")
            self._starts_without_reply += 1
            self._is_starting, started_at = True, time.monotonic()
            await asyncio.to_thread(self._process.stop_process)
            await self._acquire_gpu_locks()
            await self._start_server()
            self._is_starting = False
            self.startup_duration_s += time.monotonic() - started_at

    async def _is_server_running(self) -> bool:
        if not self._process.popen or self._process.popen.poll() is not None:
            return False
        if time.monotonic() < self._health_checked_at + _HEALTH_INTERVAL_S:
            return True
        self._health_checked_at = time.monotonic()
        return await self._fetch_health_status() != 503  # 503: the server is up, but its engine crashed

    async def _acquire_gpu_locks(self) -> None:
        # A global lock order prevents deadlock between runs that need the same GPUs.
        gpus = sorted(self._launch.placement.gpus, key=lambda gpu: gpu.uuid)
        for gpu in gpus[len(self._process.gpu_locks) :]:
            lock = await acquire_lock_async(
                self._process.exit_stack, _LOCK_DIRECTORY / f"cuegate-{gpu.uuid}.lock", f"GPU {gpu.index}"
            )
            self._process.gpu_locks.append(lock)

    async def _start_server(self) -> None:
        launch = self._launch
        self._log_path.parent.mkdir(parents=True, exist_ok=True)
        with self._log_path.open("ab") as log_file:
            process = self._process.popen = subprocess.Popen(
                [sys.executable, "-P", supervisor.__file__, *launch.program, *launch.build_arguments(self._port)],
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=log_file,
                env=launch.build_environment(),
                pass_fds=self._process.gpu_locks,
                start_new_session=True,
            )
        deadline = time.monotonic() + START_TIMEOUT_S
        message = f"Starting {launch.model.model} for the {self._role}: {launch.placement}. Log: {self._log_path}"
        async with report_model_startup(launch.model, message):
            while await self._fetch_health_status() != 200:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise self._record_fatal_error_with_log_tail("did not start")
                await asyncio.sleep(0.25)
        self._health_checked_at = time.monotonic()

    async def _fetch_health_status(self) -> int | None:
        try:
            url, timeout = f"http://127.0.0.1:{self._port}/health", aiohttp.ClientTimeout(total=10)
            async with aiohttp.request("GET", url, timeout=timeout) as response:
                return response.status
        except (aiohttp.ClientError, TimeoutError):
            return None

    def _record_fatal_error_with_log_tail(self, problem: str) -> CueGateError:
        """Return the error that this call and all later calls raise. It quotes the end of the log."""
        log_tail = "\n".join(self._log_path.read_text(errors="replace").splitlines()[-_LOG_TAIL_LINES:])
        self._fatal_error = CueGateError(
            f"vLLM {problem} for the {self._role}. The end of {self._log_path}:\n{log_tail}"
        )
        return self._fatal_error
