"""The Kalman predict and update steps, for the state coordinates that are linear and Gaussian.

Observations are whitened, so each is an independent scalar with unit or zero noise variance. A few scalars
are applied one at a time, with no matrix inverse (univariate treatment: Koopman and Durbin 2000), and many
by one Cholesky factorization. Where there are more series than coordinates, they are first collapsed by
orthogonalization to about one per coordinate, which leaves the likelihood unchanged (Jungbacker and
Koopman 2015).

`linear_mask` marks the `n` linear coordinates of the state, and `z` is their vector. "Packed moments"
are one array of shape (n + means, n): the covariance, then the mean, then the mean's derivative in each
augmented coordinate. One array makes a step a single chain of operations, which XLA compiles into one loop.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.model.distributions import Gaussian, as_gaussian, nan_if_invalid
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import (
    LOG_2PI,
    MAX_UNROLLED_SIZE,
    multiply_matrices,
    sum_products,
    symmetrize_matrix,
    triangularize,
)

# A design column is linearly dependent if orthogonalization leaves less than this fraction of its
# squared norm. Rounding error leaves about 1e-32.
RANK_TOLERANCE = 1e-24
MIN_COLLAPSE_RATIO = 2  # series per coordinate, up to which a QR factorization costs more than it saves


class LinearTransition(NamedTuple):
    """z' ~ N(matrix·z + intercept, noise_covariance)."""

    matrix: Array  # (n, n)
    intercept: Array  # (n,)
    noise_covariance: Array  # (n, n)


class LinearGroup(NamedTuple):
    """One normal observation group: values ~ loading·z + noise."""

    loading: Array  # (series, n)
    noise: Gaussian
    values: Array  # (series,); NaN where missing
    nan_if_invalid: Array


class WhitenedObservation(NamedTuple):
    """A row's density in z: exp(log_constant - |target - design·z|² / 2 - |residual|² / 2).

    A scalar whose noise variance is zero is instead the constraint target = design·z.
    """

    design: Array  # (scalars, n)
    target: Array  # (scalars,)
    log_constant: Array
    residual: Array  # the part of the observations that is orthogonal to the design; empty unless collapsed
    noise_variances: Array | None = None  # (scalars,), each one or zero; None if all are one


def insert_linear_coordinates(state: Array, linear_mask: np.ndarray, z: Array) -> Array:
    """Return `state`, shape (dimension,), with its linear coordinates replaced by `z`."""
    if linear_mask.all():
        return z
    return jnp.where(linear_mask, z[np.maximum(linear_mask.cumsum() - 1, 0)], state)


def linearize_transition(
    system: FlatStateSpace, linear_mask: np.ndarray, state: Array, next_state: Array, row: ModelInputs
) -> LinearTransition:
    """Extract the transition of the linear coordinates by differentiation.

    Args:
        system: The state-space model.
        linear_mask: Boolean, shape (dimension,).
        state, next_state: Provide the other coordinates before and after. Shape (dimension,).
        row: The row of `next_state`.

    Returns:
        The transition, which is exact because those coordinates are linear.
    """
    indices = np.flatnonzero(linear_mask)

    def compute_mean(z: Array) -> tuple[Array, tuple[Array, Array]]:
        mean, covariance = system.get_transition_moments(
            insert_linear_coordinates(state, linear_mask, z), next_state, row
        )
        if not linear_mask.all():
            mean = mean[indices]
            covariance = covariance[np.ix_(indices, indices)]
        return mean, (mean, covariance)

    matrix, (intercept, noise_covariance) = jax.jacfwd(compute_mean, has_aux=True)(jnp.zeros(len(indices)))
    return LinearTransition(matrix, intercept, noise_covariance)


def linearize_observation(
    system: FlatStateSpace, linear_mask: np.ndarray, state: Array, row: ModelInputs
) -> tuple[list[LinearGroup], Array]:
    """Extract a row's normal observations by differentiation. Arguments are those of `whiten_observation`.

    Returns:
        One entry for each of the structure's `gaussian_groups`, and the log-density of the series that are
        not normal and do not depend on z.
    """
    structure = system.traced_model.structure

    def compute_means(z: Array) -> tuple[list[Array], list[tuple[Gaussian, Array]]]:
        distributions = system.get_observations(insert_linear_coordinates(state, linear_mask, z), row)
        gaussians = [
            (gaussian, nan_if_invalid(distributions[group.name], allow_zero_scale=True))
            for group in structure.gaussian_groups
            if (gaussian := as_gaussian(distributions[group.name]))
        ]
        return [gaussian.loc for gaussian, _ in gaussians], gaussians

    loadings, gaussians = jax.jacfwd(compute_means, has_aux=True)(jnp.zeros(int(linear_mask.sum())))
    groups = [
        LinearGroup(loading, gaussian, row.observed[group.span], validity_term)
        for group, loading, (gaussian, validity_term) in zip(
            structure.gaussian_groups, loadings, gaussians, strict=True
        )
    ]
    linear_groups = structure.gaussian_groups + structure.student_groups
    other_groups = [group for group in system.layout.observation_groups if group not in linear_groups]
    if not other_groups:
        return groups, jnp.zeros(())
    return groups, system.compute_observation_log_density(state, row, other_groups)


