"""Kernels for the predicted, filtered and smoothed states and the scores of one block of rows.

A `checkpoint` is the filter's state before the block, or None if the block is all of the rows. Every
kernel also returns the amplification, as `forward` defines it.

The covariance forms use the smoother of de Jong (1989), which inverts no state covariance and so allows a
singular one. The square-root form uses that of Rauch, Tung and Striebel (1965), which subtracts none.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.filters.base import ColumnSubsets, GaussianMoments, build_subset_masks
from latentzoo.inference.model.inputs import ModelInputs, mask_observations, select_block
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import (
    LOG_2PI,
    multiply_matrices,
    symmetrize_matrix,
    transform_covariance,
)

from . import augmentation, square_root
from .augmentation import AugmentedPosterior
from .forward import FilterState, KalmanForm, KalmanRecursion
from .step import compute_log_predictive, expand_targets, list_gaussian_columns, pack_moments, unpack_moments


class FilteredBlock(NamedTuple):
    """The result of `filter_block`."""

    predicted: GaussianMoments
    filtered: GaussianMoments
    scores: Array  # (rows, subsets); NaN where the predictive distribution is improper
    amplification: Array


class SmoothedBlock(NamedTuple):
    """The result of `smooth_block`."""

    smoothed: GaussianMoments
    message: Array  # the smoother's carry, for the block before
    amplification: Array


class _Update(NamedTuple):
    filtered: Array  # packed
    standardized: Array  # (scalars, means): the innovations
    gain: Array  # (dimension, scalars)
    whitening: Array  # (scalars, scalars): from prediction errors to standardized innovations


def compute_checkpoints(
    system: FlatStateSpace, form: KalmanForm, length: int
) -> tuple[FilterState, FilterState, Array]:
    """Return the states before each block of `length` rows, stacked; the final one; and the amplification."""
    recursion = KalmanRecursion(system, form)
    final, checkpoints = jax.lax.scan(
        lambda state, start: (recursion.run_block(state, start, length)[0], state),
        recursion.build_initial_state(),
        jnp.arange(0, len(system.inputs.is_valid_step), length),
    )
    return checkpoints, final, recursion.measure_amplification(final)


def filter_block(
    system: FlatStateSpace,
    form: KalmanForm,
    length: int,
    subsets: ColumnSubsets,
    start: Array,
    checkpoint: FilterState | None,
) -> FilteredBlock:
    """Filter `length` rows from the index `start`, and score each of `subsets` on them."""
    recursion = KalmanRecursion(system, form)
    state = checkpoint or recursion.build_initial_state()
    final, forward = recursion.run_block(state, start, length)
    posteriors = jax.lax.map(
        augmentation.solve_information,
        recursion.accumulate_information(state.information, forward),
    )
    before = jax.tree.map(lambda field: field[:-1], posteriors)
    after = jax.tree.map(lambda field: field[1:], posteriors)

    def compute_filtered(predicted: Array, observation: Any) -> tuple[Array, Array]:
        return _refine_filtered(recursion, _run_update(recursion, predicted, observation), observation)

    filtered = jax.vmap(compute_filtered)(forward.predicted, forward.observations)
    return FilteredBlock(
        predicted=jax.vmap(_marginalize_moments)(before, *recursion.unpack_moments(forward.predicted)),
        filtered=jax.vmap(_marginalize_moments)(after, *filtered),
        scores=_compute_scores(recursion, subsets, before, forward.predicted, forward.rows),
        amplification=recursion.measure_amplification(final),
    )


def smooth_block(
    system: FlatStateSpace,
    form: KalmanForm,
    length: int,
    start: Array,
    checkpoint: FilterState | None,
    final: FilterState | None,
    message: Array | None,
) -> SmoothedBlock:
    """Smooth `length` rows from the index `start`.

    Args:
        system: The model and its data.
        form: The numerical form.
        length: The number of rows.
        start: The index of the first.
        checkpoint: The filter's state before them.
        final: Its state after all of the data; None with `checkpoint`.
        message: From the next block. It has the shape of packed moments, and is zero or None on the last.
    """
    recursion = KalmanRecursion(system, form)
    state, forward = recursion.run_block(checkpoint or recursion.build_initial_state(), start, length)
    smooth_row = _smooth_factored_row if recursion.is_factored else _smooth_row

    def step_backward(message: Array, scanned: Any) -> tuple[Array, tuple[Array, Array]]:
        index, *arguments = scanned
        is_last = index + 1 >= system.inputs.is_valid_step.sum()
        return smooth_row(recursion, message, is_last, *arguments)

    message, smoothed = jax.lax.scan(
        step_backward,
        jnp.zeros_like(state.moments) if message is None else message,
        (
            start + jnp.arange(length),
            forward.predicted,
            forward.filtered,
            forward.observations,
            forward.transitions,
        ),
        reverse=True,
    )
    posterior = augmentation.solve_information((final or state).information)
    moments = jax.vmap(_marginalize_moments, (None, 0, 0))(posterior, *smoothed)
    return SmoothedBlock(moments, message, recursion.measure_amplification(state))


def score_forecasts(
    system: FlatStateSpace, horizon: int, origins: Array, factors: Array, masks: Array
) -> Array:
    """Compute the exact log predictive density of the row `horizon - 1` after each origin.

    Args:
        system: A model that reads no earlier value of an observed column.
        horizon: The number of rows from an origin to its target, both included.
        origins: Row indices, shape (origins,).
        factors: The packed factors of the predicted state at each origin.
        masks: The subsets of the series to score, shape (subsets, series).

    Returns:
        Shape (origins, subsets).
    """

    def predict_row(factors: Array, row: ModelInputs) -> tuple[Array, None]:
        return square_root.predict_factors(factors, square_root.build_transition(system, row)), None

    def score_origin(scanned: tuple[Array, Array]) -> Array:
        origin, factors = scanned
        rows = select_block(system.inputs, origin + 1, horizon - 1)
        predicted, _ = jax.lax.scan(predict_row, factors, rows)
        target_row = jax.tree.map(lambda field: field[-1], rows)

        def score_subset(mask: Array) -> Array:
            observation = square_root.build_observation(system, mask_observations(target_row, mask))
            _, innovations, variances = square_root.update_factors(predicted, observation)
            return compute_log_predictive(observation, innovations[:, 0], variances)

        return jax.lax.map(score_subset, masks)

    return jax.lax.map(score_origin, (origins, factors))


def _run_update(recursion: KalmanRecursion, predicted: Array, observation: Any) -> _Update:
    """The update is linear in the means and targets, so extra rows of unit targets give its matrices."""
    scalar_count, dimension = observation.design.shape
    mean_count = len(predicted) - dimension
    targets = jnp.concatenate([expand_targets(observation.target, mean_count), jnp.eye(scalar_count)])
    moments, innovations, variances = recursion.update(
        jnp.pad(predicted, ((0, scalar_count), (0, 0))), observation._replace(target=targets)
    )
    standardized = innovations / jnp.sqrt(variances)[:, None]
    return _Update(
        filtered=moments[: len(predicted)],
        standardized=standardized[:, :mean_count],
        gain=moments[len(predicted) :].T,
        whitening=standardized[:, mean_count:],
    )


def _refine_filtered(recursion: KalmanRecursion, update: _Update, observation: Any) -> tuple[Array, Array]:
    """The filtered means and covariance, in Joseph's form, which keeps a variance far below the predicted."""
    means, covariance = recursion.unpack_moments(update.filtered)
    if recursion.is_factored:
        return means, covariance
    gain = update.gain
    noise_gain = gain if observation.noise_variances is None else gain * observation.noise_variances
    error = multiply_matrices(covariance, observation.design.T) - noise_gain
    return means, symmetrize_matrix(covariance - multiply_matrices(error, gain.T))


