"""The size and power of the Diebold-Mariano test, by simulation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from latentzoo.inference.evaluation.model_comparison import Comparison, rank_by_score_sum
from latentzoo.inference.timeseries.scoring import compare_scores

TRIAL_COUNT = 600
BURN_IN = 50
# A test of size 5% exceeds this count with probability 0.001.
MAX_REJECTION_COUNT = stats.binom.isf(0.001, TRIAL_COUNT, 0.05)

GENERATORS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(3, shape),
    "skewed": lambda rng, shape: rng.lognormal(size=shape) - np.exp(0.5),
    "autocorrelated": lambda rng, shape: signal.lfilter([1], [1, -0.7], rng.normal(size=shape)),
    "skewed-autocorrelated": lambda rng, shape: signal.lfilter([1], [1, -0.5], rng.chisquare(1, shape) - 1),
}


def simulate_differences(kind, row_count):
    return GENERATORS[kind](np.random.default_rng(0), (TRIAL_COUNT, BURN_IN + row_count))[:, BURN_IN:]


def count_rejections(trials, horizon=1):
    baseline = pd.Series(np.zeros(trials.shape[1]))
    return sum(compare_scores(pd.Series(trial), baseline, horizon).is_significant for trial in trials)


def compare_models(scores):
    table = pd.concat({"score": rank_by_score_sum(scores.sum(), scores, 1)}, names=["criterion", "model"])
    return Comparison(table, [], None)


@pytest.mark.parametrize("row_count", [20, 60, 1000])
@pytest.mark.parametrize("kind", GENERATORS)
def test_difference_with_equal_means_holds_its_size(kind, row_count):
    assert count_rejections(simulate_differences(kind, row_count)) <= MAX_REJECTION_COUNT


def test_difference_with_overlapping_forecasts_holds_its_size():
    trials = signal.lfilter(np.ones(10), [1], simulate_differences("normal", 130))[:, 10:]
    assert count_rejections(trials, horizon=10) <= MAX_REJECTION_COUNT


@pytest.mark.parametrize(("row_count", "min_power"), [(60, 0.6), (1000, 0.78)])
def test_difference_of_three_standard_errors_is_usually_detected(row_count, min_power):
    """A z-test that knows the variance has a power of 0.85."""
    trials = simulate_differences("normal", row_count) + 3 / row_count**0.5
    assert count_rejections(trials) > min_power * TRIAL_COUNT


@given(st.floats(1e-3, 10), st.integers(2, 300))
def test_difference_that_is_constant_is_significant(offset, row_count):
    baseline = pd.Series(np.random.default_rng(0).normal(size=row_count))
    assert compare_scores(baseline + offset, baseline).p_value < 1e-6
    assert compare_scores(0 * baseline - offset, 0 * baseline).p_value < 1e-6


def test_difference_within_rounding_error_has_p_value_one():
    baseline = pd.Series(np.full(50, -1.3))
    assert compare_scores(baseline, baseline).p_value == 1
    assert compare_scores(np.nextafter(baseline, 0), baseline).p_value == 1


def test_difference_of_one_row_has_no_p_value():
    assert np.isnan(compare_scores(pd.Series([1.0]), pd.Series([0.0])).p_value)


def test_comparison_says_clearly_exactly_when_the_test_rejects():
    outcomes = set()
    for trial in simulate_differences("normal", 60)[:40] + 0.25:
        scores = pd.DataFrame({"a": trial, "b": 0.0})
        is_significant = compare_scores(scores["a"], scores["b"]).is_significant
        assert ("not clearly" not in repr(compare_models(scores))) == is_significant
        outcomes.add(is_significant)
    assert outcomes == {True, False}
