"""How the online filter moves its states, when each particle has its own parameters.

In every method, `points` are the unconstrained parameters, and arrays have a last axis of particles.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from latentzoo.inference.filters.adapted.kernel import (
    AdaptedKernel,
    AdaptedParticles,
    sample_linear_coordinates,
)
from latentzoo.inference.filters.particle.random_numbers import draw_standard_normals
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.parameters import ParameterSpace
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.scalarization import map_particles


class BootstrapProposal:
    """Draws each state from the transition."""

    def __init__(self, space: ParameterSpace) -> None:
        self._space = space

    def expand_states(self, states: Array) -> Any:
        """Convert states of shape (dimension, particles) to the form that the other methods take."""
        return states

    def sample_states(self, states: Any, key: Array) -> Array:
        """Convert back to states of shape (dimension, particles), which is how they are saved."""
        return states

    def look_ahead(self, points: Array, states: Any, row: ModelInputs, key: Array) -> Array:
        """Return a cheap guess of each particle's log predictive density of `row`."""
        keys = jax.random.split(key, points.shape[-1])
        return map_particles(partial(self._propagate_particle, row))(points, states, 0 * states, keys)[1]

    def propagate(
        self, points: Array, states: Any, row: ModelInputs, noise_key: Array, key: Array
    ) -> tuple[Any, Array]:
        """Return the states on `row`, and log-weights that are minus infinity at invalid parameters."""
        noise = draw_standard_normals(noise_key, states.shape)
        keys = jax.random.split(key, points.shape[-1])
        return map_particles(partial(self._propagate_particle, row))(points, states, noise, keys)

    def _propagate_particle(
        self, row: ModelInputs, point: Array, state: Array, noise: Array, key: Array
    ) -> tuple[Array, Array]:
        system = _build_system(self._space, row, point)
        next_state, nan_if_invalid = system.sample_transition(state, noise, key, row)
        next_state = jnp.where(row.is_initial_step, state, next_state)
        log_density = system.compute_observation_log_density(next_state, row)
        log_density += jnp.where(row.is_initial_step, 0.0, nan_if_invalid)
        return next_state, _reject_nan(log_density)


class AdaptedProposal:
    """Proposes as the adapted filter does. Its methods are those of `BootstrapProposal`."""

    def __init__(self, space: ParameterSpace) -> None:
        self._space = space

    def expand_states(self, states: Array) -> AdaptedParticles:
        linear_count = int(self._space.traced_model.structure.is_linear.sum())
        return AdaptedParticles(states, jnp.zeros((linear_count, linear_count, states.shape[-1])))

    def sample_states(self, states: AdaptedParticles, key: Array) -> Array:
        noise = draw_standard_normals(key, states.states.shape)
        return sample_linear_coordinates(self._space.traced_model.structure, states, noise)

    def look_ahead(self, points: Array, states: AdaptedParticles, row: ModelInputs, key: Array) -> Array:
        """No guess is cheaper than the step itself."""
        return jnp.zeros(points.shape[-1])

    def propagate(
        self, points: Array, states: AdaptedParticles, row: ModelInputs, noise_key: Array, key: Array
    ) -> tuple[AdaptedParticles, Array]:
        kernel = AdaptedKernel(self._space.traced_model, partial(_build_system, self._space, row))
        states, log_weights = kernel.propagate(states._replace(parameters=points), noise_key, row)
        return states._replace(parameters=None), _reject_nan(log_weights)


def _build_system(space: ParameterSpace, row: ModelInputs, point: Array) -> FlatStateSpace:
    inputs = jax.tree.map(lambda field: field[None], row)
    return FlatStateSpace(space.traced_model, space.transform_point(point)[0], inputs)


def _reject_nan(log_weights: Array) -> Array:
    return jnp.where(jnp.isnan(log_weights), -jnp.inf, log_weights)
