"""The product grid filter, against dense joint Gaussians and forward-backward passes on fixed, fine grids."""

from itertools import product

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from filter_support import STATE_KINDS, TRANSITION_COVARIANCE, TRANSITION_MATRIX
from scipy import special, stats
from support import DenseGaussian, build_model, select_statistic

import latentzoo as lz
from latentzoo.inference.filters.product_grid import recursion

TOLERANCE = 0.01  # nats
ROW_COUNT = 30


def integrate_path(log_initial, log_kernel, log_likelihoods):
    """Return the log-likelihood and the smoothed masses of a chain, from logarithms of its masses."""
    log_forward = [log_initial + log_likelihoods[0]]
    for row_terms in log_likelihoods[1:]:
        log_forward.append(np.logaddexp.reduce(log_forward[-1][:, None] + log_kernel, axis=0) + row_terms)
    log_backward = [np.zeros(len(log_initial))]
    for row_terms in log_likelihoods[:0:-1]:
        log_backward.insert(0, np.logaddexp.reduce(log_kernel + row_terms + log_backward[0], axis=1))
    return special.logsumexp(log_forward[-1]), special.softmax(np.add(log_forward, log_backward), axis=1)


def integrate_coordinate(grid, initial, transition, log_likelihoods):
    """Return the log-likelihood and the smoothed means of one independent coordinate."""
    log_weights = np.log(np.gradient(grid))
    log_kernel = transition(grid[:, None]).logpdf(grid) + log_weights
    loglik, masses = integrate_path(initial.logpdf(grid) + log_weights, log_kernel, log_likelihoods)
    return loglik, masses @ grid


def draw_companion(row_count):
    """Return observations `w` of the linear coordinate `z`, and their log-likelihood."""
    w = np.random.default_rng(9).normal(size=row_count)
    lags = np.abs(np.subtract.outer(np.arange(row_count), np.arange(row_count)))
    return w, stats.multivariate_normal(cov=0.8**lags + np.eye(row_count)).logpdf(w)


def add_companion(initial, transition, observe):
    """Return the state space of `x` beside an independent, stationary autoregression `z`."""
    return lz.StateSpace(
        initial={"x": initial, "z": lz.Stationary()},
        transition=lambda state, step: {"x": transition(state["x"]), "z": dist.Normal(0.8 * state["z"], 0.6)},
        observe=lambda state, step: {"y": observe(state["x"]), "w": dist.Normal(state["z"], 1)},
    )


@lz.model
def squared():
    unit = numpyro.sample("unit", dist.LogNormal(0, 10))
    start_mean = numpyro.sample("start_mean", dist.Normal(0, 10))
    start_sd = numpyro.sample("start_sd", dist.LogNormal(0, 3))
    return add_companion(
        dist.Normal(unit * start_mean, unit * start_sd),
        lambda x: dist.Normal(0.99 * x, unit * 0.15),
        lambda x: dist.Normal((x / unit - 2) ** 2, 1.5),
    )


@lz.model
def robust_level():
    step_sd = numpyro.sample("step_sd", dist.LogNormal(0, 1))
    df = numpyro.sample("df", dist.LogNormal(0, 1))
    return add_companion(
        dist.Normal(0, 1), lambda x: dist.Normal(x, step_sd), lambda x: dist.StudentT(df, x, 0.3)
    )


def simulate_squared():
    rng = np.random.default_rng(1)
    path = 8 * 0.99 ** np.arange(ROW_COUNT) + 0.1 * rng.normal(size=ROW_COUNT).cumsum()
    return pd.DataFrame({"y": rng.normal((path - 2) ** 2, 1.5), "w": draw_companion(ROW_COUNT)[0]})


@pytest.mark.parametrize(
    ("unit", "start_mean", "start_sd"),
    [(1.0, 0.0, 3.0), (1e-8, -4.0, 2.2), (1e8, 0.0, 1e4)],
    ids=["mirror image", "beyond the initial range", "very wide start"],
)
def test_run_filter_with_two_path_modes_matches_quadrature(unit, start_mean, start_sd):
    data = simulate_squared()
    grid = np.linspace(-7, 11, 260)
    loglik, means = integrate_coordinate(
        grid,
        stats.norm(start_mean, start_sd),
        lambda x: stats.norm(0.99 * x, 0.15),
        stats.norm.logpdf(data[["y"]].to_numpy(), (grid - 2) ** 2, 1.5),
    )
    run = lz.run_filter(squared, data, {"unit": unit, "start_mean": start_mean, "start_sd": start_sd})
    assert run.filter == "product-grid"
    assert run.loglik == pytest.approx(loglik + draw_companion(ROW_COUNT)[1], abs=TOLERANCE)
    np.testing.assert_allclose(run.states("smoothed")["x"]["mean"] / unit, means, atol=0.02)
    first_prediction = run.states("predicted")["x"].iloc[0] / unit
    assert first_prediction["upper"] == pytest.approx(start_mean + 1.96 * start_sd, abs=0.01 * start_sd)


