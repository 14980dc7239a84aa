"""Yields from a table's columns of maturities."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from latentzoo.datasets.parsing.errors import ReadError
from latentzoo.datasets.parsing.maturities import find_maturities, parse_maturity
from latentzoo.datasets.parsing.names import normalize_name
from latentzoo.datasets.parsing.table import Table
from latentzoo.datasets.parsing.values import (
    PERCENT_PER_UNIT,
    build_frame,
    has_percent_sign,
    mask_missing_codes,
    read_numbers,
    require_numeric_columns,
)

from .yield_conventions import YieldConventions, identify_conventions

YIELD_NAMES = ("yield", "rate", "close", "price", "last", "px_last", "zamkniecie", "終値", "利回り")
_BOND_NAME = r"bond|treasury|gilt|bund|jgb|国債"
_TRADED_INSTRUMENT = r"futures?|etf|fund|index"
_MAX_LISTED_COLUMNS = 8  # in a note
_MAX_YIELD = 150.0  # percent; above any government curve, even in a default
_MIN_UNIT_CHECK_ROWS = 20  # fewer rows of a known publisher may all be near zero
_MAX_DECIMAL_YIELD = 0.25  # 25% as a decimal
_MAX_DECIMAL_DAILY_MOVE = 0.002  # mean absolute change: 20 bp as a decimal, but 0.2 bp in percent
_MAX_GAP_DAYS = 30  # over which a change is taken to grow as the square root of time
_MAX_MEDIAN_PERCENT = 25  # a curve with a higher median is more likely in basis points
_MAX_USUAL_PERCENT = 60  # the same, for the highest yield


@dataclass(frozen=True)
class FileYields:
    """One file's yields.

    Attributes:
        frame: Percent, oldest row first, with a column for each maturity in years.
        conventions: The publisher's, if the file identifies it.
        is_unit_known: False if the size of the values has yet to confirm that they are percent.
        notes: What was assumed or omitted.
    """

    frame: pd.DataFrame
    conventions: YieldConventions | None
    is_unit_known: bool
    notes: list[str]


def parse_yields(
    table: Table,
    index: pd.Index,
    date_positions: set[int],
    kind: str | None,
    unit: str | None,
    yield_unit: str | None,
    decimal: str | None,
) -> FileYields:
    """Parse one file's yields.

    Args:
        table: The table.
        index: A date for each of its rows.
        date_positions: The indices of its date and time columns.
        kind, unit, yield_unit, decimal: As for `read_yields`.

    Raises:
        DataError: If the maturities are missing or repeated, or a value is not a yield.
    """
    maturities = {
        position: years
        for position, years in find_maturities(table, kind, unit).items()
        if position not in date_positions
    }
    maturities = maturities or _find_maturity_in_file_name(table, date_positions)
    repeated_years, column_count = Counter(maturities.values()).most_common(1)[0]
    if column_count > 1:
        repeated_names = ", ".join(
            table.get_column_name(position)
            for position, years in maturities.items()
            if years == repeated_years
        )
        raise table.build_error(
            f"several columns have the same maturity ({repeated_names}); select with use_columns="
        )
    positions = list(maturities)
    values = mask_missing_codes(read_numbers(table, positions, decimal))
    names = [table.normalized_names[position] for position in positions]
    if yield_unit is None and all(re.search(r"(^|[\W_])bps?(\W|$)", name) for name in names):
        yield_unit = "bp"
    if yield_unit not in (None, "percent"):
        values = np.round(values * PERCENT_PER_UNIT[yield_unit], 12)  # removes the product's rounding error
    if (is_too_large := np.abs(values) > _MAX_YIELD).any():
        row, column = np.argwhere(is_too_large)[0]
        cause = f"{values[row, column]:g} cannot be a yield in percent; for basis points give yield_unit='bp'"
        raise table.build_error(cause, row, positions[column])
    frame = build_frame(table, values, index, list(maturities.values()))
    conventions = identify_conventions(table, names, kind)
    is_unit_known = bool(yield_unit) or any(has_percent_sign(table, position) for position in positions)
    # A single short rate of a known publisher may stay at zero.
    if conventions and (len(positions) == 1 or len(frame) < _MIN_UNIT_CHECK_ROWS):
        is_unit_known = True
    notes = [*table.notes, *_describe_unread_columns(table, {*positions, *date_positions})]
    return FileYields(frame, conventions, is_unit_known, notes)


def _describe_unread_columns(table: Table, read_positions: set[int]) -> list[str]:
    names = [
        table.names[position]
        for position in table.list_selected_columns()
        if position not in read_positions and any(table.columns[position])
    ]
    names = list(filter(None, names))
    if not names:
        return []
    return [f"{len(names)} column(s) are not read as maturities: {', '.join(names[:_MAX_LISTED_COLUMNS])}"]


def _get_file_title(table: Table) -> str:
    """The file's name without its suffixes, and without what a browser or a copy appends to it."""
    name = re.sub(r"(\.[a-z]\w*)+$", "", table.path.name.rpartition("#")[2], flags=re.IGNORECASE)
    return re.sub(
        r"(\s*\(\d+\)|_\d\d?|[\s_-]+copy(\s\d+)?|[\s_-]+(19|20)\d\d([-_]?\d\d){0,2})+$", "", name, flags=re.I
    )


