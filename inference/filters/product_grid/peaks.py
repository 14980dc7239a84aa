"""Finds where the observations point, without relying on where a grid has mass.

A mirror image or a shifted level is a mode of the path that a grid cannot see from inside its own range.
Along a line through each row's smoothed mode, far beyond that range, this module finds the local maxima of
the observations' density. A Viterbi pass then discards those that no path could profit from, even if every
step were as likely as coarse cells allow.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from .axes import Axis, build_axis
from .geometry import Geometry
from .tabulation import INITIAL_STAGE, OBSERVATION_TILE_SHAPE, TRANSITION_STAGE

LINE_INTERVAL_COUNT = 64  # in the core of a line
LINE_GROWTH_RATE = 0.1  # so two peaks are told apart if their distances from the core differ by 20%
LINE_REACH = 10.0  # core widths; beyond this the cells grow faster
ZOOM_POINT_COUNT = 16  # a bracket shrinks to two of their spacings in each round
ZOOM_ROUND_COUNT = 4  # locates a peak to 1/3000 of a cell
MAX_PEAK_COUNT = OBSERVATION_TILE_SHAPE[1] // ZOOM_POINT_COUNT  # on a row; the highest are kept
MIN_PROMINENCE = 1e-6  # nats above the neighbouring nodes; less is rounding error on a plateau
WIDTH_OFFSETS = 3.0 ** np.arange(-6, 2)  # cells from a peak, at which its width is measured
MIN_WIDTH_DROP = 0.5  # nats, as at one standard deviation
MAX_HEIGHT_DEFICIT = 3.0  # nats below the current mode's density, beyond which a peak is not resolved
MAX_PATH_DEFICIT = 20.0  # nats below the best path in the core, beyond which an optimistic path is discarded
CONDITIONING_QUANTILES = (0.0, 0.5, 1.0)  # of the other coordinate's modes, at which steps are tabulated


class Peaks(NamedTuple):
    """Local maxima of the observations' density along one coordinate. Each field has shape (peaks,)."""

    rows: np.ndarray
    positions: np.ndarray
    widths: np.ndarray  # as the standard deviation of a normal density, in positions


