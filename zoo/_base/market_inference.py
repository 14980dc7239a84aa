"""Which market a table belongs to, from its tickers, its time zone and the days on which it has no row."""

import re
from collections.abc import Iterable

import pandas as pd

from .markets import MARKETS, Market, get_market, parse_clock_time
from .periods import SATURDAY, SUNDAY, Frame, Period, has_times, infer_period, list_distinct

_EXCHANGES = tuple(market for market in MARKETS if market.open_time)
_HOLIDAY_SAMPLE_ROWS = 750  # three years: enough holidays, and quick
_MIN_HOLIDAYS = 3  # two, such as Christmas and New Year, are shared by most markets
_MAX_MISMATCH_SHARE = (
    0.2  # of the holidays; the nearest distinct calendars, US stocks and bonds, differ by 0.3
)
_MIN_ZONE_ROWS = 3  # one or two releases may fall at some zone's midnight by chance


def find_market_by_ticker(names: Iterable[str]) -> Market | None:
    """Return the market of the first name that holds a ticker with an exchange suffix, or an index symbol."""
    for name in names:
        for market in MARKETS:
            if market.ticker_pattern and re.search(rf"(?:{market.ticker_pattern})(?![A-Za-z\d-])", name):
                return market
    return None


def infer_market(index: pd.DatetimeIndex) -> Market | None:
    """Return the market that the zone and the missing weekdays of `index` identify, or None."""
    days = list_distinct(index).normalize().unique()[-_HOLIDAY_SAMPLE_ROWS:]
    is_daily = infer_period(days) is Period.DAY
    absent = pd.DatetimeIndex([])
    if is_daily:
        if (days.day_of_week == SATURDAY).any() and (days.day_of_week == SUNDAY).any():
            return None
        every_day = pd.date_range(days[0], days[-1])
        absent = every_day[every_day.day_of_week < SATURDAY].difference(days)
    if index.tz is None or str(index.tz) == "UTC":
        return _match_holidays(MARKETS, days, absent)
    local = index.tz_localize(None)
    candidates = [m for m in _EXCHANGES if (index.tz_convert(m.zone).tz_localize(None) == local).all()]
    if not candidates:  # such as Chicago, where indices of New York's stocks are computed
        return _match_holidays(MARKETS, days, absent)
    candidates.sort(key=lambda market: market.zone != str(index.tz))
    if market := _match_holidays(candidates, days, absent):
        return market
    for market in candidates[:1]:
        if len(absent.difference(market.list_holidays(days[0], days[-1]))) < _MIN_HOLIDAYS:
            return market
    return None


def _match_holidays(
    candidates: Iterable[Market], days: pd.DatetimeIndex, absent: pd.DatetimeIndex
) -> Market | None:
    if len(absent) < _MIN_HOLIDAYS:
        return None
    best_market = None
    best_share = _MAX_MISMATCH_SHARE
    for market in candidates:
        holidays = market.list_holidays(days[0], days[-1])
        share = len(holidays.symmetric_difference(absent)) / max(len(holidays), 1)
        if share == 0:
            return market
        if share < best_share:
            best_market = market
            best_share = share
    return best_market


def find_local_days(stamps: pd.DatetimeIndex, holds_prices: bool) -> pd.DatetimeIndex | None:
    """Recover the dates of rows that were stamped at a market's midnight, then converted to UTC.

    Args:
        stamps: zoned, at most one a day.
        holds_prices: whether the rows are a market's. Other rows may be releases at a fixed hour, so they
            need more evidence.

    Returns:
        The same moments in a zone where each is midnight, or None.
    """
    if not has_times(stamps):
        return stamps
    if str(stamps.tz) != "UTC" or (not holds_prices and len(stamps) < _MIN_ZONE_ROWS):
        return None
    written = stamps.tz_localize(None)
    follows_daylight_saving = (written - written.normalize()).nunique() > 1
    for market in _EXCHANGES:
        local = stamps.tz_convert(market.zone)
        if has_times(local):
            continue
        keeps_dates = (local.tz_localize(None) == written.normalize()).all()
        is_on_weekdays = (local.day_of_week < SATURDAY).all()
        has_sundays = (written.day_of_week == SUNDAY).any()
        if keeps_dates or follows_daylight_saving or (is_on_weekdays and (holds_prices or has_sundays)):
            return local
    return None


def find_market_by_hours(stamps: pd.DatetimeIndex) -> Market | None:
    """Return the exchange at whose close, or else at whose open, zoned daily bars are stamped."""
    if len(stamps) >= _MIN_ZONE_ROWS:
        stamps = stamps[stamps < stamps.max()]  # the latest bar may carry the time of the download
    for get_time in (lambda market: market.close_time, lambda market: market.open_time):
        for market in _EXCHANGES:
            local = stamps.tz_convert(market.zone).tz_localize(None)
            days = local.normalize()
            if (
                local - days == parse_clock_time(get_time(market))
            ).all() and days.day_of_week.max() < SATURDAY:
                return market
    return None


def convert_to_local_days(index: pd.DatetimeIndex, holds_prices: bool) -> pd.DatetimeIndex:
    """Return `index` in the zone that `find_local_days` finds, or unchanged if there is none."""
    local_days = None if index.tz is None else find_local_days(index, holds_prices)
    return index if local_days is None else local_days


def resolve_market(table: Frame) -> Market | None:
    """Return the market that a dated table records, or else the one that its index identifies."""
    if "close" in table.attrs:  # even None: the reader saw the whole file, with its zone
        return get_market(table.attrs)
    return infer_market(convert_to_local_days(table.index, True))
