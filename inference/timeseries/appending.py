"""Checks that later rows continue a table, and appends them."""

import pandas as pd

from latentzoo._base.errors import DataError
from latentzoo._base.tables import INFER_DATES, format_row_label, normalize_table

_MATCHING_ATTRS = ("kind", "compounding", "unit")


def append_rows(source: pd.DataFrame, new_rows: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Append later rows to a normalized table.

    Args:
        source: The rows of a fit.
        new_rows: Rows in any form that `normalize_table` takes.

    Returns:
        All rows, with the columns, time zone and `attrs` of `source`.

    Raises:
        DataError: `new_rows` is empty, lacks a column, is not later, or differs in time zone or unit.
    """
    if INFER_DATES in source.attrs and isinstance(new_rows, pd.DataFrame | pd.Series):
        new_rows = new_rows.copy(deep=False)
        new_rows.attrs[INFER_DATES] = source.attrs[INFER_DATES]
    new = normalize_table(new_rows)
    for name in source.select_dtypes("number").columns:
        if name not in new.columns:
            raise DataError(f"the new rows lack the column {name!r}; give it, with NaN where it is missing")
    if new.empty:
        raise DataError("there are no new rows")
    is_dated = isinstance(source.index, pd.DatetimeIndex)
    if is_dated != isinstance(new.index, pd.DatetimeIndex):
        raise DataError("the old and new rows must both be dated, or neither")
    if is_dated:
        new = new.set_axis(match_time_zone(new.index, source.index))
        if new.index[0] <= source.index[-1]:
            last, first = map(format_row_label, (source.index[-1], new.index[0]))
            raise DataError(f"the new rows must come after {last}, not from {first}")
    for key in _MATCHING_ATTRS:
        if key in source.attrs and key in new.attrs and new.attrs[key] != source.attrs[key]:
            raise DataError(
                f"the new rows' {key} is {new.attrs[key]!r}, but the fit's is {source.attrs[key]!r}"
            )
    combined = pd.concat([source, new.reindex(columns=source.columns)])
    if not is_dated and not is_numeric_time_axis(combined.index):
        combined = combined.reset_index(drop=True)
    combined.attrs = dict(source.attrs)
    return combined


def match_time_zone(dates: pd.DatetimeIndex, reference: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Express `dates` in the time zone of `reference`.

    Raises:
        DataError: Only one has a time zone, or dates without a time of day would get one or the reverse.
    """
    if dates.tz is None and reference.tz is None:
        return dates
    if dates.tz is not None and reference.tz is not None:
        converted = dates.tz_convert(reference.tz)
        has_same_clock = converted.tz_localize(None).equals(dates.tz_localize(None))
        if has_same_clock or converted.is_normalized or not (dates.is_normalized or reference.is_normalized):
            return converted
    raise DataError(f"the new rows' time zone is {dates.tz}, but the fit's is {reference.tz}")


def is_numeric_time_axis(index: pd.Index) -> bool:
    """Tell whether labels are increasing numbers or durations, such as years."""
    return index.dtype.kind in "iufm" and index.is_monotonic_increasing and index.is_unique
