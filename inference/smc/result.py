"""Checks a population that has reached the posterior, and reduces it to a result."""

from dataclasses import replace

import numpy as np

from latentzoo._base.errors import InferenceError
from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.estimation.results import SequentialHistory, StateSpaceResult
from latentzoo.inference.posterior.convergence import ConvergenceDiagnostics
from latentzoo.inference.posterior.density import PosteriorDensity
from latentzoo.inference.posterior.draws import build_posterior_result, create_sampler_statistics

from .population import DensitySequence, Population, split_islands
from .resample_move import resample_and_move

_MAX_EXTRA_MOVE_COUNT = 6  # each costs as much as a stage; if more are needed, the population is too small
_MAX_EVIDENCE_ERROR = 0.5  # log units; beyond it a Bayes factor is uncertain by more than a factor of e


def move_until_converged(
    context: EstimationContext, population: Population, densities: DensitySequence, min_ess: int
) -> tuple[Population, ConvergenceDiagnostics]:
    """Move the points while R-hat or `min_ess` fails, and return them with their diagnostics."""
    for move_index in range(_MAX_EXTRA_MOVE_COUNT + 1):
        convergence = ConvergenceDiagnostics.from_draws(context.space, split_islands(population.points))
        is_at_limit = move_index == _MAX_EXTRA_MOVE_COUNT or context.is_timed_out
        if is_at_limit or not convergence.list_convergence_failures(min_ess):
            break
        log_weights = np.zeros(len(population.points))
        rng = context.create_rng("polish", move_index)
        try:
            population = resample_and_move(population, log_weights, context.guard_timeout(densities), rng)
        except InferenceError:
            if not context.is_timed_out:
                raise
    return population, convergence


def build_smc_result(
    context: EstimationContext,
    posterior: PosteriorDensity,
    population: Population,
    convergence: ConvergenceDiagnostics,
    min_ess: int,
    *,
    sampler_name: str,
    origin: str | None = None,
    history: SequentialHistory | None = None,
    sampler_state: object = None,
) -> StateSpaceResult:
    """Check the final population against `min_ess`, and reduce it to a result whose chains are the islands.

    `sampler_name` and `origin` are those of `SamplerStatistics`. For the rest, see `build_posterior_result`.
    """
    failures = convergence.list_convergence_failures(min_ess)
    evidence = population.evidence
    if evidence.standard_error > _MAX_EVIDENCE_ERROR:
        failures.append(
            f"the log-evidence's standard error is {evidence.standard_error:.2f}, "
            f"expected <= {_MAX_EVIDENCE_ERROR}"
        )
    if failures:
        failures[-1] += " (raise population=)"
    log_densities = population.log_densities[:, -1]
    logliks = log_densities - context.space.constrain_points(population.points).log_prior
    statistics = create_sampler_statistics(sampler_name, posterior)
    return build_posterior_result(
        context,
        posterior,
        split_islands(population.points),
        convergence,
        failures=failures,
        sampler=replace(statistics, stage_count=population.stage_count, origin=origin),
        evidence=evidence,
        sample_stats={"lp": split_islands(log_densities), "marginal_loglik": split_islands(logliks)},
        history=history,
        sampler_state=sampler_state,
    )
