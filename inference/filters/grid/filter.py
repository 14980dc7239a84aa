"""The grid (point-mass) filter: quadrature over one state coordinate (Kitagawa 1987).

The trapezoid rule converges faster than any power of the spacing for a smooth density (Trefethen and
Weideman 2014), so a few dozen points are more accurate than a million particles. `refinement` checks
every grid against a second one. Where no evenly spaced grid passes, `mesh_refinement` takes over, which
is far slower but works in logarithms and adapts to each row.
"""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from jax import Array

from latentzoo.inference.filters.base import (
    ColumnSubsets,
    Estimate,
    Filter,
    FilterOutput,
    LoglikEvaluator,
    ObjectiveFunction,
    StateDistribution,
    WeightedSamples,
)
from latentzoo.inference.filters.deterministic import DeterministicFilter, TraceableLoglik
from latentzoo.inference.filters.mixture_kalman.filter import RaoBlackwellFilter
from latentzoo.inference.filters.particle.bootstrap import BootstrapFilter
from latentzoo.inference.model.binding import BoundModel
from latentzoo.inference.model.traced_model import TracedModel

from . import objective, quadrature
from .discretization import get_grid_mask
from .evaluator import GridEvaluator
from .mesh_refinement import MeshEvaluation
from .refinement import GRID_SIZES, STRICT, GridEvaluation, GridSpec, run_grids
from .selection import MAX_LEVEL_INCREASE, GridSelector, is_expensive_grid

MAX_SINGLE_EVALUATION_COUNT = 4  # as a fit makes; more show a loop, which repays kernels of the exact sizes

# A fixed grid, for use inside compiled code.
TRACEABLE_SAMPLE_COUNT = 16  # parameter values whose grids a fixed grid must cover
TRACEABLE_TOLERANCE = 4 * STRICT.max_difference  # nats; the values that it must match come from loose grids

# Reporting states.
MAX_REPORT_LEVEL = 5  # beyond this, states get no more points than the likelihood
REPORT_ATTEMPT_COUNT = 3  # successive levels to try before using particles
MAX_NEGATIVE_MASS = 0.002  # on an average row; reports clip it to zero


