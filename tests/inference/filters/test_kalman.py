"""The Kalman filter and smoother, against dense joint Gaussians and statsmodels."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.api as sm
from filter_support import (
    DESIGN,
    PANEL_PARAMS,
    STATE_KINDS,
    TRANSITION_COVARIANCE,
    TRANSITION_MATRIX,
    panel,
    simulate_panel,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import DenseGaussian, build_model, select_statistic

import latentzoo as lz


@given(st.integers(0, 10_000), st.sampled_from([0.0, 0.3, 0.8]))
def test_kalman_loglik_with_missing_values_equals_dense_density(seed, missing_fraction):
    data, dense = simulate_panel(seed, missing_fraction, 12)
    assert lz.loglik(panel, data, PANEL_PARAMS) == pytest.approx(dense.compute_loglik(), abs=1e-9)


@pytest.mark.thorough
def test_kalman_states_and_scores_with_missing_values_equal_dense_conditionals():
    data, dense = simulate_panel(1, 0.3)
    run = lz.run_filter(panel, data, PANEL_PARAMS)
    assert (run.filter, run.ess, run.loglik_error) == ("kalman", None, 0)
    for kind in STATE_KINDS:
        mean, sd = dense.compute_moments(kind)
        np.testing.assert_allclose(select_statistic(run.states(kind), "mean"), mean, atol=1e-9)
        upper = mean + stats.norm.ppf(0.95) * sd
        np.testing.assert_allclose(select_statistic(run.states(kind, 0.9), "upper"), upper, atol=1e-6)
    expected_scores = [[dense.compute_score(row, [series]) for series in range(4)] for row in range(40)]
    np.testing.assert_allclose(run.scores, expected_scores, atol=1e-9)
    expected_joint_scores = [dense.compute_score(row, [1, 3]) for row in range(40)]
    np.testing.assert_allclose(run.joint_scores(["b", "d"]), expected_joint_scores, atol=1e-9)
    assert run.joint_scores().sum() == pytest.approx(run.loglik)


def test_kalman_with_diffuse_trend_and_stationary_cycle_matches_statsmodels():
    model = build_model(
        {"trend": lz.Diffuse(2), "cycle": lz.Stationary()},
        lambda x, step: {
            "trend": dist.Normal(jnp.array([x["trend"].sum(), x["trend"][1]]), jnp.array([0.5, 0.1])),
            "cycle": dist.Normal(0.6 * x["cycle"], 0.7),
        },
        lambda x, step: {"y": dist.Normal(x["trend"][0] + x["cycle"], 0.4)},
    )
    y = 1e4 + np.random.default_rng(0).normal(size=50).cumsum()
    y[[1, 20]] = np.nan
    reference = sm.tsa.UnobservedComponents(y, "lltrend", autoregressive=1, use_exact_diffuse=True)
    expected = reference.smooth([0.16, 0.25, 0.01, 0.49, 0.6])
    run = lz.run_filter(model, pd.DataFrame({"y": y}), {})
    # statsmodels also counts the Gaussian normalizing constant of each of the two diffuse coordinates.
    assert run.loglik == pytest.approx(expected.llf + np.log(2 * np.pi), abs=1e-6)
    smoothed = run.states()
    np.testing.assert_allclose(select_statistic(smoothed, "mean"), expected.smoothed_state.T, atol=1e-6)
    np.testing.assert_allclose(
        select_statistic(smoothed, "sd") ** 2, np.diagonal(expected.smoothed_state_cov), atol=1e-6
    )
    filtered = run.states("filtered")
    np.testing.assert_allclose(
        select_statistic(filtered, "mean")[2:], expected.filtered_state.T[2:], atol=1e-6
    )
    assert np.isinf(filtered["trend[1]", "sd"][:2]).all()
    assert run.scores["y"][:3].isna().all()
    np.testing.assert_allclose(run.scores["y"][3:].fillna(0), expected.llf_obs[3:], atol=1e-6)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("matrix", "noise_sd"),
    [
        pytest.param(TRANSITION_MATRIX, 1.1, id="converged"),
        pytest.param(np.diag([0.9999, 0.999]), 400.0, id="not_converged"),
    ],
)
def test_kalman_with_long_time_invariant_model_equals_dense_density(matrix, noise_sd):
    @lz.model
    def time_invariant():
        noise = numpyro.sample("noise", dist.HalfNormal(1))
        return lz.StateSpace(
            initial=dist.Normal(jnp.ones(2), 1.0),
            transition=lambda x, step: dist.MultivariateNormal(matrix @ x + 0.3, TRANSITION_COVARIANCE),
            observe=lambda x, step: {(0, 1, 2, 3): dist.Normal(DESIGN @ x, noise)},
        )

    y = np.random.default_rng(0).normal(size=(401, 4))
    intercepts = np.full((401, 2), 0.3)
    covariance = noise_sd**2 * np.eye(4)
    dense = DenseGaussian(
        np.ones(2), np.eye(2), matrix, intercepts, TRANSITION_COVARIANCE, DESIGN, covariance, y
    )
    likelihood = lz.Likelihood(time_invariant, pd.DataFrame(y))
    assert likelihood({"noise": noise_sd}) == pytest.approx(dense.compute_loglik(), abs=1e-7)
    step_size = 1e-5 * noise_sd
    difference = likelihood({"noise": noise_sd + step_size}) - likelihood({"noise": noise_sd - step_size})
    gradient = likelihood.gradient({"noise": noise_sd})
    assert gradient["noise"] == pytest.approx(difference / (2 * step_size), rel=1e-6)


def test_kalman_with_ten_coordinates_equals_dense_density():
    dimension = 10  # above the size to which matrix operations are unrolled
    rng = np.random.default_rng(0)
    matrix = 0.2 * rng.normal(size=(dimension, dimension))
    design = rng.normal(size=(12, dimension))
    scale_tril = np.tril(rng.normal(size=(12, 12)), -1) / 3 + np.eye(12)
    model = build_model(
        dist.Normal(jnp.zeros(dimension), 1.0),
        lambda x, step: dist.Normal(matrix @ x, 1.0),
        lambda x, step: {tuple(range(12)): dist.MultivariateNormal(design @ x, scale_tril=scale_tril)},
    )
    y = np.where(rng.random((8, 12)) < 0.2, np.nan, rng.normal(size=(8, 12)))
    identity = np.eye(dimension)
    intercepts = np.zeros((8, dimension))
    covariance = scale_tril @ scale_tril.T
    dense = DenseGaussian(np.zeros(dimension), identity, matrix, intercepts, identity, design, covariance, y)
    assert lz.loglik(model, pd.DataFrame(y), {}) == pytest.approx(dense.compute_loglik(), abs=1e-8)