def test_loglik_with_nearly_known_start_matches_quadrature():
    data = simulate_squared()
    grid = np.linspace(3, 11, 120)
    log_likelihoods = stats.norm.logpdf(data[["y"]].to_numpy(), (grid - 2) ** 2, 1.5)
    later_loglik, _ = integrate_coordinate(
        grid, stats.norm(0.99 * 8, 0.15), lambda x: stats.norm(0.99 * x, 0.15), log_likelihoods[1:]
    )
    expected = stats.norm.logpdf(data["y"][0], 36, 1.5) + later_loglik + draw_companion(ROW_COUNT)[1]
    params = {"unit": 1.0, "start_mean": 8.0, "start_sd": 1e-7}
    assert lz.loglik(squared, data, params, filter="product-grid") == pytest.approx(expected, abs=TOLERANCE)


def test_loglik_beyond_budget_refuses_before_large_pass(monkeypatch):
    data = simulate_squared().assign(y=1e10)
    params = {"unit": 1.0, "start_mean": 0.0, "start_sd": 3.0}
    node_counts = []
    initialize = recursion.Recursion.__init__

    def record_size(self, tabulator, axes, block_size):
        node_counts.append(max(len(axis.values) for axis in axes[1]))
        initialize(self, tabulator, axes, block_size)

    monkeypatch.setattr(recursion.Recursion, "__init__", record_size)
    with pytest.raises(lz.InferenceError, match="expected at most 15 s and 500 MB"):
        lz.loglik(squared, data, params, filter="product-grid")
    assert max(node_counts) < 300
    with pytest.raises(lz.InferenceError, match="1020 rows"):
        lz.loglik(squared, pd.concat([data] * 34, ignore_index=True), params, filter="product-grid")


@pytest.mark.thorough
def test_loglik_with_linear_locations_and_large_grid_refuses_before_any_pass(monkeypatch):
    monkeypatch.delattr(recursion.Recursion, "run_forward")
    data = pd.DataFrame({"y": np.zeros(90), "w": 0.0})
    with pytest.raises(lz.InferenceError, match="the first pass would take"):
        lz.loglik(robust_level, data, {"step_sd": 0.004, "df": 4.0}, filter="product-grid")


def test_explain_selects_product_grid_only_where_needed():
    data = simulate_squared()
    assert "Filter: product-grid" in squared.explain(data)
    log_concave = lz.model(
        lambda: add_companion(dist.Normal(0, 1), lambda x: dist.Normal(x, 1), lambda x: dist.Laplace(x, 1))
    )
    assert "product-grid: also applies, if named" in log_concave.explain(data)
    counts = lz.model(lambda: add_companion(dist.Poisson(1), lambda x: dist.Poisson(1.0 + x), dist.Normal))
    assert "product-grid: no, Poisson does not have a fixed support" in counts.explain(data)


def assert_matches_dense_gaussian(run, dense, row_count):
    assert run.loglik == pytest.approx(dense.compute_loglik(), abs=TOLERANCE)
    for column, name in enumerate(run.observed):
        expected = [dense.compute_score(row, [column]) for row in range(row_count)]
        np.testing.assert_allclose(run.scores[name], expected, atol=2e-3)
    for kind in STATE_KINDS:
        mean, sd = dense.compute_moments(kind)
        states = run.states(kind)
        np.testing.assert_allclose((select_statistic(states, "mean") - mean) / sd, 0, atol=0.005)
        np.testing.assert_allclose(select_statistic(states, "sd"), sd, rtol=0.01)
        np.testing.assert_allclose((select_statistic(states, "upper") - mean) / sd, 1.96, atol=0.02)


