"""The Kalman filter at extreme scales and with degenerate noise, against exact rational arithmetic."""

import math
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import build_model, local_level, select_statistic

import latentzoo as lz
from latentzoo.inference.filters.kalman import loglik
from latentzoo.inference.filters.kalman.forward import KalmanForm

MATRIX = np.array([[1.0, 1.0], [0.0, 0.75]])
DESIGN = np.array([[1.0, 0.5], [2.0, 1.0], [0.25, -1.0]])
ROW_COUNT = 6
DIFFUSE_SD = 1e20  # so far above the noise that a state is reported as under a Diffuse start
convert_to_fractions = np.vectorize(Fraction, otypes=[object])


@lz.model
def trend():
    width = numpyro.sample("width", dist.HalfNormal(1))
    shock = numpyro.sample("shock", dist.Normal(0, 1).expand([2, 2]))
    noise = numpyro.sample("noise", dist.Normal(0, 1).expand([3]))
    return lz.StateSpace(
        initial=dist.Normal(jnp.zeros(2), width),
        transition=lambda x, step: dist.MultivariateNormal(MATRIX @ x, shock @ shock.T),
        observe=lambda x, step: {(0, 1, 2): dist.Normal(DESIGN @ x, noise)},
    )


def condition_exactly(y, params):
    """Return the log-likelihood of `trend`, and the filtered and smoothed (mean, sd), without rounding."""
    matrix, design, shock, noise = map(
        convert_to_fractions, (MATRIX, DESIGN, params["shock"], params["noise"])
    )
    responses = np.zeros((ROW_COUNT, 2, ROW_COUNT, 2), object)  # of each row's state to each row's shocks
    for row in range(ROW_COUNT):
        responses[row] = np.tensordot(matrix, responses[row - 1], 1)
        responses[row, :, row] = shock if row else np.diag([Fraction(params["width"])] * 2)
    responses = responses.reshape(2 * ROW_COUNT, -1)
    covariance = responses @ responses.T
    mean = np.zeros(2 * ROW_COUNT, object)
    total = 0.0
    filtered = []
    for row in range(ROW_COUNT):
        span = slice(2 * row, 2 * row + 2)
        for series in np.flatnonzero(~np.isnan(y[row])):
            cross_covariance = covariance[:, span] @ design[series]
            variance = design[series] @ cross_covariance[span] + noise[series] ** 2
            innovation = Fraction(y[row, series]) - design[series] @ mean[span]
            total -= (math.log(2 * math.pi * variance) + innovation**2 / variance) / 2
            mean = mean + cross_covariance * innovation / variance
            covariance = covariance - np.outer(cross_covariance, cross_covariance) / variance
        filtered.append([mean[span].astype(float), np.diag(covariance)[span].astype(float) ** 0.5])
    smoothed = np.array([mean.astype(float), np.diag(covariance).astype(float) ** 0.5]).reshape(2, -1, 2)
    return total, {"filtered": np.swapaxes(filtered, 0, 1), "smoothed": smoothed}


def simulate_trend(params):
    rng = np.random.default_rng(0)
    states = [params["shock"] @ rng.normal(size=2)]
    for _ in range(ROW_COUNT - 1):
        states.append(MATRIX @ states[-1] + params["shock"] @ rng.normal(size=2))
    y = states @ DESIGN.T + params["noise"] * rng.normal(size=(ROW_COUNT, 3))
    y[0, 2] = y[1] = y[4, 0] = np.nan
    return y


SHOCK = np.array([[0.5, 0.0], [0.25, 1.0]])
TREND_CASES = {
    "moderate": {"width": 2.0, "shock": SHOCK, "noise": np.ones(3)},
    "wide_start": {"width": 1e7, "shock": SHOCK, "noise": np.ones(3)},
    "very_wide_start": {"width": 1e30, "shock": SHOCK * 1e-9, "noise": np.full(3, 1e-9)},
    "tiny_noise": {"width": 2.0, "shock": SHOCK, "noise": np.array([1e-7, 1e-7, 1.0])},
    "zero_noise": {"width": 1e9, "shock": SHOCK * [1, 0], "noise": np.array([0.0, 1.0, 1.0])},
}


@pytest.mark.thorough
@pytest.mark.parametrize("params", TREND_CASES.values(), ids=TREND_CASES)
def test_kalman_at_extreme_scales_equals_rational_arithmetic(params):
    y = simulate_trend(params)
    expected_loglik, expected_states = condition_exactly(y, params)
    run = lz.run_filter(trend, pd.DataFrame(y), params)
    assert run.loglik == pytest.approx(expected_loglik, abs=1e-6)
    if params["width"] < DIFFUSE_SD:
        assert run.joint_scores().sum() == pytest.approx(expected_loglik, abs=1e-6)
    for kind, (mean, sd) in expected_states.items():
        states = run.states(kind)
        is_proper = sd < DIFFUSE_SD
        errors = np.abs(select_statistic(states, "mean") - mean)
        np.testing.assert_array_less(errors[is_proper], 1e-6 * sd[is_proper])
        np.testing.assert_allclose(select_statistic(states, "sd"), np.where(is_proper, sd, np.inf), rtol=1e-6)


