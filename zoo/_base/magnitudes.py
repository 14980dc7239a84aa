"""The magnitude of returns, by which a table that was rescaled after reading is recognized.

pandas copies `attrs` through arithmetic, so `attrs["unit"]` stays "percent" after a division by 100. Readers
therefore record the range of the file's rolling median absolute return too. Every window of the file lies
inside that range, whether calm or turbulent, and a rescaled window lies outside it.
"""

from typing import Any

import numpy as np
import pandas as pd

_ATTRS_KEY = "magnitude"
_WINDOW_ROW_COUNT = 60  # nonzero returns in each median: a quarter of daily rows
_UNIT_RATIO = 100.0  # between decimals and percent, and between percent and basis points


class _MagnitudeRange(dict[str, float | None]):
    """Equal to every other range, because `pandas.concat` drops all `attrs` that differ in any value."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, dict)

    def __ne__(self, other: object) -> bool:
        return not isinstance(other, dict)


def measure_magnitude(returns: pd.Series) -> float:
    """Return the median absolute value of the first 60 nonzero returns, or NaN if there is none."""
    magnitudes = _select_magnitudes(returns).iloc[:_WINDOW_ROW_COUNT]
    return float(magnitudes.median()) if len(magnitudes) else np.nan


def describe_magnitude(returns: pd.Series) -> dict[str, Any]:
    """Return the `attrs` that record the magnitude of a file's returns; empty if none is nonzero."""
    magnitudes = _select_magnitudes(returns)
    if magnitudes.empty:
        return {}
    medians = magnitudes.rolling(min(_WINDOW_ROW_COUNT, len(magnitudes))).median()
    magnitude_range = _MagnitudeRange(
        min=float(medians.min()), max=float(medians.max()), row_days=_measure_row_days(returns.index)
    )
    return {_ATTRS_KEY: magnitude_range}


def infer_scale_factor(returns: pd.Series) -> float:
    """Infer the power of 100 by which returns were multiplied after they were read.

    Args:
        returns: A column in time order, with its table's `attrs`. Only the first rows are used.

    Returns:
        The power nearest to the ratio of their magnitude to the recorded one; 1 if none is recorded.
    """
    recorded = returns.attrs.get(_ATTRS_KEY)
    magnitude = measure_magnitude(returns)
    if not isinstance(recorded, dict) or not np.isfinite(magnitude):
        return 1.0
    if recorded["min"] <= magnitude <= recorded["max"]:
        return 1.0
    expected = np.sqrt(recorded["min"] * recorded["max"])
    row_days = _measure_row_days(returns.index[:_WINDOW_ROW_COUNT])
    if row_days and recorded["row_days"]:  # resampled returns grow with the square root of their period
        expected *= np.sqrt(row_days / recorded["row_days"])
    return _UNIT_RATIO ** round(np.log(magnitude / expected) / np.log(_UNIT_RATIO))


def _select_magnitudes(returns: pd.Series) -> pd.Series:
    magnitudes = returns.abs().dropna()
    return magnitudes[magnitudes > 0]


def _measure_row_days(index: pd.Index) -> float | None:
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 2:
        return None
    return float(np.median(np.abs((index[1:] - index[:-1]) / pd.Timedelta(days=1))))
