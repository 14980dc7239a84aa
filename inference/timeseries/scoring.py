"""Forecast scores, and the Diebold-Mariano test of equal expected scores.

The long-run variance of the score differences is the equal-weighted cosine estimate, tested against
Student's t (Lazarus, Lewis, Stock and Watson 2018). Skewed differences make that test reject too
often on one side, so the statistic must also be significant after Hall's (1992) transformation,
which removes the skewness.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import fft, special

SIGNIFICANCE_LEVEL = 0.05

# Lazarus et al. average this multiple of n^(2/3) cosine terms.
_TERM_COUNT_FACTOR = 0.4
# The spectrum of an AR(1) with coefficient r is half its peak at the frequency (1 - r) / sqrt(r). Only
# terms below this fraction of that frequency are averaged, which limits the variance's bias to 3%.
_MAX_RELATIVE_FREQUENCY = 0.3
_MIN_TERM_COUNT = 2  # Student's t with one degree of freedom has almost no power
_ROUNDING_TOLERANCE = 1e-12  # relative difference below which two scores are equal


@dataclass(frozen=True)
class ScoreDifference:
    """The summed difference between two score sequences.

    Attributes:
        total: The sum of the differences.
        error: The standard error of `total`; NaN for fewer than two rows.
        degrees_of_freedom: Of the estimate of `error`.
        total_skewness: The estimated skewness of `total`.
    """

    total: float
    error: float
    degrees_of_freedom: float = math.inf
    total_skewness: float = 0.0

    @property
    def p_value(self) -> float:
        """The two-sided p-value of the hypothesis that the expected `total` is zero."""
        if self.error == 0:
            return float(self.total == 0)
        statistic = self.total / self.error
        shift = self.total_skewness * statistic / 3
        transformed = statistic * (1 + shift + shift**2 / 3) + self.total_skewness / 6
        return float(2 * special.stdtr(self.degrees_of_freedom, -min(abs(statistic), abs(transformed))))

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL


def compare_scores(scores: pd.Series, baseline: pd.Series, horizon: int = 1) -> ScoreDifference:
    """Compare two score sequences on the rows that both have.

    Args:
        scores: One model's score by row, in time order.
        baseline: The scores to subtract.
        horizon: The forecast horizon in rows. Forecasts that overlap have correlated scores.

    Returns:
        The total of `scores - baseline`, with its standard error and p-value.
    """
    differences = scores - baseline
    is_rounding_error = differences.abs().lt(_ROUNDING_TOLERANCE * baseline.abs())
    values = differences.mask(is_rounding_error, 0.0).dropna().to_numpy(float)
    total = float(values.sum())
    row_count = len(values)
    if row_count < 2 or not math.isfinite(total):
        return ScoreDifference(total, math.nan)
    if np.ptp(values) == 0:
        return ScoreDifference(total, 0.0)
    centered = values - values.mean()
    standardized = centered / centered.std()
    term_count = _choose_term_count(standardized, horizon)
    cosine_terms = fft.dct(centered, norm="ortho")[1 : term_count + 1]
    error = math.sqrt(row_count * np.mean(cosine_terms**2))
    return ScoreDifference(total, error, term_count, float(np.mean(standardized**3)) / math.sqrt(row_count))


def _choose_term_count(standardized: np.ndarray, horizon: int) -> int:
    """Term k has the frequency πk/n, and the spectrum must be flat up to the last term."""
    row_count = len(standardized)
    term_count = min(_TERM_COUNT_FACTOR * row_count ** (2 / 3), row_count / (3 * horizon))
    autocorrelation = standardized[1:] @ standardized[:-1] / row_count
    if autocorrelation > 0:
        max_frequency = _MAX_RELATIVE_FREQUENCY * (1 - autocorrelation) / math.sqrt(autocorrelation)
        term_count = min(term_count, max_frequency * row_count / math.pi)
    return min(max(int(term_count), _MIN_TERM_COUNT), row_count - 1)


def compute_crps(draws: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Compute the continuous ranked probability score; lower is better.

    Args:
        draws: Forecast draws, shape (rows, draws, series).
        observed: Observed values, shape (rows, series).

    Returns:
        Scores, shape (rows, series).
    """
    draw_count = draws.shape[1]
    rank_weights = 2 * np.arange(draw_count) + 1 - draw_count
    half_mean_distance = rank_weights @ np.sort(draws, axis=1) / (draw_count * (draw_count - 1))
    return np.abs(draws - observed[:, None]).mean(axis=1) - half_mean_distance


def compute_pit(draws: np.ndarray, observed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Compute the randomized probability integral transform, which is uniform for a correct forecast.

    Args:
        draws: Forecast draws, shape (rows, draws, series).
        observed: Observed values, shape (rows, series).
        rng: Breaks ties, and spreads each rank over its interval.

    Returns:
        Each value's rank among its draws, in (0, 1), shape (rows, series); NaN where either is NaN.
    """
    below_count = (draws < observed[:, None]).sum(axis=1)
    tie_count = (draws == observed[:, None]).sum(axis=1)
    ranks = (below_count + rng.random(observed.shape) * (tie_count + 1)) / (draws.shape[1] + 1)
    return np.where(np.isnan(observed) | np.isnan(draws).any(axis=1), np.nan, ranks)
