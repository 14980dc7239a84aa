"""Detection of rows on which an asset did not trade, and for which a publisher repeated the last price.

As zero returns they would pull a volatility model's variance towards zero. Each row is classified from itself
and earlier rows only, so appending rows to a file never changes which earlier rows are read.
"""

from math import lgamma, log

import numpy as np
import pandas as pd

from latentzoo._base.periods import DAY, SATURDAY

_MIN_RUN_LENGTH = 5  # rows; shorter runs of one price are common at a coarse tick
_FALSE_ALARM_RATE = 1e-3  # the expected number of such runs by chance in the rows so far


def find_halted_rows(is_unchanged: pd.Series, volumes: pd.Series | None = None) -> np.ndarray:
    """Find the rows without trading.

    Args:
        is_unchanged: Whether each row's price equals the previous one, oldest first, shape (rows,).
        volumes: The traded volumes on the same index, if the file has them.

    Returns:
        A mask of shape (rows,). It marks unchanged rows with a volume of zero. Where there is no volume, it
        marks weekend rows while none has changed, and a run of unchanged rows from the row at which it is
        too long for the earlier rate of unchanged rows.
    """
    unchanged_mask = is_unchanged.to_numpy(bool)
    halted_mask = np.zeros(len(unchanged_mask), bool)
    if volumes is not None:
        has_volume = volumes.to_numpy() > 0
        # Currencies and many indices have a volume of zero on every row.
        halted_mask = unchanged_mask & (volumes.to_numpy() == 0) & np.maximum.accumulate(has_volume)
        unchanged_mask = unchanged_mask & ~has_volume
    if isinstance(is_unchanged.index, pd.DatetimeIndex):
        halted_mask |= _find_filled_weekends(is_unchanged.index, unchanged_mask)
    halted_mask[~halted_mask] = _find_improbable_runs(unchanged_mask[~halted_mask])
    return halted_mask


def _find_filled_weekends(index: pd.DatetimeIndex, unchanged_mask: np.ndarray) -> np.ndarray:
    # A weekly or monthly row may be dated on a weekend, but it does not follow the day before.
    follows_previous_day = np.zeros(len(index), bool)
    follows_previous_day[1:] = np.diff(index.tz_localize(None).to_numpy()) <= DAY.to_timedelta64()
    is_weekend = (index.day_of_week >= SATURDAY) & follows_previous_day
    has_traded_on_weekend = np.maximum.accumulate(is_weekend & ~unchanged_mask)
    return is_weekend & ~has_traded_on_weekend


def _find_improbable_runs(unchanged_mask: np.ndarray) -> np.ndarray:
    row_counts = np.arange(1, len(unchanged_mask) + 1)
    run_lengths = row_counts - np.maximum.accumulate(np.where(unchanged_mask, 0, row_counts))
    unchanged_counts = np.cumsum(unchanged_mask)
    is_improbable = np.zeros(len(unchanged_mask), bool)
    for row in np.flatnonzero(run_lengths >= _MIN_RUN_LENGTH):
        run_length = run_lengths[row]
        log_probability = _compute_run_log_probability(
            run_length, unchanged_counts[row] - run_length, row_counts[row] - run_length
        )
        is_improbable[row] = log(row_counts[row]) + log_probability < log(_FALSE_ALARM_RATE)
    return is_improbable


def _compute_run_log_probability(run_length: int, unchanged_count: int, row_count: int) -> float:
    """The beta-binomial predictive probability of a run, from the counts before it and a uniform prior."""
    log_numerator = lgamma(unchanged_count + 1 + run_length) - lgamma(unchanged_count + 1)
    log_denominator = lgamma(row_count + 2 + run_length) - lgamma(row_count + 2)
    return log_numerator - log_denominator
