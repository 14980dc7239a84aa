"""The collapsed, or modified, Kalman filter: a fast approximation for switching models.

The state's distribution is a Gaussian mixture with one component per regime, which is a value of the
non-linear coordinates. On each row every component is propagated to every regime, and those that arrive
at the same regime are collapsed into one Gaussian by moment matching (the interacting multiple model
algorithm: Blom and Bar-Shalom 1988). That collapse is the approximation. One continuous coordinate may be
part of the regime, on a coarse grid.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from latentzoo.inference.filters.base import ColumnSubsets, WeightedSamples, build_subset_masks
from latentzoo.inference.filters.kalman.step import (
    LinearTransition,
    linearize_transition,
    pack_initial_moments,
    pack_moments,
    predict_moments,
)
from latentzoo.inference.filters.kalman.student_t import count_student_t_series, update_with_student_t
from latentzoo.inference.model.inputs import ModelInputs, mask_observations, shift_to_next_row
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import factor_covariance

# The grid of a continuous coordinate, in standard deviations of its initial distribution. It reaches
# further up than down, because that coordinate is typically a log-variance.
GRID_LEVELS = np.linspace(-2.8, 3.4, 22)
# Three-point Gauss-Hermite quadrature over the standard normal that determines a Student-t's precision.
HERMITE_NODES = np.array([-(3**0.5), 0.0, 3**0.5])
HERMITE_WEIGHTS = np.array([1, 4, 1]) / 6
MIN_TOTAL_WEIGHT = 1e-300  # avoids 0 / 0 in a regime of zero probability
REPORTED_POINT_COUNT = 256  # per row, shared among the components: enough for the reported quantiles
MIN_COMPONENT_POINT_COUNT = 16  # per component, so that each still resolves its own variance


class GaussianMixture(NamedTuple):
    """One Gaussian over the `n` linear coordinates per regime, possibly with leading axes."""

    weights: Any  # (regimes,)
    moments: Any  # (regimes, n + 1, n), packed


class _ForwardPass(NamedTuple):
    regimes: Array  # (regimes, dimension)
    predicted: GaussianMixture
    filtered: GaussianMixture
    scores: Array  # (rows,)


def compute_loglik(system: FlatStateSpace) -> Array:
    """Return the approximate log-likelihood."""
    return (
        jnp.where(system.inputs.is_valid_step, _run_forward_pass(system).scores, 0.0).sum()
        + system.nan_if_invalid
    )


def compute_cumulative_logliks(system: FlatStateSpace) -> Array:
    """Return the approximate log-likelihood up to each row, shape (rows,)."""
    return (
        jnp.where(system.inputs.is_valid_step, _run_forward_pass(system).scores, 0.0).cumsum()
        + system.nan_if_invalid
    )


def run_filter(
    system: FlatStateSpace, subsets: ColumnSubsets
) -> tuple[Array, GaussianMixture, GaussianMixture, Array]:
    """Return the regimes, each row's predicted and filtered mixture, and scores (rows, subsets)."""
    regimes, predicted, filtered, _ = _run_forward_pass(system)

    def compute_scores(mask: Array) -> Array:
        compute_row_scores = jax.vmap(lambda mixture, row: _update_mixture(system, regimes, mixture, row)[1])
        return compute_row_scores(predicted, mask_observations(system.inputs, mask))

    scores = jax.lax.map(compute_scores, build_subset_masks(subsets, len(system.layout.observed_columns)))
    return regimes, predicted, filtered, scores.T


