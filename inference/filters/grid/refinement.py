"""Adaptive grid refinement, for a batch of parameter values.

Every log-likelihood is computed on a coarse grid and on a fine one, which is also wider. It is accepted
only if the two agree, little mass reaches the fine grid's ends, and `coverage` finds no path outside them.
Otherwise the range is moved or the resolution is raised. A "level" is an index into `GRID_SIZES`.

The coarse grid adds a floor to every transition probability, above any mass that can underflow. It
therefore disagrees with the fine grid if a path through such masses matters.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from latentzoo.inference.model.binding import BoundModel

from . import coverage, quadrature
from .kernel_options import KernelOptions, select_kernel_options
from .quadrature import GridDiagnostics

type Thetas = Sequence[np.ndarray] | np.ndarray  # (batch, parameters)

# Each size may be compiled separately, so there are few; each doubles the cost of the one before.
GRID_SIZES = (40, 56, 80, 112, 160, 224, 320, 448, 640, 896, 1280)
FINE_RANGE_FACTOR = 1.12  # fine range over coarse range, so that truncation also shows as disagreement
INITIAL_SPACING_SD = 1.35  # transition standard deviations; about the widest spacing that passes
MAX_REFINEMENT_COUNT = 40  # steps per call; ends a search whose range keeps moving

FLOAT32_FLOOR = 1e-34  # a product loses up to 1e-38 for each of a thousand points
FLOAT64_FLOOR = 1e-200  # leaves room for a row's masses to be propagated before they are normalized
MIN_LOG_NORMALIZER = np.log(1e-100)  # with a smaller one, masses above that floor underflow

RANGE_DIVISOR = 3  # an end with too much mass moves outwards by the range over this
SINH_RANGE_STEP = 1 / 3  # the same move on a sinh grid, where it is a factor of 1.4 in the state
NEGLIGIBLE_MASS = 1e-8  # filtered mass at which the state's range is taken to end
RANGE_MARGIN = 2  # grid points kept beyond that
MAX_SHRUNK_RANGE = 0.6  # fraction of the old range; a smaller range is refinement enough at the same level
SINH_EDGE_FACTOR = 10  # on `max_edge_mass`, because jumps always reach a sinh grid's ends
SINH_WIDENING_MASS = 1e-3  # edge mass at which a failed sinh grid is widened even if it is tolerated

MAX_SHORT_ROW_COUNT = 512  # up to this length, compiling takes longer than a mesh or a check of coverage

# For each longer table, the `GridSpec.max_outside_mass` of the last sinh grid that covered the state.
_sinh_outside_masses: WeakKeyDictionary[BoundModel, float] = WeakKeyDictionary()


class GridTolerance(NamedTuple):
    """When a grid is accepted, and how far refinement may go."""

    max_difference: float  # nats, between the two grids; the fine one's own error is far smaller
    max_edge_mass: float  # filtered mass on an end point, summed over rows
    max_level: int
    min_logliks: Any = -np.inf  # scalar or (rows,): cumulative log-likelihoods too low to be worth checking
    force_float64: bool = False
    # Nats, on the root sum of squares of the rows' differences, whose sum can vanish by chance.
    max_row_difference: float = np.inf
    loop_sizes: tuple[int, ...] = ()  # grid sizes that will be computed thousands of times


# For a reported log-likelihood.
STRICT = GridTolerance(0.005, 1e-5, len(GRID_SIZES) - 2, force_float64=True, max_row_difference=0.02)
# For selecting a grid whose checked value is not reported. It shares compiled code with `LOOSE`.
STRICT_FLOAT32 = STRICT._replace(force_float64=False)
# For optimizers and samplers. The fine grid is within about 0.02 nats, and one attempt usually passes.
LOOSE = GridTolerance(0.15, 0.01, 6, max_row_difference=0.15)


class GridSpec(NamedTuple):
    """The coarse grid's level and range, and what earlier checks found. The fine grid is one level higher."""

    level: int
    low: float
    high: float
    max_outside_mass: float | None = None  # the result of `coverage.find_uncovered_ends`; None before any
    is_widened: bool = False  # for a path outside it, so the range must not shrink to the filtered mass
    needs_float64: bool = False  # a path that matters underflows in float32

    def select_options(self, bound_model: BoundModel, size: int, tolerance: GridTolerance) -> KernelOptions:
        """Return the options of the kernel that computes this range with `size` points."""
        allow_float32 = not (tolerance.force_float64 or self.needs_float64)
        return select_kernel_options(bound_model, size, allow_float32, size in tolerance.loop_sizes)

    @property
    def fine_size(self) -> int:
        return GRID_SIZES[self.level + 1]

    @property
    def fine_limits(self) -> np.ndarray:
        return (self.low + self.high) / 2 + np.array([-0.5, 0.5]) * (self.high - self.low) * FINE_RANGE_FACTOR


