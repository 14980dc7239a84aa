"""Twisting functions: quadratic approximations to the log-likelihood of future data given the state.

They come from a backward information filter along the guide (Guarniero, Johansen and Lee 2017), and are
quadratic in the state's "features". A coordinate's feature is itself, or its square if it is
sign-symmetric. In the square, the posterior's two branches coincide, and it stays close to Gaussian down
to zero, where a quadratic in the coordinate itself fails.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.runtime.linalg import (
    invert_positive_definite,
    multiply_matrices,
    sum_products,
    symmetrize_matrix,
    transform_covariance,
)

from .variational import Guide, LinearizedPrior, VariationalProblem, compute_state_prior

# Limit on a square's exponential tilt times its noise variance. The tilted density diverges at 0.5.
MAX_TILT = 0.35


class Quadratic(NamedTuple):
    """A second-order expansion around `centre`, with no constant term."""

    centre: Array
    gradient: Array
    curvature: Array  # the negative Hessian

    def compute_value(self, features: Array) -> Array:
        deviation = features - self.centre
        return sum_products(self.gradient - sum_products(self.curvature, deviation) / 2, deviation)

    def compute_gradient(self, features: Array) -> Array:
        return self.gradient - sum_products(self.curvature, features - self.centre)


class TwistingFunctions(NamedTuple):
    """Approximate log-likelihoods, as functions of one row's features."""

    inclusive: Quadratic  # of this row and all later ones
    future: Quadratic  # of the later rows only


class _RowExpansion(NamedTuple):
    """One row's observation density and transition, expanded in the features."""

    log_likelihood: Quadratic
    previous_centre: Array
    transition_features: Array  # of the transition's mean from `previous_centre`
    transition_jacobian: Array
    noise_covariance: Array  # or its diagonal, shape (dimension,), if the noise is independent


def compute_features(state: Array, sign_symmetric: np.ndarray) -> Array:
    """Square the coordinates of `state`, shape (..., dimension), that the mask `sign_symmetric` marks."""
    return jnp.where(sign_symmetric, state**2, state)


def build_twisting_functions(
    problem: VariationalProblem, guide: Guide, prior: LinearizedPrior
) -> TwistingFunctions:
    """Build the twisting functions of every row.

    Args:
        problem: The model and the data.
        guide: A guide fitted to `problem`.
        prior: The transition, linearized along the guide's mean.

    Returns:
        Quadratics whose fields have rows as their first axis.
    """
    sign_symmetric = problem.sign_symmetric
    if not sign_symmetric.any():  # the guide already holds the backward information
        gradient = jax.vmap(sum_products)(prior.precision, guide.mean - prior.mean)
        future_gradient = jnp.roll(jax.vmap(sum_products)(prior.jacobian.mT, gradient), -1, axis=0)
        inclusive = Quadratic(guide.mean, gradient, guide.curvature + guide.future_curvature)
        return TwistingFunctions(inclusive, Quadratic(guide.mean, future_gradient, guide.future_curvature))
    variance = jnp.diagonal(guide.covariance, axis1=1, axis2=2)
    centre = compute_features(guide.mean, sign_symmetric) + jnp.where(sign_symmetric, variance, 0.0)
    expansions = jax.vmap(partial(_expand_row, problem))(centre, jnp.roll(centre, 1, axis=0), problem.rows)
    final = Quadratic(centre[-1], jnp.zeros_like(centre[-1]), jnp.zeros_like(guide.curvature[0]))
    return jax.lax.scan(partial(_step_backward, sign_symmetric), final, expansions, reverse=True)[1]


