"""Stratified draws from a filter's distribution of the state on each row."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from latentzoo.inference.filters.base import GaussianMoments, StateDistribution, WeightedSamples
from latentzoo.inference.model.inputs import choose_block_length
from latentzoo.inference.runtime.linalg import factor_covariance
from latentzoo.inference.runtime.sampling import count_systematic_offspring

# Points that represent a Gaussian on each row: the outermost are 3.1 standard deviations from the mean.
_GAUSSIAN_POINT_COUNT = 512
_MAX_BLOCK_VALUES = 2**22  # float64 values in the covariances or the points of one block of rows: 32 MB


class Shard(NamedTuple):
    """One of several samples that will be pooled, and that are stratified together."""

    position: int
    shard_count: int


SINGLE_SHARD = Shard(0, 1)


def draw_stratified_states(
    distribution: StateDistribution,
    draw_count: int,
    shard: Shard,
    rng: np.random.Generator,
    rows: slice = slice(None),
) -> np.ndarray:
    """Draw equally weighted points on each row.

    Args:
        distribution: The state's distribution on each row.
        draw_count: Draws on each row.
        shard: The position of these draws in a pooled sample.
        rng: For the offsets of systematic resampling.
        rows: Selects consecutive rows.

    Returns:
        Shape (rows, draw_count, dimension).
    """
    if isinstance(distribution, GaussianMoments):
        return _draw_gaussian_states(distribution, draw_count, shard, rows)
    points, weights = (np.asarray(field)[rows] for field in distribution)
    row_count, _, dimension = points.shape
    offsets = (shard.position + rng.random((row_count, 1))) / shard.shard_count
    counts = count_systematic_offspring(weights, draw_count, offsets)
    return (
        points.reshape(-1, dimension).repeat(counts.ravel(), axis=0).reshape(row_count, draw_count, dimension)
    )


def iterate_weighted_samples(distribution: StateDistribution) -> Iterator[tuple[slice, WeightedSamples]]:
    """Yield blocks of rows, of equal length, and their samples.

    Weighted samples are one block. Gaussians become stratified points with the same moments.
    """
    if isinstance(distribution, WeightedSamples):
        yield slice(None), distribution
        return
    row_count, dimension = distribution.mean.shape
    length = choose_block_length(row_count, _MAX_BLOCK_VALUES // (_GAUSSIAN_POINT_COUNT * dimension))
    for start in range(0, row_count, length):
        rows = slice(start, start + length)
        points = _draw_gaussian_states(distribution, _GAUSSIAN_POINT_COUNT, SINGLE_SHARD, rows)
        yield rows, WeightedSamples(points, np.broadcast_to(1 / _GAUSSIAN_POINT_COUNT, points.shape[:2]))


def _draw_gaussian_states(moments: GaussianMoments, draw_count: int, shard: Shard, rows: slice) -> np.ndarray:
    row_count, dimension = moments.mean.shape
    pooled_points = _build_standard_normal_points(draw_count * shard.shard_count, dimension)
    noise = pooled_points[shard.position :: shard.shard_count]
    first, stop, _ = rows.indices(row_count)
    length = _MAX_BLOCK_VALUES // dimension**2
    deviations = [
        noise @ factor_covariance(np.asarray(moments.covariance[start : min(start + length, stop)])).mT
        for start in range(first, stop, length)
    ]
    return np.asarray(moments.mean)[rows, None] + np.concatenate(deviations)


@cache
def _build_standard_normal_points(point_count: int, dimension: int) -> np.ndarray:
    """A Latin hypercube sample, whitened to have exactly zero mean and identity covariance."""
    quantiles = special.ndtri((np.arange(point_count) + 0.5) / point_count)
    points = np.random.default_rng(0).permuted(np.tile(quantiles, (dimension, 1)), axis=1).T
    return points @ np.linalg.inv(np.linalg.cholesky(points.T @ points / point_count)).T
