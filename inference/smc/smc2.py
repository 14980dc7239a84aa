"""SMC²: the posterior after every row, in time order (Chopin, Jacob and Papaspiliopoulos 2013).

One pass of a filter gives a point's likelihood up to every row, so no filter state is carried.
Passes stop at a horizon, which grows geometrically whenever it is reached. The filter is then tuned
again, and each point exchanges its old estimate for the new one through an importance weight.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from latentzoo._base import limits, progress
from latentzoo._base.errors import NotApplicableError
from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.estimation.results import StateSpaceResult
from latentzoo.inference.posterior.density import PosteriorDensity
from latentzoo.inference.posterior.mixture import Mixture
from latentzoo.inference.runtime.weights import compute_log_mean_exp

from .history import build_history, create_empty_summaries, summarize_rows
from .population import (
    DensitySequence,
    Population,
    compute_log_ratio,
    find_next_position,
    interpolate_log_density,
    split_islands,
)
from .resample_move import resample_and_move, run_stage
from .result import build_smc_result, move_until_converged
from .settings import SmcSettings

_INITIAL_HORIZON = 64  # rows
_HORIZON_GROWTH = 4  # factor; each horizon costs a compilation, and a longer one costs unused rows
_TUNING_QUANTILE = 0.75  # of the log-density: a good point, but not one that is best by an estimate's noise
_MAX_EXCHANGE_RANGE = 0.1  # of the exchange's log-weights; within it they count as equal
_DENSITY_COPY_COUNT = 3  # arrays of shape (points, rows) in a move: previous, current and proposed


class Smc2State(NamedTuple):
    """SMC² after some rows, from which a checkpoint or an update continues."""

    population: Population  # density k is the posterior given the first k rows
    tuning_point: np.ndarray  # the unconstrained point at which the filter was tuned for this horizon
    row_summaries: np.ndarray  # `summarize_rows` of the rows so far
    log_evidence: np.ndarray  # (rows so far,)

    @property
    def row_count(self) -> int:
        return len(self.log_evidence)


def run_smc2(context: EstimationContext, settings: SmcSettings) -> StateSpaceResult:
    """Sample the posterior given the rows up to each one. See `run_smc` for the result and the errors."""
    row_count = len(context.likelihood.bound_model.data)
    if not context.space.has_proper_prior:
        raise NotApplicableError("sampler='smc2' starts from the prior, and cannot sample an improper one")
    value_count = _DENSITY_COPY_COUNT * settings.population_size * row_count
    limits.require_within(value_count, limits.MAX_STORED_VALUES, "numbers that SMC² holds")

    state = context.checkpoint.load_or_compute(
        "progress", Smc2State, partial(_initialize_state, context, settings.population_size)
    )
    densities: DensitySequence | None = None
    with progress.track_progress("Rows", row_count) as advance_progress:
        while state.row_count < row_count:
            context.check_timeout()
            previous_row_count = state.row_count
            if state.population.is_at_final_position:
                state, densities = _extend_horizon(context, state)
            elif densities is None:  # resumed from a checkpoint
                densities = _build_densities(context, state.population.final_position, state.tuning_point)
            state = _advance_state(context, state, context.guard_timeout(densities))
            context.checkpoint.save_stage("progress", state)
            advance_progress(state.row_count - previous_row_count)
    if densities is None:
        densities = _build_densities(context, row_count, state.tuning_point)

    population, convergence = move_until_converged(context, state.population, densities, settings.min_ess)
    best_point = population.points[population.log_densities[:, -1].argmax()]
    # An update recomputes all densities, and needs only the last for the exchange.
    saved_population = population.replace_points(population.points, population.log_densities[:, -1:])
    return build_smc_result(
        context,
        PosteriorDensity(context.likelihood, Mixture.from_point(best_point), context.seed),
        population,
        convergence,
        settings.min_ess,
        sampler_name="smc2",
        history=build_history(context, state.row_summaries, state.log_evidence),
        sampler_state=state._replace(population=saved_population),
    )


def _initialize_state(context: EstimationContext, population_size: int) -> Smc2State:
    if context.previous:
        return context.previous.get_sampler_state(Smc2State)
    points = context.space.sample_finite_points(context.seed, population_size)
    population = Population.from_points(points, context.space.constrain_points(points).log_prior[:, None])
    return Smc2State(population, np.median(points, axis=0), create_empty_summaries(context), np.empty(0))


def _build_densities(context: EstimationContext, horizon: int, tuning_point: np.ndarray) -> DensitySequence:
    """Return the unnormalized posteriors given the first 0, 1, ..., `horizon` rows."""
    likelihood = context.likelihood
    bound_model = likelihood.bound_model
    if horizon < len(bound_model.data):
        model = context.traced_model.model
        likelihood = likelihood.options.build_likelihood(model, bound_model.source.iloc[:horizon])
    posterior = PosteriorDensity(likelihood, Mixture.from_point(tuning_point), context.seed, cumulative=True)

    def compute_log_densities(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        log_priors, cumulative_logliks = posterior(points, rng)
        return np.column_stack([log_priors, log_priors[:, None] + cumulative_logliks[:, :horizon]])

    return compute_log_densities


def _extend_horizon(context: EstimationContext, state: Smc2State) -> tuple[Smc2State, DensitySequence]:
    horizon = _INITIAL_HORIZON
    while horizon <= state.row_count:
        horizon *= _HORIZON_GROWTH
    horizon = min(horizon, len(context.likelihood.bound_model.data))

    points = state.population.points
    old_log_densities = state.population.log_densities[:, -1]
    tuning_point = state.tuning_point
    if state.row_count > 0:
        tuning_point = points[np.argsort(old_log_densities)[int(_TUNING_QUANTILE * len(points))]]
    densities = _build_densities(context, horizon, tuning_point)
    rng = context.create_rng("horizon", state.row_count)
    population = state.population.replace_points(points, densities(points, rng))
    log_weights = compute_log_ratio(population.log_densities[:, state.row_count], old_log_densities)
    if state.row_count > 0 and not np.ptp(log_weights) < _MAX_EXCHANGE_RANGE:  # the range can be NaN
        population = resample_and_move(population, log_weights, densities, rng)
    return Smc2State(population, tuning_point, state.row_summaries, state.log_evidence), densities


def _advance_state(context: EstimationContext, state: Smc2State, densities: DensitySequence) -> Smc2State:
    path_position = find_next_position(state.population)
    state = _record_rows(context, state, path_position)
    rng = context.create_rng("stage", state.population.stage_count)
    return state._replace(population=run_stage(state.population, path_position, densities, rng))


def _record_rows(context: EstimationContext, state: Smc2State, path_position: float) -> Smc2State:
    """Append the summary and the evidence of each row that is completed on the way to `path_position`."""
    population = state.population
    row_log_densities = population.log_densities[
        :, int(population.path_position) + 1 : int(path_position) + 1
    ]
    if row_log_densities.size == 0:
        return state
    current_log_densities = interpolate_log_density(population.log_densities, population.path_position)
    log_weights = compute_log_ratio(row_log_densities, current_log_densities[:, None])
    island_increments = compute_log_mean_exp(split_islands(log_weights), 1)
    log_evidence = compute_log_mean_exp(population.log_evidence[:, None] + island_increments)
    weights = special.softmax(log_weights, axis=0).T
    row_summaries = summarize_rows(context.space.constrain_points(population.points).reported, weights)
    return Smc2State(
        population,
        state.tuning_point,
        np.concatenate([state.row_summaries, row_summaries]),
        np.concatenate([state.log_evidence, log_evidence]),
    )