class PeakSearch:
    """The search along one continuous coordinate.

    Args:
        geometry: The model at given parameters.
        coordinate: 0 or 1.
        core: The positions that the grid resolves, shape (2,).
        modes: Each row's smoothed mode, shape (rows, 2).
    """

    def __init__(self, geometry: Geometry, coordinate: int, core: np.ndarray, modes: np.ndarray) -> None:
        self._tabulator = geometry.tabulator
        self._coordinate = coordinate
        self._core = core
        self._modes = modes
        self._rows = np.arange(len(modes))
        self._support = geometry.supports[TRANSITION_STAGE][coordinate]
        initial_range = geometry.convert_positions(
            geometry.ranges[INITIAL_STAGE, coordinate], coordinate, TRANSITION_STAGE
        )
        reach = np.abs(initial_range - core.mean()).max(initial=LINE_REACH * np.ptp(core))
        self._line: Axis = build_axis(
            self._support,
            core,
            LINE_INTERVAL_COUNT,
            reach,
            has_heavy_tails=True,
            growth_rate=LINE_GROWTH_RATE,
        )
        self._get_step_table = lru_cache(maxsize=2)(self._tabulate_steps)

    def find_peaks(self) -> Peaks:
        """Return the peaks that the grid must cover and resolve."""
        reads = self._tabulator.dependencies.column_reads
        is_read = reads[:, self._coordinate]
        # A column that reads both coordinates could hide a peak that a move of the other one would restore.
        masks = np.unique([is_read, is_read & ~reads[:, 1 - self._coordinate]], axis=0)
        return Peaks(*map(np.concatenate, zip(*map(self._find_column_peaks, masks), strict=True)))

    def _find_column_peaks(self, column_mask: np.ndarray) -> Peaks:
        def evaluate(positions: np.ndarray) -> np.ndarray:
            values = self._support.convert_to_values(positions.reshape(len(positions), -1))[0]
            states = np.where(np.arange(2) == self._coordinate, values[..., None], self._modes[:, None])
            table = self._tabulator.evaluate_observations(self._rows, states, column_mask)
            return np.where(table < np.inf, table, -np.inf).reshape(positions.shape)

        nodes = self._line.positions
        profiles = evaluate(np.tile(nodes, (len(self._rows), 1)))
        rises = profiles[:, 1:-1] - profiles[:, :-2]
        falls = profiles[:, 1:-1] - profiles[:, 2:]
        is_peak = (rises > 0) & (falls > 0) & (rises + falls > MIN_PROMINENCE)
        peak_count = np.clip(is_peak.sum(axis=1).max(), 1, MAX_PEAK_COUNT)
        order = np.where(is_peak, -profiles[:, 1:-1], np.inf).argsort(axis=1)[:, :peak_count]
        is_peak = np.take_along_axis(is_peak, order, axis=1)
        cells = order + 1
        positions, heights, widths = _measure_peaks(evaluate, nodes[cells - 1], nodes[cells + 1])
        rows = np.broadcast_to(self._rows[:, None], cells.shape)

        mode_heights = evaluate(self._support.convert_to_positions(self._modes[:, self._coordinate, None]))
        is_inside = (self._core[0] <= positions) & (positions <= self._core[1])
        is_kept = is_peak & is_inside & (heights > mode_heights - MAX_HEIGHT_DEFICIT)
        if (is_peak & ~is_inside).any():
            np.maximum.at(profiles, (rows[is_peak], cells[is_peak]), heights[is_peak])
            is_kept |= is_peak & ~is_inside & self._find_competitive_cells(profiles)[rows, cells]
        return Peaks(rows[is_kept], positions[is_kept], widths[is_kept])

    def _find_competitive_cells(self, profiles: np.ndarray) -> np.ndarray:
        """Mask, shape (rows, cells), of the cells on a path that may rival the best one in the core."""
        nodes = self._line.positions
        core_penalties = np.where((self._core[0] <= nodes) & (nodes <= self._core[1]), 0.0, -np.inf)
        is_time_varying = self._tabulator.dependencies.is_time_varying[self._coordinate]
        best_paths = np.empty_like(profiles)
        best_paths[0] = self._get_step_table(0)[0] + profiles[0]
        best_core_paths = best_paths[0]
        for row in self._rows[1:]:
            table = self._get_step_table(row if is_time_varying else 1)
            best_paths[row] = (best_paths[row - 1, :, None] + table).max(axis=0) + profiles[row]
            best_core_paths = (best_core_paths[:, None] + table).max(axis=0) + profiles[row] + core_penalties
        continuations = np.zeros(len(nodes))
        for row in self._rows[:0:-1]:
            table = self._get_step_table(row if is_time_varying else 1)
            continuations = (table + (continuations + profiles[row])).max(axis=1)
            best_paths[row - 1] += continuations
        return best_paths > best_core_paths.max() - MAX_PATH_DEFICIT

    def _tabulate_steps(self, row: int) -> np.ndarray:
        """Optimistic log-densities of the steps between cells, relative to each source's likeliest step."""
        own = self._coordinate
        other = 1 - own
        dimensions = self._tabulator.dependencies.factor_dimensions[own] if row else frozenset({2 + own})
        other_values = self._tabulator.outcomes[other]
        if other_values is None:
            other_values = np.quantile(self._modes[:, other], CONDITIONING_QUANTILES)
        values = [self._line.values, other_values] if own == 0 else [other_values, self._line.values]
        table = self._tabulator.tabulate_factor(own, row, values * 2, dimensions)
        table = np.where(table < np.inf, table, -np.inf)
        table = np.fmax(table - table.max(axis=2 + own, keepdims=True), -np.inf).max(axis=(other, 2 + other))
        return np.asarray(scipy.ndimage.maximum_filter1d(table, 3, axis=1))


def _measure_peaks(
    evaluate: Callable[[np.ndarray], np.ndarray], lows: np.ndarray, highs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The position, height and width of the maximum in each bracket. All have shape (rows, peaks)."""
    offsets = (highs - lows)[..., None] / 2 * WIDTH_OFFSETS
    for _ in range(ZOOM_ROUND_COUNT):
        points = np.linspace(lows, highs, ZOOM_POINT_COUNT, axis=-1)
        log_densities = evaluate(points)
        positions = np.take_along_axis(points, log_densities.argmax(axis=-1, keepdims=True), -1)[..., 0]
        spacings = (highs - lows) / (ZOOM_POINT_COUNT - 1)
        lows = positions - spacings
        highs = positions + spacings
    heights = log_densities.max(axis=-1)
    flanks = np.maximum(evaluate(positions[..., None] - offsets), evaluate(positions[..., None] + offsets))
    drops = heights[..., None] - flanks
    first = (drops > MIN_WIDTH_DROP).argmax(axis=-1, keepdims=True)
    # Between two offsets a normal density's drop grows ninefold; anything steeper is a cliff, not a width.
    widths = offsets / np.sqrt(2 * np.clip(drops, 0.0, 9 * MIN_WIDTH_DROP))
    widths = np.where(drops > MIN_WIDTH_DROP, widths, np.inf)
    return positions, heights, np.take_along_axis(widths, first, -1)[..., 0]
