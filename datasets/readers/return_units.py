"""Inference of whether a file's returns are in percent or in decimals."""

import numpy as np
import pandas as pd

from latentzoo.datasets.parsing.table import Table
from latentzoo.datasets.parsing.values import has_percent_sign

# Limits on the annualized volatility of the numbers as written.
_MAX_DECIMAL_VOLATILITY = 0.45  # 45% as decimals; above it a short bond in percent is as likely as a stock
_MIN_PERCENT_VOLATILITY = 3.0  # 300% as decimals
_MAX_PERCENT_VOLATILITY = 400.0  # above it the numbers are basis points or prices
# A bill's returns in percent are as quiet as decimals, but as decimals they would grow without pause.
_MAX_DECIMAL_MEAN = 0.3  # a year
_MAX_MEAN_Z_SCORE = 4.0  # a larger mean is not sampling noise
_MAD_TO_STANDARD_DEVIATION = 1.4826  # for a normal distribution
_TRADING_DAYS_PER_YEAR = 250
_MIN_CALENDAR_SPACING_DAYS = 3  # rows that are further apart are counted in calendar time


def infer_unit(table: Table, position: int, returns: pd.Series) -> str:
    """Infer a column's unit from a percent sign, or else from the size of its values.

    Args:
        table: The table.
        position: The column's index.
        returns: Its values, oldest first, shape (rows,).

    Returns:
        `"percent"` or `"decimal"`.

    Raises:
        DataError: If the values are plausible in both units, or in neither.
    """
    if has_percent_sign(table, position):
        return "percent"
    returns = returns.dropna()
    volatility = compute_annual_volatility(returns)
    if volatility > _MAX_PERCENT_VOLATILITY:
        raise table.build_error(
            "these returns are too large for percent; give unit= or values=", column=position
        )
    if volatility >= _MIN_PERCENT_VOLATILITY:
        return "percent"
    annual_mean = abs(returns.mean()) * _count_rows_per_year(returns.index)
    standard_error = returns.std() / np.sqrt(len(returns))
    grows_steadily = (
        annual_mean > _MAX_DECIMAL_MEAN and abs(returns.mean()) > _MAX_MEAN_Z_SCORE * standard_error
    )
    if 0 < volatility <= _MAX_DECIMAL_VOLATILITY and not grows_steadily:
        return "decimal"
    raise table.build_error(
        f"with an annual volatility of {volatility:.3g}, these returns could be in percent or in decimals; "
        "give unit='percent' or unit='decimal'",
        column=position,
    )


def is_percent_sized(returns: pd.Series) -> bool:
    """Return whether the values are too volatile to be decimal returns."""
    return _MIN_PERCENT_VOLATILITY <= compute_annual_volatility(returns) <= _MAX_PERCENT_VOLATILITY


def compute_annual_volatility(returns: pd.Series) -> float:
    """Estimate the volatility from the median absolute deviation of the returns that are not zero."""
    nonzero_returns = returns[returns != 0].dropna()
    if nonzero_returns.empty:
        return 0.0
    standard_deviation = (
        _MAD_TO_STANDARD_DEVIATION * (nonzero_returns - nonzero_returns.median()).abs().median()
    )
    return float(standard_deviation * np.sqrt(_count_rows_per_year(returns.index)))


def _count_rows_per_year(index: pd.Index) -> float:
    if not isinstance(index, pd.DatetimeIndex) or len(index) < 2:
        return _TRADING_DAYS_PER_YEAR
    spacing_days = float(np.median((index[1:] - index[:-1]) / pd.Timedelta(days=1)))
    if spacing_days >= _MIN_CALENDAR_SPACING_DAYS:
        return 365 / spacing_days
    return _TRADING_DAYS_PER_YEAR * len(index) / index.normalize().nunique()
