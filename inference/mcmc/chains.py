"""Runs one sampler's chains from overdispersed positions until they converge or reach a limit.

Convergence is judged by the rank-normalized R-hat and the bulk and tail effective sample size (ESS) of
Vehtari et al. (2021), and by the sampler's specific checks.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from types import GenericAlias
from typing import Any, NamedTuple

import numpy as np

from latentzoo._base import progress
from latentzoo.inference.estimation.results import StateSpaceResult
from latentzoo.inference.posterior.adaptation import ProposalFit
from latentzoo.inference.posterior.convergence import ConvergenceDiagnostics
from latentzoo.inference.posterior.draws import build_posterior_result
from latentzoo.inference.posterior.weights import diagnose_weights
from latentzoo.inference.runtime.deadline import TimeLimitError

from .base import Sampler, Trace, TraceDiagnostics, concatenate_draws, slice_draws

_INITIAL_OVERDISPERSION = 2.0  # times a mode's scale: R-hat assumes starts wider than the posterior
_INITIAL_DEGREES_OF_FREEDOM = 100.0  # nearly normal, so that no chain starts in a remote tail
_INITIAL_CANDIDATE_COUNT = 8  # per chain, in case the density is zero at some; the last is the mode itself
# Factors by which the chains grow between checks: a check is costly, and an early ESS is too noisy to trust.
_MIN_GROWTH = 1.1
_MAX_GROWTH = 1.4


class _Progress[S, T](NamedTuple):
    """What a checkpoint saves."""

    state: S
    trace: T  # after warmup
    block_count: int  # including warmup
    next_check_draw_count: int


@dataclass(frozen=True)
class Attempt:
    """The result of one run, and the proposal for the next attempt if more draws would be no remedy."""

    result: StateSpaceResult
    next_proposal_fit: ProposalFit | None


def run_chains(sampler: Sampler, chain_count: int, min_ess: int, max_draw_count: int) -> Attempt | None:
    """Run or resume the chains of `sampler`.

    Args:
        sampler: The Markov kernel.
        chain_count: The number of chains.
        min_ess: The required ESS of every parameter.
        max_draw_count: The maximum number of draws in each chain, after warmup.

    Returns:
        The outcome, or None if the timeout expired before the first draw after warmup.

    Raises:
        TimeLimitError: The timeout expired before the chains were initialized.
    """
    context = sampler.context
    stage_name = f"{sampler.name} {sampler.attempt_index}"
    progress_type: Any = GenericAlias(_Progress, (sampler.state_type, GenericAlias(Trace, sampler.info_type)))
    run = context.checkpoint.load_or_compute(
        stage_name,
        progress_type,
        partial(context.guard_timeout(_initialize_run), sampler, chain_count, min_ess),
    )
    has_next_attempt = sampler.attempt_index + 1 < sampler.attempt_count
    next_proposal_fit = None
    with progress.track_progress(f"Sampling ({sampler.name})") as advance_progress:
        while True:
            draw_count = run.trace.positions.shape[1]
            is_at_limit = draw_count >= max_draw_count or context.is_timed_out
            if is_at_limit and draw_count == 0:
                return None
            if is_at_limit or draw_count >= run.next_check_draw_count:
                trace = sampler.arrange_trace(slice_draws(run.trace, 0, max_draw_count))
                convergence = ConvergenceDiagnostics.from_draws(context.space, trace.positions)
                diagnostics = sampler.diagnose_trace(trace)
                failures = [*convergence.list_convergence_failures(min_ess), *diagnostics.transient_failures]
                if has_next_attempt and diagnostics.persistent_failures:
                    next_proposal_fit = sampler.proposal_fit
                elif has_next_attempt and failures and not is_at_limit:
                    with suppress(TimeLimitError):
                        next_proposal_fit = context.guard_timeout(sampler.revise_proposal)(trace)
                if is_at_limit or not failures or next_proposal_fit:
                    break
                growth = np.clip(min_ess / convergence.min_ess, _MIN_GROWTH, _MAX_GROWTH)
                run = run._replace(next_check_draw_count=int(draw_count * growth))
            with suppress(TimeLimitError):  # the earlier blocks are still a result
                run = context.checkpoint.save_stage(
                    stage_name, context.guard_timeout(_advance_run)(sampler, run)
                )
            advance_progress()
    if failures:
        option = "seconds" if draw_count < max_draw_count else "draws"
        failures[-1] += f" (stopped at {trace.positions.shape[1]:,} draws in each chain; raise {option}=)"
    result = _build_result(sampler, trace, convergence, diagnostics, failures)
    return Attempt(result, next_proposal_fit)


def _initialize_run(sampler: Sampler, chain_count: int, min_ess: int) -> _Progress:
    positions = _sample_initial_positions(sampler, chain_count)
    state = sampler.initialize_chains(positions, sampler.create_rng(0))
    empty_info = sampler.info_type._make(np.empty((chain_count, 0)) for _ in sampler.info_type._fields)
    empty_trace = Trace(np.empty((chain_count, 0, sampler.space.dimension)), empty_info)
    return _Progress(state, empty_trace, 0, math.ceil(min_ess / chain_count))


def _sample_initial_positions(sampler: Sampler, chain_count: int) -> np.ndarray:
    """Return overdispersed positions of shape (chains, dimension), in each mode in turn."""
    modes = sampler.proposal_fit.modes
    rng = sampler.context.create_rng("starts")
    chain_indices = np.arange(chain_count)
    mode_indices = chain_indices % len(modes.weights)
    overdispersed_modes = modes.inflate_scale(_INITIAL_OVERDISPERSION, _INITIAL_DEGREES_OF_FREEDOM)
    components = np.repeat(mode_indices, _INITIAL_CANDIDATE_COUNT)
    points = overdispersed_modes.sample_points(rng, len(components), components)
    candidates = points.reshape(chain_count, _INITIAL_CANDIDATE_COUNT, -1)
    candidates[:, -1] = modes.center[mode_indices]
    positions = np.empty_like(candidates[:, 0])
    is_pending = np.ones(chain_count, bool)
    for candidate_index in range(_INITIAL_CANDIDATE_COUNT):
        positions[is_pending] = candidates[is_pending, candidate_index]
        log_priors, logliks = sampler.posterior(positions[is_pending], rng)
        is_pending[is_pending] = ~np.isfinite(log_priors + logliks)
        if not is_pending.any():
            break
    return positions


def _advance_run(sampler: Sampler, run: _Progress) -> _Progress:
    is_warmup = run.block_count < sampler.warmup_block_count
    rng = sampler.create_rng(run.block_count + 1)
    state, block_trace = sampler.sample_block(run.state, rng, is_warmup)
    if is_warmup:
        trace = run.trace
    elif run.trace.positions.size == 0:  # concatenating the empty trace would turn every field into floats
        trace = block_trace
    else:
        trace = concatenate_draws(run.trace, block_trace)
    return run._replace(state=state, trace=trace, block_count=run.block_count + 1)


def _build_result(
    sampler: Sampler,
    trace: Trace,
    convergence: ConvergenceDiagnostics,
    diagnostics: TraceDiagnostics,
    transient_failures: list[str],
) -> StateSpaceResult:
    # A chain gives no evidence by itself, so most samplers report that of the pilot run's weights.
    weights = diagnostics.weights or diagnose_weights(sampler.proposal_fit.log_weights)
    statistics = replace(
        diagnostics.statistics, pareto_k=weights.pareto_k, has_heavy_weights=weights.has_heavy_weights
    )
    return build_posterior_result(
        sampler.context,
        sampler.posterior,
        trace.positions,
        convergence,
        failures=[*diagnostics.persistent_failures, *transient_failures],
        sampler=statistics,
        evidence=weights.evidence,
        sample_stats=trace.info._asdict(),
        sampler_state=sampler.proposal_fit,
    )
