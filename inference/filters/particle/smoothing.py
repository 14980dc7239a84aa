"""Particle smoothing by backward simulation with Metropolis moves (Bunch and Godsill 2013).

Each backward step starts from the particle's recorded ancestor and proposes others from the filtered
weights. That has a fixed cost per path, and stays valid when the transition has no density.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from latentzoo.inference.model.inputs import shift_to_next_row
from latentzoo.inference.model.state_space import FlatStateSpace

from .feynman_kac import FeynmanKacModel
from .random_numbers import draw_standard_normals
from .smc import take_particles

MAX_PATH_COUNT = 2048  # enough for the reported quantiles; bounds the memory of the result
METROPOLIS_STEP_COUNT = 3  # per row; a few moves suffice to undo the degeneracy of the ancestry


def sample_paths(
    system: FlatStateSpace,
    model_class: type[FeynmanKacModel],
    particle_count: int,
    key: Array,
    *model_arguments: Any,
) -> Array:
    """Return equally weighted draws of the state given all rows, shape (rows, paths, dimension)."""
    model = model_class(system, *model_arguments)
    path_count = min(particle_count, MAX_PATH_COUNT)
    forward_key, backward_key = jax.random.split(key)
    history = model.run_smc(
        particle_count, forward_key, lambda step, _: (step.particle_set, step.ancestor_indices)
    )

    def step_backward(carry: tuple[Array, Array], scanned: Any) -> tuple[Any, Array]:
        indices, next_states = carry
        particle_set, ancestor_indices, inputs, next_inputs, row_key = scanned
        noise_key, *move_keys = jax.random.split(row_key, 1 + METROPOLIS_STEP_COUNT)
        noise = draw_standard_normals(noise_key, (system.dimension, path_count))
        cumulative_weights = jnp.exp(particle_set.log_weights).cumsum()
        is_last_row = model.get_row(next_inputs).is_initial_step

        def evaluate_ancestors(candidate_indices: Array) -> tuple[Array, Array]:
            particles = take_particles(particle_set.particles, candidate_indices)
            return model.evaluate_ancestors(particles, next_states, noise, inputs, next_inputs)

        log_weights, states = evaluate_ancestors(indices)
        for move_key in move_keys:
            proposal_uniforms, acceptance_uniforms = jax.random.uniform(move_key, (2, path_count))
            proposed_indices = jnp.searchsorted(
                cumulative_weights, proposal_uniforms * cumulative_weights[-1]
            )
            proposed_indices = jnp.minimum(proposed_indices, particle_count - 1)
            proposed_log_weights, proposed_states = evaluate_ancestors(proposed_indices)
            is_accepted = is_last_row | (jnp.log(acceptance_uniforms) < proposed_log_weights - log_weights)
            indices = jnp.where(is_accepted, proposed_indices, indices)
            log_weights = jnp.where(is_accepted, proposed_log_weights, log_weights)
            states = jnp.where(is_accepted, proposed_states, states)
        return (ancestor_indices[indices], states), states.T

    row_keys = jax.random.split(backward_key, len(system.inputs.is_valid_step))
    scanned = (*history, model.inputs, shift_to_next_row(model.inputs), row_keys)
    initial_carry = (jnp.zeros(path_count, jnp.int32), jnp.zeros((system.dimension, path_count)))
    return jax.lax.scan(step_backward, initial_carry, scanned, reverse=True)[1]
