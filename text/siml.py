"""Trends in noisy series by separating information maximum likelihood (Kunitomo, Sato and Kurisu 2018).

A series' changes are expanded in cosines. Noise lives in the fast ones, so the slowest
⌊n^0.45⌋ carry the trend, and correlating those compares trends and not noise.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from latentzoo._base.errors import DataError

DEFAULT_ALPHA = 0.45  # exponent of the number of terms; a larger one lets in more noise
_MIN_LENGTH = 12  # values, which give three terms


def build_cosine_basis(length: int, alpha: float = DEFAULT_ALPHA) -> np.ndarray:
    """Return the first ⌊length^alpha⌋ rows of the orthogonal matrix Pₙ, equation (98) of the paper."""
    if length < _MIN_LENGTH:
        raise DataError(f"SIML needs at least {_MIN_LENGTH} values on common dates, and there are {length}")
    if not 0 < alpha <= 1:
        raise DataError(f"alpha must be above 0 and at most 1, not {alpha}")
    term_count = int(length**alpha + 1e-9)  # an exact power must not round down
    frequency = np.arange(term_count)[:, None] + 0.5
    time = np.arange(length) + 0.5
    return np.sqrt(2 / (length + 0.5)) * np.cos(2 * np.pi * frequency * time / (2 * length + 1))


def build_projection(length: int, alpha: float = DEFAULT_ALPHA) -> np.ndarray:
    """Return the (terms, length) matrix from a series to its low-frequency terms, equation (94)."""
    basis = build_cosine_basis(length, alpha)
    basis[:, 0] = 0.0  # the first change, from the series' own first value, is zero
    return -np.diff(basis, axis=1, append=0.0)


def siml_trend(series: pd.Series | ArrayLike, alpha: float = DEFAULT_ALPHA) -> pd.Series:
    """Estimate the trend of a noisy series from its low-frequency cosine terms.

    Args:
        series: Shape (dates,); missing values are dropped.
        alpha: A series of n values keeps ⌊n^alpha⌋ terms.

    Returns:
        The trend, on the dates where `series` has a value.

    Raises:
        DataError: There are fewer than 12 values, or `alpha` is outside (0, 1].
    """
    values = pd.Series(series, dtype=float).dropna()
    terms = build_projection(len(values), alpha) @ values.to_numpy()
    return pd.Series(
        values.iloc[0] + (terms @ build_cosine_basis(len(values), alpha)).cumsum(),
        values.index,
        name=values.name,
    )


def siml_correlation(
    x: pd.Series | ArrayLike, y: pd.Series | ArrayLike, alpha: float = DEFAULT_ALPHA
) -> float:
    """Estimate the correlation between the changes of two series' trends.

    Args:
        x: A series of shape (dates,).
        y: Another. Only dates on which both have a value are used.
        alpha: Series of n common values keep ⌊n^alpha⌋ terms.

    Returns:
        The correlation, in [-1, 1].

    Raises:
        DataError: There are fewer than 12 common values, a series is constant, or `alpha` is outside (0, 1].
    """
    values = pd.DataFrame({"x": pd.Series(x, dtype=float), "y": pd.Series(y, dtype=float)}).dropna()
    x_terms, y_terms = (
        build_projection(len(values), alpha) @ (values - values.iloc[:1].to_numpy()).to_numpy()
    ).T
    if not (x_terms.any() and y_terms.any()):
        raise DataError("a constant series has no trend to correlate")
    return float(x_terms @ y_terms / np.sqrt((x_terms @ x_terms) * (y_terms @ y_terms)))
