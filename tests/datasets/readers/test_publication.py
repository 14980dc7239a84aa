"""When the rows of a file of series count as public. All values are simulated."""

import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.datasets import read_documents, read_series

DAYS = pd.bdate_range("2024-03-04", periods=10)


def format_series(index, columns=("x",), date_name="date"):
    return pd.DataFrame(dict.fromkeys(columns, 1.5), index.rename(date_name)).to_csv()


def find_first_row(series, close, **options):
    data = pd.DataFrame({"y": 1.0}, pd.bdate_range("2024-01-02", "2024-06-28"))
    joined = lz.join(data, series.iloc[:, :1], close=close, **options)
    return f"{joined.iloc[:, 1].first_valid_index():%Y-%m-%d}"


@pytest.mark.parametrize("in_utc", [False, True])
@pytest.mark.parametrize(
    ("zone", "time", "column", "close"),
    [
        ("America/New_York", "00:00", "x", "15:00 Asia/Tokyo"),
        ("America/New_York", "00:00", "x", "16:00 America/New_York"),
        ("America/Chicago", "00:00", "Close", "16:00 America/New_York"),
        ("America/New_York", "09:30", "Close", "16:00 America/New_York"),
        ("Asia/Tokyo", "00:00", "x", "15:00 Asia/Tokyo"),
    ],
)
def test_read_series_daily_stamps_are_public_after_their_day(write_file, zone, time, column, close, in_utc):
    stamps = (DAYS + pd.Timedelta(f"{time}:00")).tz_localize(zone)
    series = read_series(write_file(format_series(stamps.tz_convert("UTC") if in_utc else stamps, [column])))
    assert find_first_row(series, close) == "2024-03-05"


def test_read_series_daily_release_time_is_kept(write_file):
    stamps = (DAYS + pd.Timedelta(hours=15)).tz_localize("UTC")
    assert read_series(write_file(format_series(stamps))).index.tolist() == stamps.tolist()


def test_read_documents_local_midnight_is_date(write_file):
    documents = read_documents(write_file("date,text\n2024-03-05 00:00:00-05:00,a\n"))
    data = pd.DataFrame({"y": 1.0}, DAYS)
    assert lz.at_close(documents, data, close="16:00 America/New_York")["date"].item() == DAYS[2]


@pytest.mark.parametrize("frequency", ["W-SAT", "W-WED", "W-FRI", "W-MON", "2W-WED"])
def test_read_series_weekly_statistics_require_lag(write_file, frequency):
    weeks = pd.date_range("2024-02-01", periods=4, freq=frequency)
    path = write_file(format_series(weeks, date_name="observation_date"))
    close = "16:00 America/New_York"
    with pytest.raises(lz.DataError, match="lag="):
        find_first_row(read_series(path), close)
    expected = f"{weeks[0] + pd.Timedelta(days=5) + pd.offsets.BDay():%Y-%m-%d}"
    assert find_first_row(read_series(path, lag="5D"), close) == expected
    assert find_first_row(read_series(path), close, lag="5D") == expected
    assert (
        read_series(write_file(format_series(weeks, date_name="release_date"))).attrs["stamp"]
        == "publication"
    )


def test_read_series_weekly_column_in_daily_file_requires_lag(write_file):
    days = pd.bdate_range("2024-01-01", periods=20, name="observation_date")
    table = pd.DataFrame({"daily": 1.5, "weekly": pd.Series(2.5, days[2::5])}, days)
    with pytest.raises(lz.DataError, match=r"'weekly'.*lag="):
        lz.join(pd.DataFrame({"y": 1.0}, days), read_series(write_file(table.to_csv())))


def test_read_series_weekly_bars_are_public_after_friday(write_file):
    weeks = pd.date_range("2024-02-05", periods=4, freq="W-MON")
    series = read_series(write_file(format_series(weeks, ["Open", "High", "Low", "Close"])))
    assert find_first_row(series, "16:00 America/New_York") == "2024-02-12"


def test_read_series_hourly_bars_are_public_after_their_hour(write_file):
    hours = pd.date_range("2024-03-05 13:30", periods=3, freq="h", tz="America/New_York")
    series = read_series(write_file(format_series(hours, ["Close"])))
    data = pd.DataFrame({"y": 1.0}, pd.date_range(hours[0], periods=20, freq="10min"))
    assert lz.join(data, series)["Close"].first_valid_index() == hours[0] + pd.Timedelta(hours=1)


@pytest.mark.parametrize("lag", ["0D", "0d", "0 days", " 00D"])
def test_read_series_any_zero_lag_keeps_dates(write_file, lag):
    months = pd.date_range("2024-01-01", periods=3, freq="MS")
    assert read_series(write_file(format_series(months)), lag=lag).index.tolist() == months.tolist()


def test_read_series_known_at_close_joins_own_row(write_file):
    assert (
        find_first_row(read_series(write_file(format_series(DAYS)), known_at="close"), None) == "2024-03-04"
    )
    months = pd.date_range("2024-01-01", periods=3, freq="MS")
    assert (
        find_first_row(read_series(write_file(format_series(months)), known_at="close"), None) == "2024-01-31"
    )
    with pytest.raises(lz.DataError, match="known_at"):
        read_series(write_file(format_series(DAYS)), known_at="noon")
