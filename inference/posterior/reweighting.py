"""The posterior under other priors, by importance resampling of an earlier fit's draws.

The likelihood cancels in the weights. Each chain is resampled alone and in order, so the chains stay
independent for R-hat, and the copies of a draw are adjacent and count as autocorrelation in the ESS.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.estimation.results import StateSpaceResult
from latentzoo.inference.estimation.statistics import EvidenceEstimate
from latentzoo.inference.model.parameters import ParameterSpace
from latentzoo.inference.runtime.sampling import resample_systematic

from .adaptation import ProposalFit
from .arviz import load_array_stats
from .convergence import DEFAULT_MIN_ESS, ConvergenceDiagnostics
from .density import PosteriorDensity
from .draws import build_posterior_result
from .weights import compute_efficiency, compute_relative_weights, diagnose_weights

_MIN_EFFICIENCY = 0.1  # ESS per draw; below it the earlier chains may not have reached the new posterior


def reweight_or_estimate(
    previous_space: ParameterSpace,
    estimator: Callable[..., StateSpaceResult],
    context: EstimationContext,
    **options: Any,
) -> StateSpaceResult:
    """Reweight `context.previous` if the result passes every convergence check, and else run `estimator`.

    Args:
        previous_space: The priors of `context.previous`, which is an MCMC result of the same likelihood.
        estimator: The MCMC estimator. It starts from the earlier proposal if the weights are reliable.
        context: The model with the new priors.
        options: Those of `estimator`.

    Returns:
        The result under the new priors.
    """
    log_weights = _compute_log_weights(previous_space, context)
    if log_weights is None:
        return estimator(replace(context, previous=None), **options)
    result = resample_chains(context, log_weights, options.get("ess", DEFAULT_MIN_ESS))
    if result is None:
        return estimator(context, **options)
    return replace(result, status=f"{result.status}; reweighted from other priors")


def _compute_log_weights(previous_space: ParameterSpace, context: EstimationContext) -> np.ndarray | None:
    """Return the log-ratios of the priors, shape (chains, draws), or None if they are unreliable."""
    previous = context.previous
    assert previous is not None
    draws = previous.unconstrained_draws
    assert draws is not None
    if not previous.converged or previous_space.unconstrained_slots != context.space.unconstrained_slots:
        return None
    points = draws.reshape(-1, context.space.dimension)
    old = previous_space.constrain_points(points)
    new = context.space.constrain_points(points)
    log_weights = new.log_prior - old.log_prior
    # Another support maps the same points to other values, and may add a region that has no draws.
    if not np.allclose(new.theta, old.theta, rtol=1e-12, atol=0.0):
        return None
    return log_weights.reshape(draws.shape[:2]) if are_weights_reliable(log_weights) else None


def are_weights_reliable(log_weights: np.ndarray) -> bool:
    """Return whether the importance weights of all draws, of shape (draws,), are finite and even enough."""
    if not np.isfinite(log_weights).all() or compute_efficiency(log_weights) < _MIN_EFFICIENCY:
        return False
    return not diagnose_weights(log_weights).has_heavy_weights


def resample_chains(
    context: EstimationContext,
    log_weights: np.ndarray,
    min_ess: int,
    loglik_changes: np.ndarray | float = 0.0,
) -> StateSpaceResult | None:
    """Resample the chains of `context.previous` to the posterior of `context`.

    Args:
        context: The new model and data, and the earlier MCMC result.
        log_weights: Log-ratios of the new unnormalized posterior to the earlier one, shape (chains, draws).
        min_ess: The required ESS of every parameter.
        loglik_changes: The part of `log_weights` that is due to the likelihood.

    Returns:
        The result, or None if the resampled chains fail a convergence check.
    """
    previous = context.previous
    assert previous is not None
    assert previous.posterior is not None
    chain_count, draw_count = log_weights.shape
    weights = compute_relative_weights(log_weights.ravel()).reshape(log_weights.shape)
    offsets = context.create_rng("reweight", previous.data_length).random((chain_count, 1))
    indices = (np.arange(chain_count)[:, None], resample_systematic(weights, draw_count, offsets))
    draws = previous.posterior.unconstrained_draws[indices]
    convergence = ConvergenceDiagnostics.from_draws(context.space, draws)
    if convergence.list_convergence_failures(min_ess):
        return None

    sample_stats = {}
    if "marginal_loglik" in previous.sample_stats:
        sample_stats["marginal_loglik"] = (previous.sample_stats["marginal_loglik"] + loglik_changes)[indices]
        sample_stats["lp"] = (previous.sample_stats["lp"] + log_weights)[indices]
    old_evidence = previous.evidence or EvidenceEstimate()
    ratio_error = float(load_array_stats().mcse(weights) / weights.mean()) if np.ptp(weights) else 0.0
    evidence = EvidenceEstimate(
        old_evidence.log_evidence + float(log_weights.max() + np.log(weights.mean())),
        math.hypot(old_evidence.standard_error, ratio_error),
    )
    proposal_fit = previous.get_sampler_state(ProposalFit)
    return build_posterior_result(
        context,
        PosteriorDensity(context.likelihood, proposal_fit.modes, context.seed),
        draws,
        convergence,
        failures=[],
        sampler=previous.posterior.sampler,
        evidence=evidence,
        sample_stats=sample_stats,
        sampler_state=proposal_fit,
    )
