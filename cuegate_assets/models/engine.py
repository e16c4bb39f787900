"""The request engine: resolves requests from the cache or a backend, within limits on concurrency and memory."""

import asyncio
import functools
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.common.progress import ProgressTracker
from cuegate_assets.config.models import ModelSettings
from cuegate_assets.models.backends.redaction import get_api_key, redact_api_key
from cuegate_assets.models.prompts import render_prompt
from cuegate_assets.models.replies import build_reply_schema, parse_reply
from cuegate_assets.models.reply_cache import ReplyCache
from cuegate_assets.models.request import (
    Choice,
    ChoiceWithProbabilities,
    Completion,
    Failure,
    FailureReason,
    ModelBackend,
    ModelBackendRequest,
    Prose,
    R,
    Request,
)
from cuegate_assets.models.request_stats import RequestStats
from cuegate_assets.models.role import Ask, Item, T
from cuegate_assets.models.weights import compute_weights_hash_or_revision
from cuegate_assets.video.decoder_pool import DecodeJob, DecoderPool
from cuegate_assets.video.frames import Clip, JpegFrames, sample_jpeg_frames
from cuegate_assets.video.probe import TransientDecodeError, UnreadableVideoError

SEEDS_PER_REQUEST = 3
MAX_BUFFERED_PIXELS = 4 * 10**9  # about 0.6 GB as JPEG
SHUTDOWN_GRACE_S = 4.0  # how long a failed or interrupted step waits for in-flight replies
PROSE_PENALTY = 1.5  # prevents repetition loops; in JSON it would penalize the keys that every entry repeats


class _SharedDecodedClipFrames:
    """The state that one item's requests share: its clip, and its frames, decoded at the first cache miss."""

    def __init__(self, index: int, clip: Clip | None) -> None:
        self.clip = clip
        self.identity = clip.identity if clip else None
        self.affinity = int(clip.content[:8], 16) if clip else index
        self.pixel_count = len(clip.times) * clip.max_pixels if clip else 0
        self.frames: asyncio.Future[JpegFrames | UnreadableVideoError] | None = None


@dataclass(frozen=True)
class _RenderedRequest:
    """A request with every value that determines its reply resolved."""

    text: str
    schema: dict[str, Any] | None
    max_tokens: int
    presence_penalty: float
    identity: tuple[object, ...]

    def compute_hash(self, attempt: int) -> str:
        """Return the hash from which the seed and the cache key of `attempt` derive. Cached replies depend on it."""
        return compute_digest(*self.identity, attempt)


@dataclass(frozen=True)
class RoleRequestDependencies:
    """The settings, prompts and statistics of the role that a `ModelRequestEngine` serves."""

    model: ModelSettings
    prompts: Mapping[str, str]  # by task
    cache_kinds: Mapping[str, str]  # by task
    speed_key: str
    weights_suffix: str  # for the weights that a server or the Hub reports
    start_backend: Callable[[], ModelBackend]
    stats: RequestStats


