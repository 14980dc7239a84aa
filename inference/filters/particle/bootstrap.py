"""The bootstrap filter (Gordon, Salmond and Smith 1993; Kitagawa 1996).

Particles are proposed from the model's transition and weighted by the observation density. It supports
every model with a proper initial distribution, and is the least efficient filter.
"""

import jax
import jax.numpy as jnp
from jax import Array

from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.model.traced_model import TracedModel
from latentzoo.inference.runtime.scalarization import map_particles

from .feynman_kac import FeynmanKacModel
from .filter import ParticleFilter
from .random_numbers import draw_standard_normals


def sample_transition(
    system: FlatStateSpace, states: Array, key: Array, row: ModelInputs, branches: Array | None = None
) -> tuple[Array, Array]:
    """Draw each particle's next state from the transition, or from the initial distribution on a first row.

    Args:
        system: The state-space model.
        states: Shape (dimension, particles).
        key: PRNG key.
        row: The row that the new states belong to.
        branches: If given, the values of the enumerated discrete components, which are then set and
            not drawn. Shape (dimension, particles).

    Returns:
        The new states, and log-weights of shape (particles,): the log-probability of each branch, or
        zero without `branches`; NaN where the transition has an invalid argument.
    """
    noise = draw_standard_normals(key, states.shape)
    keys = jax.random.split(jax.random.fold_in(key, 2), states.shape[1])

    def sample_particle(state: Array, noise: Array, key: Array, branch: Array | None) -> tuple[Array, Array]:
        next_state, log_weight = system.sample_transition(state, noise, key, row, branch)
        initial_state = system.sample_initial(noise, key)
        if branch is not None:
            initial_state = jnp.where(system.traced_model.structure.is_enumerated, branch, initial_state)
        initial_log_weight = 0.0 if branch is None else system.compute_enumerated_log_prob(branch)
        next_state = jnp.where(row.is_initial_step, initial_state, next_state)
        return next_state, jnp.where(row.is_initial_step, initial_log_weight, log_weight)

    return map_particles(sample_particle)(states, noise, keys, branches)


class BootstrapModel(FeynmanKacModel):
    """Each particle is a state, proposed from the transition."""

    def propagate(self, particles: Array, key: Array, inputs: ModelInputs) -> tuple[Array, Array]:
        states, nan_if_invalid = sample_transition(self.system, particles, key, inputs)
        log_densities = map_particles(
            lambda state: self.system.compute_observation_log_density(state, inputs)
        )(states)
        return states, nan_if_invalid + log_densities


class BootstrapFilter(ParticleFilter):
    """The particle filter of `BootstrapModel`."""

    name = "bootstrap"
    summary = "unbiased; particles are proposed from the transition"
    model_class = BootstrapModel

    @staticmethod
    def get_unsupported_reason(traced_model: TracedModel) -> str | None:
        if traced_model.structure.is_diffuse.any():
            return "particles cannot be drawn from a Diffuse initial distribution"
        return None
