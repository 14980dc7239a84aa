"""The grid filter where the filtered mass does not show the path, against Kalman and dense quadrature."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from differential.quadrature import LogMatrix
from filter_support import STATE_KINDS
from scipy import special, stats
from support import build_model

import latentzoo as lz
from latentzoo.inference.filters.grid.peaks import limit_raised_peaks

ROW_COUNT = 48
LOGLIK_TOLERANCE = 0.01  # nats
STATE_TOLERANCE = 0.02  # standard deviations


def build_random_walk(build_noise):
    @lz.model
    def random_walk():
        start, shock, noise = (numpyro.sample(name, dist.LogNormal()) for name in ("start", "shock", "noise"))
        return lz.StateSpace(
            initial=dist.Normal(0, start),
            transition=lambda x, step: dist.Normal(x, shock),
            observe=lambda x, step: {"y": build_noise(x, noise)},
        )

    return random_walk


NORMAL_WALK = build_random_walk(dist.Normal)
STUDENT_WALK = build_random_walk(lambda x, noise: dist.StudentT(8.0, x, noise))


def compute_reference(points, log_initial, log_kernel, log_likelihoods):
    """Return the log-likelihood and the masses by kind, from the log-masses of a hidden Markov model."""
    forward = LogMatrix(log_kernel[None])
    backward = LogMatrix(log_kernel.T[None])
    filtered = [log_initial + log_likelihoods[0]]
    for row in log_likelihoods[1:]:
        filtered.append(forward.multiply(filtered[-1][None, None])[0, 0, : len(points)] + row)
    messages = [np.zeros(len(points))]
    for row in log_likelihoods[:0:-1]:
        messages.insert(0, backward.multiply((messages[0] + row)[None, None])[0, 0, : len(points)])
    masses = {
        "filtered": special.softmax(filtered, 1),
        "smoothed": special.softmax(np.add(filtered, messages), 1),
    }
    return special.logsumexp(filtered[-1]), masses


def assert_matches_reference(run, points, reference, name="state"):
    loglik, masses_by_kind = reference
    assert run.filter == "grid"
    assert run.loglik == pytest.approx(loglik, abs=LOGLIK_TOLERANCE)
    for kind, masses in masses_by_kind.items():
        mean = masses @ points
        sd = np.sqrt((masses * (points - mean[:, None]) ** 2).sum(axis=1))
        actual = run.states(kind)[name]
        np.testing.assert_array_less(np.abs(actual["mean"] - mean), STATE_TOLERANCE * sd + 1e-9)
        np.testing.assert_array_less(np.abs(actual["sd"] - sd), STATE_TOLERANCE * sd + 1e-9)


def simulate_level_shift(size):
    y = 0.1 * np.random.default_rng(0).standard_t(8, ROW_COUNT)
    y[-24:] += size
    return pd.DataFrame({"y": y})


def compute_student_walk_reference(data, params):
    y = data["y"].to_numpy()
    points, spacing = np.linspace(y.min() - 6, y.max() + 3, 700, retstep=True)
    return points, compute_reference(
        points,
        stats.norm.logpdf(points, 0, params["start"]) + np.log(spacing),
        stats.norm.logpdf(points, points[:, None], params["shock"]) + np.log(spacing),
        stats.t.logpdf(y[:, None], 8, points, params["noise"]),
    )


@pytest.mark.parametrize("distribution", [stats.norm, stats.cauchy], ids=lambda item: item.name)
def test_limit_raised_peaks_is_above_hidden_peak_and_within_twice_its_gain(distribution):
    rng = np.random.default_rng(0)
    positions = np.sort(rng.uniform(-1, 1, (200, 3)))
    midpoints = (positions[:, 1:] + positions[:, :-1]) / 2
    density = distribution(rng.uniform(*midpoints.T)[:, None], 10 ** rng.uniform(-9, -5, (200, 1)))
    exact = density.logpdf(positions)
    heights = density.logpdf(density.median())[:, 0]
    raised = np.where([False, True, False], 1e30, exact)
    limited = limit_raised_peaks(density.logpdf, positions, exact, raised)[:, 1]
    assert (limited >= heights).all()
    assert (limited <= 2 * heights - exact[:, 1] + 2).all()


@pytest.mark.parametrize("mean", [3.0, 12.0], ids=["clamped", "underflowing"])
def test_grid_with_absorbing_state_equals_enumeration(mean):
    model = build_model(
        dist.Bernoulli(0.01),
        lambda state, step: dist.Bernoulli(jnp.where(state == 1, 1.0, 0.02)),
        lambda state, step: {"y": dist.Normal(mean * state, 1.0)},
    )
    rows = np.arange(ROW_COUNT)
    y = np.random.default_rng(0).normal(size=ROW_COUNT) + mean * ((rows >= 4) & (rows < 20))
    paths = rows >= np.arange(ROW_COUNT + 1)[:, None]
    priors = np.r_[0.01, 0.99 * 0.02 * 0.98 ** rows[:-1], 0.99 * 0.98 ** rows[-1]]
    log_joints = np.log(priors) + stats.norm.logpdf(y, mean * paths).sum(axis=1)
    run = lz.run_filter(model, pd.DataFrame({"y": y}), {})
    assert run.loglik == pytest.approx(special.logsumexp(log_joints), abs=1e-9)
    np.testing.assert_allclose(run.states()["state", "mean"], special.softmax(log_joints) @ paths, atol=1e-9)


@pytest.mark.thorough
def test_grid_with_start_outside_transition_support_matches_quadrature():
    model = build_model(
        dist.Normal(0, 1),
        lambda x, step: dist.TruncatedNormal(0.9 * x, 0.5, low=0.0),
        lambda x, step: {"y": dist.Normal(x, 0.5)},
    )
    y = np.array([-0.8, 0.1, 0.6, -0.2, 0.9, 0.4, 0.0, 1.3])
    spacing = 0.02
    points = np.arange(-5 + spacing / 2, 5, spacing)
    locations = 0.9 * points[:, None]
    reference = compute_reference(
        points,
        stats.norm.logpdf(points) + np.log(spacing),
        stats.truncnorm.logpdf(points, -locations / 0.5, np.inf, locations, 0.5) + np.log(spacing),
        stats.norm.logpdf(y[:, None], points, 0.5),
    )
    assert_matches_reference(lz.run_filter(model, pd.DataFrame({"y": y}), {}), points, reference)


@pytest.mark.thorough
@pytest.mark.parametrize(("size", "shock"), [(12.0, 0.2), (20.0, 0.15)], ids=["outside", "underflowing"])
def test_grid_with_level_shift_under_student_noise_matches_quadrature(size, shock):
    data = simulate_level_shift(size)
    params = {"start": 0.3, "shock": shock, "noise": 0.1}
    points, reference = compute_student_walk_reference(data, params)
    assert reference[1]["filtered"][-1] @ points == pytest.approx(size, abs=0.5)
    assert_matches_reference(lz.run_filter(STUDENT_WALK, data, params), points, reference)


@pytest.mark.thorough
def test_grid_objective_and_evaluator_find_path_that_is_negligible_at_centre():
    data = simulate_level_shift(12.0)
    likelihood = lz.Likelihood(STUDENT_WALK, data)
    centre = {"start": 0.3, "shock": 0.07, "noise": 0.3}
    params = {"start": 0.3, "shock": 0.2, "noise": 0.1}
    thetas = np.array([likelihood.traced_model.pack_params(values) for values in (centre, params)])
    expected = [compute_student_walk_reference(data, values)[1][0] for values in (centre, params)]
    evaluator = likelihood.filters[0].build_evaluator(thetas[0], 0)
    np.testing.assert_allclose(evaluator.compute_logliks(thetas, np.zeros(2)), expected, rtol=0, atol=0.05)
    objective = likelihood.filters[0].build_objective()
    np.testing.assert_allclose([objective(theta, 1.0)[0] for theta in thetas], expected, rtol=0, atol=0.05)


@pytest.mark.thorough
def test_grid_objective_uses_mesh_only_where_optimistic_value_is_competitive():
    data = simulate_level_shift(20.0)
    likelihood = lz.Likelihood(STUDENT_WALK, data)
    grid_filter = likelihood.filters[0]
    params = {"start": 0.3, "shock": 0.15, "noise": 0.1}
    theta = likelihood.traced_model.pack_params(params)
    better_theta = likelihood.traced_model.pack_params({"start": 5.0, "shock": 3.0, "noise": 0.5})
    expected = compute_student_walk_reference(data, params)[1][0]

    objective = grid_filter.build_objective()
    assert objective(better_theta, 1.0)[0] > expected + 100
    with pytest.raises(lz.InferenceError, match="no grid"):
        objective(theta, 1.0)

    grid_filter.approximate_loglik(theta, 0)  # the best screened start, so far
    assert grid_filter.build_objective()(theta, 1.0)[0] == pytest.approx(expected, abs=0.05)
    grid_filter.approximate_loglik(better_theta, 0)
    with pytest.raises(lz.InferenceError, match="no grid"):
        grid_filter.build_objective()(theta, 1.0)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("start", "shock", "noise", "shift"),
    [(1e6, 0.3, 0.5, 0), (1e-7, 0.3, 0.5, 0), (1e8, 1e8, 1e4, 0), (1e-8, 2e-9, 5e-9, 4e-7)],
    ids=["wide start", "narrow start", "tight observations", "shift"],
)
def test_grid_with_extreme_scales_matches_kalman(start, shock, noise, shift):
    params = {"start": start, "shock": shock, "noise": noise}
    data = lz.simulate(NORMAL_WALK, params, 16, seed=0).data
    data.iloc[8:] += shift
    data.iloc[[0, 5, 15]] = np.nan
    kalman = lz.Likelihood(NORMAL_WALK, data, filter="kalman")
    grid = lz.Likelihood(NORMAL_WALK, data, filter="grid")
    expected_gradient = kalman.gradient(params)
    for name, derivative in grid.gradient(params).items():
        assert derivative * params[name] == pytest.approx(
            expected_gradient[name] * params[name], abs=0.01, rel=1e-4
        )
    expected = lz.run_filter(NORMAL_WALK, data, params, filter="kalman")
    actual = lz.run_filter(NORMAL_WALK, data, params, filter="grid")
    assert actual.loglik == pytest.approx(expected.loglik, abs=LOGLIK_TOLERANCE)
    np.testing.assert_allclose(actual.scores, expected.scores, rtol=0, atol=LOGLIK_TOLERANCE)
    for kind in STATE_KINDS:
        states = expected.states(kind)["state"]
        errors = (actual.states(kind)["state"] - states).abs().div(states["sd"], axis=0).max()
        assert errors[["mean", "sd"]].max() < STATE_TOLERANCE
        assert errors[["lower", "upper"]].max() < 0.1


@pytest.mark.thorough
def test_grid_with_second_mode_of_observations_outside_first_range_matches_quadrature():
    model = build_model(
        dist.Normal(0, 1),
        lambda x, step: dist.Normal(x + 0.05 * (9 - x), 0.3),
        lambda x, step: {"y": dist.Normal((x - 4) ** 2, 3.0)},
    )
    y = 25 + 3 * np.random.default_rng(0).normal(size=ROW_COUNT)
    points, spacing = np.linspace(-6, 14, 400, retstep=True)
    reference = compute_reference(
        points,
        stats.norm.logpdf(points) + np.log(spacing),
        stats.norm.logpdf(points, (0.95 * points + 0.45)[:, None], 0.3) + np.log(spacing),
        stats.norm.logpdf(y[:, None], (points - 4) ** 2, 3.0),
    )
    assert reference[1]["smoothed"][0] @ points > 8
    assert_matches_reference(lz.run_filter(model, pd.DataFrame({"y": y}), {}), points, reference)


@pytest.mark.thorough
def test_grid_with_regimes_and_bounded_start_matches_quadrature():
    matrix = np.array([[0.9, 0.1], [0.0, 1.0]])
    model = build_model(
        {"regime": dist.Bernoulli(0.3), "level": dist.Uniform(-1.0, 1.0)},
        lambda state, step: {
            "regime": dist.Categorical(jnp.asarray(matrix)[state["regime"]]),
            "level": lambda new: dist.Gumbel(0.8 * state["level"] + new["regime"], 0.4),
        },
        lambda state, step: {"y": dist.Normal(state["level"], 0.5)},
    )
    y = np.array([0.9, 0.2, 0.5, 1.9, 2.4, 3.3, 3.1, 4.4])
    spacing = 0.04
    points = np.tile(np.arange(-4 + spacing / 2, 9, spacing), 2)
    regimes = np.repeat([0, 1], len(points) // 2)
    with np.errstate(divide="ignore"):
        log_weights = np.log(spacing * matrix[regimes[:, None], regimes])
    reference = compute_reference(
        points,
        stats.uniform.logpdf(points, -1, 2) + stats.bernoulli.logpmf(regimes, 0.3) + np.log(spacing),
        stats.gumbel_r.logpdf(points, 0.8 * points[:, None] + regimes, 0.4) + log_weights,
        stats.norm.logpdf(y[:, None], points, 0.5),
    )
    run = lz.run_filter(model, pd.DataFrame({"y": y}), {})
    assert_matches_reference(run, points, reference, "level")
    assert_matches_reference(run, regimes, reference, "regime")
