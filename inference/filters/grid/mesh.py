"""Each row's partition of the state's range into panels, with a Gauss-Legendre rule on each panel."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from .log_quadrature import Nodes

PANEL_NODE_COUNT = 6  # integrates a Gaussian over three standard deviations to about 1e-6
PANEL_COUNTS = (24, 48, 96, 192)  # a row is padded to one of these, and each is compiled separately
INNER_PANEL_COUNT = 8  # of equal width, over the first estimate of the state's range
OUTER_PANEL_COUNT = 4  # on each side, which reach 40 times that range
GROWTH_FACTOR = 4.0  # maximum ratio of neighbouring widths; a wider panel's nodes would miss a tail
# Rows are offset by multiples of this fraction of a panel. Errors at a kink or a discontinuity then
# cancel between rows, where aligned nodes would repeat the same error.
ROW_OFFSET = (5**0.5 - 1) / 2

_UNIT_NODES, _UNIT_WEIGHTS = legendre.leggauss(PANEL_NODE_COUNT)
_DEGREES = np.arange(PANEL_NODE_COUNT)
# Maps a panel's masses to the Legendre coefficients of its density times its width.
_TO_COEFFICIENTS = legendre.legvander(_UNIT_NODES, PANEL_NODE_COUNT - 1) * (2 * _DEGREES + 1)


class Mesh(NamedTuple):
    """The panels' ascending edges, shape (rows, panels + 1). A row with fewer panels ends with NaN."""

    edges: np.ndarray

    @property
    def widths(self) -> np.ndarray:
        return np.diff(self.edges)

    @property
    def panel_counts(self) -> np.ndarray:
        return np.isfinite(self.edges).sum(axis=1) - 1

    def build_nodes(self) -> Nodes:
        """Return the quadrature rule. Padding repeats a row's last edge, with a weight of zero."""
        edges = np.fmax.accumulate(self.edges, axis=1)
        half_widths = np.diff(edges)[..., None] / 2
        positions = edges[:, :-1, None] + half_widths * (1 + _UNIT_NODES)
        return Nodes(positions.reshape(len(edges), -1), (half_widths * _UNIT_WEIGHTS).reshape(len(edges), -1))

    def measure_roughness(self, masses: np.ndarray) -> np.ndarray:
        """Measure how far a density is from a polynomial on each panel, and from continuous between them.

        Args:
            masses: Shape (rows, branches, nodes).

        Returns:
            Shape (rows, panels), in units of mass. The quadrature error is about 15 times smaller at a
            discontinuity, and negligible where the density is smooth.
        """
        coefficients = masses.reshape(*masses.shape[:2], -1, PANEL_NODE_COUNT) @ _TO_COEFFICIENTS
        widths = self.widths[:, None]
        right_densities = coefficients.sum(axis=-1) / widths
        left_densities = coefficients @ (-1.0) ** _DEGREES / widths
        jumps = np.nan_to_num(np.abs(right_densities[..., :-1] - left_densities[..., 1:]))
        jumps = np.pad(jumps, [(0, 0), (0, 0), (1, 1)])
        discontinuity = np.nan_to_num(np.maximum(jumps[..., :-1], jumps[..., 1:]) * widths / 2)
        return np.maximum(np.abs(coefficients[..., -2:]).sum(axis=-1), discontinuity).sum(axis=1)

    def measure_quantile_steps(self, masses: np.ndarray, min_probability: float) -> np.ndarray:
        """Return the normal scores that each panel spans, shape (rows, panels), without the extreme tails."""
        probabilities = np.pad(sum_by_panel(masses).cumsum(axis=1), [(0, 0), (1, 0)])
        return np.diff(special.ndtri(probabilities.clip(min_probability, 1 - min_probability)))

    def get_end_values(self, panel_values: np.ndarray) -> np.ndarray:
        """Select each row's first and last panel from shape (rows, panels), as shape (rows, 2)."""
        last_values = panel_values[np.arange(len(panel_values)), self.panel_counts - 1]
        return np.column_stack([panel_values[:, 0], last_values])

    def refine_panels(self, should_split: np.ndarray, should_extend: np.ndarray) -> Mesh:
        """Bisect the panels in the mask (rows, panels), and add a panel at the ends in the mask (rows, 2)."""
        ends = np.column_stack([self.edges[:, 0], np.nanmax(self.edges, axis=1)])
        new_ends = ends + GROWTH_FACTOR * self.get_end_values(self.widths) * [-1, 1]
        edges = np.hstack(
            [_bisect_panels(self.edges, should_split), np.where(should_extend, new_ends, np.nan)]
        )
        return _pad_edges(_grade_panels(np.sort(edges)))

    def share_panels(self, is_source: np.ndarray, max_distance: int) -> Mesh:
        """Make each row as fine as the nearest row in the mask `is_source`, if its padding has room."""
        edges = self.edges.copy()
        source_rows = np.flatnonzero(is_source)
        for row in np.flatnonzero(~is_source):
            source_row = source_rows[np.abs(source_rows - row).argmin()]
            if abs(source_row - row) > max_distance:
                continue
            source_edges = edges[source_row, np.isfinite(edges[source_row])]
            row_edges = edges[row, np.isfinite(edges[row])][None]
            while (is_wider := np.diff(np.searchsorted(source_edges, row_edges)) > 1).any():
                row_edges = _bisect_panels(row_edges, is_wider)
            row_edges = _grade_panels(row_edges)
            if row_edges.size <= edges.shape[1]:
                edges[row, : row_edges.size] = row_edges
        return Mesh(edges)


