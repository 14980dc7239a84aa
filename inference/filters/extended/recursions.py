"""The extended Kalman filter and smoother (Jazwinski 1970).

The transition is linearized at the filtered mean, and the observations at the predicted mean. That is the
approximation: it is exact for a linear model, and learns nothing from a scale that depends on the state.

The observations have no gradient where a sign-symmetric coordinate is zero, so a filter that started there
would stay. Such a coordinate starts with the moments of its magnitude instead, and the first row is
linearized again at the magnitude that it implies.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.filters.base import ColumnSubsets, GaussianMoments, build_subset_masks
from latentzoo.inference.model.inputs import ModelInputs, mask_observations, shift_to_next_row
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import (
    LOG_2PI,
    cholesky,
    invert_covariance,
    multiply_matrices,
    solve_lower,
    sum_log_diagonal,
    sum_products,
    transform_covariance,
)

# Updates of the first row before the one that counts. One would solve a model that is linear in the squares.
RELINEARIZATION_COUNT = 3


class _ForwardPass(NamedTuple):
    predicted: GaussianMoments
    points: Array  # (rows, dimension): where the observations were linearized
    filtered: GaussianMoments
    matrices: Array  # (rows, dimension, dimension): of the transition to each row
    scores: Array  # (rows,)


def compute_loglik(system: FlatStateSpace) -> Array:
    """Return the approximate log-likelihood."""
    return _run_forward_pass(system).scores.sum() + system.nan_if_invalid


def compute_cumulative_logliks(system: FlatStateSpace) -> Array:
    """Return the approximate log-likelihood up to each row, shape (rows,)."""
    return _run_forward_pass(system).scores.cumsum() + system.nan_if_invalid


def run_filter(
    system: FlatStateSpace, subsets: ColumnSubsets
) -> tuple[GaussianMoments, GaussianMoments, Array]:
    """Return the predicted and filtered moments, and scores of shape (rows, subsets)."""
    forward = _run_forward_pass(system)

    def compute_scores(mask: Array) -> Array:
        rows = mask_observations(system.inputs, mask)
        return jax.vmap(partial(_update_moments, system))(forward.predicted, forward.points, rows)[1]

    scores = jax.lax.map(compute_scores, build_subset_masks(subsets, len(system.layout.observed_columns)))
    return _fold_signs(system, forward.predicted), _fold_signs(system, forward.filtered), scores.T


def run_smoother(system: FlatStateSpace) -> GaussianMoments:
    """Return the smoothed moments, by the Rauch-Tung-Striebel recursion on the filter's linearization."""
    forward = _run_forward_pass(system)
    predicted, matrices = shift_to_next_row((forward.predicted, forward.matrices))
    gains = forward.filtered.covariance @ matrices.mT @ jax.vmap(invert_covariance)(predicted.covariance)

    def step_backward(later: GaussianMoments, scanned: Any) -> tuple[GaussianMoments, GaussianMoments]:
        gain, filtered, predicted = scanned
        smoothed = GaussianMoments(
            filtered.mean + sum_products(gain, later.mean - predicted.mean),
            filtered.covariance + transform_covariance(gain, later.covariance - predicted.covariance),
        )
        return smoothed, smoothed

    # The last row's successor is an initial step, whose matrix is zero, so any finite carry will do.
    carry = jax.tree.map(lambda field: field[-1], predicted)
    smoothed = jax.lax.scan(step_backward, carry, (gains, forward.filtered, predicted), reverse=True)[1]
    return _fold_signs(system, smoothed)


def _run_forward_pass(system: FlatStateSpace) -> _ForwardPass:
    is_symmetric = system.traced_model.structure.is_sign_symmetric
    initial = _build_initial_moments(system)
    # Repeating the first row in the same scan saves compiling a second update.
    repeat_count = RELINEARIZATION_COUNT if is_symmetric.any() else 0
    rows = jax.tree.map(
        lambda field: jnp.concatenate([jnp.repeat(field[:1], repeat_count, axis=0), field]), system.inputs
    )

    @jax.checkpoint
    def step(carry: tuple[GaussianMoments, Array], row: ModelInputs) -> tuple[Any, _ForwardPass]:
        previous, initial_point = carry
        predicted, matrix = _predict_moments(system, previous, row)
        predicted, point, matrix = jax.tree.map(
            partial(jnp.where, row.is_initial_step),
            (initial, initial_point, 0.0),
            (predicted, predicted.mean, matrix),
        )
        filtered, score = _update_moments(system, predicted, point, row)
        if is_symmetric.any():
            magnitudes = _estimate_magnitudes(filtered, point, is_symmetric & row.is_initial_step)
            initial_point = jnp.where(is_symmetric, magnitudes, initial.mean)
        score = jnp.where(row.is_valid_step, score, 0.0)
        return (filtered, initial_point), _ForwardPass(predicted, point, filtered, matrix, score)

    forward = jax.lax.scan(step, (initial, initial.mean), rows)[1]
    return jax.tree.map(lambda field: field[repeat_count:], forward)


