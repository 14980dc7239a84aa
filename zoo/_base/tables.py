"""Converts a user's table to the one form that every entry point works on."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from .dates import convert_to_dates
from .errors import DataError

INFER_DATES = "infer_dates"  # key of `attrs`; False leaves a table's labels and order as they are
_DATE_NAMES = frozenset(("date", "dates", "datetime", "timestamp"))
_DATE_PARTS = ("quarter", "month", "day", "hour")  # of a date in several columns, after the year
_TIME_NAME = re.compile(r"date|time|epoch|year|quarter|month|day|hour", re.IGNORECASE)
# A year, a time of day, or a Unix time in any unit: any of them could also be a mere label.
_TIME_LIKE = re.compile(r"\W*(?:(?:1[6-9]|2[01])\d\d(?!\d)|\d\d?:\d\d|\d{9}|\d\.\d+e\+1\d)")
_NUMERIC_OBJECTS = frozenset(("floating", "integer", "mixed-integer-float", "decimal", "boolean"))


def normalize_table(data: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Put a table in standard form: one level of columns, NumPy dtypes, and the oldest row first.

    Args:
        data: A table whose dates, if it has any, are in its index, in a level of it, or in a column.

    Returns:
        The table with a sorted, unique DatetimeIndex. An undated table keeps its index and order.

    Raises:
        DataError: `data` is not a table, or its dates are ambiguous, missing or repeated.
    """
    data = index_by_dates(data)
    index = data.index
    if not isinstance(index, pd.DatetimeIndex):
        return _order_undated(data)
    if index.hasnans:
        raise DataError(f"a row of the data has no date (position {index.isna().argmax()})")
    if not index.is_unique:
        raise DataError(f"the data have two rows for {format_row_label(index[index.duplicated()][0])}")
    return data if index.is_monotonic_increasing else data.sort_index()


