"""The adapted particle filter against dense Gaussians, quadrature and changes of variables."""

from itertools import pairwise

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from filter_support import PANEL_PARAMS, STATE_KINDS, panel, simulate_panel
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import MAX_Z_SCORE, assert_within_monte_carlo, build_model, select_statistic

import latentzoo as lz
from latentzoo.inference.filters.adapted.conditioning import condition_factor
from latentzoo.inference.likelihood import find_filter, list_particle_filters

ROW_COUNT = 30
ERROR_PERSISTENCE = 0.9
ERROR_SD = 0.1
STATIONARY_ERROR_SD = ERROR_SD / (1 - ERROR_PERSISTENCE**2) ** 0.5


def run_forward_backward(initial_masses, kernels):
    """Return the scores, and the filtered and smoothed masses. `kernels` include the rows' likelihoods."""
    scores = [np.log(initial_masses.sum())]
    filtered = [initial_masses / initial_masses.sum()]
    for kernel in kernels:
        masses = filtered[-1] @ kernel
        scores.append(np.log(masses.sum()))
        filtered.append(masses / masses.sum())
    smoothed = [filtered[-1]]
    backward = np.ones(len(initial_masses))
    for masses, kernel in zip(filtered[-2::-1], kernels[::-1], strict=True):
        backward = kernel @ backward
        smoothed.insert(0, masses * backward / (masses @ backward))
    return np.array(scores), {"filtered": np.array(filtered), "smoothed": np.array(smoothed)}


def assert_unbiased(model, data, params, expected, particle_count=256, run_count=64):
    likelihood = lz.Likelihood(model, data, filter="adapted", particles=particle_count)
    logliks = np.array([likelihood(params, seed) for seed in range(run_count)])
    assert_within_monte_carlo(np.exp(logliks - expected), 1.0)


@given(st.integers(0, 2**32 - 1), st.integers(0, 2))
def test_condition_factor_with_singular_factors_matches_covariance_formulas(seed, noise_rank):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(4, 3))
    design = rng.normal(size=(2, 4))
    noise_factor = rng.normal(size=(2, 2)) * (np.arange(2) < noise_rank)
    result = condition_factor(factor[..., None], design[..., None], noise_factor[..., None])
    whitening, gain, log_normalizer, new_factor = (np.asarray(field)[..., 0] for field in result)
    covariance = factor @ factor.T
    innovation_covariance = design @ covariance @ design.T + noise_factor @ noise_factor.T
    np.testing.assert_allclose(whitening @ innovation_covariance @ whitening.T, np.eye(2), atol=1e-8)
    np.testing.assert_allclose(gain @ innovation_covariance, covariance @ design.T, atol=1e-8)
    np.testing.assert_allclose(new_factor @ new_factor.T, covariance - gain @ design @ covariance, atol=1e-8)
    assert log_normalizer == pytest.approx(-np.linalg.slogdet(2 * np.pi * innovation_covariance)[1] / 2)


@pytest.mark.thorough
def test_adapted_filter_with_linear_model_and_missing_values_gives_exact_loglik():
    data, dense = simulate_panel(2, 0.3)
    loglik = lz.loglik(panel, data, PANEL_PARAMS, filter="adapted", particles=4)
    assert loglik == pytest.approx(dense.compute_loglik(), abs=1e-9)


