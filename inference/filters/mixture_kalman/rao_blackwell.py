"""The Rao-Blackwellised particle filter (Chen and Liu 2000; Doucet, Godsill and Andrieu 2000).

Particles sample only the coordinates that are not linear and Gaussian. Each carries a Kalman filter for
the rest, which therefore adds no Monte Carlo noise. Discrete components with few outcomes are enumerated:
every particle tries each combination of outcomes (a branch), and resampling selects among them after the
row's observations, so a rare jump is never missed.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo._base.errors import require_count
from latentzoo.inference.filters.kalman.step import (
    linearize_transition,
    pack_initial_moments,
    pack_moments,
    predict_moments,
    unpack_moments,
)
from latentzoo.inference.filters.kalman.student_t import count_student_t_series, update_with_student_t
from latentzoo.inference.filters.particle.bootstrap import sample_transition
from latentzoo.inference.filters.particle.feynman_kac import FeynmanKacModel
from latentzoo.inference.filters.particle.random_numbers import draw_lattice_normals
from latentzoo.inference.filters.particle.resampling import resample_branches
from latentzoo.inference.filters.particle.smc import SmcStep, compute_fast_log
from latentzoo.inference.model.distributions import Gaussian
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import cholesky, multiply_matrices, solve_lower, sum_products
from latentzoo.inference.runtime.scalarization import map_particles

# Added to the diagonal of a covariance, which may be singular, before its Cholesky factorization.
RELATIVE_JITTER = 1e-10  # fraction of each variance
ABSOLUTE_JITTER = 1e-200  # for a variance of exactly zero
# Fraction of the filtered variance; keeps a smoothed variance of zero from rounding to a negative one.
SMOOTHING_JITTER = 1e-12


class RaoBlackwellParticle(NamedTuple):
    """A sample of the non-linear coordinates, with the packed moments of the linear ones."""

    state: Array  # (dimension,); its linear coordinates are ignored
    predicted: Array
    filtered: Array
    branch_log_probability: Array
    precision_noise: Array  # one standard normal per Student-t series


class RaoBlackwellModel(FeynmanKacModel):
    """Each particle is a `RaoBlackwellParticle`."""

    def __init__(self, system: FlatStateSpace) -> None:
        super().__init__(system)
        self.linear_mask = system.traced_model.structure.is_linear
        self.linear_indices = np.flatnonzero(self.linear_mask)
        self.branches = system.traced_model.structure.enumerated_states
        if len(self.branches) > 1:
            self.resample = partial(resample_branches, len(self.branches))
            self.resample_correlated = self.resample

    def allocate_particles(self, particle_count: int) -> RaoBlackwellParticle:
        require_count("particles", particle_count, len(self.branches))
        linear_count = len(self.linear_indices)
        moments = jnp.zeros((linear_count + 1, linear_count, particle_count))
        noise = jnp.zeros((count_student_t_series(self.system), particle_count))
        states = super().allocate_particles(particle_count)
        return RaoBlackwellParticle(states, moments, moments, jnp.zeros(particle_count), noise)

    def propagate(
        self, particles: RaoBlackwellParticle, key: Array, inputs: ModelInputs
    ) -> tuple[RaoBlackwellParticle, Array]:
        system = self.system
        initial_moments = pack_initial_moments(system, self.linear_mask)

        def apply_kalman_step(
            particle: RaoBlackwellParticle, state: Array, noise: Array
        ) -> tuple[Array, ...]:
            state = jnp.where(self.linear_mask, 0.0, state)
            transition = linearize_transition(system, self.linear_mask, particle.state, state, inputs)
            predicted = jnp.where(
                inputs.is_initial_step, initial_moments, predict_moments(particle.filtered, transition)
            )
            filtered, score = update_with_student_t(system, predicted, state, inputs, noise, compute_fast_log)
            return state, predicted, filtered, score

        particle_count = len(particles.branch_log_probability)
        branch_count = len(self.branches)
        branch_indices = np.arange(particle_count) // (particle_count // branch_count) % branch_count
        branches = jnp.asarray(self.branches[branch_indices].T)
        states, log_probabilities = sample_transition(system, particles.state, key, inputs, branches)
        noise = draw_lattice_normals(jax.random.fold_in(key, 3), particles.precision_noise.shape)
        states, predicted, filtered, scores = map_particles(apply_kalman_step)(particles, states, noise)
        new_particles = RaoBlackwellParticle(states, predicted, filtered, log_probabilities, noise)
        return new_particles, scores + log_probabilities

    def get_predictive_log_weights(self, step: SmcStep) -> Array:
        return jax.nn.log_softmax(step.prior_log_weights + step.particle_set.particles.branch_log_probability)

    def sample_states(self, particle: RaoBlackwellParticle, noise: Array) -> tuple[Array, Array]:
        predicted_state = self._sample_linear_coordinates(particle.state, particle.predicted, noise)
        filtered_state = self._sample_linear_coordinates(particle.state, particle.filtered, noise)
        return predicted_state, filtered_state

    def compute_log_predictive(self, particle: RaoBlackwellParticle, row: ModelInputs) -> Array:
        noise = particle.precision_noise
        return update_with_student_t(self.system, particle.predicted, particle.state, row, noise)[1]

    def sample_backward(
        self, particle: RaoBlackwellParticle, next_state: Array, noise: Array, next_inputs: ModelInputs
    ) -> tuple[Array, Array]:
        transition = linearize_transition(
            self.system, self.linear_mask, particle.state, next_state, next_inputs
        )
        (mean,), covariance = unpack_moments(particle.filtered)
        (next_mean,), next_covariance = unpack_moments(predict_moments(particle.filtered, transition))
        predictive = Gaussian(next_mean, _compute_jittered_cholesky(next_covariance))
        gain = solve_lower(predictive.scale, multiply_matrices(transition.matrix, covariance)).T
        smoothed_mean = mean + sum_products(
            gain, predictive.whiten(next_state[self.linear_indices] - predictive.loc)
        )
        smoothed_covariance = covariance - multiply_matrices(gain, gain.T)
        smoothed_covariance += jnp.diag(jnp.diagonal(covariance)) * SMOOTHING_JITTER
        log_weight = self.system.compute_transition_log_density(
            particle.state, next_state, next_inputs, self.linear_mask
        )
        log_weight += predictive.compute_log_density(next_state[self.linear_indices])
        smoothed = pack_moments(smoothed_mean, smoothed_covariance)
        return log_weight, self._sample_linear_coordinates(particle.state, smoothed, noise)

    def _sample_linear_coordinates(self, state: Array, moments: Array, noise: Array) -> Array:
        (mean,), covariance = unpack_moments(moments)
        z = mean + sum_products(_compute_jittered_cholesky(covariance), noise[self.linear_indices])
        return state.at[self.linear_indices].set(z)


def _compute_jittered_cholesky(covariance: Array) -> Array:
    return cholesky(covariance + jnp.diag(jnp.diagonal(covariance) * RELATIVE_JITTER + ABSOLUTE_JITTER))
