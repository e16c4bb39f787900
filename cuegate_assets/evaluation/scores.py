"""Computing a model's scores and their confidence intervals from its answers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cuegate_assets.models.request import Failure
from cuegate_assets.pipeline.evaluation_sample import EvaluationSample
from cuegate_assets.reward import normalize_answer
from cuegate_assets.tables.proportions import BinomialProportion, compute_clustered_confidence_interval

Answer = str | Failure | None  # None is a reply with no answer
_OVERALL_METRICS = ("rows", "whole pairs")


@dataclass(frozen=True)
class MetricScore:
    """A metric's value over `n` trials, with its 95% confidence interval."""

    value: float
    low: float
    high: float
    n: int

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.2f}–{self.high:.2f}, n={self.n:,})"


def _iter_metric_outcomes(
    rows: Sequence[EvaluationSample], answers: Sequence[Answer]
) -> Iterator[tuple[str, EvaluationSample, bool]]:
    """Yield (metric, row, is_success) for each trial. A failed request counts only towards "requests that failed"."""
    pairs: dict[str, list[tuple[EvaluationSample, bool]]] = defaultdict(list)
    has_failures = any(isinstance(answer, Failure) for answer in answers)
    for row, answer in zip(rows, answers, strict=True):
        if has_failures:
            yield "requests that failed", row, isinstance(answer, Failure)
        if isinstance(answer, Failure):
            continue
        is_correct = answer is not None and answer == normalize_answer(row.answer)
        yield "rows", row, is_correct
        yield "replies with no answer", row, answer is None
        yield from ((metric, row, is_success) for metric, is_success in row.score_parts(answer))
        if row.pair_id:
            pairs[row.pair_id].append((row, is_correct))
    for pair in (pair for pair in pairs.values() if len(pair) == 2):
        yield "whole pairs", pair[0][0], all(is_correct for _, is_correct in pair)


def compute_evaluation_metrics(rows: Sequence[EvaluationSample], answers: Sequence[Answer]) -> dict[str, MetricScore]:
    """Return the score of each metric. Its interval accounts for correlation among the rows of one video."""
    trials: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))  # by metric, then by video
    for metric, row, is_success in _iter_metric_outcomes(rows, answers):
        trials[metric][row.clip.content].append(is_success)
    metric_scores = {}
    for metric in sorted(trials, key=_get_metric_sort_key):
        clusters = [BinomialProportion(sum(outcomes), len(outcomes)) for outcomes in trials[metric].values()]
        hits, n = sum(cluster.hits for cluster in clusters), sum(cluster.n for cluster in clusters)
        metric_scores[metric] = MetricScore(hits / n, *compute_clustered_confidence_interval(clusters), n)
    return metric_scores


def _get_metric_sort_key(metric: str) -> tuple[bool, bool, str]:
    """Return a key that sorts the overall metrics first, then the per-part metrics, then the failure rates."""
    return metric not in _OVERALL_METRICS, not metric.endswith(("rows", "hops", "pairs")), metric