def build_persistent_error_case(compute_mean):
    """y = compute_mean(x) + error, with AR(1) errors and no other noise; and the quadrature over x."""
    model = build_model(
        {"x": dist.Normal(0, 1.5), "error": dist.Normal(0, STATIONARY_ERROR_SD)},
        lambda state, step: {
            "x": dist.Normal(0.9 * state["x"], 0.3),
            "error": dist.Normal(ERROR_PERSISTENCE * state["error"], ERROR_SD),
        },
        lambda state, step: {"y": dist.Delta(compute_mean(state["x"]) + state["error"])},
    )
    data = lz.simulate(model, {}, ROW_COUNT, seed=0).data
    grid, spacing = np.linspace(-4, 4, 801, retstep=True)
    errors = data["y"].to_numpy()[:, None] - np.asarray(compute_mean(grid))
    transition = stats.norm.pdf(grid, 0.9 * grid[:, None], 0.3) * spacing
    kernels = [
        transition * stats.norm.pdf(error, ERROR_PERSISTENCE * previous_error[:, None], ERROR_SD)
        for previous_error, error in pairwise(errors)
    ]
    initial = stats.norm.pdf(grid, 0, 1.5) * stats.norm.pdf(errors[0], 0, STATIONARY_ERROR_SD) * spacing
    return model, data, grid, errors, *run_forward_backward(initial, kernels)


def test_adapted_likelihood_with_persistent_errors_and_two_branches_is_unbiased():
    model, data, _, _, scores, _ = build_persistent_error_case(lambda x: (x - 0.5) ** 2)
    assert_unbiased(model, data, {}, scores.sum(), particle_count=1024)


@pytest.mark.thorough
def test_adapted_filter_with_persistent_errors_and_sign_symmetry_matches_quadrature():
    model, data, grid, errors, scores, masses = build_persistent_error_case(lambda x: x**2)
    runs = [lz.run_filter(model, data, {}, filter="adapted", particles=2048, seed=seed) for seed in range(16)]
    assert_within_monte_carlo([np.exp(run.loglik - scores.sum()) for run in runs], 1.0)
    assert_within_monte_carlo([np.exp(run.joint_scores() - scores) for run in runs], np.ones(ROW_COUNT))
    for kind, weights in masses.items():
        expected = np.column_stack([weights @ np.abs(grid), (weights * errors).sum(axis=1)])
        means = [select_statistic(run.states(kind), "mean") for run in runs]
        assert_within_monte_carlo(means, expected, max_error=0.01)
    expected_errors = ERROR_PERSISTENCE * (masses["filtered"] * errors).sum(axis=1)
    predicted_errors = [run.states("predicted")["error", "mean"] for run in runs]
    assert_within_monte_carlo(predicted_errors, np.append(0, expected_errors[:-1]), max_error=0.01)
    expected_forecast = masses["filtered"][-1] @ ((0.9 * grid) ** 2 + 0.3**2) + expected_errors[-1]
    assert_within_monte_carlo([run.forecast(1)["y", "mean"].item() for run in runs], expected_forecast)


@lz.model
def shifted_square():
    shift = numpyro.sample("shift", dist.Normal(0, 1))
    noise = numpyro.sample("noise", dist.Uniform(0, 1))
    return lz.StateSpace(
        initial=dist.Normal(0, 2),
        transition=lambda x, step: dist.Normal(0.8 * x, 0.5),
        observe=lambda x, step: {"y": dist.Normal((x - shift) ** 2, noise)},
    )


@pytest.mark.thorough
@pytest.mark.parametrize(("shift", "noise"), [(0.0, 0.0), (0.4, 1e-6), (1.5, 0.0), (-3.0, 1e-8)])
def test_adapted_likelihood_with_noise_free_square_sums_over_both_roots(shift, noise):
    params = {"shift": shift, "noise": noise}
    data = lz.simulate(shifted_square, params, ROW_COUNT, seed=1).data
    distances = np.sqrt(data["y"].to_numpy())[:, None]
    roots = shift + distances * [-1, 1]
    kernels = stats.norm.pdf(roots[1:, None], 0.8 * roots[:-1, :, None], 0.5)
    scores = run_forward_backward(stats.norm.pdf(roots[0], 0, 2), kernels)[0]
    assert_unbiased(shifted_square, data, params, scores.sum() - np.log(2 * distances).sum())


