"""The interface between a state-space model and the SMC loop, and the forward passes built on it.

A Feynman-Kac model (Del Moral 2004; Chopin and Papaspiliopoulos 2020, chapter 5) is a proposal kernel
with an incremental weight. The bootstrap, guided and Rao-Blackwellised filters each define one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.filters.base import ColumnSubsets, WeightedSamples, build_subset_masks
from latentzoo.inference.model.inputs import ModelInputs, mask_observations
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.scalarization import map_particles

from .random_numbers import draw_standard_normals
from .resampling import resample_adaptively, resample_sorted, resample_systematic
from .smc import ParticleSet, Resampler, SmcStep, build_uniform_set, run_smc

RUN_COUNT = 8  # independent runs per kernel call: enough for a usable standard deviation
# Nats. Larger increments come only from extreme parameters, and their sum is rounding error.
MAX_LOGLIK_INCREMENT = 1e10


class FeynmanKacModel(ABC):
    """How particles are proposed and weighted for one model at given parameters.

    Attributes:
        system: The state-space model.
        inputs: What `propagate` receives on each row: a pytree with leaves of shape (rows, ...).
        resample: The resampler of ordinary runs.
        resample_correlated: The resampler of runs whose estimates must be correlated.
    """

    def __init__(self, system: FlatStateSpace) -> None:
        self.system = system
        self.inputs: Any = system.inputs
        self.resample: Resampler = resample_adaptively
        self.resample_correlated: Resampler = resample_sorted

    def run_smc(
        self,
        particle_count: int,
        key: Array,
        record: Callable[[SmcStep, Any], Any],
        is_correlated: bool = False,
    ) -> Any:
        """Return `record(step, inputs)` of every row, stacked. See `smc.run_smc`."""
        resample = self.resample_correlated if is_correlated else self.resample
        initial_set = build_uniform_set(self.allocate_particles(particle_count))
        return run_smc(self.propagate, resample, initial_set, key, self.inputs, record)

    def allocate_particles(self, particle_count: int) -> Any:
        """Return placeholder particles, whose values the first row ignores."""
        return jnp.zeros((self.system.dimension, particle_count))

    @abstractmethod
    def propagate(self, particles: Any, key: Array, inputs: Any) -> tuple[Any, Array]:
        """Return all particles after one row, and their incremental log-weights, shape (particles,)."""

    def get_predictive_log_weights(self, step: SmcStep) -> Array:
        """Return the propagated particles' log-weights before the row's observations."""
        return step.prior_log_weights

    def get_row(self, inputs: Any) -> ModelInputs:
        """Return the row of data within one row's `inputs`."""
        return inputs

    def sample_states(self, particle: Any, noise: Array) -> tuple[Array, Array]:
        """Return one particle's predicted and filtered state, from standard normal `noise` (dimension,)."""
        return particle, particle

    def compute_log_predictive(self, particle: Any, row: ModelInputs) -> Array:
        """Return the log-density of the observations in `row`, given one propagated particle."""
        return self.system.compute_observation_log_density(particle, row)

    def sample_backward(
        self, particle: Any, next_state: Array, noise: Array, next_inputs: Any
    ) -> tuple[Array, Array]:
        """Evaluate one particle as the ancestor of a smoothed state.

        Args:
            particle: A filtered particle.
            next_state: The smoothed state on the next row, shape (dimension,).
            noise: Standard normal, shape (dimension,).
            next_inputs: The next row's inputs.

        Returns:
            The particle's backward log-weight, and a draw of its state given `next_state`.
        """
        return self.system.compute_transition_log_density(
            particle, next_state, self.get_row(next_inputs)
        ), particle

    def summarize_step(
        self, step: SmcStep, inputs: Any, noise: Array, masks: np.ndarray
    ) -> tuple[Array, Array, Array]:
        """Compute one row's states and scores.

        Args:
            step: The row's result.
            inputs: The row's inputs.
            noise: Standard normal, shape (dimension, particles).
            masks: Subsets of the series, shape (subsets, observed columns).

        Returns:
            The predicted and the filtered states, each of shape (dimension, particles), and the scores.
        """
        particles = step.particle_set.particles
        predicted_states, filtered_states = map_particles(self.sample_states)(particles, noise)
        predicted_set = ParticleSet(particles, self.get_predictive_log_weights(step))
        scores = compute_subset_scores(self.compute_log_predictive, predicted_set, inputs, masks)
        return predicted_states, filtered_states, scores

    def evaluate_ancestors(
        self, particles: Any, next_states: Array, noise: Array, inputs: Any, next_inputs: Any
    ) -> tuple[Array, Array]:
        """Apply `sample_backward` to all `particles`. On the last row, the states are the filtered ones."""
        sample_backward = map_particles(partial(self.sample_backward, next_inputs=next_inputs))
        log_weights, states = sample_backward(particles, next_states, noise)
        filtered_states = map_particles(self.sample_states)(particles, noise)[1]
        return log_weights, jnp.where(self.get_row(next_inputs).is_initial_step, filtered_states, states)


