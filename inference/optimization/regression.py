"""Least-squares fit of a quadratic to noisy values of a function."""

from typing import NamedTuple

import numpy as np

from .settings import TINY_DIVISOR

_MIN_FINITE_SHARE = 0.8  # of the values; with fewer, the design extends too far into an undefined region
_MIN_CUBIC_SIGNAL_RATIO = 2  # squared coefficients over their variances; above it, bias exceeds variance


class QuadraticFit(NamedTuple):
    """A function's derivatives at the origin of the design, and their errors."""

    gradient: np.ndarray  # (dimension,)
    hessian: np.ndarray  # (dimension, dimension)
    noise_sd: float  # of one value
    gradient_variance: float  # summed over the coordinates
    max_hessian_error: float  # the largest standard error of an element


class _LinearFit(NamedTuple):
    coefficients: np.ndarray
    coefficient_variances: np.ndarray
    residual_variance: float


def fit_quadratic(design: np.ndarray, values: np.ndarray, *, shrink_hessian: bool) -> QuadraticFit | None:
    """Regress `values` on a quadratic in the design points.

    Args:
        design: Shape (points, dimension).
        values: Shape (points,). Those that are not finite are ignored.
        shrink_hessian: Whether to shrink the Hessian towards zero by the James-Stein factor.

    Returns:
        The fit, or None if too few values are finite.
    """
    is_finite = np.isfinite(values)
    if is_finite.mean() < _MIN_FINITE_SHARE:
        return None
    design = design[is_finite]
    values = values[is_finite]
    dimension = design.shape[1]
    rows, columns = np.triu_indices(dimension)
    products = design[:, rows] * design[:, columns] / np.where(rows == columns, 2, 1)
    quadratic_terms = np.column_stack([np.ones(len(design)), design, products])
    gradient_span = slice(1, 1 + dimension)
    hessian_span = slice(gradient_span.stop, quadratic_terms.shape[1])
    cubic_span = slice(hessian_span.stop, None)

    # Skewness biases the gradient through these terms alone. They cost precision, so must be significant.
    cubic_terms = design * (design**2).sum(axis=1, keepdims=True)
    fit = _solve_least_squares(np.hstack([quadratic_terms, cubic_terms]), values)
    cubic_signal = (fit.coefficients[cubic_span] ** 2).sum()
    if cubic_signal < _MIN_CUBIC_SIGNAL_RATIO * fit.coefficient_variances[cubic_span].sum():
        fit = _solve_least_squares(quadratic_terms, values)

    curvatures = fit.coefficients[hessian_span]
    curvature_variances = fit.coefficient_variances[hessian_span]
    if shrink_hessian:
        noise_share = curvature_variances.sum() / max(curvatures @ curvatures, TINY_DIVISOR)
        curvatures = curvatures * max(0.0, 1 - noise_share)
    hessian = np.zeros((dimension, dimension))
    hessian[rows, columns] = curvatures
    hessian[columns, rows] = curvatures
    return QuadraticFit(
        gradient=fit.coefficients[gradient_span],
        hessian=hessian,
        noise_sd=fit.residual_variance**0.5,
        gradient_variance=fit.coefficient_variances[gradient_span].sum(),
        max_hessian_error=curvature_variances.max() ** 0.5,
    )


def _solve_least_squares(terms: np.ndarray, values: np.ndarray) -> _LinearFit:
    inverse_gram = np.linalg.inv(terms.T @ terms)
    coefficients = inverse_gram @ terms.T @ values
    residual_variance = ((values - terms @ coefficients) ** 2).sum() / (len(values) - terms.shape[1])
    return _LinearFit(coefficients, residual_variance * np.diag(inverse_gram), residual_variance)