def _smooth_row(
    recursion: KalmanRecursion,
    message: Array,
    is_last: Array,
    predicted: Array,
    filtered: Array,
    observation: Any,
    transition: Any,
) -> tuple[Array, tuple[Array, Array]]:
    """`message` packs the later rows' gradient and negated Hessian in the next predicted mean."""
    gradients, hessian = unpack_moments(multiply_matrices(message, transition.matrix))
    gradients = jnp.where(is_last, 0.0, gradients)
    hessian = jnp.where(is_last, 0.0, multiply_matrices(transition.matrix.T, hessian))
    update = _run_update(recursion, predicted, observation)
    means, covariance = _refine_filtered(recursion, update, observation)
    smoothed = (
        means + multiply_matrices(gradients, covariance),
        covariance - transform_covariance(covariance, hessian),
    )
    design = multiply_matrices(update.whitening, observation.design)
    retained = jnp.eye(len(covariance)) - multiply_matrices(update.gain, observation.design)
    message = pack_moments(
        multiply_matrices(update.standardized.T, design) + multiply_matrices(gradients, retained),
        multiply_matrices(design.T, design) + transform_covariance(retained.T, hessian),
    )
    return message, smoothed


def _smooth_factored_row(
    recursion: KalmanRecursion,
    message: Array,
    is_last: Array,
    predicted: Array,
    filtered: Array,
    observation: Any,
    transition: Any,
) -> tuple[Array, tuple[Array, Array]]:
    """`message` packs the next row's smoothed means, less its predicted ones, and its smoothed covariance."""
    # The state given the next one is the filter's update, with the transition as the observation.
    next_state = square_root.FactoredObservation(
        transition.matrix,
        jnp.zeros_like(transition.intercept),
        transition.noise_factor,
        jnp.zeros(()),
        jnp.zeros(0),
    )
    conditional, _, gain, _ = _run_update(recursion, filtered, next_state)
    next_shifts, next_covariance = unpack_moments(message)
    means, covariance = recursion.unpack_moments(filtered)
    means += jnp.where(is_last, 0.0, next_shifts @ gain.T)
    smoothed_covariance = recursion.unpack_moments(conditional)[1] + transform_covariance(
        gain, next_covariance
    )
    covariance = jnp.where(is_last, covariance, smoothed_covariance)
    return pack_moments(means - unpack_moments(predicted)[0], covariance), (means, covariance)


