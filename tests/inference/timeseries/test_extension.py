"""Forecast dates. Each expected value is the held-back end of a schedule that pandas or a list gives."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentzoo._base.errors import DataError
from latentzoo._base.markets import NEW_YORK, TOKYO
from latentzoo.inference.timeseries.extension import extend_index

FREQUENCIES = [
    *(
        "D",
        "B",
        "2D",
        "10D",
        "30D",
        "W-FRI",
        "W-SUN",
        "2W-WED",
        "4W-MON",
        "SMS",
        "SME",
        "WOM-3FRI",
        "LWOM-THU",
    ),
    *("MS", "ME", "BME", "BMS", "2MS", "QS", "QE-JAN", "BQE", "6MS", "6ME", "YS", "YE-JUN", "BYE", "2YS"),
    *("h", "4h", "7h", "5min"),
    pd.DateOffset(months=1),
    pd.offsets.CustomBusinessDay(weekmask="Sun Mon Tue Wed Thu"),
    pd.offsets.CustomBusinessDay(weekmask="Mon Tue Wed Thu Fri Sat"),
    pd.offsets.CustomBusinessDay(weekmask="Mon Wed Fri"),
    pd.offsets.BusinessHour(start="09:00", end="16:00"),
    pd.offsets.CustomBusinessMonthEnd(weekmask="Sun Mon Tue Wed Thu"),
]
# From the New York Stock Exchange's calendar.
CLOSED = pd.DatetimeIndex(
    [
        *("2023-01-02", "2023-01-16", "2023-02-20", "2023-04-07", "2023-05-29", "2023-06-19", "2023-07-04"),
        *("2023-09-04", "2023-11-23", "2023-12-25", "2024-01-01", "2024-01-15", "2024-02-19", "2024-03-29"),
    ]
)
TRADING_DAYS = pd.bdate_range("2023-01-01", "2024-04-30").difference(CLOSED)


def assert_continues(index, count, market=None):
    history = pd.DatetimeIndex(index[:-count], freq=None)
    following = extend_index(history, count, market)
    assert following.tolist() == index[-count:].tolist()
    assert following.dtype == index.dtype


def build_bars(days, clock_times, zone=None):
    offsets = pd.to_timedelta([f"{time}:00" for time in clock_times])
    return pd.DatetimeIndex([day + offset for day in days for offset in offsets]).tz_localize(zone)


@pytest.mark.parametrize("frequency", FREQUENCIES, ids=str)
@given(st.dates(pd.Timestamp("1990-01-01").date(), pd.Timestamp("2030-01-01").date()))
def test_extend_index_without_freq_infers_it(frequency, start):
    assert_continues(pd.date_range(start.replace(day=min(start.day, 27)), periods=55, freq=frequency), 15)


@pytest.mark.parametrize("frequency", FREQUENCIES, ids=str)
def test_extend_index_with_freq_follows_it(frequency):
    dates = pd.date_range("2024-03-05", periods=12, freq=frequency, tz="America/New_York")
    assert extend_index(dates[:2], 10).tolist() == dates[2:].tolist()


@pytest.mark.parametrize("frequency", [item for item in FREQUENCIES if item != "2D"], ids=str)
def test_extend_index_with_missing_rows_infers_the_frequency(frequency):
    assert_continues(pd.date_range("2001-03-05", periods=70, freq=frequency).delete([20, 47, 56]), 10)


@pytest.mark.parametrize("zone", ["Africa/Cairo", "America/Santiago"])
@pytest.mark.parametrize("frequency", ["D", None])
def test_extend_index_across_clock_change_at_midnight_gives_each_date(zone, frequency):
    dates = pd.DatetimeIndex(pd.date_range(end="2024-03-31", periods=30, tz=zone), freq=frequency)
    following = extend_index(dates, 300)
    assert following.date.tolist() == pd.date_range("2024-04-01", periods=300).date.tolist()
    assert np.count_nonzero(following.hour) == 1


@pytest.mark.parametrize("end", ["2024-03-11", "2024-11-04"])
def test_extend_index_with_hours_across_clock_change_counts_elapsed_time(end):
    assert_continues(pd.date_range(end=end, periods=500, freq="h", tz="America/New_York").delete(100), 48)


def test_extend_index_with_market_skips_its_holidays():
    assert_continues(TRADING_DAYS, 100, NEW_YORK)
    weekdays = pd.bdate_range(end="2024-12-30", periods=300)
    assert extend_index(weekdays, 1, TOKYO).tolist() == [pd.Timestamp("2025-01-06")]
    assert extend_index(weekdays, 2, NEW_YORK)[-1] == pd.Timestamp("2025-01-02")


def test_extend_index_with_rows_on_every_day_ignores_holidays():
    assert_continues(pd.date_range(end="2024-01-03", periods=60), 15, NEW_YORK)


def test_extend_index_with_another_markets_holidays_ignores_the_calendar():
    london_holidays = pd.DatetimeIndex(["2023-04-07", "2023-04-10", "2023-05-01", "2023-08-28"])
    assert_continues(pd.bdate_range("2023-01-03", "2023-11-30").difference(london_holidays), 10, NEW_YORK)


@pytest.mark.parametrize("period", ["W", "M"])
@pytest.mark.parametrize("end", ["min", "max"])
def test_extend_index_with_first_or_last_trading_days_moves_them_off_holidays(period, end):
    days = TRADING_DAYS[TRADING_DAYS < "2024-04-01"].to_series()
    dates = pd.DatetimeIndex(days.groupby(days.dt.to_period(period)).agg(end))
    assert_continues(dates, 3 if period == "M" else 14, NEW_YORK)


def test_extend_index_with_business_month_end_freq_moves_it_off_a_holiday():
    month_ends = pd.date_range(end="2024-02-29", periods=12, freq="BME")
    assert extend_index(month_ends, 1, NEW_YORK)[0] == pd.Timestamp("2024-03-28")


@pytest.mark.parametrize("clock_time", ["00:00", "16:00"])
def test_extend_index_with_daily_rows_saved_in_utc_follows_the_market_clock(clock_time):
    assert_continues(build_bars(TRADING_DAYS, [clock_time], NEW_YORK.zone).tz_convert("UTC"), 100, NEW_YORK)


@pytest.mark.parametrize("zone", ["America/New_York", "UTC"])
def test_extend_index_with_sessions_skips_nights_breaks_weekends_and_holidays(zone):
    bars = build_bars(TRADING_DAYS[-90:], ["09:30", "10:30", "11:30", "13:00", "14:00"], NEW_YORK.zone)
    assert_continues(bars.delete([103, 104]).tz_convert(zone), 302, NEW_YORK)


def test_extend_index_with_two_sessions_continues_on_the_next_weekday():
    assert_continues(build_bars(pd.bdate_range("2024-03-07", periods=4), ["09:00", "10:00", "11:00"]), 6)


def test_extend_index_with_24_hour_week_closes_from_friday_to_sunday():
    hours = pd.date_range("2024-01-07 17:00", periods=24 * 7 * 6, freq="h")
    assert_continues(hours[np.arange(len(hours)) % (24 * 7) < 24 * 5], 200)


@given(st.lists(st.integers(1, 4000), max_size=30), st.sampled_from(["s", "min", "h", "D"]), st.booleans())
def test_extend_index_with_irregular_dates_gives_later_distinct_ones(gaps, unit, has_market):
    dates = pd.Timestamp("2000-03-01", tz="Europe/London") + pd.to_timedelta(np.cumsum([0, *gaps]), unit)
    combined = dates.append(extend_index(dates, 7, NEW_YORK if has_market else None))
    assert len(combined) == len(dates) + 7
    assert combined.is_monotonic_increasing
    assert combined.is_unique


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.RangeIndex(2000, 2025, 5), [2025, 2030]),
        (pd.Index([1990, 2000, 2005, 2010]), [2015, 2020]),
        (pd.Index([2024.0, 2024.25, 2024.5]), [2024.75, 2025.0]),
        (pd.to_timedelta([0, 5], "min"), pd.to_timedelta([10, 15], "min").tolist()),
        (pd.Index(["a", "b", "c"]), [3, 4]),
    ],
)
def test_extend_index_without_dates_continues_the_step(index, expected):
    assert extend_index(index, 2).tolist() == expected


def test_extend_index_past_the_last_possible_year_raises():
    with pytest.raises(DataError, match="would pass the year"):
        extend_index(pd.date_range("2000", periods=5, freq="YS"), 10_000)
