"""The steady-state Kalman filter (Durbin and Koopman 2012, section 4.3.4).

Once the covariance of a time-invariant model has converged, the gain is constant and only the mean is
updated.
"""

import jax
import jax.numpy as jnp
from jax import Array

from latentzoo.inference.runtime.linalg import MAX_UNROLLED_SIZE, sum_products

from .forward import FilterState, KalmanRecursion, compute_sensitivities
from .step import WhitenedObservation, pack_moments, unpack_moments

MIN_UNROLLED_ROW_COUNT = 384  # where a step is unrolled, fewer rows do not repay compiling a second path
COVARIANCE_TOLERANCE = 1e-13  # relative change per row that counts as converged: near rounding error


def may_reach_steady_state(recursion: KalmanRecursion) -> bool:
    """Return whether every row has the same matrices, and a constant gain is worth compiling."""
    system = recursion.system
    return (
        recursion.is_complete
        and not recursion.augmented_count
        and system.traced_model.is_time_invariant
        and not system.layout.observation_reads
        and system.traced_model.structure.gaussian_groups == system.layout.observation_groups
        and (
            system.dimension > MAX_UNROLLED_SIZE or len(system.inputs.is_valid_step) > MIN_UNROLLED_ROW_COUNT
        )
    )


def has_converged(recursion: KalmanRecursion, moments: Array, next_moments: Array) -> Array:
    """Return whether two consecutive rows' packed predicted moments have the same covariance."""
    covariance = unpack_moments(moments)[1]
    variances = jnp.abs(jnp.diagonal(covariance))
    # A variance of zero holds the rounding error of those that it was computed from.
    matrix = recursion.build_transition(recursion.system.first_row).matrix
    state_sd = jnp.sqrt(jnp.maximum(variances, sum_products(matrix**2, variances)))
    change = jnp.abs(unpack_moments(next_moments)[1] - covariance)
    return (change <= COVARIANCE_TOLERANCE * state_sd[:, None] * state_sd).all()


def add_steady_state_rows(recursion: KalmanRecursion, state: FilterState, start: Array) -> FilterState:
    """Filter all remaining rows with a constant gain.

    Args:
        recursion: A recursion that `may_reach_steady_state`.
        state: The state before the row `start`, with a converged covariance.
        start: The index of the first remaining row.

    Returns:
        `state` with the log-likelihood and the sensitivities of those rows. Its moments are unchanged.
    """
    system = recursion.system
    dimension = system.dimension
    row = system.first_row
    (mean,), covariance = unpack_moments(state.moments)
    transition = recursion.build_transition(row)

    def whiten_values(values: Array) -> tuple[tuple[Array, Array], WhitenedObservation]:
        observation = recursion.build_observation(row._replace(observed=values), keep_affine=True)
        return (observation.target, observation.residual), observation

    # With a constant gain, the map from (1, mean, observed values) to (next mean, standardized innovations,
    # residual) is linear. One update, with a row of means for each of those inputs, gives its matrix.
    series_count = len(row.observed)
    (target_slopes, residual_slopes), observation = jax.jacfwd(whiten_values, has_aux=True)(
        jnp.zeros(series_count)
    )

    def stack_inputs(offset: Array, slopes: Array) -> Array:
        return jnp.concatenate([offset[None], jnp.zeros((dimension, len(offset))), slopes.T])

    filtered, innovations, variances = recursion.update(
        pack_moments(jnp.eye(1 + dimension + series_count, dimension, k=-1), covariance),
        observation._replace(target=stack_inputs(observation.target, target_slopes)),
    )
    matrix = jnp.hstack(
        [
            unpack_moments(filtered)[0] @ transition.matrix.T,
            innovations.T / jnp.sqrt(variances),
            stack_inputs(observation.residual, residual_slopes),
        ]
    )
    offset = matrix[0].at[:dimension].add(transition.intercept)
    mean_slopes = matrix[1 : 1 + dimension].T
    log_constant = observation.log_constant - jnp.log(variances).sum() / 2
    sensitivities = compute_sensitivities(observation.design, variances)
    rows = system.inputs
    is_steady = rows.is_valid_step & (jnp.arange(len(rows.is_valid_step)) >= start)
    data_terms = jnp.where(rows.is_valid_step[:, None], rows.observed, 0.0) @ matrix[1 + dimension :]

    @jax.checkpoint
    def step(carry: tuple[Array, Array], scanned: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        mean, square_sums = carry
        data_term, is_steady = scanned
        outputs = data_term + offset + sum_products(mean_slopes, mean)
        next_mean = jnp.where(is_steady, outputs[:dimension], mean)
        return (next_mean, square_sums + jnp.where(is_steady, outputs[dimension:] ** 2, 0.0)), None

    initial_carry = (mean, jnp.zeros(len(offset) - dimension))
    (_, square_sums), _ = jax.lax.scan(step, initial_carry, (data_terms, is_steady))
    return state._replace(
        loglik=state.loglik + log_constant * is_steady.sum() - square_sums.sum() / 2,
        max_sensitivities=jnp.maximum(state.max_sensitivities, jax.lax.stop_gradient(sensitivities)),
    )
