"""The size and power of the tail tests, by simulation, and the scaling of QLIKE's proxy."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

from latentzoo.inference.timeseries.risk_tests import compute_qlike, run_tail_tests, scale_variance_proxy

TRIAL_COUNT = 200
P_VALUES = ["p_number", "p_independence", "p_es"]
# A test of size 5% exceeds this count with probability 0.0005.
MAX_REJECTION_COUNT = stats.binom.isf(0.0005, TRIAL_COUNT, 0.05)


def run_tests(observed, distribution, tail, horizon=1):
    forecasts = {
        "observed": observed,
        "var": -distribution.ppf(tail),
        "es": 1.0,
        "pit": distribution.cdf(observed),
    }
    return run_tail_tests(pd.DataFrame(forecasts), tail, horizon)


def count_rejections(trials, distribution, tail, horizon=1):
    results = pd.DataFrame([run_tests(observed, distribution, tail, horizon) for observed in trials])
    return (results[P_VALUES] < 0.05).sum()


@pytest.mark.parametrize(("row_count", "tail"), [(250, 0.01), (60, 0.05), (250, 0.025), (2000, 0.01)])
def test_tail_tests_of_a_correct_forecast_hold_their_size(row_count, tail):
    trials = np.random.default_rng(0).standard_t(4, (TRIAL_COUNT, row_count))
    assert count_rejections(trials, stats.t(4), tail).max() <= MAX_REJECTION_COUNT


def test_tail_tests_of_overlapping_forecasts_hold_their_size():
    noise = np.random.default_rng(0).normal(size=(TRIAL_COUNT, 503))
    trials = signal.lfilter(np.ones(3) / 3**0.5, [1], noise)[:, 3:]
    assert count_rejections(trials, stats.norm(), 0.05, horizon=3).max() <= MAX_REJECTION_COUNT


@pytest.mark.parametrize("tail", [0.01, 0.025, 0.05])
def test_breach_count_test_at_250_rows_has_exact_size_below_its_level(tail):
    breach_counts = np.arange(40)
    p_values = [
        run_tests(-5.0 * (np.arange(250) < breach_count), stats.norm(), tail)["p_number"]
        for breach_count in breach_counts
    ]
    assert 0.02 < stats.binom.pmf(breach_counts, 250, tail)[np.less(p_values, 0.05)].sum() <= 0.05


def test_independence_test_matches_enumeration():
    arrangements = np.array(list(combinations(range(16), 3)))
    expected = (np.diff(arrangements) == 1).all(axis=1).mean()
    observed = -5.0 * np.isin(np.arange(16), [4, 5, 6])
    assert run_tests(observed, stats.norm(), 0.05)["p_independence"] == pytest.approx(expected)


def test_tail_tests_detect_frequent_clustered_and_deep_breaches():
    returns = np.random.default_rng(0).normal(size=5000)

    def list_failures(observed):
        results = run_tests(observed, stats.norm(), 0.01)
        return {name for name in P_VALUES if results[name] < 0.001}

    assert list_failures(returns) == set()
    assert "p_number" in list_failures(1.3 * returns)
    assert list_failures(np.sort(returns)) == {"p_independence"}
    assert list_failures(np.where(returns < stats.norm.ppf(0.01), 1.3 * returns, returns)) == {"p_es"}


@pytest.fixture
def variance_data():
    rng = np.random.default_rng(0)
    variance = pd.Series(rng.lognormal(0, 0.5, 3000))
    return variance, variance**0.5 * rng.normal(size=3000), variance * rng.gamma(10, 0.1, 3000) / 1.7


def test_qlike_with_a_proxy_that_omits_the_night_prefers_the_true_variance(variance_data):
    variance, returns, realized = variance_data
    proxy = scale_variance_proxy(realized, returns)
    losses = pd.Series(
        {factor: compute_qlike(factor * variance, proxy).mean() for factor in (0.6, 0.8, 1, 1.25)}
    )
    assert losses.idxmin() == 1


def test_scale_variance_proxy_ignores_later_returns(variance_data):
    _, returns, realized = variance_data
    changed = scale_variance_proxy(
        realized.mask(realized.index > 100, 9.0), returns.mask(returns.index >= 100, 9.0)
    )
    pd.testing.assert_series_equal(changed.loc[:100], scale_variance_proxy(realized, returns).loc[:100])
