"""Labels for the rows after a table's last, by its own frequency and its market's holidays."""

from datetime import tzinfo

import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError
from latentzoo._base.markets import Market

from .appending import is_numeric_time_axis
from .schedules import DAY, Days, extend_days, find_mode
from .sessions import extend_sessions

_MIN_DAILY_GAP = pd.Timedelta(hours=20)  # an early close or a clock change shortens a daily gap to this
_HOLIDAY_HISTORY = pd.Timedelta(days=5 * 366)  # covers the monthly rows from which a schedule is inferred
_MAX_TRADED_HOLIDAY_SHARE = 0.25  # a calendar with rows on more of its holidays is another market's
_MAX_CLOCK_CHANGE = pd.Timedelta(hours=1)
_RECENT_ROWS = 5  # decide the time of day of daily rows, so that one early close does not
_LAST_YEAR = {"ns": 2261}  # pandas' limit by unit; otherwise that of `datetime`
_MAX_YEAR = 9998
_BUSINESS_STARTS = (
    pd.offsets.BMonthBegin | pd.offsets.BQuarterBegin | pd.offsets.BHalfYearBegin | pd.offsets.BYearBegin
)
_BUSINESS_ENDS = pd.offsets.BMonthEnd | pd.offsets.BQuarterEnd | pd.offsets.BHalfYearEnd | pd.offsets.BYearEnd


def extend_index(index: pd.Index, count: int, market: Market | None = None) -> pd.Index:
    """Compute the labels of the rows after the last.

    Args:
        index: The labels of a normalized table. Without a `freq`, the frequency is inferred.
        count: The number of labels to add.
        market: The table's market, whose holidays are skipped.

    Returns:
        An index of length `count`.

    Raises:
        DataError: The labels would pass the last date that pandas can hold.
    """
    if not isinstance(index, pd.DatetimeIndex):
        return _extend_undated(index, count)
    mean_gap = (index[-1] - index[0]) / (len(index) - 1) if len(index) > 1 else DAY
    max_year = _LAST_YEAR.get(index.unit, _MAX_YEAR)
    horizon_years = count * (mean_gap / DAY) / 365
    if index[-1].year + horizon_years > max_year:
        raise DataError(f"a horizon of {count:,} rows would pass the year {max_year}")
    local = _convert_to_local(index, market)
    times = local.tz_localize(None)
    # The margin covers weekends and nights that a short table does not show.
    last_year = min(times[-1].year + int(2 * horizon_years) + 2, max_year)
    holidays = _list_holidays(times, market, pd.Timestamp(last_year, 12, 31))
    if index.freq is not None:
        following = _follow_frequency(index, count, holidays, local.tz)
    elif len(index) > 1 and (index[1:] - index[:-1]).median() < _MIN_DAILY_GAP:
        following = _extend_intraday(local, count, holidays)
    else:
        following = _extend_daily(local, count, holidays)
    following = following.tz_convert(index.tz) if index.tz else following
    return pd.DatetimeIndex(following, freq=None, name=index.name).as_unit(index.unit)


def _extend_undated(index: pd.Index, count: int) -> pd.Index:
    steps = np.arange(1, count + 1)
    if len(index) > 1 and is_numeric_time_axis(index):
        gaps = np.diff(index.to_numpy())
        step = np.median(gaps) if index.dtype.kind == "f" else find_mode(gaps)
        return pd.Index(index[-1] + step * steps, name=index.name)
    last = index[-1] if pd.api.types.is_integer_dtype(index) else len(index) - 1
    return pd.Index(last + steps, name=index.name)


def _convert_to_local(index: pd.DatetimeIndex, market: Market | None) -> pd.DatetimeIndex:
    """Choose the market's time zone or the index's own, by which shows the schedule as more regular."""
    if market is None or index.tz is None:
        return index
    own_times = _get_clock_times(index)
    if 2 * np.count_nonzero(own_times == pd.Timedelta(0)) > len(index):
        return index  # midnights are dates, in whatever zone
    converted = index.tz_convert(market.zone)
    return converted if _get_clock_times(converted).nunique() <= own_times.nunique() else index


