"""The estimator behind `method="mcmc"`: validates its options, and tries samplers until one converges."""

from threadpoolctl import threadpool_limits

from latentzoo._base import limits
from latentzoo._base.errors import InferenceError, NotApplicableError, get_choice, require_count
from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.estimation.results import StateSpaceResult
from latentzoo.inference.posterior.adaptation import ProposalFit, adapt_proposal, ensure_evidence_weights
from latentzoo.inference.posterior.convergence import DEFAULT_MIN_ESS
from latentzoo.inference.posterior.density import PosteriorDensity
from latentzoo.inference.runtime.deadline import TimeLimitError

from .base import Sampler
from .chains import run_chains
from .independence import IndependenceSampler
from .joint_nuts import JointNutsSampler
from .nuts import MarginalNutsSampler
from .particle_gibbs import ParticleGibbsSampler
from .pmmh import PmmhSampler
from .pymc_nuts import PymcNutsSampler

MCMC_SAMPLERS: dict[str, type[Sampler]] = {
    sampler_type.name: sampler_type
    for sampler_type in (
        IndependenceSampler,
        MarginalNutsSampler,
        PymcNutsSampler,
        JointNutsSampler,
        PmmhSampler,
        ParticleGibbsSampler,
    )
}
_MIN_PROPOSAL_EFFICIENCY = 0.02  # ESS per proposal; below it the independence sampler exhausts its draws
MIN_ESS_OPTION = 10  # the smallest value of ess=
_MAX_CHAIN_COUNT = 1000
_MIN_DRAW_COUNT = 8  # per chain: split R-hat needs four draws in each half


def run_mcmc(
    context: EstimationContext,
    sampler: str = "auto",
    chains: int = 4,
    ess: int = DEFAULT_MIN_ESS,
    draws: int | None = None,
    starts: int | None = None,
) -> StateSpaceResult:
    """Sample the posterior by Markov chain Monte Carlo.

    Args:
        context: The model, data and seed.
        sampler: A key of `MCMC_SAMPLERS`. `"auto"` tries the independence sampler if its proposal fits,
            and then NUTS or, for a particle filter, PMMH.
        chains: The number of chains.
        ess: The required bulk and tail effective sample size of every parameter.
        draws: The maximum number of draws in each chain.
        starts: The number of searches for modes.

    Returns:
        The result that converged, or else the one with the largest effective sample size.

    Raises:
        DataError: If an option is invalid.
        NotApplicableError: If `sampler` does not support the model or the filter.
        InferenceError: If the timeout expires before the first draw.
    """
    require_count("chains", chains, 2, _MAX_CHAIN_COUNT)
    require_count("ess", ess, MIN_ESS_OPTION, limits.MAX_DRAWS // 10)
    if draws is not None:
        require_count("draws", draws, _MIN_DRAW_COUNT, limits.MAX_DRAWS // chains)
    sampler_type = get_choice("sampler", sampler, MCMC_SAMPLERS | {"auto": MCMC_SAMPLERS["independent"]})
    if reason := sampler_type.get_unsupported_reason(context.likelihood):
        raise NotApplicableError(reason, f"sampler={sampler!r} cannot run {context.traced_model.model.name}")

    # A factorization's last digits depend on the thread count, and the likelihoods already use every core.
    with threadpool_limits(1, "blas"):
        proposal_fit, posterior = adapt_proposal(context, starts, ess, sampler_type is IndependenceSampler)
        sampler_types = (
            _list_default_samplers(proposal_fit, posterior) if sampler == "auto" else [sampler_type]
        )
        return _try_samplers(context, sampler_types, proposal_fit, posterior, chains, ess, draws)


def _try_samplers(
    context: EstimationContext,
    sampler_types: list[type[Sampler]],
    proposal_fit: ProposalFit,
    posterior: PosteriorDensity,
    chains: int,
    ess: int,
    draws: int | None,
) -> StateSpaceResult:
    draw_limit = limits.MAX_DRAWS // chains
    results: list[StateSpaceResult] = []
    for sampler_type in sampler_types:
        max_draw_count = draws or min(sampler_type.max_draws_per_ess * max(ess, DEFAULT_MIN_ESS), draw_limit)
        for attempt_index in range(sampler_type.attempt_count):
            try:
                if sampler_type is not IndependenceSampler:
                    proposal_fit = context.guard_timeout(ensure_evidence_weights)(
                        context, proposal_fit, posterior
                    )
                kernel = context.guard_timeout(sampler_type)(context, proposal_fit, posterior, attempt_index)
                attempt = run_chains(kernel, chains, ess, max_draw_count)
            except TimeLimitError:
                attempt = None
            if attempt is None:
                break
            results.append(attempt.result)
            if attempt.next_proposal_fit is None or context.is_timed_out:
                break
            proposal_fit = attempt.next_proposal_fit
        if context.is_timed_out or results[-1].converged:
            break
    if not results:
        raise InferenceError(
            f"the timeout seconds= expired during the warmup of sampler={sampler_type.name!r}"
        )
    return max(results, key=_rank_result)


def _list_default_samplers(proposal_fit: ProposalFit, posterior: PosteriorDensity) -> list[type[Sampler]]:
    fallback_type = PmmhSampler if posterior.filter.is_stochastic else MarginalNutsSampler
    if proposal_fit.efficiency >= _MIN_PROPOSAL_EFFICIENCY:
        return [IndependenceSampler, fallback_type]
    return [fallback_type]


def _rank_result(result: StateSpaceResult) -> tuple[bool, float]:
    assert result.posterior is not None
    return result.converged, result.posterior.statistics.min_ess
