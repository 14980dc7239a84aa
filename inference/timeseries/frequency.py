"""The length of a table's rows in years, which models read as `step.dt`."""

import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError

_DAY = np.timedelta64(1, "D")
_DAYS_PER_YEAR = 365.25
# The range of the typical gap in days, and the length of a row in years.
_ROW_LENGTHS = ((1, 1, 1 / 250), (7, 7, 1 / 52), (28, 32, 1 / 12), (89, 93, 1 / 4), (364, 367, 1.0))
_MAX_SKIPPED_SHARE = 1 / 20  # of daily gaps; markets that close at weekends skip 1 in 5
_MIN_DAILY_GAP = 23 / 24  # days between daily rows across a clock change


def compute_row_lengths(index: pd.Index, clock: str, use_local_time: bool = False) -> float | np.ndarray:
    """Compute the years from each row to the one before.

    Args:
        index: The labels of a normalized table.
        clock: "rows" for a standard length where the frequency has one, or "calendar" for elapsed time.
        use_local_time: Measure even intraday gaps by the local clock, as fits saved in format 1 did.

    Returns:
        One length for all rows, or an array of shape (rows,).

    Raises:
        DataError: `clock` is "calendar" and the rows have no dates.
    """
    if not isinstance(index, pd.DatetimeIndex):
        if clock == "calendar":
            raise DataError("a calendar clock needs data with a DatetimeIndex")
        return 1.0
    if use_local_time:
        index = index.tz_localize(None)
    gaps = _compute_gaps(index) if len(index) > 1 else np.ones(1)
    if (clock == "rows" or len(index) == 1) and (length := _find_standard_length(gaps)):
        return length
    return np.concatenate([[np.median(gaps)], gaps]) / _DAYS_PER_YEAR


def _compute_gaps(index: pd.DatetimeIndex) -> np.ndarray:
    """Days between rows: elapsed for intraday rows, and otherwise by the local clock."""
    if index.tz is None:
        return np.diff(index.to_numpy()) / _DAY
    elapsed = np.diff(index.tz_convert(None).to_numpy()) / _DAY
    if elapsed.min() < _MIN_DAILY_GAP:
        return elapsed
    return np.diff(index.tz_localize(None).to_numpy()) / _DAY


def _find_standard_length(gaps: np.ndarray) -> float | None:
    for min_gap, max_gap, years in _ROW_LENGTHS:
        if np.count_nonzero((gaps >= min_gap) & (gaps <= max_gap)) * 2 >= len(gaps):
            is_every_day = max_gap == 1 and len(gaps) >= 7 and np.mean(gaps > 1) < _MAX_SKIPPED_SHARE
            return 1 / 365 if is_every_day else years
    return None