def _get_clock_times(index: pd.DatetimeIndex) -> pd.TimedeltaIndex:
    times = index.tz_localize(None)
    return times - times.normalize()


def _get_days(times: pd.DatetimeIndex) -> Days:
    return times.tz_localize(None).to_numpy().astype("datetime64[D]")


def _list_holidays(times: pd.DatetimeIndex, market: Market | None, end: pd.Timestamp) -> Days:
    if market is None:
        return np.array([], "datetime64[D]")
    days = np.unique(_get_days(times[times > times[-1] - _HOLIDAY_HISTORY]))
    holidays = _get_days(market.list_holidays(pd.Timestamp(days[0]), end))
    past = holidays[holidays <= days[-1]]
    # A complete grid of weekdays says nothing of holidays; one with other gaps has holidays of its own.
    has_gaps = np.busday_count(days[0], days[-1] + DAY) > len(days)
    is_contradicted = has_gaps and np.isin(past, days).sum() > max(_MAX_TRADED_HOLIDAY_SHARE * len(past), 1)
    return holidays[:0] if is_contradicted else holidays


def _localize_dates(times: np.ndarray | pd.DatetimeIndex, zone: tzinfo | None) -> pd.DatetimeIndex:
    """Attach a zone. A skipped time becomes the first after it, and a repeated one its first occurrence."""
    is_summer_time = np.ones(len(times), bool)
    return pd.DatetimeIndex(times).tz_localize(zone, ambiguous=is_summer_time, nonexistent="shift_forward")


def _follow_frequency(
    index: pd.DatetimeIndex, count: int, holidays: Days, local_zone: tzinfo | None
) -> pd.DatetimeIndex:
    frequency = index.freq
    if isinstance(frequency, pd.offsets.Tick):
        return pd.date_range(index[-1], periods=count + 1, freq=frequency)[1:]
    last = index[-1].tz_localize(None)
    if len(index) > 1 and isinstance(frequency, pd.offsets.Day):
        last = last.normalize() + find_mode(_get_clock_times(index[-_RECENT_ROWS:]).to_numpy())
    is_daily = isinstance(frequency, pd.offsets.BusinessDay | pd.offsets.BusinessHour)
    extra = 0
    while True:
        times = pd.date_range(last, periods=count + extra + 1, freq=frequency)[1:]
        if isinstance(frequency, _BUSINESS_STARTS | _BUSINESS_ENDS):
            direction = "forward" if isinstance(frequency, _BUSINESS_STARTS) else "backward"
            days = _get_days(times)
            rolled = np.busday_offset(days, 0, direction, holidays=holidays)  # type: ignore[call-overload]
            times += np.where(np.isin(days, holidays), rolled, days) - days
        following = _localize_dates(times, index.tz)
        if is_daily:
            local = following.tz_convert(local_zone) if local_zone else following
            following = following[~np.isin(_get_days(local), holidays)]
        if len(following) >= count:
            return following[:count]
        extra = 2 * extra + count - len(following)


def _extend_intraday(index: pd.DatetimeIndex, count: int, holidays: Days) -> pd.DatetimeIndex:
    gaps = index[1:] - index[:-1]
    step = gaps.median()
    continuous = pd.date_range(index[-1], periods=count + 1, freq=step)[1:]
    if gaps.min() == gaps.max():
        return continuous
    local_times = index.tz_localize(None).to_numpy()
    # Spare rows replace the local times that a clock change skips.
    times = extend_sessions(local_times, 2 * count + len(index), holidays)
    if times is None:
        return continuous
    # Where no session ends, elapsed time keeps the hour that a clock change repeats.
    if step <= _MAX_CLOCK_CHANGE and (np.diff(times[:count], prepend=local_times[-1]) == step).all():
        return continuous
    return _localize_dates(times, index.tz).unique()[:count]


def _extend_daily(index: pd.DatetimeIndex, count: int, holidays: Days) -> pd.DatetimeIndex:
    clock_time = find_mode(_get_clock_times(index[-_RECENT_ROWS:]).to_numpy())
    days = extend_days(np.unique(_get_days(index)), count, holidays)
    return _localize_dates(pd.DatetimeIndex(days) + clock_time, index.tz)
