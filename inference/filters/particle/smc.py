"""The sequential Monte Carlo (SMC) loop: resample, propagate and reweight on every row.

Particle filters differ only in the functions that they pass to `run_smc` (Chopin and Papaspiliopoulos
2020, chapter 10). Particles are pytrees whose leaves have the particle index as their last axis, which
is the axis that SIMD instructions run along. ESS is the effective sample size of the weights.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

# (particles, key, row inputs) -> (new particles, incremental log-weights)
type Propagator = Callable[[Any, Array, Any], tuple[Any, Array]]
# (particle set, ESS, key) -> (resampled particle set, ancestor indices)
type Resampler = Callable[[ParticleSet, Array, Array], tuple[ParticleSet, Array]]


class ParticleSet(NamedTuple):
    """Weighted particles."""

    particles: Any  # leaves of shape (..., particles)
    log_weights: Array  # (particles,), normalized


class SmcStep(NamedTuple):
    """The result of one row. XLA removes the computation of any field that is not recorded."""

    particle_set: ParticleSet
    prior_log_weights: Array  # (particles,): after resampling, before the row's observations
    ancestor_indices: Array  # (particles,)
    loglik_increment: Array
    ess: Array
    key: Array  # for draws that describe the row; independent of those that made the particles


def build_uniform_set(particles: Any) -> ParticleSet:
    """Give equal weights to `particles`, a pytree with leaves of shape (..., particles)."""
    particle_count = jax.tree.leaves(particles)[0].shape[-1]
    return ParticleSet(particles, jnp.full(particle_count, -jnp.log(particle_count)))


def take_particles(particles: Any, indices: Array) -> Any:
    """Index the last axis of every leaf of `particles`. All `indices` must be in bounds."""
    return jax.tree.map(lambda leaf: leaf.at[..., indices].get(mode="promise_in_bounds"), particles)


def compute_fast_log(x: Array) -> Array:
    """Compute log(x) in float32, which XLA vectorizes. The error is far below a filter's noise."""
    return jnp.log(x.astype(jnp.float32)).astype(float)


def normalize_log_weights(log_weights: Array) -> tuple[Array, Array, Array]:
    """Normalize weights in log space.

    Args:
        log_weights: Shape (particles,).

    Returns:
        The normalized log-weights (all -inf if every weight is zero), the log of their former sum,
        and the ESS.
    """
    max_log_weight = log_weights.max()
    max_log_weight = jnp.where(max_log_weight == -jnp.inf, 0.0, max_log_weight)
    weights = jnp.exp(log_weights - max_log_weight)
    total = weights.sum()
    log_total = max_log_weight + jnp.log(total)
    normalized = jnp.where(total == 0, -jnp.inf, log_weights - log_total)
    return normalized, log_total, total**2 / (weights**2).sum()


def run_smc(
    propagate: Propagator,
    resample: Resampler,
    initial_set: ParticleSet,
    key: Array,
    inputs: Any,
    record: Callable[[SmcStep, Any], Any],
) -> Any:
    """Run SMC over all rows.

    Args:
        propagate: Draws the next particles and their incremental log-weights.
        resample: Runs before `propagate` on every row.
        initial_set: The particles before the first row.
        key: One PRNG key, or one per row.
        inputs: A pytree with leaves of shape (rows, ...).
        record: Selects what to return from a row's step and inputs.

    Returns:
        The results of `record`, stacked along a leading axis of rows.
    """

    def step(carry: tuple[ParticleSet, Array], scanned: tuple[Array, Any]) -> tuple[Any, Any]:
        row_key, row_inputs = scanned
        resampled, ancestor_indices = resample(*carry, jax.random.fold_in(row_key, 1))
        particles, increments = propagate(resampled.particles, row_key, row_inputs)
        log_weights, loglik_increment, ess = normalize_log_weights(resampled.log_weights + increments)
        particle_set = ParticleSet(particles, log_weights)
        record_key = jax.random.fold_in(row_key, 0)
        result = SmcStep(
            particle_set, resampled.log_weights, ancestor_indices, loglik_increment, ess, record_key
        )
        return (particle_set, ess), record(result, row_inputs)

    keys = key if key.ndim else jax.random.split(key, len(jax.tree.leaves(inputs)[0]))
    initial_ess = normalize_log_weights(initial_set.log_weights)[2]
    return jax.lax.scan(step, (initial_set, initial_ess), (keys, inputs))[1]
