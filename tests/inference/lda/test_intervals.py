"""Intervals across modes, on draws whose distribution is known."""

import numpy as np
import pytest
from scipy import stats

from latentzoo.inference.lda.intervals import summarize_across_modes

PARAMETER_COUNT = 400  # independent, so each is one trial


def summarize(draws, is_pooled, upper_bound=np.inf):
    labels = [str(index) for index in range(draws.shape[2])]
    upper_bounds = np.full(len(labels), upper_bound)
    return summarize_across_modes(draws, np.array(is_pooled), labels, upper_bounds, converged=True)


def test_summarize_across_modes_with_separate_modes_covers_another_mode():
    rng = np.random.default_rng(0)
    modes = rng.normal(100, 1, (5, PARAMETER_COUNT))
    draws = rng.normal(modes[:4, None], 0.01, (4, 20, PARAMETER_COUNT))
    table, covariance = summarize(draws, [True, False, False, False])
    covered_count = ((table["lower"] < modes[4]) & (modes[4] < table["upper"])).sum()
    assert stats.binomtest(covered_count, PARAMETER_COUNT, 0.95).pvalue > 1e-4
    np.testing.assert_allclose(table["estimate"], draws[0].mean(axis=0))
    np.testing.assert_allclose(np.diag(covariance), table["sd"] ** 2)


def test_summarize_across_modes_with_mixed_runs_returns_posterior_quantiles():
    posterior = stats.gamma(3)
    table, _ = summarize(posterior.rvs((4, 50_000, 1), random_state=0), [True] * 4)
    expected = [posterior.std(), *posterior.interval(0.95)]
    np.testing.assert_allclose(table[["sd", "lower", "upper"]].iloc[0], expected, rtol=0.02)


def test_summarize_across_modes_with_distant_modes_stays_in_support():
    table, _ = summarize(np.reshape([0.1, 0.1, 0.9, 0.9], (2, 2, 1)), [True, False], upper_bound=1.0)
    assert table[["lower", "upper"]].iloc[0].tolist() == [0, 1]


def test_summarize_across_modes_with_one_run_reports_no_uncertainty():
    table, covariance = summarize(np.reshape([1.0, 3.0], (1, 2, 1)), [True])
    assert table["estimate"].item() == pytest.approx(2)
    assert table[["sd", "lower", "upper"]].isna().all(axis=None)
    assert covariance.isna().all(axis=None)
    assert "no interval" in table["note"].item()
