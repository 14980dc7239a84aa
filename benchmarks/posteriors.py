"""The stochastic volatility posterior beside stochvol and NumPyro. As a script, it is our whole process."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from arviz_stats.base import array_stats
from peer_stochvol import sample_posterior
from processes import get_data_directory, measure_process
from tables import PeerComparison
from timing import time_call

import latentzoo as lz

TARGET_ESS = 10_000
PARAMETER_NAMES = ("mu", "phi", "sigma")
MAX_Z_SCORE = 4  # of the difference between two samplers' means
_RETURNS_FILE = "markets/reference/sv.dat"


class SamplerRun(NamedTuple):
    ms: float
    draws: np.ndarray  # (parameter, chain, draw)

    @property
    def ms_per_effective_draw(self):
        return self.ms / array_stats.ess(self.draws).min()


def sample_parameters():
    """Sample from the priors of Kim, Shephard and Chib (1998)."""
    mu = numpyro.sample("mu", dist.Normal(0, 10))
    phi = numpyro.deterministic("phi", 2 * numpyro.sample("scaled_phi", dist.Beta(20, 1.5)) - 1)
    sigma = numpyro.deterministic("sigma", numpyro.sample("variance", dist.InverseGamma(2.5, 0.025)) ** 0.5)
    return mu, phi, sigma


@lz.model
def volatility():
    mu, phi, sigma = sample_parameters()
    return lz.StateSpace(
        initial=dist.Normal(mu, sigma / jnp.sqrt(1 - phi**2)),
        transition=lambda h, step: dist.Normal(mu + phi * (h - mu), sigma),
        observe=lambda h, step: {"returns": dist.Normal(0, jnp.exp(h / 2))},
    )


def read_demeaned_returns():
    returns = np.loadtxt(get_data_directory() / _RETURNS_FILE)
    return returns - returns.mean()


def run_latentzoo(seed):
    data = pd.DataFrame({"returns": read_demeaned_returns()})
    ms, posterior = time_call(
        lambda: lz.fit(volatility, data, "mcmc", ess=TARGET_ESS, seed=seed).idata.posterior
    )
    return SamplerRun(ms, np.array([posterior[name] for name in PARAMETER_NAMES]))


def run_stochvol(draw_count=50_000):
    """Run two chains, one on each core."""
    seconds, draws = sample_posterior(get_data_directory() / _RETURNS_FILE, draw_count)
    return SamplerRun(1000 * seconds, draws)


def run_numpyro(draw_count=5000):
    """Run non-centred NUTS, warm. Its one chain is charged half its time, as one core is idle."""

    def joint_model(returns):
        mu, phi, sigma = sample_parameters()
        shocks = numpyro.sample("shocks", dist.Normal(0, 1).expand(returns.shape))
        shocks = sigma * shocks.at[0].divide(jnp.sqrt(1 - phi**2))
        _, path = jax.lax.scan(lambda h, shock: (phi * h + shock,) * 2, 0.0, shocks)
        numpyro.sample("returns", dist.Normal(0, jnp.exp((mu + path) / 2)), obs=returns)

    sampler = numpyro.infer.MCMC(
        numpyro.infer.NUTS(joint_model),
        num_warmup=500,
        num_samples=draw_count,
        progress_bar=False,
        jit_model_args=True,
    )

    def draw_samples(seed):
        sampler.run(jax.random.key(seed), jnp.asarray(read_demeaned_returns()))
        return np.array([sampler.get_samples(group_by_chain=True)[name] for name in PARAMETER_NAMES])

    def run_chain(seed):
        ms, draws = time_call(lambda: draw_samples(seed))
        return SamplerRun(ms / 2, draws)

    return select_median_run(run_chain, 7)  # its rate varies tenfold with the seed


def select_median_run(run_sampler, seed_count):
    run_sampler(0)
    runs = map(run_sampler, range(1, seed_count + 1))
    return sorted(runs, key=lambda run: run.ms_per_effective_draw)[seed_count // 2]


def compare_runs(run, peer, peer_run, target_ratio):
    errors = np.hypot(array_stats.mcse(run.draws), array_stats.mcse(peer_run.draws))
    z_score = (np.abs(run.draws.mean(axis=(1, 2)) - peer_run.draws.mean(axis=(1, 2))) / errors).max()
    assert z_score < MAX_Z_SCORE, f"the means are {z_score:.1f} standard errors from those of {peer}"
    ms = run.ms_per_effective_draw
    peer_ms = peer_run.ms_per_effective_draw
    note = f"{1000 / ms:,.0f} against {1000 / peer_ms:,.0f} a second; means within {z_score:.1f} errors"
    return PeerComparison("SV posterior, an effective draw", peer, ms, peer_ms, target_ratio, note)


def benchmark_posterior():
    run = select_median_run(run_latentzoo, 3)
    stochvol_run = run_stochvol()
    yield compare_runs(run, "stochvol", stochvol_run, 5)
    yield compare_runs(run, "NumPyro, joint NUTS", run_numpyro(), 2)
    with tempfile.TemporaryDirectory() as directory:
        process_seconds = measure_process([Path(__file__).absolute()], directory).seconds
    yield PeerComparison(
        f"SV posterior, whole process to {TARGET_ESS:,} effective draws",
        "stochvol",
        1000 * process_seconds,
        TARGET_ESS * stochvol_run.ms_per_effective_draw,
        2,
        "ours with imports and an empty compilation cache; the peer's is from its rate",
    )


if __name__ == "__main__":
    run_latentzoo(0)
