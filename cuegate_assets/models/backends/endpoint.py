"""The `endpoint` backend: OpenAI-style servers over HTTP, with retries, rate limiting and failover."""

import asyncio
import json
import math
import random
from collections.abc import Awaitable, Callable

from cuegate_assets.common.errors import CueGateError, UsageError
from cuegate_assets.common.progress import log_info
from cuegate_assets.config.models import ModelSettings
from cuegate_assets.models.backends.request_body import build_chat_request_body
from cuegate_assets.models.backends.responses import HttpClientError, RetryableRequestError
from cuegate_assets.models.backends.throttle import AdaptiveThrottle
from cuegate_assets.models.backends.transport import HttpTransport, ServerReplica
from cuegate_assets.models.request import Completion, Failure, FailureReason, ModelBackendRequest

FIRST_BACKOFF_S, MAX_BACKOFF_S = 0.25, 30.0
_COOLDOWN_S = 5.0  # how long a replica that refused a connection is skipped
_THROTTLE_POLL_S = 0.25
_RETRY_LOG_INTERVAL_S = 10.0
_MAX_ATTEMPTS_AT_NEW_ADDRESS = 3
_BAD_REQUEST_STATUSES = (400, 413, 422, 429)  # a 429 is permanent only for a request that exceeds the whole limit
_PING_CALL = ModelBackendRequest("Say OK.", None, max_tokens=16, presence_penalty=0, seed=0, affinity=0)


class ServerUnavailableError(CueGateError):
    """No request to the server succeeds."""


