import json

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from support import MAX_Z_SCORE, build_model

import latentzoo as lz

pytestmark = pytest.mark.real_data
MATURITIES = (2.0, 5.0, 7.0, 10.0, 20.0, 30.0)


@pytest.mark.parametrize("name", ["away_from_zero", "through_zero"])
def test_loglik_quadratic_case_matches_reference(real_data_directory, jgb_yields, name):
    cases = json.loads((real_data_directory / "markets/reference/quadratic_cases.json").read_text())
    case = {key: np.array(value) for key, value in cases[name].items()}

    def observe(x, step):
        mean = case["intercept"] + case["loadings"] @ jnp.array([x[0] ** 2, x[1] ** 2, x[2]])
        return {MATURITIES: dist.Normal(mean, case["noise_sd"])}

    model = build_model(
        dist.Normal(case["initial_mean"], case["initial_sd"]).to_event(1),
        lambda x, step: dist.Normal(case["persistence"] * x, case["shock_sd"]).to_event(1),
        observe,
    )
    data = jgb_yields.loc["2008":"2011"]
    likelihood = lz.Likelihood(model, data)
    np.testing.assert_allclose([likelihood({}, seed) for seed in range(10)], case["loglik"], rtol=0, atol=0.5)
    # The causal pass shares no estimate with the likelihood, so its scores are a second check.
    assert lz.run_filter(model, data, {}).joint_scores().sum() == pytest.approx(case["loglik"], abs=2)


def test_nelson_siegel_fama_bliss_matches_published_mle(real_data_directory):
    yields = lz.datasets.read_yields(real_data_directory / "markets/us_rates/FBFitted.txt", kind="zero")
    fit = lz.fit(lz.models.nelson_siegel(), yields.loc["1972":].iloc[:, 1:])
    assert fit.converged
    assert fit.loglik == pytest.approx(3181.3, abs=0.05)
    assert fit.params["decay"] / 12 == pytest.approx(0.0778, abs=2e-4)
    np.testing.assert_allclose(np.diag(fit.params["persistence"]), [0.994, 0.939, 0.842], atol=1e-3)


@pytest.mark.parametrize(
    ("path", "first_year", "last_year"),
    [("japan/jgbcm_all.csv", "2016", "2020"), ("us_rates/FED-SVENY.csv", "2008", "2011")],
)
def test_yield_curve_default_starts_fits_within_ten_basis_points(
    real_data_directory, path, first_year, last_year
):
    yields = lz.datasets.read_yields(real_data_directory / "markets" / path)
    fit = lz.fit(lz.models.yield_curve(maturities=MATURITIES), yields.loc[first_year:last_year])
    assert fit.converged
    assert (lz.Curves(fit).errors() ** 2).mean().mean() ** 0.5 < 10


def test_yield_curve_mcmc_and_smc_agree(jgb_yields):
    """Weekly rows and free risk parameters only keep the posterior's shape at a fraction of the cost."""
    model = lz.models.yield_curve(maturities=MATURITIES)
    data = jgb_yields.loc["2008":"2011"].iloc[::5]
    mcmc_fit = lz.fit(model, data, "mcmc")
    smc_fit = lz.fit(model, data, "smc")
    assert mcmc_fit.converged
    assert smc_fit.converged
    mcmc = mcmc_fit.summary()
    smc = smc_fit.summary()
    assert mcmc["r_hat"].max() < 1.01
    assert mcmc["ess_bulk"].min() >= 400
    tolerance = MAX_Z_SCORE * np.hypot(mcmc["mcse"], smc["mcse"])
    np.testing.assert_array_less((mcmc["estimate"] - smc["estimate"]).abs(), tolerance)
    evidence_error = np.hypot(mcmc_fit.log_evidence_error, smc_fit.log_evidence_error)
    assert abs(mcmc_fit.log_evidence - smc_fit.log_evidence) < MAX_Z_SCORE * evidence_error
