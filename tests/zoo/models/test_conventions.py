"""The conversion of par, forward and compounded rates to zero rates."""

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.models.conventions import convert_to_zero_rates

LEVELS = [-0.8, 0.0, 4.0]


def build_yields(rates, years, kind, compounding=None):
    yields = pd.DataFrame([rates], columns=years)
    yields.attrs = {"kind": kind, "compounding": compounding}
    return yields


def compute_zero_rates(level, years):
    return level + 2 * (1 - np.exp(-years / 8))


def compute_par_yield(level, maturity):
    coupon_years = np.arange(0.5, maturity + 0.1, 0.5)
    discounts = np.exp(-compute_zero_rates(level, coupon_years) * coupon_years / 100)
    return 200 * (1 - discounts[-1]) / discounts.sum()


@pytest.mark.parametrize("level", LEVELS)
def test_zero_rates_from_par_yields_recover_the_zero_curve(level):
    years = np.array([0.5, *range(1, 11), 15, 20, 25, 30])
    par_yields = [compute_par_yield(level, maturity) for maturity in years]
    expected = compute_zero_rates(level, years)
    assert abs(par_yields[-1] - expected[-1]) > 0.01  # so that leaving them unconverted fails
    np.testing.assert_allclose(
        convert_to_zero_rates(build_yields(par_yields, years, "par")).iloc[0], expected, atol=0.001
    )


@pytest.mark.parametrize("level", LEVELS)
def test_zero_rates_from_forward_rates_recover_the_zero_curve(level):
    years = np.arange(1, 121) / 12
    expected = compute_zero_rates(level, years)
    forward_rates = expected + years / 4 * np.exp(-years / 8)
    actual = convert_to_zero_rates(build_yields(forward_rates, years, "forward")).iloc[0]
    np.testing.assert_allclose(actual.iloc[11:], expected[11:], atol=0.002)


def test_zero_rates_from_flat_par_curve_with_bill_and_missing_value_are_exact():
    actual = convert_to_zero_rates(build_yields([4.0, np.nan, 4.0, 4.0], [0.25, 1.0, 2.0, 10.0], "par")).iloc[
        0
    ]
    np.testing.assert_allclose(actual, [400 * np.log(1.01), np.nan, 200 * np.log(1.02), 200 * np.log(1.02)])


def test_zero_rates_with_annual_compounding_become_continuous():
    actual = convert_to_zero_rates(build_yields([5.0], [3.0], "zero", "annual")).iloc[0, 0]
    assert actual == pytest.approx(100 * np.log(1.05))


def test_fit_of_yields_without_a_kind_raises_data_error():
    with pytest.raises(lz.DataError, match="par, zero or forward"):
        lz.fit(lz.models.yield_curve(), build_yields([1.0], [2.0], None))