def test_run_filter_with_covariates_lags_and_gaps_matches_dense_conditionals():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(12, 4)), columns=["a", "b", "u", "v"])
    data.loc[[0, 5, 6], "a"] = np.nan
    data.loc[[5, 11], "b"] = np.nan
    slope = np.array([[0.8, 0.0], [0.4, 0.5]])
    design = np.array([[1.0, 0.0], [0.5, 1.0]])
    model = build_model(
        dist.Normal(jnp.array([0.5, -0.5]), 1.0),
        lambda x, step: dist.Normal(slope @ x + jnp.array([step.data["u"] + step.previous["v"], 0]), 0.7),
        lambda x, step: {"a": dist.Normal(x[0], 1), "b": dist.Normal(design[1] @ x, 1)},
    )
    intercepts = np.outer(data["u"] + data["v"].shift(), [1, 0])
    y = data[["a", "b"]].to_numpy()
    dense = DenseGaussian(
        np.array([0.5, -0.5]), np.eye(2), slope, intercepts, 0.49 * np.eye(2), design, np.eye(2), y
    )
    assert_matches_dense_gaussian(lz.run_filter(model, data, {}, filter="product-grid"), dense, len(data))


@pytest.mark.thorough
def test_run_filter_with_correlated_steps_matches_dense_conditionals():
    y = np.random.default_rng(0).normal(size=(12, 2))
    model = build_model(
        dist.MultivariateNormal(jnp.zeros(2), 2 * TRANSITION_COVARIANCE),
        lambda x, step: dist.MultivariateNormal(TRANSITION_MATRIX @ x, TRANSITION_COVARIANCE),
        lambda x, step: {("a", "b"): dist.Normal(x, 1)},
    )
    data = pd.DataFrame(y, columns=["a", "b"])
    identity = np.eye(2)
    dense = DenseGaussian(
        np.zeros(2),
        2 * TRANSITION_COVARIANCE,
        TRANSITION_MATRIX,
        0 * y,
        TRANSITION_COVARIANCE,
        identity,
        identity,
        y,
    )
    run = lz.run_filter(model, data, {}, filter="product-grid")
    assert_matches_dense_gaussian(run, dense, len(y))
    last_mean = dense.compute_moments("filtered")[0][-1]
    forecast_means = select_statistic(run.forecast(1), "mean")[0, 2:]
    np.testing.assert_allclose(forecast_means, TRANSITION_MATRIX @ last_mean, atol=4 / 8192**0.5)


@pytest.mark.thorough
def test_run_filter_with_level_shift_keeps_path_through_tiny_masses():
    row_count = 90
    rng = np.random.default_rng(0)
    y = np.where(np.arange(row_count) < 45, 0.0, 14.0) + 0.3 * rng.normal(size=row_count)
    w, companion_loglik = draw_companion(row_count)
    grid = np.linspace(-3, 17, 300)
    log_likelihoods = stats.t.logpdf(y[:, None], 30, grid, 0.3)
    loglik, means = integrate_coordinate(grid, stats.norm(), lambda x: stats.norm(x, 0.07), log_likelihoods)
    run = lz.run_filter(robust_level, pd.DataFrame({"y": y, "w": w}), {"step_sd": 0.07, "df": 30.0})
    assert (run.filter, means[-1] > 13) == ("product-grid", True)
    assert run.scores["y"].iloc[45:60].sum() < np.log(1e-300)
    assert run.loglik == pytest.approx(loglik + companion_loglik, abs=TOLERANCE)
    np.testing.assert_allclose(run.states("smoothed")["x"]["mean"], means, atol=0.01)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("initial", "transition", "scipy_initial", "scipy_transition", "grid"),
    [
        (
            dist.Gamma(0.8, 1),
            lambda x: dist.Gamma(0.7 + 2 * x, 3),
            stats.gamma(0.8),
            lambda x: stats.gamma(0.7 + 2 * x, scale=1 / 3),
            np.linspace(0, 1.9, 302)[1:] ** 3,
        ),
        (
            dist.HalfNormal(1),
            lambda x: dist.TruncatedNormal(0.7 * x, 0.5, low=0),
            stats.halfnorm(),
            lambda x: stats.truncnorm(-1.4 * x, np.inf, 0.7 * x, 0.5),
            (np.arange(300) + 0.5) / 60,
        ),
        (
            dist.Normal(0, 1),
            lambda x: dist.Cauchy(0.5 * x, 0.3),
            stats.norm(),
            lambda x: stats.cauchy(0.5 * x, 0.3),
            np.linspace(-5, 7, 200),
        ),
    ],
    ids=["gamma", "truncated", "cauchy"],
)
def test_loglik_with_bounds_or_heavy_tails_matches_quadrature(
    initial, transition, scipy_initial, scipy_transition, grid
):
    y = np.random.default_rng(0).normal(0.7, 0.7, ROW_COUNT)
    w, companion_loglik = draw_companion(ROW_COUNT)
    loglik, means = integrate_coordinate(
        grid, scipy_initial, scipy_transition, stats.norm.logpdf(y[:, None], grid, 0.5)
    )
    model = lz.model(lambda: add_companion(initial, transition, lambda x: dist.Normal(x, 0.5)))
    run = lz.run_filter(model, pd.DataFrame({"y": y, "w": w}), {})
    assert run.filter == "product-grid"
    assert run.loglik == pytest.approx(loglik + companion_loglik, abs=TOLERANCE)
    np.testing.assert_allclose(run.states("smoothed")["x"]["mean"], means, atol=0.005)


