"""Particle filters on a model with a sign-symmetric coordinate, against two-dimensional quadrature."""

from itertools import pairwise
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from filter_support import run_reference_filter
from scipy import stats
from support import MAX_Z_SCORE, assert_within_monte_carlo, build_model, select_statistic

import latentzoo as lz

ROW_COUNT = 56  # more than two blocks, so the sliding window's start advances
SQUARED_FACTOR = build_model(
    dist.Normal(jnp.array([-0.2, 0.0]), 0.3),
    lambda x, step: dist.Normal(jnp.array([0.97, 0.9]) * x, jnp.array([0.15, 0.1])),
    lambda x, step: {("a", "b"): dist.Normal(jnp.array([1.0, -0.5]) * x[0] ** 2 + x[1], 0.12)},
)


class Reference(NamedTuple):
    data: pd.DataFrame
    scores: np.ndarray
    means: dict  # by kind of state: the first coordinate's magnitude, and the second coordinate


@pytest.fixture(scope="module")
def reference():
    simulation = lz.simulate(SQUARED_FACTOR, {}, ROW_COUNT, seed=2)
    assert np.count_nonzero(np.diff(np.sign(simulation.states["state[0]"]))) >= 3
    spacing = 0.02
    u = np.linspace(-2.5, 2.5, 251)
    v = np.linspace(-1.5, 1.5, 151)
    u_matrix = stats.norm.pdf(u, 0.97 * u[:, None], 0.15) * spacing
    v_matrix = stats.norm.pdf(v, 0.9 * v[:, None], 0.1) * spacing
    initial_masses = np.outer(stats.norm.pdf(u, -0.2, 0.3), stats.norm.pdf(v, 0, 0.3)) * spacing**2
    square = u[:, None] ** 2
    likelihoods = [
        stats.norm.pdf(a, square + v, 0.12) * stats.norm.pdf(b, v - square / 2, 0.12)
        for a, b in simulation.data.to_numpy()
    ]
    scores, filtered = run_reference_filter(
        initial_masses, lambda masses: u_matrix.T @ masses @ v_matrix, likelihoods
    )
    message = np.ones_like(initial_masses)
    smoothed = np.empty_like(filtered)
    for row in reversed(range(ROW_COUNT)):
        smoothed[row] = filtered[row] * message / (filtered[row] * message).sum()
        message = u_matrix @ (message * likelihoods[row] / likelihoods[row].max()) @ v_matrix.T
    means = {
        kind: np.column_stack([masses.sum(axis=2) @ np.abs(u), masses.sum(axis=1) @ v])
        for kind, masses in (("filtered", filtered), ("smoothed", smoothed))
    }
    return Reference(simulation.data, scores, means)


def test_auto_filter_with_squared_factor_is_guided_and_within_its_error(reference):
    run = lz.run_filter(SQUARED_FACTOR, reference.data, {})
    assert run.filter == "guided"
    assert abs(run.loglik - reference.scores.sum()) < MAX_Z_SCORE * run.loglik_error < 0.7


@pytest.mark.thorough
@pytest.mark.parametrize("filter_name", ["guided", "rao-blackwell"])
def test_particle_filter_with_squared_factor_covers_both_signs(reference, filter_name):
    options = {"filter": filter_name, "particles": {"guided": 1000, "rao-blackwell": 4000}[filter_name]}
    runs = [lz.run_filter(SQUARED_FACTOR, reference.data, {}, seed=seed, **options) for seed in range(12)]
    assert list(runs[0].states().columns.unique(0)) == ["|state[0]|", "state[1]"]
    likelihood_ratios = [np.exp(run.loglik - reference.scores.sum()) for run in runs]
    assert_within_monte_carlo(likelihood_ratios, 1.0, max_error=0.1)
    scores = np.array([run.joint_scores() for run in runs])
    assert_within_monte_carlo(scores, reference.scores, max_error=0.05)
    assert np.median(scores.std(axis=0)) < 0.05
    for kind, expected in reference.means.items():
        assert_within_monte_carlo([select_statistic(run.states(kind), "mean") for run in runs], expected)


@lz.model
def tight_square():
    noise = numpyro.sample("noise", dist.HalfNormal(1))
    return lz.StateSpace(
        initial=dist.Normal(jnp.array([3.0, 0.0]), 0.3),
        transition=lambda x, step: dist.Normal(0.98 * x, 0.1),
        observe=lambda x, step: {"y": dist.Normal(x[0] ** 2 + x[1], noise)},
    )


@pytest.mark.thorough
def test_guided_filter_with_tight_observations_matches_noise_free_limit():
    data = lz.simulate(tight_square, {"noise": 0.003}, 32, seed=0).data
    spacing = 0.01
    grid = np.arange(-1, 5, spacing)
    residuals = data[["y"]].to_numpy() - grid**2  # the second coordinate, if there is no noise
    masses = stats.norm.pdf(grid, 3, 0.3) * stats.norm.pdf(residuals[0], 0, 0.3) * spacing
    matrix = stats.norm.pdf(grid, 0.98 * grid[:, None], 0.1) * spacing
    for previous, current in pairwise(residuals):
        masses = masses @ (matrix * stats.norm.pdf(current, 0.98 * previous[:, None], 0.1))
    likelihood = lz.Likelihood(tight_square, data, filter="guided", particles=16)
    logliks = np.array([likelihood({"noise": 0.003}, seed) for seed in range(64)])
    assert_within_monte_carlo(np.exp(logliks) / masses.sum(), 1.0, max_error=0.1)


@pytest.mark.thorough
@pytest.mark.parametrize("noise", [1e-4, 1e-5])
def test_guided_filter_with_almost_no_noise_raises_after_its_pilot(noise):
    data = lz.simulate(tight_square, {"noise": noise}, 32, seed=0).data
    with pytest.raises(lz.InferenceError, match="the guide is poor"):
        lz.loglik(tight_square, data, {"noise": noise}, filter="guided")
