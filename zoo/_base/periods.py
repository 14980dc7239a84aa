"""What period a table's rows cover, and what their dates mark.

Readers record both, as `attrs["period"]` and `attrs["stamp"]`. pandas copies `attrs` through `resample`,
so the recorded stamp holds only while the index still has the recorded period.
"""

import re
from enum import StrEnum

import numpy as np
import pandas as pd

from .errors import DataError, get_choice

type Frame = pd.DataFrame | pd.Series

MONDAY = 0  # as pandas numbers the weekdays
FRIDAY = 4
SATURDAY = 5
SUNDAY = 6
DAY = pd.Timedelta(days=1)


class Period(StrEnum):
    """The time that one row covers, shortest first."""

    INTRADAY = "intraday"
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    QUARTER = "quarter"
    HALF_YEAR = "half-year"
    YEAR = "year"
    IRREGULAR = "irregular"

    @property
    def month_count(self) -> int:
        return {"month": 1, "quarter": 3, "half-year": 6, "year": 12}.get(self, 0)

    @property
    def spans_days(self) -> bool:
        return self is Period.WEEK or self.month_count > 0


class Stamp(StrEnum):
    """What a row's date marks: the start or the end of its period, or the publication of its value."""

    START = "start"
    END = "end"
    PUBLICATION = "publication"
    UNKNOWN = "unknown"


# Days between consecutive rows. The ranges allow for weekends, holidays and daylight saving time.
_GAP_DAYS = {
    Period.INTRADAY: (0, 0.9),
    Period.DAY: (0.9, 5),
    Period.WEEK: (5.9, 8.1),
    Period.MONTH: (26, 35),
    Period.QUARTER: (87, 96),
    Period.HALF_YEAR: (177, 188),
    Period.YEAR: (360, 371),
}
_MIN_PATTERN_ROWS = 3  # fewer dates fit a pattern by chance
_LATEST_FIRST_TRADING_DAY = 7  # day of the month: Tokyo reopens as late as 7 May


