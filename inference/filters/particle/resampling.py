"""Systematic resampling (Kitagawa 1996), and the `Resampler` functions that are built on it."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier

from .smc import ParticleSet, build_uniform_set, compute_fast_log, take_particles

# Branches survive in proportion to this power of their weight. Below one, an unlikely branch lasts
# until later rows can confirm it (Liu, Chen and Logvinenko 2001).
BRANCH_WEIGHT_EXPONENT = 0.6


def resample_systematic(key: Array, weights: Array, sample_count: int | None = None) -> Array:
    """Draw ancestor indices by systematic resampling, in linear time.

    Args:
        key: PRNG key.
        weights: Non-negative, not necessarily normalized, shape (particles,).
        sample_count: The number of draws; by default, the particle count.

    Returns:
        Sorted indices, shape (sample_count,).
    """
    sample_count = sample_count or len(weights)
    return _expand_offspring(_draw_cumulative_offspring(key, jnp.cumsum(weights), sample_count), sample_count)


def resample_adaptively(particle_set: ParticleSet, ess: Array, key: Array) -> tuple[ParticleSet, Array]:
    """A `Resampler` that resamples only if `ess` is below half the particle count."""
    particle_count = len(particle_set.log_weights)

    def resample() -> tuple[ParticleSet, Array]:
        ancestor_indices = resample_systematic(key, jnp.exp(particle_set.log_weights))
        return build_uniform_set(take_particles(particle_set.particles, ancestor_indices)), ancestor_indices

    def skip_resampling() -> tuple[ParticleSet, Array]:
        return particle_set, jnp.arange(particle_count, dtype=jnp.int32)

    return jax.lax.cond(ess < particle_count / 2, resample, skip_resampling)


def resample_sorted(particle_set: ParticleSet, ess: Array, key: Array) -> tuple[ParticleSet, Array]:
    """A `Resampler` that sorts by state first, so that similar random numbers give similar estimates."""
    states = jax.tree.leaves(particle_set.particles)[0]
    state_sd = states.std(axis=1, keepdims=True)
    sort_keys = (
        (states / jnp.where(state_sd > 0, state_sd, 1.0)).sum(axis=0) if len(states) > 1 else states[0]
    )
    order = jnp.argsort(sort_keys)
    ancestor_indices = order[resample_systematic(key, jnp.exp(particle_set.log_weights)[order])]
    return build_uniform_set(take_particles(particle_set.particles, ancestor_indices)), ancestor_indices


def resample_branches(
    branch_count: int, particle_set: ParticleSet, ess: Array, key: Array
) -> tuple[ParticleSet, Array]:
    """A `Resampler`, once `branch_count` is bound, for particles that enumerate discrete outcomes.

    One particle in `branch_count` survives, and the survivors are repeated once for each branch. A
    particle that is certain to survive divides its weight among its copies, which adds no variance.
    """
    particle_count = len(particle_set.log_weights)
    survivor_count = particle_count // branch_count
    cumulative_weights = jnp.cumsum(jnp.exp(BRANCH_WEIGHT_EXPONENT * particle_set.log_weights))
    # XLA cannot vectorize arithmetic that it fuses with a gather, so barriers separate the two.
    cumulative_offspring = optimization_barrier(
        _draw_cumulative_offspring(key, cumulative_weights, survivor_count)
    )
    log_expected_copies = BRANCH_WEIGHT_EXPONENT * particle_set.log_weights
    log_expected_copies += jnp.log(survivor_count / cumulative_weights[-1])
    log_copies = jnp.where(
        log_expected_copies > 0,
        compute_fast_log(jnp.diff(cumulative_offspring, prepend=0)),
        log_expected_copies,
    )
    reweighted = ParticleSet(particle_set.particles, particle_set.log_weights - log_copies)
    ancestor_indices = _expand_offspring(cumulative_offspring, survivor_count)
    reweighted, ancestor_indices = optimization_barrier((reweighted, ancestor_indices))

    def tile_survivors(leaf: Array) -> Array:
        return jnp.concatenate([leaf] * -(-particle_count // survivor_count), axis=-1)[..., :particle_count]

    survivors = optimization_barrier(take_particles(reweighted, ancestor_indices))
    particles, log_weights = jax.tree.map(tile_survivors, survivors)
    log_weights = jnp.where(np.arange(particle_count) < survivor_count * branch_count, log_weights, -jnp.inf)
    return optimization_barrier(ParticleSet(particles, log_weights)), tile_survivors(ancestor_indices)


def _draw_cumulative_offspring(key: Array, cumulative_weights: Array, sample_count: int) -> Array:
    scaled_weights = cumulative_weights * (sample_count / cumulative_weights[-1])
    return (scaled_weights + jax.random.uniform(key)).astype(jnp.int32)


def _expand_offspring(cumulative_offspring: Array, sample_count: int) -> Array:
    """Convert cumulative offspring counts to ancestor indices by a scatter and a sum, with no search."""
    # The indices are sorted, but declaring that makes the scatter many times slower on a GPU.
    boundaries = jnp.zeros(sample_count, jnp.int32).at[cumulative_offspring].add(1, mode="drop")
    return jnp.minimum(jnp.cumsum(boundaries), len(cumulative_offspring) - 1)
