"""The target density and the checks that the Hamiltonian samplers share."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from latentzoo.inference.filters.deterministic import DeterministicFilter
from latentzoo.inference.likelihood import Likelihood
from latentzoo.inference.posterior.density import PosteriorDensity
from latentzoo.inference.runtime.sampling import thin_draws

from .base import Sampler, Trace, TraceDiagnostics

TARGET_ACCEPTANCE_RATES = (0.85, 0.99)  # by attempt: the second gives smaller steps, after divergences
_MAX_DIVERGENT_FRACTION = 0.002  # of the draws: tolerates the odd divergence in a long run
_MAX_GRID_ERROR = 0.05  # mean absolute error in log-density units, which distorts the density by about 5%
_GRID_CHECK_DRAW_COUNT = 256  # draws at which that error is measured
_COVERAGE_POINT_COUNT = 128  # points, in one batch, at which the fixed grid must be accurate
_COVERAGE_MARGIN = 3  # log-density units below the best point, plus one per dimension: the typical set


class HamiltonianInfo(NamedTuple):
    acceptance_rate: np.ndarray
    diverging: np.ndarray
    energy: np.ndarray
    lp: np.ndarray
    n_steps: np.ndarray


class TraceableLoglik(NamedTuple):
    """A log-likelihood that JAX can differentiate.

    Attributes:
        cache_key: Identifies the compiled code.
        function: Takes `(theta, latent, inputs, *arguments)`, where `latent` holds any coordinates that
            are sampled beside the parameters.
        arguments: Arrays that can change without recompilation.
    """

    cache_key: Hashable
    function: Callable[..., Array]
    arguments: tuple[Any, ...]


def get_missing_gradient_reason(likelihood: Likelihood) -> str | None:
    """Return why `likelihood` has no gradient, or None if it has one."""
    first_filter = likelihood.filters[0]
    if first_filter.is_stochastic:
        return f"filter={first_filter.name!r} is stochastic, so it has no gradient"
    if not isinstance(first_filter, DeterministicFilter):
        return f"filter={first_filter.name!r} has no gradient"
    return None


def build_marginal_loglik(sampler: Sampler) -> TraceableLoglik:
    """Return the filter's log-likelihood with fixed settings, accurate on the posterior's typical set."""
    first_filter = sampler.context.likelihood.filters[0]
    assert isinstance(first_filter, DeterministicFilter)
    rng = sampler.context.create_rng("cover")
    points = sampler.proposal_fit.proposal.sample_points(rng, _COVERAGE_POINT_COUNT)
    log_priors, logliks = _build_exact_posterior(sampler)(points, rng)
    log_densities = log_priors + logliks
    is_typical = log_densities > log_densities.max() - _COVERAGE_MARGIN - sampler.space.dimension
    thetas = sampler.space.constrain_points(points[is_typical]).theta
    function, options, arguments = first_filter.build_traceable_loglik(thetas, logliks[is_typical])
    traceable_function = sampler.traced_model.make_traceable(function, *options)

    def compute_loglik(theta: Array, latent: Array | None, *other_arguments: Any) -> Array:
        return traceable_function(theta, *other_arguments)

    return TraceableLoglik((function, options), compute_loglik, arguments)


def diagnose_divergences(sampler: Sampler, info: HamiltonianInfo) -> TraceDiagnostics:
    """Count the divergent draws in `info`, and report a persistent failure if they are too many."""
    divergence_count = int(info.diverging.sum())
    statistics = replace(
        sampler.create_statistics(),
        divergence_count=divergence_count,
        acceptance_rate=float(info.acceptance_rate.mean()),
    )
    if divergence_count > _MAX_DIVERGENT_FRACTION * info.diverging.size:
        return TraceDiagnostics(statistics, persistent_failures=[f"{divergence_count} draws diverged"])
    return TraceDiagnostics(statistics)


def diagnose_marginal_trace(sampler: Sampler, trace: Trace[HamiltonianInfo]) -> TraceDiagnostics:
    """Check for divergences, and that `build_marginal_loglik` was accurate at the draws."""
    points = thin_draws(trace.positions, _GRID_CHECK_DRAW_COUNT)
    sampled_log_densities = thin_draws(trace.info.lp[..., None], _GRID_CHECK_DRAW_COUNT)[:, 0]
    log_priors, logliks = _build_exact_posterior(sampler)(points, sampler.context.create_rng("drift"))
    grid_error = float(np.abs(log_priors + logliks - sampled_log_densities).mean())
    diagnostics = diagnose_divergences(sampler, trace.info)
    if grid_error > _MAX_GRID_ERROR:
        failure = (
            f"the fixed grid's mean log-likelihood error is {grid_error:.2f}, expected <= {_MAX_GRID_ERROR}"
        )
        return replace(diagnostics, persistent_failures=[*diagnostics.persistent_failures, failure])
    return diagnostics


def _build_exact_posterior(sampler: Sampler) -> PosteriorDensity:
    context = sampler.context
    return PosteriorDensity(
        context.likelihood, sampler.proposal_fit.modes, context.seed, prefer_deterministic=True
    )
