"""Curves of a model with risk premia, on simulated negative yields."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import latentzoo as lz
from latentzoo.studies.simulated_curve import TRUE_VALUES

pytestmark = pytest.mark.thorough  # the tests share costly compiled code

PARAMS = TRUE_VALUES | {"actual_kappa1": 0.4, "actual_kappa2": 0.8, "risk_price3": -0.2}


@pytest.fixture(scope="module")
def curves():
    maturities = [1.0, 2.0, 5.0, 10.0, 20.0, 30.0]
    model = lz.models.yield_curve(maturities=maturities, risk_premia=True, start=(1.5, 0.8, 0.5))
    data = lz.simulate(model, PARAMS, pd.bdate_range("2020-01-01", periods=40)).data
    assert data[1.0].max() < 0
    return lz.Curves(lz.run_filter(model, data, PARAMS))


def test_forward_rates_averaged_to_maturity_equal_the_zero_rate(curves):
    grid = np.linspace(1e-6, 10, 401)
    average = integrate.simpson(curves.forward(grid), x=grid) / 10
    np.testing.assert_allclose(average, curves.zero(10)[10], atol=1e-5)


def test_zero_rate_at_vanishing_maturity_equals_the_short_rate(curves):
    np.testing.assert_allclose(curves.zero(1e-8).iloc[:, 0], curves.factors @ [-1, 1, 1], atol=1e-6)


def test_par_yield_as_coupon_prices_the_bond_at_one(curves):
    coupon_years = np.arange(0.5, 10.1, 0.5)
    discounts = np.exp(-curves.zero(coupon_years) * coupon_years / 100)
    prices = curves.par([10])[10] / 200 * discounts.sum(axis=1) + discounts[10.0]
    np.testing.assert_allclose(prices, 1, atol=1e-6)


def test_errors_at_true_parameters_are_below_three_basis_points(curves):
    assert curves.errors().std().max() < 3


def test_spread_terms_sum_to_the_spread_and_have_the_papers_signs(curves):
    spread = curves.spread(2, 30)
    np.testing.assert_allclose(spread["total"], curves.zero([2, 30]) @ [-1, 1])
    assert curves.spread_shares(2, 30).sum() == pytest.approx(1)
    assert (spread["pessimism"] > 0).all()
    assert (spread["optimism"] < 0).all()


def test_term_premium_equals_zero_rate_minus_expected_short_rate(curves):
    factors = curves.factors.iloc[-1]
    years = np.linspace(0, 10, 2001)

    def compute_mean_square(initial_square, kappa, sigma):
        decay = np.exp(-2 * kappa * years)
        return initial_square * decay + sigma**2 * (1 - decay) / (2 * kappa)

    long_run_level = (PARAMS["drift3"] + PARAMS["risk_price3"] * PARAMS["sigma3"]) / PARAMS["kappa3"]
    level = long_run_level + (factors["level"] - long_run_level) * np.exp(-PARAMS["kappa3"] * years)
    pessimism = compute_mean_square(factors["pessimism"], 0.4, PARAMS["sigma1"])
    optimism = compute_mean_square(factors["optimism"], 0.8, PARAMS["sigma2"])
    expected = curves.zero(10).iloc[-1, 0] - integrate.simpson(level - pessimism + optimism, x=years) / 10
    assert curves.term_premium(10).iloc[-1, 0] == pytest.approx(expected, abs=1e-7)
