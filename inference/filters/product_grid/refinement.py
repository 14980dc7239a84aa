"""Selects a grid whose range and spacing have been checked, within a budget.

1. The first grid covers the initial distribution. If that is too wide to resolve, coarse passes zoom in.
2. The core grows until it holds the filtered and smoothed mass and every peak of the observations that a
   path could profit from. It is resolved well enough to rank the modes of the path.
3. The core shrinks to the modes that have mass, and each axis is refined until a coarser one agrees.
"""

import math
from typing import NamedTuple

import numpy as np

from latentzoo._base.errors import InferenceError

from .cost import estimate_cost
from .dependencies import COORDINATES
from .geometry import STAGES, Axes, Geometry, GridSpec, NonFiniteError
from .peaks import Peaks, PeakSearch
from .products import BLOCK_SIZES, MANTISSA_RANGE
from .recursion import ForwardPass, Recursion, get_stage
from .tabulation import INITIAL_STAGE, TRANSITION_STAGE


class Tolerance(NamedTuple):
    """The checks of one axis."""

    max_difference: float  # nats from a coarser axis, on up to `TOLERANCE_ROW_COUNT` rows
    cheap_max_difference: float  # applies where a pass takes under `MAX_CHEAP_SECONDS`
    max_defect: float  # see `ForwardPass.defects`


ROUGH = Tolerance(3.0, 3.0, 0.1)
# At a kink the error is quadratic in the spacing, so the finer axis has 0.8 of the difference, and two
# coarse axes can agree by chance. Elsewhere it has far less.
STRICT = Tolerance(0.02, 0.004, 0.02)
MAX_CHEAP_SECONDS = 0.1
TOLERANCE_ROW_COUNT = 200  # beyond this, `max_difference` grows with the square root of the rows
REFINEMENT_FACTOR = 1.5
STEP_SPACING = 1.2  # the first spacing, in scales of a step
PEAK_SPACING = 2.0  # the largest spacing, in widths of a peak; the rule then errs by 1.5% on its row

# The range.
MAX_FILTERED_TAIL_MASS = 3e-3  # beyond each end of the core, on any row
MAX_SMOOTHED_TAIL_MASS = 3e-4
ROUGH_MASS_FACTOR = math.exp(-2 * ROUGH.max_difference)  # the most by which a rough grid understates a mode
CORE_MARGIN = 0.08  # core widths, added where a core is moved
MAX_GROWTH = 2.0  # core widths at a time, since the coarse nodes of a tail locate mass poorly
MAX_START_DISTANCE = 1.5  # initial ranges; a core that reached further would not resolve a narrow start
MIN_ZOOM_SECONDS = 0.15  # a quicker pass resolves the whole initial distribution
ZOOM_INTERVAL_COUNT = 24
MIN_ZOOM_FACTOR = 1.5  # zooming ends when no core shrinks by this much

# Underflow and invalid arguments.
MAX_ROUNDING_ERROR = 1e-4  # nats on any row
SAFE_GAIN = MANTISSA_RANGE - 30  # nats; lost terms cannot matter if no path gains more
MAX_INVALID_MASS = 1e-6  # heavy tails reach states where the model's arithmetic overflows

# The budget.
MAX_SECONDS = 15.0  # predicted CPU time of all passes
MAX_MEMORY_BYTES = 500e6
CHECKED_PASS_COUNT = 3.0  # passes that the acceptance of a grid takes, so a grid beyond them is not begun


class GridResult(NamedTuple):
    """A pass in both directions.

    Attributes:
        spec, axes: The grid.
        forward: The forward pass, with its masses.
        filtered, smoothed: The marginal masses, by row and then by coordinate.
        modes: The smoothed mode, shape (rows, 2).
        has_underflow: Whether a path that matters may have been lost in a product.
    """

    spec: GridSpec
    axes: Axes
    forward: ForwardPass
    filtered: list[list[np.ndarray]]
    smoothed: list[list[np.ndarray]]
    modes: np.ndarray
    has_underflow: bool