def _find_maturity_in_file_name(table: Table, date_positions: set[int]) -> dict[int, float]:
    """One series, whose maturity is in its file's name, as in `10Y.csv`."""
    if years := parse_maturity(_get_file_title(table)):
        position = table.find_requested_column(None)
        if position is None:
            numeric_positions = require_numeric_columns(table, date_positions)
            position = numeric_positions[0] if len(numeric_positions) == 1 else table.find_column(YIELD_NAMES)
        if position is not None:
            return {position: years}
    raise table.build_error("no column is named by a maturity, such as 3M, 10 Yr or 10年")


def is_yield_series(table: Table) -> bool:
    """Return whether a file's name says that its prices are the yields of one maturity.

    A maturity alone does not, since `AAPL_5y.csv` holds five years of prices.
    """
    title = normalize_name(_get_file_title(table))
    if not parse_maturity(title) or re.search(_TRADED_INSTRUMENT, title):
        return False
    if (position := table.find_column(YIELD_NAMES)) is None or re.match(
        r"\W?\d{3}", table.columns[position][0]
    ):
        return False  # 100 or more is a price
    if re.search(r"yield|rendite|利回り", title):
        return True
    volume_position = table.find_column(["volume", "vol.", "vol"])
    if volume_position is not None and re.search("[1-9]", "".join(table.columns[volume_position])):
        return False
    issuer = re.split(r"\d", title)[0].strip("_")
    return not issuer or bool(re.search(_BOND_NAME, title)) or issuer in _list_countries()


def _list_countries() -> set[str]:
    from holidays.registry import COUNTRIES

    return {*COUNTRIES, *(name.replace("_", "") for name in COUNTRIES), "us", "usa", "u.s.", "uk"}


def require_percent(yields: pd.DataFrame, path: Path) -> None:
    """Raise DataError if the size of the yields suggests decimals or basis points.

    Percent near zero is distinguished from decimals by its changes, which are a hundred times larger.
    """
    magnitudes = np.abs(yields.to_numpy())
    max_yield = np.nanmax(magnitudes)
    if 0 < max_yield < _MAX_DECIMAL_YIELD and not _compute_daily_move(yields) > _MAX_DECIMAL_DAILY_MOVE:
        other_unit = "decimal"
        evidence = f"no yield is above {max_yield:.3g}, so they could be decimals"
    elif np.nanmedian(magnitudes) > _MAX_MEDIAN_PERCENT or max_yield > _MAX_USUAL_PERCENT:
        other_unit = "bp"
        evidence = f"yields reach {max_yield:.3g}, so they could be basis points"
    else:
        return
    raise ReadError(path, f"{evidence}; give yield_unit='{other_unit}' or yield_unit='percent'")


def _compute_daily_move(yields: pd.DataFrame) -> float:
    """The mean absolute change, scaled to one day; NaN for a single row."""
    gap_days = (np.diff(yields.index) / np.timedelta64(1, "D")).clip(1, _MAX_GAP_DAYS)
    return yields.diff().abs().iloc[1:].div(np.sqrt(gap_days), axis=0).stack().dropna().mean()