@pytest.mark.thorough
def test_kalman_batches_choose_form_for_each_parameter_vector():
    cases = [TREND_CASES[name] for name in ("wide_start", "moderate")]
    y = simulate_trend(cases[0])
    likelihood = lz.Likelihood(trend, pd.DataFrame(y))
    thetas = np.array([likelihood.traced_model.pack_params(params) for params in cases])
    evaluator = likelihood.filters[0].build_cumulative_evaluator(thetas[0], 0)
    logliks = evaluator.compute_logliks(thetas, np.zeros(2, int))
    for row_count in (3, ROW_COUNT):
        past = np.where(np.arange(ROW_COUNT)[:, None] < row_count, y, np.nan)
        expected = [condition_exactly(past, params)[0] for params in cases]
        np.testing.assert_allclose(logliks[:, row_count - 1], expected, atol=1e-6)


@pytest.mark.thorough
def test_kalman_square_root_gradient_equals_exact_finite_difference():
    params = TREND_CASES["zero_noise"]
    y = simulate_trend(params)
    likelihood = lz.Likelihood(trend, pd.DataFrame(y))
    function = likelihood.traced_model.make_traceable(
        loglik.compute_unchecked_loglik, KalmanForm.SQUARE_ROOT, False
    )
    theta = likelihood.traced_model.pack_params(params)
    gradient = jax.jit(jax.grad(function))(theta, likelihood.bound_model.inputs)
    step = 1e-6 * theta * np.random.default_rng(0).normal(size=len(theta))
    upper, lower = (
        condition_exactly(y, likelihood.traced_model.unpack_params(theta + shift))[0]
        for shift in (step, -step)
    )
    assert gradient @ step == pytest.approx((upper - lower) / 2, rel=1e-6)


@given(st.integers(-60, 60))
def test_kalman_diffuse_loglik_in_any_units_equals_density_of_differences(exponent):
    unit = 10.0**exponent
    y = np.random.default_rng(0).normal(size=30).cumsum()
    covariance = 2.25 * np.eye(29) - np.eye(29, k=1) - np.eye(29, k=-1)
    expected = stats.multivariate_normal(cov=covariance).logpdf(np.diff(y)) - 29 * np.log(unit)
    params = {"noise": unit**2, "shock": 0.25 * unit**2}
    assert lz.loglik(local_level, pd.DataFrame({"y": y * unit}), params) == pytest.approx(expected, abs=1e-9)


regression = build_model(
    lz.Diffuse(3),
    lambda b, step: dist.Delta(b),
    lambda b, step: {"y": dist.Normal(b[0] + b[1] * step.data["u"] + b[2] * step.data["v"], 1.0)},
)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1e12), (0, 1e-12), (20_000, 1)])
def test_kalman_diffuse_regression_with_scaled_or_collinear_design_equals_least_squares(origin, unit):
    time = np.arange(30.0)
    y = np.random.default_rng(0).normal(size=30)
    design = np.vander(time, 3)
    _, (square_sum,), _, _ = np.linalg.lstsq(design, y)
    expected = -(
        27 * np.log(2 * np.pi) + square_sum + np.linalg.slogdet(design.T @ design)[1]
    ) / 2 - 3 * np.log(unit)
    regressor = (time + origin) * unit
    data = pd.DataFrame({"y": y, "u": regressor, "v": regressor**2})
    assert lz.loglik(regression, data, {}) == pytest.approx(expected, abs=1e-6)


def test_kalman_diffuse_regression_with_dependent_regressors_raises():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.normal(size=30), "u": rng.normal(size=30)})
    with pytest.raises(lz.InferenceError, match="may not determine every Diffuse coordinate"):
        lz.loglik(regression, data.assign(v=1e9 * (data["u"] + 0.3)), {})


@pytest.mark.thorough
def test_kalman_with_singular_observation_covariance_scores_only_undetermined_series():
    """The third series is the sum of the first two, errors included."""
    aggregation = np.array([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
    model = build_model(
        dist.Normal(jnp.zeros(2), 1.0),
        lambda x, step: dist.Normal(jnp.zeros(2), 1.0),
        lambda x, step: {(0, 1, 2): dist.MultivariateNormal(aggregation @ x, aggregation @ aggregation.T)},
    )
    data = lz.simulate(model, {}, 10, seed=0).data
    np.testing.assert_allclose(data[2], data[0] + data[1], atol=1e-12)
    expected = stats.norm.logpdf(data[[0, 1]], scale=2**0.5).sum()
    data.loc[data.index[3], 0] = np.nan
    assert lz.loglik(model, data, {}) == pytest.approx(expected, abs=1e-9)
    data.loc[data.index[5], 2] += 1e-3
    with pytest.raises(lz.InferenceError, match="-inf"):
        lz.loglik(model, data, {})


def test_loglik_with_indefinite_covariance_names_cause():
    model = build_model(
        dist.Normal(jnp.zeros(2), 1.0),
        lambda x, step: dist.MultivariateNormal(x, np.array([[1.0, 1.001], [1.001, 1.0]])),
        lambda x, step: {"y": dist.Normal(x[0], 1.0)},
    )
    with pytest.raises(lz.ModelError, match="covariance is invalid in the transition"):
        lz.loglik(model, pd.DataFrame({"y": np.zeros(5)}), {})
