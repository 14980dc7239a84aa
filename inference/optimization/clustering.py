"""Groups the end points of local searches by the mode that they reached.

Two points belong to one mode if the objective has no valley between them (the hill-valley test of Ursem
1999). That needs no metric, and it holds along directions that are flat or lead to a bound. Equal values
alone show nothing: distinct modes can be equally high.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import linalg

from .bfgs import SearchPoint, SmoothFunction, maximize_bfgs
from .objective import Objective
from .settings import COARSE_ACCURACY, MODE_TOLERANCE

_NEIGHBOR_COUNT = 3  # nearest modes with which a point is compared, so that the cost stays linear
_DISTANCE_SATURATION = 4  # in u; coordinates near a bound differ by any amount, which must not dominate
# Of the way from the lower point to the higher. They are irregular, so that they miss the modes of a
# periodic objective. The first finds a narrow valley beside a much higher mode.
_PROBE_FRACTIONS = (0.1, 0.382, 0.707)
_CROSSING_FRACTION = 0.382
_MIN_NOISY_VALLEY_DEPTH = 4.5  # nats; several times the noise of a cheap particle estimate
_RIDGE_TOLERANCE_FACTOR = 10  # search tolerances within which points of a flat ridge have one value


@dataclass(eq=False)
class Mode:
    """A local maximum.

    Attributes:
        point: The best point that is known to belong to it.
        search_indices: The searches that reached it.
        is_restarted: Whether `point` was checked by a restart.
    """

    point: SearchPoint
    search_indices: list[int] = field(default_factory=list)
    is_restarted: bool = False


def merge_mode(objective: Objective, modes: list[Mode], new_mode: Mode) -> list[Mode]:
    """Add a mode to a list, or join it to the one that is the same.

    Args:
        objective: The function whose modes they are.
        modes: Distinct modes. Neither the list nor its items are changed.
        new_mode: Its point has a finite value.

    Returns:
        Distinct modes, the highest first.
    """

    def measure_distance(mode: Mode) -> float:
        positions = np.tanh(np.array([mode.point.u, new_mode.point.u]) / _DISTANCE_SATURATION)
        return float(np.linalg.norm(positions[0] - positions[1]))

    for neighbor in sorted(modes, key=measure_distance)[:_NEIGHBOR_COUNT]:
        lower, higher = sorted([new_mode, neighbor], key=lambda mode: mode.point.value)
        if is_same_mode(objective, lower.point, higher.point):
            has_risen = higher.point.value > lower.point.value + MODE_TOLERANCE
            is_restarted = higher.is_restarted or (lower.is_restarted and not has_risen)
            new_mode = Mode(higher.point, neighbor.search_indices + new_mode.search_indices, is_restarted)
            modes = [mode for mode in modes if mode is not neighbor]
            break
    return sorted([*modes, new_mode], key=lambda mode: -mode.point.value)


def is_same_mode(objective: Objective, lower: SearchPoint, higher: SearchPoint) -> bool:
    """Return whether a path from `lower` to `higher` exists on which the objective does not clearly drop."""
    surrogate = objective.build_surrogate()
    max_drop = MODE_TOLERANCE if surrogate else _MIN_NOISY_VALLEY_DEPTH
    max_value = lower.value
    for fraction in _PROBE_FRACTIONS:
        u = lower.u + fraction * (higher.u - lower.u)
        value = surrogate(u, COARSE_ACCURACY)[0] if surrogate else objective.approximate_value(u)
        if not value > min(max_value, higher.value) - max_drop:  # NaN separates them too
            return surrogate is not None and _is_on_flat_ridge(
                surrogate, lower, higher, objective.search_tolerance
            )
        max_value = max(max_value, value)
    return True


def _is_on_flat_ridge(
    function: SmoothFunction, lower: SearchPoint, higher: SearchPoint, search_tolerance: float
) -> bool:
    """A straight line leaves a curved ridge. The ridge still crosses each plane between its two points."""
    tolerance = _RIDGE_TOLERANCE_FACTOR * search_tolerance
    if higher.value - lower.value > tolerance or len(lower.u) == 1:
        return False
    offset = higher.u - lower.u
    origin = lower.u + _CROSSING_FRACTION * offset
    basis = linalg.null_space(offset[None])

    def evaluate_in_plane(position: np.ndarray, accuracy: float) -> tuple[float, np.ndarray]:
        value, gradient = function(origin + basis @ position, accuracy)
        return value, gradient @ basis

    crossing = maximize_bfgs(evaluate_in_plane, np.zeros(basis.shape[1]), None, search_tolerance)
    return abs(crossing.value - lower.value) < tolerance
