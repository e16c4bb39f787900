"""Per-step request statistics. An isolated failure drops one row; a high failure rate fails the step."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from cuegate_assets.common.errors import CueGateError
from cuegate_assets.common.text import quote_excerpt
from cuegate_assets.models.reply_cache import ReplyCache
from cuegate_assets.models.request import Failure, FailureReason

# After this many requests of a task, a failure fraction above this one fails the step immediately. A lower fraction is
# evaluated at the end, since rejections return first and the early requests may all belong to one video.
_EARLY_STOP_MIN_REQUESTS, _EARLY_STOP_FAILED_FRACTION = 500, 0.9
_MIN_OBJECTIONS = 3  # fewer objections may all be correct


@dataclass
class _TaskRequestStats:
    request_count: int = 0
    failures: dict[str, Failure] = field(default_factory=dict)  # by their key in the reply cache
    failure_count: int = 0  # includes repeats of a request, as `request_count` does
    objections: dict[str, str] = field(default_factory=dict)  # answers by cache key, until the first non-objection
    has_non_objection: bool = False
    requests_by_prompt: Counter[int] = field(default_factory=Counter)
    failures_by_prompt: Counter[int] = field(default_factory=Counter)
    failed_prompts: float = 0  # each distinct prompt adds the fraction of its requests that failed

    def count_request(self, prompt_hash: int, *, has_failed: bool) -> None:
        """Count one request, so that a prompt has a weight of 1 however often it is sampled or retried."""
        self.request_count += 1
        self.failed_prompts -= self._get_prompt_failure_rate(prompt_hash)
        self.requests_by_prompt[prompt_hash] += 1
        if has_failed:
            self.failure_count += 1
            self.failures_by_prompt[prompt_hash] += 1
        self.failed_prompts += self._get_prompt_failure_rate(prompt_hash)

    def _get_prompt_failure_rate(self, prompt_hash: int) -> float:
        return self.failures_by_prompt.get(prompt_hash, 0) / self.requests_by_prompt.get(prompt_hash, 1)


@dataclass(frozen=True)
class RoleRequestUsage:
    """A role's usage in one step: counts of requests, tokens, cache hits and failures per task."""

    by_task: Mapping[str, Counter[str]]
    weights_version: str | None = None  # "" if the weights are unidentified, and None if the role was not used

    @property
    def transient_failure_count(self) -> int:
        return sum(counts["transient"] for counts in self.by_task.values())

    @property
    def permanent_failure_count(self) -> int:
        return sum(counts["failed"] for counts in self.by_task.values())


class RequestStats:
    """The statistics of one role's requests in one step."""

    def __init__(self, role: str, max_failed_share: float) -> None:
        self._role, self._max_failed_share = role, max_failed_share
        self._stats_by_task: defaultdict[str, _TaskRequestStats] = defaultdict(_TaskRequestStats)
        self.usage: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by task
        self.duration_s = 0.0  # how long the backend was in use

    def record_reply(self, task: str, prompt_hash: int, key: str, objection: str | None) -> None:
        """Record a usable reply. `objection` is its answer if that drops the row, else None."""
        counts = self._stats_by_task[task]
        counts.count_request(prompt_hash, has_failed=False)
        if objection is None:
            counts.has_non_objection = True
        elif not counts.has_non_objection:
            counts.objections[key] = objection

    def record_failure(self, task: str, prompt_hash: int, key: str, failure: Failure) -> None:
        counts = self._stats_by_task[task]
        is_resampled = failure.reason is FailureReason.PROMPT_TOO_LONG and prompt_hash in counts.failures_by_prompt
        if key not in counts.failures and not is_resampled:
            self.usage[task]["transient" if failure.is_transient else "failed"] += 1
        counts.count_request(prompt_hash, has_failed=True)
        counts.failures[key] = failure

    def raise_if_model_unusable(self, task: str, cache: ReplyCache) -> None:
        """Raise if `task` has enough requests to tell that nearly all fail, or that all are objections."""
        counts = self._stats_by_task[task]
        if counts.request_count >= _EARLY_STOP_MIN_REQUESTS:
            if counts.failed_prompts > _EARLY_STOP_FAILED_FRACTION * len(counts.requests_by_prompt):
                self._validate_task_failure_rate(task, cache)
            self._raise_if_all_replies_drop_rows(task, cache)

    def validate_failure_rates(self, cache: ReplyCache) -> None:
        """Raise if any task's fraction of failed prompts exceeds `max_failed_share`."""
        for task in self._stats_by_task:
            self._validate_task_failure_rate(task, cache)

    def validate_replies_and_cache_failures(self, cache: ReplyCache) -> None:
        """Raise if a task has only objections. Otherwise cache the permanent failures, so that reruns skip them."""
        for task in self._stats_by_task:
            self._raise_if_all_replies_drop_rows(task, cache)
        for task, counts in self._stats_by_task.items():
            permanent_failures = {key: failure for key, failure in counts.failures.items() if not failure.is_transient}
            cache.store_failures(f"{self._role}/{task}", permanent_failures)

    def _validate_task_failure_rate(self, task: str, cache: ReplyCache) -> None:
        counts = self._stats_by_task[task]
        prompt_count = len(counts.requests_by_prompt)
        if round(counts.failed_prompts, 6) <= max(1, self._max_failed_share * prompt_count):
            return
        cache.delete_keys(counts.failures)  # failures cached by earlier runs count too, so they must be retried
        last_failure = next(reversed(counts.failures.values()))
        raise CueGateError(
            f"{math.ceil(round(counts.failed_prompts, 6))} of the {self._role}'s {prompt_count} distinct `{task}` "
            f"requests failed, the last as {last_failure.reason}: {last_failure.detail}. "
            f"Fix that and run again, or raise models.{self._role}.max_failed_share. Usable replies are cached."
        )

    def _raise_if_all_replies_drop_rows(self, task: str, cache: ReplyCache) -> None:
        counts = self._stats_by_task[task]
        reply_count = counts.request_count - counts.failure_count
        if counts.has_non_objection or reply_count < _MIN_OBJECTIONS or self._max_failed_share == 1:
            return
        cache.delete_keys(counts.objections)
        last_answer = next(reversed(counts.objections.values()))
        raise CueGateError(
            f"The {self._role} objected in all {reply_count} of its `{task}` replies, the last with "
            f"{quote_excerpt(last_answer)}, so every row would be dropped. Check models.{self._role} and its server, "
            "then run again to retry them. If the replies are correct, "
            f"set models.{self._role}.max_failed_share: 1."
        )
