"""The log-likelihood and its gradient for an optimizer.

A mesh costs about a hundred grids, and dispersed starts and long steps often need one. A trial point gets
it only if an optimistic value is competitive with the best one so far. Otherwise the point is rejected.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cache, partial

import numpy as np

from latentzoo._base.errors import InferenceError
from latentzoo.inference.filters.base import ObjectiveFunction
from latentzoo.inference.filters.deterministic import TraceableLoglik
from latentzoo.inference.model.binding import BoundModel

from . import quadrature
from .mesh_refinement import MeshEvaluation
from .refinement import LOOSE, STRICT, GridTolerance, estimate_range, guess_grid, run_grids
from .selection import GridSelector, is_expensive_grid

STRICT_OBJECTIVE_TOLERANCE = 1e-6  # nats; an optimizer that asks for less gets strict grids from then on
LOOSE_OBJECTIVE_TOLERANCE = 0.01  # nats; except where it asks for this much, as in a probe towards a bound
MAX_COMPETITIVE_DROP = 5.0  # nats below the best value; the points that measure curvature are within it


def approximate_loglik(selector: GridSelector, theta: np.ndarray) -> float:
    """Use one unchecked grid, whose floor keeps the value finite where it misses the state."""
    bound_model = selector.bound_model
    state_range = estimate_range(bound_model, theta)
    max_level = 1 if is_expensive_grid(bound_model.traced_model) else 2
    spec = guess_grid(bound_model, state_range, max_level)
    options = spec.select_options(bound_model, spec.fine_size, LOOSE)
    (result,) = run_grids(
        bound_model, spec.fine_size, options, theta[None], [spec.fine_limits], use_floor=True
    )
    loglik = result.scores.sum().item()
    if np.isfinite(loglik) or state_range.has_shared_support:
        return loglik
    # The model is invalid outside its support.
    return selector.mesh_quadrature.compute_cumulative_logliks(theta, None).item(-1)


def compute_value_and_gradient(
    selector: GridSelector,
    theta: np.ndarray,
    tolerance: GridTolerance,
    is_competitive: Callable[[float], bool] | None = None,
) -> np.ndarray:
    """Return the log-likelihood, followed by its gradient. Arguments are those of `select_grid`."""
    evaluation = selector.select_grid(theta, tolerance._replace(force_float64=False), is_competitive)
    if not isinstance(evaluation, MeshEvaluation):
        spec = evaluation.spec
        options = tuple(spec.select_options(selector.bound_model, spec.fine_size, tolerance))
        loglik = TraceableLoglik(
            quadrature.compute_loglik, options, (spec.fine_limits, np.int64(spec.fine_size))
        )
    elif np.isfinite(evaluation.cumulative_logliks[-1]):
        loglik = selector.mesh_quadrature.build_loglik([evaluation])
    else:
        return np.r_[evaluation.cumulative_logliks[-1], np.full(len(theta), np.nan)]
    return loglik.evaluate(selector.bound_model, theta, with_gradient=True)


class SearchObjective:
    """The objective of one search, on loose grids until it first asks for `STRICT_OBJECTIVE_TOLERANCE`.

    Args:
        bound_model: The model and the data.
        max_screened_loglik: The highest `approximate_loglik` of the candidate starts. A search is compared
            with it until its first mesh, so that the best start gets one even if no grid passes anywhere.
    """

    def __init__(self, bound_model: BoundModel, max_screened_loglik: float) -> None:
        self._selector = GridSelector(bound_model)
        self._max_screened_loglik = max_screened_loglik
        self._max_loglik = -np.inf
        self._is_strict = False

    def __call__(self, theta: np.ndarray, tolerance: float) -> tuple[float, np.ndarray]:
        self._is_strict |= tolerance < STRICT_OBJECTIVE_TOLERANCE
        is_strict = self._is_strict and tolerance < LOOSE_OBJECTIVE_TOLERANCE
        result = compute_value_and_gradient(
            self._selector, theta, STRICT if is_strict else LOOSE, partial(self._is_competitive, theta)
        )
        self._max_loglik = np.fmax(self._max_loglik, result[0])
        return result.item(0), result[1:]

    def _is_competitive(self, theta: np.ndarray, optimistic_loglik: float) -> bool:
        if optimistic_loglik < self._max_loglik - MAX_COMPETITIVE_DROP:
            return False
        screened_loglik = np.fmax(optimistic_loglik, approximate_loglik(self._selector, theta))
        if not self._is_strict and screened_loglik < self._max_screened_loglik - MAX_COMPETITIVE_DROP:
            return False
        self._max_screened_loglik = -np.inf
        return True


def build_anchored_objective(bound_model: BoundModel, anchor_theta: np.ndarray) -> ObjectiveFunction:
    """Return an objective for points near `anchor_theta`. Each call starts from the grid of that point."""

    @cache
    def select_anchor_grid(is_strict: bool) -> GridSelector:
        selector = GridSelector(bound_model)
        with suppress(InferenceError):  # each call then selects its own grid, or fails
            selector.select_grid(anchor_theta, STRICT._replace(force_float64=False) if is_strict else LOOSE)
        return selector

    def compute_objective(theta: np.ndarray, tolerance: float) -> tuple[float, np.ndarray]:
        is_strict = tolerance < STRICT_OBJECTIVE_TOLERANCE
        selector = copy(select_anchor_grid(is_strict))
        result = compute_value_and_gradient(selector, theta, STRICT if is_strict else LOOSE, lambda _: True)
        return result.item(0), result[1:]

    return compute_objective