class GridFilter(DeterministicFilter):
    """Selects grids and runs `quadrature` on them. An instance caches its last grid."""

    name = "grid"
    summary = f"differentiable, and checked against a second grid to within {STRICT.max_difference}"
    allows_fallback = True

    def __init__(self, bound_model: BoundModel, particle_count: int | None = None) -> None:
        super().__init__(bound_model, particle_count)
        self._selector = GridSelector(bound_model)
        self._report_grid: tuple[np.ndarray, GridEvaluation] | None = None
        self._evaluation_count = 0
        self._max_screened_loglik = -np.inf
        self._screening_lock = threading.Lock()

    @staticmethod
    def get_unsupported_reason(traced_model: TracedModel) -> str | None:
        structure = traced_model.structure
        grid_mask = get_grid_mask(traced_model)
        if grid_mask.sum() != 1:
            return "the state is not one coordinate plus at most a few discrete components"
        if len(grid_mask) > 1 and not structure.is_terminal[grid_mask].all():
            return "beside discrete components, the continuous one must be drawn last"
        if traced_model.layout.components[grid_mask.argmax()].is_discrete and not structure.outcome_count:
            return "the state's outcomes cannot be enumerated"
        if structure.is_diffuse.any() or structure.is_noise_free.any():
            return "the initial state is Diffuse, or the initial state or the transition has no noise"
        return None

    @property
    def is_expensive(self) -> bool:
        return is_expensive_grid(self.traced_model)

    def _evaluate(self, theta: np.ndarray, with_gradient: bool) -> np.ndarray:
        self._evaluation_count += 1
        is_in_loop = self._evaluation_count > MAX_SINGLE_EVALUATION_COUNT
        tolerance = STRICT._replace(loop_sizes=GRID_SIZES) if is_in_loop else STRICT
        if with_gradient:
            return objective.compute_value_and_gradient(self._selector, theta, tolerance)
        return self._selector.select_grid(theta, tolerance).cumulative_logliks[-1:]

    def estimate_loglik_with_error(self, theta: np.ndarray, seed: int) -> Estimate:
        """Check in float32, which a fit has already compiled, so only the value needs new code."""
        evaluation = self._selector.select_grid(theta)
        if isinstance(evaluation, MeshEvaluation):
            return Estimate(evaluation.cumulative_logliks.item(-1))
        spec = evaluation.spec
        options = spec.select_options(self.bound_model, spec.fine_size, STRICT)
        (result,) = run_grids(self.bound_model, spec.fine_size, options, theta[None], [spec.fine_limits])
        return Estimate(result.scores.cumsum().item(-1))

    def approximate_loglik(self, theta: np.ndarray, seed: int) -> float:
        """The highest result decides which starts of later searches are worth a mesh."""
        loglik = objective.approximate_loglik(self._selector, theta)
        with self._screening_lock:
            self._max_screened_loglik = np.fmax(self._max_screened_loglik, loglik)
        return loglik

    def build_objective(self, anchor_theta: np.ndarray | None = None) -> ObjectiveFunction:
        if anchor_theta is None:
            return objective.SearchObjective(self.bound_model, self._max_screened_loglik)
        return objective.build_anchored_objective(self.bound_model, anchor_theta)

    def build_traceable_loglik(self, thetas: np.ndarray, logliks: np.ndarray) -> TraceableLoglik:
        stride = -(-len(thetas) // TRACEABLE_SAMPLE_COUNT)
        specs = []
        for theta in thetas[::stride]:
            evaluation = self._selector.select_grid(theta)
            if isinstance(evaluation, MeshEvaluation):
                return self._selector.mesh_quadrature.build_shared_loglik(thetas[::stride])
            specs.append(evaluation.spec)
        all_limits = np.array([spec.fine_limits for spec in specs])
        limits = np.array([all_limits[:, 0].min(), all_limits[:, 1].max()])
        levels = [spec.level for spec in specs]
        for size in GRID_SIZES[min(levels) + 1 : max(levels) + 1 + MAX_LEVEL_INCREASE]:
            loglik = TraceableLoglik(quadrature.compute_loglik, (size, False), (limits,))
            values = [loglik.evaluate(self.bound_model, theta, with_gradient=False) for theta in thetas]
            if np.abs(values - logliks).max() < TRACEABLE_TOLERANCE:
                break
        return loglik

    def build_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        evaluator = GridEvaluator(self.bound_model, centre, check_every_row=False)
        return LoglikEvaluator(lambda thetas, seeds: evaluator.compute_cumulative_logliks(thetas)[:, -1])

    def build_cumulative_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        evaluator = GridEvaluator(self.bound_model, centre, check_every_row=True)
        return LoglikEvaluator(lambda thetas, seeds: evaluator.compute_cumulative_logliks(thetas))

    def run_filter(self, theta: np.ndarray, seed: int, subsets: ColumnSubsets) -> FilterOutput:
        evaluation = self._select_report_grid(theta)
        if isinstance(evaluation, MeshEvaluation):
            return self._selector.mesh_quadrature.run_filter(theta, evaluation, subsets)
        result = self._run_on_report_grid(theta, evaluation.spec, quadrature.run_filter, subsets)
        if result is None:
            return self._build_particle_filter().run_filter(theta, seed, subsets)
        points, predicted, filtered, scores = result
        return FilterOutput(_build_samples(points, predicted), _build_samples(points, filtered), scores)

    def run_smoother(self, theta: np.ndarray, seed: int) -> StateDistribution:
        evaluation = self._select_report_grid(theta)
        if isinstance(evaluation, MeshEvaluation):
            return self._selector.mesh_quadrature.run_smoother(theta, evaluation)
        result = self._run_on_report_grid(theta, evaluation.spec, quadrature.run_smoother)
        if result is None:
            return self._build_particle_filter().run_smoother(theta, seed)
        return _build_samples(*result)

    def _select_report_grid(self, theta: np.ndarray) -> GridEvaluation | MeshEvaluation:
        """The filter and the smoother share one selection, which costs more than either."""
        cached = self._report_grid
        if cached and np.array_equal(cached[0], theta):
            return cached[1]
        evaluation = self._selector.select_grid(theta)
        if isinstance(evaluation, GridEvaluation):  # a mesh's tables are too large to keep
            self._report_grid = (np.array(theta), evaluation)
        return evaluation

    def _run_on_report_grid(
        self, theta: np.ndarray, spec: GridSpec, function: Callable[..., Any], *options: Hashable
    ) -> Any:
        """Run `function` on a finer grid, as quantiles need. Return None if negative masses remain."""
        if self.is_expensive:
            first_level = spec.level + 2
        else:
            first_level = max(spec.level + 1, min(spec.level + 4, MAX_REPORT_LEVEL))
        for size in GRID_SIZES[min(first_level, len(GRID_SIZES) - 1) :][:REPORT_ATTEMPT_COUNT]:
            result = self.traced_model.get_kernel(function, size, *options)(
                theta, self.bound_model.inputs, spec.fine_limits
            )
            masses = np.asarray(result[1])
            mean_absolute_mass = (np.abs(masses).sum(axis=1) / masses.sum(axis=1)).mean()
            if not mean_absolute_mass > 1 + 2 * MAX_NEGATIVE_MASS:
                return result
        return None

    def _build_particle_filter(self) -> Filter:
        """A state with almost no noise can have a likelihood on the grid, but no density to report."""
        if RaoBlackwellFilter.get_unsupported_reason(self.traced_model):
            return BootstrapFilter(self.bound_model)
        return RaoBlackwellFilter(self.bound_model)


def _build_samples(points: Array, masses: Array) -> WeightedSamples:
    weights = np.maximum(np.asarray(masses), 0.0)
    weights /= weights.sum(axis=1, keepdims=True)
    return WeightedSamples(np.broadcast_to(np.asarray(points), (len(weights), *points.shape)), weights)
