"""Conditional SMC with ancestor sampling (Lindsten, Jordan and Schön 2014).

This Markov kernel on whole state paths leaves the smoothing distribution invariant. It is a bootstrap
filter with multinomial resampling, in which the last particle is fixed to the reference path.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.scalarization import map_particles

from .bootstrap import sample_transition


def sample_conditional_path(
    system: FlatStateSpace, particle_count: int, reference_path: Array, has_reference: Array, key: Array
) -> Array:
    """Draw a new state path.

    Args:
        system: The state-space model.
        particle_count: Including the reference particle.
        reference_path: The current path, shape (rows, dimension).
        has_reference: If false, as on a chain's first iteration, `reference_path` is ignored.
        key: PRNG key.

    Returns:
        Shape (rows, dimension).
    """
    indices = jnp.arange(particle_count)
    transition_key, resampling_key, selection_key = jax.random.split(key, 3)
    is_reference = (indices == particle_count - 1) & has_reference

    def step_forward(
        carry: tuple[Array, Array], scanned: tuple[ModelInputs, Array, Array, Array]
    ) -> tuple[Any, Any]:
        states, log_weights = carry
        row, reference_state, row_key, uniforms = scanned
        log_transitions = map_particles(
            lambda state: system.compute_transition_log_density(state, reference_state, row)
        )(states)
        ancestor_log_weights = log_weights + log_transitions
        reference_ancestor = jnp.where(
            jnp.isfinite(ancestor_log_weights.max()),
            _sample_categorical(ancestor_log_weights, uniforms[-1]),
            particle_count - 1,
        )
        ancestor_indices = _sample_categorical(log_weights, uniforms)
        ancestor_indices = jnp.where(is_reference, reference_ancestor, ancestor_indices)
        ancestor_indices = jnp.where(row.is_valid_step, ancestor_indices, indices)
        new_states, nan_if_invalid = sample_transition(system, states[:, ancestor_indices], row_key, row)
        new_states = jnp.where(
            row.is_valid_step, jnp.where(is_reference, reference_state[:, None], new_states), states
        )
        new_log_weights = map_particles(lambda state: system.compute_observation_log_density(state, row))(
            new_states
        )
        new_log_weights += jnp.where(is_reference, 0.0, nan_if_invalid)
        new_log_weights = jnp.where(jnp.isnan(new_log_weights), -jnp.inf, new_log_weights)
        return (new_states, jnp.where(row.is_valid_step, new_log_weights, log_weights)), (
            new_states,
            ancestor_indices,
        )

    def trace_ancestor(index: Array, row_history: tuple[Array, Array]) -> tuple[Array, Array]:
        states, ancestor_indices = row_history
        return ancestor_indices[index], states[:, index]

    row_count = len(reference_path)
    row_keys = jax.random.split(transition_key, row_count)
    uniforms = jax.random.uniform(resampling_key, (row_count, particle_count))
    initial_carry = (jnp.zeros((system.dimension, particle_count)), jnp.zeros(particle_count))
    scanned = (system.inputs, reference_path, row_keys, uniforms)
    (_, final_log_weights), history = jax.lax.scan(step_forward, initial_carry, scanned)
    final_index = _sample_categorical(final_log_weights, jax.random.uniform(selection_key)).astype(int)
    return jax.lax.scan(trace_ancestor, final_index, history, reverse=True)[1]


def _sample_categorical(log_weights: Array, uniforms: Array) -> Array:
    cumulative = jnp.exp(log_weights - log_weights.max()).cumsum()
    return jnp.searchsorted(cumulative[:-1], uniforms * cumulative[-1], side="right", method="scan_unrolled")