class ModelRequestEngine:
    """Executes the requests of one `Role.map` call.

    A reply's cache key is the hash of its request and attempt, plus a suffix for the model's weights. A failure's key
    is that of the first attempt, plus a hash of all the model's settings, so that a change to any setting causes a
    retry.
    """

    def __init__(
        self, config: RoleRequestDependencies, cache: ReplyCache, decoders: DecoderPool, progress: ProgressTracker
    ) -> None:
        self._config, self._cache, self._decoders, self._progress = config, cache, decoders, progress
        self._model, self._stats = config.model, config.stats
        self._reply_settings_hash = compute_digest(self._model.reply_affecting_settings)
        local_suffix = cache.resolve_weights_key_suffix(
            self._model.model, compute_weights_hash_or_revision(self._model, decoders)
        )
        self._reply_suffix = local_suffix + config.weights_suffix
        self._failure_suffix = f"{self._reply_suffix}-failed-{self._model.settings_hash}"
        self._backend: ModelBackend | None = None
        self._prepared_slots = asyncio.Semaphore(2 * self._model.concurrency)
        self._in_flight_slots = asyncio.Semaphore(self._model.concurrency)
        self._send_tasks: set[asyncio.Task[Any]] = set()
        self._pending_requests: dict[str, asyncio.Event] = {}
        self._failures: dict[str, Failure] = {}
        self._seen_hashes: set[str] = set()
        self._counted_keys: set[str] = set()
        self._is_closing = False
        self._cache_miss_count = self._token_count = 0
        self._first_sent_at = 0.0
        self._started_fraction = 1.0

    async def map_items_concurrently(
        self, work: Callable[[Ask, Item], Awaitable[T]], items: Sequence[Item], clip: Callable[[Item], Clip] | None
    ) -> list[T]:
        """Run `work` on `items` concurrently and return the results in order. See `Role.map`."""
        results: dict[int, T] = {}
        slot_released, buffered_pixels, running_count = asyncio.Event(), 0, 0

        async def process_item(index: int, item: Item, context: _SharedDecodedClipFrames) -> None:
            nonlocal buffered_pixels, running_count
            results[index] = await work(functools.partial(self._get_cached_or_new_reply, context), item)
            buffered_pixels -= context.pixel_count
            running_count -= 1
            slot_released.set()

        try:
            async with asyncio.TaskGroup() as task_group:
                for index, item in enumerate(items):
                    # Twice the request concurrency, so that decoding runs ahead of the server.
                    while running_count >= 2 * self._model.concurrency or buffered_pixels > MAX_BUFFERED_PIXELS:
                        slot_released.clear()
                        await slot_released.wait()
                    context = _SharedDecodedClipFrames(index, clip(item) if clip else None)
                    buffered_pixels += context.pixel_count
                    running_count += 1
                    self._started_fraction = (index + 1) / len(items)
                    task_group.create_task(process_item(index, item, context))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__
        finally:
            await self._shutdown_backend()
        self._stats.validate_failure_rates(self._cache)
        return [results[index] for index in range(len(items))]

    async def _shutdown_backend(self) -> None:
        """Wait `SHUTDOWN_GRACE_S` for in-flight replies to be cached, cancel the rest and close the backend."""
        self._is_closing = True
        if self._send_tasks:
            await asyncio.wait(self._send_tasks, timeout=SHUTDOWN_GRACE_S)
        for task in self._send_tasks:
            task.cancel()
        await asyncio.gather(*self._send_tasks, return_exceptions=True)
        if self._backend:
            elapsed_s = time.monotonic() - self._first_sent_at
            try:
                self._stats.duration_s += elapsed_s
                if self._token_count:
                    self._cache.record_throughput(
                        self._config.speed_key, self._token_count, elapsed_s - self._backend.startup_duration_s
                    )
            finally:
                await self._backend.close()

    def _render_request(self, context: _SharedDecodedClipFrames, request: Request[Any]) -> _RenderedRequest:
        text = render_prompt(self._config.prompts[request.task], request.fields)
        schema, schema_identity = build_reply_schema(request.reply, request.choices)  # type: ignore[arg-type]
        max_tokens = self._model.get_max_output_tokens(request.max_tokens)
        penalty = PROSE_PENALTY if request.reply is Prose else 0.0
        identity = (
            self._reply_settings_hash,
            text,
            context.identity,
            schema_identity,
            max_tokens,
            penalty,
            request.sample,
        )
        return _RenderedRequest(text, schema, max_tokens, penalty, identity)

    async def _get_cached_or_new_reply(self, context: _SharedDecodedClipFrames, request: Request[R]) -> R | Failure:
        async with self._prepared_slots:
            rendered = self._render_request(context, request)
            first_hash, usage = rendered.compute_hash(0), self._stats.usage[request.task]
            if first_hash not in self._seen_hashes:
                self._seen_hashes.add(first_hash)
                usage["distinct"] += 1
            while duplicate_finished := self._pending_requests.get(first_hash):
                await duplicate_finished.wait()
            if cached := self._get_cached_reply_or_failure(rendered, first_hash, request):
                usage["cache_hits"] += 1
                key, reply = cached
            else:
                key, reply = await self._request_with_reseeding(context, rendered, first_hash, request)
        self._record_and_validate_reply_stats(request, hash((rendered.text, str(context.identity))), key, reply)
        return reply

    def _get_cached_reply_or_failure(
        self, rendered: _RenderedRequest, first_hash: str, request: Request[R]
    ) -> tuple[str, R | Failure] | None:
        """Return the key and reply of the first usable cached attempt, else of a recorded failure, else None."""
        for attempt in range(SEEDS_PER_REQUEST):
            key = (rendered.compute_hash(attempt) if attempt else first_hash) + self._reply_suffix
            if completion := self._cache.get_completion(key):
                reply = parse_reply(completion, request)
                if not isinstance(reply, Failure):
                    self._record_distinct_token_usage(request, key, completion)
                    return key, reply
        key = first_hash + self._failure_suffix
        failure = self._failures.get(key) or self._cache.get_failure(key)
        if not failure:
            return None
        # A failure that 0.4.0 cached may contain the key in an escaped form.
        return key, replace(failure, detail=redact_api_key(failure.detail, get_api_key(self._model)))

    async def _request_with_reseeding(
        self, context: _SharedDecodedClipFrames, rendered: _RenderedRequest, first_hash: str, request: Request[R]
    ) -> tuple[str, R | Failure]:
        """Request a new reply and return its cache key with it. Retry a malformed reply with other seeds."""
        self._pending_requests[first_hash] = asyncio.Event()
        self._cache_miss_count += 1
        self._progress.total = round(self._cache_miss_count / self._started_fraction)
        try:
            for attempt in range(SEEDS_PER_REQUEST):
                attempt_hash = rendered.compute_hash(attempt) if attempt else first_hash
                reply = await self._decode_frames_and_send_request(context, rendered, attempt_hash, request)
                if not isinstance(reply, Failure):
                    return attempt_hash + self._reply_suffix, reply
                failure = reply
                if failure.reason is not FailureReason.MALFORMED_REPLY:
                    break
            self._failures[first_hash + self._failure_suffix] = failure
            return first_hash + self._failure_suffix, failure
        finally:
            self._progress.done += 1
            self._pending_requests.pop(first_hash).set()

    async def _decode_frames_and_send_request(
        self, context: _SharedDecodedClipFrames, rendered: _RenderedRequest, attempt_hash: str, request: Request[R]
    ) -> R | Failure:
        if context.clip and not context.frames:
            self._stats.usage[request.task]["decodes"] += 1
            job = DecodeJob(context.clip.path, context.clip.content, (context.clip,))
            context.frames = asyncio.wrap_future(self._decoders.submit_job(sample_jpeg_frames, job))
        frames = await context.frames if context.frames else None
        if isinstance(frames, UnreadableVideoError):
            return Failure(FailureReason.UNREADABLE, str(frames), is_transient=isinstance(frames, TransientDecodeError))
        seed = int(attempt_hash[:7], 16)
        call = ModelBackendRequest(
            rendered.text,
            rendered.schema,
            rendered.max_tokens,
            rendered.presence_penalty,
            seed,
            context.affinity,
            frames,
            request.choices if request.reply is ChoiceWithProbabilities else (),
        )
        async with self._in_flight_slots:
            if self._is_closing:  # `asyncio.gather` leaves the siblings of a request that raised running
                raise asyncio.CancelledError
            # A separate task, which outlives a failed or interrupted step by up to `SHUTDOWN_GRACE_S`.
            send_task = asyncio.create_task(
                self._send_call_and_cache_reply(call, attempt_hash + self._reply_suffix, request)
            )
            self._send_tasks.add(send_task)
            send_task.add_done_callback(self._discard_send_task)
            await asyncio.wait([send_task])  # unlike awaiting the task, this does not cancel it
            return send_task.result()

    def _discard_send_task(self, task: asyncio.Task[Any]) -> None:
        """Retrieve the exception of `task`, or asyncio logs a traceback for each task whose caller was cancelled."""
        self._send_tasks.discard(task)
        if not task.cancelled():
            task.exception()

    async def _send_call_and_cache_reply(self, call: ModelBackendRequest, key: str, request: Request[R]) -> R | Failure:
        """Send `call`, and cache its completion under `key` if it parses to a usable reply."""
        if not self._backend:
            self._backend, self._first_sent_at = self._config.start_backend(), time.monotonic()
        completion, usage = await self._backend.request_completion(call), self._stats.usage[request.task]
        usage["requests"] += 1
        if isinstance(completion, Failure):
            return completion
        usage["prompt_tokens"] += completion.prompt_tokens
        usage["output_tokens"] += completion.output_tokens
        self._token_count += completion.prompt_tokens + completion.output_tokens
        reply = parse_reply(completion, request)
        if not isinstance(reply, Failure):
            self._record_distinct_token_usage(request, key, completion)
            self._cache.store_completion(key, self._config.cache_kinds[request.task], completion)
        return reply

    def _record_distinct_token_usage(self, request: Request[R], key: str, completion: Completion) -> None:
        """Add the tokens of `completion` to the distinct totals once per `key`, whether it is new or cached."""
        if key not in self._counted_keys:
            self._counted_keys.add(key)
            usage = self._stats.usage[request.task]
            usage["distinct_prompt_tokens"] += completion.prompt_tokens
            usage["distinct_output_tokens"] += completion.output_tokens

    def _record_and_validate_reply_stats(
        self, request: Request[R], prompt_hash: int, key: str, reply: R | Failure
    ) -> None:
        """Record `reply` in the request statistics, and raise if they show that the model is unusable."""
        if not isinstance(reply, Failure):
            objection = reply.answer if isinstance(reply, Choice) and reply.answer in request.objections else None
            self._stats.record_reply(request.task, prompt_hash, key, objection)
        elif (
            reply.reason is not FailureReason.UNREADABLE or reply.is_transient
        ):  # a corrupt file is not a model failure
            self._stats.record_failure(request.task, prompt_hash, key, reply)
        self._stats.raise_if_model_unusable(request.task, self._cache)
