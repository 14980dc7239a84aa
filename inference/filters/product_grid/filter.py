"""The point-mass filter for a state of two coordinates (Bucy and Senne 1971; Kitagawa 1987).

JAX only tabulates log-densities, and NumPy runs the recursion, so there is no gradient. Unlike a particle
filter it sees rare jumps and every mode of the path in its range. `refinement` selects and checks the grid.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from latentzoo._base.errors import InferenceError
from latentzoo.inference.filters.base import (
    ColumnSubsets,
    Estimate,
    Filter,
    FilterOutput,
    LoglikEvaluator,
    StateDistribution,
    WeightedSamples,
    build_subset_masks,
)
from latentzoo.inference.filters.grid.filter import GridFilter
from latentzoo.inference.model.binding import BoundModel
from latentzoo.inference.model.traced_model import TracedModel
from latentzoo.inference.runtime.compilation import use_cpu

from .dependencies import COORDINATES, Dependencies, prove_dependencies
from .geometry import Geometry, GridSpec, NonFiniteError
from .products import compute_log_sum, normalize_masses
from .recursion import ForwardPass, Recursion, get_stage
from .refinement import STRICT, GridSelector
from .reporting import POINT_COUNT, convert_to_points
from .tabulation import INITIAL_STAGE, Tabulator

# Larger tables are refused before anything is compiled. Many rows exhaust the budget even on a small grid,
# and many series confine the state to a small part of its range.
MAX_ROW_COUNT = 1000
MAX_VALUE_COUNT = 2000  # rows times observed columns
# Particle filters are efficient where all locations are linear, so only a small grid is worth its time there.
MAX_LINEAR_START_SECONDS = 0.2  # of the first pass, which is about a twentieth of the total
MAX_CACHED_BYTES = 32e6  # of masses, which live as long as the fit that holds the filter

_dependencies: WeakKeyDictionary[TracedModel, Dependencies] = WeakKeyDictionary()


class _Selection(NamedTuple):
    geometry: Geometry
    spec: GridSpec
    forward: ForwardPass  # without its masses if they exceed `MAX_CACHED_BYTES`


class ProductGridFilter(Filter):
    """Quadrature on the product of two axes. An instance caches the outcome of its last selection."""

    name = "product-grid"
    summary = f"deterministic, with each axis checked against a coarser one to within {STRICT.max_difference}"
    allows_fallback = True

    def __init__(self, bound_model: BoundModel, particle_count: int | None = None) -> None:
        super().__init__(bound_model, particle_count)
        self._cached: tuple[bytes, _Selection | InferenceError] | None = None

    @staticmethod
    def get_unsupported_reason(traced_model: TracedModel) -> str | None:
        structure = traced_model.structure
        if traced_model.layout.dimension != len(COORDINATES):
            return "the state does not have two coordinates"
        if structure.is_diffuse.any() or structure.is_noise_free.any():
            return "the initial state is Diffuse, or the initial state or the transition has no noise"
        return _get_dependencies(traced_model).unsupported_reason

    @classmethod
    def is_needed(cls, traced_model: TracedModel) -> bool:
        """A path with normal steps and one mode is found by the guided filter, at any scale and length."""
        structure = traced_model.structure
        if structure.has_single_mode and structure.is_gaussian.all():
            return False
        # Beside regimes, the grid resolves normal steps of any size, but may fail on heavy-tailed ones.
        return GridFilter.get_unsupported_reason(traced_model) is not None or not structure.is_gaussian.any()

    @property
    def is_expensive(self) -> bool:
        return True

    def estimate_loglik(self, theta: np.ndarray, seed: int) -> Estimate:
        try:
            return Estimate(float(self._select_grid(theta).forward.scores.sum()))
        except NonFiniteError:
            return Estimate(math.nan)

    def approximate_loglik(self, theta: np.ndarray, seed: int) -> float:
        return self._compute_cumulative_logliks(theta[None]).item(-1)

    def build_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        self._select_grid(centre)
        return LoglikEvaluator(lambda thetas, seeds: self._compute_cumulative_logliks(thetas)[:, -1])

    def build_cumulative_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        self._select_grid(centre)
        return LoglikEvaluator(lambda thetas, seeds: self._compute_cumulative_logliks(thetas))

    @np.errstate(all="ignore")
    def run_filter(self, theta: np.ndarray, seed: int, subsets: ColumnSubsets) -> FilterOutput:
        geometry, spec, _ = self._select_grid(theta)
        recursion, forward = self._restore_forward_pass(theta)
        scores = np.zeros((len(self.bound_model.host_inputs.observed), len(subsets)))
        masks = build_subset_masks(subsets, len(self.traced_model.layout.observed_columns))
        for index, mask in enumerate(masks):
            for row, log_likelihoods in enumerate(recursion.iterate_log_likelihoods(mask)):
                terms = np.fmax(forward.log_predicted[row] + log_likelihoods, -np.inf)
                scores[row, index] = compute_log_sum(terms).item()
        predicted = self._build_samples(
            geometry, spec, (normalize_masses(row)[0] for row in forward.log_predicted)
        )
        # The first row's axes follow the data, which may be far from the initial distribution.
        initial_axes = geometry.build_axes(spec._replace(cores=geometry.ranges))
        log_masses = Recursion(geometry.tabulator, initial_axes, spec.block_size).compute_initial_log_masses()
        predicted.points[0] = convert_to_points(
            normalize_masses(log_masses)[0], initial_axes[INITIAL_STAGE], geometry.supports[INITIAL_STAGE]
        )
        return FilterOutput(
            predicted, self._build_samples(geometry, spec, forward.iterate_filtered()), scores
        )

    @np.errstate(all="ignore")
    def run_smoother(self, theta: np.ndarray, seed: int) -> StateDistribution:
        geometry, spec, _ = self._select_grid(theta)
        recursion, forward = self._restore_forward_pass(theta)
        smoothed = recursion.iterate_smoothed(forward)
        return self._build_samples(geometry, spec, (masses for masses, _ in smoothed), is_reversed=True)

    def _select_grid(self, theta: np.ndarray) -> _Selection:
        key = np.asarray(theta, float).tobytes()
        cached = self._cached  # read once, since threads share the filter
        if cached is None or cached[0] != key:
            try:
                cached = (key, self._run_selection(theta))
            except InferenceError as error:
                cached = (key, error.with_traceback(None))  # the frames hold the passes' arrays
            self._cached = cached
        if isinstance(cached[1], InferenceError):
            raise cached[1]
        return cached[1]

    @np.errstate(all="ignore")
    def _run_selection(self, theta: np.ndarray) -> _Selection:
        row_count = len(self.bound_model.data)
        value_count = row_count * len(self.traced_model.layout.observed_columns)
        if row_count > MAX_ROW_COUNT or value_count > MAX_VALUE_COUNT:
            raise InferenceError(
                f"filter={self.name!r}: the data have {row_count} rows and {value_count} values, "
                f"expected at most {MAX_ROW_COUNT} and {MAX_VALUE_COUNT}"
            )
        geometry = Geometry(
            Tabulator(self.bound_model, _get_dependencies(self.traced_model), np.array(theta))
        )
        is_optional = geometry.tabulator.dependencies.has_linear_locations and self.is_needed(
            self.traced_model
        )
        result = GridSelector(geometry).select_grid(MAX_LINEAR_START_SECONDS if is_optional else math.inf)
        forward = result.forward
        if sum(masses.nbytes for masses in forward.log_predicted + forward.log_updates) > MAX_CACHED_BYTES:
            forward = forward._replace(log_predicted=[], log_updates=[])
        return _Selection(geometry, result.spec, forward)

    def _restore_forward_pass(self, theta: np.ndarray) -> tuple[Recursion, ForwardPass]:
        geometry, spec, forward = self._select_grid(theta)
        recursion = Recursion(geometry.tabulator, geometry.build_axes(spec), spec.block_size)
        return recursion, forward if forward.log_predicted else recursion.run_forward(keep_masses=True)

    def _compute_cumulative_logliks(self, thetas: np.ndarray) -> np.ndarray:
        """Shape (batch, padded rows), with NaN where no grid is accepted."""
        logliks = np.full((len(thetas), len(self.bound_model.host_inputs.observed)), np.nan)
        for index, theta in enumerate(thetas):
            with suppress(InferenceError):
                scores = self._select_grid(theta).forward.scores
                logliks[index] = np.pad(scores, (0, logliks.shape[1] - len(scores))).cumsum()
        return logliks

    def _build_samples(
        self, geometry: Geometry, spec: GridSpec, row_masses: Iterable[np.ndarray], is_reversed: bool = False
    ) -> WeightedSamples:
        axes = geometry.build_axes(spec)
        rows = range(geometry.tabulator.row_count)
        points = np.empty((len(self.bound_model.host_inputs.observed), POINT_COUNT, len(COORDINATES)))
        for row, masses in zip(reversed(rows) if is_reversed else rows, row_masses, strict=True):
            stage = get_stage(row)
            points[row] = convert_to_points(masses, axes[stage], geometry.supports[stage])
        points[len(rows) :] = points[len(rows) - 1]
        return WeightedSamples(points, np.broadcast_to(1 / POINT_COUNT, points.shape[:2]))


def _get_dependencies(traced_model: TracedModel) -> Dependencies:
    if traced_model not in _dependencies:
        with use_cpu():
            _dependencies[traced_model] = prove_dependencies(traced_model)
    return _dependencies[traced_model]
