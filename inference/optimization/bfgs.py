"""BFGS for a function that is undefined in some regions, and whose accuracy has a cost.

The line search backtracks by quadratic interpolation until Armijo's condition holds (Nocedal and Wright
2006, Numerical Optimization, chapters 3 and 6). SciPy's line searches cannot step back from a NaN.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .settings import ACCURACY_DIVISOR

# (u, accuracy in nats) -> (value, gradient)
type SmoothFunction = Callable[[np.ndarray, float], tuple[float, np.ndarray]]

_MAX_ITERATIONS = 400  # ends a search that never meets the tolerance; callers restart it
_REQUIRED_SMALL_GAINS = 3  # consecutive iterations, since one short step does not show convergence
_INITIAL_GAIN = 1.0  # nats; stands for the last gain in the first iteration
_MIN_GRADIENT_SCALE = 1e-8  # nats per unit of u; keeps the initial covariance finite at a stationary point
_MIN_TRUST_RADIUS = 1.0  # in u; changes a positive parameter by a factor of e
_GROWTH_FACTOR = 2  # of the trust radius or the covariance, after a step that was too short
_ARMIJO_FRACTION = 1e-4  # of the linear gain, which a step must achieve; the textbook value
_MIN_BACKTRACK_FACTOR = 0.1  # of the step length; interpolation through an extreme value gives about zero
_MAX_BACKTRACK_FACTOR = 0.5  # of the step length; guarantees that the line search ends
_NEGLIGIBLE_FRACTION = 1e-3  # of a gain or a tolerance: too small to change a decision about it
_MAX_PLAUSIBLE_GAIN = 100  # nats that the quadratic model may predict where the line search finds none
_MAX_SELF_SCALING = 10  # of the covariance per step; where the function is linear, the estimate is infinite
_MIN_CURVATURE_COSINE = 1e-10  # of the step and the gradient's change; below it the update is ill-conditioned


class SearchPoint(NamedTuple):
    """The state of a search."""

    u: np.ndarray  # (dimension,)
    value: float
    gradient: np.ndarray  # (dimension,)
    covariance: np.ndarray  # (dimension, dimension): an estimate of minus the inverse Hessian

    @property
    def newton_gain(self) -> float:
        return compute_newton_gain(self.gradient, self.covariance)


class _AcceptedStep(NamedTuple):
    length: float  # as a multiple of the search direction
    u: np.ndarray
    value: float
    gradient: np.ndarray


def compute_newton_gain(gradient: np.ndarray, covariance: np.ndarray) -> float:
    """Return the increase, in nats, that the quadratic model predicts for a Newton step."""
    return float(gradient @ covariance @ gradient / 2)


def is_finite_evaluation(value: float, gradient: np.ndarray) -> bool:
    """Return whether `value` and every element of `gradient` are finite."""
    return bool(np.isfinite(value) and np.isfinite(gradient).all())


def maximize_bfgs(
    function: SmoothFunction, start: np.ndarray, covariance: np.ndarray | None, tolerance: float
) -> SearchPoint:
    """Find a local maximum.

    Args:
        function: Returns NaN or an infinity where it is undefined.
        start: Shape (dimension,).
        covariance: An estimate of minus the inverse Hessian, shape (dimension, dimension), or None.
        tolerance: The search ends once its actual and predicted gains stay below this many nats.

    Returns:
        The last point. Its value is minus infinity if `function` is undefined at `start`.
    """
    value, gradient = function(start, tolerance)
    needs_rescaling = covariance is None
    if covariance is None:
        covariance = _guess_covariance(gradient)
    if not is_finite_evaluation(value, gradient):
        return SearchPoint(start, -np.inf, gradient, covariance)

    point = SearchPoint(start, value, gradient, covariance)
    trust_radius = _MIN_TRUST_RADIUS
    gain = _INITIAL_GAIN
    small_gain_count = 0
    for _ in range(_MAX_ITERATIONS):
        direction = point.covariance @ point.gradient
        direction_norm = float(np.abs(direction).max(initial=0.0))
        max_length = min(1.0, trust_radius / direction_norm) if direction_norm else 0.0
        step = _search_line(function, point, direction, max_length, tolerance, gain)
        if step is None:
            if needs_rescaling or 0 <= point.newton_gain < _MAX_PLAUSIBLE_GAIN:
                break
            # Updates along a linear stretch have left a covariance that is only rounding error.
            point = point._replace(covariance=_guess_covariance(point.gradient))
            needs_rescaling = True
            continue
        if step.length == max_length < 1:  # only the trust radius limited the step
            trust_radius *= _GROWTH_FACTOR
        else:
            supported_radius = _GROWTH_FACTOR * step.length * direction_norm
            trust_radius = max(_MIN_TRUST_RADIUS, min(trust_radius, supported_radius))
        gain = step.value - point.value
        covariance = _update_covariance(
            point.covariance, step.u - point.u, point.gradient - step.gradient, needs_rescaling
        )
        needs_rescaling = False
        point = SearchPoint(step.u, step.value, step.gradient, covariance)
        small_gain_count = small_gain_count + 1 if max(gain, point.newton_gain) < tolerance else 0
        if small_gain_count >= _REQUIRED_SMALL_GAINS:
            break
    return point


def _guess_covariance(gradient: np.ndarray) -> np.ndarray:
    gradient_scale = float(np.abs(gradient).max(initial=0.0))
    return np.eye(len(gradient)) / max(gradient_scale, _MIN_GRADIENT_SCALE)


def _search_line(
    function: SmoothFunction,
    point: SearchPoint,
    direction: np.ndarray,
    max_length: float,
    tolerance: float,
    last_gain: float,
) -> _AcceptedStep | None:
    """Return the first step that meets Armijo's condition, or None once its gain would be negligible."""
    slope = float(direction @ point.gradient)
    length = max_length
    while (linear_gain := length * slope) > tolerance * _NEGLIGIBLE_FRACTION:
        u = point.u + length * direction
        # Far from the maximum the gains are large, so cheap evaluations suffice.
        accuracy = max(tolerance / ACCURACY_DIVISOR, _NEGLIGIBLE_FRACTION * min(last_gain, linear_gain))
        value, gradient = function(u, accuracy)
        if is_finite_evaluation(value, gradient) and value >= point.value + _ARMIJO_FRACTION * length * slope:
            return _AcceptedStep(length, u, value, gradient)
        deficit = linear_gain - (value - point.value) if np.isfinite(value) else np.inf
        if deficit > 0:
            interpolated_factor = linear_gain / (2 * deficit)
            length *= float(np.clip(interpolated_factor, _MIN_BACKTRACK_FACTOR, _MAX_BACKTRACK_FACTOR))
        else:
            length *= _MAX_BACKTRACK_FACTOR
    return None


def _update_covariance(
    covariance: np.ndarray, step: np.ndarray, gradient_decrease: np.ndarray, needs_rescaling: bool
) -> np.ndarray:
    curvature = step @ gradient_decrease
    if curvature <= _MIN_CURVATURE_COSINE * np.linalg.norm(step) * np.linalg.norm(gradient_decrease):
        return covariance * _GROWTH_FACTOR  # not concave along this step, so the next should be longer
    if needs_rescaling:
        covariance = np.eye(len(step)) * (step @ step) / curvature
    else:
        # The update alone needs many steps to enlarge a covariance that a steep start made too small
        # (restricted self-scaling, Al-Baali 1998).
        scaling = curvature / (gradient_decrease @ covariance @ gradient_decrease)
        covariance = covariance * np.clip(scaling, 1.0, _MAX_SELF_SCALING)
    projection = np.eye(len(step)) - np.outer(step, gradient_decrease) / curvature
    return projection @ covariance @ projection.T + np.outer(step, step) / curvature
