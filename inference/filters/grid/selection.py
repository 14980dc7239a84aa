"""Selects an evenly spaced grid for one parameter value, or else a mesh, starting from the last selection."""

from collections.abc import Callable

import numpy as np

from latentzoo._base.errors import InferenceError
from latentzoo.inference.model.binding import BoundModel
from latentzoo.inference.model.traced_model import TracedModel

from .discretization import has_constant_kernel
from .mesh import Mesh
from .mesh_refinement import MeshEvaluation, MeshQuadrature
from .refinement import (
    GRID_SIZES,
    MAX_SHORT_ROW_COUNT,
    STRICT,
    STRICT_FLOAT32,
    GridEvaluation,
    GridSpec,
    GridTolerance,
    estimate_range,
    evaluate_grids,
    guess_grid,
    is_sinh_grid,
    refine_grids,
)

# Reuse of the last grid.
LARGE_LEVEL = 3  # from this level, a smaller grid would save enough time to be worth trying
RESET_INTERVAL = 12  # calls after which a large grid is selected again from scratch
MAX_LEVEL_INCREASE = 3  # over a neighbour's level: a point far from the mode is not worth a far costlier grid

# The choice between a grid and a mesh.
MAX_EXPENSIVE_LEVEL = 5  # with a time-varying transition, a larger grid costs more than a mesh
MAX_KINKED_LEVEL = 6  # a kink or a heavy tail that needs more converges slowly on any evenly spaced grid


def is_expensive_grid(traced_model: TracedModel) -> bool:
    """Return whether a time-varying transition costs a density for each pair of points on every row."""
    return not has_constant_kernel(traced_model) and not traced_model.structure.outcome_count


class GridSelector:
    """Caches the last grid or mesh that passed its checks. A shallow copy is independent of its original.

    Attributes:
        mesh_quadrature: Runs the meshes.
    """

    def __init__(self, bound_model: BoundModel) -> None:
        self.bound_model = bound_model
        self.mesh_quadrature = MeshQuadrature(bound_model)
        self._is_expensive = is_expensive_grid(bound_model.traced_model)
        self._is_short = len(bound_model.data) <= MAX_SHORT_ROW_COUNT
        self._cached_spec: GridSpec | None = None
        self._cached_mesh: Mesh | None = None
        self._call_count = 0
        self._was_outlier = False
        self._has_grid_passed = False

    def select_grid(
        self,
        theta: np.ndarray,
        tolerance: GridTolerance = STRICT_FLOAT32,
        is_competitive: Callable[[float], bool] | None = None,
    ) -> GridEvaluation | MeshEvaluation:
        """Find a grid that passes its checks, starting from the cached one, or else a mesh.

        Args:
            theta: Parameters, shape (parameters,).
            tolerance: The checks.
            is_competitive: Given if `theta` is a search's trial point, which may be rejected rather than cost
                far more. It maps an optimistic log-likelihood to whether the point is worth a mesh.

        Returns:
            The accepted grid's or mesh's evaluation.

        Raises:
            InferenceError: Neither passes.
        """
        self._call_count += 1
        is_strict = tolerance.max_difference <= STRICT.max_difference
        should_reset = self._call_count % RESET_INTERVAL == 0
        # A sampler returns at once from a remote point, and a mesh takes a thousand times as long as a grid.
        prefers_grid = self._has_grid_passed and is_strict and not is_competitive
        if self._cached_mesh is not None and not should_reset and not prefers_grid:
            try:
                return self._select_mesh(theta, self._cached_mesh, is_strict)
            except InferenceError:
                self._cached_mesh = None  # a mesh only grows, so a new one may be smaller

        cached = self._cached_spec
        is_single_use = is_strict and self._call_count <= RESET_INTERVAL  # a larger grid must be compiled
        usual_level = max_level = self.limit_level(tolerance.max_level, is_single_use)
        if is_competitive and cached:
            max_level = min(max_level, cached.level + MAX_LEVEL_INCREASE)
        tolerance = tolerance._replace(max_level=max_level)
        evaluation = None
        if cached and (cached.level < LARGE_LEVEL or not should_reset):
            spec = cached._replace(max_outside_mass=None) if is_strict or should_reset else cached
            (evaluation,) = evaluate_grids(self.bound_model, [theta], [spec], tolerance)
        # The model can overflow on a remote point's grid although `theta` is valid.
        if evaluation is None or evaluation.next_spec or np.isnan(evaluation.cumulative_logliks[-1]):
            state_range = estimate_range(self.bound_model, theta)
            if not state_range.has_shared_support:
                return self._select_mesh(theta, None, is_strict)
            spec = guess_grid(self.bound_model, state_range, max_level=3 if self._is_expensive else 2)
            (evaluation,) = refine_grids(self.bound_model, [theta], [spec], tolerance)
        if not evaluation.next_spec:
            if not np.isnan(evaluation.cumulative_logliks[-1]):
                self._cache_spec(evaluation.spec)
            return evaluation

        use_mesh = self.should_try_mesh(evaluation)
        if is_competitive:
            # Without a hidden path, a shorter step reaches a point that a grid within the limit resolves.
            use_mesh = self._is_mesh_affordable and (evaluation.has_hidden_path or max_level == usual_level)
            use_mesh = use_mesh and is_competitive(evaluation.optimistic_loglik)
        if use_mesh:
            return self._select_mesh(theta, None, is_strict)
        raise InferenceError(
            f"filter='grid': no grid of up to {GRID_SIZES[max_level + 1]} points resolves the "
            f"state to within {tolerance.max_difference} in log-likelihood at these parameters"
        )

    def limit_level(self, max_level: int, is_single_use: bool = False) -> int:
        """Exclude the levels at which a mesh is faster."""
        if self._is_expensive:
            return min(max_level, MAX_EXPENSIVE_LEVEL)
        is_gaussian = self.bound_model.traced_model.structure.is_gaussian.any()
        if not is_gaussian or (is_single_use and self._is_short and not is_sinh_grid(self.bound_model)):
            return min(max_level, MAX_KINKED_LEVEL)
        return max_level

    def should_try_mesh(self, failure: GridEvaluation) -> bool:
        """Return whether a mesh, and not the next filter, takes over from a failed grid."""
        traced_model = self.bound_model.traced_model
        if (
            self._is_short
            and traced_model.layout.dimension == 2
            and not traced_model.structure.is_gaussian.any()
        ):
            return False  # the product grid also finds hidden paths, and tabulates its steps only once
        return self._is_mesh_affordable or failure.has_hidden_path

    @property
    def _is_mesh_affordable(self) -> bool:
        """On long data, particles resolve jumps between narrow steps far sooner."""
        return self._is_short or not is_sinh_grid(self.bound_model)

    def _cache_spec(self, spec: GridSpec) -> None:
        """A far larger grid must be needed twice in a row, or one outlier would slow the calls after it."""
        is_far_larger = self._cached_spec is not None and spec.level > self._cached_spec.level + 1
        self._was_outlier = is_far_larger and not self._was_outlier
        if not self._was_outlier:
            self._cached_spec = spec
        self._cached_mesh = None
        self._has_grid_passed = True

    def _select_mesh(self, theta: np.ndarray, mesh: Mesh | None, is_strict: bool) -> MeshEvaluation:
        evaluation = self.mesh_quadrature.select_mesh(theta, mesh, is_strict)
        self._was_outlier = self._cached_spec is not None and not self._was_outlier  # as in `_cache_spec`
        if not self._was_outlier:
            self._cached_mesh = evaluation.mesh
            self._cached_spec = None
        return evaluation