@pytest.mark.thorough
def test_default_likelihood_with_noise_free_sum_of_nonlinear_states_matches_quadrature():
    model = build_model(
        dist.Normal(np.zeros(2), 1),
        lambda x, step: dist.Normal(jnp.sin(x), np.array([0.5, 0.7])),
        lambda x, step: {"y": dist.Delta(x.sum())},
    )
    data = lz.simulate(model, {}, ROW_COUNT, seed=3).data
    first, spacing = np.linspace(-5, 5, 201, retstep=True)
    seconds = data[["y"]].to_numpy() - first
    kernels = [
        stats.norm.pdf(first, np.sin(first)[:, None], 0.5)
        * stats.norm.pdf(second, np.sin(previous_second)[:, None], 0.7)
        * spacing
        for previous_second, second in pairwise(seconds)
    ]
    scores = run_forward_backward(stats.norm.pdf(first) * stats.norm.pdf(seconds[0]) * spacing, kernels)[0]
    value, error = lz.Likelihood(model, data).estimate({})
    assert error < 0.08
    assert value == pytest.approx(scores.sum(), abs=MAX_Z_SCORE * error)


@pytest.mark.thorough
def test_adapted_likelihood_with_noise_free_curve_matches_quadrature_in_polar_coordinates():
    model = build_model(
        dist.Normal(np.array([2.0, 0.5]), 0.3),
        lambda x, step: dist.Normal(np.array([1.0, 0.97]) * x, np.array([0.1, 0.3])),
        lambda x, step: {"y": dist.Delta((x**2).sum())},
    )
    data = lz.simulate(model, {}, 10, seed=4).data
    angles, spacing = np.linspace(0, 2 * np.pi, 400, endpoint=False, retstep=True)
    points = np.sqrt(data["y"].to_numpy())[:, None, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    # The area element is dy d(angle) / 2.
    kernels = [
        stats.norm.pdf(new, [1.0, 0.97] * old[:, None], [0.1, 0.3]).prod(axis=-1) * spacing / 2
        for old, new in pairwise(points)
    ]
    initial = stats.norm.pdf(points[0], [2.0, 0.5], 0.3).prod(axis=-1) * spacing / 2
    assert_unbiased(model, data, {}, run_forward_backward(initial, kernels)[0].sum())


@pytest.mark.thorough
def test_adapted_filter_with_varying_covariance_counts_and_missing_values_matches_quadrature():
    def compute_mean(x, z):
        return (1 + 0.5 * jnp.tanh(x)) * z + x

    model = build_model(
        {"x": dist.Normal(0, 0.7), "z": dist.Normal(0.5, 0.8)},
        lambda state, step: {
            "x": dist.Normal(0.7 * state["x"], 0.5),
            "z": lambda new: dist.Normal(0.6 * state["z"], 0.5 * jnp.exp(new["x"] / 4)),
        },
        lambda state, step: {
            "y": dist.Normal(compute_mean(state["x"], state["z"]), 0.4),
            "count": dist.Poisson(jnp.exp(state["x"])),
        },
    )
    data = lz.simulate(model, {}, ROW_COUNT, seed=2).data.astype(float)
    data = data.mask(np.random.default_rng(0).random(data.shape) < 0.2)
    grid, spacing = np.linspace(-4.5, 4.5, 61, retstep=True)
    x, z = (axis.ravel() for axis in np.meshgrid(grid, grid, indexing="ij"))
    transition = stats.norm.pdf(x, 0.7 * x[:, None], 0.5) * spacing**2
    transition *= stats.norm.pdf(z, 0.6 * z[:, None], 0.5 * np.exp(x / 4))
    predicted = stats.norm.pdf(x, 0, 0.7) * stats.norm.pdf(z, 0.5, 0.8) * spacing**2
    densities = np.array(
        [
            stats.norm.pdf(data[["y"]], compute_mean(x, z), 0.4),
            stats.poisson.pmf(data[["count"]], np.exp(x)),
        ]
    )
    likelihoods = np.nan_to_num(densities, nan=1.0).prod(axis=0)
    masses = {"predicted": [], "filtered": [], "smoothed": []}
    for likelihood in likelihoods:
        masses["predicted"].append(predicted)
        masses["filtered"].append(predicted * likelihood / (predicted @ likelihood))
        predicted = masses["filtered"][-1] @ transition
    backward = np.ones(len(x))
    for filtered, likelihood in zip(masses["filtered"][::-1], likelihoods[::-1], strict=True):
        masses["smoothed"].insert(0, filtered * backward / (filtered @ backward))
        backward = transition @ (likelihood * backward)

    runs = [lz.run_filter(model, data, {}, filter="adapted", particles=2048, seed=seed) for seed in range(16)]
    expected_loglik = np.log((masses["predicted"] * likelihoods).sum(axis=1)).sum()
    assert_within_monte_carlo([np.exp(run.loglik - expected_loglik) for run in runs], 1.0)
    expected_densities = (masses["predicted"] * densities).sum(axis=-1).T
    assert_within_monte_carlo([np.exp(run.scores) for run in runs], expected_densities)
    for kind in STATE_KINDS:
        expected_means = masses[kind] @ np.column_stack([x, z])
        expected_sds = np.sqrt(masses[kind] @ np.column_stack([x, z]) ** 2 - expected_means**2)
        tables = [run.states(kind) for run in runs]
        assert_within_monte_carlo([select_statistic(table, "mean") for table in tables], expected_means)
        assert_within_monte_carlo([select_statistic(table, "sd") for table in tables], expected_sds)


@pytest.mark.parametrize(
    ("compute_mean", "state_sd", "noise_sd", "expected"),
    [
        (lambda u, z: jnp.abs(u) + 2 * z, lambda u: 1.0, lambda u: 1.0, True),
        (lambda u, z: u**2 * z, lambda u: 1.0, lambda u: 1.0, False),
        (lambda u, z: jnp.where(u > 0, z, 2 * z), lambda u: 1.0, lambda u: 1.0, False),
        (lambda u, z: jnp.sin(u) + z, jnp.exp, lambda u: 1.0, False),
        (lambda u, z: jnp.sin(u) + z, lambda u: 1.0, jnp.cosh, False),
    ],
)
def test_has_constant_covariance_holds_only_if_no_matrix_reads_nonlinear_state(
    compute_mean, state_sd, noise_sd, expected
):
    model = build_model(
        {"u": dist.Normal(0, 1), "z": dist.Normal(0, 1)},
        lambda x, step: {
            "u": dist.Normal(x["u"], jnp.cosh(x["u"])),
            "z": dist.Normal(x["z"], state_sd(x["u"])),
        },
        lambda x, step: {"y": dist.Normal(compute_mean(x["u"], x["z"]), noise_sd(x["u"]))},
    )
    structure = lz.Likelihood(model, pd.DataFrame({"y": [0.0, 1.0]})).traced_model.structure
    assert structure.is_linear.tolist() == [False, True]
    assert structure.has_constant_covariance == expected


@pytest.mark.parametrize(
    ("error_count", "expected"),
    [(1, ["guided", "adapted", "bootstrap"]), (3, ["adapted", "guided", "bootstrap"])],
)
def test_auto_selection_prefers_adapted_filter_for_many_error_states(error_count, expected):
    columns = tuple(range(error_count))
    model = build_model(
        {"x": dist.Normal(0, 1), "error": dist.Normal(np.zeros(error_count), 1)},
        lambda state, step: {"x": dist.Normal(state["x"], 1), "error": dist.Normal(state["error"], 1)},
        lambda state, step: {columns: dist.Normal(jnp.exp(state["x"]) + state["error"], 0.01)},
    )
    likelihood = lz.Likelihood(model, pd.DataFrame(np.ones((2, error_count))))
    assert [state_filter.name for state_filter in list_particle_filters(likelihood)] == expected
    assert find_filter(likelihood, "rao-blackwell").name == "rao-blackwell"  # as a saved fit may record
