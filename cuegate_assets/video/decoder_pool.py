"""The pool that runs per-video jobs on local processes or on Dask, and caches their results across runs."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from cuegate_assets.common.cache import KeyValueCache
from cuegate_assets.common.code_version import compute_code_version
from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.files import FileStat, get_file_stat
from cuegate_assets.common.hashing import compute_digest, compute_file_digest
from cuegate_assets.common.progress import track_progress
from cuegate_assets.common.urls import redact_url_credentials_in_text
from cuegate_assets.config.video import VideoDecodingSettings
from cuegate_assets.video.isolation import run_decoder_if_file_unchanged
from cuegate_assets.video.probe import TransientDecodeError, UnreadableVideoError, read_video_header

T = TypeVar("T")
_CPU_COUNT = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_MAX_QUEUED_JOBS, _HASH_BATCH_SIZE = 1024, 64


class DecodeJob(NamedTuple):
    """The arguments of one function call, and the video file that the call reads."""

    path: Path
    content_hash: str  # the expected hash of the file
    args: tuple[Any, ...] = ()


class DecoderPool:
    """Hashes and decodes videos. Workers and the cache are opened on first use."""

    def __init__(self, settings: VideoDecodingSettings, cache_directory: Path) -> None:
        self._settings, self.cache_directory = settings, cache_directory
        self._exit_stack = ExitStack()
        self.transient_error_count = 0

    def close(self) -> None:
        """Cancel the queued jobs and stop the workers. A later call starts new ones."""
        self._exit_stack.close()
        for name in ("_cache", "_executor"):
            vars(self).pop(name, None)

    @cached_property
    def _cache(self) -> KeyValueCache:
        return self._exit_stack.enter_context(closing(KeyValueCache(self.cache_directory / "videos.sqlite")))

    @cached_property
    def _executor(self) -> Executor:
        if address := self._settings.dask_scheduler:
            try:
                from cuegate_assets.video.cluster import DaskExecutor
            except ImportError:
                raise UsageError(
                    f"decoding.dask_scheduler={redact_url_credentials_in_text(address)!r} requires Dask. "
                    "Install cuegate[cluster]."
                ) from None
            executor: Executor = DaskExecutor(address)
        else:
            executor = ThreadPoolExecutor(self._settings.workers or _CPU_COUNT)
        self._exit_stack.callback(executor.shutdown, cancel_futures=True)
        return executor

    def submit_job(self, function: Callable[..., T], job: DecodeJob) -> Future[T | UnreadableVideoError]:
        """Start `function(*job.args)`. The result is a transient error if the file no longer has the job's hash."""
        file_stat = get_file_stat(job.path)
        if file_stat is None or self._get_content_hash(job.path, file_stat) != job.content_hash:
            failed_future: Future[T | UnreadableVideoError] = Future()
            failed_future.set_result(TransientDecodeError("the file was removed or modified after it was listed"))
            return failed_future
        return self._executor.submit(
            run_decoder_if_file_unchanged, self._settings.timeout_s, job.path, file_stat, function, *job.args
        )

    def _get_content_hash(self, path: Path, file_stat: FileStat) -> str | None:
        key = _get_hash_cache_key(path, file_stat)
        if (content_hash := self._cache.get_value(key)) is None:
            content_hash = _hash_file(str(path))
            self._cache.store_value(key, "content", content_hash)
        return str(content_hash) if content_hash else None

    def run_jobs_as_completed(
        self, label: str, function: Callable[..., T], jobs: Sequence[DecodeJob]
    ) -> Iterator[tuple[int, T | UnreadableVideoError]]:
        """Submit `jobs`, and yield the index and result of each in order of completion."""
        finished_jobs: SimpleQueue[tuple[int, Future[T | UnreadableVideoError]]] = SimpleQueue()
        pending_jobs = enumerate(jobs)

        def submit_next_jobs(count: int) -> None:
            for index, job in itertools.islice(pending_jobs, count):
                self.submit_job(function, job).add_done_callback(
                    lambda future, index=index: finished_jobs.put((index, future))  # type: ignore[misc]
                )

        submit_next_jobs(_MAX_QUEUED_JOBS)
        with track_progress(label, len(jobs), "videos") as progress:
            for _ in jobs:
                index, future = finished_jobs.get()
                submit_next_jobs(1)
                if isinstance(future.result(), TransientDecodeError):
                    self.transient_error_count += 1
                progress.done += 1
                yield index, future.result()

    def run_jobs_with_cache(
        self, label: str, function: Callable[..., T], jobs: Iterable[DecodeJob], version: str | None = None
    ) -> list[T | UnreadableVideoError]:
        """Return `function(job.path, *job.args)` for each of `jobs`, from the cache where possible.

        Results are cached under `version`, which defaults to the code version of `function`. They pass through JSON,
        so a tuple is returned as a list.
        """
        version = version or compute_code_version(function)
        keyed_jobs = [(_get_result_cache_key(version, job.content_hash, job.args), job) for job in jobs]
        missing = list({key: job for key, job in keyed_jobs if self._cache.get_value(key) is None}.items())
        uncached_jobs = [job._replace(args=(job.path, *job.args)) for _, job in missing]
        transient_errors = {}
        for index, result in self.run_jobs_as_completed(label, function, uncached_jobs):
            key = missing[index][0]
            if isinstance(result, TransientDecodeError):
                transient_errors[key] = result
            else:
                entry = {"unreadable": str(result)} if isinstance(result, UnreadableVideoError) else {"result": result}
                self._cache.store_value(key, function.__name__, entry)
        return [transient_errors.get(key) or self._read_cached_result(key) for key, _ in keyed_jobs]

    def has_cached_results(self, version: str, content_hashes: Iterable[str], args: tuple[Any, ...]) -> list[bool]:
        """Return for each content hash whether `run_jobs_with_cache` has a result for `version` and `args`."""
        return [
            self._cache.get_value(_get_result_cache_key(version, content_hash, args)) is not None
            for content_hash in content_hashes
        ]

    def _read_cached_result(self, key: str) -> Any:
        entry = self._cache.get_value(key)
        return entry["result"] if "result" in entry else UnreadableVideoError(entry["unreadable"])

    def read_video_headers(self, video_root: Path, names: Iterable[str]) -> dict[str, tuple[float, int, int]]:
        """Return the duration, width and height of each readable video in `names`, without hashing or decoding."""
        file_stats = {name: file_stat for name in names if (file_stat := get_file_stat(video_root / name))}
        keys = {
            name: compute_digest("header", _get_hash_cache_key(video_root / name, file_stat))
            for name, file_stat in file_stats.items()
        }
        headers_by_name = {name: self._cache.get_value(key) for name, key in keys.items()}
        missing = [name for name, entry in headers_by_name.items() if entry is None]

        def read_uncached_header(name: str) -> Any:
            return run_decoder_if_file_unchanged(
                self._settings.timeout_s, video_root / name, file_stats[name], read_video_header, video_root / name
            )

        with (
            ThreadPoolExecutor(min(8, _CPU_COUNT)) as thread_pool,
            track_progress("Measuring", len(missing), "videos") as progress,
        ):
            for name, result in zip(missing, thread_pool.map(read_uncached_header, missing), strict=True):
                progress.done += 1
                if not isinstance(result, UnreadableVideoError):
                    headers_by_name[name] = result
                    self._cache.store_value(keys[name], "header", result)
        return {name: tuple(entry) for name, entry in headers_by_name.items() if entry}

    def hash_files(self, directory: Path, names: Iterable[str], label: str = "videos") -> dict[str, str]:
        """Return the content hash of each readable file in `names`. A file is hashed again only if it changes."""
        keys = {
            name: _get_hash_cache_key(f"{directory}/{name}", file_stat)
            for name in names
            if (file_stat := get_file_stat(f"{directory}/{name}"))
        }
        hashes = {name: self._cache.get_value(key) for name, key in keys.items()}
        missing = [name for name, cached_hash in hashes.items() if cached_hash is None]
        batches = [missing[start : start + _HASH_BATCH_SIZE] for start in range(0, len(missing), _HASH_BATCH_SIZE)]
        with (
            ThreadPoolExecutor(min(8, _CPU_COUNT)) as thread_pool,
            track_progress(f"Hashing {label}", len(missing), "files") as progress,
        ):
            for batch in thread_pool.map(
                lambda batch: {name: _hash_file(f"{directory}/{name}") for name in batch}, batches
            ):
                hashes |= batch
                self._cache.store_values("content", {keys[name]: content_hash for name, content_hash in batch.items()})
                progress.done += len(batch)
        return {name: content_hash for name, content_hash in hashes.items() if content_hash}


def _get_hash_cache_key(path: Path | str, file_stat: FileStat) -> str:
    """Return the cache key for the content hash of `path` while it has `file_stat`."""
    return compute_digest(str(path), file_stat)


def _get_result_cache_key(version: str, content_hash: str, args: tuple[Any, ...]) -> str:
    return compute_digest(version, content_hash, args)


def _hash_file(path: str) -> str | None:
    try:
        return compute_file_digest(path)[:32] if os.path.isfile(path) else None
    except PermissionError:
        return None
