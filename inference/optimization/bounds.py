"""Decides which parameters are on a bound of their support.

A bound is at infinity in `u`, where the gradient vanishes whether or not the maximum is there. So
`find_active_bounds` decides from values of the objective. Where those came from a surrogate, the particle
estimates revise the decision: `release_bounds` frees coordinates, and `activate_nearby_bounds` fixes others.

A `bound_mask` has shape (dimension, 2): whether each coordinate has a lower bound, and an upper bound.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from latentzoo._base.parallel import parallel_map

from .bfgs import SearchPoint, SmoothFunction, is_finite_evaluation
from .coordinates import shift_coordinate
from .curvature import compute_axes, invert_information
from .optimum import Optimum
from .settings import COARSE_ACCURACY, FINE_ACCURACY

# (u, seed) -> a Monte Carlo estimate, in nats
type NoisyFunction = Callable[[np.ndarray, int], float]

_NEGLIGIBLE_DROP = 0.005  # nats; the drop at a tenth of a standard error
_CLEAR_DROP = 0.5  # nats; the drop at one standard error
_SIGNIFICANT_Z_SCORE = 2  # standard errors; about the 95% level

_OUTWARD_DISTANCE = 3.0  # in u; twenty times nearer to the bound
_OUTWARD_PROBE_COUNT = 8  # each at half the distance of the one before, down to 0.02 in u
_SATURATED_DISTANCE = 30  # in u; within 1e-13 of the bound, where a parameter may round to it

_INWARD_STEP = 1.5  # in u; a factor of 4.5 in the distance to the bound
_MAX_INWARD_POINTS = 40  # they span 60 in u, twice the saturated distance
_INWARD_STOP_DROP = 1  # nats below the best point, at which the scan has passed the maximum
_OPPOSITE_BOUND_DISTANCE = 15.0  # in u; within 3e-7 of the opposite bound, where the scan ends

_RELEASE_STEP = 0.5  # in u; short, so that the first clear drop is not far beyond `_CLEAR_DROP`
_MAX_RELEASE_STEPS = 119  # they span the same distance as the inward scan
_RELEASE_ACCURACY = 1e-3  # nats; negligible beside `_CLEAR_DROP`
_RELEASE_SEED_COUNT = 16  # paired estimates; their mean has a quarter of the noise of one
_RELEASED_VARIANCE = 0.25  # in u squared; a standard error of one release step, until it is measured

# On a log scale, the standard error is that of the parameter over its distance to the bound.
_NEARBY_VARIANCE = 9  # in u squared; the bound is within a third of a standard error
_NEARBY_DISTANCE = 2  # in u; from here the transform is about logarithmic, and the side is unambiguous
_MIN_PRECISION_EIGENVALUE = 1e-12  # of a matrix with a unit diagonal; only keeps its inverse finite


class Bound(NamedTuple):
    coordinate: int
    side: int  # -1 for the lower bound, 1 for the upper bound

    def move_outward(self, u: np.ndarray, distance: float) -> np.ndarray:
        """Return `u` moved towards this bound, or away from it if `distance` is negative."""
        return shift_coordinate(u, self.coordinate, self.side * distance)


def _list_bounds(bound_mask: np.ndarray) -> list[Bound]:
    return [Bound(coordinate, 1 if column else -1) for coordinate, column in np.argwhere(bound_mask).tolist()]


def find_active_bounds(
    function: SmoothFunction, point: SearchPoint, bound_mask: np.ndarray, accuracy: float = FINE_ACCURACY
) -> tuple[np.ndarray, SearchPoint]:
    """Find the bounds towards which the objective does not drop, and away from which it does.

    Args:
        function: The objective.
        point: A point at which a search ended.
        bound_mask: The bounds to test.
        accuracy: Of the evaluations, in nats.

    Returns:
        The active bounds, as in `Optimum`, and the point from which to continue: `point` or a better one.
    """
    active_bounds = np.zeros(len(point.u), int)
    whitening = np.linalg.inv(compute_axes(point.covariance, point.u, _OUTWARD_DISTANCE))
    conditional_errors = 1 / np.linalg.norm(whitening, axis=0)  # with the other coordinates fixed
    for bound in _list_bounds(bound_mask):
        # Most bounds are excluded by one short step, which costs less than an accurate value far away.
        distance = min(_SIGNIFICANT_Z_SCORE * conditional_errors[bound.coordinate], _OUTWARD_DISTANCE)
        near_value, _ = function(bound.move_outward(point.u, distance), COARSE_ACCURACY)
        if -np.inf < near_value < point.value - _CLEAR_DROP:
            continue
        position = bound.side * point.u[bound.coordinate]
        is_saturated = position > _SATURATED_DISTANCE
        if is_saturated:
            # A search can drift any distance along the plateau, beyond the reach of the inward scan.
            nearer_point = _evaluate_probe(function, point, bound, _SATURATED_DISTANCE - position, accuracy)
            if abs(nearer_point.value - point.value) < _CLEAR_DROP:
                point = nearer_point
                position = _SATURATED_DISTANCE
        outer_point = _find_outer_probe(function, point, bound, accuracy)
        is_saturated &= outer_point.value == -np.inf
        if outer_point.value < point.value - _NEGLIGIBLE_DROP and not is_saturated:
            continue

        max_point_count: float = _MAX_INWARD_POINTS
        if bound_mask[bound.coordinate].all():
            max_point_count = min(max_point_count, (position + _OPPOSITE_BOUND_DISTANCE) / _INWARD_STEP)
        inner_points = _list_inner_probes(function, point, bound, accuracy, max_point_count)
        best_inner_point = _select_best(inner_points)
        if best_inner_point.value > max(point.value, outer_point.value) + _NEGLIGIBLE_DROP:
            point = best_inner_point
        elif len(inner_points) < max_point_count:  # else the objective is flat in this coordinate
            active_bounds[bound.coordinate] = bound.side
            point = _select_best([point, outer_point])
    return active_bounds, point


def _select_best(points: list[SearchPoint]) -> SearchPoint:
    return max(points, key=lambda point: point.value)


def _evaluate_probe(
    function: SmoothFunction, origin: SearchPoint, bound: Bound, distance: float, accuracy: float
) -> SearchPoint:
    u = bound.move_outward(origin.u, distance)
    value, gradient = function(u, accuracy)
    return SearchPoint(
        u, value if is_finite_evaluation(value, gradient) else -np.inf, gradient, origin.covariance
    )


def _find_outer_probe(
    function: SmoothFunction, point: SearchPoint, bound: Bound, accuracy: float
) -> SearchPoint:
    """Return the farthest probe at which `function` is defined, since NaN is no evidence of a drop."""
    for halving_count in range(_OUTWARD_PROBE_COUNT):
        probe = _evaluate_probe(function, point, bound, _OUTWARD_DISTANCE / 2**halving_count, accuracy)
        if probe.value > -np.inf:
            return probe
    return point._replace(value=-np.inf)


def _list_inner_probes(
    function: SmoothFunction, point: SearchPoint, bound: Bound, accuracy: float, max_point_count: float
) -> list[SearchPoint]:
    """Return `point` and probes ever farther from the bound, until the objective has dropped."""
    points = [point]
    while len(points) < max_point_count and points[-1].value > _select_best(points).value - _INWARD_STOP_DROP:
        points.append(_evaluate_probe(function, point, bound, -len(points) * _INWARD_STEP, accuracy))
    return points


def release_bounds(
    surrogate: SmoothFunction, estimate_objective: NoisyFunction, optimum: Optimum
) -> Optimum | None:
    """Free each coordinate that the surrogate put on a bound, if the objective is higher inside.

    Args:
        surrogate: The function that `optimum` maximizes.
        estimate_objective: Estimates the exact objective. Threads share it.
        optimum: The optimum to revise.

    Returns:
        The starting point for a new search, or None if every active bound is confirmed.
    """
    u = optimum.u
    active_bounds = optimum.active_bounds.copy()
    max_value, _ = surrogate(u, FINE_ACCURACY)
    for coordinate in np.flatnonzero(active_bounds).tolist():
        inner_u = _find_clear_drop(surrogate, u, Bound(coordinate, active_bounds[coordinate]), max_value)
        gains = _sample_estimates(estimate_objective, inner_u) - _sample_estimates(estimate_objective, u)
        if gains.mean() > _SIGNIFICANT_Z_SCORE * gains.std() / len(gains) ** 0.5:
            u = inner_u
            active_bounds[coordinate] = 0
    if (active_bounds == optimum.active_bounds).all():
        return None
    free_mask = active_bounds == 0
    covariance = optimum.covariance + np.diag(np.where(optimum.free_mask, 0.0, _RELEASED_VARIANCE))
    axes = np.linalg.cholesky(covariance[np.ix_(free_mask, free_mask)])
    return replace(optimum, u=u, active_bounds=active_bounds, axes=axes, information=np.eye(len(axes)))


def _find_clear_drop(surrogate: SmoothFunction, u: np.ndarray, bound: Bound, max_value: float) -> np.ndarray:
    """Return the first point away from the bound that is clearly below `max_value`, or else `u`."""
    for step_count in range(1, _MAX_RELEASE_STEPS + 1):
        inner_u = bound.move_outward(u, -step_count * _RELEASE_STEP)
        value, _ = surrogate(inner_u, _RELEASE_ACCURACY)
        if not max_value - value < _CLEAR_DROP:
            return inner_u
    return u


def _sample_estimates(estimate_objective: NoisyFunction, u: np.ndarray) -> np.ndarray:
    seeds = range(_RELEASE_SEED_COUNT)
    return np.array(parallel_map(partial(estimate_objective, u), seeds, "Checking a bound"))


def activate_nearby_bounds(optimum: Optimum, bound_mask: np.ndarray) -> Optimum:
    """Put each free coordinate on a bound that is within a third of a standard error.

    Args:
        optimum: A maximum of noisy estimates, which cannot resolve the drops that `find_active_bounds` tests.
        bound_mask: The bounds of the parameters.

    Returns:
        The same point, with the curvature of the remaining free coordinates.
    """
    is_imprecise = optimum.free_mask & (np.diag(optimum.covariance) > _NEARBY_VARIANCE)
    active_bounds = optimum.active_bounds.copy()
    for coordinate, side in _list_bounds(bound_mask):
        if is_imprecise[coordinate] and side * optimum.u[coordinate] > _NEARBY_DISTANCE:
            active_bounds[coordinate] = side
    if (active_bounds == optimum.active_bounds).all():
        return optimum

    free_mask = active_bounds == 0
    stays_free = free_mask[optimum.free_mask]
    inverse_axes = np.linalg.inv(optimum.axes)
    precision = (inverse_axes.T @ optimum.information @ inverse_axes)[np.ix_(stays_free, stays_free)]
    # Flatness is judged along axes of one standard error; along shorter ones, correlation would look flat.
    scaling = np.diag(np.abs(np.diag(precision)) ** -0.5)
    covariance = invert_information(scaling @ precision @ scaling, scaling, _MIN_PRECISION_EIGENVALUE)
    axes = compute_axes(covariance, optimum.u[free_mask])
    return replace(optimum, active_bounds=active_bounds, axes=axes, information=axes.T @ precision @ axes)