def _expand_row(
    problem: VariationalProblem, centre: Array, previous_centre: Array, row: ModelInputs
) -> _RowExpansion:
    sign_symmetric = problem.sign_symmetric

    def invert_features(features: Array) -> Array:
        return jnp.where(sign_symmetric, jnp.sqrt(jnp.where(sign_symmetric, features, 1.0)), features)

    def compute_log_likelihood(features: Array) -> Array:
        return problem.system.compute_observation_log_density(invert_features(features), row)

    def compute_gradient(features: Array) -> tuple[Array, Array]:
        gradient = jax.grad(compute_log_likelihood)(features)
        return gradient, gradient

    def compute_next_features(features: Array) -> tuple[Array, tuple[Array, Array]]:
        prior = compute_state_prior(problem.system, problem.initial, invert_features(features), row)
        next_features = compute_features(prior.loc, sign_symmetric)
        return next_features, (next_features, prior.scale)

    hessian, gradient = jax.jacfwd(compute_gradient, has_aux=True)(centre)
    jacobian, (next_features, noise_scale) = jax.jacfwd(compute_next_features, has_aux=True)(previous_centre)
    log_likelihood = Quadratic(centre, gradient, -symmetrize_matrix(hessian))
    if noise_scale.ndim == 1:
        return _RowExpansion(log_likelihood, previous_centre, next_features, jacobian, noise_scale**2)
    # Sign-symmetric coordinates are correlated only in a window's initial distribution, which no row
    # precedes, so dropping those covariances changes nothing that is used.
    is_dropped = (sign_symmetric[:, None] | sign_symmetric) & ~np.eye(len(centre), dtype=bool)
    noise_covariance = jnp.where(is_dropped, 0.0, multiply_matrices(noise_scale, noise_scale.T))
    return _RowExpansion(log_likelihood, previous_centre, next_features, jacobian, noise_covariance)


def _step_backward(
    sign_symmetric: np.ndarray, future: Quadratic, row: _RowExpansion
) -> tuple[Quadratic, TwistingFunctions]:
    """Integrate one state out. A square's linear tilt integrates exactly; the rest is taken as Gaussian."""
    current = row.log_likelihood
    inclusive = Quadratic(
        current.centre, current.gradient + future.gradient, current.curvature + future.curvature
    )

    is_diagonal = row.noise_covariance.ndim == 1
    noise_variance = row.noise_covariance if is_diagonal else jnp.diagonal(row.noise_covariance)

    def integrate_state(tilt: Array) -> tuple[Array, Array, Array, Array]:
        inflation = 1 / (1 - 2 * tilt * noise_variance)  # of the coordinate's mean and variance, by the tilt
        tilted_variance = jnp.where(sign_symmetric, noise_variance * inflation, 0.0)
        feature_mean = row.transition_features * inflation**2 + tilted_variance
        variance_slope = 4 * tilted_variance * inflation**2  # of a square's variance in the squared mean
        square_variance = variance_slope * row.transition_features + 2 * tilted_variance**2
        if is_diagonal:
            precision = 1 / jnp.where(sign_symmetric, square_variance, noise_variance)
            gain = invert_positive_definite(jnp.diag(precision) + inclusive.curvature) * precision
        else:
            covariance = jnp.where(sign_symmetric, jnp.diag(square_variance), row.noise_covariance)
            precision = invert_positive_definite(covariance)
            gain = multiply_matrices(invert_positive_definite(precision + inclusive.curvature), precision)
        mean_gradient = sum_products(gain.T, inclusive.compute_gradient(feature_mean) - tilt)
        return inflation, variance_slope, gain, mean_gradient

    # The tilt is the gradient at the features' conditional mean. With tight observations the gradient at
    # the centre is mostly the guide's error of convergence, divided by their variance.
    untilted_gradient = integrate_state(jnp.zeros_like(noise_variance))[3]
    tilt = jnp.where(sign_symmetric, jnp.minimum(untilted_gradient, MAX_TILT / noise_variance), 0.0)
    inflation, variance_slope, gain, mean_gradient = integrate_state(tilt)
    curvature = symmetrize_matrix(multiply_matrices(inclusive.curvature, gain))
    gradient = tilt * inflation + mean_gradient * inflation**2
    gradient += variance_slope * (mean_gradient**2 - jnp.diagonal(curvature)) / 2
    jacobian = inflation[:, None] ** 2 * row.transition_jacobian
    previous_future = Quadratic(
        row.previous_centre,
        sum_products(row.transition_jacobian.T, gradient),
        transform_covariance(jacobian.T, curvature),
    )
    return previous_future, TwistingFunctions(inclusive, future)
