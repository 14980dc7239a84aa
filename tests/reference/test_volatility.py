import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from support import MAX_Z_SCORE, volatility

import latentzoo as lz

pytestmark = pytest.mark.real_data
REFERENCE_PARAMS = {"mu": -0.87, "phi": 0.978, "sigma": 0.157}
REFERENCE_LOGLIK = -918.7474
PARAMETER_NAMES = list(REFERENCE_PARAMS)
SHORT_ROW_COUNT = 96  # the particle samplers' cost grows with the square of the length


@lz.model
def pound_dollar():
    """With the priors of Kim, Shephard and Chib (1998)."""
    mu = numpyro.sample("mu", dist.Normal(0, 10))
    phi = numpyro.deterministic("phi", 2 * numpyro.sample("scaled_phi", dist.Beta(20, 1.5)) - 1)
    sigma = numpyro.deterministic("sigma", numpyro.sample("variance", dist.InverseGamma(2.5, 0.025)) ** 0.5)
    return lz.StateSpace(
        initial=dist.Normal(mu, sigma / jnp.sqrt(1 - phi**2)),
        transition=lambda h, step: dist.Normal(mu + phi * (h - mu), sigma),
        observe=lambda h, step: {"returns": dist.Normal(0, jnp.exp(h / 2))},
    )


@pytest.fixture(scope="module")
def demeaned_returns(pound_dollar_returns):
    return pound_dollar_returns - pound_dollar_returns.mean()


@pytest.fixture(scope="module")
def short_reference(demeaned_returns):
    """The posterior on the first rows by the default sampler, which is checked against stochvol."""
    fit = lz.fit(pound_dollar, demeaned_returns[:SHORT_ROW_COUNT], "mcmc", ess=4000)
    assert fit.converged
    return fit.summary().loc[PARAMETER_NAMES]


def test_loglik_pound_dollar_matches_reference(pound_dollar_returns, demeaned_returns):
    assert lz.loglik(volatility, demeaned_returns, REFERENCE_PARAMS) == pytest.approx(
        REFERENCE_LOGLIK, abs=1e-4
    )
    params = REFERENCE_PARAMS | {"mean": pound_dollar_returns["returns"].mean()}
    assert lz.loglik(lz.models.sv(), pound_dollar_returns, params) == pytest.approx(
        REFERENCE_LOGLIK, abs=1e-3
    )


def test_default_sampler_pound_dollar_matches_stochvol(demeaned_returns):
    fit = lz.fit(pound_dollar, demeaned_returns, "mcmc", sampler="independent")
    table = fit.summary().loc[PARAMETER_NAMES]
    assert fit.converged
    # The published means are rounded, so half of their last digit is allowed for.
    gaps = (table["estimate"] - [-0.87, 0.9779, 0.157]).abs() - [0.005, 0.00005, 0.0005]
    np.testing.assert_array_less(gaps, MAX_Z_SCORE * table["mcse"])
    np.testing.assert_allclose(table["sd"][1:], [0.0107, 0.031], rtol=MAX_Z_SCORE / fit.facts["ess"] ** 0.5)


@pytest.mark.parametrize("name", ["nuts", "pymc", "joint", "pmmh", "particle-gibbs", "tempered", "smc2"])
def test_exact_sampler_short_series_matches_default_sampler(demeaned_returns, short_reference, name):
    comparison = lz.compare_methods(pound_dollar, demeaned_returns[:SHORT_ROW_COUNT], [name], seconds=None)
    fit = comparison.fits[name]
    table = fit.summary().loc[PARAMETER_NAMES]
    assert fit.converged
    tolerance = MAX_Z_SCORE * np.hypot(table["mcse"], short_reference["mcse"])
    np.testing.assert_array_less((table["estimate"] - short_reference["estimate"]).abs(), tolerance)
    np.testing.assert_allclose(
        table["sd"][1:], short_reference["sd"][1:], rtol=MAX_Z_SCORE / fit.facts["ess"] ** 0.5
    )


def test_garch_sp500_matches_reference_scores(real_data_directory):
    data = lz.datasets.read_returns(real_data_directory / "markets/stocks/spx_d.csv").loc["2005":"2021"]
    baselines = {"garch": lz.Garch(), "gjr": lz.Garch("gjr", "t"), "egarch": lz.Garch("egarch", "t")}
    scores = lz.backtest(baselines, data, start="2015", refit=10_000).scores
    assert len(scores) == 1763
    np.testing.assert_allclose(scores.mean(), [-1.2356, -1.1698, -1.1705], atol=2e-4)
