"""Markets: time zone, trading hours and holiday calendar.

A table names its market by `attrs["close"]`, a time and a zone such as `"15:00 Asia/Tokyo"`.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pandas as pd

from .errors import DataError

# The value of `attrs["aligned"]`: the market by whose closes `at_close` dated some documents, or False.
# Topic models saved in format 1 hold True, and no market.
type Alignment = dict[str, Any] | bool


@dataclass(frozen=True)
class Market:
    """Where and when a table's prices are set.

    Attributes:
        zone: IANA time zone.
        close_time: local time of the close, as `"HH:MM"`.
        calendar: code for `holidays.financial_holidays`, or None if the holidays are unknown.
        open_time: local time of the open, by which some publishers stamp a daily bar.
        ticker_pattern: regular expression for the end of the tickers that trade there.
        half_day_close_time: local time of the close on the calendar's half days.
    """

    zone: str
    close_time: str
    calendar: str | None = None
    open_time: str | None = None
    ticker_pattern: str | None = None
    half_day_close_time: str | None = None

    @property
    def close(self) -> str:
        return f"{self.close_time} {self.zone}"

    def compute_closes(self, days: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """Return the moment of the close on each of `days`, which are dates without a zone."""
        local = days + parse_clock_time(self.close_time)
        if self.half_day_close_time:
            is_half_day = days.isin(self.list_holidays(days.min(), days.max(), "half_day"))
            local = local.where(~is_half_day, days + parse_clock_time(self.half_day_close_time))
        return local.tz_localize(self.zone, ambiguous=False, nonexistent="shift_forward")

    def list_holidays(
        self, first: pd.Timestamp, last: pd.Timestamp, category: str = "public"
    ) -> pd.DatetimeIndex:
        """Return the calendar's weekdays of a `holidays` category, from `first` to `last` inclusive."""
        if self.calendar is None:
            return pd.DatetimeIndex([])
        days = pd.DatetimeIndex(_load_holidays(self.calendar, first.year, last.year, category))
        return days[(days >= first) & (days <= last) & (days.day_of_week < 5)]


@cache
def _load_holidays(calendar: str, first_year: int, last_year: int, category: str) -> list[Any]:
    import holidays

    years = range(first_year, last_year + 1)
    return sorted(holidays.financial_holidays(calendar, years=years, categories=category))


# Where an exchange has extended its hours, the earlier close is listed: it admits no later news.
# Of the exchanges that share an offset from UTC, one with the earliest close comes first.
# The tickers are spelt as by Yahoo (7203.T, ^N225), Reuters (.N225) and Stooq (7203.jp, 7203_jp_d).
NEW_YORK = Market(
    "America/New_York",
    "16:00",
    "XNYS",
    "09:30",
    r"\.(?i:us)$|_us_[dwm]$|[.^](?i:gspc|spx|dji|ixic|ndx|rut)",
    "13:00",
)
US_TREASURIES = Market("America/New_York", "15:30", "USGS", half_day_close_time="14:00")
TOKYO = Market("Asia/Tokyo", "15:00", "XJPX", "09:00", r"\.T|\.(?i:jp)$|_jp_[dwm]$|[.^](?i:n225|nkx)")
LONDON = Market("Europe/London", "16:30", "XLON", "08:00", r"\.L|\.(?i:uk)$|_uk_[dwm]$|[.^]FTSE", "12:30")
UK_GILTS = Market("Europe/London", "16:15", "XLON", half_day_close_time="12:30")
CRYPTO = Market("UTC", "24:00", ticker_pattern=r"[A-Z]-USD|USDT")
MARKETS = (
    NEW_YORK,
    US_TREASURIES,
    TOKYO,
    LONDON,
    UK_GILTS,
    CRYPTO,
    Market("America/Toronto", "16:00", "XTSE", "09:30", r"\.TO|\^GSPTSE"),
    Market("America/Sao_Paulo", "17:00", "BVMF", "10:00", r"\.SA|\^BVSP"),
    Market("Europe/Berlin", "17:30", "XETR", "09:00", r"\.DE|\.(?i:de)$|_de_[dwm]$|[.^](?i:gdaxi|dax)"),
    Market("Europe/Paris", "17:30", "XPAR", "09:00", r"\.(PA|AS|BR)|[.^](FCHI|AEX)"),
    Market("Europe/Rome", "17:30", "XMIL", "09:00", r"\.MI"),
    Market("Europe/Madrid", "17:30", "XMAD", "09:00", r"\.MC|[.^]IBEX"),
    Market("Europe/Zurich", "17:30", "XSWX", "09:00", r"\.SW|[.^]SSMI"),
    Market("Europe/Stockholm", "17:30", "XSTO", "09:00", r"\.ST"),
    Market("Asia/Kolkata", "15:30", "XNSE", "09:15", r"\.(NS|BO)|[.^](NSEI|BSESN)"),
    Market("Asia/Taipei", "13:30", "XTAI", "09:00", r"\.TW|\^TWII"),
    Market("Asia/Shanghai", "15:00", "XSHG", "09:30", r"\.(SS|SZ)"),
    Market("Asia/Hong_Kong", "16:00", "XHKG", "09:30", r"\.HK|\.(?i:hk)$|_hk_[dwm]$|[.^](?i:hsi)", "12:00"),
    Market("Asia/Singapore", "17:00", "XSES", "09:00", r"\.SI|[.^]STI"),
    Market("Asia/Seoul", "15:00", "XKRX", "09:00", r"\.(KS|KQ)|[.^]KS11"),
    Market("Australia/Sydney", "16:00", "XASX", "10:00", r"\.AX|\^AXJO"),
    Market("Pacific/Auckland", "16:45", "XNZE", "10:00", r"\.NZ"),
)


def parse_clock_time(text: str) -> pd.Timedelta:
    """Convert `"HH:MM"` to the time since midnight."""
    return pd.Timedelta(f"{text}:00")


def parse_market(close: str, option: str = "close") -> Market:
    """Convert a time and a zone to a market, which has a calendar if it is one of `MARKETS`.

    Args:
        close: as in `"15:00 Asia/Tokyo"`.
        option: the parameter's name, for the error message.

    Raises:
        DataError: if `close` is not a time and a zone.
    """
    error = DataError(f"{option} must be a time and a zone, as in '15:00 Asia/Tokyo', not {close!r}")
    match = re.fullmatch(r"((?:[01]?\d|2[0-3]):[0-5]\d|24:00)\s+(\S+)", str(close).strip())
    if match is None:
        raise error
    try:
        ZoneInfo(match[2])
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise error from None
    market = Market(match[2], match[1].zfill(5))
    return next((listed for listed in MARKETS if listed.close == market.close), market)


def get_market(attrs: Mapping[Any, Any]) -> Market | None:
    """Return the market that a table's `attrs` record, or None if they record none."""
    return parse_market(attrs["close"]) if attrs.get("close") else None


def parse_known_at(known_at: str | None) -> Market | None:
    """Validate the option `known_at`, and return the market that it names: None for `"close"` or None."""
    return None if known_at in (None, "close") else parse_market(str(known_at), "known_at, unless 'close',")
