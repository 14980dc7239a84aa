"""The Kalman update for a row that may hold Student-t observations.

A Student-t variable is a Gaussian whose precision is gamma distributed. Given the precision the update
is Kalman's, so only the precision is sampled, from a gamma proposal fitted to the row's innovation. The
draw is the cube of a shifted normal (Wilson and Hilferty 1931), and an importance weight makes it exact.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.model.distributions import StudentT, as_student_t, nan_if_invalid
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import sum_products

from .step import compute_log_predictive, insert_linear_coordinates, update_moments, whiten_observation

PROPOSAL_ITERATION_COUNT = 2  # fixed-point iterations on the gamma's rate; the weight corrects the rest


def count_student_t_series(system: FlatStateSpace) -> int:
    """Return the number of Student-t series whose location depends on the linear coordinates."""
    return sum(len(group.labels) for group in system.traced_model.structure.student_groups)


def update_with_student_t(
    system: FlatStateSpace,
    predicted: Array,
    state: Array,
    row: ModelInputs,
    noise: Array,
    log: Callable[[Array], Array] = jnp.log,
) -> tuple[Array, Array]:
    """Condition on all of a row's observations.

    Args:
        system: The state-space model.
        predicted: Packed moments of the linear coordinates, shape (n + 1, n).
        state: Provides the other coordinates. Shape (dimension,).
        row: One row of data.
        noise: One standard normal per Student-t series, which determines its precision.
        log: The logarithm for the terms that differ between particles.

    Returns:
        The packed filtered moments, and a log-weight whose exponential is unbiased for the row's
        predictive density.
    """
    linear_mask = system.traced_model.structure.is_linear
    groups = system.traced_model.structure.student_groups
    observation = whiten_observation(system, linear_mask, state, row)
    moments, innovations, variances = update_moments(predicted, observation)
    log_weight = compute_log_predictive(observation, innovations[:, 0], variances)

    def compute_locations(z: Array) -> tuple[list[Array], list[tuple[StudentT, Array]]]:
        distributions = system.get_observations(insert_linear_coordinates(state, linear_mask, z), row)
        students = [
            (student, nan_if_invalid(distributions[group.name]))
            for group in groups
            if (student := as_student_t(distributions[group.name]))
        ]
        return [student.loc for student, _ in students], students

    loadings, students = jax.jacfwd(compute_locations, has_aux=True)(jnp.zeros(linear_mask.sum()))
    noise_iterator = iter(noise)
    for group, loading, (student, validity_term) in zip(groups, loadings, students, strict=True):
        for value, design, loc, scale, df in zip(row.observed[group.span], loading, *student, strict=True):
            is_observed = ~jnp.isnan(value)
            target = (jnp.where(is_observed, value, 0.0) - loc) / scale
            filtered, increment = _update_scalar(
                moments, design / scale, target, df, next(noise_iterator), log
            )
            moments = jnp.where(is_observed, filtered, moments)
            log_weight += jnp.where(is_observed, increment - jnp.log(scale) + validity_term, 0.0)
    return moments, log_weight


def _update_scalar(
    moments: Array, design: Array, target: Array, df: Array, noise: Array, log: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Condition on one Student-t observation of unit scale and `df` degrees of freedom."""
    linear_count = len(design)
    half_df = df / 2
    is_mean_row = np.arange(linear_count + 1) == linear_count
    projection = sum_products(moments, design) - jnp.where(is_mean_row, target, 0.0)
    signal_variance = sum_products(projection[:linear_count], design)
    squared_innovation = projection[linear_count] ** 2

    # The proposal's rate moves towards the squared error that is expected to remain after the update.
    rate = half_df + squared_innovation / (1 + signal_variance) / 2
    for _ in range(PROPOSAL_ITERATION_COUNT):
        noise_fraction = rate / (rate + (half_df + 0.5) * signal_variance)
        rate = half_df + (squared_innovation * noise_fraction + signal_variance) * noise_fraction / 2

    shifted_shape = half_df + 1 / 6  # the gamma's shape, half_df + 1/2, less 1/3
    cube_root = 1 + noise / (3 * jnp.sqrt(shifted_shape))
    is_positive = cube_root > 0
    cube_root = jnp.where(is_positive, cube_root, 1.0)
    precision = shifted_shape * cube_root**3 / rate

    variance = signal_variance + 1 / precision
    log_constant = half_df * jnp.log(half_df * shifted_shape) - jax.scipy.special.gammaln(half_df)
    log_constant -= jnp.log(shifted_shape) / 2
    log_weight = log_constant + (3 * half_df - 1) * log(cube_root) - half_df * (log(rate) + precision)
    log_weight += (noise**2 - log(variance) - squared_innovation / variance) / 2
    filtered = moments - projection[:, None] * projection[:linear_count] / variance
    return filtered, jnp.where(is_positive, log_weight, -jnp.inf)
