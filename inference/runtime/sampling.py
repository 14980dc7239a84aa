"""NumPy operations on draws and importance weights."""

import numpy as np
from numpy.typing import ArrayLike


def thin_draws(draws: np.ndarray, count: int) -> np.ndarray:
    """Select draws at equal intervals over all chains.

    Args:
        draws: Shape (..., dimension). The leading axes are concatenated.
        count: Number of draws to select. Draws repeat if there are fewer.

    Returns:
        Shape (count, dimension).
    """
    pooled = draws.reshape(-1, draws.shape[-1])
    return pooled[((np.arange(count) + 0.5) * len(pooled) / count).astype(int)]


def resample_systematic(weights: np.ndarray, count: int, offset: ArrayLike) -> np.ndarray:
    """Select ancestors by systematic resampling (Kitagawa 1996).

    Args:
        weights: Non-negative, of shape (..., particles). Each set on the last axis is resampled alone,
            and need not sum to one.
        count: Number of ancestors to select from each set.
        offset: Position of the first ancestor within its stratum, in [0, 1]: a scalar or shape (..., 1).
            A uniform draw makes the resampling unbiased.

    Returns:
        Ascending indices into the last axis of `weights`, of shape (..., count).
    """
    particle_count = weights.shape[-1]
    cumulative = weights.cumsum(axis=-1)
    # Adding each set's number to its values makes all sets one sorted array, which one call can search.
    set_index = np.arange(weights.size // particle_count).reshape(*weights.shape[:-1], 1)
    boundaries = cumulative / cumulative[..., -1:] + set_index
    positions = (np.arange(count) + np.asarray(offset)) / count + set_index
    indices = np.searchsorted(boundaries.ravel(), positions) - set_index * particle_count
    return indices.clip(0, particle_count - 1)


def count_systematic_offspring(weights: np.ndarray, count: int, offset: ArrayLike) -> np.ndarray:
    """Count how often systematic resampling selects each particle.

    Args:
        weights: Non-negative, of shape (..., particles). Each set on the last axis is resampled alone.
        count: Total number of offspring in each set.
        offset: Rounding offset in [0, 1), a scalar or of shape (..., 1): a particle has as many offspring as
            `floor(count * cumulative weight + offset)` increases at it.

    Returns:
        Integers of the shape of `weights`. Each set's sum is `count`.
    """
    cumulative = weights.cumsum(axis=-1, dtype=float)
    # fmin also ignores the NaN of a set without weight, whose first particle then has all offspring.
    totals = np.fmin(count * (cumulative / cumulative[..., -1:]) + np.asarray(offset), count).astype(int)
    return np.diff(totals, axis=-1, prepend=0)
