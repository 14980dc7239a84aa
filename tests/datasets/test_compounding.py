"""Returns beside factors. The simulated asset is the market itself, so the two must agree on every row."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentzoo as lz
from latentzoo.datasets import read_returns, with_factors

NEW_YORK = "16:00 America/New_York"
DAYS = pd.bdate_range("2023-01-02", "2024-06-28", name="Date").drop(pd.Timestamp("2024-03-29"))
PRICES = pd.Series(100 * np.exp(np.random.default_rng(0).normal(0, 0.01, len(DAYS)).cumsum()), DAYS)


def compute_returns(prices, name="returns", close=None):
    returns = (100 * prices.pct_change().iloc[1:]).to_frame(name)
    if close:
        returns.attrs["close"] = close
    return returns


def assert_agree(both, row_count):
    assert len(both) == row_count
    np.testing.assert_allclose(both["returns"], both["Mkt-RF"], atol=1e-9)


def select_last_days(frequency):
    return PRICES.groupby(DAYS.to_period(frequency)).tail(1)


MONDAY_BARS = PRICES.resample("W-MON", label="left", closed="left").ohlc()


@pytest.mark.parametrize(
    ("bars", "factor_prices", "row_count"),
    [
        (MONDAY_BARS, PRICES, 77),
        (MONDAY_BARS, select_last_days("W"), 77),
        (PRICES.resample("MS").ohlc(), PRICES, 17),
        (PRICES.resample("MS").ohlc(), select_last_days("M"), 17),
        (PRICES.resample("QS").ohlc(), select_last_days("M"), 5),
        (PRICES.to_frame("close"), select_last_days("W"), 77),
        (PRICES.resample("W-WED").last().iloc[:-1].to_frame("close"), PRICES, 77),
    ],
)
def test_with_factors_long_rows_cover_same_span(write_file, bars, factor_prices, row_count):
    both = with_factors(read_returns(write_file(bars.to_csv())), compute_returns(factor_prices, "Mkt-RF"))
    assert_agree(both, row_count)


def test_with_factors_monday_dates_require_stamp():
    returns = compute_returns(MONDAY_BARS["close"])
    factors = compute_returns(PRICES, "Mkt-RF")
    with pytest.raises(lz.DataError, match="stamp='start'"):
        with_factors(returns, factors)
    assert_agree(with_factors(returns, factors, stamp="start"), 77)
    assert_agree(with_factors(returns, compute_returns(MONDAY_BARS["close"], "Mkt-RF")), 77)


def test_with_factors_weeks_and_months_raise():
    with pytest.raises(lz.DataError, match="weeks do not add up to months"):
        with_factors(compute_returns(select_last_days("W")), compute_returns(select_last_days("M"), "Mkt-RF"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table["returns"].rename("AAPL"),
        lambda table: table.tz_localize("America/New_York"),
        lambda table: table.tz_localize("Asia/Tokyo").tz_convert("UTC"),
        lambda table: table.reset_index().astype({"Date": str})[::-1],
        lambda table: table.to_period("D"),
    ],
)
def test_with_factors_any_form_of_daily_table_keeps_every_date(convert):
    assert_agree(
        with_factors(convert(compute_returns(PRICES)), compute_returns(PRICES, "Mkt-RF")), len(DAYS) - 1
    )


def test_with_factors_later_market_requires_match():
    returns = compute_returns(PRICES.shift().dropna(), close="15:00 Asia/Tokyo")
    factors = compute_returns(PRICES, "Mkt-RF", NEW_YORK)
    with pytest.raises(lz.DataError, match="match='close'"):
        with_factors(returns, factors)
    assert_agree(with_factors(returns, factors, match="close"), len(DAYS) - 3)
    same_date = with_factors(returns, factors, match="date")
    np.testing.assert_allclose(same_date["Mkt-RF"], factors["Mkt-RF"].iloc[1:])


def test_with_factors_hourly_returns_compound_between_closes():
    hours = pd.date_range("2024-03-04", "2024-03-15 23:00", freq="h", tz="UTC")
    prices = pd.Series(PRICES.to_numpy()[: len(hours)], hours)
    closes = prices.tz_convert("America/New_York").at_time("16:00").tz_localize(None)
    closes = closes[closes.index.day_of_week < 5]
    factors = compute_returns(closes.set_axis(closes.index.normalize()), "Mkt-RF", NEW_YORK)
    returns = compute_returns(prices)
    with pytest.raises(lz.DataError, match="stamp="):
        with_factors(returns, factors)
    assert_agree(with_factors(returns, factors, stamp="end"), 9)
    assert_agree(with_factors(returns.shift(-1, freq="h"), factors, stamp="start"), 9)
    assert_agree(
        with_factors(returns, compute_returns(prices.tz_convert("Asia/Tokyo"), "Mkt-RF")), len(returns)
    )


def test_with_factors_index_from_read_returns_is_converted_from_logs(write_file):
    returns = read_returns(write_file(PRICES.rename("Close").to_csv()))
    with pytest.raises(lz.DataError, match="rename it"):
        with_factors(returns, returns)
    assert_agree(with_factors(returns, returns.rename(columns={"returns": "Mkt-RF"})), len(returns))


def test_with_factors_text_column_raises():
    with pytest.raises(lz.DataError, match="'source' must hold returns"):
        with_factors(compute_returns(PRICES), compute_returns(PRICES, "Mkt-RF").assign(source="French"))


@given(st.integers(0, 10**6))
def test_with_factors_mismatched_calendars_compound_over_same_spans(seed):
    rng = np.random.default_rng(seed)
    dates = pd.bdate_range("2024-01-01", periods=40)
    levels = pd.DataFrame(
        np.exp(rng.normal(0, 0.02, (40, 3)).cumsum(axis=0)), dates, ["returns", "market", "RF"]
    )

    def compute_percent_changes(table):
        changes = 100 * table.pct_change().iloc[1:]
        return changes.assign(**{"Mkt-RF": changes["market"] - changes["RF"]})

    asset_levels, factor_levels = (levels[(rng.random(40) < 0.85) | (np.arange(40) < 2)] for _ in range(2))
    returns = 100 * np.log1p(compute_percent_changes(asset_levels)[["returns"]] / 100)
    returns.attrs["kind"] = "log"
    joined = with_factors(returns, compute_percent_changes(factor_levels)[["Mkt-RF", "RF"]])
    np.testing.assert_allclose(
        joined,
        compute_percent_changes(levels.loc[asset_levels.index.intersection(factor_levels.index)])[
            joined.columns
        ],
        atol=1e-9,
    )