class GridEvaluation(NamedTuple):
    """The result of checking one grid at one parameter value."""

    spec: GridSpec
    cumulative_logliks: np.ndarray  # (rows,), on the fine grid
    next_spec: GridSpec | None  # what to try next; None if `spec` was accepted
    has_underflow: bool = False  # a path that matters underflows in float64, so no other grid can help
    floored_loglik: float = -np.inf  # on the coarse grid

    @property
    def has_hidden_path(self) -> bool:
        """Whether a path that matters has almost no filtered mass, so that particles would miss it too."""
        return self.has_underflow or self.spec.is_widened

    @property
    def optimistic_loglik(self) -> float:
        """The higher of the two grids' values, which a failed check has left as the only estimates."""
        return float(np.fmax(self.cumulative_logliks[-1], self.floored_loglik))


class StateRange(NamedTuple):
    """A first estimate of where the state lies."""

    limits: tuple[float, float]  # in the grid's coordinate
    transition_sd: float
    mesh_limits: tuple[float, float]  # in the coordinate of `build_support_transform`
    has_shared_support: bool  # if not, the density has a bound that an evenly spaced grid cannot follow


def is_sinh_grid(bound_model: BoundModel) -> bool:
    """Return whether the spacing grows away from the initial mean, as it does beside discrete components."""
    return bound_model.traced_model.layout.dimension > 1


def estimate_range(bound_model: BoundModel, theta: np.ndarray) -> StateRange:
    """Simulate the first two rows. A range that is empty or not finite is replaced by (0, 1)."""
    if bound_model.traced_model.structure.outcome_count:
        return StateRange((0.0, 1.0), 1.0, (0.0, 1.0), True)
    kernel = bound_model.traced_model.get_kernel(quadrature.estimate_state_range, skip_optimization=True)
    low, high, transition_sd, mesh_low, mesh_high, has_shared_support = np.asarray(
        kernel(theta, bound_model.inputs)
    ).tolist()
    if not 0 < high - low < np.inf:
        return StateRange((0.0, 1.0), 1.0, (0.0, 1.0), bool(has_shared_support))
    return StateRange((low, high), transition_sd, (mesh_low, mesh_high), bool(has_shared_support))


def guess_grid(bound_model: BoundModel, state_range: StateRange, max_level: int) -> GridSpec:
    """Return an unchecked first grid of at most `max_level`."""
    low, high = state_range.limits
    if is_sinh_grid(bound_model):  # a simulated step may or may not be a jump, so its size is uninformative
        return GridSpec(max_level, low, high)
    size = (high - low) / max(INITIAL_SPACING_SD * state_range.transition_sd, 1e-300)
    return GridSpec(min(int(np.searchsorted(GRID_SIZES, size)), max_level), low, high)


