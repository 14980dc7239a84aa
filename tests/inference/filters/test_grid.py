"""The grid filter, against dense joint Gaussians, enumeration and a fixed, fine grid."""

from itertools import product

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from filter_support import STATE_KINDS, run_reference_filter
from scipy import stats
from support import AR, VOLATILITY, DenseGaussian, build_model, noisy_ar, select_statistic, volatility

import latentzoo as lz
from latentzoo.inference.filters.grid import refinement
from latentzoo.inference.filters.grid.kernel_options import KernelOptions


def test_grid_with_linear_model_matches_dense_conditionals():
    data = lz.simulate(noisy_ar, AR, 30, seed=3).data
    data.iloc[[0, 7, 8, 29]] = np.nan
    one = np.ones((1, 1))
    dense = DenseGaussian(
        np.zeros(1), one, 0.8 * one, np.zeros((30, 1)), 0.36 * one, one, 0.25 * one, data.to_numpy()
    )
    run = lz.run_filter(noisy_ar, data, AR, filter="grid")
    assert run.loglik == pytest.approx(dense.compute_loglik(), abs=1e-3)
    assert lz.loglik(noisy_ar, data, AR) == pytest.approx(dense.compute_loglik(), abs=1e-10)
    np.testing.assert_allclose(
        run.scores["y"], [dense.compute_score(row, [0]) for row in range(30)], atol=1e-5
    )
    for kind in STATE_KINDS:
        mean, sd = dense.compute_moments(kind)
        np.testing.assert_allclose(select_statistic(run.states(kind), "mean"), mean, atol=1e-5)
        np.testing.assert_allclose(
            select_statistic(run.states(kind), "lower"), stats.norm.ppf(0.025, mean, sd), atol=0.01
        )


def test_run_grids_in_larger_kernel_equals_kernel_of_exact_size():
    likelihood = lz.Likelihood(noisy_ar, lz.simulate(noisy_ar, AR, 30, seed=3).data, filter="grid")
    thetas = np.tile(likelihood.traced_model.pack_params(AR), (6, 1))
    # From ranges that cut the mass off to those that do not resolve a step.
    limits = list(np.exp(np.random.default_rng(0).uniform(-1, 3.5, (6, 2))) * [-1, 1])
    exact, masked = (
        refinement.run_grids(likelihood.bound_model, 40, KernelOptions(capacity, False), thetas, limits, True)
        for capacity in (40, 112)
    )
    for expected, actual in zip(exact, masked, strict=True):
        for expected_field, actual_field in zip(expected, actual, strict=True):
            np.testing.assert_allclose(actual_field, expected_field, rtol=1e-8, atol=1e-12)


@pytest.mark.thorough
def test_grid_with_state_leaving_initial_range_matches_kalman():
    model = build_model(
        dist.Normal(0, 1),
        lambda x, step: dist.Normal(x + 0.3, 0.5),
        lambda x, step: {"y": dist.Normal(x, 0.4)},
    )
    data = lz.simulate(model, {}, 150, seed=0).data
    assert data["y"].max() > 25
    expected = lz.loglik(model, data, {}, filter="kalman")
    assert lz.loglik(model, data, {}, filter="grid") == pytest.approx(expected, abs=0.005)


@pytest.mark.thorough
def test_grid_with_time_varying_steps_matches_kalman():
    @lz.model
    def driven_ar():
        slope = numpyro.sample("slope", dist.Normal())
        shock = numpyro.sample("shock", dist.LogNormal())
        return lz.StateSpace(
            initial=dist.Normal(0, 1),
            transition=lambda x, step: dist.Normal(slope * x + step.data["u"], shock * (1 + step.data["u"])),
            observe=lambda x, step: {"y": dist.Normal(x, 0.7)},
        )

    rng = np.random.default_rng(0)
    data = pd.DataFrame({"u": rng.uniform(size=16), "y": rng.normal(size=16)})
    params = {"slope": 0.6, "shock": 0.5}
    grid, kalman = (lz.Likelihood(driven_ar, data, filter=name) for name in ("grid", "kalman"))
    assert grid(params) == pytest.approx(kalman(params), abs=1e-5)
    assert grid.gradient(params) == pytest.approx(kalman.gradient(params), abs=1e-4)


