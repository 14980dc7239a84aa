"""The online sampler: runs the filter of `rapcf.py` on independent islands, a block of rows at a time."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from latentzoo._base import limits, progress
from latentzoo._base.errors import DataError, InferenceError, NotApplicableError
from latentzoo._base.parallel import parallel_map
from latentzoo._base.tables import format_row_label
from latentzoo.inference.estimation.context import EstimationContext, draw_seeds
from latentzoo.inference.estimation.results import StateSpaceResult
from latentzoo.inference.estimation.statistics import EvidenceEstimate, SamplerStatistics
from latentzoo.inference.filters.adapted.filter import AdaptedFilter
from latentzoo.inference.filters.particle.bootstrap import BootstrapFilter
from latentzoo.inference.posterior.convergence import ConvergenceDiagnostics
from latentzoo.inference.posterior.density import PosteriorDensity
from latentzoo.inference.posterior.draws import build_posterior_result
from latentzoo.inference.posterior.mixture import Mixture
from latentzoo.inference.runtime.weights import compute_log_mean_exp

from .history import build_history, create_empty_summaries, summarize_rows
from .population import split_islands
from .rapcf import OnlineParticles, filter_rows, sample_initial_states
from .settings import ISLAND_COUNT, SmcSettings

_BLOCK_LENGTH = 128  # rows in one call, so that one compiled kernel serves any length
_MAX_R_HAT = 1.1  # between islands; looser than for the exact samplers, since no MCMC move mixes them
_MIN_SHRINKAGE = 0.5  # below it the jitter replaces over three quarters of the parameters' variance
_PARTICLE_COPY_COUNT = 8  # allowance for the temporary arrays of a step
_MAX_DEFAULT_SIZE = 262_144  # particles; each carries one state, and no MCMC move restores diversity
_MIN_DEFAULT_SIZE = 1024  # particles, for a model with hundreds of series or linear coordinates
_DEFAULT_VALUE_COUNT = 2**23  # in all particles' joint factors; an adapted row then takes about 0.2 s


class OnlineState(NamedTuple):
    """The filter after some rows, from which a checkpoint or an update continues."""

    particles: OnlineParticles  # with a leading axis of islands
    log_evidence: np.ndarray  # (islands, rows so far)
    row_summaries: np.ndarray  # `summarize_rows` of the rows so far
    unconstrained_draws: np.ndarray  # unconstrained, at the last row, of shape (islands, draws, dimension)

    @property
    def row_count(self) -> int:
        return len(self.row_summaries)


def run_online_filter(context: EstimationContext, settings: SmcSettings) -> StateSpaceResult:
    """Approximate the posterior in one pass over the rows. See `run_smc` for the result and the errors."""
    _validate_request(context, settings)
    row_count = len(context.likelihood.bound_model.data)
    state = context.checkpoint.load_or_compute(
        "progress", OnlineState, partial(_initialize_state, context, settings.population_size)
    )
    with progress.track_progress("Rows", row_count) as advance_progress:
        while state.row_count < row_count:
            context.check_timeout()
            previous_row_count = state.row_count
            state = context.checkpoint.save_stage(
                "progress", _filter_block(context, state, settings.shrinkage)
            )
            advance_progress(state.row_count - previous_row_count)
    return _build_result(context, state, settings.population_size)


def choose_online_population_size(context: EstimationContext) -> int:
    """Return the default number of particles, a power of two."""
    max_size = _DEFAULT_VALUE_COUNT / _count_adapted_values(context) if _should_adapt(context) else np.inf
    return int(2 ** np.floor(np.log2(np.clip(max_size, _MIN_DEFAULT_SIZE, _MAX_DEFAULT_SIZE))))


def _should_adapt(context: EstimationContext) -> bool:
    """By default, adapt where the state acts on the observations' means, which the proposal can follow."""
    filters = context.likelihood.filters
    if not any(isinstance(state_filter, AdaptedFilter) for state_filter in filters):
        return False
    return len(filters) == 1 or context.traced_model.structure.has_constant_covariance


def _count_adapted_values(context: EstimationContext) -> int:
    """The size of one particle's joint factor of the observations and the linear coordinates."""
    traced_model = context.traced_model
    return 2 * (len(traced_model.layout.observed_columns) + int(traced_model.structure.is_linear.sum())) ** 2