def discretize_mixture(
    mixture: GaussianMixture, regimes: np.ndarray, linear_mask: np.ndarray
) -> WeightedSamples:
    """Represent each component by a fixed Latin hypercube sample.

    Args:
        mixture: NumPy arrays with a leading axis of rows.
        regimes: Shape (regimes, dimension).
        linear_mask: Boolean, shape (dimension,).

    Returns:
        Weighted samples of the whole state.
    """
    weights, moments = mixture
    point_count = max(MIN_COMPONENT_POINT_COUNT, REPORTED_POINT_COUNT // len(regimes))
    quantiles = special.ndtri((np.arange(point_count) + 0.5) / point_count)
    strata = np.tile(quantiles / quantiles.std(), (linear_mask.sum(), 1))
    noise = np.random.default_rng(0).permuted(strata, axis=1).T
    points = np.array(np.broadcast_to(regimes[:, None], (*weights.shape, point_count, len(linear_mask))))
    points[..., linear_mask] = moments[..., -1:, :] + noise @ factor_covariance(moments[..., :-1, :]).mT
    point_weights = np.repeat(weights / point_count, point_count, axis=1)
    return WeightedSamples(points.reshape(len(weights), -1, len(linear_mask)), point_weights)


def _get_grid_mask(system: FlatStateSpace) -> np.ndarray:
    return ~system.traced_model.structure.is_linear & ~system.traced_model.structure.is_enumerated


def _enumerate_regimes(system: FlatStateSpace) -> Array:
    branches = system.traced_model.structure.enumerated_states
    grid_mask = _get_grid_mask(system)
    if not grid_mask.any():
        return jnp.asarray(branches)
    levels = system.initial_gaussian.loc + GRID_LEVELS[:, None] * jnp.diagonal(
        system.initial_gaussian.scale_tril
    )
    return jnp.where(grid_mask, levels[:, None], branches).reshape(-1, system.dimension)


def _match_moments(weights: Array, moments: Array) -> GaussianMixture:
    """Collapse a mixture over its first axis into one component with the total weight."""
    total_weight = weights.sum()
    fractions = (weights / (total_weight + MIN_TOTAL_WEIGHT))[:, None, None]
    linear_count = moments.shape[-1]
    mean = (fractions * moments[:, linear_count:]).sum(axis=0)
    deviations = moments[:, linear_count:] - mean
    covariance = (fractions * (moments[:, :linear_count] + deviations.mT * deviations)).sum(axis=0)
    return GaussianMixture(total_weight, pack_moments(mean, covariance))


def _update_mixture(
    system: FlatStateSpace, regimes: Array, predicted: GaussianMixture, row: ModelInputs
) -> tuple[GaussianMixture, Array]:
    """Return the filtered mixture and the row's score."""
    student_t_count = count_student_t_series(system)
    nodes = HERMITE_NODES if student_t_count else np.zeros(1)
    node_weights = HERMITE_WEIGHTS if student_t_count else np.ones(1)

    def update_at_node(node: Array) -> tuple[Array, Array]:
        def update_component(moments: Array, regime: Array) -> tuple[Array, Array]:
            return update_with_student_t(system, moments, regime, row, jnp.full(student_t_count, node))

        return jax.vmap(update_component)(predicted.moments, regimes)

    moments, log_densities = jax.vmap(update_at_node)(jnp.asarray(nodes))
    max_log_density = jax.lax.stop_gradient(jnp.where(predicted.weights > 0, log_densities, -jnp.inf).max())
    joint_weights = jnp.asarray(node_weights)[:, None] * predicted.weights
    joint_weights *= jnp.exp(jnp.where(predicted.weights > 0, log_densities - max_log_density, 0.0))
    weights, moments = jax.vmap(_match_moments, 1)(joint_weights, moments)
    return GaussianMixture(weights / weights.sum(), moments), jnp.log(weights.sum()) + max_log_density


def _build_initial_mixture(system: FlatStateSpace, regimes: Array) -> GaussianMixture:
    moments = pack_initial_moments(system, system.traced_model.structure.is_linear)
    log_weights = jax.vmap(system.compute_enumerated_log_prob)(regimes)
    if _get_grid_mask(system).any():
        log_weights -= np.repeat(GRID_LEVELS**2 / 2, len(regimes) // len(GRID_LEVELS))
    return GaussianMixture(
        jax.nn.softmax(log_weights), jnp.broadcast_to(moments, (len(regimes), *moments.shape))
    )


def _run_forward_pass(system: FlatStateSpace) -> _ForwardPass:
    linear_mask = system.traced_model.structure.is_linear
    regimes = _enumerate_regimes(system)

    def build_transitions(row: ModelInputs) -> tuple[Array, LinearTransition]:
        """Return the probability and the linear transition of each (regime, next regime) pair."""

        def build_pair(regime: Array, next_regime: Array) -> tuple[Array, LinearTransition]:
            log_density = system.compute_transition_log_density(regime, next_regime, row, linear_mask)
            return log_density, linearize_transition(system, linear_mask, regime, next_regime, row)

        log_densities, transitions = jax.vmap(jax.vmap(build_pair, (None, 0)), (0, None))(regimes, regimes)
        return jax.nn.softmax(log_densities, axis=1), transitions

    constant_transitions = (
        build_transitions(system.first_row) if system.traced_model.is_time_invariant else None
    )

    @jax.checkpoint
    def step(
        predicted: GaussianMixture, scanned: tuple[ModelInputs, ModelInputs]
    ) -> tuple[GaussianMixture, Any]:
        row, next_row = scanned
        filtered, score = _update_mixture(system, regimes, predicted, row)
        probabilities, transitions = constant_transitions or build_transitions(next_row)
        pair_moments = jax.vmap(jax.vmap(predict_moments, (None, 0)))(filtered.moments, transitions)
        next_predicted = jax.vmap(_match_moments, 1)(filtered.weights[:, None] * probabilities, pair_moments)
        return next_predicted, (predicted, filtered, score)

    initial = _build_initial_mixture(system, regimes)
    return _ForwardPass(
        regimes, *jax.lax.scan(step, initial, (system.inputs, shift_to_next_row(system.inputs)))[1]
    )
