"""The demo's data."""

import pandas as pd

from latentzoo._base.markets import get_market
from latentzoo.inference.timeseries.extension import extend_index
from latentzoo.studies.demo_study import load_sp500_returns


def test_load_sp500_returns_records_a_market_that_closes_on_new_years_day():
    returns = load_sp500_returns()
    assert extend_index(returns.index, 1, get_market(returns.attrs))[0] == pd.Timestamp("2019-01-02")
