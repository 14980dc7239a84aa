"""The posterior after a few more rows, by weighting an earlier fit's draws with those rows' density.

That density depends on the earlier rows only through the last filtered state, and most filters forget their
start at an exponential rate. Each draw's last state is therefore recovered from a window of the last rows,
at a cost that does not grow with the data. A window of half the length checks each draw, and a pass over
all rows checks the outermost draws. Whatever fails a check is computed from all rows.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.estimation.results import StateSpaceResult
from latentzoo.inference.filters.deterministic import DeterministicFilter
from latentzoo.inference.likelihood import Likelihood, order_filters_by_speed
from latentzoo.inference.model.inputs import ModelInputs, compute_padded_length

from .adaptation import ProposalFit
from .convergence import DEFAULT_MIN_ESS
from .density import PosteriorDensity
from .mixture import Mixture
from .reweighting import are_weights_reliable, resample_chains

_WINDOW_ROW_COUNT = 256  # earlier rows; daily volatility forgets its start in under half as many
_MIN_WINDOW_MULTIPLE = 4  # on fewer rows than this many windows, two windows save too little to compile them
_TOLERANCE = 0.005  # nats; an error this large moves a posterior mean by at most 0.5% of its sd
_PROBE_COUNT = 8  # draws whose windows are checked against all rows
# The log-weights' variance is about the dimension times the relative growth of the data. Beyond this
# variance the weighted draws seldom keep their effective sample size.
_MAX_EXPECTED_VARIANCE = 0.5


def has_same_earlier_rows(likelihood: Likelihood, previous: Likelihood) -> bool:
    """Return whether `likelihood` begins with the inputs of `previous`. `Model.prepare` may change them."""
    row_count = len(previous.bound_model.data)
    fields = zip(likelihood.bound_model.host_inputs, previous.bound_model.host_inputs, strict=True)
    return all(np.array_equal(new[:row_count], old[:row_count], equal_nan=True) for new, old in fields)


def continue_or_estimate(
    estimator: Callable[..., StateSpaceResult], context: EstimationContext, **options: Any
) -> StateSpaceResult:
    """Reweight `context.previous` if the result passes every convergence check, and else run `estimator`.

    Args:
        estimator: The MCMC estimator.
        context: Its `previous` is an MCMC result of the same model on the first rows of its data.
        options: Those of `estimator`.

    Returns:
        The result for all rows.
    """
    previous = context.previous
    assert previous is not None
    likelihood = context.likelihood
    growth = len(likelihood.bound_model.data) / previous.data_length - 1
    # The ratio of two particle estimates is biased, and the earlier fit keeps no particles to continue.
    is_exact = isinstance(order_filters_by_speed(likelihood)[0], DeterministicFilter)
    if not (previous.converged and is_exact and context.space.dimension * growth <= _MAX_EXPECTED_VARIANCE):
        return estimator(context, **options)

    draws = previous.unconstrained_draws
    assert draws is not None
    points, inverse = np.unique(draws.reshape(-1, draws.shape[-1]), axis=0, return_inverse=True)
    modes = previous.get_sampler_state(ProposalFit).modes
    logliks = compute_new_row_logliks(likelihood, previous.data_length, points, modes, context.seed)
    log_weights = logliks[inverse].reshape(draws.shape[:2])
    result = None
    if are_weights_reliable(log_weights.ravel()):
        min_ess = options.get("ess", DEFAULT_MIN_ESS)
        result = resample_chains(context, log_weights, min_ess, loglik_changes=log_weights)
    return result or estimator(context, **options)


def compute_new_row_logliks(
    likelihood: Likelihood, previous_row_count: int, points: np.ndarray, modes: Mixture, seed: int
) -> np.ndarray:
    """Compute the log-density of the rows from `previous_row_count` on, given the rows before them.

    Args:
        likelihood: The model bound to all rows.
        previous_row_count: The number of earlier rows.
        points: Unconstrained parameters, shape (points, dimension).
        modes, seed: As for `PosteriorDensity`.

    Returns:
        Shape (points,). A value is not finite where the density is zero or the filter is not deterministic.
    """
    row_count = len(likelihood.bound_model.data)
    new_row_count = row_count - previous_row_count
    padded_length = compute_padded_length(_WINDOW_ROW_COUNT + new_row_count)

    def evaluate_points(rows: Likelihood, points: np.ndarray) -> np.ndarray:
        density = PosteriorDensity(rows, modes, seed, cumulative=True)
        if density.filter.is_stochastic:
            return np.full(len(points), np.nan)
        last_index = len(rows.bound_model.data) - 1
        _, cumulative_logliks = density(points, np.random.default_rng(seed))
        with np.errstate(invalid="ignore"):
            return cumulative_logliks[:, last_index] - cumulative_logliks[:, last_index - new_row_count]

    if row_count < _MIN_WINDOW_MULTIPLE * padded_length:
        return evaluate_points(likelihood, points)
    logliks, check_logliks = (
        evaluate_points(_select_last_rows(likelihood, length + new_row_count, padded_length), points)
        for length in (_WINDOW_ROW_COUNT, _WINDOW_ROW_COUNT // 2)
    )
    is_accepted = np.isclose(logliks, check_logliks, rtol=0, atol=_TOLERANCE)
    distances = (((points - points.mean(axis=0)) / points.std(axis=0)) ** 2).sum(axis=1)
    is_probe = np.zeros(len(points), bool)
    is_probe[np.argsort(np.where(is_accepted, -distances, np.inf))[:_PROBE_COUNT]] = True
    is_recomputed = is_probe | ~is_accepted
    window_logliks = logliks.copy()
    logliks[is_recomputed] = evaluate_points(likelihood, points[is_recomputed])
    # Both windows miss what only early rows reveal, such as a permanent regime.
    is_refuted = not np.allclose(logliks[is_accepted], window_logliks[is_accepted], rtol=0, atol=_TOLERANCE)
    if is_refuted and not is_recomputed.all():
        logliks[~is_recomputed] = evaluate_points(likelihood, points[~is_recomputed])
    return logliks


def _select_last_rows(likelihood: Likelihood, row_count: int, padded_length: int) -> Likelihood:
    """The inputs are sliced, because preparing and lagging the sliced table could give other values."""
    bound_model = likelihood.bound_model
    start = len(bound_model.data) - row_count
    positions = np.arange(padded_length)
    is_valid_step = positions < row_count
    source_rows = start + np.minimum(positions, row_count - 1)
    inputs = ModelInputs(*(field[source_rows] for field in bound_model.host_inputs))
    inputs = inputs._replace(
        observed=np.where(is_valid_step[:, None], inputs.observed, np.nan),
        is_initial_step=(positions == 0) | ~is_valid_step,
        is_valid_step=is_valid_step,
    )
    window = copy(likelihood)
    window.bound_model = replace(bound_model, data=bound_model.data.iloc[start:], host_inputs=inputs)
    window.filters = [type(other)(window.bound_model, other.particle_count) for other in likelihood.filters]
    return window
