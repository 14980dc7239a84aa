import numpy as np
import pandas as pd
import pytest
from datasets_support import CURVE_DATES

import latentzoo as lz
from latentzoo.datasets import read_returns, read_series

PRICE_ROWS = "2024-01-02,{0}100\n2024-01-03,{0}102\n2024-01-04,{0}96.9\n"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Date,Close/Last,Volume\n01/31/2024,$96.90,5\n01/30/2024,$102.00,5\n01/29/2024,$100.00,5\n", {}),
        (
            'Date,Price,Change %\n"Jan 29, 2024","1,000.0",1%\n'
            '"Jan 30, 2024","1,020.0",2%\n"Jan 31, 2024",969,-5%',
            {},
        ),
        ("Index,A.Close,A.Adjusted\n2024-01-29,7,100\n2024-01-30,7,102\n2024-01-31,7,96.9\n", {}),
        (
            "Price,Close,Close,Open\nTicker,A,B,A\nDate,,,\n2024-01-29,1,100,1\n2024-01-30,1,102,1\n"
            "2024-01-31,1,96.9,1\n",
            {"column": "B Close"},
        ),
        ("Date;Close\n20.240.129;100\n20.240.130;102\n20.240.131;96,9\n", {}),
        ("timestamp,close\n1706486400,100\n1706572800,102\n1706659200,96.9\n", {}),
        ("Datum;Schlusskurs\n29. Jän 2024;100\n30. Januar 2024;102\n31. Jan. 2024;96,9\n", {}),
        ("日付,ret (%)\n2024/1/30(火),2\n2024/1/31(水),▲5\n", {}),
        (
            "date,ticker,open,close\n2024-01-29,A,1,100\n2024-01-29,B,1,5\n2024-01-30,A,1,102\n"
            "2024-01-30,B,1,6\n2024-01-31,A,1,96.9\n",
            {"column": "A"},
        ),
    ],
)
def test_read_returns_publisher_layouts_give_same_returns(write_file, text, options):
    returns = read_returns(write_file(text), "simple", **options)["returns"]
    np.testing.assert_allclose(returns, [2, -5])
    assert list(returns.index) == list(CURVE_DATES[1:3])


def test_read_returns_invalid_price_raises(write_file):
    prices = pd.Series(
        100.0 + np.arange(40) % 3, pd.bdate_range("2024", periods=40, name="date"), name="ACME"
    )
    with pytest.raises(lz.DataError, match=r"line 5.*a price must be positive"):
        read_returns(write_file(prices.mask(prices.index == prices.index[3], -1).to_csv()))
    with pytest.raises(lz.DataError, match=r"2024-01-04 is 0\.0098 times"):
        read_returns(write_file(prices.mask(prices.index == prices.index[3], 1).to_csv()))


def test_read_returns_gross_returns_raise(write_file):
    gross_returns = pd.Series([1.01, 0.98, 1.005, 0.99, 1], pd.bdate_range("2024", periods=5), name="Return")
    with pytest.raises(lz.DataError, match="prices or gross returns"):
        read_returns(write_file(gross_returns.to_csv()))


def test_read_returns_undated_file_preserves_row_positions(write_file):
    path = write_file("0.5\nNA\n-1.5\n0.25\n", "a.dat")
    np.testing.assert_allclose(read_returns(path, values="log")["returns"], [0.5, np.nan, -1.5, 0.25])
    assert "no dates" in read_series(path).attrs["notes"][0]


@pytest.mark.parametrize(
    "text",
    [
        "Date,Close,Adj Close\n" + PRICE_ROWS.format("7,"),
        "Price,Close,Volume\nTicker,X,X\nDate,,\n" + PRICE_ROWS.format("").replace("\n", ",5\n"),
        "Data,Otwarcie,Zamkniecie\n" + PRICE_ROWS.format("7,"),
        "DATE;CLOSE\n04.01.2024;96,9\n03.01.2024;102\n\n02.01.2024;100\n",
        "date,ret,price\n2024-01-03,0.02,102\n2024-01-04,-0.05,96.9\n",
        "date,Return\n2024-01-03,2%\n2024-01-04,-5%\n",
        f"date,log return\n2024-01-03,{100 * np.log(1.02)}\n2024-01-04,{100 * np.log(0.95)}\n",
    ],
)
def test_read_returns_prices_or_returns_give_same_values(write_file, text):
    simple = read_returns(write_file(text), "simple")
    log = read_returns(write_file(text))
    np.testing.assert_allclose(simple["returns"], [2, -5])
    np.testing.assert_allclose(log["returns"], 100 * np.log([1.02, 0.95]))
    assert list(log.index.day) == [3, 4]
    assert log.attrs["notes"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Date,Close\n2024-01-02,100\n2024-01-03,0\n", "line 3, column 'Close': a price must be positive"),
        ("Date,A,B\n" + PRICE_ROWS.format("7,"), "choose one with column="),
        ("Date,Close\n2024-01-02,100\n", "needs two prices"),
        ("date,ret\n2024-01-03,0.09\n2024-01-04,-0.09\n", "percent or in decimals; give unit="),
        ("date,ret\n2024-01-03,1\n2024-01-04,-1\n2024-01-05,-130\n", "2024-01-05 loses everything"),
    ],
)
def test_read_returns_invalid_or_ambiguous_values_raise(write_file, text, message):
    with pytest.raises(lz.DataError, match=message):
        read_returns(write_file(text))


def test_read_returns_unadjusted_split_adds_note(write_file):
    notes = read_returns(write_file("Date,Close\n2024-01-02,100\n2024-01-03,50.2\n")).attrs["notes"]
    assert "2024-01-03 looks like an unadjusted split" in notes[1]
