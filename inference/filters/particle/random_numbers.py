"""Standard normal draws for particles. They are half the work of a bootstrap filter's step."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

THREEFRY_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))  # bits; fixed by the algorithm
THREEFRY_PARITY = np.uint32(0x1BD11BDA)
UNIFORM_MARGIN = 1e-7  # about one float32 step; keeps the inverse error function finite


def draw_standard_normals(key: Array, shape: tuple[int, ...]) -> Array:
    """Draw the values of `jax.random.normal(key, shape, float32)`, faster on a CPU.

    Args:
        key: A Threefry PRNG key.
        shape: The shape of the result.

    Returns:
        The draws as float64. Drawing them in float32 halves their cost.
    """
    mantissas = (_draw_bits(key, math.prod(shape)) >> np.uint32(9)) | np.float32(1).view(np.uint32)
    lower_limit = np.nextafter(np.float32(-1), np.float32(0))
    uniforms = (jax.lax.bitcast_convert_type(mantissas, jnp.float32) - 1) * (1 - lower_limit) + lower_limit
    normals = np.float32(2**0.5) * jax.lax.erf_inv(uniforms)
    # The barrier stops XLA from recomputing the draws inside every expression that uses them.
    return jax.lax.optimization_barrier(normals).astype(float).reshape(shape)


def draw_lattice_normals(key: Array, shape: tuple[int, ...]) -> Array:
    """Draw quasi-Monte Carlo standard normals from a randomly shifted golden-ratio lattice.

    Args:
        key: PRNG key.
        shape: (variables, particles).

    Returns:
        Draws of that shape. Any range of adjacent particles covers the distribution evenly.
    """
    lattice = (5**0.5 / 2 - 0.5) * np.outer(1 + np.arange(shape[0]), np.arange(shape[1])) % 1
    shifted = lattice + jax.random.uniform(key, (shape[0], 1))
    uniforms = 2 * (shifted - jnp.floor(shifted)) - 1
    uniforms = jnp.clip(uniforms, -1 + UNIFORM_MARGIN, 1 - UNIFORM_MARGIN).astype(jnp.float32)
    return 2**0.5 * jax.lax.optimization_barrier(jax.lax.erf_inv(uniforms)).astype(float)


def _draw_bits(key: Array, word_count: int) -> Array:
    """Threefry-2x32 (Salmon et al. 2011), as `jax.random.bits` computes it.

    On a CPU, JAX runs the rounds as a loop over whole arrays. Unrolled, they stay in registers.
    """
    key_0, key_1 = jax.random.key_data(key)[:2]
    key_schedule = (key_0, key_1, key_0 ^ key_1 ^ THREEFRY_PARITY)
    word_0 = key_0
    word_1 = jnp.arange(word_count, dtype=jnp.uint32) + key_1
    for block in range(5):
        for rotation in THREEFRY_ROTATIONS[block % 2]:
            word_0 += word_1
            word_1 = word_0 ^ ((word_1 << np.uint32(rotation)) | (word_1 >> np.uint32(32 - rotation)))
        word_0 += key_schedule[(block + 1) % 3]
        word_1 += key_schedule[(block + 2) % 3] + np.uint32(block + 1)
    return word_0 ^ word_1
