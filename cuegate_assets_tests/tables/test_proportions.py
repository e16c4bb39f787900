import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from cuegate_assets.tables.checks import check_proportion_in_range
from cuegate_assets.tables.proportions import BinomialProportion


@given(st.integers(1, 3000), st.floats(0, 1), st.sampled_from([0.05, 1e-6]))
def test_interval_matches_scipy(n, fraction, alpha):
    hits = round(n * fraction)
    assert BinomialProportion(hits, n).compute_confidence_interval(alpha) == pytest.approx(
        tuple(binomtest(hits, n).proportion_ci(1 - alpha)), abs=1e-5
    )


@pytest.mark.parametrize(
    ("hits", "n", "expected_status"), [(9, 10, "unknown"), (50, 50, "fail"), (68, 100, "pass"), (6800, 10_000, "fail")]
)
def test_range_check_fails_only_when_interval_is_outside_range(hits, n, expected_status):
    assert check_proportion_in_range(BinomialProportion(hits, n), (0.35, 0.65), "fail").status == expected_status
