"""The dates and the market that readers give to rows of prices. All prices are simulated."""

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.datasets import read_returns, read_yields

NEW_YORK = "16:00 America/New_York"
TOKYO = "15:00 Asia/Tokyo"
WEEKDAYS = pd.bdate_range("2024-02-26", periods=20)  # New York changes its clocks on 10 March
BAR = ("Open", "High", "Low", "Close")


def format_prices(index, columns=("Close",)):
    prices = 100 + np.sin(np.arange(len(index)))
    return pd.DataFrame(dict.fromkeys(columns, prices), index.rename("Date")).to_csv()


@pytest.mark.parametrize(
    ("frequency", "columns", "name", "expected"),
    [
        ("W-MON", BAR, "a.csv", "2024-01-12"),
        ("W-MON", BAR, "BTC-USD.csv", "2024-01-14"),
        ("W-SUN", (*BAR, "Change %"), "a.csv", "2024-01-19"),
        ("W-FRI", BAR, "a.csv", "2024-01-12"),
        ("W-WED", ("Close",), "a.csv", "2024-01-10"),
        ("MS", ("Close",), "a.csv", "2024-02-29"),
        ("BMS", BAR, "a.csv", "2024-02-29"),
        ("QS", BAR, "a.csv", "2024-06-30"),
    ],
)
def test_read_returns_long_bars_are_dated_by_period_end(write_file, frequency, columns, name, expected):
    index = pd.date_range("2024-01-01", periods=10, freq=frequency)
    returns = read_returns(write_file(format_prices(index, columns), name))
    assert returns.index[0] == pd.Timestamp(expected)
    assert returns.attrs["stamp"] == "end"


def test_read_returns_ambiguous_stamp_keeps_dates_until_named(write_file):
    path = write_file(format_prices(pd.date_range("2024-01-01", periods=6, freq="W-MON")))
    assert read_returns(path).attrs["stamp"] == "unknown"
    assert read_returns(path, stamp="end").index[0] == pd.Timestamp("2024-01-08")
    assert read_returns(path, stamp="start").index[0] == pd.Timestamp("2024-01-12")
    with pytest.raises(lz.DataError, match="unknown stamp"):
        read_returns(path, stamp="middle")


def test_read_returns_latest_quote_completes_last_bar(write_file):
    index = pd.date_range("2024-01-01", periods=5, freq="MS").append(pd.DatetimeIndex(["2024-05-14"]))
    returns = read_returns(write_file(format_prices(index, BAR)), "simple")["returns"]
    assert returns.index[-2:].tolist() == [pd.Timestamp("2024-04-30"), pd.Timestamp("2024-05-14")]
    assert returns.iloc[-1] == pytest.approx(100 * ((100 + np.sin(5)) / (100 + np.sin(3)) - 1))


def test_read_yields_first_of_month_is_dated_by_month_end(write_file):
    path = write_file("Date,2Y\n2024-01-01,4.1\n2024-02-01,4.3\n2024-03-01,4.2\n")
    assert read_yields(path).index[0] == pd.Timestamp("2024-01-31")
    assert read_yields(path, stamp="end").index[0] == pd.Timestamp("2024-01-01")


@pytest.mark.parametrize("in_utc", [False, True])
@pytest.mark.parametrize(
    ("close", "time"),
    [(NEW_YORK, "00:00"), (NEW_YORK, "09:30"), (NEW_YORK, "16:00"), (TOKYO, "00:00"), (TOKYO, "15:00")],
)
def test_read_returns_zoned_daily_bars_keep_trading_day(write_file, close, time, in_utc):
    stamps = (WEEKDAYS + pd.Timedelta(f"{time}:00")).tz_localize(close.split()[1])
    returns = read_returns(write_file(format_prices(stamps.tz_convert("UTC") if in_utc else stamps)))
    assert returns.index.tolist() == WEEKDAYS[1:].tolist()
    assert returns.attrs["close"] == close


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("7203.T.csv", "Close", TOKYO),
        ("a.csv", "BP.L.Close", "16:30 Europe/London"),
        ("aapl_us_d.csv", "Close", NEW_YORK),
        ("a.csv", "Close/Last", NEW_YORK),
        ("cours_de_bourse.csv", "Close", None),
        ("AAPL-USD.csv", "Close", None),
        ("BRK.B.csv", "Close", None),
        ("prices.TXT", "Close", None),
    ],
)
def test_read_returns_ticker_or_publisher_gives_close(write_file, name, column, expected):
    assert read_returns(write_file(format_prices(WEEKDAYS, [column]), name)).attrs["close"] == expected


@pytest.mark.parametrize(
    ("holidays", "expected"),
    [
        (["2024-01-15", "2024-02-19", "2024-03-29"], NEW_YORK),
        (["2024-01-08", "2024-02-12", "2024-02-23", "2024-03-20"], TOKYO),
        (["2024-01-17", "2024-02-06", "2024-03-05"], None),
    ],
)
def test_read_returns_holidays_give_close(write_file, holidays, expected):
    days = pd.bdate_range("2024-01-04", "2024-04-02").difference(pd.DatetimeIndex(holidays))
    assert read_returns(write_file(format_prices(days))).attrs["close"] == expected


def test_read_returns_wide_file_uses_ticker_of_chosen_column(write_file):
    path = write_file(format_prices(WEEKDAYS, ["7203.T", "AAPL"]))
    assert [read_returns(path, column=name).attrs["close"] for name in ("7203.T", "AAPL")] == [TOKYO, None]


def test_read_returns_intraday_keeps_times(write_file):
    times = pd.date_range("2024-03-05 09:30", periods=6, freq="h", tz="America/New_York")
    assert read_returns(write_file(format_prices(times))).index.tolist() == times[1:].tolist()
    path = write_file(format_prices(times.tz_localize(None)))
    ends = read_returns(path, zone="America/New_York", stamp="start").index
    assert ends.tolist() == (times[1:] + pd.Timedelta(hours=1)).tolist()


def test_read_returns_time_column_gives_intraday_rows(write_file):
    rows = "".join(f"2024-03-05,{hour}:00,{100 + hour}\n" for hour in (10, 11, 12))
    assert read_returns(write_file(f"Date,Time,Close\n{rows}")).index[-1] == pd.Timestamp("2024-03-05 12:00")
