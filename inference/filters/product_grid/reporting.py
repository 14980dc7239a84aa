"""Converts masses on a grid to equally weighted points.

The nodes themselves would be many, and their quantiles would be rounded to the spacing. Each coordinate's
points are instead evenly spaced quantiles of its interpolated marginal density. They are paired in the rank
order of a systematic sample of the grid, which keeps the dependence between the coordinates.
"""

from collections.abc import Sequence

import numpy as np
import scipy

from latentzoo.inference.runtime.sampling import resample_systematic

from .axes import Axis, Support
from .dependencies import COORDINATES

POINT_COUNT = 2048  # the outermost are 3.5 standard deviations from a normal mean
PROBABILITIES = (np.arange(POINT_COUNT) + 0.5) / POINT_COUNT
SUBDIVISION_COUNT = 8  # of each cell, for the marginal's distribution function
MIN_MASS = 1e-30  # keeps the interpolated logarithms finite
JITTER_SD = 0.05  # cells: small enough that it only orders the points within a cell


def convert_to_points(masses: np.ndarray, axes: Sequence[Axis], supports: Sequence[Support]) -> np.ndarray:
    """Represent normalized `masses` on two axes by points of shape (POINT_COUNT, 2)."""
    rng = np.random.default_rng(0)
    cells = np.array(np.unravel_index(resample_systematic(masses.ravel(), POINT_COUNT, 0.5), masses.shape))
    # Independent positions within a cell would weaken the correlation.
    correlation = np.nan_to_num(np.asarray(np.corrcoef(cells))[0, 1])
    jitter = rng.standard_normal(cells.shape)
    jitter[1] = correlation * jitter[0] + np.sqrt(1 - correlation**2) * jitter[1]
    points = np.empty((POINT_COUNT, len(COORDINATES)))
    for k in COORDINATES:
        order = (cells[k] + JITTER_SD * jitter[k]).argsort()
        points[order, k] = _compute_quantiles(masses.sum(axis=1 - k), axes[k], supports[k])
    return points


def _compute_quantiles(masses: np.ndarray, axis: Axis, support: Support) -> np.ndarray:
    if support.outcomes is not None:
        return axis.values[resample_systematic(masses, POINT_COUNT, 0.5)]
    indices = np.arange(len(masses))
    edges = np.linspace(0, indices[-1], indices[-1] * SUBDIVISION_COUNT + 1)
    # Akima's spline reproduces a parabola, and does not overshoot at the edge of a support.
    log_density = scipy.interpolate.Akima1DInterpolator(indices, np.log(masses + MIN_MASS))
    cumulative = np.append(0.0, np.exp(log_density((edges[1:] + edges[:-1]) / 2)).cumsum())
    quantile_indices = np.interp(PROBABILITIES, cumulative / cumulative[-1], edges)
    positions = scipy.interpolate.PchipInterpolator(indices, axis.positions)(quantile_indices)
    return support.convert_to_values(positions)[0]
