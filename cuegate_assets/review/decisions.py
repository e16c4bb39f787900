"""The decisions file: an append-only JSON Lines log of reviewers' verdicts. The last line about a target wins."""

import fcntl
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from cuegate_assets.pipeline.review_entries import ReviewTarget
from cuegate_assets.pipeline.stage import Source
from cuegate_assets.tables.proportions import BinomialProportion
from cuegate_assets.tables.record_files import read_validated_records

ReviewVerdict = Literal["right", "wrong", "unmarked"]


def strip_split_prefix(key: str) -> str:
    """Return an id without its split prefix, so that a decision still applies when a setting moves its row."""
    return key.removeprefix("train-").removeprefix("validation-")


class ReviewDecision(BaseModel, extra="forbid", str_strip_whitespace=True):
    """One line of the decisions file."""

    id: str = Field(min_length=1)
    verdict: ReviewVerdict
    dataset: str | None = None  # None, as in a manually added line, matches any dataset
    kind: str | None = None
    sampled: bool = False  # whether it was marked in the random sample
    time: str | None = None
    note: str | None = None
    video: str | None = None  # the path when the decision was made
    cause: str | None = None  # the id of a fact; the decision applies only while that fact is marked wrong
    about: str | None = None  # see `ReviewTarget.about`

    @property
    def target_lookup_keys(self) -> list[str]:
        """The values by which it matches a row, a fact or a cue."""
        return [strip_split_prefix(key) for key in (self.id, self.about) if key]


def create_review_decision(target: ReviewTarget, dataset: str, verdict: ReviewVerdict, **fields: Any) -> ReviewDecision:
    """Return a decision on `target` with the current time and the other `fields` of `ReviewDecision`."""
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return ReviewDecision(**target._asdict(), dataset=dataset, verdict=verdict, time=now, **fields)


