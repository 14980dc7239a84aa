"""Peaks of the observations' density, as a function of the state, that lie between or beyond the points."""

from collections.abc import Callable

import numpy as np

MAX_RESOLVED_DROP = 1.5  # nats from a peak to a neighbouring point; a Gaussian's points are then 1.2 sd apart
RELATIVE_ROUNDING_ERROR = 1e-9  # a smaller difference between log-densities is no slope
GOLDEN_SECTION = (3 - 5**0.5) / 2
MAX_BRACKET_DROP = 0.1  # nats; far less than the tails of a narrow Cauchy peak fall across a bracket
MAX_SECTION_COUNT = 80  # steps, which shrink a bracket to float64's resolution


def get_neighbours(log_densities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's left and right neighbour on the last axis, with minus infinity beyond the ends."""
    end = np.full((*log_densities.shape[:-1], 1), -np.inf)
    padded = np.concatenate([end, log_densities, end], axis=-1)
    return padded[..., :-2], padded[..., 2:]


def raise_unresolved_peaks(log_densities: np.ndarray) -> np.ndarray:
    """Replace each unresolved local maximum by an optimistic estimate of the peak that it hides.

    Args:
        log_densities: Shape (rows, ..., points), at ascending points and without NaN.

    Returns:
        The same shape. The estimate is the row's maximum or the median row's, whichever is higher.
    """
    row_maxima = log_densities.max(axis=tuple(range(1, log_densities.ndim)), keepdims=True)
    left, right = get_neighbours(log_densities)
    with np.errstate(invalid="ignore"):
        is_peak = log_densities - np.maximum(left, right) > _get_rounding_error(log_densities)
        is_peak &= log_densities - np.minimum(left, right) > MAX_RESOLVED_DROP
    observed_maxima = row_maxima[row_maxima != 0]  # an unobserved row has a log-density of exactly zero
    typical_maximum = np.median(observed_maxima) if len(observed_maxima) else 0.0
    return np.where(is_peak, np.maximum(row_maxima, typical_maximum), log_densities)


def limit_raised_peaks(
    evaluate: Callable[[np.ndarray], np.ndarray], positions: np.ndarray, exact: np.ndarray, raised: np.ndarray
) -> np.ndarray:
    """Lower each raised peak to twice the gain that a golden-section search finds between its neighbours.

    An oscillating density has many peaks far below its highest, and a mesh could not resolve them all.
    Doubling the gain allows for a search that ends on a lesser peak near a high one.

    Args:
        evaluate: Maps positions to log-densities. Every array has shape (rows, points).
        positions: Ascending on each row.
        exact: The result of `evaluate` there.
        raised: The result of `raise_unresolved_peaks`.

    Returns:
        Values between `exact` and `raised`.
    """
    # The bracket's left end, highest point and right end. One at the end of a row is open, and stays raised.
    points = np.stack([get_neighbours(positions)[0], positions, get_neighbours(positions)[1]])
    values = np.stack([get_neighbours(exact)[0], exact, get_neighbours(exact)[1]])
    is_searched = (raised > exact + MAX_RESOLVED_DROP) & (points[0] < points[1]) & (points[1] < points[2])
    is_searched &= np.isfinite(values).all(axis=0)
    points, values, ceilings = points[:, is_searched], values[:, is_searched], raised[is_searched]
    starts = values[1].copy()
    trials = positions.copy()
    indices = np.arange(len(starts))
    for step in range(MAX_SECTION_COUNT + 1):
        estimates = 2 * values[1] - starts + MAX_RESOLVED_DROP
        is_unresolved = values[1] - values.min(axis=0) > MAX_BRACKET_DROP
        if step == MAX_SECTION_COUNT or not (is_unresolved & (estimates < ceilings)).any():
            break
        sides = np.where(points[2] - points[1] > points[1] - points[0], 2, 0)
        new_points = points[1] + GOLDEN_SECTION * (points[sides, indices] - points[1])
        trials[is_searched] = new_points
        new_values = evaluate(trials)[is_searched]
        is_higher = new_values > values[1]
        for bracket, new in ((points, new_points), (values, new_values)):
            bracket[np.where(is_higher, 2 - sides, sides), indices] = np.where(is_higher, bracket[1], new)
            bracket[1] = np.where(is_higher, new, bracket[1])
    limited = raised.copy()
    limited[is_searched] = np.where(is_unresolved, ceilings, np.minimum(estimates, ceilings))
    return limited


def is_unimodal(log_densities: np.ndarray) -> bool:
    """Return whether no sequence on the last axis rises again after it has fallen."""
    left_maxima = np.maximum.accumulate(log_densities, axis=-1)
    right_maxima = np.maximum.accumulate(log_densities[..., ::-1], axis=-1)[..., ::-1]
    envelope = np.minimum(left_maxima, right_maxima)
    with np.errstate(invalid="ignore"):
        return not (envelope - log_densities > _get_rounding_error(envelope)).any()


def _get_rounding_error(log_densities: np.ndarray) -> np.ndarray:
    return RELATIVE_ROUNDING_ERROR * (1 + np.abs(log_densities))
