"""Continues a BFGS search with measured curvature and tests of the bounds, up to a verified maximum."""

from collections.abc import Callable

import numpy as np

from .bfgs import SearchPoint, SmoothFunction, compute_newton_gain, maximize_bfgs
from .bounds import find_active_bounds
from .coordinates import replace_masked, restrict_function
from .curvature import compute_axes, estimate_information, invert_information
from .optimum import Optimum
from .settings import ACCURACY_DIVISOR, FINE_STENCIL, MIN_INFORMATION, Stencil

_MAX_RESTARTS = 6  # limits the cost of each start; the best one is refined further
_RESTART_STENCIL_STEP = 0.2  # standard errors; long, because a search's evaluations are inaccurate
_MAX_REFINEMENT_ROUNDS = 13  # limits the cost where the objective keeps rising; each takes a Hessian
_TOLERANCE_MARGIN = 10  # a factor between tolerances, so that one stage's residual does not fail the next
_MIN_GAIN_FOR_UPDATE = 0.1  # nats; a search that gains less estimates curvature worse than differences do
_MAX_AXIS_RATIO = 5  # of the implied to the actual length of an axis, or the inverse, for a valid stencil


def restart_bfgs(
    function: SmoothFunction, point: SearchPoint, bound_mask: np.ndarray, tolerance: float
) -> SearchPoint:
    """Restart a search for as long as that increases the objective.

    BFGS stalls near a bound, on a narrow ridge, or in a coordinate of another scale. Each restart
    probes the bounds and measures the curvature.

    Args:
        function: The objective.
        point: The point at which BFGS ended.
        bound_mask: Shape (dimension, 2): whether each coordinate has a lower bound, and an upper bound.
        tolerance: Of each search, in nats.

    Returns:
        The point at which the last search ended.
    """
    if not np.isfinite(point.value):
        return point
    stencil = Stencil(_RESTART_STENCIL_STEP, tolerance / ACCURACY_DIVISOR)
    for _ in range(_MAX_RESTARTS):
        previous_value = point.value
        _, start = find_active_bounds(function, point, bound_mask, stencil.accuracy)
        axes = compute_axes(point.covariance, start.u)
        information = np.nan_to_num(estimate_information(function, start.u, axes, stencil, parallel=False))
        covariance = invert_information(information, axes, MIN_INFORMATION)
        point = maximize_bfgs(function, start.u, covariance, tolerance)
        if point.value < previous_value + _TOLERANCE_MARGIN * tolerance:
            break
    return point


def refine_optimum(
    function: SmoothFunction,
    build_local_function: Callable[[np.ndarray], SmoothFunction],
    point: SearchPoint,
    bound_mask: np.ndarray,
    tolerance: float,
    *,
    stencil: Stencil = FINE_STENCIL,
) -> Optimum:
    """Alternate between measuring the curvature and searching, until neither changes.

    Args:
        function: The objective.
        build_local_function: Given `u`, returns a stateless form of `function` that is valid near `u`.
        point: A point near the maximum.
        bound_mask: Shape (dimension, 2): whether each coordinate has a lower bound, and an upper bound.
        tolerance: The gain of a round, in nats, below which it has converged.
        stencil: For the curvature.

    Returns:
        The optimum, whether or not it has converged.
    """
    is_converged = False
    for round_index in range(_MAX_REFINEMENT_ROUNDS):
        previous_value = point.value
        active_bounds, point = find_active_bounds(function, point, bound_mask)
        free_mask = active_bounds == 0
        free_block = np.ix_(free_mask, free_mask)
        if round_index == 0:  # measuring costs two gradients per coordinate, so BFGS's estimate is used first
            point = _maximize_free(function, point, free_mask, point.covariance[free_block], tolerance)
            if point.value - previous_value >= tolerance:
                continue

        free_u = point.u[free_mask]
        axes = compute_axes(point.covariance[free_block], free_u)
        local_function = restrict_function(build_local_function(point.u), point.u, free_mask)
        information = estimate_information(local_function, free_u, axes, stencil, parallel=True)
        if not np.isfinite(information).all():
            return Optimum.from_search_point(point, active_bounds)
        covariance = invert_information(information, axes, MIN_INFORMATION)
        _, gradient = function(point.u, stencil.accuracy)
        newton_gain = compute_newton_gain(gradient[free_mask], covariance)
        point = _maximize_free(function, point, free_mask, covariance, tolerance)

        has_valid_axes = _are_axes_similar(axes, compute_axes(covariance, free_u))
        if point.value - previous_value < tolerance and has_valid_axes:
            is_converged = bool(newton_gain < _TOLERANCE_MARGIN * tolerance)
            break
    return Optimum(
        u=point.u, active_bounds=active_bounds, axes=axes, information=information, is_converged=is_converged
    )


def _maximize_free(
    function: SmoothFunction,
    point: SearchPoint,
    free_mask: np.ndarray,
    free_covariance: np.ndarray,
    tolerance: float,
) -> SearchPoint:
    """Run BFGS on the free coordinates, and return the result in all coordinates."""
    restricted_function = restrict_function(function, point.u, free_mask)
    end = maximize_bfgs(
        restricted_function, point.u[free_mask], free_covariance, tolerance / _TOLERANCE_MARGIN
    )
    is_small_gain = end.value - point.value < _MIN_GAIN_FOR_UPDATE
    covariance = np.eye(len(free_mask))
    covariance[np.ix_(free_mask, free_mask)] = free_covariance if is_small_gain else end.covariance
    gradient = replace_masked(np.zeros(len(free_mask)), free_mask, end.gradient)
    return SearchPoint(replace_masked(point.u, free_mask, end.u), end.value, gradient, covariance)


def _are_axes_similar(axes: np.ndarray, implied_axes: np.ndarray) -> bool:
    length_ratios = np.linalg.svd(np.linalg.solve(axes, implied_axes), compute_uv=False)
    return bool(((length_ratios > 1 / _MAX_AXIS_RATIO) & (length_ratios < _MAX_AXIS_RATIO)).all())