def append_review_decisions(path: Path, decisions: Iterable[ReviewDecision]) -> None:
    """Append `decisions` to the file durably. If the write fails, the file is left as it was."""
    lines = "".join(decision.model_dump_json(exclude_defaults=True) + "\n" for decision in decisions).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size = os.fstat(file.fileno()).st_size
        if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # an editor may omit the final newline
            lines = b"\n" + lines
        try:
            while lines:
                lines = lines[file.write(lines) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise


def _read_review_decisions(path: Path, dataset: str) -> Iterator[ReviewDecision]:
    """Yield the decisions on `dataset`, with omitted `about` and `cause` fields filled in from earlier lines."""
    about_by_id: dict[str, str | None] = {}  # by id
    previous = None
    for decision in read_validated_records(path, ReviewDecision) if path.exists() else ():
        if decision.dataset in (None, dataset):
            decision.about = about_by_id[decision.id] = decision.about or about_by_id.get(decision.id)
            if previous and not decision.video and _is_row_rejection_caused_by_fact(decision, previous):
                decision.cause = decision.cause or previous.id
            yield (previous := decision)


def _is_row_rejection_caused_by_fact(row: ReviewDecision, fact: ReviewDecision) -> bool:
    """Return whether one click wrote both lines. Format 1 has no `cause`, and only their adjacency shows that."""
    both_wrong = all(decision.sampled and decision.verdict == "wrong" for decision in (row, fact))
    return both_wrong and (fact.kind, row.kind) == ("fact", "row") and fact.time == row.time


def _index_latest_decision_by_key(decisions: Sequence[ReviewDecision]) -> dict[str, int]:
    """Return the index in `decisions` of the last decision with each key."""
    return {key: index for index, decision in enumerate(decisions) for key in decision.target_lookup_keys}


class ReviewDecisions:
    """The current review decisions on one dataset."""

    def __init__(self, path: Path, dataset: str) -> None:
        self._path, self._dataset = path, dataset
        self._decisions = list(_read_review_decisions(path, dataset))
        self._latest_index_by_key = _index_latest_decision_by_key(self._decisions)
        about_by_id = {decision.id: decision.about for decision in self._decisions}
        self._decisions = [
            decision
            for decision in self._decisions
            if not decision.cause or self.is_marked_wrong(decision.cause, about_by_id.get(decision.cause))
        ]
        self._latest_index_by_key = _index_latest_decision_by_key(self._decisions)

    def get_verdict(self, *keys: str | None) -> ReviewVerdict:
        """Return the last verdict on any of `keys`, which are ids or `about` texts."""
        index = max((self._latest_index_by_key.get(strip_split_prefix(key), -1) for key in keys if key), default=-1)
        return self._decisions[index].verdict if index >= 0 else "unmarked"

    def is_marked_wrong(self, *keys: str | None) -> bool:
        return bool(self._decisions) and self.get_verdict(*keys) == "wrong"

    def list_effective_decisions(self) -> list[ReviewDecision]:
        """Return the right and wrong decisions that no later line replaces."""
        return [
            decision
            for index, decision in enumerate(self._decisions)
            if decision.verdict != "unmarked"
            and all(self._latest_index_by_key[key] == index for key in decision.target_lookup_keys)
        ]

    def migrate_decision_target_keys(self, resolve_about: Callable[[ReviewDecision], str | None]) -> None:
        """Append a copy of each decision for which `resolve_about` returns another `about`, with that value."""
        latest_by_id = {decision.id: decision for decision in self._decisions}
        latest: dict[str, ReviewDecision] = {}  # by current `about`
        sampled_abouts = set()
        for decision in self._decisions:
            if decision is latest_by_id[decision.id] and (about := resolve_about(decision) or decision.about):
                latest[about] = decision
                if not self._random_sample_target_keys.isdisjoint(decision.target_lookup_keys):
                    sampled_abouts.add(about)
        if rebound := [
            decision.model_copy(update={"about": about, "dataset": self._dataset, "sampled": about in sampled_abouts})
            for about, decision in latest.items()
            if about != decision.about
        ]:
            append_review_decisions(self._path, rebound)

    def _was_reviewed_in_random_sample(self, target: ReviewTarget) -> bool:
        """Return whether `target` was ever marked in the random sample. A later correction elsewhere still counts."""
        return (
            strip_split_prefix(target.id) in self._random_sample_target_keys
            or target.about in self._random_sample_target_keys
        )

    @cached_property
    def _random_sample_target_keys(self) -> set[str]:
        return {key for decision in self._decisions if decision.sampled for key in decision.target_lookup_keys}

    def compute_sampled_accuracy(self, rows: Iterable[ReviewTarget]) -> BinomialProportion:
        """Return the proportion marked right, among those of `rows` that were marked in the random sample."""
        sampled_rows = (
            (row for row in rows if self._was_reviewed_in_random_sample(row)) if self._random_sample_target_keys else ()
        )
        verdicts = Counter(self.get_verdict(row.id, row.about) for row in dict.fromkeys(sampled_rows))
        return BinomialProportion(verdicts["right"], verdicts["right"] + verdicts["wrong"])

    def list_decision_history(self, *, rejections_only: bool = False) -> list[tuple[str, str | None, str, bool]]:
        """Return the decisions in file order.

        With `rejections_only`, omit targets that were never marked wrong, since they cannot change a table.
        """
        rejected_keys = {
            key for decision in self._decisions if decision.verdict == "wrong" for key in decision.target_lookup_keys
        }
        return [
            (decision.id, decision.about, decision.verdict, decision.sampled)
            for decision in self._decisions
            if not rejections_only or not rejected_keys.isdisjoint(decision.target_lookup_keys)
        ]


def declare_review_rejections_source(path: Path, dataset: str) -> Source:
    """Return a source whose version changes with the decisions on `dataset` that can change a table."""
    description = "What reviewers have marked wrong, in the decisions file."
    return Source(
        f"{dataset}_rejections",
        description,
        state=lambda: ReviewDecisions(path, dataset).list_decision_history(rejections_only=True),
        gates_release=True,
    )


def declare_review_decisions_source(path: Path, dataset: str) -> Source:
    """Return a source whose version changes with every decision on `dataset`."""
    description = "All that reviewers have marked, right or wrong, in the decisions file."
    return Source(f"{dataset}_marks", description, state=lambda: ReviewDecisions(path, dataset).list_decision_history())
