"""Proportions with exact (Clopper-Pearson) binomial confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

FALSE_ALARM_RATE = 1e-4
MIN_TRIALS = 100
_MIN_VARIANCE = 1e-15


@dataclass(frozen=True)
class BinomialProportion:
    """`hits` successes out of `n` trials."""

    hits: int
    n: int

    @property
    def value(self) -> float | None:
        return self.hits / self.n if self.n else None

    def compute_confidence_interval(self, alpha: float = 0.05) -> tuple[float, float]:
        """Return the two-sided confidence interval at level `1 - alpha`."""
        return _compute_binomial_lower_bound(self.hits, self.n, alpha / 2), 1 - _compute_binomial_lower_bound(
            self.n - self.hits, self.n, alpha / 2
        )

    def __str__(self) -> str:
        low, high = self.compute_confidence_interval()
        return f"{self.value:.3f} ({low:.3f}–{high:.3f}, n={self.n:,})" if self.n else "no trials"


def compute_clustered_confidence_interval(clusters: Sequence[BinomialProportion]) -> tuple[float, float]:
    """Return a 95% interval for trials that may be correlated within `clusters`, such as the rows of one video.

    This is Korn and Graubard's method: the exact interval for the number of independent trials with the same variance.
    """
    hits, n = sum(cluster.hits for cluster in clusters), sum(cluster.n for cluster in clusters)
    fraction, cluster_count = hits / n, len(clusters)
    variance = (
        sum((cluster.hits - fraction * cluster.n) ** 2 for cluster in clusters)
        / n**2
        * cluster_count
        / max(1, cluster_count - 1)
    )
    effective_n = round(min(n, fraction * (1 - fraction) / variance)) if variance > _MIN_VARIANCE else cluster_count
    effective_n = max(1, effective_n)
    low, high = BinomialProportion(round(fraction * effective_n), effective_n).compute_confidence_interval()
    return min(low, fraction), max(high, fraction)


def _compute_binomial_lower_bound(hits: int, n: int, tail_probability: float) -> float:
    """Return the true proportion at which `hits` or more successes in `n` trials have `tail_probability`."""
    if hits == 0:
        return 0.0
    from scipy.special import betaincinv  # imported on demand, since it adds 0.2 s to every command

    return float(betaincinv(hits, n - hits + 1, tail_probability))
