"""The stochastic volatility models, against quadrature, an exact Gaussian process and simulated data."""

from functools import cache
from itertools import pairwise

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats
from support import MAX_Z_SCORE, VOLATILITY, build_model, volatility

import latentzoo as lz
from latentzoo.models import gp_vol, gprsv, sv
from latentzoo.models.returns import standardize_columns

DATA = lz.simulate(volatility, VOLATILITY, pd.bdate_range("2020-01-01", periods=500, name="date")).data
SV = sv()
LEVERAGE_SV = sv(leverage=True)
LEVERAGE_PARAMS = VOLATILITY | {"mean": 0.0, "rho": -0.8}
PROCESS_MODELS = {"gprsv": gprsv(basis=4), "gp_vol": gp_vol(basis=(2, 2))}
SAMPLER_DATA = DATA[:60]


def estimate_exact_process_evidence(returns, path_count=200_000):
    """Return the log-evidence and its error, simulating each value of the process given the earlier ones."""
    rng = np.random.default_rng(0)
    inputs = np.empty((path_count, 0))
    values = np.empty((path_count, 0))
    x = rng.normal(0, 1.5, path_count)  # the log-variance minus 1
    log_weights = stats.norm.logpdf(returns[0], 0, np.exp((x + 1) / 2))
    for previous, current in pairwise(returns):
        inputs = np.column_stack([inputs, x])
        kernel = 0.8**2 * np.exp(-((inputs[:, :, None] - inputs[:, None]) ** 2) / 8)
        covariance = kernel + 0.12**2 + 1e-9 * np.eye(inputs.shape[1])
        gain = np.linalg.solve(covariance[:, :-1, :-1], covariance[:, :-1, -1:])[..., 0]
        variance = np.maximum(covariance[:, -1, -1] - (gain * covariance[:, -1, :-1]).sum(axis=1), 0)
        value = (gain * values).sum(axis=1) + np.sqrt(variance) * rng.normal(size=path_count)
        values = np.column_stack([values, value])
        leverage = -0.15 * previous * np.exp(-(x + 1) / 2)
        x = x + value + leverage + 0.3 * 0.75**0.5 * rng.normal(size=path_count)
        log_weights += stats.norm.logpdf(current, 0, np.exp((x + 1) / 2))
    weights = special.softmax(log_weights)
    return special.logsumexp(log_weights) - np.log(path_count), (weights @ weights) ** 0.5


@pytest.mark.thorough
def test_gprsv_log_evidence_matches_exact_gaussian_process():
    returns = np.array([0.3, -2.5, 4.0, -0.2, 1.0, -3.0])
    expected, expected_error = estimate_exact_process_evidence(returns)
    model = gprsv(mean="identity").fix(amplitude=0.8, length=2.0, sigma=0.3, rho=-0.5, mean=0.0)
    data = pd.DataFrame({"returns": returns})
    fit = lz.fit(model, data, "smc", origin="prior", population=8192, filter="bootstrap", starts=1)
    assert abs(fit.log_evidence - expected) < MAX_Z_SCORE * np.hypot(fit.log_evidence_error, expected_error)


@pytest.mark.thorough
def test_gprsv_on_nonlinear_transition_recovers_it_and_sv_does_not():
    def compute_next_mean(v):
        return v - 0.5 * jnp.maximum(v - 0.5, 0) - 0.02 * v

    true_model = build_model(
        dist.Normal(),
        lambda v, step: dist.Normal(compute_next_mean(v), 0.3),
        lambda v, step: {"returns": dist.Normal(0, jnp.exp(v / 2))},
    )
    data = lz.simulate(true_model, {}, 4000).data
    grid = np.array([-2.0, -1.0, 0.0, 1.0])
    expected = np.asarray(compute_next_mean(grid))
    model = gprsv(leverage=False).with_priors(amplitude=dist.LogNormal(-1.5, 0.35))
    process_fit = lz.fit(model, data, "map", starts=2)
    linear_fit = lz.fit(SV, data, "map", starts=2)
    process = lz.transition_function(process_fit, grid)
    linear = lz.transition_function(linear_fit, grid)
    np.testing.assert_array_less((process["mean"] - expected).abs(), MAX_Z_SCORE * process["sd"])
    assert ((linear["mean"] - expected).abs() > MAX_Z_SCORE * linear["sd"]).any()
    assert process_fit.loglik > linear_fit.loglik + 5


@cache
def summarize_default_posterior(name):
    return lz.fit(PROCESS_MODELS[name], SAMPLER_DATA, "mcmc", starts=2).summary()


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::latentzoo.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "method", "options"),
    [
        ("gprsv", "mcmc", {"sampler": "particle-gibbs", "ess": 100, "starts": 2}),
        ("gprsv", "smc", {"sampler": "online"}),
        ("gp_vol", "smc", {"sampler": "online"}),
    ],
    ids=["gprsv-gibbs", "gprsv-online", "gp_vol-online"],
)
def test_process_model_with_the_papers_sampler_matches_default_posterior(name, method, options):
    actual = lz.fit(PROCESS_MODELS[name], SAMPLER_DATA, method, **options).summary()
    expected = summarize_default_posterior(name)
    assert ((actual["estimate"] - expected["estimate"]).abs() / expected["sd"]).max() < 0.5


