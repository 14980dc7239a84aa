"""One row of the adapted filter: propose the non-linear coordinates, and integrate the linear ones out.

Each particle holds a value of the non-linear coordinates, and the mean and covariance of the `n` linear
ones given its path. The non-linear coordinates are a function of `k` standard normal shocks, which covers
the first row, coordinates without noise and components that read each other's new values alike.

Means come from the model's own functions. Only the covariance needs their matrices, and where those do
not depend on the non-linear coordinates it is computed once for all particles.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.model.distributions import Gaussian
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.state_space import FlatStateSpace, ModelTrace
from latentzoo.inference.model.structure import Structure
from latentzoo.inference.runtime.linalg import LOG_2PI, sum_products
from latentzoo.inference.runtime.scalarization import map_particles

from .conditioning import Conditioning, condition_factor, multiply_batched
from .proposal import ShockProblem, propose_shocks

# The standard deviation that stands for zero, as a fraction of the value. It changes a density by its
# square, which is below rounding error, and is still a million rounding errors wide.
RELATIVE_RESOLUTION = 1e-10
DEFENSIVE_SHARE = 1 / 64  # of the particles, which are drawn from the transition
# The share where the innovation's covariance depends on the shocks, which the proposal ignores.
VARYING_COVARIANCE_DEFENSIVE_SHARE = 1 / 4


class AdaptedParticles(NamedTuple):
    """Particles, along the last axis of each array."""

    states: Array  # (dimension, particles); the linear coordinates hold their means
    factors: Any  # (n, n, particles): of the linear coordinates' covariance; None if it is shared
    parameters: Any = None  # (..., particles), if each particle has its own


class AdaptedKernel:
    """The proposal and the weight of one row.

    Args:
        traced_model: The model.
        build_system: Maps one particle's `parameters` to the model at those parameters.
    """

    def __init__(self, traced_model: ModelTrace, build_system: Callable[[Any], FlatStateSpace]) -> None:
        self._structure = traced_model.structure
        self._build_system = build_system
        self.linear_indices = np.flatnonzero(self._structure.is_linear)
        self._shock_indices = np.flatnonzero(~self._structure.is_linear)

    def propagate(
        self, particles: AdaptedParticles, key: Array, row: ModelInputs, shared: Conditioning | None = None
    ) -> tuple[AdaptedParticles, Array]:
        """Advance the particles by one row.

        Args:
            particles: The filtered particles of the row before. The first row ignores their states.
            key: PRNG key.
            row: One row of data.
            shared: The result of `condition` for this row, if the particles have no `factors`.

        Returns:
            The filtered particles, and their incremental log-weights of shape (particles,).
        """
        particle_count = particles.states.shape[-1]
        shocks = jnp.zeros((len(self._shock_indices), particle_count))
        log_weights = jnp.zeros(particle_count)
        conditioning = shared or self._condition_at_shocks(particles, shocks, row)
        if len(shocks):
            problem = self._build_problem(particles, conditioning.whitening, row)
            shocks, log_weights = propose_shocks(problem, particle_count, key)
            if not self._structure.has_constant_covariance:
                conditioning = self._condition_at_shocks(particles, shocks, row)
        states, innovations, other_log_densities = self._map_model(self._predict, particles, row)(shocks)
        residuals = multiply_batched(conditioning.whitening, innovations)
        log_weights += (
            other_log_densities + conditioning.log_normalizer - sum_products(residuals.T, residuals.T) / 2
        )
        states = self.shift_linear_coordinates(states, multiply_batched(conditioning.gain, innovations))
        factors = None if shared else conditioning.factor
        return AdaptedParticles(states, factors, particles.parameters), log_weights

    def shift_linear_coordinates(self, states: Array, shifts: Array) -> Array:
        """Add `shifts` (n, particles) to the linear coordinates of `states` (dimension, particles)."""
        return states + _spread_rows(shifts, self._structure.is_linear)

    def condition(self, particles: AdaptedParticles, new_states: Array, row: ModelInputs) -> Conditioning:
        """Condition the linear coordinates' covariance on `row`, given the others' `new_states`."""
        matrix, transition_factor = self.linearize_transition(particles, new_states, row)
        design, noise_factor, missing_count = self._map_matrices(self._linearize_observation, particles, row)(
            new_states
        )
        propagated = jnp.where(row.is_initial_step, 0.0, multiply_batched(matrix, particles.factors))
        conditioning = condition_factor(jnp.hstack([propagated, transition_factor]), design, noise_factor)
        # A missing value becomes a standard normal at zero, whose density is cancelled here.
        return conditioning._replace(log_normalizer=conditioning.log_normalizer + missing_count * LOG_2PI / 2)

    def linearize_transition(
        self, particles: AdaptedParticles, new_states: Array, row: ModelInputs
    ) -> tuple[Array, Array]:
        """Return the linear coordinates' transition matrix and noise factor, each (n, n, particles)."""
        block = np.ix_(self.linear_indices, self.linear_indices)

        def linearize(system: FlatStateSpace, row: ModelInputs, state: Array, new_state: Array) -> Any:
            def compute_mean(state: Array) -> tuple[Array, Array]:
                transition = system.get_gaussian_transition(state, new_state, row)
                return transition.loc, transition.scale_tril

            # In reverse mode, an undefined derivative in another coordinate does not spread.
            matrix, factor = jax.jacrev(compute_mean, has_aux=True)(state)
            factor = jnp.where(row.is_initial_step, system.initial_gaussian.scale_tril, factor)
            return matrix[block], factor[block]

        return self._map_matrices(linearize, particles, row)(particles.states, new_states)

    def _condition_at_shocks(
        self, particles: AdaptedParticles, shocks: Array, row: ModelInputs
    ) -> Conditioning:
        return self.condition(particles, self._map_model(self._advance_state, particles, row)(shocks), row)

    def _build_problem(self, particles: AdaptedParticles, whitening: Array, row: ModelInputs) -> ShockProblem:
        def compute_innovations(*arguments: Any) -> Array:
            return self._predict(*arguments)[1]

        def linearize_innovations(*arguments: Any) -> Array:
            value, jacobian = _linearize(partial(compute_innovations, *arguments[:-1]), arguments[-1])
            return jnp.column_stack([value, jacobian])

        def find_sign_changes(system: FlatStateSpace, row: ModelInputs, state: Array) -> Array:
            advance_state = partial(self._advance_state, system, row, state)
            mean, jacobian = _linearize(advance_state, jnp.zeros(len(self._shock_indices)))
            return -mean[self._shock_indices] / jnp.diagonal(jacobian[self._shock_indices])

        def whiten(function: Callable[..., Array]) -> Callable[[Any, Array], Array]:
            return lambda pair, shocks: multiply_batched(
                pair[1], self._map_model(function, pair[0], row)(shocks)
            )

        is_constant = self._structure.has_constant_covariance
        return ShockProblem(
            particles=(particles, whitening),
            compute_residuals=whiten(compute_innovations),
            linearize=whiten(linearize_innovations),
            find_sign_changes=lambda pair: self._map_model(find_sign_changes, pair[0], row)(),
            is_sign_symmetric=self._structure.is_sign_symmetric[self._shock_indices],
            has_single_mode=self._structure.has_single_mode,
            defensive_share=DEFENSIVE_SHARE if is_constant else VARYING_COVARIANCE_DEFENSIVE_SHARE,
        )

    def _map_model(
        self, function: Callable[..., Any], particles: AdaptedParticles, row: ModelInputs
    ) -> Callable[..., Any]:
        """Map `function(system, row, state, ...)` over the particles and any further arguments."""
        if particles.parameters is not None:  # split into scalars, the whole program would compile slowly
            return partial(self._map_matrices(function, particles, row), particles.states)
        return partial(map_particles(partial(function, self._build_system(None), row)), particles.states)

    def _map_matrices(
        self, function: Callable[..., Any], particles: AdaptedParticles, row: ModelInputs
    ) -> Callable[..., Any]:
        """Map `function(system, row, ...)` over the last axis, without splitting arrays into scalars."""

        def call_function(parameters: Any, *arguments: Any) -> Any:
            return function(self._build_system(parameters), row, *arguments)

        return partial(jax.vmap(call_function, -1, -1), particles.parameters)

    # The remaining methods take one particle.

    def _advance_state(self, system: FlatStateSpace, row: ModelInputs, state: Array, shocks: Array) -> Array:
        return self._sample_state(system, row, state, shocks)[0]

    def _sample_state(
        self, system: FlatStateSpace, row: ModelInputs, state: Array, shocks: Array
    ) -> tuple[Array, Array]:
        """Return the new state, with the linear coordinates' predicted mean; and NaN if it is invalid."""
        noise = _spread_rows(shocks, ~self._structure.is_linear)
        new_state, validity = system.transform_transition_noise(state, noise, row)
        return (
            jnp.where(row.is_initial_step, system.initial_gaussian.transform_noise(noise), new_state),
            jnp.where(row.is_initial_step, system.nan_if_invalid, validity),
        )

    def _predict(
        self, system: FlatStateSpace, row: ModelInputs, state: Array, shocks: Array
    ) -> tuple[Array, Array, Array]:
        """Return the new state, the normal series' innovations, and the other series' log-density."""
        new_state, log_density = self._sample_state(system, row, state, shocks)
        gaussian, values, validity = system.join_gaussian_observations(new_state, row)
        other_groups = [
            group
            for group in system.layout.observation_groups
            if group not in self._structure.gaussian_groups
        ]
        if other_groups:
            log_density += system.compute_observation_log_density(new_state, row, other_groups)
        return new_state, jnp.where(jnp.isnan(values), 0.0, values - gaussian.loc), log_density + validity

    def _linearize_observation(
        self, system: FlatStateSpace, row: ModelInputs, state: Array
    ) -> tuple[Array, Array, Array]:
        """Return the design (p, n), the noise's factor (p, columns) and the number of missing values."""

        def compute_mean(state: Array) -> tuple[Array, tuple[Gaussian, Array]]:
            gaussian, values, _ = system.join_gaussian_observations(state, row)
            return gaussian.loc, (gaussian, values)

        jacobian, (gaussian, values) = jax.jacrev(compute_mean, has_aux=True)(state)
        is_missing = jnp.isnan(values)
        is_noise_free = ~(jnp.abs(jnp.diagonal(gaussian.scale_tril)) > 0)
        resolution = jnp.where(is_noise_free, compute_resolution(values, gaussian.loc), 0.0)
        extra_noise = jnp.diag(jnp.where(is_missing, 1.0, resolution))
        noise_factor = jnp.where(is_missing[:, None], 0.0, gaussian.scale_tril)
        is_diagonal = gaussian.scale.ndim == 1
        return (
            jnp.where(is_missing[:, None], 0.0, jacobian[:, self.linear_indices]),
            noise_factor + extra_noise if is_diagonal else jnp.hstack([noise_factor, extra_noise]),
            is_missing.sum(),
        )


def sample_linear_coordinates(structure: Structure, particles: AdaptedParticles, noise: Array) -> Array:
    """Return states (dimension, particles) from standard normal `noise` of that shape. Needs `factors`."""
    shifts = multiply_batched(particles.factors, noise[np.flatnonzero(structure.is_linear)])
    return particles.states + _spread_rows(shifts, structure.is_linear)


def compute_resolution(values: Array, predictions: Array) -> Array:
    """Return the standard deviation that stands for zero noise between `values` and their `predictions`."""
    magnitude = jnp.where(values != 0, jnp.abs(values), jnp.abs(predictions))
    return RELATIVE_RESOLUTION * jnp.where(magnitude > 0, magnitude, 1.0)


def _linearize(function: Callable[[Array], Array], point: Array) -> tuple[Array, Array]:
    jacobian, value = jax.jacfwd(lambda point: (function(point),) * 2, has_aux=True)(point)
    return value, jacobian


def _spread_rows(rows: Array, mask: np.ndarray) -> Array:
    """Return an array whose first axis has `rows` where `mask` is true, and zeros elsewhere."""
    remaining_rows = iter(rows)
    return jnp.stack([next(remaining_rows) if flag else jnp.zeros(rows.shape[1:]) for flag in mask])
