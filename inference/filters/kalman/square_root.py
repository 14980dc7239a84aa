"""The square-root form of the Kalman step, an array algorithm (Morf and Kailath 1975).

The covariance is held as a factor S with covariance SᵀS, so rounding error is relative to standard
deviations and not to variances. "Packed factors" are the packed moments of `step` with S in place of the
covariance. No noise covariance is inverted, so any may be singular.

A series that the past and the earlier series determine has no density. It adds nothing to the
log-likelihood if it has the determined value, and minus infinity otherwise.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.model.distributions import Gaussian
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.state_space import FlatStateSpace, concatenate_gaussians
from latentzoo.inference.runtime.linalg import LOG_2PI, triangularize

from .step import expand_targets, linearize_observation, pack_moments, unpack_moments

# A noise-free value is determined if conditioning leaves less than this fraction of its standard
# deviation: rounding error, times a condition number of up to 1e6.
DETERMINED_TOLERANCE = 1e-10
CONSISTENCY_TOLERANCE = 1e-8  # fraction of its terms' magnitude by which a determined value may differ


class FactoredTransition(NamedTuple):
    """z' ~ N(matrix·z + intercept, noise_factor·noise_factorᵀ)."""

    matrix: Array  # (n, n)
    intercept: Array  # (n,)
    noise_factor: Array  # (n, n), lower triangular


class FactoredObservation(NamedTuple):
    """target ~ N(design·z, noise_factor·noise_factorᵀ). A missing series is zero in all three."""

    design: Array  # (series, n)
    target: Array  # (series,)
    noise_factor: Array  # (series, series), lower triangular
    log_constant: Array
    residual: Array  # empty, as in an uncollapsed `WhitenedObservation`


def build_transition(system: FlatStateSpace, row: ModelInputs) -> FactoredTransition:
    """Return the transition of a linear Gaussian model into `row`."""
    origin = jnp.zeros(system.dimension)

    def compute_mean(state: Array) -> tuple[Array, Gaussian]:
        gaussian = system.get_gaussian_transition(state, origin, row)
        return gaussian.loc, gaussian

    matrix, gaussian = jax.jacfwd(compute_mean, has_aux=True)(origin)
    return FactoredTransition(matrix, gaussian.loc, gaussian.scale_tril)


def build_observation(system: FlatStateSpace, row: ModelInputs) -> FactoredObservation:
    """Return the observations of a linear Gaussian model on `row`, one scalar for each normal series."""
    dimension = system.dimension
    groups, log_constant = linearize_observation(system, np.ones(dimension, bool), jnp.zeros(dimension), row)
    empty = jnp.zeros(0)
    noise = concatenate_gaussians([Gaussian(empty, empty), *(group.noise for group in groups)])
    values = jnp.concatenate([empty, *(group.values for group in groups)])
    design = jnp.concatenate([jnp.zeros((0, dimension)), *(group.loading for group in groups)])
    for group in groups:
        log_constant += jnp.where(jnp.isnan(group.values).all(), 0.0, group.nan_if_invalid)
    is_missing = jnp.isnan(values)
    return FactoredObservation(
        design=jnp.where(is_missing[:, None], 0.0, design),
        target=jnp.where(is_missing, 0.0, values - noise.loc),
        noise_factor=jnp.where(is_missing[:, None], 0.0, noise.scale_tril),
        log_constant=log_constant - len(values) * LOG_2PI / 2,
        residual=empty,
    )


def predict_factors(factors: Array, transition: FactoredTransition) -> Array:
    """Return the packed factors one `transition` after the packed `factors`."""
    means, factor = unpack_moments(factors @ transition.matrix.T)
    factor = triangularize(jnp.concatenate([factor, transition.noise_factor.T]))
    return pack_moments(means.at[0].add(transition.intercept), factor)


def update_factors(factors: Array, observation: FactoredObservation) -> tuple[Array, Array, Array]:
    """Condition on an observation by modified Gram-Schmidt. The results are those of `update_moments`."""
    design, target, noise_factor, _, _ = observation
    series_count, dimension = design.shape
    if not series_count:
        return factors, jnp.zeros((0, len(factors) - dimension)), jnp.zeros(0)
    means, factor = unpack_moments(factors)
    targets = expand_targets(target, len(means))
    # A row for each independent source of noise, and then each mean; a column for each series, then for z.
    sources = jnp.block([[factor @ design.T, factor], [noise_factor.T, jnp.zeros_like(design)]])
    centres = jnp.hstack([means @ design.T - targets, means])

    state_sd = jnp.linalg.norm(factor, axis=0)
    max_sd = jnp.abs(design) @ state_sd + jnp.linalg.norm(noise_factor, axis=1)
    magnitudes = jnp.abs(targets[0]) + jnp.abs(design) @ jnp.abs(means[0]) + max_sd
    is_noise_free = jnp.diagonal(noise_factor) == 0

    def eliminate_series(carry: tuple[Array, Array], index: Array) -> tuple[tuple[Array, Array], tuple]:
        sources, centres = carry
        column = sources[:, index]
        errors = centres[:, index]
        variance = column @ column
        is_determined = is_noise_free[index] & (variance <= (DETERMINED_TOLERANCE * max_sd[index]) ** 2)
        slopes = jnp.where(is_determined, 0.0, column @ sources / jnp.where(is_determined, 1.0, variance))
        is_consistent = jnp.abs(errors[0]) <= CONSISTENCY_TOLERANCE * magnitudes[index]
        # With a zero innovation, these variances give a density of one and of zero.
        variance = jnp.where(is_determined, jnp.where(is_consistent, 1 / (2 * np.pi), jnp.inf), variance)
        carry = (sources - column[:, None] * slopes, centres - errors[:, None] * slopes)
        return carry, (jnp.where(is_determined, 0.0, -errors), variance)

    (sources, centres), (innovations, variances) = jax.lax.scan(
        eliminate_series, (sources, centres), jnp.arange(series_count)
    )
    factor = sources[:, series_count:]
    # Rounding error left in a determined coordinate would pass for variance on a later row.
    is_determined = jnp.linalg.norm(factor, axis=0) < DETERMINED_TOLERANCE * state_sd
    factor = jnp.where(is_determined & (is_noise_free & (max_sd > 0)).any(), 0.0, factor)
    return pack_moments(centres[:, series_count:], triangularize(factor)), innovations, variances