def list_distinct(index: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Return the distinct local times of `index`, oldest first and without a zone."""
    return index.tz_localize(None).unique().sort_values()


def has_times(index: pd.DatetimeIndex) -> bool:
    """Return whether any label has a time other than local midnight."""
    local = index.tz_localize(None)
    return bool((local != local.normalize()).any())


def infer_period(index: pd.DatetimeIndex) -> Period:
    """Return the period that at least half of the gaps in `index` have."""
    gaps = np.diff(list_distinct(index).to_numpy()) / np.timedelta64(1, "D")
    for period, (min_days, max_days) in _GAP_DAYS.items():
        if len(gaps) and 2 * np.count_nonzero((gaps > min_days) & (gaps <= max_days)) >= len(gaps):
            return period
    return Period.IRREGULAR


def compute_interval(index: pd.DatetimeIndex) -> pd.Timedelta:
    """Return the commonest gap between consecutive labels; zero for a single label."""
    gaps = index.unique().sort_values().to_series().diff().mode()
    return gaps.iloc[0] if len(gaps) else pd.Timedelta(0)


def find_usual_weekday(index: pd.DatetimeIndex) -> int:
    """Return the commonest weekday, with Monday as 0."""
    return int(np.bincount(index.day_of_week).argmax())


def get_period(table: Frame) -> Period:
    """Return the period of a dated table: from its index, or from `attrs` where too few rows show it."""
    if len(table) < _MIN_PATTERN_ROWS and table.attrs.get("period") in Period:
        return Period(table.attrs["period"])
    return infer_period(table.index)


def get_recorded_stamp(table: Frame, period: Period) -> Stamp | None:
    """Return `attrs["stamp"]`, unless the table, whose rows now cover `period`, has been resampled."""
    is_resampled = period.spans_days and table.attrs.get("period", period) != period
    return Stamp(table.attrs["stamp"]) if table.attrs.get("stamp") in Stamp and not is_resampled else None


def describe_rows(period: Period, stamp: Stamp) -> dict[str, str]:
    """Return the `attrs` that record a period and a stamp."""
    return {"period": period.value, "stamp": stamp.value}


def parse_stamp(stamp: str | None) -> Stamp | None:
    """Validate the option `stamp`."""
    return None if stamp is None else get_choice("stamp", stamp, {"start": Stamp.START, "end": Stamp.END})


def count_labelled_months(index: pd.DatetimeIndex, min_rows: int = _MIN_PATTERN_ROWS) -> int:
    """Return the months in each period if every label is the first day of one, and otherwise 0."""
    days = list_distinct(index)
    if len(days) < min_rows or not (days.day == 1).all():
        return 0
    gaps = np.diff(np.unique(days.year * 12 + days.month))
    return int(gaps.min()) if len(gaps) else int(len(days) == min_rows)


def infer_stamp(index: pd.DatetimeIndex, period: Period) -> Stamp:
    """Return what the dates of prices or returns mark, as far as the dates alone show it."""
    days = list_distinct(index)
    if period is Period.INTRADAY:
        return Stamp.UNKNOWN
    if period is Period.WEEK:
        weekday = find_usual_weekday(days)
        is_resampled = weekday == SUNDAY and index.freq is not None  # pandas labels a week by its end
        return Stamp.UNKNOWN if weekday in (SUNDAY, MONDAY) and not is_resampled else Stamp.END
    if period.month_count:
        # A download's first row may be the listing day, and its last the day of the download.
        inner = days[1:-1] if len(days) > _MIN_PATTERN_ROWS else days
        names_last_month = period.month_count > 1 and (inner.month % period.month_count == 0).all()
        if (inner.day == 1).all() and not names_last_month:
            return Stamp.START
        if (inner.day <= _LATEST_FIRST_TRADING_DAY).all():
            return Stamp.UNKNOWN
    return Stamp.END


def compute_period_ends(
    starts: pd.DatetimeIndex, period: Period, trades_on_weekends: bool = False
) -> pd.DatetimeIndex:
    """Convert the labels of periods' starts to those of their ends.

    Args:
        starts: one label for each row, in any order.
        period: what each row covers.
        trades_on_weekends: whether a week may end after its Friday.

    Returns:
        A label for each row. Downloads may end with the latest quote, inside the last period: that row
        keeps its own date, and the row that it supersedes gets NaT.
    """
    if period is Period.INTRADAY:
        return starts + compute_interval(starts)
    if not period.spans_days:
        return starts
    if period is Period.WEEK:
        ends = starts + pd.to_timedelta(6 - (starts.day_of_week - find_usual_weekday(starts)) % 7, unit="D")
        if not trades_on_weekends:
            ends -= pd.to_timedelta(np.maximum(ends.day_of_week - FRIDAY, 0), unit="D")
    else:
        ends = starts + pd.offsets.MonthEnd(0) + pd.offsets.MonthEnd(period.month_count - 1)
    is_last = starts == starts.max()
    is_superseded = ~is_last & (ends >= starts.max())
    if is_superseded.any():
        ends = ends.where(~is_last, starts).where(~is_superseded)
    return ends.as_unit(starts.unit)


def parse_lag(lag: str) -> pd.Timedelta:
    """Convert the option `lag`, a number of days such as `"10D"`, to a duration."""
    if not (match := re.fullmatch(r"(\d{1,4})\s*(d|days?)", str(lag).strip(), re.IGNORECASE)):
        raise DataError(f"lag must be a number of days, as in '10D', not {lag!r}")
    return pd.Timedelta(days=int(match[1]))


def is_zero_lag(lag: str | None) -> bool:
    """Return whether `lag` says that the dates are those of publication."""
    return lag is not None and not parse_lag(lag)


def shift_local_time(index: pd.DatetimeIndex, offset: pd.Timedelta | pd.DateOffset) -> pd.DatetimeIndex:
    """Add `offset` to the local time, so that midnight stays midnight across a change of clocks."""
    shifted = index.tz_localize(None) + offset
    return shifted.tz_localize(index.tz, ambiguous=False, nonexistent="shift_forward")


def add_lag(index: pd.DatetimeIndex, lag: str, month_count: int) -> pd.DatetimeIndex:
    """Return the times of publication, `lag` after each date or after the end of the period that it starts.

    Args:
        index: the dates as written.
        lag: a number of days. Zero keeps the dates.
        month_count: from `count_labelled_months`.
    """
    if is_zero_lag(lag):
        return index
    if month_count:
        index = shift_local_time(index, pd.offsets.MonthEnd(month_count))
    return shift_local_time(index, parse_lag(lag))
