"""Forecasts at one value of the parameters, by simulating the model from draws of the state."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from latentzoo._base.errors import InferenceError
from latentzoo.inference.filters.base import GaussianMoments, StateDistribution, build_subset_masks
from latentzoo.inference.filters.kalman.filter import KalmanFilter
from latentzoo.inference.filters.kalman.states import score_forecasts
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.paths import forecast_observations, simulate_paths
from latentzoo.inference.runtime.linalg import factor_covariance

from .state_posterior import StatePosterior
from .state_sampling import SINGLE_SHARD, Shard, draw_stratified_states

DEFAULT_PATH_COUNT = 8192  # the mean's Monte Carlo error is about 1% of a standard deviation
_ORIGINS_PER_CALL = 64  # a fixed batch size, so that one compiled kernel serves any number of origins


class Predictions(NamedTuple):
    """Forecasts of rows of the data, each from an earlier origin.

    Attributes:
        draws: Shape (rows, draws, series).
        scores: Log predictive densities of each series and then of all, shape (rows, series + 1).
        marginals: Location, scale and degrees of freedom given each simulated state, shape
            (rows, draws, 3, series).
    """

    draws: np.ndarray
    scores: np.ndarray
    marginals: np.ndarray


def run_from_last_state(
    posterior: StatePosterior,
    last_state: StateDistribution,
    future_inputs: ModelInputs,
    path_count: int,
    shard: Shard,
    kernel: Callable[..., Any],
) -> Any:
    """Return `kernel(theta, future_inputs, states, seed)` for `path_count` draws of `last_state`."""
    (states,) = draw_stratified_states(last_state, path_count, shard, np.random.default_rng(posterior.seed))
    return kernel(posterior.theta, future_inputs, states, posterior.seed)


def simulate_future_paths(
    posterior: StatePosterior,
    last_state: StateDistribution,
    future_inputs: ModelInputs,
    path_count: int,
    shard: Shard = SINGLE_SHARD,
) -> np.ndarray:
    """Simulate the rows that follow the data.

    Args:
        posterior: The model, its parameters and the seed. Its filter does not run.
        last_state: The result of `posterior.extract_last_state`.
        future_inputs: The model's inputs on the rows to simulate.
        path_count: The number of paths.
        shard: The position of these paths in a pooled sample.

    Returns:
        The observations, states and derived quantities, shape (rows, path_count, values).

    Raises:
        InferenceError: A simulated value is not finite.
    """
    kernel = posterior.traced_model.get_kernel(simulate_paths, False)
    states, observations = run_from_last_state(
        posterior, last_state, future_inputs, path_count, shard, kernel
    )
    values = np.concatenate([observations, posterior.fold_signs(states)], axis=-1)
    if not np.isfinite(values).all():
        raise InferenceError(
            "the forecast is not finite: the data do not yet identify the state, or its transition diverges"
        )
    return values


def predict_rows(
    posterior: StatePosterior,
    first_origin: int,
    horizon: int,
    draw_count: int,
    series: Sequence[Hashable],
    shard: Shard = SINGLE_SHARD,
) -> Predictions:
    """Forecast each row of the data from `first_origin + horizon - 1` on, `horizon` rows ahead.

    Args:
        posterior: The states given the data. Only predicted states are used.
        first_origin: The index of the first row that the first forecast does not condition on.
        horizon: Rows from the last one that is conditioned on to the target.
        draw_count: Draws of each forecast.
        series: The observed columns to forecast.
        shard: The position of these draws in a pooled sample.

    Returns:
        The forecasts and their scores.

    Raises:
        InferenceError: The filter fails.
    """
    columns = [posterior.observed_columns.index(name) for name in series]
    subsets = (*((column,) for column in columns), tuple(columns))
    masks = build_subset_masks(subsets, len(posterior.observed_columns))
    origin_stop = posterior.row_count - horizon + 1
    origin_count = origin_stop - first_origin
    kernel = posterior.traced_model.get_kernel(forecast_observations, horizon)
    states = posterior.sample_states("predicted", draw_count, slice(first_origin, origin_stop), shard)
    inputs = posterior.bound_model.inputs
    origin_batches = [
        np.minimum(start + np.arange(_ORIGINS_PER_CALL), origin_stop - 1)
        for start in range(first_origin, origin_stop, _ORIGINS_PER_CALL)
    ]
    batches = [
        kernel(posterior.theta, inputs, states[origins - first_origin], origins, masks, posterior.seed)
        for origins in origin_batches
    ]
    draws, scores, marginals = (np.concatenate(field)[:origin_count] for field in zip(*batches, strict=True))
    if horizon == 1:  # the filter's scores are more precise than an average over draws
        joint_scores = posterior.compute_joint_scores(series)
        scores = np.column_stack([posterior.marginal_scores[:, columns], joint_scores])[first_origin:]
    elif not np.isfinite(scores).all() and _has_gaussian_forecasts(posterior):
        # A noise-free series has no density given a drawn state.
        exact_scores = [
            _score_gaussian_forecasts(posterior, horizon, origins, masks) for origins in origin_batches
        ]
        scores = np.concatenate(exact_scores)[:origin_count]
    return Predictions(draws[..., columns], scores, marginals[..., columns])


def _has_gaussian_forecasts(posterior: StatePosterior) -> bool:
    lagged_columns = set(posterior.traced_model.layout.lagged_columns)
    return isinstance(posterior.state_filter, KalmanFilter) and lagged_columns.isdisjoint(
        posterior.observed_columns
    )


def _score_gaussian_forecasts(
    posterior: StatePosterior, horizon: int, origins: np.ndarray, masks: np.ndarray
) -> Any:
    predicted = posterior.get_distribution("predicted")
    assert isinstance(predicted, GaussianMoments)
    covariances = predicted.covariance[origins[0] : origins[-1] + 1][origins - origins[0]]
    factors = np.concatenate([factor_covariance(covariances).mT, predicted.mean[origins, None]], axis=1)
    kernel = posterior.traced_model.get_kernel(score_forecasts, horizon)
    return kernel(posterior.theta, posterior.bound_model.inputs, origins, factors, masks)