class EndpointBackend:
    """A backend that distributes calls over the replicas of an OpenAI-style server."""

    def __init__(
        self,
        role: str,
        model: ModelSettings,
        replicas: list[ServerReplica],
        ensure_ready: Callable[[], Awaitable[None]] | None = None,
        verify_root: Callable[[str, str], None] | None = None,
    ) -> None:
        """`ensure_ready` is awaited before each attempt, so that the server's owner can restart it.

        `verify_root(url, root)` raises if a replica that has just (re)connected serves unexpected weights.
        """
        self._role, self._model, self._ensure_ready, self._verify_root = role, model, ensure_ready, verify_root
        self.startup_duration_s = 0.0
        self._get_time = asyncio.get_running_loop().time
        self._transport = HttpTransport(model)
        self._throttles = {replica: AdaptiveThrottle() for replica in replicas}
        self._cooldown_until = dict.fromkeys(replicas, -math.inf)
        self._root_lookups: dict[ServerReplica, asyncio.Task[str]] = {}
        self._dispatch_lock = asyncio.Lock()  # serves throttled requests in order of arrival
        self._in_flight_count = 0
        self._unavailable_error: ServerUnavailableError | None = None
        self._has_responded = ensure_ready is not None  # an owner guarantees the address
        self._retry_count, self._retry_logged_at = 0, -math.inf
        self._server_label = f"The {role}'s server at {', '.join(dict.fromkeys(replica.url for replica in replicas))}"

    async def close(self) -> None:
        for lookup in self._root_lookups.values():
            lookup.cancel()
        await self._transport.close()

    async def request_completion(
        self, call: ModelBackendRequest, max_error_retries: float = math.inf
    ) -> Completion | Failure:
        """Return the completion, or a failure specific to `call`. Raise if no call could succeed.

        `max_error_retries` lowers the model's `retries` for errors other than a rate limit or an overload.
        """
        result = await self._send_with_retries(call, max_error_retries)
        if isinstance(result, Completion | Failure):
            return result
        if isinstance(result, HttpClientError):
            # Some gateways give a 403 for one input that they flagged.
            is_specific = result.status in _BAD_REQUEST_STATUSES or (result.status == 403 and await self._ping_server())
            if is_specific and not result.is_out_of_credit:
                return Failure(FailureReason.REQUEST_FAILED, str(result))
            raise await self._build_usage_error(result)
        if not result.is_unreachable and await self._ping_server():
            return Failure(FailureReason.REQUEST_FAILED, result.detail, is_transient=True)
        raise self._mark_unavailable(result)

    def _mark_unavailable(self, error: RetryableRequestError) -> ServerUnavailableError:
        """Return the error that this call and all queued calls end with."""
        state = "rejects every request" if error.is_busy else "is not answering"
        self._unavailable_error = ServerUnavailableError(
            f"{self._server_label} {state} ({error.detail}). Fix that or base_url, then run again: replies are cached."
        )
        return self._unavailable_error

    async def _ping_server(self) -> bool:
        return isinstance(await self._send_with_retries(_PING_CALL, max_error_retries=1), Completion)

    async def _ping_unthrottled(self) -> bool:
        body = json.dumps(build_chat_request_body(self._model, _PING_CALL)).encode()
        return isinstance(await self._transport.post_chat(self._get_candidate_replicas()[0], body, ()), Completion)

    async def _build_usage_error(self, error: HttpClientError) -> UsageError:
        if error.is_out_of_credit:
            advice = f"requires payment ({error}). Add credit to the account, then run again"
        elif error.status in (401, 403):
            advice = f"refused the key ({error}). Put a valid one in ${self._model.api_key_env}"
        else:
            advice = f"does not serve {self._model.model} ({error}). Check base_url and model"
            if served_models := list(await self._transport.fetch_served_model_paths(self._get_candidate_replicas()[0])):
                advice += f". It lists {', '.join(served_models[:10])}"
        return UsageError(f"{self._server_label} {advice}.")

    async def _send_with_retries(
        self, call: ModelBackendRequest, max_error_retries: float
    ) -> Completion | Failure | HttpClientError | RetryableRequestError:
        """Send `call` until it gets a final response. A rejection that a shared pause covers uses no retry."""
        body = json.dumps(build_chat_request_body(self._model, call)).encode()
        attempt, failover_count = 0, 0
        while True:
            if self._ensure_ready:
                await self._ensure_ready()
            result, is_paused = await self._send_throttled_attempt(call, body, call.affinity + attempt)
            if not isinstance(result, RetryableRequestError):
                return result
            if is_paused:
                if self._is_server_rejecting_all_requests():
                    # A call that also failed before the pauses began may be the cause itself.
                    if attempt and await self._ping_unthrottled():
                        return Failure(FailureReason.REQUEST_FAILED, result.detail, is_transient=True)
                    raise self._mark_unavailable(result)
                self._log_retry(result)
                continue
            if result.is_unreachable and failover_count + 1 < len(self._throttles) and self._get_reachable_replicas():
                failover_count += 1
                continue
            is_wrong_address = result.is_unreachable and not self._has_responded
            retries = self._model.retries if result.is_busy else min(self._model.retries, max_error_retries)
            if attempt >= retries or (is_wrong_address and attempt + 1 >= _MAX_ATTEMPTS_AT_NEW_ADDRESS):
                return result
            if not is_wrong_address:
                self._log_retry(result)
            backoff_s = min(FIRST_BACKOFF_S * 2**attempt, MAX_BACKOFF_S) * random.uniform(0.5, 1)
            await asyncio.sleep(max(backoff_s, result.retry_after_s))
            attempt += 1

    async def _send_throttled_attempt(
        self, call: ModelBackendRequest, body: bytes, affinity: int
    ) -> tuple[Completion | HttpClientError | RetryableRequestError, bool]:
        """Return one attempt's result, and whether it is a rejection that a shared pause covers."""
        replica = await self._wait_for_replica(affinity)
        throttle = self._throttles[replica]
        sent_request = throttle.record_send(self._get_time())
        self._in_flight_count += 1
        try:
            result = await self._transport.post_chat(replica, body, call.scored_choices)
        finally:
            self._in_flight_count -= 1
        if not isinstance(result, RetryableRequestError):
            self._has_responded = True
            throttle.reset_consecutive_pauses()
            await self._verify_replica_weights(replica)
            return result, False
        if result.is_unreachable:
            self._cooldown_until[replica] = self._get_time() + _COOLDOWN_S
        if result.may_be_restart:
            self._root_lookups.pop(replica, None)
        is_paused = result.is_busy and throttle.record_rejection(sent_request, result.retry_after_s, self._get_time())
        return result, is_paused

    async def _wait_for_replica(self, affinity: int) -> ServerReplica:
        """Wait until a replica's throttle admits a request. `affinity` selects among those that do."""
        async with self._dispatch_lock:
            while not self._unavailable_error:
                now = self._get_time()
                delays = {
                    replica: self._throttles[replica].get_delay(now) for replica in self._get_candidate_replicas()
                }
                if available := [replica for replica, delay_s in delays.items() if not delay_s]:
                    return available[affinity % len(available)]
                await asyncio.sleep(min(*delays.values(), _THROTTLE_POLL_S))
            raise self._unavailable_error

    def _get_reachable_replicas(self) -> list[ServerReplica]:
        now = self._get_time()
        return [replica for replica, until in self._cooldown_until.items() if until <= now]

    def _get_candidate_replicas(self) -> list[ServerReplica]:
        return self._get_reachable_replicas() or list(self._throttles)

    def _is_server_rejecting_all_requests(self) -> bool:
        pause_count = min(self._throttles[replica].consecutive_pauses for replica in self._get_candidate_replicas())
        return pause_count > self._model.retries and not self._in_flight_count

    async def _verify_replica_weights(self, replica: ServerReplica) -> None:
        if self._verify_root:
            if replica not in self._root_lookups:
                self._root_lookups[replica] = asyncio.create_task(self._transport.fetch_model_weights_path(replica))
            if root := await asyncio.shield(self._root_lookups[replica]):
                self._verify_root(replica.url, root)

    def _log_retry(self, error: RetryableRequestError) -> None:
        self._retry_count += 1
        if self._get_time() - self._retry_logged_at >= _RETRY_LOG_INTERVAL_S:
            self._retry_logged_at = self._get_time()
            log_info(f"Retrying a request of the {self._role} ({error.detail}). Retries so far: {self._retry_count:,}")