def test_grid_with_discrete_regimes_equals_enumeration():
    matrix = np.array([[0.9, 0.1], [0.3, 0.7]])
    means = np.array([0.0, 2.0])
    model = build_model(
        dist.Categorical(jnp.array([0.5, 0.5])),
        lambda regime, step: dist.Categorical(jnp.asarray(matrix)[regime]),
        lambda regime, step: {"y": dist.Normal(jnp.asarray(means)[regime], 1.0)},
    )
    y = np.array([0.2, 1.9, 2.4, -0.3, 1.0, 0.1])
    paths = np.array(list(product([0, 1], repeat=6)))
    path_probabilities = 0.5 * matrix[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    joint = path_probabilities * stats.norm.pdf(y, means[paths]).prod(axis=1)
    run = lz.run_filter(model, pd.DataFrame({"y": y}), {})
    assert run.filter == "grid"
    assert run.loglik == pytest.approx(np.log(joint.sum()), abs=1e-12)
    np.testing.assert_allclose(run.states()["state", "mean"], joint @ paths / joint.sum(), atol=1e-12)


@pytest.mark.thorough
def test_grid_with_positive_state_matches_reference_quadrature():
    model = build_model(
        dist.Gamma(4.0, 1.0),
        lambda x, step: dist.Gamma(20.0, 20 / (0.8 * x + 0.8)),
        lambda x, step: {"n": dist.Poisson(x)},
    )
    data = lz.simulate(model, {}, 40, seed=0).data
    spacing = 0.02
    x = np.arange(0.01, 30, spacing)
    matrix = stats.gamma.pdf(x, 20, scale=(0.8 * x[:, None] + 0.8) / 20) * spacing
    likelihoods = [stats.poisson.pmf(count, x) for count in data["n"]]
    scores, _ = run_reference_filter(
        stats.gamma.pdf(x, 4) * spacing, lambda masses: masses @ matrix, likelihoods
    )
    assert lz.loglik(model, data, {}, filter="grid") == pytest.approx(scores.sum(), abs=0.005)


def test_grid_with_partly_missing_mixture_marginalizes_missing_column():
    locs = np.array([[0.0, 1.0], [2.0, -1.0]])
    model = build_model(
        dist.Normal(0, 1),
        lambda x, step: dist.Normal(0, 1),
        lambda x, step: {
            ("a", "b"): dist.MixtureSameFamily(
                dist.Categorical(jnp.array([0.3, 0.7])), dist.Normal(locs + x, 1.0).to_event(1)
            )
        },
    )
    data = pd.DataFrame({"a": [np.nan], "b": [0.4]})
    expected = np.log(np.dot([0.3, 0.7], stats.norm.pdf(0.4, locs[:, 1], 2**0.5)))
    assert lz.loglik(model, data, {}, filter="grid") == pytest.approx(expected, abs=1e-5)


def test_grid_gradient_after_remote_parameters_is_unchanged():
    likelihood = lz.Likelihood(volatility, lz.simulate(volatility, VOLATILITY, 60).data)
    grid_filter = likelihood.filters[0]
    theta = likelihood.traced_model.pack_params(VOLATILITY)
    expected = grid_filter.compute_value_and_gradient(theta)[0]
    remote_theta = likelihood.traced_model.pack_params({"mu": 0.0, "phi": 1 - 1e-8, "sigma": 1e6})
    for _ in range(2):  # a far larger grid is cached only at the second call
        assert np.isnan(grid_filter.compute_value_and_gradient(remote_theta)[0])
    assert grid_filter.compute_value_and_gradient(theta)[0] == pytest.approx(expected, abs=0.005)


@pytest.mark.thorough
def test_grid_objective_at_outlying_parameters_neither_builds_nor_caches_large_grid(monkeypatch):
    params = VOLATILITY | {"mean": 0.0, "rho": -0.5}
    likelihood = lz.Likelihood(lz.models.sv(leverage=True), lz.simulate(volatility, VOLATILITY, 60).data)
    objective = likelihood.filters[0].build_objective()
    theta = likelihood.traced_model.pack_params(params)
    grid_sizes = []
    run_grids = refinement.run_grids

    def record_grid_size(bound, size, *arguments):
        grid_sizes.append(size)
        return run_grids(bound, size, *arguments)

    monkeypatch.setattr(refinement, "run_grids", record_grid_size)
    first_value = objective(theta, 0.0)[0]
    first_size = grid_sizes[-2]  # each check runs the fine grid, then the coarse one
    with pytest.raises(lz.InferenceError, match="no grid"):
        objective(likelihood.traced_model.pack_params(params | {"phi": 0.9999, "sigma": 0.002}), 0.0)
    assert max(grid_sizes) <= 3 * first_size
    assert objective(theta, 0.0)[0] == first_value
    assert grid_sizes[-2] == first_size
