"""A table's date column as calendar dates. One order of day, month and year holds for the whole column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache

import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError

from .dates import DateParts, TimeOfDay, expand_year, parse_date
from .errors import quote_cell
from .names import DATE_NAMES
from .table import Table

_UNIX_EPOCH = date(1970, 1, 1)
_SHORT_DATE = re.compile(r"(\d\d)[-/.](\d\d?)[-/.](\d\d)(?!\d)")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
_MIN_REVERSAL_RATIO = 4  # before and after the exchange, which allows for a few misplaced rows
_MIN_WEEKDAY_DATES = 10  # dates; ten fall on weekdays by chance with probability 0.03
_MIN_PERIODS_PER_YEAR = 3  # on average; quarterly data have four, less in their first and last years
_MIN_WEEKEND_DATES = 2  # one may be a typing error or a special session


@dataclass(frozen=True)
class DateColumn:
    """A parsed date column.

    Attributes:
        position: The column's index in the table.
        positions: The indices of all columns that were parsed, such as year, month and day.
        date_parts: The parts of each distinct cell, with its time of day.
        codes: Each row's index into `date_parts`, shape (rows,).
        days: Each row's date; for a month, quarter or year, its last day.
        notes: What was assumed.
    """

    position: int
    positions: frozenset[int]
    date_parts: list[DateParts]
    codes: np.ndarray
    days: pd.DatetimeIndex
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _DistinctCells:
    table: Table
    position: int
    codes: np.ndarray
    texts: np.ndarray

    def build_error(self, index: int, cause: str) -> DataError:
        message = f"{quote_cell(self.texts[index])} {cause}" if self.texts[index] else "the date is empty"
        return self.table.build_error(message, int(np.argmax(self.codes == index)), self.position)


def parse_date_column(table: Table, column: str | None, dayfirst: bool | None) -> DateColumn:
    """Parse the dates of a table.

    Args:
        table: The table.
        column: The date column's name; None to detect it.
        dayfirst: Whether 01/02/2024 is 1 February; None to infer it from the column.

    Returns:
        The parsed column.

    Raises:
        DataError: If a cell is not a date, or the order of day and month is ambiguous.
    """
    if column is None and not table.has_dates:
        raise table.build_error("no column holds dates, such as 2024-01-31")
    named_position = table.require_column(column) if column else table.find_column(DATE_NAMES)
    position = table.key_position if named_position is None else named_position
    positions, texts = _join_date_parts(table, position)
    cells = _DistinctCells(table, position, *pd.factorize(np.array(texts, object)))
    allow_numbers = named_position is not None or table.has_unix_times
    date_parts = [_parse_cell(cells, index, allow_numbers) for index in range(len(cells.texts))]
    notes = []
    if dayfirst is None and (year_first := _parse_year_first(cells, date_parts)):
        date_parts = year_first
        notes.append(f"dates such as {cells.texts[0]} are read with the year first")
    if dayfirst is None:
        dayfirst = _infer_dayfirst(cells, date_parts)
    days = _build_days(cells, date_parts, dayfirst)
    _reject_swapped_dates(cells, date_parts, days)
    index = pd.DatetimeIndex(days[cells.codes], name="date").as_unit("us")
    return DateColumn(position, frozenset(positions), date_parts, cells.codes, index, tuple(notes))


def _build_days(cells: _DistinctCells, date_parts: list[DateParts], dayfirst: bool) -> np.ndarray:
    ordinals = []
    for index, parts in enumerate(date_parts):
        try:
            ordinals.append(parts.to_date(dayfirst).toordinal())
        except ValueError:
            raise cells.build_error(index, "is not a date") from None
    return (np.array(ordinals, int) - _UNIX_EPOCH.toordinal()).astype("datetime64[D]")


def _reject_swapped_dates(cells: _DistinctCells, date_parts: list[DateParts], days: np.ndarray) -> None:
    """Raise if day and month were exchanged wherever the day is 12 or less.

    A program does that when it reads day-first dates as month-first, or the reverse, one cell at a time.
    """
    dates = pd.DatetimeIndex(days)
    is_swappable = (dates.day <= 12) & (dates.day != dates.month)
    if not is_swappable.any():
        return
    months = ((dates.year - 1970) * 12 + dates.day - 1).to_numpy(int).astype("datetime64[M]")
    swapped = np.where(is_swappable, months.astype("datetime64[D]") + (dates.month.to_numpy() - 1), days)
    reversal_count = _count_reversals(days)
    # In a short unsorted file the exchange can give an order by chance, but then not a denser calendar.
    is_order_restored = _MIN_REVERSAL_RATIO * _count_reversals(swapped) < reversal_count and (
        _sum_day_gaps(swapped) * 2 <= _sum_day_gaps(days)
    )
    # Rows that were sorted after the exchange show it only by their weekends.
    are_weekdays_restored = (
        min(is_swappable.sum(), (~is_swappable).sum()) >= _MIN_WEEKDAY_DATES
        and len(np.unique(days[~np.is_busday(days)])) >= _MIN_WEEKEND_DATES
        and np.is_busday(swapped).all()
    )
    # A spreadsheet converts the cells that it can read, and leaves the others as text.
    is_text = np.array([bool(parts.separator) for parts in date_parts])
    is_half_converted = is_text.any() and (is_text == (dates.day > 12)).all() and reversal_count > 0
    if is_order_restored or are_weekdays_restored or is_half_converted or _is_swapped_monthly(days):
        index = int(is_swappable.argmax())
        raise cells.build_error(
            index,
            f"seems to be {swapped[index]}: day and month are swapped wherever the day is 12 or less, as "
            "when a spreadsheet reads dates in the wrong order; "
            "export the file again with dates like 2024-01-31",
        )


def _is_swapped_monthly(days: np.ndarray) -> bool:
    """Whether all dates are in early January of several years, as swapped first days of months are."""
    dates = pd.DatetimeIndex(days).unique()
    year_count = dates.year.nunique()
    is_early_january = bool(((dates.month == 1) & (dates.day <= 12)).all())
    return is_early_january and year_count > 1 and len(dates) >= _MIN_PERIODS_PER_YEAR * year_count


def _count_reversals(days: np.ndarray) -> int:
    steps = np.diff(days).astype(int)
    return int(min((steps > 0).sum(), (steps < 0).sum()))


def _sum_day_gaps(days: np.ndarray) -> int:
    """The sum of the distances between consecutive rows, in days."""
    return int(np.abs(np.diff(days).astype(int)).sum())


def _join_date_parts(table: Table, position: int) -> tuple[list[int], Sequence[str]]:
    """Join the columns year, month and day, if the date is split across them."""
    year, month, day = (table.find_column([part]) for part in ("year", "month", "day"))
    if (
        year is None
        or month is None
        or position not in (year, month)
        or parse_date(table.columns[position][0])
    ):
        return [position], table.columns[position]
    positions = [index for index in (year, month, day) if index is not None]
    strip_decimals = cache(_strip_decimals)  # each column has few distinct cells
    parts = (map(strip_decimals, table.columns[index]) for index in positions)
    return positions, list(map("-".join, zip(*parts, strict=True)))


def _strip_decimals(cell: str) -> str:
    """A year, month or day without the decimals that a spreadsheet may have given it."""
    return f"{float(cell):g}" if re.fullmatch(r"\d+(\.\d+)?([eE]\+?\d+)?", cell) else cell


def _parse_cell(cells: _DistinctCells, index: int, allow_numbers: bool) -> DateParts:
    text = cells.texts[index]
    parts = parse_date(text) or (_parse_number(text) if allow_numbers else None)
    if parts is None:
        raise cells.build_error(index, "is not a date")
    return parts


def _parse_number(text: str) -> DateParts | None:
    if re.fullmatch(r"\d\d(\W\d{3}){2}", text):  # 20240131, in a spreadsheet's format for numbers
        return parse_date(re.sub(r"\D", "", text))
    if re.fullmatch(r"[12]\d{3}", text):
        return DateParts(int(text), 12, None)
    if re.fullmatch(r"[1-6]\d{4}(\.0+)?", text):
        day = _SPREADSHEET_EPOCH + timedelta(float(text))
        return DateParts(day.year, day.month, day.day)
    if match := re.fullmatch(r"((?:19|20)\d{6})(\d\d|\d{4}|\d{6})", text):  # 202401310930
        return parse_date(" ".join(match.groups()))
    # Unix time in seconds, milliseconds, microseconds or nanoseconds.
    if match := re.fullmatch(r"(\d{9,10}?)(?:\d{3}){0,3}(?:\.\d+)?", text):
        day_count, seconds = divmod(int(match[1]), 86400)
        day = _UNIX_EPOCH + timedelta(day_count)
        return DateParts(day.year, day.month, day.day, time=TimeOfDay(seconds, "UTC"))
    return None


def _parse_year_first(cells: _DistinctCells, date_parts: list[DateParts]) -> list[DateParts] | None:
    """Reparse dates such as 24/01/31, if the rows are in order only when the year is read first."""
    triples = []
    for text in cells.texts:
        if not (match := _SHORT_DATE.match(text)):
            return None
        triples.append((int(match[1]), int(match[2]), int(match[3])))
    year_first = [(expand_year(year), month, day) for year, month, day in triples]
    is_valid = all(0 < month <= 12 and 0 < day <= 31 for _, month, day in year_first)
    if len(triples) < 2 or not is_valid or not _is_monotonic(year_first):
        return None
    day_first = [(expand_year(year), month, day) for day, month, year in triples]
    month_first = [(expand_year(year), month, day) for month, day, year in triples]
    if _is_monotonic(day_first) or _is_monotonic(month_first):
        if len({triple[0] for triple in triples}) >= len({triple[2] for triple in triples}):
            return None
        cause = "could start with its year; write years in full, or give dayfirst= if they come last"
        raise cells.build_error(0, cause)
    return [DateParts(*fields, time=parts.time) for fields, parts in zip(year_first, date_parts, strict=True)]


def _infer_dayfirst(cells: _DistinctCells, date_parts: list[DateParts]) -> bool:
    ambiguous = {
        index: parts for index, parts in enumerate(date_parts) if parts.separator and parts.month != parts.day
    }
    if any(parts.month > 12 for parts in ambiguous.values()):
        return True
    if any((parts.day or 0) > 12 for parts in ambiguous.values()):
        return False
    for dayfirst in (True, False):
        if ambiguous and _is_swapped_monthly(_build_days(cells, date_parts, not dayfirst)):
            return dayfirst
    if all(parts.separator == "." for parts in ambiguous.values()):
        return True
    raise cells.build_error(min(ambiguous), "could have its day or its month first; give dayfirst=")


def _is_monotonic(days: list[tuple[int, int, int]]) -> bool:
    return days in (sorted(days), sorted(days, reverse=True))