def _validate_request(context: EstimationContext, settings: SmcSettings) -> None:
    reason = BootstrapFilter.get_unsupported_reason(context.traced_model)
    if not reason and not context.space.has_proper_prior:
        reason = "a prior is improper"
    if reason:
        raise NotApplicableError(reason, f"sampler='online' cannot run {context.traced_model.model.name}")
    if not _MIN_SHRINKAGE <= settings.shrinkage <= 1:
        raise DataError(f"shrinkage must be between {_MIN_SHRINKAGE} and 1, got {settings.shrinkage!r}")
    particle_dimension = context.space.dimension + context.traced_model.layout.dimension
    if _should_adapt(context):
        particle_dimension += _count_adapted_values(context)
    value_count = _PARTICLE_COPY_COUNT * settings.population_size * particle_dimension
    limits.require_within(value_count, limits.MAX_STORED_VALUES, "numbers in the particles")


def _initialize_state(context: EstimationContext, particle_count: int) -> OnlineState:
    if context.previous:
        return context.previous.get_sampler_state(OnlineState)
    points = context.space.sample_finite_points(context.seed, particle_count)
    first_row = jax.tree.map(lambda field: field[:1], context.likelihood.bound_model.host_inputs)
    kernel = context.traced_model.compile_once(
        sample_initial_states, partial(sample_initial_states, context.space)
    )
    states = np.asarray(kernel(points, first_row, draw_seeds(context.create_rng("first"))))
    island_size = particle_count // ISLAND_COUNT
    log_weights = np.full((ISLAND_COUNT, island_size), -np.log(island_size))
    particles = OnlineParticles(split_islands(points).mT, split_islands(states).mT, log_weights)
    return OnlineState(particles, np.empty((ISLAND_COUNT, 0)), create_empty_summaries(context), np.empty(0))


def _filter_block(context: EstimationContext, state: OnlineState, shrinkage: float) -> OnlineState:
    bound_model = context.likelihood.bound_model
    first_index = state.row_count
    row_indices = first_index + np.arange(_BLOCK_LENGTH)
    is_valid_step = row_indices < len(bound_model.data)
    valid_count = int(is_valid_step.sum())
    inputs = jax.tree.map(
        lambda field: field[np.minimum(row_indices, len(field) - 1)], bound_model.host_inputs
    )
    inputs = inputs._replace(is_valid_step=is_valid_step)
    is_adapted = _should_adapt(context)
    kernel = context.traced_model.compile_once(
        (filter_rows, is_adapted), partial(filter_rows, context.space, is_adapted), vectorized=True
    )
    seeds = draw_seeds(context.create_rng("block", first_index), ISLAND_COUNT)

    def filter_island(index: int) -> Any:
        island_particles = jax.tree.map(lambda field: field[index], state.particles)
        return kernel(island_particles, inputs, shrinkage, seeds[index])

    island_results = parallel_map(filter_island, range(ISLAND_COUNT))
    particles, info = jax.tree.map(lambda *fields: np.stack(fields), *island_results)
    scores = info.score[:, :valid_count]
    has_zero_weights = ~np.isfinite(scores).all(axis=0)
    if has_zero_weights.any():
        label = format_row_label(bound_model.data.index[first_index + has_zero_weights.argmax()])
        raise InferenceError(f"sampler='online': all weights of an island are zero at {label}")
    log_evidence = scores.cumsum(axis=1)
    if first_index > 0:
        log_evidence += state.log_evidence[:, -1:]
    pooled_draws = np.concatenate(info.reported_draws[:, :valid_count], axis=1)
    weights = np.full(pooled_draws.shape[:2], 1 / pooled_draws.shape[1])
    return OnlineState(
        particles,
        np.hstack([state.log_evidence, log_evidence]),
        np.concatenate([state.row_summaries, summarize_rows(pooled_draws, weights)]),
        info.unconstrained_draws[:, valid_count - 1],
    )


def _build_result(context: EstimationContext, state: OnlineState, particle_count: int) -> StateSpaceResult:
    convergence = ConvergenceDiagnostics.from_draws(context.space, state.unconstrained_draws)
    failures = convergence.list_convergence_failures(0, _MAX_R_HAT)
    mean_point = state.unconstrained_draws.reshape(-1, context.space.dimension).mean(axis=0)
    log_evidence_by_row = compute_log_mean_exp(state.log_evidence)
    evidence_error = state.log_evidence[:, -1].std(ddof=1) / ISLAND_COUNT**0.5
    return build_posterior_result(
        context,
        PosteriorDensity(context.likelihood, Mixture.from_point(mean_point), context.seed),
        state.unconstrained_draws,
        convergence,
        failures=[f"{failure} (raise population=)" for failure in failures],
        sampler=SamplerStatistics(
            name="online", particle_count=particle_count, likelihood_noise=0.0, is_approximate=True
        ),
        evidence=EvidenceEstimate(float(log_evidence_by_row[-1]), float(evidence_error)),
        sample_stats={},
        history=build_history(context, state.row_summaries, log_evidence_by_row),
        sampler_state=state,
    )
