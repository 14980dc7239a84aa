"""Many particle filters at once on a GPU."""

import jax
import numpy as np
import pandas as pd
from filters import build_cuthbert_sv_filter, format_standard_deviations, volatility
from tables import PeerComparison
from timing import SV_PARAMS, simulate_sv_returns, time_repeated_calls

import latentzoo as lz

FILTER_COUNT = 1024
PARTICLE_COUNT = 1000


def benchmark_batched_filters():
    if jax.default_backend() == "cpu":
        return
    returns = simulate_sv_returns()
    data = pd.DataFrame({"returns": returns})
    batch = lz.Likelihood(volatility, data, filter="bootstrap", particles=PARTICLE_COUNT).batch(SV_PARAMS)
    ms, logliks = time_repeated_calls(lambda seed: batch([SV_PARAMS] * FILTER_COUNT, seed))
    peer = build_cuthbert_sv_filter(PARTICLE_COUNT, returns)
    peer_ms, peer_logliks = time_repeated_calls(
        lambda seed: peer(FILTER_COUNT * seed + np.arange(FILTER_COUNT))
    )
    exact_loglik = lz.loglik(volatility, data, SV_PARAMS)
    for estimates in (logliks, peer_logliks):
        np.testing.assert_allclose(np.exp(np.ravel(estimates) - exact_loglik).mean(), 1, atol=0.04)
    job = f"{FILTER_COUNT:,} filters of {PARTICLE_COUNT:,} particles, {jax.devices()[0].device_kind}"
    yield PeerComparison(job, "cuthbert", ms, peer_ms, 2, format_standard_deviations(logliks, peer_logliks))