@pytest.mark.thorough
def test_loglik_with_rare_jumps_far_wider_than_the_path_matches_enumeration():
    y = np.array([0.1, -0.2, 0.0, 3.1, 2.8, 3.0])
    model = build_model(
        {"x": dist.Normal(0, 0.5), "jump": dist.Bernoulli(0.01)},
        lambda state, step: {
            "x": dist.Normal(state["x"], jnp.where(state["jump"], 40.0, 0.2)),
            "jump": dist.Bernoulli(0.01),
        },
        lambda state, step: {"y": dist.Normal(state["x"], 0.2)},
    )
    terms = []
    for jumps in product((0, 1), repeat=len(y) - 1):
        variances = np.cumsum([0.25, *np.where(jumps, 40.0, 0.2) ** 2])
        covariance = np.minimum.outer(variances, variances) + 0.04 * np.eye(len(y))
        terms.append(
            stats.bernoulli.logpmf(jumps, 0.01).sum() + stats.multivariate_normal(cov=covariance).logpdf(y)
        )
    loglik = lz.loglik(model, pd.DataFrame({"y": y}), {}, filter="product-grid")
    assert loglik == pytest.approx(special.logsumexp(terms), abs=TOLERANCE)


def test_run_filter_with_discrete_components_keeps_zero_probabilities():
    regime_matrix = np.array([[0.9, 0.1], [0.0, 1.0]])  # the data return to the first regime, which cannot
    y = np.repeat([0.0, 30.0, 0.0], 4) + np.tile([0.0, 1.0, 2.0], 4)
    model = build_model(
        {"count": dist.Binomial(2, 0.5), "regime": dist.Bernoulli(0.5)},
        lambda state, step: {
            "regime": dist.Categorical(jnp.asarray(regime_matrix)[state["regime"]]),
            "count": lambda new: dist.Binomial(2, 0.2 + 0.3 * new["regime"] + 0.1 * state["count"]),
        },
        lambda state, step: {"y": dist.Normal(30 * state["regime"] + state["count"], 1)},
    )
    count, regime = np.array(list(product(range(3), range(2)))).T
    kernel = regime_matrix[np.ix_(regime, regime)] * stats.binom.pmf(
        count, 2, 0.2 + 0.3 * regime + 0.1 * count[:, None]
    )
    with np.errstate(divide="ignore"):
        loglik, masses = integrate_path(
            np.log(stats.binom.pmf(count, 2, 0.5) / 2),
            np.log(kernel),
            stats.norm.logpdf(y[:, None], 30 * regime + count),
        )
    run = lz.run_filter(model, pd.DataFrame({"y": y}), {})
    assert (run.filter, run.loglik) == ("product-grid", pytest.approx(loglik, abs=1e-5))
    np.testing.assert_allclose(
        select_statistic(run.states(), "mean"), masses @ np.c_[count, regime], atol=1e-3
    )


@pytest.mark.thorough
def test_loglik_with_invalid_argument_at_likely_states_raises_model_error():
    model = lz.model(
        lambda: add_companion(dist.Normal(2, 1), lambda x: dist.Laplace(x, 0.5), lambda x: dist.Normal(0, x))
    )
    data = pd.DataFrame({"y": np.ones(ROW_COUNT), "w": 0.0})
    with pytest.raises(lz.ModelError, match="Normal's scale is invalid"):
        lz.loglik(model, data, {}, filter="product-grid")


@pytest.mark.thorough
def test_fit_searches_with_particles_and_reports_product_grid():
    model = robust_level.fix(df=4.0)
    data = lz.simulate(model, {"step_sd": 0.3}, ROW_COUNT, seed=0).data
    fit = lz.fit(model, data, method="mle", seed=0)
    likelihood = lz.Likelihood(model, data, filter="product-grid")
    assert (fit.run.filter, fit.loglik_error) == ("product-grid", 0.0)
    neighbours = [likelihood({"step_sd": factor * fit.params["step_sd"]}) for factor in (0.8, 1.25)]
    assert fit.loglik > max(neighbours)
