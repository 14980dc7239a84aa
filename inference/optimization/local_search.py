"""One search for a local maximum: BFGS on the surrogate, or Nelder-Mead where there is no surrogate."""

from typing import NamedTuple

import numpy as np
import scipy

from .bfgs import SearchPoint, maximize_bfgs
from .coordinates import replace_masked, restrict_function
from .objective import Objective
from .refinement import restart_bfgs
from .settings import MODE_TOLERANCE

_SIMPLEX_U_TOLERANCE = 0.05  # in u; the response surface locates the maximum more precisely
_SIMPLEX_VALUE_TOLERANCE = 1.0  # nats; about the noise of a cheap estimate
_SIMPLEX_EVALUATIONS_PER_COORDINATE = 60  # noise can keep the simplex from meeting its tolerances
_MIN_ADAPTIVE_DIMENSION = 3  # SciPy's adaptive coefficients are meant for more than two dimensions
_SIMPLEX_VARIANCE = 0.01  # in u squared; an initial guess, since a simplex measures no curvature


class SearchEnd(NamedTuple):
    """Where a search ended, and what it cost."""

    point: SearchPoint
    evaluation_count: int


def search_locally(objective: Objective, start: np.ndarray, held_coordinate: int | None = None) -> SearchEnd:
    """Maximize `objective`.

    Args:
        objective: The function to maximize.
        start: Shape (dimension,).
        held_coordinate: Stays at its start until the others have adapted to it. Nelder-Mead ignores it.

    Returns:
        The end point and its cost.
    """
    surrogate = objective.build_surrogate()
    if surrogate is None:
        return _maximize_nelder_mead(objective, start)
    evaluation_count = 0

    def evaluate_and_count(u: np.ndarray, accuracy: float) -> tuple[float, np.ndarray]:
        nonlocal evaluation_count
        evaluation_count += 1
        return surrogate(u, accuracy)

    if held_coordinate is not None:
        free_mask = np.arange(len(start)) != held_coordinate
        profile = restrict_function(evaluate_and_count, start, free_mask)
        free_u = maximize_bfgs(profile, start[free_mask], None, MODE_TOLERANCE).u
        start = replace_masked(start, free_mask, free_u)
    point = maximize_bfgs(evaluate_and_count, start, None, objective.search_tolerance)
    return SearchEnd(point, evaluation_count)


def restart_search(objective: Objective, point: SearchPoint) -> SearchPoint:
    """Continue a search that ended at `point`, in case it had only stalled."""
    surrogate = objective.build_surrogate()
    if surrogate is None:
        return point
    return restart_bfgs(surrogate, point, objective.bound_mask, objective.search_tolerance)


def _maximize_nelder_mead(objective: Objective, start: np.ndarray) -> SearchEnd:
    dimension = len(start)
    options = {
        "xatol": _SIMPLEX_U_TOLERANCE,
        "fatol": _SIMPLEX_VALUE_TOLERANCE,
        "maxfev": _SIMPLEX_EVALUATIONS_PER_COORDINATE * dimension,
        "adaptive": dimension >= _MIN_ADAPTIVE_DIMENSION,
        "initial_simplex": np.vstack([start, start + np.eye(dimension)]),
    }
    with np.errstate(invalid="ignore"):
        result = scipy.optimize.minimize(
            lambda u: -objective.approximate_value(u), start, method="Nelder-Mead", options=options
        )
    point = SearchPoint(result.x, -result.fun, np.zeros(dimension), _SIMPLEX_VARIANCE * np.eye(dimension))
    return SearchEnd(point, result.nfev)
