"""PMR beta's likelihood and states, against enumeration and quadrature."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from beta_support import simulate_jumping_beta
from scipy import special, stats
from support import MAX_Z_SCORE, assert_within_monte_carlo

import latentzoo as lz
from latentzoo.models import pmr_beta

GAUSSIAN_MODEL = pmr_beta(noise="gaussian")
PARAMS = {"mean": 1.0, "wander": 0.05, "jump_size": 1.5, "phi": 0.92, "alpha": 0.1, "noise": 0.7}
DATA = pd.DataFrame(
    {
        "Mkt-RF": [1.0, -2.0, 0.5, 2.5, -1.5, 2.0, -1.0, 0.7],
        "returns": [0.6, -2.4, np.nan, 8.0, -4.1, 4.2, -1.1, 1.0],
    }
)


def condition_on_jumps(jumps, persistence, data=DATA):
    """Return the log-likelihood and the smoothed betas on one path of jumps, from their joint normal."""
    rows = range(len(data))
    market = data["Mkt-RF"].to_numpy()
    returns = data["returns"].to_numpy()
    is_observed = ~np.isnan(returns)
    responses = np.tril([[np.prod(persistence[s + 1 : t + 1]) for s in rows] for t in rows])
    shock_variances = np.r_[0.25, 0.05**2 + 1.5**2 * np.array(jumps[1:])]
    beta_covariance = responses * shock_variances @ responses.T
    covariance = beta_covariance * np.outer(market, market) + 0.49 * np.eye(len(data))
    covariance = covariance[np.ix_(is_observed, is_observed)]
    residuals = (returns - 0.1 - market)[is_observed]
    betas = 1 + (beta_covariance * market)[:, is_observed] @ np.linalg.solve(covariance, residuals)
    return stats.multivariate_normal(cov=covariance).logpdf(residuals), betas


def enumerate_jump_paths(probabilities, get_persistence=lambda jumps: np.full(8, 0.92)):
    """Return the exact log-likelihood, jump probabilities and smoothed betas of `DATA`."""
    paths = np.array([(0, *jumps) for jumps in product((0, 1), repeat=7)])
    logliks, betas = zip(*(condition_on_jumps(path, get_persistence(path)) for path in paths), strict=True)
    log_priors = stats.bernoulli.logpmf(paths[:, 1:], np.broadcast_to(probabilities, 8)[1:]).sum(axis=1)
    log_weights = np.array(logliks) + log_priors
    weights = special.softmax(log_weights)
    return special.logsumexp(log_weights), weights @ paths, weights @ betas


def assert_unbiased(likelihood, params, expected_loglik, seed_count):
    ratios = np.exp([likelihood(params, seed) - expected_loglik for seed in range(seed_count)])
    assert_within_monte_carlo(ratios, 1.0)


@pytest.mark.thorough
def test_pmr_beta_with_rao_blackwell_filter_matches_enumeration():
    params = PARAMS | {"jump_probability": 0.05}
    loglik, jumps, betas = enumerate_jump_paths(0.05)
    likelihood = lz.Likelihood(GAUSSIAN_MODEL, DATA, filter="rao-blackwell", particles=9)
    assert_unbiased(likelihood, params, loglik, 1000)
    options = {"filter": "rao-blackwell", "particles": 1024}
    replicates = [
        lz.run_filter(GAUSSIAN_MODEL, DATA, params, seed=seed, **options).states() for seed in range(12)
    ]
    assert_within_monte_carlo([states["jump"]["mean"] for states in replicates], jumps)
    assert_within_monte_carlo([states["beta"]["mean"] for states in replicates], betas)


@pytest.mark.thorough
def test_pmr_beta_with_default_filter_matches_enumeration():
    loglik, jumps, betas = enumerate_jump_paths(0.05)
    run = lz.run_filter(GAUSSIAN_MODEL, DATA, PARAMS | {"jump_probability": 0.05})
    assert [run.loglik, run.joint_scores().sum()] == pytest.approx([loglik, loglik], abs=0.005)
    np.testing.assert_allclose(run.states()["jump"]["mean"], jumps, atol=0.002)
    np.testing.assert_allclose(run.states()["beta"]["mean"], betas, atol=0.002)
    assert "Filter: grid" in GAUSSIAN_MODEL.explain(DATA)


def test_pmr_beta_with_collapsed_filter_is_exact_before_the_first_merge():
    log_weights = [
        condition_on_jumps((0, jump), np.full(2, 0.92), DATA[:2])[0] + np.log(probability)
        for jump, probability in enumerate((0.7, 0.3))
    ]
    run = lz.run_filter(GAUSSIAN_MODEL, DATA, PARAMS | {"jump_probability": 0.3}, filter="collapsed")
    assert run.joint_scores()[:2].sum() == pytest.approx(special.logsumexp(log_weights))
    assert run.joint_scores().sum() == pytest.approx(run.loglik)
    assert run.states("filtered")["jump"]["mean"].idxmax() == 3


@pytest.mark.thorough
def test_pmr_beta_with_events_and_driver_matches_enumeration():
    news = np.array([0, 0, 0, 0, 3.0, 0, 0, 0])
    model = pmr_beta(noise="gaussian", events=["spill"], driver="news")
    model = lz.Model(model.program, model.name)  # without `prepare`, which would standardize the driver
    data = DATA.assign(news=news, spill=np.arange(8) == 3).astype(float)

    def get_persistence(jumps):
        latest_jump_rows = np.maximum.accumulate(np.where(jumps, np.arange(8), 0))
        return np.where(latest_jump_rows == 3, 0.5, 0.92)

    probabilities = np.where(data["spill"], 1, special.expit(special.logit(0.05) + news))
    expected, _, _ = enumerate_jump_paths(probabilities, get_persistence)
    params = PARAMS | {"jump_probability": 0.05, "phi.spill": 0.5, "news.slope": 1.0}
    assert lz.loglik(model, data, params, filter="grid") == pytest.approx(expected, abs=0.005)
    assert_unbiased(lz.Likelihood(model, data, filter="rao-blackwell", particles=64), params, expected, 300)


@pytest.mark.thorough
def test_pmr_beta_with_student_noise_and_outlier_matches_quadrature():
    data = DATA.assign(returns=DATA["returns"].mask(DATA.index == 5, -61.0))
    grid = np.arange(-9, 11, 0.01)
    means = (1 + 0.92 * (grid - 1))[:, None]
    transition = 0.01 * (
        0.985 * stats.norm.pdf(grid, means, 0.05) + 0.015 * stats.norm.pdf(grid, means, np.hypot(0.05, 1.5))
    )
    mass = 0.01 * stats.norm.pdf(grid, 1, 0.5)
    expected = 0.0
    for market, value in data.to_numpy():
        if not np.isnan(value):
            mass = mass * stats.t.pdf(value, 3, 0.1 + grid * market, 0.7)
        expected += np.log(mass.sum())
        mass = mass / mass.sum() @ transition
    model = pmr_beta()
    params = PARAMS | {"jump_probability": 0.015, "df": 3.0}
    assert lz.loglik(model, data, params, filter="grid") == pytest.approx(expected, abs=0.005)
    assert_unbiased(lz.Likelihood(model, data, filter="rao-blackwell", particles=64), params, expected, 1000)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "options",
    [
        {"factors": "ff3", "alpha": "drifting"},
        {"noise": "sv"},
        {"kinds": 2},
        {"dynamics": "piecewise-constant"},
    ],
    ids=str,
)
def test_pmr_beta_variant_loglik_matches_bootstrap_filter(options):
    model = pmr_beta(**options)
    factors = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=["Mkt-RF", "SMB", "HML"])
    simulation = lz.simulate(model, None, factors)
    actual = lz.Likelihood(model, simulation.data).estimate(simulation.params)
    expected = lz.Likelihood(model, simulation.data, filter="bootstrap").estimate(simulation.params)
    assert abs(actual.value - expected.value) < MAX_Z_SCORE * np.hypot(actual.error, expected.error)
    collapsed = lz.loglik(model, simulation.data, simulation.params, filter="collapsed")
    assert collapsed == pytest.approx(actual.value, abs=0.5)


@pytest.mark.thorough
def test_pmr_beta_with_steps_below_grid_spacing_has_accurate_loglik_and_gradient():
    data, _ = simulate_jumping_beta(300)
    rng = np.random.default_rng(0)
    grid = lz.Likelihood(GAUSSIAN_MODEL, data, filter="grid")
    reference = lz.Likelihood(GAUSSIAN_MODEL, data, filter="rao-blackwell")
    base_params = PARAMS | {"jump_probability": 0.01, "noise": 0.9}
    evaluator = grid.filters[0].build_evaluator(grid.traced_model.pack_params(base_params), 0)
    for wander, phi in zip(10 ** rng.uniform(-4, -1.5, 4), rng.uniform(0.9, 0.99, 4), strict=True):
        params = base_params | {"wander": wander, "phi": phi}
        loglik = grid(params)
        expected = reference.estimate(params)
        assert abs(loglik - expected.value) < MAX_Z_SCORE * expected.error
        thetas = grid.traced_model.pack_params(params)[None]
        assert evaluator.compute_logliks(thetas, np.zeros(1)) == pytest.approx(loglik, abs=0.03)
    for name, derivative in grid.gradient(base_params).items():
        upper, lower = (grid(base_params | {name: base_params[name] + step}) for step in (1e-6, -1e-6))
        assert derivative == pytest.approx((upper - lower) / 2e-6, rel=1e-3, abs=1e-3)


@pytest.mark.thorough
def test_pmr_beta_in_decimals_has_the_same_posterior_as_in_percent():
    data, _ = simulate_jumping_beta(150)
    model = pmr_beta(dynamics="mean-reverting", noise="gaussian")
    percent, decimal = (lz.fit(model, data * scale, "mcmc").summary() for scale in (1, 0.01))
    scales = np.where(percent.index.isin(["alpha", "noise"]), 100, 1)
    differences = (decimal["estimate"] * scales - percent["estimate"]).abs()
    np.testing.assert_array_less(differences, MAX_Z_SCORE * 2**0.5 * percent["mcse"])
