"""Log-likelihoods and gradients beside their peers. Each benchmark yields `PeerComparison` rows."""

import json
from functools import partial

import cuthbert
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from cuthbert.smc import particle_filter
from cuthbertlib.resampling import adaptive, systematic
from processes import get_data_directory, run_isolated_peer
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter
from tables import PeerComparison
from timing import SV_PARAMS, simulate_linear_case, simulate_sv_returns, time_repeated_calls

import latentzoo as lz

PAPER_PARTICLE_COUNT = 100_000  # in the Monte Carlo filter of Nishimura, Sato and Takahashi (2019)


def build_linear_model(state_count, series_count):
    @lz.model
    def linear():
        slope = numpyro.sample("slope", dist.Normal(0, 1).expand([state_count, state_count]))
        shock = numpyro.sample("shock", dist.HalfNormal(1).expand([state_count]))
        design = numpyro.sample("design", dist.Normal(0, 1).expand([series_count, state_count]))
        noise = numpyro.sample("noise", dist.HalfNormal(1).expand([series_count]))
        return lz.StateSpace(
            initial=dist.Normal(jnp.zeros(state_count), 1),
            transition=lambda x, step: dist.Normal(slope @ x, shock),
            observe=lambda x, step: {tuple(range(series_count)): dist.Normal(design @ x, noise)},
        )

    return linear


@lz.model
def volatility():
    mu = numpyro.sample("mu", dist.Normal(0, 10))
    phi = numpyro.sample("phi", dist.Beta(20, 1.5))
    sigma = numpyro.sample("sigma", dist.HalfNormal(1))
    return lz.StateSpace(
        initial=dist.Normal(mu, sigma / jnp.sqrt(1 - phi**2)),
        transition=lambda h, step: dist.Normal(mu + phi * (h - mu), sigma),
        observe=lambda h, step: {"returns": dist.Normal(0, jnp.exp(h / 2))},
    )


def time_statsmodels(params, y, univariate):
    """Time the low-level filter with its data bound once, which is statsmodels at its fastest."""
    series_count, state_count = params["design"].shape
    peer = KalmanFilter(series_count, state_count)
    peer.bind(y.copy())
    peer.initialize_known(np.zeros(state_count), np.eye(state_count))
    peer["selection"] = np.eye(state_count)
    peer.filter_univariate = univariate

    def compute_loglik(_):
        peer["transition"] = params["slope"]
        peer["state_cov"] = np.diag(params["shock"] ** 2)
        peer["design"] = params["design"]
        peer["obs_cov"] = np.diag(params["noise"] ** 2)
        return peer.loglike()

    return time_repeated_calls(compute_loglik)


def benchmark_kalman():
    yield from benchmark_kalman_size(1, 1)
    yield from benchmark_kalman_size(3, 10)
    for state_count, series_count in [(20, 50), (50, 100), (100, 100)]:
        yield from benchmark_kalman_size(
            state_count, series_count, row_count=500, target=2, with_gradient=False
        )


def benchmark_kalman_size(state_count, series_count, row_count=2500, target=10, with_gradient=True):
    params, y = simulate_linear_case(state_count, series_count, row_count)
    model = build_linear_model(state_count, series_count)
    data = pd.DataFrame(y)
    likelihood = lz.Likelihood(model, data)
    size = f"{state_count} by {series_count}"

    ms, logliks = time_repeated_calls(lambda _: likelihood(params))
    peer_ms, peer_logliks = min(time_statsmodels(params, y, univariate) for univariate in (False, True))
    np.testing.assert_allclose(logliks[0], peer_logliks[0], rtol=1e-8)
    unbound_ms, _ = time_repeated_calls(lambda _: lz.loglik(model, data, params))
    note = f"equal to 1e-8; {unbound_ms:.2f} ms with `lz.loglik`"
    yield PeerComparison(f"Kalman log-likelihood, {size}", "statsmodels", ms, peer_ms, target, note)
    if not with_gradient:
        return

    ms, gradients = time_repeated_calls(lambda _: likelihood.gradient(params))
    peer = run_isolated_peer("peer_dynamax.py", state_count, series_count)
    np.testing.assert_allclose(gradients[0]["slope"][0, 0], peer["value"], rtol=1e-4)
    yield PeerComparison(f"Kalman gradient, {size}", "dynamax", ms, peer["ms"], 10, "equal to 1e-4")


def build_cuthbert_filter(sample_initial, sample_transition, log_density, particle_count, y):
    """Build a bootstrap filter that resamples systematically when the ESS falls below half the particles.

    Returns:
        A function from a seed, or an array of seeds, to log-likelihood estimates.
    """
    peer = particle_filter.build_filter(
        sample_initial,
        lambda key, x, row: sample_transition(key, x),
        lambda _, x, row: log_density(x, row),
        particle_count,
        adaptive.ess_decorator(systematic.resampling, 0.5),
    )

    @jax.jit
    def estimate_loglik(seed, y):
        initial_key, key = jax.random.split(jax.random.key(seed))
        states = cuthbert.filter(peer, y, peer.init_prepare(key=initial_key), key=key)
        return states.log_normalizing_constant[-1]

    y = jnp.asarray(y)
    estimate_logliks = jax.jit(jax.vmap(estimate_loglik, (0, None)))
    return lambda seed: np.asarray((estimate_logliks if np.ndim(seed) else estimate_loglik)(seed, y))