def whiten_observation(
    system: FlatStateSpace,
    linear_mask: np.ndarray,
    state: Array,
    row: ModelInputs,
    is_complete: bool = False,
    keep_affine: bool = False,
) -> WhitenedObservation:
    """Express a row's observations as independent scalars. Student-t series are left to `student_t`.

    Args:
        system: The state-space model.
        linear_mask: Boolean, shape (dimension,).
        state: Provides the other coordinates. Shape (dimension,).
        row: One row of data.
        is_complete: Whether no observation is missing, so that no mask is needed.
        keep_affine: Collapse the series only if the result is affine in their values.

    Returns:
        Scalars with unit noise variance, then the series that are proved to be noise-free. Non-Gaussian
        series that do not depend on z are in `log_constant`. The result is not finite if any other series
        has a singular noise covariance.
    """
    structure = system.traced_model.structure
    groups, log_constant = linearize_observation(system, linear_mask, state, row)
    designs = [jnp.zeros((0, int(linear_mask.sum())))]
    targets = [jnp.zeros(0)]
    for slot, (loading, gaussian, values, correction) in zip(structure.gaussian_groups, groups, strict=True):
        if (is_noise_free := structure.is_noise_free_series[slot.span]).any():
            unit_noise = is_noise_free if gaussian.scale.ndim == 1 else np.diag(is_noise_free)
            gaussian = Gaussian(gaussian.loc, gaussian.scale + unit_noise)
        observed_mask = ~jnp.isnan(values)
        if not is_complete:
            gaussian = gaussian.select_marginal(observed_mask)
            loading = jnp.where(observed_mask[:, None], loading, 0.0)
            # A missing value becomes a standard normal at zero, whose density is cancelled here.
            correction = (
                jnp.where(observed_mask.any(), correction, 0.0) + (~observed_mask).sum() * LOG_2PI / 2
            )
        designs.append(gaussian.whiten(loading))
        targets.append(gaussian.whiten(jnp.where(observed_mask, values, 0.0) - gaussian.loc))
        log_constant += gaussian.compute_log_normalizer() + correction
    design = jnp.concatenate(designs)
    target = jnp.concatenate(targets)
    if not structure.is_noise_free_series.any():
        return _collapse_observation(design, target, log_constant, keep_affine)

    is_noise_free = structure.is_noise_free_series[list_gaussian_columns(system)]
    noisy = _collapse_observation(design[~is_noise_free], target[~is_noise_free], log_constant, keep_affine)
    is_missing = jnp.isnan(row.observed[structure.is_noise_free_series])
    return noisy._replace(
        design=jnp.concatenate([noisy.design, design[is_noise_free]]),
        target=jnp.concatenate([noisy.target, target[is_noise_free]]),
        noise_variances=jnp.concatenate([jnp.ones(len(noisy.target)), is_missing]),
    )


def list_gaussian_columns(system: FlatStateSpace) -> np.ndarray:
    """Return the indices of the observed columns that are normal."""
    columns = np.arange(len(system.layout.observed_columns))
    groups = system.traced_model.structure.gaussian_groups
    return np.concatenate([columns[:0], *(columns[group.span] for group in groups)])


def _collapse_observation(
    design: Array, target: Array, log_constant: Array, keep_affine: bool
) -> WhitenedObservation:
    scalar_count, linear_count = design.shape
    if linear_count <= MAX_UNROLLED_SIZE and scalar_count > linear_count:
        return _collapse_by_gram_schmidt(design, target, log_constant)
    if scalar_count > MIN_COLLAPSE_RATIO * linear_count and not keep_affine:
        # The last scalar holds the residual. Its design is zero, but the design's derivative is not.
        upper = triangularize(jnp.column_stack([design, target]))
        design = upper[:, :-1]
        target = upper[:, -1]
    return WhitenedObservation(design, target, log_constant, jnp.zeros(0))


