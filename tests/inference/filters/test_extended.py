"""The extended Kalman filter against dense Gaussians and the textbook recursion."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from filter_support import PANEL_PARAMS, STATE_KINDS, panel, simulate_panel
from scipy import stats
from support import build_model, select_statistic

import latentzoo as lz


@pytest.mark.thorough
def test_extended_filter_with_linear_model_matches_dense_conditionals():
    data, dense = simulate_panel(2, 0.3)
    run = lz.run_filter(panel, data, PANEL_PARAMS, filter="extended")
    assert run.loglik == pytest.approx(dense.compute_loglik(), abs=1e-9)
    for kind in STATE_KINDS:
        for statistic, expected in zip(("mean", "sd"), dense.compute_moments(kind), strict=True):
            np.testing.assert_allclose(select_statistic(run.states(kind), statistic), expected, atol=1e-9)
    np.testing.assert_allclose(run.scores["b"], [dense.compute_score(row, [1]) for row in range(40)])


@lz.model
def pendulum():
    gain = numpyro.sample("gain", dist.Normal(0, 1))
    return lz.StateSpace(
        initial=dist.Normal(0.3, 0.5),
        transition=lambda x, step: dist.Normal(gain * jnp.sin(x), 0.4),
        observe=lambda x, step: {"y": dist.Normal(jnp.exp(x), 0.3)},
    )


def compute_textbook_loglik(values, gain):
    mean = 0.3
    variance = 0.5**2
    loglik = 0.0
    for value in values:
        if not np.isnan(value):
            slope = np.exp(mean)
            innovation_variance = slope**2 * variance + 0.3**2
            loglik += stats.norm.logpdf(value, np.exp(mean), innovation_variance**0.5)
            mean += variance * slope * (value - np.exp(mean)) / innovation_variance
            variance *= 0.3**2 / innovation_variance
        variance = (gain * np.cos(mean)) ** 2 * variance + 0.4**2
        mean = gain * np.sin(mean)
    return loglik


def test_adapted_objective_is_textbook_extended_loglik_with_its_gradient():
    values = np.random.default_rng(0).lognormal(0, 0.5, 30)
    values[[0, 7, 8]] = np.nan
    data = pd.DataFrame({"y": values})
    objective = lz.Likelihood(pendulum, data, filter="adapted").filters[0].build_objective()
    value, gradient = objective(np.array([0.9]), 0.0)
    assert value == pytest.approx(compute_textbook_loglik(values, 0.9), abs=1e-10)
    difference = compute_textbook_loglik(values, 0.9 + 1e-6) - compute_textbook_loglik(values, 0.9 - 1e-6)
    assert gradient == pytest.approx([difference / 2e-6], rel=1e-6)
    assert "extended" not in [state_filter.name for state_filter in lz.Likelihood(pendulum, data).filters]


@pytest.mark.thorough
def test_extended_filter_with_square_and_start_at_zero_is_near_change_of_variables():
    model = build_model(
        dist.Normal(0, 3),
        lambda x, step: dist.Normal(x, 0.001),
        lambda x, step: {"y": dist.Normal(x**2, 1e-5)},
    )
    magnitudes = 0.8 + 0.001 * np.random.default_rng(0).normal(size=30).cumsum()
    expected = stats.halfnorm.logpdf(magnitudes[0], scale=3) - np.log(2 * magnitudes).sum()
    expected += stats.norm.logpdf(np.diff(magnitudes), scale=0.001).sum()
    run = lz.run_filter(model, pd.DataFrame({"y": magnitudes**2}), {}, filter="extended")
    # The first row's half-normal prior is replaced by a normal one, which is 0.54 nats lower there.
    assert run.loglik == pytest.approx(expected - 0.54, abs=0.05)
    np.testing.assert_allclose(run.states("filtered")["|state|", "mean"], magnitudes, atol=1e-5)
