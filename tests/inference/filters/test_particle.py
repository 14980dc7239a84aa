"""What the particle filters share, against exact solutions."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.api as sm
from filter_support import PANEL_PARAMS, STATE_KINDS, panel, run_reference_filter, simulate_panel
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import VOLATILITY, assert_within_monte_carlo, build_model, select_statistic, volatility

import latentzoo as lz
from latentzoo.inference.filters.particle.random_numbers import draw_standard_normals
from latentzoo.inference.filters.particle.tuning import MAX_PARTICLE_COUNT, find_particle_count


@pytest.mark.thorough
@pytest.mark.parametrize("filter_name", ["bootstrap", "guided", "rao-blackwell"])
def test_particle_filter_with_linear_model_centres_on_dense_conditionals(filter_name):
    data, dense = simulate_panel(2, 0.3)
    options = {"filter": filter_name, "particles": 4000}
    runs = [lz.run_filter(panel, data, PANEL_PARAMS, seed=seed, **options) for seed in range(16)]
    assert_within_monte_carlo(
        [np.exp(run.loglik - dense.compute_loglik()) for run in runs], 1.0, max_error=0.075
    )
    assert np.std([run.loglik for run in runs]) < 0.3
    for kind in STATE_KINDS:
        tables = [run.states(kind) for run in runs]
        mean, sd = dense.compute_moments(kind)
        assert_within_monte_carlo([select_statistic(table, "mean") for table in tables], mean)
        assert_within_monte_carlo([select_statistic(table, "sd") for table in tables], sd)
    assert_within_monte_carlo(
        [run.scores["b"] for run in runs], [dense.compute_score(row, [1]) for row in range(40)]
    )
    expected_joint_scores = [dense.compute_score(row, [0, 1, 2, 3]) for row in range(40)]
    assert_within_monte_carlo([run.joint_scores() for run in runs], expected_joint_scores)
    assert runs[0].ess.between(1, 4000.001).all()


@pytest.mark.thorough
@pytest.mark.parametrize("filter_name", ["guided", "bootstrap"])
def test_particle_likelihood_with_nonlinear_transition_and_missing_values_is_unbiased(filter_name):
    model = build_model(
        dist.Normal(0, 0.5),
        lambda h, step: dist.Normal(
            0.5 * h + 0.4 * jnp.tanh(h) - 0.1 * step.previous["r"] * jnp.exp(-h / 2), 0.3 + 0.05 * jnp.tanh(h)
        ),
        lambda h, step: {"r": dist.StudentT(6.0, 0, jnp.exp(h / 2))},
    )
    data = lz.simulate(model, {}, 50, seed=1).data
    data.iloc[[10, 11]] = np.nan
    spacing = 0.02
    h = np.arange(-6, 6, spacing)
    lagged_returns = iter(data["r"].ffill())

    def propagate(masses):
        loc = 0.5 * h + 0.4 * np.tanh(h) - 0.1 * next(lagged_returns) * np.exp(-h / 2)
        return masses @ stats.norm.pdf(h, loc[:, None], 0.3 + 0.05 * np.tanh(h)[:, None]) * spacing

    likelihoods = np.nan_to_num([stats.t.pdf(r, 6, scale=np.exp(h / 2)) for r in data["r"]], nan=1.0)
    expected = run_reference_filter(stats.norm.pdf(h, 0, 0.5) * spacing, propagate, likelihoods)[0].sum()
    assert lz.loglik(model, data, {}, filter="grid") == pytest.approx(expected, abs=0.005)
    likelihood = lz.Likelihood(model, data, filter=filter_name, particles=200)
    assert_within_monte_carlo([np.exp(likelihood({}, seed) - expected) for seed in range(200)], 1.0)


@pytest.mark.thorough
def test_smoothers_with_noise_free_lag_match_statsmodels_ar2():
    model = build_model(
        {"current": lz.Stationary(), "lag": lz.Stationary()},
        lambda x, step: {
            "current": dist.Normal(0.5 * x["current"] + 0.3 * x["lag"], 1.0),
            "lag": dist.Delta(x["current"]),
        },
        lambda x, step: {"y": dist.Normal(x["current"], 0.5)},
    )
    data = lz.simulate(model, {}, 60, seed=1).data
    expected = sm.tsa.SARIMAX(data["y"], order=(2, 0, 0), measurement_error=True).smooth(
        [0.5, 0.3, 0.25, 1.0]
    )
    kalman_run = lz.run_filter(model, data, {})
    assert kalman_run.loglik == pytest.approx(expected.llf, abs=1e-7)
    np.testing.assert_allclose(kalman_run.states()["current", "mean"], expected.smoothed_state[0], atol=1e-7)
    runs = [
        lz.run_filter(model, data, {}, filter="bootstrap", particles=4000, seed=seed) for seed in range(12)
    ]
    # Without a transition density, backward moves are rejected and early rows rest on few ancestors.
    means = [run.states()["current", "mean"] for run in runs]
    assert_within_monte_carlo(means, expected.smoothed_state[0], max_error=0.1)


@pytest.mark.thorough
@pytest.mark.parametrize("filter_name", ["grid", "guided", "bootstrap"])
def test_run_filter_with_changed_later_rows_keeps_earlier_results(filter_name):
    data = lz.simulate(volatility, VOLATILITY, 90, seed=0).data
    changed_data = data.copy()
    changed_data.iloc[60:] *= 3
    original = lz.run_filter(volatility, data, VOLATILITY, filter=filter_name, particles=256)
    changed = lz.run_filter(volatility, changed_data, VOLATILITY, filter=filter_name, particles=256)
    tolerance = 1e-6 if filter_name == "grid" else 0.0  # later rows may widen the grid
    for kind, row_count in (("filtered", 60), ("predicted", 61)):
        expected = select_statistic(original.states(kind), "mean")[:row_count]
        np.testing.assert_allclose(
            select_statistic(changed.states(kind), "mean")[:row_count], expected, rtol=0, atol=tolerance
        )
    np.testing.assert_allclose(changed.scores[:60], original.scores[:60], rtol=0, atol=tolerance)
    assert abs(original.states()["state", "mean"][59] - changed.states()["state", "mean"][59]) > 0.1


@pytest.mark.thorough
def test_estimate_error_over_many_seeds_matches_actual_error():
    data = lz.simulate(volatility, VOLATILITY, 200, seed=0).data
    likelihood = lz.Likelihood(volatility, data, filter="bootstrap")
    values, errors = np.array([likelihood.estimate(VOLATILITY, seed) for seed in range(60)]).T
    rms_error = np.sqrt(np.mean((values - lz.loglik(volatility, data, VOLATILITY)) ** 2))
    assert (
        0.6 < rms_error / np.sqrt(np.mean(errors**2)) < 1.6
    )  # four standard errors of a ratio from 60 draws
    assert likelihood(VOLATILITY, 3) == likelihood(VOLATILITY, 3) != likelihood(VOLATILITY, 4)


def test_loglik_with_large_error_at_max_particle_count_raises():
    model = build_model(
        dist.Normal(0, 1), lambda x, step: dist.Normal(x, 0.01), lambda x, step: {"y": dist.Normal(x, 0.01)}
    )
    with pytest.raises(
        lz.InferenceError, match=r"filter='bootstrap'.* standard error of .* expected <= 0\.6"
    ):
        lz.loglik(model, pd.DataFrame({"y": np.arange(16) * 0.1}), {}, filter="bootstrap")


@given(st.floats(0.1, 100))
def test_find_particle_count_with_square_root_noise_returns_smallest_sufficient_power_of_two(unit_noise):
    count, noise_sd = find_particle_count(lambda count: unit_noise / count**0.5, 1.0, 16)
    assert noise_sd == unit_noise / count**0.5 <= 1.0
    assert count == 16 or unit_noise / (count / 2) ** 0.5 > 1.0 - 1e-12


def test_find_particle_count_with_irreducible_noise_stops_at_limit():
    assert find_particle_count(lambda count: np.inf, 1.0, 48) == (MAX_PARTICLE_COUNT, np.inf)


def test_find_particle_count_with_fixed_count_tries_no_other():
    assert find_particle_count(float, 1.0, 16, fixed_count=100) == (100, 100.0)


@pytest.mark.parametrize(("seed", "shape"), [(0, (1, 7)), (2**40 + 3, (3, 1001))])
def test_draw_standard_normals_with_same_key_equals_jax_float32_draws(seed, shape):
    key = jax.random.key(seed)
    np.testing.assert_array_equal(
        draw_standard_normals(key, shape), jax.random.normal(key, shape, jnp.float32)
    )


@pytest.mark.parametrize("estimates", [[-50.0, 40.0, 70.0, -30.0], [1.0, 1.0, np.inf], [1.1, 1.101, 1.099]])
def test_assert_within_monte_carlo_with_noisy_infinite_or_biased_estimates_fails(estimates):
    with pytest.raises(AssertionError):
        assert_within_monte_carlo(estimates, 1.0)