def _collapse_by_gram_schmidt(design: Array, target: Array, log_constant: Array) -> WhitenedObservation:
    linear_count = design.shape[1]
    min_squared_norms = RANK_TOLERANCE * sum_products(design.T, design.T)
    designs = []
    targets = []
    for column in range(linear_count):
        squared_norm = sum_products(design[:, column], design[:, column])
        is_independent = squared_norm > min_squared_norms[column]
        basis_vector = design[:, column] * jax.lax.rsqrt(jnp.where(is_independent, squared_norm, 1.0))
        basis_vector = jnp.where(is_independent, basis_vector, 0.0)
        designs.append(sum_products(design.T, basis_vector))
        targets.append(sum_products(target, basis_vector))
        design = design - basis_vector[:, None] * designs[-1]
        target = target - basis_vector * targets[-1]
    return WhitenedObservation(jnp.stack(designs), jnp.stack(targets), log_constant, target)


def pack_moments(means: Array, covariance: Array) -> Array:
    """Return the packed moments of `means`, shape (n,) or (means, n), and `covariance`, shape (n, n)."""
    return jnp.concatenate([covariance, jnp.atleast_2d(means)])


def unpack_moments(moments: Array) -> tuple[Array, Array]:
    """Split packed moments into means, shape (..., means, n), and a covariance, shape (..., n, n)."""
    linear_count = moments.shape[-1]
    return moments[..., linear_count:, :], moments[..., :linear_count, :]


def pack_initial_moments(system: FlatStateSpace, linear_mask: np.ndarray) -> Array:
    """Return the packed moments of the linear coordinates' initial distribution, which must be proper."""
    indices = np.flatnonzero(linear_mask)
    covariance = system.initial_covariance[np.ix_(indices, indices)]
    return pack_moments(system.initial_gaussian.loc[indices], covariance)


def predict_moments(moments: Array, transition: LinearTransition) -> Array:
    """Return the packed moments one `transition` after the packed `moments`."""
    means, cross_covariance = unpack_moments(multiply_matrices(moments, transition.matrix.T))
    is_mean_row = (np.arange(len(means)) == 0)[:, None]
    return pack_moments(
        means + jnp.where(is_mean_row, transition.intercept, 0.0),
        symmetrize_matrix(multiply_matrices(transition.matrix, cross_covariance))
        + transition.noise_covariance,
    )


def expand_targets(target: Array, mean_count: int) -> Array:
    """Return a target for each row of means. A vector is the first row's, and has zero derivatives."""
    return target if target.ndim == 2 else jnp.where((np.arange(mean_count) == 0)[:, None], target, 0.0)


def update_moments(moments: Array, observation: WhitenedObservation) -> tuple[Array, Array, Array]:
    """Condition on an observation.

    Args:
        moments: The packed predicted moments.
        observation: One row's observations. Its `target` may have a row for each row of means.

    Returns:
        The packed filtered moments; the innovations, shape (scalars, means), with one column per row of
        means; and the innovation variances, shape (scalars,). Each innovation is given the earlier scalars.
    """
    linear_count = moments.shape[1]
    targets = expand_targets(observation.target, len(moments) - linear_count)
    targets = jnp.pad(targets, ((linear_count, 0), (0, 0)))
    noise_variances = observation.noise_variances
    if noise_variances is None:
        noise_variances = jnp.ones(len(observation.design))
    if len(observation.design) > MAX_UNROLLED_SIZE:
        projections = moments @ observation.design.T - targets
        covariance = observation.design @ projections[:linear_count] + jnp.diag(noise_variances)
        factor = jax.lax.linalg.cholesky(covariance, symmetrize_input=False)
        # Solving from the right leaves the operands of the last product in the layout that XLA is fastest on.
        whitened = jax.lax.linalg.triangular_solve(factor, projections, lower=True, transpose_a=True)
        innovation_sd = jnp.diagonal(factor)
        innovations = -whitened[linear_count:].T * innovation_sd[:, None]
        return moments - whitened @ whitened[:linear_count].T, innovations, innovation_sd**2
    records = [jnp.zeros((0, len(moments) - linear_count + 1))]
    for design, target, noise_variance in zip(observation.design, targets.T, noise_variances, strict=True):
        # The covariance of z with this scalar, followed by the negated innovations.
        projection = sum_products(moments, design) - target
        variance = sum_products(projection[:linear_count], design) + noise_variance
        moments = moments - projection[:, None] * projection[:linear_count] / variance
        records.append(jnp.append(-projection[linear_count:], variance)[None])
    record = jnp.concatenate(records)
    return moments, record[:, :-1], record[:, -1]


def compute_log_predictive(observation: Any, innovations: Array, variances: Array) -> Array:
    """Return the log predictive density, shape (...), from `innovations` and `variances`, (..., scalars)."""
    terms = innovations**2 / variances + jnp.log(variances)
    deviance = sum_products(terms, jnp.ones(terms.shape[-1])) + sum_products(
        observation.residual, observation.residual
    )
    return observation.log_constant - deviance / 2