def run_grids(
    bound_model: BoundModel,
    size: int,
    options: KernelOptions,
    thetas: np.ndarray,
    limits: list[Any],
    use_floor: bool = False,
    min_logliks: Any = -np.inf,
) -> list[GridDiagnostics]:
    """Run the forward pass for a batch.

    Args:
        bound_model: The model and the data.
        size: Points per grid.
        options: Of the kernel, whose capacity is at least `size`.
        thetas: Shape (batch, parameters).
        limits: Each grid's (low, high).
        use_floor: Overestimate the masses that would underflow.
        min_logliks: As in `GridTolerance`.

    Returns:
        One result per item of the batch.
    """
    row_count = len(bound_model.host_inputs.is_valid_step)
    floor = np.float64(use_floor * (FLOAT32_FLOOR if options.use_float32 else FLOAT64_FLOOR))
    shared_arguments = (np.int64(size), floor, np.full(row_count, min_logliks))
    calls = [(theta, np.array(item), *shared_arguments) for theta, item in zip(thetas, limits, strict=True)]
    results = bound_model.run_calls(quadrature.compute_diagnostics, tuple(options), calls, 4 * size)
    return [GridDiagnostics.unpack_array(np.asarray(flat), row_count, size) for flat in results]


def evaluate_grids(
    bound_model: BoundModel, thetas: Thetas, specs: Sequence[GridSpec], tolerance: GridTolerance
) -> list[GridEvaluation]:
    """Check each of `specs` once against `tolerance`, at the corresponding item of `thetas`."""
    groups: dict[tuple[int, bool], list[int]] = {}
    for index, spec in enumerate(specs):
        groups.setdefault((spec.level, spec.needs_float64), []).append(index)
    evaluations = {}
    for indices in groups.values():
        group_thetas = np.asarray(thetas)[indices]
        group_specs = [specs[index] for index in indices]
        size = group_specs[0].fine_size
        options = group_specs[0].select_options(bound_model, size, tolerance)
        limits = [spec.fine_limits for spec in group_specs]
        fine_results = run_grids(
            bound_model, size, options, group_thetas, limits, False, tolerance.min_logliks
        )
        coarse_results = _run_coarse_grids(bound_model, group_thetas, group_specs, tolerance, use_floor=True)
        for index, fine, coarse in zip(indices, fine_results, coarse_results, strict=True):
            evaluation = _check_grid(bound_model, thetas[index], specs[index], tolerance, fine, coarse)
            evaluations[index] = evaluation._replace(floored_loglik=coarse.scores.sum())
    return [evaluations[index] for index in range(len(specs))]


def refine_grids(
    bound_model: BoundModel, thetas: Thetas, specs: Sequence[GridSpec], tolerance: GridTolerance
) -> list[GridEvaluation]:
    """Refine each of `specs` and return its last evaluation, which has a `next_spec` only if it failed."""
    evaluations = evaluate_grids(bound_model, thetas, specs, tolerance)
    for _ in range(MAX_REFINEMENT_COUNT):
        pending = {
            index: evaluation.next_spec
            for index, evaluation in enumerate(evaluations)
            if evaluation.next_spec
            and evaluation.next_spec.level <= tolerance.max_level
            and not evaluation.has_underflow
        }
        if not pending:
            break
        results = evaluate_grids(
            bound_model, [thetas[index] for index in pending], list(pending.values()), tolerance
        )
        for index, evaluation in zip(pending, results, strict=True):
            evaluations[index] = evaluation
    return evaluations


def _run_coarse_grids(
    bound_model: BoundModel,
    thetas: np.ndarray,
    specs: list[GridSpec],
    tolerance: GridTolerance,
    use_floor: bool,
) -> list[GridDiagnostics]:
    """`specs` share their level and precision."""
    size = GRID_SIZES[specs[0].level]
    limits = [(spec.low, spec.high) for spec in specs]
    options = specs[0].select_options(bound_model, size, tolerance)
    return run_grids(bound_model, size, options, thetas, limits, use_floor, tolerance.min_logliks)


def _have_same_scores(first: GridDiagnostics, second: GridDiagnostics, tolerance: GridTolerance) -> bool:
    row_count = max(first.checked_row_count, second.checked_row_count)
    with np.errstate(invalid="ignore", over="ignore"):
        differences = first.scores[:row_count] - second.scores[:row_count]
        row_difference = np.sqrt(differences @ differences)
        return bool(
            abs(differences.sum()) <= tolerance.max_difference
            and row_difference <= tolerance.max_row_difference
        )


