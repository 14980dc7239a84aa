"""Scalar statistics of an estimator's run. A field is None where it does not apply to the estimator."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class RunStatistics:
    """The cost of a run.

    Attributes:
        compile_seconds: Wall time spent compiling.
        run_seconds: All other wall time.
        is_resumed: Whether the run continued from a checkpoint.
    """

    compile_seconds: float
    run_seconds: float
    is_resumed: bool


@dataclass(frozen=True)
class EvidenceEstimate:
    """The log marginal likelihood and its Monte Carlo standard error. Both are NaN if unreliable."""

    log_evidence: float = float("nan")
    standard_error: float = float("nan")


@dataclass(frozen=True, kw_only=True)
class LikelihoodStatistics:
    """The likelihood of a state-space model at a result's central point.

    Attributes:
        filter_name: The first filter that reached its promised accuracy there.
        loglik: The log-likelihood.
        loglik_error: Its Monte Carlo standard error; zero for a deterministic filter.
        zeros_warning: Description of exact zeros in the data that make the likelihood unbounded.
    """

    filter_name: str
    loglik: float
    loglik_error: float
    zeros_warning: str | None = None


@dataclass(frozen=True, kw_only=True)
class PosteriorStatistics:
    """Statistics of posterior draws, over all parameters.

    Attributes:
        draw_count: Number of draws in all chains.
        min_ess: Smallest bulk or tail effective sample size.
        max_r_hat: Largest rank-normalized R-hat.
        mean_loglik: Posterior mean of the log-likelihood.
    """

    draw_count: int
    min_ess: float
    max_r_hat: float
    mean_loglik: float


@dataclass(frozen=True, kw_only=True)
class SamplerStatistics:
    """Statistics of an MCMC or SMC sampler of a state-space model's parameters.

    Attributes:
        name: The value of `sampler=` that selects it.
        particle_count: Particles in one likelihood evaluation; zero for a deterministic filter.
        likelihood_noise: Standard deviation of one log-likelihood estimate.
        filter_name: The filter inside a particle MCMC sampler.
        acceptance_rate: Mean acceptance probability of the proposals.
        divergence_count: Number of divergent Hamiltonian trajectories.
        pareto_k: Tail shape of the proposal's importance weights.
        has_heavy_weights: Whether `pareto_k` is high and a single weight matters.
        stage_count: Number of SMC stages.
        origin: The distribution at which tempering started.
        is_approximate: Whether the sampler's target differs from the exact posterior.
    """

    name: str
    particle_count: int
    likelihood_noise: float
    filter_name: str | None = None
    acceptance_rate: float | None = None
    divergence_count: int | None = None
    pareto_k: float | None = None
    has_heavy_weights: bool | None = None
    stage_count: int | None = None
    origin: str | None = None
    is_approximate: bool = False


@dataclass(frozen=True, kw_only=True)
class TopicEstimatorStatistics:
    """Statistics of an estimator of topics.

    Attributes:
        run_unit: What the parallel runs are, for messages: "chains", "islands", "particles" or "starts".
        sampler_name: "gibbs" or "particles".
        warmup_sweep_count: Gibbs sweeps before the first draw.
        pass_count: Passes of variational EM over the documents.
        particle_count: Particles of the filter over documents.
        min_ess: Smallest effective sample size of those particles at any stage.
    """

    run_unit: str
    sampler_name: str | None = None
    warmup_sweep_count: int | None = None
    pass_count: int | None = None
    particle_count: int | None = None
    min_ess: float | None = None