class GridSelector:
    """Runs the passes that select a grid. NumPy's floating-point warnings must be off.

    Args:
        geometry: The model at given parameters.

    Attributes:
        spent_seconds: The predicted CPU time of the passes so far.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        self._row_count = geometry.tabulator.row_count
        self._forward_passes: dict[tuple[object, ...], ForwardPass] = {}
        self._latest_pass: dict[tuple[object, ...], tuple[Recursion, ForwardPass]] = {}  # at most one
        self.spent_seconds = 0.0

    def select_grid(self, max_start_seconds: float = math.inf) -> GridResult:
        """Return the pass on a grid that meets `STRICT`.

        Args:
            max_start_seconds: The limit of one pass that resolves the whole initial distribution.

        Raises:
            NonFiniteError: The likelihood is zero or NaN, or an argument is invalid where there is mass.
            InferenceError: The grid would exceed that limit, `MAX_SECONDS` or `MAX_MEMORY_BYTES`.
        """
        result = self._converge(self._build_first_spec(max_start_seconds), ROUGH, is_search=True)
        if self._list_inaccurate_coordinates(result.spec, STRICT, self._geometry.continuous_coordinates):
            cores = self._find_mass_limits(result)
            wide_cores = self._find_mass_limits(result, ROUGH_MASS_FACTOR)
            cores = _unite(cores, wide_cores.clip(result.spec.cores[..., :1], result.spec.cores[..., 1:]))
            spec = result.spec.resize(self._add_margins(cores), result.spec.spacings)
            del result
            result = self._converge(spec, STRICT, is_search=False)
        if result.forward.invalid_mass > MAX_INVALID_MASS:
            raise NonFiniteError
        return result

    def _build_first_spec(self, max_seconds: float) -> GridSpec:
        geometry = self._geometry
        cores = geometry.ranges.copy()
        for k in geometry.continuous_coordinates:
            initial_range = geometry.convert_positions(cores[INITIAL_STAGE, k], k, TRANSITION_STAGE)
            cores[TRANSITION_STAGE, k] = _enclose(cores[TRANSITION_STAGE, k], initial_range)
        spacings = STEP_SPACING * geometry.scales[TRANSITION_STAGE]
        spec = GridSpec(cores, ()).resize(cores, spacings)
        if (seconds := estimate_cost(geometry, spec).seconds) > max_seconds:
            raise InferenceError(
                f"filter='product-grid': the first pass would take about {seconds:.2g} s, "
                f"expected at most {max_seconds} s for this kind of model"
            )
        while estimate_cost(geometry, spec).seconds > MIN_ZOOM_SECONDS:
            counts = tuple(min(count, ZOOM_INTERVAL_COUNT) for count in spec.interval_counts)
            if counts == spec.interval_counts:
                break
            result = self._run_both_directions(spec._replace(interval_counts=counts))
            cores = self._add_margins(self._find_mass_limits(result, ROUGH_MASS_FACTOR))
            cores = cores.clip(spec.cores[..., :1], spec.cores[..., 1:])
            zoom_factors = np.ptp(spec.cores, axis=2) / np.ptp(cores, axis=2)
            if not MIN_ZOOM_FACTOR < zoom_factors.max() < np.inf:
                break
            spec = spec.resize(cores, spacings)
        return spec

    def _converge(self, spec: GridSpec, tolerance: Tolerance, is_search: bool) -> GridResult:
        """Extend the range, shrink the blocks and refine the spacing, until none of them is needed."""
        refined_spec = None if is_search else self._refine_spacing(spec, tolerance)
        spec = refined_spec or spec
        while True:
            self._require_budget(spec, 1 if spec is refined_spec else CHECKED_PASS_COUNT)
            result = self._run_both_directions(spec)
            # The range comes first, because mass on a tail's coarse nodes underflows in any block.
            spec = self._extend_range(result, is_search)
            if spec is result.spec and result.has_underflow:
                spec = _shrink_blocks(spec)
            elif spec is result.spec and spec is not refined_spec:
                spec = refined_spec = self._refine_spacing(spec, tolerance)
            if spec is result.spec:
                return result
            del result  # frees its masses before the next pass allocates more

    def _extend_range(self, result: GridResult, search_peaks: bool) -> GridSpec:
        """The grid that covers the mass and resolves the peaks: `result.spec` itself if that does."""
        geometry = self._geometry
        spec = result.spec
        widths = np.ptp(spec.cores, axis=2, keepdims=True)
        limits = self._find_mass_limits(result, node_margin=0)
        limits = limits.clip(
            spec.cores[..., :1] - MAX_GROWTH * widths, spec.cores[..., 1:] + MAX_GROWTH * widths
        )
        spacings = spec.spacings
        for k in geometry.continuous_coordinates if search_peaks else ():
            peaks = PeakSearch(geometry, k, spec.cores[TRANSITION_STAGE, k], result.modes).find_peaks()
            limits[TRANSITION_STAGE, k] = _enclose(limits[TRANSITION_STAGE, k], peaks.positions)
            starts = self._list_starts(peaks, k)
            limits[INITIAL_STAGE, k] = _enclose(limits[INITIAL_STAGE, k], starts)
            max_spacing = PEAK_SPACING * peaks.widths.min(initial=np.inf)
            if spacings[k] > max_spacing:
                spacings[k] = max_spacing / (1 + CORE_MARGIN)  # the next search measures other widths
        is_outside = _unite(limits, spec.cores) != spec.cores
        if not is_outside.any() and (spacings == spec.spacings).all():
            return spec
        cores = np.where(is_outside, self._add_margins(_unite(limits, spec.cores)), spec.cores)
        return spec.resize(cores, spacings)

    def _list_starts(self, peaks: Peaks, coordinate: int) -> np.ndarray:
        """The positions on the first row from which a path could reach `peaks`."""
        geometry = self._geometry
        initial_range = geometry.ranges[INITIAL_STAGE, coordinate]
        positions = geometry.convert_positions(peaks.positions, coordinate, INITIAL_STAGE)
        first_positions = geometry.convert_positions(
            peaks.positions[peaks.rows == 0], coordinate, INITIAL_STAGE
        )
        is_near = np.abs(first_positions - initial_range.mean()) < MAX_START_DISTANCE * np.ptp(initial_range)
        return np.append(positions.clip(*initial_range), first_positions[is_near])

    def _find_mass_limits(
        self, result: GridResult, mass_factor: float = 1.0, node_margin: int = 1
    ) -> np.ndarray:
        """The positions beyond which no row has more than the tail masses, in the shape of the cores."""
        limits = result.spec.cores.copy()
        for stage, rows in zip(STAGES, (slice(0, 1), slice(1, None)), strict=True):
            for k in self._geometry.continuous_coordinates if self._row_count > stage else ():
                masses = np.concatenate(
                    [
                        np.array([row[k] for row in result.filtered[rows]]) / MAX_FILTERED_TAIL_MASS,
                        np.array([row[k] for row in result.smoothed[rows]]) / MAX_SMOOTHED_TAIL_MASS,
                    ]
                )
                lower_count = (masses.cumsum(axis=1).max(axis=0) < mass_factor).sum()
                upper_count = (masses[:, ::-1].cumsum(axis=1).max(axis=0) < mass_factor).sum()
                positions = result.axes[stage][k].positions
                indices = [lower_count - node_margin, len(positions) - 1 - upper_count + node_margin]
                limits[stage, k] = positions.take(indices, mode="clip")
        return limits

    def _add_margins(self, cores: np.ndarray) -> np.ndarray:
        padded = cores.copy()
        for stage in STAGES:
            for k in self._geometry.continuous_coordinates:
                support = self._geometry.supports[stage][k]
                padded[stage, k] += CORE_MARGIN * np.ptp(cores[stage, k]) * np.array([-1, 1])
                if support.is_soft:
                    padded[stage, k] = padded[stage, k].clip(support.low, support.high)
        return padded

    def _refine_spacing(self, spec: GridSpec, tolerance: Tolerance) -> GridSpec:
        """The first refinement of `spec` that meets `tolerance`: `spec` itself if that does."""
        coordinates = self._geometry.continuous_coordinates
        while coordinates := self._list_inaccurate_coordinates(spec, tolerance, coordinates):
            for k in coordinates:
                spec = spec.scale_interval_count(k, REFINEMENT_FACTOR)
            self._require_budget(spec, CHECKED_PASS_COUNT)
        return spec

    def _list_inaccurate_coordinates(
        self, spec: GridSpec, tolerance: Tolerance, coordinates: list[int]
    ) -> list[int]:
        forward = self._run_forward(spec, keep_masses=True)
        max_difference = tolerance.max_difference * math.sqrt(max(1, self._row_count / TOLERANCE_ROW_COUNT))
        if estimate_cost(self._geometry, spec).seconds < MAX_CHEAP_SECONDS:
            max_difference = min(max_difference, tolerance.cheap_max_difference)

        def measure_difference(coordinate: int) -> float:
            try:
                coarse = self._run_forward(spec.scale_interval_count(coordinate, 1 / REFINEMENT_FACTOR))
            except NonFiniteError:
                return math.inf
            differences = forward.scores - coarse.scores
            # The rows' errors can cancel by chance, so their root sum of squares must be small too.
            return max(abs(differences.sum()), float(np.linalg.norm(differences)))

        return [
            k
            for k in coordinates
            if forward.defects[k] > tolerance.max_defect or measure_difference(k) > max_difference
        ]

    def _run_forward(self, spec: GridSpec, keep_masses: bool = False) -> ForwardPass:
        """The pass without its masses. Keeping them saves a pass if this grid is the next to be smoothed."""
        key = _get_key(spec)
        if key not in self._forward_passes:
            if keep_masses:
                self._start_smoothing(spec)
            else:
                self._forward_passes[key] = self._build_recursion(spec).run_forward()
        return self._forward_passes[key]

    def _build_recursion(self, spec: GridSpec) -> Recursion:
        self._spend_budget(spec)
        return Recursion(self._geometry.tabulator, self._geometry.build_axes(spec), spec.block_size)

    def _start_smoothing(self, spec: GridSpec) -> tuple[Recursion, ForwardPass]:
        key = _get_key(spec)
        if key not in self._latest_pass:
            self._latest_pass.clear()
            recursion = self._build_recursion(spec)
            forward = recursion.run_forward(keep_masses=True)
            self._latest_pass[key] = (recursion, forward)
            self._forward_passes[key] = forward._replace(log_predicted=[], log_updates=[])
        return self._latest_pass[key]

    def _run_both_directions(self, spec: GridSpec) -> GridResult:
        """Smooth on `spec`, or with smaller blocks if all its mass underflows."""
        try:
            recursion, forward = self._start_smoothing(spec)
        except NonFiniteError:
            self._build_recursion(spec).run_forward(round_up=True)  # raises unless underflow can be the cause
            return self._run_both_directions(_shrink_blocks(spec))
        rounding_errors = []
        if forward.max_gain > SAFE_GAIN and spec.block_size > 1:
            self._spend_budget(spec)
            rounding_errors += list(recursion.run_forward(round_up=True).scores - forward.scores)
        axes = self._geometry.build_axes(spec)
        self._spend_budget(spec)
        modes = np.empty((self._row_count, len(COORDINATES)))
        filtered = list(map(_compute_marginals, forward.iterate_filtered()))
        smoothed = []
        for row, (masses, log_total) in zip(
            reversed(range(self._row_count)), recursion.iterate_smoothed(forward), strict=True
        ):
            rounding_errors.append(log_total)
            if not math.isfinite(log_total):  # the two directions share no path, so the filter's must do
                masses = np.outer(*filtered[row])
            indices = np.unravel_index(masses.argmax(), masses.shape)
            modes[row] = [
                axis.values[index] for axis, index in zip(axes[get_stage(row)], indices, strict=True)
            ]
            smoothed.append(_compute_marginals(masses))
        has_underflow = spec.block_size > 1 and not np.abs(rounding_errors).max() < MAX_ROUNDING_ERROR
        return GridResult(spec, axes, forward, filtered, smoothed[::-1], modes, has_underflow)

    def _require_budget(self, spec: GridSpec, pass_count: float) -> None:
        cost = estimate_cost(self._geometry, spec)
        seconds = self.spent_seconds + pass_count * cost.seconds
        if seconds > MAX_SECONDS or cost.memory_bytes > MAX_MEMORY_BYTES:
            counts = " by ".join(str(spec.interval_counts[k]) for k in self._geometry.continuous_coordinates)
            raise InferenceError(
                f"filter='product-grid': a grid of {counts or 'no'} intervals would take about "
                f"{seconds:.0f} s and {cost.memory_bytes / 1e6:.0f} MB, "
                f"expected at most {MAX_SECONDS:.0f} s and {MAX_MEMORY_BYTES / 1e6:.0f} MB"
            )

    def _spend_budget(self, spec: GridSpec) -> None:
        self._require_budget(spec, 1)
        self.spent_seconds += estimate_cost(self._geometry, spec).seconds


def _shrink_blocks(spec: GridSpec) -> GridSpec:
    return spec._replace(block_size=BLOCK_SIZES[BLOCK_SIZES.index(spec.block_size) + 1])


def _compute_marginals(masses: np.ndarray) -> list[np.ndarray]:
    return [masses.sum(axis=1), masses.sum(axis=0)]


def _get_key(spec: GridSpec) -> tuple[object, ...]:
    return spec.cores.tobytes(), spec.interval_counts, spec.block_size


def _unite(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The smallest intervals that contain both, which have their two ends on the last axis."""
    return np.stack([np.minimum(first, second)[..., 0], np.maximum(first, second)[..., 1]], axis=-1)


def _enclose(interval: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.array([points.min(initial=interval[0]), points.max(initial=interval[1])])