def _check_grid(
    bound_model: BoundModel,
    theta: np.ndarray,
    spec: GridSpec,
    tolerance: GridTolerance,
    fine: GridDiagnostics,
    coarse: GridDiagnostics,
) -> GridEvaluation:
    logliks = fine.scores.cumsum()
    if np.isnan(logliks[-1]):
        # The parameters are invalid, unless the model only overflows at the states that widening added.
        return GridEvaluation(
            spec, logliks, spec._replace(level=len(GRID_SIZES)) if spec.is_widened else None
        )
    # A Gaussian jump to an outlier and back moves two rows' scores in opposite directions, without a kink.
    if is_sinh_grid(bound_model) and bound_model.traced_model.structure.is_gaussian.any():
        tolerance = tolerance._replace(max_row_difference=np.inf)
    has_underflow = fine.log_normalizers.min(initial=0.0) < MIN_LOG_NORMALIZER
    is_consistent = _have_same_scores(fine, coarse, tolerance)
    if bound_model.traced_model.structure.outcome_count:  # exact, except for underflow
        is_exact = is_consistent and not has_underflow
        return GridEvaluation(spec, logliks, None if is_exact else spec, not is_exact)

    masses = np.abs(fine.masses)
    max_edge_mass = tolerance.max_edge_mass * (SINH_EDGE_FACTOR if is_sinh_grid(bound_model) else 1)
    is_contained = max(masses[0], masses[-1]) <= max_edge_mass
    is_gaussian = bound_model.traced_model.structure.is_gaussian.any()
    is_strict = tolerance.max_difference <= STRICT.max_difference
    if is_contained and is_consistent and is_strict and not is_gaussian:
        # At a kink the error oscillates with the points' positions, so two grids can agree by chance.
        size = GRID_SIZES[min(spec.level + 2, len(GRID_SIZES) - 1)]
        options = spec.select_options(bound_model, size, tolerance)
        (third,) = run_grids(bound_model, size, options, theta[None], [spec.fine_limits])
        is_consistent = _have_same_scores(fine, third, tolerance)
    if is_contained and is_consistent:
        if has_underflow:
            return GridEvaluation(spec, logliks, spec, has_underflow=True)
        return _check_coverage(bound_model, theta, GridEvaluation(spec, logliks, None), tolerance, fine)
    # Too sparse a grid can lose all its mass, so that suggests underflow only once no finer grid is left.
    may_underflow = np.isfinite(logliks[-1]) or spec.level >= tolerance.max_level
    if is_contained and may_underflow and coarse.scores.sum() > logliks[-1] + tolerance.max_difference:
        (unfloored,) = _run_coarse_grids(bound_model, theta[None], [spec], tolerance, use_floor=False)
        if coarse.scores.sum() > unfloored.scores.sum() + tolerance.max_difference:
            if spec.select_options(bound_model, GRID_SIZES[spec.level], tolerance).use_float32:
                return GridEvaluation(spec, logliks, spec._replace(needs_float64=True))
            if _have_same_scores(fine, unfloored, tolerance):  # so it is not sparse points that lose the mass
                return GridEvaluation(spec, logliks, spec, has_underflow=True)
    revise = _revise_sinh_grid if is_sinh_grid(bound_model) else _revise_uniform_grid
    return GridEvaluation(spec, logliks, revise(spec, masses, max_edge_mass, bool(np.isfinite(logliks[-1]))))


