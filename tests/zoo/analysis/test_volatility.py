"""Value at risk against plain Monte Carlo in NumPy, and its dependence on the seed."""

from dataclasses import replace

import numpy as np
import pytest
from support import VOLATILITY, volatility

import latentzoo as lz
from latentzoo.inference.fitting.state_space_fit import get_state_posterior

pytestmark = pytest.mark.thorough  # the tests share costly compiled code

PARAMS = VOLATILITY | {"mean": 0.05, "rho": -0.7, "df": 8.0}
MODEL = lz.models.sv(leverage=True, noise="t").fix(
    **{name: PARAMS[name] for name in PARAMS if name != "mean"}
)


@pytest.fixture(scope="module")
def fit():
    return lz.fit(MODEL, lz.simulate(MODEL, PARAMS, 40).data, starts=1)


def test_value_at_risk_matches_plain_monte_carlo(fit):
    rng = np.random.default_rng(0)
    path_count = 1_000_000  # the standard errors are about 0.3%
    mean = fit.params["mean"]
    log_variance = get_state_posterior(fit).sample_states("filtered", path_count, slice(39, 40))[0, :, 0]
    shocks = (fit.data["returns"].iloc[-1] - mean) * np.exp(-log_variance / 2)
    total = 0.0
    expected = []
    for _ in range(4):
        noise = -0.7 * shocks + 0.51**0.5 * rng.normal(size=path_count)
        log_variance = -0.5 + 0.95 * (log_variance + 0.5) + 0.25 * noise
        shocks = rng.standard_t(8, path_count) * 0.75**0.5
        total = total + mean + np.exp(log_variance / 2) * shocks
        quantile = np.quantile(total, 0.01)
        expected.append([-quantile, -total[total < quantile].mean()])
    np.testing.assert_allclose(lz.value_at_risk(fit, 4), expected, rtol=0.02)


def test_value_at_risk_across_seeds_varies_below_one_percent(fit):
    results = np.array([lz.value_at_risk(replace(fit, seed=seed), 4) for seed in range(6)])
    relative_sd = results.std(axis=0, ddof=1) / results.mean(axis=0)
    assert relative_sd[0].max() < 0.002
    assert relative_sd.max() < 0.01


def test_value_at_risk_with_constant_variance_matches_normal_distribution():
    data = lz.simulate(volatility, VOLATILITY, 500).data
    fit = lz.fit(lz.models.sv().fix(phi=0.01, sigma=1e-3, mean=0.0), data, starts=1)
    standard_deviations = np.exp(fit.params["mu"] / 2) * np.sqrt([[1], [2], [3], [4]])
    np.testing.assert_allclose(lz.value_at_risk(fit, 4), standard_deviations * [2.326, 2.665], rtol=0.03)
