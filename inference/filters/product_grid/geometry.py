"""The specification of a grid, and the scales of the model from which the first one is chosen."""

import math
from typing import NamedTuple

import numpy as np

from latentzoo._base.errors import InferenceError

from .axes import Axis, build_axis
from .dependencies import COORDINATES
from .products import BLOCK_SIZES, normalize_masses
from .tabulation import INITIAL_STAGE, TRANSITION_STAGE, Tabulator

STAGES = (INITIAL_STAGE, TRANSITION_STAGE)
MIN_INTERVAL_COUNT = 18  # in a core, so that a coarser grid still resolves a normal density that fills it
INITIAL_COUNT_RATIOS = (0.6, 2.0)  # limits of the first row's intervals, relative to the other rows'
# Distances from a density's mode at which it is probed: 12% apart, in any unit.
PROBE_OFFSETS = np.geomspace(1e-15, 1e15, 607)
MAX_PROBE_COUNT = 14  # each comes 16 times closer to the mode, and float64 has 16 digits
RANGE_PROBABILITY = 0.02  # a range is twice this quantile's distance from the median: 4.1 normal sds
TAIL_REACH = 1.5  # ranges of the initial distribution or of a step, which the tails cover at least

type Axes = list[list[Axis]]  # by stage, then by coordinate


class NonFiniteError(InferenceError):
    """The likelihood is NaN or zero on the grid, or an argument is invalid where the state has mass."""

    def __init__(self) -> None:
        super().__init__("filter='product-grid': the log-likelihood is not finite")


class GridSpec(NamedTuple):
    """A grid.

    Attributes:
        cores: The evenly spaced range of positions, shape (stage, coordinate, 2).
        interval_counts: The number of spacings in each coordinate's core, after the first row.
        block_size: As for `LogProduct`.
    """

    cores: np.ndarray
    interval_counts: tuple[int, ...]
    block_size: int = BLOCK_SIZES[0]

    @property
    def spacings(self) -> np.ndarray:
        return np.ptp(self.cores[TRANSITION_STAGE], axis=1) / self.interval_counts

    def resize(self, cores: np.ndarray, spacings: np.ndarray) -> GridSpec:
        """Return the grid on `cores` whose spacings, shape (coordinate,), are at most `spacings`."""
        counts = np.ceil((np.ptp(cores[TRANSITION_STAGE], axis=1) / spacings).round(6))
        return GridSpec(
            cores, tuple(max(MIN_INTERVAL_COUNT, int(count)) for count in counts), self.block_size
        )

    def scale_interval_count(self, coordinate: int, factor: float) -> GridSpec:
        counts = list(self.interval_counts)
        counts[coordinate] = round(counts[coordinate] * factor)
        return self._replace(interval_counts=tuple(counts))


class Geometry:
    """Measures a model's initial distribution and one step from its median, and builds axes.

    Args:
        tabulator: The model at given parameters.

    Attributes:
        supports: By stage, then by coordinate.
        ranges: The positions that hold the initial mass, and that of the step; shape (stage, coordinate, 2).
        scales: The standard deviations of normal densities as high as theirs; shape (stage, coordinate).
        continuous_coordinates: Those whose axes can be refined.

    Raises:
        NonFiniteError: A density is NaN or zero everywhere.
    """

    def __init__(self, tabulator: Tabulator) -> None:
        self.tabulator = tabulator
        self.supports = [[tabulator.get_support(stage, k) for k in COORDINATES] for stage in STAGES]
        self.continuous_coordinates = [k for k in COORDINATES if tabulator.outcomes[k] is None]
        self.ranges = np.tile([0.0, 1.0], (len(STAGES), len(COORDINATES), 1))
        self.scales = np.ones((len(STAGES), len(COORDINATES)))
        state = np.array([0.0 if outcomes is None else outcomes[0] for outcomes in tabulator.outcomes])
        for stage in STAGES:
            old_state = state.copy()
            for k in self.continuous_coordinates:
                state[k] = self._measure_factor(stage, k, np.concatenate([old_state, state]))

    def convert_positions(self, positions: np.ndarray, coordinate: int, to_stage: int) -> np.ndarray:
        """Convert the other stage's `positions` to those of `to_stage`, and drop any outside its support."""
        values = self.supports[1 - to_stage][coordinate].convert_to_values(positions)[0]
        converted = self.supports[to_stage][coordinate].convert_to_positions(values)
        return converted[np.isfinite(converted)]

    def build_axes(self, spec: GridSpec) -> Axes:
        """Return the nodes of `spec`."""
        widths = np.ptp(spec.cores, axis=2)
        count_ratios = (np.clip(widths[0] / widths[1], *INITIAL_COUNT_RATIOS), np.ones(len(COORDINATES)))
        return [
            [
                build_axis(
                    self.supports[stage][k],
                    spec.cores[stage, k],
                    math.ceil(spec.interval_counts[k] * count_ratios[stage][k]),
                    reach=TAIL_REACH * np.ptp(self.ranges[stage, k]),
                    has_heavy_tails=not self.tabulator.dependencies.has_light_tails[k],
                )
                for k in COORDINATES
            ]
            for stage in STAGES
        ]

    def _measure_factor(self, stage: int, coordinate: int, states: np.ndarray) -> float:
        """Set a factor's range and scale at the old and new `states`, and return its median value."""
        support = self.supports[stage][coordinate]
        values = list(states[:, None])
        mode = 0.0 if support.is_transformed else float(support.convert_to_positions(states[coordinate]))
        for _ in range(MAX_PROBE_COUNT):
            positions = np.unique(np.concatenate([mode - PROBE_OFFSETS, mode + PROBE_OFFSETS]))
            nodes, derivatives = support.convert_to_values(positions)
            values[2 + coordinate] = nodes
            table = self.tabulator.tabulate_factor(coordinate, stage, values, frozenset({2 + coordinate}))
            log_densities = table.ravel() + np.log(derivatives)
            is_valid = np.isfinite(log_densities) & (support.low < nodes) & (nodes < support.high)
            if is_valid.sum() < 2:
                raise NonFiniteError
            positions = positions[is_valid]
            log_densities = log_densities[is_valid]
            previous_mode = mode
            mode = positions[log_densities.argmax()]
            if log_densities.max() - log_densities[np.abs(positions - previous_mode).argmin()] < 1:
                break
        masses = normalize_masses(log_densities + np.log(np.gradient(positions)))[0]
        probabilities = [RANGE_PROBABILITY, 0.5, 1 - RANGE_PROBABILITY]
        low, median, high = np.interp(probabilities, masses.cumsum() - masses / 2, positions)
        limits = np.clip([2 * low - median, 2 * high - median], positions[0], positions[-1])
        if not limits[0] < limits[1]:
            raise NonFiniteError
        self.ranges[stage, coordinate] = limits
        scale = np.exp(-log_densities.max()) / math.sqrt(2 * math.pi)
        self.scales[stage, coordinate] = min(scale, np.ptp(limits))
        return float(support.convert_to_values(np.array(median))[0])
