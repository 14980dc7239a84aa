"""Log-likelihoods for a sampler: batches of parameter values near a centre, whose grid they start from."""

import numpy as np

from latentzoo.inference.model.binding import BoundModel

from .mesh_refinement import MeshEvaluation
from .refinement import (
    GRID_SIZES,
    LOOSE,
    STRICT,
    GridSpec,
    estimate_range,
    guess_grid,
    is_sinh_grid,
    refine_grids,
)
from .selection import MAX_LEVEL_INCREASE, GridSelector

CENTRE_TOLERANCE = LOOSE._replace(
    max_edge_mass=1e-4, max_level=STRICT.max_level
)  # wide enough for neighbours
SAMPLING_LEVEL_LIMIT = 5  # always allowed, even if the centre needs far fewer points
NEGLIGIBLE_LOGLIK_DROP = 50.0  # nats below the centre's log-likelihood, where the posterior has no weight


class GridEvaluator:
    """It keeps no state between calls, so threads can share it.

    A negligible likelihood is not refined, but is recomputed once on a different grid, in case the first
    one missed the state.

    Args:
        bound_model: The model and the data.
        centre: Parameters, shape (parameters,).
        check_every_row: Whether the log-likelihood up to each row is used, and not only the total.

    Raises:
        InferenceError: No grid or mesh passes at `centre`.
    """

    def __init__(self, bound_model: BoundModel, centre: np.ndarray, check_every_row: bool) -> None:
        self._bound_model = bound_model
        self._selector = GridSelector(bound_model)
        self._centre = self._selector.select_grid(centre, CENTRE_TOLERANCE)
        min_logliks = self._centre.cumulative_logliks - NEGLIGIBLE_LOGLIK_DROP
        if not check_every_row:
            min_logliks[:-1] = np.inf
        level = 0 if isinstance(self._centre, MeshEvaluation) else self._centre.spec.level
        max_level = self._selector.limit_level(
            min(max(SAMPLING_LEVEL_LIMIT, level + MAX_LEVEL_INCREASE), STRICT.max_level)
        )
        self._tolerance = LOOSE._replace(
            max_level=max_level, min_logliks=min_logliks, loop_sizes=GRID_SIZES[level : level + 2]
        )

    def compute_cumulative_logliks(self, thetas: np.ndarray) -> np.ndarray:
        """Map shape (batch, parameters) to (batch, rows), with NaN where refinement fails."""
        bound_model = self._bound_model
        if isinstance(self._centre, MeshEvaluation):
            compute_logliks = self._selector.mesh_quadrature.compute_cumulative_logliks
            return np.array([compute_logliks(theta, self._centre.mesh) for theta in thetas])
        spec = self._centre.spec
        logliks = self._refine_logliks(thetas, [spec] * len(thetas))
        if is_sinh_grid(bound_model):  # it covers any range, but can lose all the mass if it is too coarse
            needs_retry = logliks[:, -1] == -np.inf
        else:
            needs_retry = logliks[:, -1] < self._tolerance.min_logliks[-1]
        if needs_retry.any() and not bound_model.traced_model.structure.outcome_count:
            specs = [self._guess_retry_grid(theta, spec) for theta in thetas[needs_retry]]
            retried = self._refine_logliks(thetas[needs_retry], specs)
            logliks[needs_retry] = np.maximum(logliks[needs_retry], retried)
        return logliks

    def _guess_retry_grid(self, theta: np.ndarray, spec: GridSpec) -> GridSpec:
        if is_sinh_grid(self._bound_model):
            return spec._replace(level=min(spec.level + 2, self._tolerance.max_level))
        return guess_grid(self._bound_model, estimate_range(self._bound_model, theta), spec.level + 1)

    def _refine_logliks(self, thetas: np.ndarray, specs: list[GridSpec]) -> np.ndarray:
        evaluations = refine_grids(self._bound_model, thetas, specs, self._tolerance)
        logliks = np.array([evaluation.cumulative_logliks for evaluation in evaluations])
        for index, evaluation in enumerate(evaluations):
            if evaluation.next_spec and self._selector.should_try_mesh(evaluation):
                logliks[index] = self._selector.mesh_quadrature.compute_cumulative_logliks(
                    thetas[index], None
                )
            elif evaluation.next_spec:
                logliks[index] = np.nan
        return logliks
