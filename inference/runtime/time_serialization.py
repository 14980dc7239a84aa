"""Time zones and frequencies as plain values that mean the same on every machine."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError

_PROBE_DAYS = 400  # on each side of the last date, so that a whole cycle of clock changes is compared
_PROBE_DATES = 400  # of the index itself
# Format 1 stored `str(zone)`, which for dateutil's zones is their repr.
_ZONE_FILE = re.compile(r"zoneinfo[/\\]+(?:posix/)?([^']+)|tzfile\('([A-Z][^':]*)'\)")
_ZONE_OFFSET = re.compile(r"tzoffset\(.*, (-?\d+)\)")
_BUSINESS_OFFSETS = {
    "C": pd.offsets.CustomBusinessDay,
    "bh": pd.offsets.BusinessHour,
    "cbh": pd.offsets.CustomBusinessHour,
    "CBME": pd.offsets.CustomBusinessMonthEnd,
    "CBMS": pd.offsets.CustomBusinessMonthBegin,
}


def encode_time_zone(dates: pd.DatetimeIndex) -> str | float | None:
    """Describe the time zone of `dates`.

    Returns:
        An IANA name, a fixed offset from UTC in seconds, or None if `dates` has no zone.

    Raises:
        DataError: No IANA zone has the same offsets.
    """
    zone = dates.tz
    if zone is None:
        return None
    if isinstance(zone, ZoneInfo) and zone.key:
        return zone.key
    if (offset := zone.utcoffset(None)) is not None:
        return offset.total_seconds()
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or _find_zone_name(str(zone))
    return name if name in available_timezones() else _find_equivalent_zone(dates)


def decode_time_zone(zone: str | float) -> tzinfo | str:
    """Return what `tz_convert` takes for a result of `encode_time_zone`, or for a zone of format 1."""
    if not isinstance(zone, str):
        return timezone(timedelta(seconds=zone)) if zone else UTC
    if offset := _ZONE_OFFSET.fullmatch(zone):
        return timezone(timedelta(seconds=int(offset[1])))
    return UTC if zone == "tzutc()" else _find_zone_name(zone) or zone


def encode_frequency(frequency: pd.DateOffset | None) -> dict[str, Any] | None:
    """Describe an index's `freq`, with the week, holidays and hours that its name leaves out."""
    if frequency is None:
        return None
    if type(frequency) is pd.DateOffset:
        return {"name": "", "options": {"n": frequency.n, **frequency.kwds}}
    if frequency.rule_code not in _BUSINESS_OFFSETS:
        return {"name": frequency.freqstr, "options": None}
    options: dict[str, Any] = {"n": frequency.n}
    if frequency.calendar is not None:
        options["weekmask"] = "".join(map(str, frequency.calendar.weekmask.astype(int)))
        options["holidays"] = np.datetime_as_string(frequency.calendar.holidays).tolist()
    if isinstance(frequency, pd.offsets.BusinessHour):
        options |= {name: [f"{time:%H:%M}" for time in getattr(frequency, name)] for name in ("start", "end")}
    return {"name": frequency.rule_code, "options": options}


def decode_frequency(description: dict[str, Any]) -> pd.DateOffset | str:
    """Return what a DatetimeIndex takes as `freq` for a result of `encode_frequency`."""
    if description["options"] is None:
        return description["name"]
    return _BUSINESS_OFFSETS.get(description["name"], pd.DateOffset)(**description["options"])


def _find_zone_name(text: str) -> str | None:
    match = _ZONE_FILE.search(text)
    return match and (match[1] or match[2])


def _find_equivalent_zone(dates: pd.DatetimeIndex) -> str:
    """Name a zone that has none, such as the machine's own, by its offsets around the dates."""
    known = dates.dropna().tz_convert(UTC)
    last = known.max() if len(known) else pd.Timestamp.now(UTC)
    around = last + pd.to_timedelta(np.arange(-_PROBE_DAYS, _PROBE_DAYS), "D")
    probes = known[:: len(known) // _PROBE_DATES + 1].append(around)
    expected = probes.tz_convert(dates.tz).tz_localize(None)
    for name in sorted(available_timezones() - {"localtime"}):
        if probes.tz_convert(name).tz_localize(None).equals(expected):
            return name
    raise DataError(f"the time zone {dates.tz} cannot be saved; convert the dates with tz_convert(IANA name)")
