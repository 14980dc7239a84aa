"""The guided filter where the state path has several modes, against quadrature.

One program covers all cases, so that they share compiled code. Its two coordinates are independent, and so
the reference is a pair of one-dimensional quadratures.
"""

from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from filter_support import STATE_KINDS, run_reference_filter
from scipy import stats
from support import assert_within_monte_carlo, build_model

import latentzoo as lz
from latentzoo.inference.filters.guided.splicing import GuideTrellis
from latentzoo.inference.filters.guided.variational import Guide, GuideFit, LinearizedPrior

ROW_COUNT = 48
SPACING = 0.02
DEFAULTS = {
    **dict.fromkeys(("linear", "square", "absolute", "sine", "well"), 0.0),
    **{"a": 1.0, "phi": 0.97, "q": 0.2, "r": 0.2, "s0": 3.0, "df": 1e4, "unit": 1.0},
}


class Case(NamedTuple):
    params: dict
    start: float = 1.0
    shift: float = 0.0  # of the state, on the middle row
    has_gap: bool = False


CASES = {
    "distant branch": Case({"square": 0.5, "a": 2.0, "q": 0.1}, start=7.0),
    "wide start": Case({"square": 0.5, "a": 2.0, "q": 0.1, "s0": 1e4}, start=7.0),
    "small unit": Case({"square": 0.5, "unit": 1e-8}),
    "crossings": Case({"absolute": 1.0, "r": 0.05, "phi": 1.0}),
    "gap": Case({"absolute": 1.0, "phi": 0.99}, start=3.0, has_gap=True),
    "sine": Case({"sine": 1.0, "linear": 0.15, "phi": 0.99}, shift=5.0),
    "double well": Case({"linear": 1.0, "phi": 0.0, "well": 2.0, "q": 0.45, "r": 4.0, "s0": 1.0}),
    "outliers": Case({"linear": 1.0, "df": 1.0, "q": 0.5, "r": 0.1}),
    "level shift": Case({"linear": 1.0, "df": 3.0, "r": 0.1, "phi": 1.0}, shift=5.0),
}


def compute_drift(xp, x, p):
    return p["phi"] * x + p["well"] * xp.tanh(x)


def compute_link(xp, x, p):
    deviation = x - p["a"]
    return (
        p["linear"] * x + p["square"] * deviation**2 + p["absolute"] * abs(deviation) + p["sine"] * xp.sin(x)
    )


@lz.model
def multimodal():
    p = {name: numpyro.sample(name, dist.Normal(0, 1)) for name in DEFAULTS}
    unit = p["unit"]
    return lz.StateSpace(
        initial={"x": dist.Normal(0.0, unit * p["s0"]), "z": dist.Normal(0.0, 1.0)},
        transition=lambda state, step: {
            "x": dist.Normal(unit * compute_drift(jnp, state["x"] / unit, p), unit * p["q"]),
            "z": dist.Normal(0.8 * state["z"], 0.3),
        },
        observe=lambda state, step: {
            "y": dist.StudentT(p["df"], compute_link(jnp, state["x"] / unit, p), p["r"]),
            "w": dist.Normal(state["z"], 0.5),
        },
    )