def _check_coverage(
    bound_model: BoundModel,
    theta: np.ndarray,
    evaluation: GridEvaluation,
    tolerance: GridTolerance,
    fine: GridDiagnostics,
) -> GridEvaluation:
    spec = evaluation.spec
    max_outside_mass = max(spec.max_outside_mass or 0.0, _sinh_outside_masses.get(bound_model, 0.0))
    if not fine.checked_row_count:
        return evaluation
    outside_mass = coverage.estimate_outside_mass(bound_model, fine)
    if outside_mass < max_outside_mass:
        return evaluation
    scores = fine.scores[: fine.checked_row_count]
    is_uncovered, max_outside_mass = coverage.find_uncovered_ends(
        bound_model, theta, spec.fine_limits, scores, np.abs(fine.masses), outside_mass
    )
    if is_uncovered.any():
        wider_spec = _widen_grid(bound_model, spec, is_uncovered)
        # The estimate is far too high where jumps can follow single outliers, and it may be for one mode
        # that even optimism leaves below the grid's mass. A wider grid then decides.
        is_doubtful = is_sinh_grid(bound_model) or outside_mass < min(max_outside_mass, 1.0)
        if spec.is_widened or not is_doubtful or wider_spec.level > tolerance.max_level:
            return evaluation._replace(next_spec=wider_spec)
        (wider,) = refine_grids(bound_model, [theta], [wider_spec], tolerance)
        difference = abs(wider.cumulative_logliks[-1] - evaluation.cumulative_logliks[-1])
        if wider.next_spec or not difference <= tolerance.max_difference:
            return wider
    if is_sinh_grid(bound_model) and not spec.is_widened and len(bound_model.data) > MAX_SHORT_ROW_COUNT:
        _sinh_outside_masses[bound_model] = max_outside_mass
    return evaluation._replace(spec=spec._replace(max_outside_mass=max_outside_mass))


def _widen_grid(bound_model: BoundModel, spec: GridSpec, should_extend: np.ndarray) -> GridSpec:
    """Move the ends in the mask of shape (2,) outwards, and add levels so that the spacing is no wider."""
    step = (spec.high - spec.low) * (2**0.5 - 1)
    level = spec.level + int(should_extend.sum())
    if is_sinh_grid(bound_model):
        step /= 2
        level = spec.level + 1
    low, high = (spec.low, spec.high) + step * should_extend * [-1, 1]
    return GridSpec(level, low, high, None, True, spec.needs_float64)


def _revise_uniform_grid(
    spec: GridSpec, masses: np.ndarray, max_edge_mass: float, is_finite: bool
) -> GridSpec:
    width = spec.high - spec.low
    extend_low, extend_high = masses[[0, -1]] > max_edge_mass
    if extend_low or extend_high:
        step = width / RANGE_DIVISOR
        return spec._replace(low=spec.low - extend_low * step, high=spec.high + extend_high * step)
    occupied = np.flatnonzero(masses > NEGLIGIBLE_MASS)
    if not is_finite or not len(
        occupied
    ):  # there is no evidence of where the mass is: refine, and widen slightly
        return spec._replace(level=spec.level + 1, low=spec.low - width / 16, high=spec.high + width / 16)
    if spec.is_widened:
        return spec._replace(level=spec.level + 1)
    positions = np.linspace(spec.fine_limits[0], spec.fine_limits[1], len(masses))
    low = positions[max(occupied[0] - RANGE_MARGIN, 0)]
    high = positions[min(occupied[-1] + RANGE_MARGIN, len(masses) - 1)]
    level = spec.level + 1 if high - low > MAX_SHRUNK_RANGE * width else spec.level
    return GridSpec(level, low, high, needs_float64=spec.needs_float64)


def _revise_sinh_grid(spec: GridSpec, masses: np.ndarray, max_edge_mass: float, is_finite: bool) -> GridSpec:
    # Such a grid covers almost any range, so only too wide a spacing can lose all the mass.
    extend_low, extend_high = (masses[[0, -1]] > min(max_edge_mass, SINH_WIDENING_MASS)) & is_finite
    level = spec.level if extend_low or extend_high else spec.level + 1
    return spec._replace(
        level=level,
        low=spec.low - extend_low * SINH_RANGE_STEP,
        high=spec.high + extend_high * SINH_RANGE_STEP,
    )