def build_initial_mesh(low: float, high: float, row_count: int) -> Mesh:
    """Return equal panels from `low` to `high`, and geometrically growing ones beyond."""
    outer_edges = np.cumsum(GROWTH_FACTOR ** np.arange(1, OUTER_PANEL_COUNT + 1))
    edges = np.r_[-outer_edges[::-1], np.arange(INNER_PANEL_COUNT + 1), INNER_PANEL_COUNT + outer_edges]
    offsets = (ROW_OFFSET * np.arange(1, row_count + 1)[:, None]) % 1 - 0.5
    return _pad_edges(low + (edges + offsets) * (high - low) / INNER_PANEL_COUNT)


def sum_by_panel(node_values: np.ndarray) -> np.ndarray:
    """Reduce shape (rows, ..., nodes) to (rows, panels)."""
    panel_count = node_values.shape[-1] // PANEL_NODE_COUNT
    return node_values.reshape(len(node_values), -1, panel_count, PANEL_NODE_COUNT).sum(axis=(1, 3))


def _bisect_panels(edges: np.ndarray, mask: np.ndarray) -> np.ndarray:
    midpoints = (edges[:, :-1] + edges[:, 1:]) / 2
    is_distinct = (midpoints > edges[:, :-1]) & (midpoints < edges[:, 1:])  # false at float64's resolution
    edges = np.sort(np.hstack([edges, np.where(mask & is_distinct, midpoints, np.nan)]))
    return edges[:, : np.isfinite(edges).sum(axis=1).max()]


def _grade_panels(edges: np.ndarray) -> np.ndarray:
    """Bisect panels until none exceeds a neighbour by more than `GROWTH_FACTOR`."""
    while (is_too_wide := _find_wide_panels(edges)).any():
        edges = _bisect_panels(edges, is_too_wide)
    return edges


def _find_wide_panels(edges: np.ndarray) -> np.ndarray:
    widths = np.pad(np.diff(edges), [(0, 0), (1, 1)], constant_values=np.nan)
    # Widths are powers of two apart, and the margin absorbs their rounding errors.
    return widths[:, 1:-1] > 1.5 * GROWTH_FACTOR * np.fmin(widths[:, :-2], widths[:, 2:])


def _pad_edges(edges: np.ndarray) -> Mesh:
    panel_count = np.isfinite(edges).sum(axis=1).max() - 1
    padded_count = next((count for count in PANEL_COUNTS if count >= panel_count), panel_count)
    padding = [(0, 0), (0, padded_count - panel_count)]
    return Mesh(np.pad(edges[:, : panel_count + 1], padding, constant_values=np.nan))
