"""The global search through `fit`, on a likelihood with many narrow modes."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import latentzoo as lz

ROW_COUNT = 160
TIMES = np.arange(ROW_COUNT, dtype=float)


@lz.model
def sinusoid():
    frequency = numpyro.sample("frequency", dist.Uniform(0, np.pi))
    amplitude = numpyro.sample("amplitude", dist.Normal(0, 2))

    def observe(x, step):
        return {"y": dist.Normal(x + amplitude * jnp.sin(frequency * step.data["t"]), 0.8)}

    return lz.StateSpace(
        initial=dist.Normal(0, 0.6), transition=lambda x, step: dist.Normal(0, 0.6), observe=observe
    )


def simulate_sinusoid(seed):
    """Return data, and the frequency that maximizes their likelihood, by least squares on a fine grid."""
    rng = np.random.default_rng(seed)
    y = 1.5 * np.sin(rng.uniform(0.1, 3) * TIMES) + rng.normal(size=ROW_COUNT)
    frequencies = np.linspace(0.01, 3.13, 20_000)
    waves = np.sin(frequencies[:, None] * TIMES)
    explained = (waves @ y) ** 2 / (waves**2).sum(axis=1)
    return pd.DataFrame({"t": TIMES, "y": y}), frequencies[explained.argmax()]


@pytest.mark.parametrize(("method", "seed"), [("mle", 0), ("mle", 1), ("mcmc", 2), ("smc", 3)])
@pytest.mark.thorough
def test_fit_with_unknown_frequency_finds_global_mode(method, seed):
    data, expected = simulate_sinusoid(seed)
    fit = lz.fit(sinusoid, data, method, seed=seed)
    assert fit.converged
    assert fit.params["frequency"] == pytest.approx(expected, abs=5e-4)


def test_fit_with_equally_high_modes_counts_only_starts_at_same_point():
    # The signs of the frequency and the amplitude can be exchanged.
    model = sinusoid.with_priors(frequency=dist.Uniform(-0.02, 0.02))
    data = pd.DataFrame(
        {"t": TIMES, "y": 3 * np.sin(0.015 * TIMES) + np.random.default_rng(0).normal(size=ROW_COUNT)}
    )
    fit = lz.fit(model, data, starts=16)
    is_highest = fit.starts["loglik"] > fit.loglik - 0.5
    agreeing_count = (is_highest & (fit.starts["amplitude"] * fit.params["amplitude"] > 0)).sum()
    assert 0 < agreeing_count < is_highest.sum()
    assert f"({agreeing_count} of 16 starts reached this mode)" in fit.status
    assert f"{agreeing_count} of 16 searches" in str(fit.diagnose())
