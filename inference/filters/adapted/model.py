"""The adapted filter as a Feynman-Kac model, with its states, scores and backward kernel."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.filters.particle.bootstrap import sample_transition
from latentzoo.inference.filters.particle.feynman_kac import FeynmanKacModel
from latentzoo.inference.filters.particle.resampling import resample_systematic
from latentzoo.inference.filters.particle.smc import SmcStep, take_particles
from latentzoo.inference.model.inputs import ModelInputs, mask_observations
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.scalarization import map_particles

from .conditioning import Conditioning, condition_factor, multiply_batched
from .kernel import AdaptedKernel, AdaptedParticles, compute_resolution, sample_linear_coordinates
from .proposal import list_sign_flips

# Particles for the score of a subset of the series, each of which needs a proposal of its own. Its error
# is then about 0.02 nats.
SUBSET_PARTICLE_COUNT = 1024


class AdaptedInputs(NamedTuple):
    """A row of data, with the covariances that all particles share, or None for each if they do not."""

    row: ModelInputs
    conditioning: Conditioning | None
    previous_factor: Any  # (n, n, 1): of the filtered covariance on the row before


class ParticlePair(NamedTuple):
    """Filtered particles with their ancestors, from which the predictions are made."""

    current: AdaptedParticles
    previous: AdaptedParticles


class AdaptedModel(FeynmanKacModel):
    """The particles are a `ParticlePair`."""

    def __init__(self, system: FlatStateSpace) -> None:
        super().__init__(system)
        self._structure = system.traced_model.structure
        self._kernel = AdaptedKernel(system.traced_model, lambda parameters: system)
        self._linear_count = len(self._kernel.linear_indices)
        # Shared matrices are the same at any state, and this one is in the model's domain.
        self._reference_state = system.initial_gaussian.loc[:, None]
        self.inputs = AdaptedInputs(system.inputs, None, None)
        if self._structure.has_constant_covariance:
            initial_factor = jnp.zeros((self._linear_count, self._linear_count, 1))
            self.inputs = jax.lax.scan(self._advance_shared_factor, initial_factor, system.inputs)[1]

    def allocate_particles(self, particle_count: int) -> ParticlePair:
        factors = None
        if not self._structure.has_constant_covariance:
            factors = jnp.zeros((self._linear_count, self._linear_count, particle_count))
        particles = AdaptedParticles(super().allocate_particles(particle_count), factors)
        return ParticlePair(particles, particles)

    def propagate(
        self, particles: ParticlePair, key: Array, inputs: AdaptedInputs
    ) -> tuple[ParticlePair, Array]:
        current, log_weights = self._kernel.propagate(particles.current, key, inputs.row, inputs.conditioning)
        return ParticlePair(current, particles.current), log_weights

    def get_row(self, inputs: AdaptedInputs) -> ModelInputs:
        return inputs.row

    def summarize_step(
        self, step: SmcStep, inputs: AdaptedInputs, noise: Array, masks: np.ndarray
    ) -> tuple[Array, Array, Array]:
        current, previous = step.particle_set.particles
        transition_key, subset_key = jax.random.split(step.key)
        previous_states = self._sample_states(previous, inputs.previous_factor, noise)
        predicted_states = sample_transition(self.system, previous_states, transition_key, inputs.row)[0]
        filtered_states = self._sample_states(current, _get_shared_factor(inputs), noise)
        scores = jnp.full(len(masks), step.loglik_increment)
        if len(partial_indices := np.flatnonzero(~masks.all(axis=1))):
            partial_scores = self._score_subsets(step, inputs, subset_key, masks[partial_indices])
            scores = scores.at[partial_indices].set(partial_scores)
        return predicted_states, filtered_states, scores

    def evaluate_ancestors(
        self, particles: ParticlePair, next_states: Array, noise: Array, inputs: Any, next_inputs: Any
    ) -> tuple[Array, Array]:
        kernel = self._kernel
        current = particles.current
        next_row = next_inputs.row
        is_linear = self._structure.is_linear

        def compute_transition(state: Array, next_state: Array) -> tuple[Array, Array]:
            images = np.where(list_sign_flips(self._structure.is_sign_symmetric), -1.0, 1.0)
            log_densities = [
                self.system.compute_transition_log_density(state, signs * next_state, next_row, is_linear)
                for signs in images
            ]
            innovation = next_state - self.system.get_gaussian_transition(state, next_state, next_row).loc
            return jax.nn.logsumexp(jnp.stack(log_densities)), innovation[kernel.linear_indices]

        log_weights, innovations = map_particles(compute_transition)(current.states, next_states)
        filtered_states = self._sample_states(current, _get_shared_factor(inputs), noise)
        if not self._linear_count:
            return log_weights, filtered_states

        ancestors = current
        descendants = next_states
        if inputs.conditioning:
            ancestors = AdaptedParticles(self._reference_state, inputs.conditioning.factor)
            descendants = self._reference_state
        matrix, noise_factor = kernel.linearize_transition(ancestors, descendants, next_row)
        magnitudes = jnp.abs(next_states[kernel.linear_indices]).mean(axis=1)
        resolution = jnp.diag(compute_resolution(magnitudes, magnitudes))[..., None]
        noise_factor = jnp.hstack([noise_factor, jnp.broadcast_to(resolution, noise_factor.shape)])
        backward = condition_factor(ancestors.factors, matrix, noise_factor)
        residuals = multiply_batched(backward.whitening, innovations)
        log_weights += backward.log_normalizer - (residuals**2).sum(axis=0) / 2
        means = kernel.shift_linear_coordinates(current.states, multiply_batched(backward.gain, innovations))
        smoothed_states = self._sample_states(AdaptedParticles(means, None), backward.factor, noise)
        return log_weights, jnp.where(next_row.is_initial_step, filtered_states, smoothed_states)

    def _advance_shared_factor(self, factor: Array, row: ModelInputs) -> tuple[Array, AdaptedInputs]:
        reference = AdaptedParticles(self._reference_state, factor)
        conditioning = self._kernel.condition(reference, self._reference_state, row)
        return conditioning.factor, AdaptedInputs(row, conditioning, factor)

    def _sample_states(self, particles: AdaptedParticles, shared_factor: Any, noise: Array) -> Array:
        if particles.factors is None:
            particles = particles._replace(factors=shared_factor)
        return sample_linear_coordinates(self._structure, particles, noise)

    def _score_subsets(self, step: SmcStep, inputs: AdaptedInputs, key: Array, masks: np.ndarray) -> Array:
        """Repeat the row for each of `masks` (subsets, observed columns), with only those series observed."""
        resampling_key, proposal_key = jax.random.split(key)
        particle_count = min(len(step.prior_log_weights), SUBSET_PARTICLE_COUNT)
        indices = resample_systematic(resampling_key, jnp.exp(step.prior_log_weights), particle_count)
        ancestors = take_particles(step.particle_set.particles.previous, indices)

        def compute_score(mask: Array) -> Array:
            row = mask_observations(inputs.row, mask)
            shared = None
            if inputs.conditioning:
                shared = self._advance_shared_factor(inputs.previous_factor, row)[1].conditioning
            log_weights = self._kernel.propagate(ancestors, proposal_key, row, shared)[1]
            return jax.nn.logsumexp(log_weights) - np.log(particle_count)

        return jax.lax.map(compute_score, masks)


def _get_shared_factor(inputs: AdaptedInputs) -> Any:
    return inputs.conditioning.factor if inputs.conditioning else None