def test_sv_with_leverage_and_input_matches_quadrature():
    data = DATA[:30].assign(news=np.arange(30.0) % 3)
    grid = np.arange(-7, 6, 0.04)
    mass = 0.04 * stats.norm.pdf(grid, -0.5, 0.25 / (1 - 0.95**2) ** 0.5)
    expected = 0.0
    for value, news in zip(data["returns"], standardize_columns(data, ["news"])["news"], strict=True):
        mass = mass * stats.norm.pdf(value, 0.1, np.exp(grid / 2))
        expected += np.log(mass.sum())
        means = -0.5 + 0.95 * (grid + 0.5) - 0.15 * (value - 0.1) * np.exp(-grid / 2) + 0.2 * news
        mass = mass / mass.sum() @ (0.04 * stats.norm.pdf(grid, means[:, None], 0.2))
    params = VOLATILITY | {"mean": 0.1, "rho": -0.6, "news.slope": 0.2}
    assert lz.loglik(sv(leverage=True, inputs=["news"]), data, params) == pytest.approx(expected, abs=1e-3)


@pytest.mark.thorough
def test_fit_with_zero_returns_warns_only_for_a_model_without_a_tick():
    data = DATA.assign(returns=DATA["returns"].mask(np.arange(500) % 25 == 0, 0.0))
    assert "no global maximum" not in lz.fit(SV, data, starts=1).status
    with pytest.warns(UserWarning, match="'returns' is exactly zero 20 time"):
        fit = lz.fit(volatility, data, starts=1)
    assert "no global maximum" in fit.status


@pytest.mark.thorough
def test_sv_in_decimals_rescales_evidence_volatility_and_risk():
    percent, decimal = (lz.fit(SV, DATA * scale, "mcmc", starts=1) for scale in (1, 0.01))
    tolerance = MAX_Z_SCORE * np.hypot(percent.log_evidence_error, decimal.log_evidence_error)
    assert decimal.log_evidence - 500 * np.log(100) == pytest.approx(percent.log_evidence, abs=tolerance)
    np.testing.assert_allclose(
        100 * decimal.states()["volatility"]["mean"], percent.states()["volatility"]["mean"], rtol=0.02
    )
    np.testing.assert_allclose(100 * lz.value_at_risk(decimal, 5), lz.value_at_risk(percent, 5), rtol=0.06)


@pytest.mark.thorough
@pytest.mark.parametrize("filter_name", ["guided", "grid"])
def test_leverage_loglik_with_large_last_returns_does_not_depend_on_padding(filter_name):
    data = lz.simulate(LEVERAGE_SV, LEVERAGE_PARAMS, 64, seed=0).data
    data.iloc[-2:] = 3.0
    likelihoods = [
        lz.Likelihood(LEVERAGE_SV, data, filter=filter_name, length=length) for length in (64, 128)
    ]
    unpadded, padded = (likelihood.estimate(LEVERAGE_PARAMS) for likelihood in likelihoods)
    assert abs(unpadded.value - padded.value) <= 1e-8 + MAX_Z_SCORE * np.hypot(unpadded.error, padded.error)
    gradients = []
    for likelihood in likelihoods:
        theta = likelihood.traced_model.pack_params(LEVERAGE_PARAMS)
        gradients.append(likelihood.filters[0].build_objective()(theta, 1e-9)[1])
    assert np.isfinite(gradients).all()
    np.testing.assert_allclose(*gradients, atol=1e-2)


@pytest.mark.thorough
def test_guided_filter_with_consecutive_gains_under_leverage_matches_grid():
    data = lz.simulate(LEVERAGE_SV, LEVERAGE_PARAMS, 64, seed=0).data
    data.iloc[20:32] = 1.5  # the noiseless path of the log-variance diverges here
    value, error = lz.Likelihood(LEVERAGE_SV, data, filter="guided").estimate(LEVERAGE_PARAMS)
    expected = lz.loglik(LEVERAGE_SV, data, LEVERAGE_PARAMS, filter="grid")
    assert value == pytest.approx(expected, abs=MAX_Z_SCORE * error)


@pytest.mark.thorough
def test_guided_filter_with_extreme_parameters_stays_below_the_loglik_bound():
    """Samplers propose such points, and a chain would never leave one whose estimate is far too high."""
    rng = np.random.default_rng(0)
    data = DATA[:120]
    center = np.array([0.05, 2.2, 0, 0, 0, 0, -0.05, 0.95, 0.25, 0, 0.1])
    thetas = np.tile(center, (300, 1))
    thetas[:, 6] = rng.normal(0, 0.5, 300)  # intercept
    thetas[:, 7] = rng.normal(1, 0.3, 300)  # phi
    thetas[:, 8] = 10 ** rng.uniform(-8, 0, 300)  # sigma
    likelihood = lz.Likelihood(PROCESS_MODELS["gprsv"], data, filter="guided")
    logliks = likelihood.filters[0].build_evaluator(center, 0).compute_logliks(thetas, np.arange(300))
    assert np.nanmax(logliks) < stats.norm.logpdf(data["returns"], 0, data["returns"].abs()).sum()
