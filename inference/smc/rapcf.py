"""The regularized auxiliary particle chain filter, RAPCF (Wu et al. 2014, after Liu and West 2001).

Each particle holds a state and parameters. When the weights have become uneven, the parameters
shrink toward their mean, the particles are resampled by how well they predict the next row, and a
jitter restores the parameters' covariance. The cost of a row is constant, but the jitter makes the
posterior approximate. This module holds the traced functions, which run one island.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.filters.particle.random_numbers import draw_standard_normals
from latentzoo.inference.filters.particle.resampling import resample_systematic
from latentzoo.inference.filters.particle.smc import normalize_log_weights, take_particles
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.parameters import ParameterSpace
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import cholesky

from .online_proposals import AdaptedProposal, BootstrapProposal

_DRAW_COUNT = 128  # per island and row; storing all particles would exhaust memory
_MIN_ESS_FRACTION = 0.5  # each jitter blurs the posterior, so resampling waits until the ESS is this low
# The look-ahead ignores the state's noise, so it is flattened, and floored to bound the second-stage weights.
_LOOKAHEAD_EXPONENT = 0.5
_LOOKAHEAD_FLOOR = 2  # log units below the mean look-ahead density


class OnlineParticles(NamedTuple):
    """Each particle's unconstrained parameters, state and normalized log-weight, with particles last."""

    points: Any
    states: Any
    log_weights: Any


class RowInfo(NamedTuple):
    """The filter's output at one row."""

    score: Any  # the log predictive density
    unconstrained_draws: Any  # (draws, dimension)
    reported_draws: Any  # (draws, reported parameters)


def sample_initial_states(space: ParameterSpace, points: Array, inputs: ModelInputs, seed: Array) -> Array:
    """Return states of shape (particles, state coordinates) for `points` of shape (particles, dimension)."""

    def sample_state(point: Array, key: Array) -> Array:
        state_space = FlatStateSpace(space.traced_model, space.transform_point(point)[0], inputs)
        noise_key, sample_key = jax.random.split(key)
        noise = jax.random.normal(noise_key, (state_space.dimension,))
        return state_space.sample_initial(noise, sample_key) + state_space.nan_if_invalid

    return jax.vmap(sample_state)(points, jax.random.split(jax.random.key(seed), len(points)))


def filter_rows(
    space: ParameterSpace,
    is_adapted: bool,
    particles: OnlineParticles,
    inputs: ModelInputs,
    shrinkage: Array,
    seed: Array,
) -> tuple[OnlineParticles, RowInfo]:
    """Return the particles after the rows of `inputs`, and the output with a leading axis of rows."""
    proposal = AdaptedProposal(space) if is_adapted else BootstrapProposal(space)
    keys = jax.random.split(jax.random.key(seed), len(inputs.is_valid_step) + 1)
    particles = particles._replace(states=proposal.expand_states(particles.states))
    particles, info = jax.lax.scan(
        partial(_filter_row, space, proposal, shrinkage), particles, (inputs, keys[:-1])
    )
    return particles._replace(states=proposal.sample_states(particles.states, keys[-1])), info


def _filter_row(
    space: ParameterSpace,
    proposal: AdaptedProposal | BootstrapProposal,
    shrinkage: Array,
    particles: OnlineParticles,
    row_and_key: tuple[ModelInputs, Array],
) -> tuple[OnlineParticles, RowInfo]:
    row, key = row_and_key
    lookahead_key, ancestor_key, jitter_key, noise_key, transition_key, draw_key = jax.random.split(key, 6)
    particle_count = len(particles.log_weights)
    weights = jnp.exp(particles.log_weights)
    mean = particles.points @ weights[:, None]
    deviations = particles.points - mean
    covariance_factor = cholesky((deviations * weights) @ deviations.T)
    needs_resampling = 1 / (weights**2).sum() < _MIN_ESS_FRACTION * particle_count
    shrinkage = jnp.where(needs_resampling, shrinkage, 1.0)
    shrunk_points = shrinkage * particles.points + (1 - shrinkage) * mean

    def resample_particles() -> OnlineParticles:
        log_lookahead = proposal.look_ahead(shrunk_points, particles.states, row, lookahead_key)
        log_lookahead *= _LOOKAHEAD_EXPONENT
        log_floor = jax.nn.logsumexp(particles.log_weights + log_lookahead) - _LOOKAHEAD_FLOOR
        log_lookahead = jnp.logaddexp(log_lookahead, log_floor)
        log_probabilities, log_normalizer, _ = normalize_log_weights(particles.log_weights + log_lookahead)
        ancestor_indices = resample_systematic(ancestor_key, jnp.exp(log_probabilities))
        jitter_factor = jnp.sqrt(1 - shrinkage**2) * covariance_factor
        jitter = jitter_factor @ draw_standard_normals(jitter_key, particles.points.shape)
        return OnlineParticles(
            shrunk_points[:, ancestor_indices] + jitter,
            take_particles(particles.states, ancestor_indices),
            log_normalizer - log_lookahead[ancestor_indices] - np.log(particle_count),
        )

    points, states, prior_log_weights = jax.lax.cond(needs_resampling, resample_particles, lambda: particles)
    states, log_densities = proposal.propagate(points, states, row, noise_key, transition_key)
    log_weights, score, _ = normalize_log_weights(prior_log_weights + log_densities)
    updated = OnlineParticles(points, states, log_weights)
    updated = jax.tree.map(partial(jnp.where, row.is_valid_step), updated, particles)
    draws = updated.points[:, resample_systematic(draw_key, jnp.exp(updated.log_weights), _DRAW_COUNT)].T
    return updated, RowInfo(score, draws, jax.vmap(space.compute_reported)(draws))