def _build_initial_moments(system: FlatStateSpace) -> GaussianMoments:
    mean = system.initial_gaussian.loc
    factor = system.initial_gaussian.scale_tril
    covariance = multiply_matrices(factor, factor.T)
    is_symmetric = system.traced_model.structure.is_sign_symmetric
    if not is_symmetric.any():
        return GaussianMoments(mean, covariance)
    is_folded = is_symmetric & (jnp.diagonal(covariance) > 0)
    sd = jnp.sqrt(jnp.where(is_folded, jnp.diagonal(covariance), 1.0))
    magnitude = 2 * sd * jax.scipy.stats.norm.pdf(mean / sd) + mean * jax.scipy.special.erf(
        mean / sd / 2**0.5
    )
    magnitude = jnp.where(is_folded, magnitude, mean)
    return GaussianMoments(magnitude, covariance + jnp.diag(mean**2 - magnitude**2))


def _estimate_magnitudes(filtered: GaussianMoments, point: Array, mask: Array) -> Array:
    """The roots of the squares that the linearization at `point` implies, kept smoothly above zero."""
    squares = point * (2 * filtered.mean - point)
    variances = 4 * point**2 * jnp.abs(jnp.diagonal(filtered.covariance))
    is_defined = mask & (variances > 0)
    squares = jnp.where(is_defined, squares, 1.0)
    roots = jnp.sqrt((squares + jnp.sqrt(squares**2 + jnp.where(is_defined, variances, 0.0))) / 2)
    return jnp.where(is_defined, roots, point)


def _predict_moments(
    system: FlatStateSpace, filtered: GaussianMoments, row: ModelInputs
) -> tuple[GaussianMoments, Array]:
    """Return the moments on `row`, and the transition's Jacobian."""

    def advance_state(state: Array, noise: Array) -> tuple[Array, Array]:
        new_state, validity = system.transform_transition_noise(state, noise, row)
        return new_state, new_state + validity

    (matrix, noise_factor), mean = jax.jacfwd(advance_state, (0, 1), has_aux=True)(
        filtered.mean, jnp.zeros(system.dimension)
    )
    covariance = transform_covariance(matrix, filtered.covariance)
    return GaussianMoments(mean, covariance + multiply_matrices(noise_factor, noise_factor.T)), matrix


def _update_moments(
    system: FlatStateSpace, predicted: GaussianMoments, point: Array, row: ModelInputs
) -> tuple[GaussianMoments, Array]:
    """Return the filtered moments and the row's score, with the observations linearized at `point`."""

    def compute_mean(state: Array) -> tuple[Array, Any]:
        observation = system.join_gaussian_observations(state, row)
        return observation[0].loc, observation

    jacobian, (gaussian, values, validity) = jax.jacfwd(compute_mean, has_aux=True)(point)
    is_observed = ~jnp.isnan(values)
    design = jnp.where(is_observed[:, None], jacobian, 0.0)
    innovation = jnp.where(is_observed, values - gaussian.loc, 0.0)
    innovation -= sum_products(design, predicted.mean - point)
    cross_covariance = multiply_matrices(design, predicted.covariance)
    covariance = multiply_matrices(cross_covariance, design.T)
    covariance += multiply_matrices(gaussian.scale_tril, gaussian.scale_tril.T)
    factor = cholesky(jnp.where(is_observed[:, None] & is_observed, covariance, np.eye(len(values))))
    whitened = solve_lower(factor, jnp.column_stack([cross_covariance, innovation]))
    gram = multiply_matrices(whitened.T, whitened)
    filtered = GaussianMoments(predicted.mean + gram[:-1, -1], predicted.covariance - gram[:-1, :-1])
    return filtered, validity - (gram[-1, -1] + is_observed.sum() * LOG_2PI) / 2 - sum_log_diagonal(factor)


def _fold_signs(system: FlatStateSpace, moments: GaussianMoments) -> GaussianMoments:
    """Of the mirror images of each row's Gaussian, select the one whose mean is a magnitude."""
    signs = jnp.where(system.traced_model.structure.is_sign_symmetric & (moments.mean < 0), -1.0, 1.0)
    return GaussianMoments(signs * moments.mean, signs[:, :, None] * moments.covariance * signs[:, None])
