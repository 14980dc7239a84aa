"""Dates the rows of prices, returns and yields by the end of the period that each covers."""

import re
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from latentzoo._base.errors import DataError
from latentzoo._base.market_inference import (
    find_local_days,
    find_market_by_hours,
    find_market_by_ticker,
    infer_market,
)
from latentzoo._base.markets import CRYPTO, NEW_YORK, Market
from latentzoo._base.periods import (
    DAY,
    FRIDAY,
    MONDAY,
    SUNDAY,
    Period,
    Stamp,
    compute_period_ends,
    find_usual_weekday,
    has_times,
    infer_period,
    infer_stamp,
)
from latentzoo.datasets.parsing.names import normalize_name
from latentzoo.datasets.parsing.table import Table
from latentzoo.datasets.parsing.timestamps import TableDates

NOON_HOUR = 12
_BAR_COLUMNS = (r"open|otwarcie|始値", r"high|najwyzszy|高値", r"low|najnizszy|安値")
_US_STOCK_COLUMNS = {"permno", "close/last"}  # CRSP's and Nasdaq's files
_WEB_ADDRESS = re.compile(r"://|www\.")
_INVESTING_COLUMN = "change_%"  # Investing.com stamps a week with the Sunday before it


@dataclass(frozen=True)
class RowLabels:
    """A file's dates without a zone or, for intraday rows, its times; and the market that they show."""

    index: pd.DatetimeIndex
    market: Market | None = None


def read_row_labels(table_dates: TableDates, zone: str | None) -> RowLabels:
    """Label each row of market data with its trading day, or with its time if a day has several rows.

    Args:
        table_dates: The table's dates.
        zone: The zone of times that do not state theirs.
    """
    local_times = table_dates.read_local_times()
    if infer_period(local_times) is Period.INTRADAY:
        times = table_dates.read_timestamps(zone, keep_local_time=True)
        return RowLabels(times, infer_market(times))
    timestamps = local_times
    if zone is not None:
        timestamps = table_dates.read_timestamps(zone)
    else:
        with suppress(DataError):  # a day's date stands without its zone
            timestamps = table_dates.read_timestamps(None)
    if timestamps.tz is not None:
        if (local_days := find_local_days(timestamps, True)) is not None:
            return RowLabels(local_days.tz_localize(None), infer_market(local_days))
        if market := find_market_by_hours(timestamps):
            return RowLabels(timestamps.tz_convert(market.zone).tz_localize(None).normalize(), market)
    days = table_dates.days + DAY if is_stamped_previous_evening(local_times) else table_dates.days
    return RowLabels(days, infer_market(days))


def is_stamped_previous_evening(timestamps: pd.DatetimeIndex) -> bool:
    """Return whether daily bars are stamped Sunday to Thursday evening, as currencies' sessions open."""
    weekdays = set(timestamps.day_of_week)
    is_evening = has_times(timestamps) and (timestamps.hour >= NOON_HOUR).all()
    return bool(is_evening and SUNDAY in weekdays and MONDAY in weekdays and FRIDAY not in weekdays)


def identify_market(table: Table, column: str | None, labels: RowLabels) -> Market | None:
    """Return the market of a file of prices, from its ticker, zone, holidays or publisher, or None."""
    position = table.find_column([column]) if column else None
    cells = [cell for row in table.header_rows for index, cell in enumerate(row) if position in (None, index)]
    if (ticker_position := table.find_column(["ticker", "symbol", "<ticker>"])) is not None:
        cells.append(table.columns[ticker_position][0])
    file_name = re.sub(r"(\.(csv|txt|tsv|xlsx?|parquet|jsonl?|gz|zip))+$", "", table.path.name)
    names = [column or "", *(cell for cell in cells if not _WEB_ADDRESS.search(cell)), file_name]
    market = find_market_by_ticker(names)
    has_every_day = infer_period(labels.index) is not Period.DAY or SUNDAY in labels.index.day_of_week
    if market is None or (market == CRYPTO and not has_every_day):
        market = labels.market
    if market is None and not _US_STOCK_COLUMNS.isdisjoint(map(normalize_name, table.names)):
        return NEW_YORK
    return market


def has_bars(table: Table) -> bool:
    """Return whether a table has open, high and low prices, so that each row covers a span of time."""
    names = " ".join(map(normalize_name, table.names))
    return all(re.search(rf"(?<![a-z])(?:{pattern})(?![a-z])", names) for pattern in _BAR_COLUMNS)


def identify_stamp(table: Table, index: pd.DatetimeIndex, period: Period) -> Stamp:
    """Return what the dates of a file of market data mark, from the dates and the file's columns."""
    stamp = infer_stamp(index, period)
    if not period.spans_days or not has_bars(table):
        return stamp
    if period is not Period.WEEK:
        return Stamp.START if stamp is Stamp.UNKNOWN else stamp
    weekday = find_usual_weekday(index)
    if weekday == MONDAY or (weekday == SUNDAY and _INVESTING_COLUMN in map(normalize_name, table.names)):
        return Stamp.START
    return Stamp.END if weekday == FRIDAY else Stamp.UNKNOWN


@dataclass(frozen=True)
class PeriodEnds:
    """The end of each row's period, where that is known.

    Attributes:
        period: The time that each row covers.
        stamp: What the dates mark after `relabel`.
        ends: Indexed by the labels as written; None if those are unchanged. Two rows share an end where the
            later one completes the earlier.
        notes: What was assumed.
    """

    period: Period
    stamp: Stamp
    ends: pd.Series | None = None
    notes: tuple[str, ...] = ()

    def relabel[T: (pd.DataFrame, pd.Series)](self, values: T) -> T:
        """Return `values`, which have some of the labels as written, dated by the ends."""
        if self.ends is None:
            return values
        return values.set_axis(pd.DatetimeIndex(self.ends.loc[values.index], name=values.index.name))


def find_period_ends(
    table: Table, labels: pd.DatetimeIndex, stamp: Stamp | None, market: Market | None = None
) -> PeriodEnds:
    """Find the end of each period that a file labels by its start.

    Args:
        table: The file, whose columns may show what the labels mark.
        labels: From `read_row_labels`.
        stamp: What the labels mark; None to infer it.
        market: The table's market, if it is known.
    """
    labels = labels.unique().sort_values()
    period = infer_period(labels)
    stamp = stamp or identify_stamp(table, labels, period)
    if stamp is not Stamp.START:
        return PeriodEnds(period, stamp)
    ends = pd.Series(compute_period_ends(labels, period, market == CRYPTO), labels).bfill()
    note = f"each {period} row is taken as stamped with its start, and is dated by its end; stamp= sets that"
    return PeriodEnds(period, Stamp.END, ends, (note,))
