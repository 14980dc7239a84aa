"""What an estimator returns: plain data, with no reference to the model's code."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .statistics import EvidenceEstimate, PosteriorStatistics, SamplerStatistics, TopicEstimatorStatistics


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class EstimationResult:
    """The part of a result that all model families share.

    Attributes:
        converged: Whether the estimator passed its convergence checks.
        status: The outcome of those checks, for display only.
        params: Estimate of each free parameter; the posterior mean for a sampler.
        estimates: A row for each scalar parameter, with its uncertainty and a note for display.
        covariance: Covariance of the estimates, or of the posterior.
        data_length: Number of rows or documents that were fitted.
        sample_stats: ArviZ's sample statistics by name, each of shape (chains, draws).
        evidence: The marginal likelihood, if the estimator computes one.
    """

    converged: bool
    status: str
    params: dict[str, Any]
    estimates: pd.DataFrame
    covariance: pd.DataFrame
    data_length: int
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)
    evidence: EvidenceEstimate | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Optimization:
    """The details of a maximum likelihood or maximum a posteriori estimate.

    Attributes:
        starts: Objective value and parameters at the end of each search.
        boundary_labels: Parameters whose estimate is at an end of their support.
        unidentified_labels: Parameters along which the objective is flat.
        is_penalized: Whether the model declares priors that penalize the likelihood.
        agreeing_start_count: The searches that reached the best mode. None in a file that does not record it.
        unseen_mode_probability: That one more start would reach another mode. None without random starts.
    """

    starts: pd.DataFrame
    boundary_labels: list[str]
    unidentified_labels: list[str]
    is_penalized: bool = False
    agreeing_start_count: int | None = None
    unseen_mode_probability: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class PosteriorSample:
    """The details of a sample from the posterior.

    Attributes:
        unconstrained_draws: Shape (chains, draws, dimension).
        modes: Each mode's share of the draws, and its parameters.
        statistics: Convergence statistics of the draws.
        sampler: Statistics of the sampler that made them.
    """

    unconstrained_draws: np.ndarray
    modes: pd.DataFrame
    statistics: PosteriorStatistics
    sampler: SamplerStatistics


@dataclass(frozen=True, eq=False)
class SequentialHistory:
    """What a sampler that reads the rows in time order knew on each row.

    Attributes:
        posteriors: Summary of each parameter's posterior given the rows up to each date.
        scores: The column `score`: each row's log predictive density given the earlier rows.
    """

    posteriors: pd.DataFrame
    scores: pd.DataFrame


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class StateSpaceResult(EstimationResult):
    """The result for a state-space model. It has either `optimization` or `posterior`.

    Attributes:
        central_point: The optimum, or a representative posterior point; unconstrained, of shape (dimension,).
        mode_points: Unconstrained modes, of shape (modes, dimension), at which an update starts.
        draws: Values of the rows of `estimates`, of shape (chains, draws, rows). For an optimizer they
            are drawn from the normal approximation.
        sampler_state: The record from which the same sampler continues when rows are added.
    """

    central_point: np.ndarray
    mode_points: np.ndarray
    draws: np.ndarray
    optimization: Optimization | None = None
    posterior: PosteriorSample | None = None
    history: SequentialHistory | None = None
    sampler_state: object = None

    @property
    def unconstrained_draws(self) -> np.ndarray | None:
        """The posterior draws, of shape (chains, draws, dimension), or None for a point estimate."""
        return self.posterior.unconstrained_draws if self.posterior else None

    def get_sampler_state[S](self, state_type: type[S]) -> S:
        """Return `sampler_state`, which must be a `state_type`."""
        assert isinstance(self.sampler_state, state_type), "an update uses the sampler of the earlier fit"
        return self.sampler_state


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TopicResult(EstimationResult):
    """The result for a topic model. A run is a chain, an island or a start; the first is the reported one.

    Attributes:
        draws: Draws by variable name, of shape (runs, draws, ...), with topics matched across runs.
        monitored_words: Indices of the words whose probabilities are drawn, of shape (topics, ranks).
        topic_similarities: Cosine similarity of each topic with the first run's, of shape (runs, topics).
        document_topic_prior: Dirichlet parameters of a document's shares, of shape (topics,).
        pooled_run_count: Number of runs that found all of the first run's topics, and so enter the estimates.
        statistics: Statistics that depend on the estimator.
        run_topics: Each run's topics, of shape (runs, topics, words), from which an update continues.
        warmup_log_densities: Log-density after each warmup round, of shape (rounds, chains or particles).
        stages: Score and effective sample size at each stage of the particle filter.
    """

    draws: dict[str, np.ndarray]
    monitored_words: np.ndarray
    topic_similarities: np.ndarray
    document_topic_prior: np.ndarray
    pooled_run_count: int
    statistics: TopicEstimatorStatistics
    run_topics: np.ndarray | None = None
    warmup_log_densities: np.ndarray | None = None
    stages: pd.DataFrame | None = None

    @property
    def has_independent_runs(self) -> bool:
        """Whether the runs could reach different modes. The particles of one filter share ancestors."""
        return len(self.topic_similarities) > 1 and self.statistics.run_unit != "particles"