def compute_run_logliks(
    system: FlatStateSpace,
    model_class: type[FeynmanKacModel],
    particle_count: int,
    key: Array,
    first_run_index: Array,
    run_count: Array,
    *model_arguments: Any,
) -> Array:
    """Return the log-likelihoods of `run_count` independent runs, padded to shape (RUN_COUNT,)."""
    model = model_class(system, *model_arguments)

    def add_run(index: Array, logliks: Array) -> Array:
        run_key = jax.random.fold_in(key, first_run_index + index)
        increments = model.run_smc(particle_count, run_key, _get_loglik_increment)
        return logliks.at[index].set(_sum_increments(system, increments))

    return jax.lax.fori_loop(0, run_count, add_run, jnp.zeros(RUN_COUNT)) + system.nan_if_invalid


def compute_cumulative_logliks(
    system: FlatStateSpace, model_class: type[FeynmanKacModel], particle_count: int, key: Array
) -> Array:
    """Return one run's log-likelihood up to each row, shape (rows,). The proposal must not look ahead."""
    return (
        model_class(system).run_smc(particle_count, key, _get_loglik_increment).cumsum()
        + system.nan_if_invalid
    )


def compute_correlated_loglik(
    system: FlatStateSpace,
    model_class: type[FeynmanKacModel],
    particle_count: int,
    row_seeds: Array,
    *model_arguments: Any,
) -> Array:
    """Return a log-likelihood that changes little when the parameters and few of `row_seeds` (rows,) do."""
    model = model_class(system, *model_arguments)
    row_keys = jax.vmap(jax.random.key)(row_seeds)
    increments = model.run_smc(particle_count, row_keys, _get_loglik_increment, is_correlated=True)
    return _sum_increments(system, increments) + system.nan_if_invalid


def compute_subset_scores(
    log_density: Callable[[Any, ModelInputs], Array],
    predicted: ParticleSet,
    row: ModelInputs,
    masks: np.ndarray,
) -> Array:
    """Compute the log predictive density of subsets of one row's observations.

    Args:
        log_density: The log-density of a row given one particle.
        predicted: Particles that are not conditioned on `row`.
        row: One row of data.
        masks: Boolean, shape (subsets, observed columns).

    Returns:
        Shape (subsets,).
    """

    def compute_score(mask: Array) -> Array:
        compute_densities = map_particles(
            lambda particle: log_density(particle, mask_observations(row, mask))
        )
        return jax.nn.logsumexp(predicted.log_weights + compute_densities(predicted.particles))

    return jax.vmap(compute_score)(jnp.asarray(masks))


def run_filter(
    system: FlatStateSpace,
    model_class: type[FeynmanKacModel],
    particle_count: int,
    stored_count: int,
    subsets: ColumnSubsets,
    key: Array,
) -> tuple[WeightedSamples, WeightedSamples, Array, Array]:
    """Return the fields of a `FilterOutput`, with the particles resampled to `stored_count` per row."""
    model = model_class(system)
    masks = build_subset_masks(subsets, len(system.layout.observed_columns))
    run_key, sample_key = jax.random.split(key)
    noise = draw_standard_normals(sample_key, (system.dimension, particle_count))

    def build_samples(states: Array, log_weights: Array) -> WeightedSamples:
        if stored_count == particle_count:
            return WeightedSamples(states.T, jnp.exp(log_weights))
        points = states.T[resample_systematic(sample_key, jnp.exp(log_weights), stored_count)]
        return WeightedSamples(points, jnp.full(stored_count, 1 / stored_count))

    def record(step: SmcStep, inputs: Any) -> Any:
        predicted_states, filtered_states, scores = model.summarize_step(step, inputs, noise, masks)
        predicted = build_samples(predicted_states, model.get_predictive_log_weights(step))
        filtered = build_samples(filtered_states, step.particle_set.log_weights)
        return predicted, filtered, scores, step.ess

    return model.run_smc(particle_count, run_key, record)


def _get_loglik_increment(step: SmcStep, inputs: Any) -> Array:
    return step.loglik_increment


def _sum_increments(system: FlatStateSpace, increments: Array) -> Array:
    increments = jnp.where(system.inputs.is_valid_step, increments, 0.0)
    return jnp.where(increments.max() > MAX_LOGLIK_INCREMENT, -jnp.inf, increments.sum())
