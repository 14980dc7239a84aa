"""A table's dates and times, with their zones, and the times at which its rows became public."""

import re
from datetime import timedelta, timezone, tzinfo
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import numpy as np
import pandas as pd

from latentzoo._base.market_inference import convert_to_local_days
from latentzoo._base.markets import MARKETS
from latentzoo._base.periods import add_lag, count_labelled_months, has_times, shift_local_time

from .date_columns import parse_date_column
from .dates import parse_time
from .errors import quote_cell
from .table import Table
from .values import is_numeric

UNDATED_NOTE = "the file has no dates, so its rows are taken to be oldest first"
# The region of each abbreviation, and its offset from UTC in hours; None for the region's current offset.
_ZONE_ABBREVIATIONS = {
    "Z": ("UTC", None),
    "UTC": ("UTC", None),
    "GMT": ("UTC", None),
    "ET": ("America/New_York", None),
    "EST": ("America/New_York", -5),
    "EDT": ("America/New_York", -4),
    "PT": ("America/Los_Angeles", None),
    "PST": ("America/Los_Angeles", -8),
    "PDT": ("America/Los_Angeles", -7),
    "CET": ("Europe/Berlin", 1),
    "CEST": ("Europe/Berlin", 2),
    "BST": ("Europe/London", 1),
    "JST": ("Asia/Tokyo", 9),
}
_RELEASE_NAME = re.compile(r"releas|publi|announce|available")
_FRED_DATE_NAME = "observation_date"
_LAST_SECOND_OF_DAY = pd.Timedelta(days=1, seconds=-1)


class _RowTimes(NamedTuple):
    seconds: np.ndarray  # since midnight, shape (rows,)
    zone_labels: np.ndarray  # empty where a row has none, shape (rows,)


