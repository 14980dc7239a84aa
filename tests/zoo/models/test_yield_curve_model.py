"""The yield-curve models and their links, on simulated yields."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import MAX_Z_SCORE

import latentzoo as lz
from latentzoo.studies.simulated_curve import TRUE_VALUES, simulate_market

MATURITIES = [1.0, 2.0, 5.0, 10.0, 20.0, 30.0]


@pytest.mark.thorough
def test_yield_curve_on_simulated_yields_recovers_parameters_and_factors():
    market = simulate_market(500, seed=1)
    fit = lz.fit(lz.models.yield_curve(), market.data, starts=3)
    assert fit.converged
    assert fit.run.filter == "guided"
    names = [name for name in TRUE_VALUES if name not in fit.boundary]
    errors = np.array([fit.params[name] - TRUE_VALUES[name] for name in names])
    wald_statistic = errors @ np.linalg.solve(fit.covariance.loc[names, names], errors)
    assert wald_statistic < stats.chi2(len(names)).isf(0.001)
    factors = lz.Curves(fit, "smoothed").factors
    assert (factors.corrwith(market.states[factors.columns]) > 0.97).all()


@pytest.mark.thorough
def test_yield_curve_with_equilibrium_simulates_as_its_reduced_form():
    shared_params = {"sigma1": 0.3, "sigma2": 0.4, "sigma3": 0.3, "noise": 0.02}
    equilibrium_params = shared_params | {
        "phi1": 0.15,
        "b1": 0.1,
        "sigma_d2": 0.2,
        "b2": 0.5,
        "b3": 0.02,
        "a3": 0.1,
        "sigma_d3": 0.1,
    }
    # With these, σ_D1 = 0.05 and φ2 = 0.25 make both squares' coefficients one percent, by (63).
    reduced_params = shared_params | {
        "kappa1": 0.1 + 0.2 * 0.3,
        "actual_kappa1": 0.1,
        "kappa2": 0.5 - 0.05 * 0.4,
        "actual_kappa2": 0.5,
        "kappa3": 0.02,
        "drift3": 0.07,
        "risk_price3": 0.1,
    }
    dates = pd.bdate_range("2020-01-01", periods=30)
    equilibrium_model = lz.models.yield_curve(maturities=MATURITIES, equilibrium=True)
    reduced_model = lz.models.yield_curve(maturities=MATURITIES, risk_premia=True)
    actual = lz.simulate(equilibrium_model, equilibrium_params, dates).data
    np.testing.assert_allclose(actual, lz.simulate(reduced_model, reduced_params, dates).data, rtol=1e-10)


@pytest.mark.thorough
@pytest.mark.parametrize("build_model", [lz.models.gaussian_affine, lz.models.nelson_siegel])
def test_gaussian_curve_model_on_simulated_yields_converges_with_kalman_filter(build_model):
    fit = lz.fit(build_model(noise="shared"), simulate_market(250, seed=0).data, starts=2)
    assert fit.converged
    assert fit.run.filter == "kalman"
    # A filtered curve conditions on its row's noise, so its error is below the fitted noise level.
    assert (lz.Curves(fit).errors() ** 2).mean().mean() ** 0.5 < 100 * fit.params["noise"]
    with pytest.raises(lz.ModelError, match="risk_premia=True"):
        lz.Curves(fit).term_premium()


@pytest.mark.thorough
def test_count_link_with_volume_adds_negative_binomial_loglik():
    data = simulate_market(4, 0).data.assign(n=[0, 3, np.nan, 9], volume=[10, 20, 0, 40])
    model = lz.models.gaussian_affine(2)
    params = {"kappa1": 0.02, "sigma1": 0.3, "drift1": 0.1, "kappa2": 0.3, "sigma2": 0.3, "noise": 0.1}
    link_params = {"n.intercept": -2.0, "n.loading": [0.0, 0.0], "n.dispersion": 0.5}
    means = np.exp(-2.0) * np.array([10, 20, 40])
    expected = lz.loglik(model, data, params) + stats.nbinom.logpmf([0, 3, 9], 2, 2 / (2 + means)).sum()
    likelihood = lz.Likelihood(model.observe("n", lz.models.count_link("n")), data)
    estimate = likelihood.estimate(params | link_params)
    assert estimate.value == pytest.approx(expected, abs=1e-6 + MAX_Z_SCORE * estimate.error)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factors": "minu"}, "unknown factors 'minu'; did you mean 'minus'"),
        ({"text_likelihood": "count"}, "unknown text_likelihood 'count'"),
        ({"noise": "all"}, "unknown noise 'all'"),
        ({"factors": "plus", "equilibrium": True}, "got factors='plus'"),
    ],
)
def test_yield_curve_with_invalid_option_names_it(options, message):
    with pytest.raises(lz.ModelError, match=message):
        lz.models.yield_curve(**options)
