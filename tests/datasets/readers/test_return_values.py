"""All prices and returns here are simulated."""

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.datasets import read_factors, read_returns, with_factors

DAYS = pd.bdate_range("2020-01-02", periods=250, name="date")
SHOCKS = pd.Series(np.random.default_rng(0).normal(size=len(DAYS)), DAYS)
PRICES = (100 * (1 + SHOCKS / 100).cumprod()).rename("Close")
IS_HALTED = (np.arange(len(DAYS)) >= 100) & (np.arange(len(DAYS)) < 110)


@pytest.mark.parametrize(("scale", "factor"), [(0.001, 100), (0.01, 100), (0.02, 100), (0.3, 1), (2, 1)])
def test_read_returns_infers_unit_and_records_percent(write_file, scale, factor):
    returns = read_returns(write_file((scale * SHOCKS).rename("ret").to_csv()), "simple")
    np.testing.assert_allclose(returns["returns"], factor * scale * SHOCKS)
    assert returns.attrs["unit"] == "percent"


@pytest.mark.parametrize(("mean", "scale"), [(0, 0.04), (0, 0.06), (0, 0.15), (0.01, 0.01)])
def test_read_returns_quiet_percent_raises_without_evidence(write_file, mean, scale):
    quiet = mean + scale * SHOCKS
    with pytest.raises(lz.DataError, match="give unit="):
        read_returns(write_file(quiet.rename("ret").to_csv()))
    with pytest.raises(lz.DataError, match="give unit="):
        read_factors(write_file(quiet.rename("bonds").to_csv()))
    labelled = read_returns(write_file(quiet.rename("ret (%)").to_csv()), "simple")
    np.testing.assert_allclose(labelled["returns"], quiet)


@pytest.mark.parametrize("factor", [1, 100])
@pytest.mark.parametrize("scale", [0.01, 6])
def test_read_returns_unit_follows_price_column(write_file, scale, factor):
    table = pd.DataFrame({"price": (1 + scale * SHOCKS / 100).cumprod(), "ret": scale * SHOCKS / factor})
    np.testing.assert_allclose(read_returns(write_file(table.to_csv()), "simple")["returns"], scale * SHOCKS)


def test_read_returns_quiet_column_of_percent_table_raises(write_file):
    path = write_file(pd.DataFrame({"BILL": 0.01 * SHOCKS, "STOCK": SHOCKS}).to_csv())
    with pytest.raises(lz.DataError, match="in percent like 'STOCK'"):
        read_returns(path, column="BILL")
    np.testing.assert_allclose(read_factors(path)["BILL"], 0.01 * SHOCKS)


def test_read_returns_pandas_pct_change_is_decimal(write_file):
    returns = read_returns(write_file((SHOCKS / 100).rename("pct_change").to_csv()), "simple")
    np.testing.assert_allclose(returns["returns"], SHOCKS)


def test_with_factors_keeps_unit(write_file):
    factors = read_factors(write_file((SHOCKS / 100).rename("Mkt-RF").to_csv(), "factors.csv"))
    assert factors.attrs["unit"] == "percent"
    assert with_factors(read_returns(write_file(PRICES.to_csv())), factors).attrs["unit"] == "percent"


def test_read_returns_halt_with_zero_volume_is_spanned_by_next_return(write_file):
    table = PRICES.mask(IS_HALTED).ffill().to_frame().assign(Volume=np.where(IS_HALTED, 0, 1000))
    returns = read_returns(write_file(table.to_csv()))
    np.testing.assert_allclose(returns["returns"], 100 * np.log(PRICES[~IS_HALTED]).diff().iloc[1:])
    assert any("without trading" in note for note in returns.attrs["notes"])


def test_read_returns_halt_without_volume_is_dropped_from_fifth_row(write_file):
    is_dropped = IS_HALTED & (IS_HALTED.cumsum() >= 5)
    prices = PRICES.mask(IS_HALTED).ffill()
    returns = read_returns(write_file(prices.to_csv()))
    np.testing.assert_allclose(returns["returns"], 100 * np.log(prices[~is_dropped]).diff().iloc[1:])
    assert any("without trading" in note for note in returns.attrs["notes"])
    shocks = SHOCKS.mask(IS_HALTED, 0).rename("ret")
    returns = read_returns(write_file(shocks.to_csv()), "simple")
    np.testing.assert_allclose(returns["returns"], shocks[~is_dropped])


def test_read_returns_filled_weekends_are_dropped(write_file):
    returns = read_returns(write_file(PRICES.asfreq("D").ffill().to_csv()), "simple")
    np.testing.assert_allclose(returns["returns"], SHOCKS.iloc[1:])


@pytest.mark.parametrize(
    "table",
    [
        PRICES.mask(IS_HALTED).ffill().to_frame().assign(Volume=1000),
        PRICES.round(1).to_frame().assign(Volume=0),
        (PRICES / 4).round().to_frame(),
    ],
    ids=["traded", "currency", "coarse_tick"],
)
def test_read_returns_unchanged_prices_with_trading_are_kept(write_file, table):
    returns = read_returns(write_file(table.to_csv()))["returns"]
    assert len(returns) == len(DAYS) - 1
    assert (returns == 0).any()


def test_read_returns_crsp_codes_are_missing(write_file):
    rows = [
        "20200131,7,10,C",
        "20200228,7,-12,0.2",
        "20200331,7,9,-0.25",
        "20200430,7,,-99.0",
        "20200529,7,,B",
    ]
    returns = read_returns(write_file("\n".join(["date,PERMNO,PRC,RET", *rows])), "simple")
    np.testing.assert_allclose(returns["returns"], [20, -25])


@pytest.mark.real_data
def test_read_returns_wide_and_realized_files_match_pandas(real_data_directory):
    path = real_data_directory / "markets/stocks/us_large_caps_returns_derived.csv.gz"
    np.testing.assert_allclose(
        read_returns(path, "simple", column="AIG")["returns"], pd.read_csv(path)["AIG"]
    )
    path = real_data_directory / "markets/volatility/oxford_man_spx_2000_2019_derived.csv"
    expected = 100 * np.log(pd.read_csv(path)["close_price"]).diff().iloc[1:]
    np.testing.assert_allclose(read_returns(path)["returns"], expected, atol=1e-10)


def test_read_returns_several_assets_use_their_own_volumes(write_file):
    table = pd.DataFrame(
        {"A Close": [5, 5, 6], "B Close": [5, 5, 6], "A Volume": 9, "B Volume": [9, 0, 9]}, DAYS[:3]
    )
    path = write_file(table.to_csv())
    assert read_returns(path, "simple", column="A Close")["returns"].tolist() == pytest.approx([0, 20])
    assert read_returns(path, "simple", column="B Close")["returns"].tolist() == pytest.approx([20])