@cache
def simulate_case(name):
    case = CASES[name]
    p = DEFAULTS | case.params
    rng = np.random.default_rng(0)
    path = [case.start]
    for row in range(1, ROW_COUNT):
        path.append(rng.normal(compute_drift(np, path[-1], p), p["q"]) + case.shift * (row == ROW_COUNT // 2))
    y = compute_link(np, np.array(path), p) + p["r"] * rng.standard_t(p["df"], ROW_COUNT)
    if case.has_gap:
        y[15:35] = np.nan
    return pd.DataFrame({"y": y, "w": rng.normal(0, 0.7, ROW_COUNT)}), p


def integrate(grid, initial_sd, next_means, noise_sd, likelihoods):
    """Return the scores, and the masses on `grid` by kind of state."""
    matrix = stats.norm.pdf(grid, next_means[:, None], noise_sd) * SPACING
    initial_masses = stats.norm.pdf(grid, 0, initial_sd) * SPACING
    scores, filtered = run_reference_filter(initial_masses, lambda masses: masses @ matrix, likelihoods)
    smoothed = filtered.copy()
    message = np.ones(len(grid))
    for row in reversed(range(ROW_COUNT - 1)):
        message = matrix @ (message * likelihoods[row + 1])
        message /= message.max()
        smoothed[row] *= message / (smoothed[row] @ message)
    predicted = np.vstack([initial_masses, filtered[:-1] @ matrix])
    return scores, dict(zip(STATE_KINDS, (predicted, filtered, smoothed), strict=True))


def compute_reference(data, p):
    """Return the joint scores, the grid of `x`, and its masses by kind of state."""
    grid = np.arange(-10, 10, SPACING)
    likelihoods = stats.t.pdf(data[["y"]].to_numpy(), p["df"], compute_link(np, grid, p), p["r"])
    likelihoods = np.nan_to_num(likelihoods, nan=1.0)
    scores, masses = integrate(grid, p["s0"], compute_drift(np, grid, p), p["q"], likelihoods)
    z_grid = np.arange(-5, 5, SPACING)
    z_scores, _ = integrate(
        z_grid, 1.0, 0.8 * z_grid, 0.3, stats.norm.pdf(data[["w"]].to_numpy(), z_grid, 0.5)
    )
    return scores + z_scores, grid, masses


def sample_likelihood_ratios(data, centre, params):
    """Return estimates of the likelihood at `params` over the true one, from guides found at `centre`."""
    likelihood = lz.Likelihood(multimodal, data, filter="guided")
    pack_params = likelihood.traced_model.pack_params
    compute_logliks = likelihood.filters[0].build_local_estimator(pack_params(centre), 2, 16)
    logliks = compute_logliks(np.tile(pack_params(params), (16, 1)), np.arange(16))
    return np.exp(logliks - compute_reference(data, params)[0].sum())


@pytest.mark.parametrize("name", CASES)
def test_guided_filter_with_several_modes_is_unbiased(name):
    data, params = simulate_case(name)
    assert_within_monte_carlo(sample_likelihood_ratios(data, params, params), 1.0, max_error=0.1)


def test_local_estimator_away_from_its_centre_follows_the_modes():
    data, centre = simulate_case("crossings")
    ratios = sample_likelihood_ratios(data, centre, centre | {"a": 1.5})
    assert_within_monte_carlo(ratios, 1.0, max_error=0.1)


def test_guided_filter_with_too_many_modes_raises():
    data, params = simulate_case("sine")
    with pytest.raises(lz.InferenceError, match="modes"):
        lz.loglik(multimodal, data, params | {"linear": 0.0, "phi": 1.0, "s0": 100.0}, filter="guided")


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["distant branch", "crossings", "gap", "double well", "level shift"])
def test_guided_states_with_several_modes_match_quadrature(name):
    data, params = simulate_case(name)
    scores, grid, masses = compute_reference(data, params)
    run = lz.run_filter(multimodal, data, params, filter="guided", particles=1024)
    np.testing.assert_allclose(run.joint_scores(), scores, atol=0.3)
    for kind in STATE_KINDS:
        mean = masses[kind] @ grid
        sd = np.sqrt(masses[kind] @ grid**2 - mean**2)
        states = run.states(kind)["x"]
        assert (np.abs(states["mean"] - mean) / sd).max() < 0.25
        assert np.median(states["sd"] / sd) == pytest.approx(1, abs=0.1)


@pytest.mark.thorough
def test_guided_filter_with_product_and_sign_symmetry_matches_quadrature():
    # Reversing the signs of both factors leaves the data unchanged, and the square hides a third sign.
    model = build_model(
        dist.Normal(jnp.array([0.3, 0.0, 0.5]), 1.5),
        lambda x, step: dist.Normal(0.95 * x, 0.3),
        lambda x, step: {
            "y": dist.Normal(x[0] * x[1], 0.5),
            "w": dist.StudentT(2.0, x[2] ** 2, 0.2),
        },
    )
    data = lz.simulate(model, {}, ROW_COUNT, seed=1).data
    spacing = 0.05
    grid = np.arange(-8, 8, spacing)
    matrix = stats.norm.pdf(grid, 0.95 * grid[:, None], 0.3) * spacing
    first, second, third = (stats.norm.pdf(grid, mean, 1.5) * spacing for mean in (0.3, 0.0, 0.5))
    product_scores, _ = run_reference_filter(
        np.outer(first, second),
        lambda masses: matrix.T @ masses @ matrix,
        [stats.norm.pdf(y, np.outer(grid, grid), 0.5) for y in data["y"]],
    )
    square_scores, _ = run_reference_filter(
        third, lambda masses: masses @ matrix, stats.t.pdf(data[["w"]].to_numpy(), 2, grid**2, 0.2)
    )
    likelihood = lz.Likelihood(model, data, filter="guided", particles=256)
    logliks = np.array([likelihood({}, seed) for seed in range(24)])
    assert_within_monte_carlo(
        np.exp(logliks - product_scores.sum() - square_scores.sum()), 1.0, max_error=0.15
    )


@pytest.mark.parametrize("seed", range(3))
def test_score_nodes_equals_enumeration_of_spliced_paths(seed):
    rng = np.random.default_rng(seed)
    means, row_elbos = rng.normal(size=(2, 3, 4))
    variances = np.full((4, 1, 1), 1e-12)  # so that a splice costs exactly the transition's log-density
    fits = [
        GuideFit(
            Guide(mean[:, None], *[variances] * 6),
            elbos.sum(),
            elbos,
            LinearizedPrior(np.r_[0, mean[:-1]][:, None], None, np.ones((4, 1, 1)), None),
        )
        for mean, elbos in zip(means, row_elbos, strict=True)
    ]
    paths = np.array(list(np.ndindex(3, 3, 3, 3)))
    observation_terms = row_elbos + np.diff(means, prepend=0) ** 2 / 2
    totals = (observation_terms[paths, range(4)] - np.diff(means[paths, range(4)], prepend=0) ** 2 / 2).sum(1)
    expected = [[totals[paths[:, row] == guide].max() for guide in range(3)] for row in range(4)]
    trellis = GuideTrellis(fits)
    np.testing.assert_allclose(trellis.score_nodes().smoothed, expected - totals.max(), atol=1e-9)
    np.testing.assert_array_equal(trellis.find_best_path(), paths[totals.argmax()])
