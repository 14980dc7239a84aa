"""JAX's default random numbers in NumPy, so that sampling a prior needs no compilation.

A key is one unsigned 64-bit integer. Splitting it, folding data into it and drawing bits from it are all
the Threefry-2x32 hash of a counter (Salmon et al. 2011).
"""

import numpy as np
from scipy import special

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))  # bits, in alternate groups of rounds
_ROUND_GROUP_COUNT = 5
_KEY_PARITY = 0x1BD11BDA


def hash_counters(keys: np.ndarray, counters: np.ndarray | int) -> np.ndarray:
    """Return the hash of `counters` under `keys`, which are broadcast and have at least one axis."""
    key_words = _split_words(keys)
    schedule = [*key_words, key_words[0] ^ key_words[1] ^ _KEY_PARITY]
    high, low = map(np.add, _split_words(np.asarray(counters)), key_words, strict=True)
    for group in range(1, _ROUND_GROUP_COUNT + 1):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            high = high + low
            low = (low << rotation | low >> (32 - rotation)) ^ high
        high = high + schedule[group % 3]
        low = low + schedule[(group + 1) % 3] + group
    return high.astype(np.uint64) << 32 | low


def sample_gamma(keys: np.ndarray, concentrations: np.ndarray, log_space: bool) -> np.ndarray:
    """Draw by the rejection method of Marsaglia and Tsang (2000).

    Args:
        keys: One for each draw.
        concentrations: Broadcast against `keys`.
        log_space: Whether to return logarithms, which do not underflow at a small concentration.

    Returns:
        The draws, in the broadcast shape.
    """
    keys, concentrations = np.broadcast_arrays(keys, concentrations)
    is_boosted = concentrations < 1
    shifts = concentrations + is_boosted - 1 / 3
    cubes = np.empty(keys.shape)
    loop_keys = hash_counters(keys, 0)
    is_pending = np.ones(keys.shape, bool)
    while is_pending.any():
        shift = shifts[is_pending]
        loop_keys[is_pending], normal_keys, uniform_keys = hash_counters(loop_keys[is_pending], np.c_[:3])
        normals = _sample_normal_above(normal_keys, -3 * np.sqrt(shift))
        cubes[is_pending] = cube = (1 + normals / (3 * np.sqrt(shift))) ** 3
        log_threshold = normals**2 / 2 + shift * (1 - cube + np.log(cube))
        is_pending[is_pending] = np.log(_sample_uniform(uniform_keys)) >= log_threshold
    log_boosts = np.log1p(-_sample_uniform(hash_counters(keys, 1))) / concentrations
    log_draws = np.log(shifts * cubes) + np.where(is_boosted, log_boosts, 0.0)
    return log_draws if log_space else np.exp(log_draws)


def _split_words(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (values >> 32).astype(np.uint32), values.astype(np.uint32)


def _sample_uniform(keys: np.ndarray) -> np.ndarray:
    return (hash_counters(keys, 0) >> 12) * 2.0**-52


def _sample_normal_above(keys: np.ndarray, lower_bounds: np.ndarray) -> np.ndarray:
    normals = np.empty(len(keys))
    is_pending = np.ones(len(keys), bool)
    while is_pending.any():
        keys[is_pending], draw_keys = hash_counters(keys[is_pending], np.c_[:2])
        normals[is_pending] = special.ndtri(_sample_uniform(draw_keys))
        is_pending = normals <= lower_bounds
    return normals
