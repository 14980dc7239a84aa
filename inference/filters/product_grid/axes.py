"""The nodes and quadrature weights of one coordinate.

An axis is a smooth image of the integers, so the trapezoid rule keeps its exponential convergence on it.
Its nodes are evenly spaced in a core, and ever wider apart in two tails, which carry the predicted mass of
heavy-tailed steps and show where the core is too short. Lengths are measured in positions: the values
themselves, or their logarithms or log-odds where the distribution's type is bounded.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

TAIL_GROWTH_RATE = 0.5  # log-ratio of successive spacings; the rule then integrates a normal tail to 1e-4
EDGE_STRETCH = 0.25  # the relative excess of the spacing at the core's ends
HEAVY_TAIL_REACH = 1e4  # light tails' lengths; a Cauchy step has under 1e-5 of its mass beyond
HEAVY_TAIL_ONSET = 10.0  # light tails' lengths, beyond which the spacing grows doubly exponentially
SOFT_BOUND_WIDTH = 0.7  # spacings over which nodes converge on a truncation point; the error is 1e-6
SOFT_BOUND_MARGIN = 1.5  # spacings by which the core passes a truncation point
MIN_RELATIVE_WEIGHT = 1e-12  # of the spacing: the nodes nearer to a truncation point are dropped
MAX_LOG_POSITION = 300.0  # values and their squares stay finite and nonzero


class Support(NamedTuple):
    """The values that a coordinate can take.

    Attributes:
        low, high: Its bounds, which may be infinite.
        is_soft: The density need not vanish at a bound, and keeps its scale there, as with truncation.
        outcomes: Its values if it is discrete.
    """

    low: float
    high: float
    is_soft: bool
    outcomes: np.ndarray | None

    @property
    def is_transformed(self) -> bool:
        """Whether positions differ from values."""
        return not self.is_soft and (math.isfinite(self.low) or math.isfinite(self.high))

    def convert_to_values(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values at `positions`, and their derivatives."""
        if not self.is_transformed:
            return positions, np.ones_like(positions)
        positions = np.clip(positions, -MAX_LOG_POSITION, MAX_LOG_POSITION)
        if math.isinf(self.high):
            return self.low + np.exp(positions), np.exp(positions)
        if math.isinf(self.low):
            return self.high - np.exp(-positions), np.exp(-positions)
        offsets = (self.high - self.low) * special.expit(positions)
        return self.low + offsets, offsets * special.expit(-positions)

    def convert_to_positions(self, values: np.ndarray) -> np.ndarray:
        """Invert `convert_to_values`. A value outside the support gives NaN, or a soft bound."""
        if not self.is_transformed:
            return np.clip(values, self.low, self.high)
        lower_term = np.log(values - self.low) if math.isfinite(self.low) else 0.0
        upper_term = np.log(self.high - values) if math.isfinite(self.high) else 0.0
        return np.asarray(lower_term - upper_term)


class Axis(NamedTuple):
    """Increasing nodes. Each field has shape (nodes,)."""

    positions: np.ndarray
    values: np.ndarray
    log_weights: np.ndarray


def build_axis(
    support: Support,
    core: np.ndarray,
    interval_count: int,
    reach: float,
    has_heavy_tails: bool = False,
    growth_rate: float = TAIL_GROWTH_RATE,
) -> Axis:
    """Build a coordinate's axis. A discrete one is its outcomes, whatever the other arguments.

    Args:
        support: The coordinate's support.
        core: The positions between which the spacing is even, shape (2,).
        interval_count: The number of spacings in the core.
        reach: The minimum length of each tail.
        has_heavy_tails: Continue the tails to `HEAVY_TAIL_REACH` times that, with a few more nodes.
        growth_rate: The logarithm of the ratio of successive spacings in the tails.

    Returns:
        The nodes that are strictly inside the support.
    """
    if support.outcomes is not None:
        return Axis(support.outcomes, support.outcomes, np.zeros(len(support.outcomes)))
    if support.is_soft:  # keeps a bound at the core's end among evenly spaced nodes
        margins = SOFT_BOUND_MARGIN * (core[1] - core[0]) / interval_count * np.array([-1, 1])
        bounds = np.array([support.low, support.high])
        core = np.where(np.abs(core - bounds) < margins[1], bounds + margins, core)
    width = core[1] - core[0]
    spacing = width / interval_count
    length = width + max(width, reach)
    onset = HEAVY_TAIL_ONSET * length
    tail_count = count_tail_nodes(length / spacing, has_heavy_tails, growth_rate)
    indices = np.arange(-tail_count, interval_count + tail_count + 1.0)
    lower_stretch = EDGE_STRETCH * np.exp(-growth_rate * indices)
    upper_stretch = lower_stretch[::-1]
    offsets = spacing * (indices - interval_count / 2 + (upper_stretch - lower_stretch) / growth_rate)
    weights = spacing * (1 + lower_stretch + upper_stretch)
    if has_heavy_tails:
        weights *= np.cosh(offsets / onset)
        offsets = onset * np.sinh(offsets / onset)
    positions = core.mean() + offsets
    if support.is_soft:
        positions, weights = _apply_soft_bounds(support, positions, weights, spacing)
    values, derivatives = support.convert_to_values(positions)
    is_valid = (support.low < values) & (values < support.high) & (weights > MIN_RELATIVE_WEIGHT * spacing)
    if support.is_transformed:
        is_valid &= np.abs(positions) < MAX_LOG_POSITION
    return Axis(positions[is_valid], values[is_valid], np.log((weights * derivatives)[is_valid]))


def count_tail_nodes(length: float, is_heavy: bool, growth_rate: float = TAIL_GROWTH_RATE) -> int:
    """Return the number of nodes in one tail, which would end `length` spacings away if it were light."""
    if is_heavy:
        length *= HEAVY_TAIL_ONSET * math.asinh(HEAVY_TAIL_REACH / HEAVY_TAIL_ONSET)
    return math.ceil(math.log(length * growth_rate / EDGE_STRETCH) / growth_rate)


def _apply_soft_bounds(
    support: Support, positions: np.ndarray, weights: np.ndarray, spacing: float
) -> tuple[np.ndarray, np.ndarray]:
    """Map the real line into the support with the softplus function, which removes the density's jump."""
    width = SOFT_BOUND_WIDTH * spacing
    for bound, direction in ((support.low, 1), (support.high, -1)):
        if math.isfinite(bound):
            scaled = direction * (positions - bound) / width
            positions = bound + direction * width * np.logaddexp(0.0, scaled)
            weights = weights * special.expit(scaled)
    return positions, weights
