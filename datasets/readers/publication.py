"""Dates the rows of a series by when they became public."""

import re

import pandas as pd

from latentzoo._base.market_inference import convert_to_local_days, find_market_by_hours
from latentzoo._base.periods import (
    DAY,
    Period,
    Stamp,
    compute_interval,
    compute_period_ends,
    count_labelled_months,
    describe_rows,
    has_times,
    infer_period,
    is_zero_lag,
)
from latentzoo.datasets.parsing.names import normalize_name
from latentzoo.datasets.parsing.timestamps import TableDates

from .row_dates import NOON_HOUR, has_bars, identify_stamp, is_stamped_previous_evening

_TWO_WEEKS = 14 * DAY
_PRICE_NAME = re.compile(r"(?<![a-z])(close|adjclose|px_last|zamkniecie|終値)(?![a-z])")


def index_by_publication(
    series: pd.DataFrame, table_dates: TableDates, lag: str | None, has_known_time: bool
) -> pd.DataFrame:
    """Replace the dates as written by those of publication.

    Args:
        series: Oldest first, indexed by `table_dates.read_timestamps`.
        table_dates: The table's dates. It receives the notes.
        lag: Days from a row's date, or the end of its period, to its publication.
        has_known_time: Whether `known_at` gives the time at which each value is known.

    Returns:
        The series, whose `attrs` say whether the dates are known to be those of publication.
    """
    table = table_dates.table
    has_prices = has_bars(table) or any(_PRICE_NAME.search(normalize_name(name)) for name in table.names)
    index = series.index
    period = infer_period(index)
    is_delay_known = lag is not None or has_known_time or table_dates.is_release_date
    has_period_labels = table_dates.has_period_labels
    is_ambiguous = period is Period.INTRADAY and has_prices  # a bar's stamp may be its start
    if period is not Period.INTRADAY and not table_dates.is_release_date:
        index = _resolve_times(index, has_prices)
        written_stamp = identify_stamp(table, index, period)
        # `add_publication_lag` moves plain first days of months.
        is_moved_later = count_labelled_months(index) and not has_known_time
        if written_stamp is Stamp.START and not is_moved_later and not is_zero_lag(lag):
            index = compute_period_ends(index, period)
            has_period_labels = not has_prices
        elif (period is Period.WEEK or compute_interval(index) == _TWO_WEEKS) and not has_times(index):
            # Weekly statistics are dated by the week observed, and are released days or weeks after it.
            is_ambiguous = not has_prices or written_stamp is Stamp.UNKNOWN
    series = series[index.notna()]
    series = series.set_axis(
        table_dates.add_publication_lag(index.dropna(), lag, has_period_labels and not has_known_time)
    )
    stamp = Stamp.UNKNOWN if is_ambiguous and not is_delay_known else Stamp.PUBLICATION
    series.attrs = describe_rows(infer_period(series.index), stamp)
    return series


def _resolve_times(timestamps: pd.DatetimeIndex, has_prices: bool) -> pd.DatetimeIndex:
    """A bar that is stamped with its midnight or its open is complete only at the end of its day."""
    timestamps = convert_to_local_days(timestamps, has_prices)
    if timestamps.tz is None or not has_prices or not has_times(timestamps):
        return timestamps
    if is_stamped_previous_evening(timestamps):
        return timestamps + DAY
    market = find_market_by_hours(timestamps)
    local_times = timestamps.tz_convert(market.zone) if market else timestamps
    return (
        local_times.normalize() if 2 * (local_times.hour < NOON_HOUR).sum() > len(local_times) else timestamps
    )