def index_by_dates(data: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Normalize a table's columns and dates, but leave its rows unsorted and its dates unchecked.

    Args:
        data: As for `normalize_table`.

    Returns:
        The table, with a DatetimeIndex if it has dates.

    Raises:
        DataError: `data` is not a table, or its dates or columns are ambiguous.
    """
    if isinstance(data, pd.Series):
        data = data.to_frame()
    if not isinstance(data, pd.DataFrame):
        raise DataError(f"the data must be a pandas DataFrame or Series, got {type(data).__name__}")
    if not data.attrs.get(INFER_DATES, True):
        return data
    if isinstance(data.columns, pd.MultiIndex):
        data = data.set_axis(_flatten_columns(data.columns), axis=1)
    # Most tables hold only floats, which need no closer look.
    positions = [position for position, dtype in enumerate(data.dtypes.to_numpy()) if dtype != np.float64]
    if positions:
        data = _convert_numbers(data, positions)
    if isinstance(data.index, pd.DatetimeIndex):
        return data
    dates = _find_index_dates(data.index)
    if dates is not None:
        return data.set_axis(dates)
    return _move_date_column(data, positions)


def format_row_label(label: object) -> str:
    """Format a row's date or number for a message."""
    return str(label).removesuffix(" 00:00:00") if isinstance(label, pd.Timestamp) else f"row {label}"


def _has_name(label: Hashable, names: frozenset[str]) -> bool:
    return isinstance(label, str) and label.strip().casefold() in names


def _flatten_columns(columns: pd.MultiIndex) -> pd.Index:
    """Keep the one level that tells the columns apart, such as the fields of one ticker."""
    parts = [[part for part in label if part != ""] for label in columns]
    # pandas pads a column that was added by a plain name with empty strings.
    nested = columns[[len(label_parts) > 1 for label_parts in parts]]
    levels = [level for level in range(columns.nlevels) if nested.get_level_values(level).nunique() > 1]
    if len(levels) > 1:
        raise DataError(
            f"the data's columns differ in {len(levels)} levels, as {nested[0]} and {nested[-1]} do; "
            "select one series, as in data.xs(name, axis=1, level=1), or give each column one name"
        )
    level = levels[0] if levels else int(_has_name(columns.names[0], frozenset(("ticker", "symbol"))))
    names = [
        label_parts[0] if len(label_parts) == 1 else label[level]
        for label, label_parts in zip(columns, parts, strict=True)
    ]
    return pd.Index(names)


def _convert_numbers(data: pd.DataFrame, positions: list[int]) -> pd.DataFrame:
    """Convert nullable, Arrow, categorical and object columns of numbers to NumPy dtypes."""
    data = data.copy(deep=False)
    for position in positions:
        column = data.iloc[:, position]
        if isinstance(column.dtype, np.dtype) and column.dtype != object:
            continue
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        if column.dtype.kind in "iub" and not column.hasnans:
            data.isetitem(position, np.asarray(column))
        elif column.dtype.kind in "iufb" or pd.api.types.infer_dtype(column) in _NUMERIC_OBJECTS:
            data.isetitem(position, column.to_numpy(float, na_value=np.nan))
    return data


def _find_index_dates(index: pd.Index) -> pd.DatetimeIndex | None:
    if not isinstance(index, pd.MultiIndex):
        return convert_to_dates(index, "the index")
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    varying = [level for level in levels if level.nunique(dropna=False) > 1]
    for level in sorted(varying or levels, key=lambda level: not _has_name(level.name, _DATE_NAMES)):
        dates = convert_to_dates(level, f"the index level {level.name!r}")
        if dates is None:
            continue
        if len(varying) > 1:
            raise DataError(
                f"the index has dates and {len(varying) - 1} more varying level(s), {list(index.names)}; "
                "select one series with data.xs(...), or keep only the dates with data.droplevel(...)"
            )
        return dates
    return None


def _move_date_column(data: pd.DataFrame, positions: list[int]) -> pd.DataFrame:
    named = [position for position, name in enumerate(data.columns.tolist()) if _has_name(name, _DATE_NAMES)]
    unnamed = [
        position
        for position in positions
        if position not in named and not pd.api.types.is_numeric_dtype(data.dtypes.iloc[position])
    ]
    for group in (named, unnamed):
        candidates = {}
        for position in group:
            dates = convert_to_dates(data.iloc[:, position], f"the column {data.columns[position]!r}")
            # One date on every row, such as an expiry, describes the table and not its rows.
            if dates is not None and (group is named or len(dates) == 1 or dates.nunique() > 1):
                candidates[position] = dates
        if len(candidates) > 1:
            raise DataError(
                f"the columns {list(data.columns[list(candidates)])} all hold dates; "
                "choose the rows' dates with data.set_index(name)"
            )
        if candidates:
            position, dates = candidates.popitem()
            return data.iloc[:, np.arange(data.shape[1]) != position].set_axis(dates)
    return data


def _order_undated(data: pd.DataFrame) -> pd.DataFrame:
    """Sort rows that are labelled by years or durations, and refuse others that may run backwards."""
    index = data.index
    if not data.attrs.get(INFER_DATES, True):
        return data
    if not index.is_monotonic_increasing:
        is_named_time = index.dtype.kind in "iuf" and _has_name(index.name, _DATE_NAMES | {"year"})
        if (is_named_time or index.dtype.kind == "m") and index.is_unique:
            return data.sort_index()
        if _are_falling_times(index):
            raise DataError(
                f"the index falls from {index[0]} to {index[-1]}; if these are years or times use "
                "data.sort_index(), and if the rows are oldest first use data.reset_index(drop=True)"
            )
    _check_time_fields(data)
    return data


def _are_falling_times(labels: pd.Index) -> bool:
    if labels.is_monotonic_increasing or not labels.is_monotonic_decreasing:
        return False
    return all(_TIME_LIKE.match(str(label)) for label in (labels[0], labels[-1]))


def _check_time_fields(data: pd.DataFrame) -> None:
    """Refuse columns and index levels that are named as times, were not read as dates, and do not rise."""
    fields = {}
    for position, name in enumerate([*data.columns.tolist(), *data.index.names]):
        if isinstance(name, str) and _TIME_NAME.search(name):
            level = position - data.shape[1]
            values = data.iloc[:, position] if level < 0 else data.index.get_level_values(level)
            fields[name.strip().casefold()] = pd.Index(values, name=name)
    for key, values in fields.items():
        if key == "year":
            parts = [
                fields[part] for part in _DATE_PARTS if part in fields and fields[part].dtype.kind in "iuf"
            ]
            is_disordered = not pd.MultiIndex.from_arrays([values, *parts]).is_monotonic_increasing
        else:
            is_disordered = (
                not values.is_monotonic_increasing if key in _DATE_NAMES else _are_falling_times(values)
            )
        if is_disordered:
            raise DataError(
                f"the rows are not in order of {values.name!r}, whose values, such as {values[0]}, are not "
                "read as dates; index the table by dates from pandas.to_datetime, or sort it oldest first"
            )
