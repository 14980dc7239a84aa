"""When each row of a table closed, and the first row that closes after a given time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError
from latentzoo._base.market_inference import convert_to_local_days, resolve_market
from latentzoo._base.markets import CRYPTO, Market, parse_market
from latentzoo._base.periods import DAY, Period, compute_interval, get_period, has_times, infer_period

type Side = Literal["left", "right"]

_FIRST_GAPS = 5  # a week of rows, whose shortest gap is taken as the length of the first row
_END_OF_DAY = pd.Timedelta(hours=23, minutes=59)
_NO_ROW = -1


@dataclass(frozen=True)
class RowCloses:
    """The rows of a normalized table, as a sequence of closes.

    Every search returns row positions, shape (times,). What was known one row before the data begin, or is
    published after the last close, has position -1.

    Attributes:
        close: the market's close, which overrides what `data` records.
    """

    data: pd.DataFrame
    close: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.data.index, pd.DatetimeIndex) or self.data.index.empty:
            raise DataError("a series can be aligned only with data that have a DatetimeIndex")
        if self.close is not None:
            parse_market(self.close)

    @cached_property
    def market(self) -> Market | None:
        return parse_market(self.close) if self.close else resolve_market(self.data)

    @cached_property
    def period(self) -> Period:
        return get_period(self.data)

    @cached_property
    def labels(self) -> pd.DatetimeIndex:
        """The index in the market's zone, after the label of one earlier row."""
        index = convert_to_local_days(self.data.index, True)
        if self.period is Period.INTRADAY and self.market and index.tz is not None:
            index = index.tz_convert(self.market.zone)
        first = index[: _FIRST_GAPS + 1] if has_times(index) else index[: _FIRST_GAPS + 1].tz_localize(None)
        earlier = first[:1] - ((first[1:] - first[:-1]).min() if len(first) > 1 else DAY)
        if earlier.tz is None:
            earlier = earlier.tz_localize(index.tz, ambiguous=False, nonexistent="shift_forward")
        return earlier.as_unit(index.unit).append(index)

    @cached_property
    def is_timed(self) -> bool:
        """Whether the labels are themselves the times of the closes."""
        return has_times(self.labels[1:]) and (self.labels.tz is not None or self.period is Period.INTRADAY)

    @cached_property
    def days(self) -> pd.DatetimeIndex:
        """The day of each label. A week or a month may end on a day when its market is shut."""
        return self.labels.tz_localize(None).normalize()

    @cached_property
    def trading_days(self) -> pd.DatetimeIndex:
        """The day on which each row's prices were set."""
        days = self.days
        if not self.period.spans_days or self.market == CRYPTO:
            return days
        if self.market is None and "close" not in self.data.attrs:  # not a market's table
            return days
        holidays = self.market.list_holidays(days[0], days[-1]) if self.market else days[:0]
        dates, holiday_dates = (index.to_numpy().astype("datetime64[D]") for index in (days, holidays))
        return pd.DatetimeIndex(np.busday_offset(dates, 0, "backward", holidays=holiday_dates))

    def find_rows_after(self, published: pd.DatetimeIndex) -> np.ndarray:
        """Find the first row that closes after each publication. A date alone means the end of that day."""
        if published.tz is None and has_times(published):
            raise DataError("publication times have no time zone; give it, as in zone='America/New_York'")
        if not has_times(published) and (published.tz is None or not (self.is_timed or self.market)):
            return self._search_closes(self.trading_days, published.tz_localize(None), "right")
        if not _is_regular_intraday(published):
            local = published.tz_localize(None)
            published = published.where(local != local.normalize(), published + _END_OF_DAY)
        return self.find_rows_by_time(published, "right")

    def find_rows_from_close(self, labels: pd.DatetimeIndex, market: Market | None) -> np.ndarray:
        """Find the first row that closes no earlier than the rows of another table.

        Args:
            labels: the other table's dates, or the times of its closes.
            market: the other table's market; None if it is this table's.
        """
        labels = convert_to_local_days(labels, True)
        if has_times(labels) and labels.tz is not None:
            return self.find_rows_by_time(labels, "left")
        if has_times(labels) and self.is_timed and self.labels.tz is None and market in (None, self.market):
            return self._search_closes(self.labels, labels, "left")
        market = market or self.market
        if has_times(labels) and infer_period(labels) is Period.INTRADAY:
            return self.find_rows_by_time(_localize(labels, market), "left")
        days = labels.tz_localize(None).normalize()
        if market == self.market and not (self.period is Period.INTRADAY and self.is_timed):
            return self._search_closes(self.days, days, "left")
        if market is None:
            return self._search_closes(self.days, days, "right")
        return self.find_rows_by_time(market.compute_closes(days), "left")

    def find_rows_by_time(self, moments: pd.DatetimeIndex, side: Side) -> np.ndarray:
        """Find the first row that closes after each zoned moment, or also at it if `side` is `"left"`."""
        if self.is_timed:
            closes = self.labels if self.labels.tz is not None else _localize(self.labels, self.market)
            return self._search_closes(closes, moments, side)
        if self.market:
            return self._search_closes(self.market.compute_closes(self.trading_days), moments, side)
        # Every market closes within its date in UTC, so a weekend's news may not depend on which it is.
        earliest = self.trading_days.tz_localize("UTC")
        positions = self._search_closes(earliest, moments, side)
        if (positions != self._search_closes(earliest + DAY, moments, side)).any():
            raise DataError("the market's closing time is not known; give it, as in close='15:00 Asia/Tokyo'")
        return positions

    @staticmethod
    def _search_closes(closes: pd.DatetimeIndex, moments: pd.DatetimeIndex, side: Side) -> np.ndarray:
        positions = closes.as_unit("us").searchsorted(moments.as_unit("us"), side=side)
        return np.where(positions < len(closes), positions - 1, _NO_ROW)


def _localize(times: pd.DatetimeIndex, market: Market | None) -> pd.DatetimeIndex:
    if market is None:
        raise DataError(
            "the intraday rows have no time zone; give the reader zone=, "
            "or give the market's, as in close='16:00 America/New_York'"
        )
    return times.tz_localize(market.zone, ambiguous=True, nonexistent="shift_forward")


def _is_regular_intraday(times: pd.DatetimeIndex) -> bool:
    """Midnight is a time like any other in an hourly series, but a missing time among documents."""
    if len(times) < 3 or not times.is_unique or (interval := compute_interval(times)) >= DAY / 2:
        return False
    ordered = times.sort_values()
    return 2 * int(np.count_nonzero(ordered[1:] - ordered[:-1] == interval)) > len(times)