class TableDates:
    """The parsed dates of a table. Times and zones are parsed on first use.

    Args:
        table: The table.
        column: The date column's name; None to detect it.
        dayfirst: Whether 01/02/2024 is 1 February; None to infer it.

    Attributes:
        days: Each row's date; for a month, quarter or year, its last day.
        has_period_labels: Whether the rows name such periods and not days.
        positions: The indices of the columns of dates, times and zones that have been parsed.
        notes: What was assumed.

    Raises:
        DataError: If a cell is not a date, or the order of day and month is ambiguous.
    """

    def __init__(self, table: Table, column: str | None, dayfirst: bool | None) -> None:
        self.table = table
        self._column = parse_date_column(table, column, dayfirst)
        self._column_name = table.normalized_names[self._column.position]
        self.positions = set(self._column.positions)
        self.days = self._column.days
        self.notes = list(self._column.notes)
        self.has_period_labels = all(parts.day is None for parts in self._column.date_parts)

    @property
    def is_release_date(self) -> bool:
        """Whether the date column is named as dates of publication."""
        return bool(_RELEASE_NAME.search(self._column_name))

    def compute_publication_times(self, zone: str | None, lag: str | None) -> pd.DatetimeIndex:
        """Return when each row became public. `zone` and `lag` are those of `read_series`."""
        timestamps = convert_to_local_days(self.read_timestamps(zone), False)
        return self.add_publication_lag(timestamps, lag, self.has_period_labels)

    def add_publication_lag(
        self, timestamps: pd.DatetimeIndex, lag: str | None, has_period_labels: bool
    ) -> pd.DatetimeIndex:
        """Add `lag` to each date, or to the end of the period that it names, where the default is a month."""
        month_count = 0
        # Publishers stamp a period's value with its first day, long before it can be known.
        if not has_period_labels and not self.is_release_date:
            if self._column_name == _FRED_DATE_NAME:
                month_count = count_labelled_months(timestamps, 1)
            else:
                month_count = count_labelled_months(timestamps)
        if lag is not None:
            return add_lag(timestamps, lag, month_count)
        if not has_period_labels and not month_count:
            return timestamps
        self.notes.append("each period is taken as public a month after its end; lag= sets that delay")
        return shift_local_time(timestamps, pd.offsets.MonthEnd(month_count + 1))

    def read_local_times(self) -> pd.DatetimeIndex:
        """Return each row's date and time as written, without a zone."""
        return (self.days + self._row_times.seconds.astype("timedelta64[s]")).rename("date").as_unit("us")

    def read_timestamps(self, zone: str | None, keep_local_time: bool = False) -> pd.DatetimeIndex:
        """Return each row's date and time, with a zone if the file or `zone` gives one.

        Args:
            zone: The zone of times that do not state theirs.
            keep_local_time: Express offsets from UTC in a zone where the times read as written. Dates at
                local midnight always are, since in another zone they would look like times of day.

        Raises:
            DataError: If a time or a zone is invalid, or only some rows have a zone.
        """
        local_times = self.read_local_times()
        timestamps = self._localize_times(local_times, zone)
        if timestamps.tz is None or (has_times(local_times) and not (keep_local_time and zone is None)):
            return timestamps
        if (matching_zone := _find_zone(timestamps, local_times)) is not None:
            return timestamps.tz_convert(matching_zone)
        return timestamps if has_times(local_times) else timestamps + _LAST_SECOND_OF_DAY

    @cached_property
    def _row_times(self) -> _RowTimes:
        table = self.table
        times = [parts.time for parts in self._column.date_parts]
        codes = self._column.codes
        if (time_position := self._find_time_column()) is not None:
            self.positions.add(time_position)
            codes, distinct_cells = pd.factorize(np.array(table.columns[time_position], object))
            times = [parse_time(cell) for cell in distinct_cells]
            for index, cell in enumerate(distinct_cells):
                if cell and times[index] is None:
                    row = int(np.argmax(codes == index))
                    raise table.build_error(f"{cell!r} is not a time of day", row, time_position)
        seconds = np.array([time.seconds if time else 0 for time in times])[codes]
        zone_labels = np.array([time.zone if time else "" for time in times])[codes]
        if (zone_position := table.find_column(["tz", "timezone", "time_zone"])) is not None:
            self.positions.add(zone_position)
            zone_labels = np.where(zone_labels == "", np.array(table.columns[zone_position]), zone_labels)
        return _RowTimes(seconds, zone_labels)

    def _find_time_column(self) -> int | None:
        names = [name.strip("<>") for name in self.table.normalized_names]
        if names[self._column.position] not in ("date", "日付"):
            return None
        return next((position for position, name in enumerate(names) if name in ("time", "時刻")), None)

    def _localize_times(self, local_times: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
        zone_labels = self._row_times.zone_labels
        if zone is None and (zone_labels == "").all():
            return local_times
        utc_times = np.empty(len(local_times), "datetime64[us]")
        region_masks: dict[str, np.ndarray] = {}
        for label in np.unique(zone_labels).tolist():
            mask = zone_labels == label
            first_row = int(mask.argmax())
            if not label and zone is None:
                raise self.table.build_error(
                    "this row has no time zone, though others do; give zone=", first_row
                )
            region, time_zone = self._parse_zone(label or zone or "", first_row)
            utc_times[mask] = _convert_to_utc(local_times[mask], time_zone)
            region_masks[region] = region_masks.get(region, False) | mask
        output_region = zone or next((region for region in region_masks if region != "UTC"), "UTC")
        if output_region != "UTC" and set(region_masks) == {output_region, "UTC"}:
            mask = region_masks["UTC"]
            if local_times[~mask].max() <= local_times[mask].min():
                # Some archives changed their label to UTC but not their clock. The later time is safe.
                regional_times = _convert_to_utc(local_times[mask], ZoneInfo(output_region))
                utc_times[mask] = np.maximum(utc_times[mask], regional_times)
                self.notes.append(
                    f"the zone's label changes to UTC; each such time is the later of UTC and {output_region}"
                )
        _, output_zone = self._parse_zone(output_region, None)
        return pd.DatetimeIndex(utc_times, name="date").tz_localize("UTC").tz_convert(output_zone)

    def _parse_zone(self, label: str, row: int | None) -> tuple[str, tzinfo]:
        """Return the region in which to report a time with this label, and the zone of its clock."""
        if match := re.fullmatch(r"([-+])(\d\d):?(\d\d)", label):
            offset = timedelta(hours=int(match[2]) % 24, minutes=int(match[3]))
            return "UTC", timezone(offset if match[1] == "+" else -offset)
        region, offset_hours = _ZONE_ABBREVIATIONS.get(label.upper(), (label, None))
        if offset_hours is not None:
            return region, timezone(timedelta(hours=offset_hours))
        try:
            return region, ZoneInfo(region)
        except ZoneInfoNotFoundError, ValueError, OSError:
            cause = f"unknown time zone {label!r}; write it like America/New_York"
            raise self.table.build_error(cause, row) from None


def parse_optional_dates(table: Table, column: str | None, dayfirst: bool | None) -> TableDates | None:
    """Return `TableDates(table, column, dayfirst)`, or None if no column could be dates.

    Raises:
        DataError: If a column may be unreadable dates. Ignoring it would lose the order of the rows.
    """
    if table.has_dates or column:
        return TableDates(table, column, dayfirst)
    if len(table.columns) == 1:
        return None
    for position, cells in enumerate(table.columns):
        is_serial = position == 0 and all(re.fullmatch(r"\d{4,}", cell) for cell in cells)
        if is_serial or (not is_numeric(cells) and re.search(r"\d", cells[0])):
            cause = (
                f"{quote_cell(cells[0])} is not a date; name the column Date, and write it like 2024-01-31"
            )
            raise table.build_error(cause, 0, position)
    return None


def _convert_to_utc(local_times: pd.DatetimeIndex, zone: tzinfo) -> np.ndarray:
    """A time that occurs twice at the end of daylight saving time is taken as the later one."""
    zoned_times = local_times.tz_localize(zone, ambiguous=False, nonexistent="shift_forward")
    return zoned_times.tz_convert("UTC").tz_localize(None).to_numpy()


def _find_zone(timestamps: pd.DatetimeIndex, local_times: pd.DatetimeIndex) -> tzinfo | str | None:
    """Return a zone in which `timestamps` read as `local_times`: the current one, a market's, or another."""

    def is_match(zone: tzinfo | str | None) -> bool:
        return all(
            (timestamps[rows].tz_convert(zone).tz_localize(None) == local_times[rows]).all()
            for rows in (slice(1), slice(None))  # the first row rules out most zones
        )

    if is_match(timestamps.tz):
        return timestamps.tz
    market_zone = next(filter(is_match, (market.zone for market in MARKETS)), None)
    return market_zone or next(filter(is_match, sorted(available_timezones())), None)
