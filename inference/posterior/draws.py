"""Posterior draws reduced to estimates and a result."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.estimation.results import PosteriorSample, SequentialHistory, StateSpaceResult
from latentzoo.inference.estimation.statistics import EvidenceEstimate, PosteriorStatistics, SamplerStatistics
from latentzoo.inference.estimation.summary import format_status, summarize_draws
from latentzoo.inference.model.parameters import ParameterSpace
from latentzoo.inference.runtime.sampling import thin_draws

from .convergence import ConvergenceDiagnostics
from .density import PosteriorDensity
from .mixture import Mixture

_CENTRAL_POINT_CANDIDATES = 128  # draws, which fill one batch
_MODE_SHARE_DRAWS = 2000  # enough for a standard error of about one percentage point


def _tabulate_mode_shares(modes: Mixture, points: np.ndarray, space: ParameterSpace) -> pd.DataFrame:
    shares = np.bincount(modes.find_nearest_component(points), minlength=modes.component_count) / len(points)
    table = pd.DataFrame(space.constrain_points(modes.center).theta, columns=space.labels)
    return pd.concat([pd.Series(shares, name="share"), table], axis=1)


def _summarize_densities(
    context: EstimationContext,
    posterior: PosteriorDensity,
    draws: np.ndarray,
    sample_stats: dict[str, np.ndarray],
) -> tuple[np.ndarray, float]:
    """Return a central point and the mean log-likelihood, from the sampler's own densities if it has them."""
    rng = context.create_rng("centre")
    # The log of a noisy estimate is low by half its variance, and high by as much once it is accepted.
    bias = posterior.evaluator.noise_sd**2 / 2
    if "marginal_loglik" in sample_stats:
        candidates = draws.reshape(-1, draws.shape[-1])
        log_densities = sample_stats["lp"].ravel() - bias
        mean_loglik = sample_stats["marginal_loglik"].mean() - bias
    else:
        candidates = thin_draws(draws, _CENTRAL_POINT_CANDIDATES)
        log_priors, logliks = posterior(candidates, rng)
        log_densities = log_priors + logliks + bias
        mean_loglik = logliks.mean() + bias
    # The mean represents the posterior unless it falls between modes, or off a curved ridge.
    mean_point = draws.mean(axis=(0, 1))
    is_typical = np.add(*posterior(mean_point[None], rng)).item() + bias >= np.median(log_densities)
    return mean_point if is_typical else candidates[log_densities.argmax()], float(mean_loglik)


def create_sampler_statistics(name: str, posterior: PosteriorDensity) -> SamplerStatistics:
    """Return the statistics of the sampler `name` that follow from evaluating `posterior` alone."""
    evaluator = posterior.evaluator
    return SamplerStatistics(
        name=name, particle_count=evaluator.particle_count, likelihood_noise=evaluator.noise_sd
    )


def build_posterior_result(
    context: EstimationContext,
    posterior: PosteriorDensity,
    unconstrained_draws: np.ndarray,
    convergence: ConvergenceDiagnostics,
    *,
    failures: Sequence[str],
    sampler: SamplerStatistics,
    evidence: EvidenceEstimate,
    sample_stats: dict[str, np.ndarray],
    history: SequentialHistory | None = None,
    sampler_state: object = None,
) -> StateSpaceResult:
    """Reduce a sampler's draws to a result.

    Args:
        context: The model, data and seed.
        posterior: The density that was sampled.
        unconstrained_draws: Shape (chains, draws, dimension).
        convergence: The reported values of those draws, with their convergence statistics.
        failures: A message for each convergence criterion that failed.
        sampler: The sampler's statistics.
        evidence: Its estimate of the marginal likelihood, which an improper prior voids.
        sample_stats: ArviZ's sample statistics by name, each of shape (chains, draws).
        history: For a sampler that reads the rows in time order, its estimates at each row.
        sampler_state: The record from which the sampler continues when rows are added.

    Returns:
        The result, which has converged if there are no `failures`.
    """
    space = context.space
    values = convergence.values.reshape(-1, len(convergence.labels))
    convergence_columns = {
        "mcse": convergence.compute_mcse(),
        "ess_bulk": convergence.ess_bulk,
        "ess_tail": convergence.ess_tail,
        "r_hat": convergence.r_hat,
    }
    estimates, covariance = summarize_draws(
        values, convergence.labels, converged=not failures, ddof=1, extra_columns=convergence_columns
    )

    central_point, mean_loglik = _summarize_densities(context, posterior, unconstrained_draws, sample_stats)
    statistics = PosteriorStatistics(
        draw_count=len(values),
        min_ess=convergence.min_ess,
        max_r_hat=float(np.nanmax(convergence.r_hat)),
        mean_loglik=mean_loglik,
    )
    if sampler.is_approximate:
        success_status = f"approximate; the islands agree (R-hat {statistics.max_r_hat:.3f})"
    else:
        success_status = (
            f"converged (R-hat {statistics.max_r_hat:.3f}, {statistics.min_ess:,.0f} effective draws)"
        )
    modes = _tabulate_mode_shares(posterior.modes, thin_draws(unconstrained_draws, _MODE_SHARE_DRAWS), space)
    return StateSpaceResult(
        converged=not failures,
        status=format_status(failures, success_status),
        params=context.traced_model.unpack_params(values.mean(axis=0)[: len(space.labels)]),
        estimates=estimates,
        covariance=covariance,
        data_length=len(context.likelihood.bound_model.data),
        sample_stats=sample_stats,
        evidence=evidence if space.has_proper_prior else EvidenceEstimate(),
        central_point=central_point,
        mode_points=posterior.modes.center,
        draws=convergence.values,
        posterior=PosteriorSample(
            unconstrained_draws=unconstrained_draws, modes=modes, statistics=statistics, sampler=sampler
        ),
        history=history,
        sampler_state=sampler_state,
    )