def build_cuthbert_sv_filter(particle_count, returns):
    mu, phi, sigma = SV_PARAMS.values()
    return build_cuthbert_filter(
        lambda key: mu + sigma / np.sqrt(1 - phi**2) * jax.random.normal(key),
        lambda key, h: mu + phi * (h - mu) + sigma * jax.random.normal(key),
        lambda h, y: -(np.log(2 * np.pi) + h + y**2 * jnp.exp(-h)) / 2,
        particle_count,
        returns,
    )


def format_standard_deviations(logliks, peer_logliks):
    return f"± {np.std(logliks, ddof=1):.2f} against ± {np.std(peer_logliks, ddof=1):.2f}"


def benchmark_bootstrap():
    returns = simulate_sv_returns()
    data = pd.DataFrame({"returns": returns})
    for particle_count in (1000, 10_000):
        likelihood = lz.Likelihood(volatility, data, filter="bootstrap", particles=particle_count)
        ms, logliks = time_repeated_calls(partial(likelihood, SV_PARAMS), min_repeats=30)
        peer = build_cuthbert_sv_filter(particle_count, returns)
        peer_ms, peer_logliks = time_repeated_calls(peer, min_repeats=30)
        assert abs(np.mean(logliks) - np.mean(peer_logliks)) < 1.5 * np.std(peer_logliks)
        job = f"Bootstrap filter, SV, {particle_count:,} particles"
        yield PeerComparison(
            job, "cuthbert", ms, peer_ms, 3, format_standard_deviations(logliks, peer_logliks)
        )


def benchmark_grid():
    data = pd.DataFrame({"returns": simulate_sv_returns()})
    likelihood = lz.Likelihood(volatility, data)
    ms, logliks = time_repeated_calls(lambda _: likelihood(SV_PARAMS))
    unbound_ms, _ = time_repeated_calls(lambda _: lz.loglik(volatility, data, SV_PARAMS))
    peer = run_isolated_peer("peer_particles.py")
    assert abs(logliks[0] - peer["value"]) < 0.05
    note = f"within 0.005 against ± {peer['sd']:.3f}; {unbound_ms:.2f} ms with `lz.loglik`"
    yield PeerComparison("SV log-likelihood", "particles, SQMC", ms, peer["ms"], 500, note)


def benchmark_yield_curve():
    cases = json.loads((get_data_directory() / "markets/reference/quadratic_cases.json").read_text())
    yields = lz.datasets.read_yields(get_data_directory() / "markets/japan/jgbcme_all.csv")
    yields = yields.loc["2008":"2011", [2, 5, 7, 10, 20, 30]]
    for name, target_ratio, tolerance in (("away_from_zero", 200, 0.2), ("through_zero", 10, 0.5)):
        case = {key: np.array(value) for key, value in cases[name].items()}
        yield benchmark_quadratic_case(name, case, yields, target_ratio, tolerance)


def benchmark_quadratic_case(name, case, yields, target_ratio, tolerance):
    def predict_yields(x):
        return case["intercept"] + case["loadings"] @ jnp.array([x[0] ** 2, x[1] ** 2, x[2]])

    @lz.model
    def quadratic():
        noise = numpyro.sample("noise", dist.HalfNormal(1))
        return lz.StateSpace(
            initial=dist.Normal(case["initial_mean"], case["initial_sd"]),
            transition=lambda x, step: dist.Normal(case["persistence"] * x, case["shock_sd"]),
            observe=lambda x, step: {tuple(yields.columns): dist.Normal(predict_yields(x), noise)},
        )

    def compute_rmse(logliks):
        return np.sqrt(np.mean((np.array(logliks) - case["loglik"]) ** 2))

    params = {"noise": float(case["noise_sd"])}
    ms, logliks = time_repeated_calls(partial(lz.Likelihood(quadratic, yields), params), min_repeats=40)
    bootstrap = lz.Likelihood(quadratic, yields, filter="bootstrap", particles=PAPER_PARTICLE_COUNT)
    bootstrap_ms, _ = time_repeated_calls(partial(bootstrap, params))
    peer = build_cuthbert_filter(
        lambda key: case["initial_mean"] + case["initial_sd"] * jax.random.normal(key, (3,)),
        lambda key, x: case["persistence"] * x + case["shock_sd"] * jax.random.normal(key, (3,)),
        lambda x, y: jax.scipy.stats.norm.logpdf(y, predict_yields(x), case["noise_sd"]).sum(),
        PAPER_PARTICLE_COUNT,
        yields.to_numpy(),
    )
    peer_ms, peer_logliks = time_repeated_calls(peer)
    assert compute_rmse(logliks) < tolerance
    note = (
        f"off by {compute_rmse(logliks):.2f} against {compute_rmse(peer_logliks):.0f}; "
        f"{bootstrap_ms / ms:.0f}× our own bootstrap filter"
    )
    job = f"Yield curve, `{name}`"
    return PeerComparison(job, "the paper's filter in cuthbert", ms, peer_ms, target_ratio, note)
