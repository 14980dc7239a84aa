"""Reduces distributions of states to tables of mean, standard deviation and central interval."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from latentzoo._base.errors import DataError
from latentzoo.inference.filters.base import GaussianMoments, WeightedSamples

STATISTICS = ("mean", "sd", "lower", "upper")
_CHUNK_ROW_COUNT = 512  # rows sorted at a time, which bounds the size of the temporary arrays
_CHUNK_DRAW_COUNT = 2**16  # equally weighted values sorted at a time, which stay in the CPU's cache
_MIN_PROBABILITY_GAP = 1e-300  # prevents 0 / 0 between two points of zero weight


def get_interval_probabilities(level: float) -> np.ndarray:
    """Return the cumulative probabilities at the two ends of a central interval.

    Raises:
        DataError: `level` is not strictly between 0 and 1.
    """
    if not 0 < level < 1:
        raise DataError(f"level must be between 0 and 1, as in 0.95, not {level!r}")
    return np.array([1 - level, 1 + level]) / 2


def summarize_gaussians(moments: GaussianMoments, level: float) -> np.ndarray:
    """Return `STATISTICS` as (rows, dimension, 4). An unidentified diffuse coordinate has an infinite sd."""
    mean = np.asarray(moments.mean)
    sd = np.sqrt(np.maximum(moments.covariance.diagonal(axis1=1, axis2=2), 0.0))
    sd = np.where(np.isnan(mean), np.inf, sd)
    z_scores = special.ndtri(get_interval_probabilities(level))
    interval = np.nan_to_num(mean)[..., None] + sd[..., None] * z_scores
    return np.concatenate([mean[..., None], sd[..., None], interval], axis=-1)


def summarize_weighted_samples(
    samples: WeightedSamples, level: float, is_discrete: Sequence[bool] | bool = False
) -> np.ndarray:
    """Compute `STATISTICS` from weighted points.

    Args:
        samples: The points and weights on each row.
        level: The probability of the intervals.
        is_discrete: For each coordinate or for all, whether its quantiles are not interpolated.

    Returns:
        Shape (rows, dimension, 4).

    Raises:
        DataError: `level` is invalid.
    """
    probabilities = get_interval_probabilities(level)
    points = np.asarray(samples.points)
    weights = np.asarray(samples.weights)
    discrete_mask = np.asarray(is_discrete)
    chunks = []
    for start in range(0, len(points), _CHUNK_ROW_COUNT):
        rows = slice(start, start + _CHUNK_ROW_COUNT)
        chunks.append(_summarize_chunk(points[rows].mT, weights[rows, None], probabilities, discrete_mask))
    return np.concatenate(chunks)


def summarize_paths(
    values: np.ndarray,
    index: pd.Index,
    names: Sequence[object],
    level: float,
    is_discrete: Sequence[bool] | bool = False,
) -> pd.DataFrame:
    """Tabulate `STATISTICS` of equally weighted draws.

    Args:
        values: Shape (rows, draws, len(names)).
        index: The rows' labels.
        names: The labels of the last axis.
        level: The probability of the intervals.
        is_discrete: As for `summarize_weighted_samples`.

    Returns:
        A table as from `build_summary_table`.

    Raises:
        DataError: `level` is invalid.
    """
    return summarize_pooled_paths([values], index, names, level, is_discrete)


def summarize_pooled_paths(
    samples: Sequence[np.ndarray],
    index: pd.Index,
    names: Sequence[object],
    level: float,
    is_discrete: Sequence[bool] | bool,
) -> pd.DataFrame:
    """Return `summarize_paths` of `samples` concatenated along their draws, without a copy of them all."""
    probabilities = get_interval_probabilities(level)
    discrete_mask = np.asarray(is_discrete)
    chunk_length = max(1, _CHUNK_DRAW_COUNT // sum(sample[0].size for sample in samples))
    chunks = []
    for start in range(0, len(samples[0]), chunk_length):
        values = np.concatenate(
            [sample[start : start + chunk_length] for sample in samples], axis=1, dtype=float
        )
        chunks.append(_summarize_draws(values.mT, probabilities, discrete_mask))
    return build_summary_table(np.concatenate(chunks), index, names)


def build_summary_table(statistics: np.ndarray, index: pd.Index, names: Sequence[object]) -> pd.DataFrame:
    """Label an array of statistics.

    Args:
        statistics: Shape (rows, len(names), 4). Rows beyond `index` are padding, and are dropped.
        index: The rows' labels.
        names: The labels of the second axis.

    Returns:
        A table with the columns (name, statistic), so that `table[name]` has the columns `STATISTICS`.
    """
    columns = pd.MultiIndex.from_product(
        [pd.Index(names, dtype=object), STATISTICS], names=["name", "statistic"]
    )
    return pd.DataFrame(statistics[: len(index)].reshape(len(index), -1), index, columns)


def _summarize_draws(values: np.ndarray, probabilities: np.ndarray, discrete_mask: np.ndarray) -> np.ndarray:
    """`_summarize_chunk` for equal weights, which needs no slow argsort. It may reorder `values`."""
    values = np.ascontiguousarray(values)
    values.sort(axis=-1)
    draw_count = values.shape[-1]
    step_indices = np.ceil(probabilities * draw_count).astype(int) - 1
    ranks = (probabilities * draw_count - 0.5).clip(0, draw_count - 1)
    lower_values = values[..., np.floor(ranks).astype(int)]
    interpolated = lower_values + (values[..., np.ceil(ranks).astype(int)] - lower_values) * (ranks % 1)
    quantiles = np.where(discrete_mask[..., None], values[..., step_indices], interpolated)
    return np.concatenate([values.mean(-1, keepdims=True), values.std(-1, keepdims=True), quantiles], axis=-1)


def _summarize_chunk(
    values: np.ndarray, weights: np.ndarray, probabilities: np.ndarray, discrete_mask: np.ndarray
) -> np.ndarray:
    """`values` has shape (rows, dimension, points), and `weights` (rows, 1, points)."""
    mean = (values * weights).sum(axis=-1, keepdims=True)
    sd = np.sqrt(((values - mean) ** 2 * weights).sum(axis=-1, keepdims=True))
    order = values.argsort(axis=-1)
    values = np.take_along_axis(values, order, -1)
    weights = np.take_along_axis(weights, order, -1)
    cumulative_weights = weights.cumsum(axis=-1)
    midpoints = cumulative_weights - weights / 2
    last_index = values.shape[-1] - 1
    statistics = [mean, sd]
    for probability in probabilities:
        step_index = (cumulative_weights < probability).sum(axis=-1, keepdims=True).clip(0, last_index)
        discrete_quantile = np.take_along_axis(values, step_index, -1)
        continuous_quantile = _interpolate_quantile(values, midpoints, probability)
        statistics.append(np.where(discrete_mask[..., None], discrete_quantile, continuous_quantile))
    return np.concatenate(statistics, axis=-1)


def _interpolate_quantile(sorted_values: np.ndarray, midpoints: np.ndarray, probability: float) -> np.ndarray:
    upper_index = (midpoints < probability).sum(axis=-1, keepdims=True).clip(1, sorted_values.shape[-1] - 1)
    lower_value = np.take_along_axis(sorted_values, upper_index - 1, -1)
    upper_value = np.take_along_axis(sorted_values, upper_index, -1)
    lower_midpoint = np.take_along_axis(midpoints, upper_index - 1, -1)
    upper_midpoint = np.take_along_axis(midpoints, upper_index, -1)
    gap = np.maximum(upper_midpoint - lower_midpoint, _MIN_PROBABILITY_GAP)
    return lower_value + (upper_value - lower_value) * ((probability - lower_midpoint) / gap).clip(0, 1)
