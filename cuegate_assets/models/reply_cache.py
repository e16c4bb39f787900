"""The reply cache: every usable completion, and the permanent failures of steps that succeeded."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from cuegate_assets.common.cache import KeyValueCache
from cuegate_assets.common.hashing import compute_digest
from cuegate_assets.models.request import Completion, Failure, FailureReason

# Format 1 stored completions that a content filter truncated as complete. For JSON or an answer, parsing detects
# the truncation. For a caption, the only indication is the lack of sentence-final punctuation.
_MARK_TRUNCATED_CAPTIONS_SQL = """
UPDATE entries SET value = json_set(value, '$.finish', 'filtered')
WHERE kind LIKE 'captioner/%' AND json_extract(value, '$.finish') = 'stop'
  AND substr(rtrim(json_extract(value, '$.text'), ' *_"”’'')]' || char(9, 10, 13)), -1)
      NOT IN ('.', '!', '?', '…', '。', '！', '？')
"""


def get_reply_cache_path(cache_directory: Path) -> Path:
    return cache_directory / "replies.sqlite"


class ReplyCache(KeyValueCache):
    def __init__(self, cache_directory: Path, *, wait: bool = True) -> None:
        super().__init__(get_reply_cache_path(cache_directory), [_MARK_TRUNCATED_CAPTIONS_SQL], wait=wait)

    def get_completion(self, key: str) -> Completion | None:
        entry = self.get_value(key)
        return Completion(**entry) if entry else None

    def store_completion(self, key: str, kind: str, completion: Completion) -> None:
        fields = vars(completion).items()
        self.store_value(
            key, kind, {name: value for name, value in fields if name != "reasoning" and value is not None}
        )

    def get_failure(self, key: str) -> Failure | None:
        entry = self.get_value(key)
        return Failure(FailureReason(entry["reason"]), entry["detail"]) if entry else None

    def store_failures(self, task: str, failures: Mapping[str, Failure]) -> None:
        """Store `failures` by cache key. `task` has the form "role/task"."""
        entries = {key: {"reason": failure.reason, "detail": failure.detail} for key, failure in failures.items()}
        self.store_values(f"failed/{task}", entries)

    def delete_failures(self, tasks: Iterable[str]) -> None:
        """Delete the cached failures of each "role/task" in `tasks`, so that those requests are retried."""
        for task in tasks:
            self.delete_entries_of_kind(f"failed/{task}")

    def record_throughput(self, key: str, token_count: int, duration_s: float) -> None:
        """Add `token_count` and `duration_s` to the throughput totals under `key`."""
        previous_token_count, previous_duration_s = self.get_value(key) or (0, 0)
        self.store_value(key, "speed", [previous_token_count + token_count, previous_duration_s + duration_s])

    def get_seconds_per_token(self, key: str) -> float | None:
        """Return the mean seconds per prompt or output token recorded under `key`, or None without measurements."""
        token_count, duration_s = self.get_value(key) or (0, 0)
        return duration_s / token_count if token_count else None

    def resolve_weights_key_suffix(self, model: str, weights: str | None) -> str:
        """Return the cache key suffix for replies from `weights`.

        The first weights seen under the name `model` get an empty suffix, so they match the replies that format 1
        stored under the name alone. If `weights` is None, as for a deleted directory, the last seen weights are
        assumed.
        """
        first_key, last_key = compute_digest("first weights", model), compute_digest("last weights", model)
        if weights is None:
            weights = self.get_value(last_key)
        elif weights != self.get_value(last_key):
            self.store_values("weights", {first_key: self.get_value(first_key) or weights, last_key: weights})
        return "" if weights == self.get_value(first_key) else f"-{compute_digest(weights)[:16]}"