def _marginalize_moments(posterior: AugmentedPosterior, means: Array, covariance: Array) -> GaussianMoments:
    if len(means) == 1:
        return GaussianMoments(means[0], covariance)
    mean, factor = posterior.marginalize(means)
    is_unidentified = posterior.find_unidentified(means, jnp.diagonal(covariance))
    return GaussianMoments(jnp.where(is_unidentified, jnp.nan, mean), covariance + factor @ factor.T)


def _compute_scores(
    recursion: KalmanRecursion,
    subsets: ColumnSubsets,
    posteriors: AugmentedPosterior,
    predicted: Array,
    rows: ModelInputs,
) -> Array:
    """Scores of shape (rows, subsets). Those of single normal series need no update, and come together."""
    system = recursion.system
    columns = [] if recursion.is_factored else [(int(column),) for column in list_gaussian_columns(system)]
    others = tuple(subset for subset in subsets if subset not in columns)

    def compute_subset_scores(mask: Array) -> Array:
        return jax.vmap(lambda *arguments: _compute_joint_score(recursion, *arguments))(
            posteriors, predicted, mask_observations(rows, mask)
        )

    scores = [jnp.zeros((len(predicted), len(columns)))]
    if len(others) < len(subsets):
        scores = [
            jax.vmap(lambda *arguments: _compute_series_scores(system, *arguments))(
                posteriors, predicted, rows
            )
        ]
    if others:
        masks = build_subset_masks(others, len(system.layout.observed_columns))
        scores.append(jax.lax.map(compute_subset_scores, masks).T)
    return jnp.hstack(scores)[:, np.array([[*columns, *others].index(subset) for subset in subsets])]


def _compute_series_scores(
    system: FlatStateSpace, posterior: AugmentedPosterior, predicted: Array, row: ModelInputs
) -> Array:
    design, target, noise_factor, _, _ = square_root.build_observation(system, row)
    means, cross_covariance = unpack_moments(predicted)
    series_means = multiply_matrices(means, design.T)
    variances = (multiply_matrices(design, cross_covariance) * design).sum(axis=1) + (noise_factor**2).sum(
        axis=1
    )
    is_improper = posterior.find_unidentified(series_means, variances)
    mean, factor = posterior.marginalize(series_means)
    variances += (factor**2).sum(axis=1)
    scores = -((target - mean) ** 2 / variances + jnp.log(variances) + LOG_2PI) / 2
    return jnp.where(is_improper, jnp.nan, scores)


def _compute_joint_score(
    recursion: KalmanRecursion, posterior: AugmentedPosterior, predicted: Array, row: ModelInputs
) -> Array:
    observation = recursion.build_observation(row)
    _, innovations, variances = recursion.update(predicted, observation)
    if not recursion.augmented_count:
        return compute_log_predictive(observation, innovations[:, 0], variances)
    standardized = innovations.T / jnp.sqrt(variances)
    # In the coordinates that make the posterior standard normal, the row is a regression with that prior.
    prior = augmentation.build_prior_information(recursion.augmented_count, 0)
    information = augmentation.add_information(prior, jnp.column_stack(posterior.marginalize(standardized)))
    score = compute_log_predictive(observation, jnp.zeros_like(variances), variances)
    score += augmentation.integrate_information(information, 0)
    is_improper = posterior.find_unidentified(standardized, jnp.ones_like(variances)).any()
    return jnp.where(is_improper, jnp.nan, score)
