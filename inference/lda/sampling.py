"""Draws from warmed-up Gibbs states, and tests whether independent runs sample one distribution."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latentzoo.inference.estimation.results import TopicResult
from latentzoo.inference.estimation.statistics import TopicEstimatorStatistics
from latentzoo.inference.posterior.mixing import compute_r_hat

from .chains import WarmupResult, sample_chains
from .context import TopicContext
from .label_switching import MIN_RECURRENCE_SIMILARITY, compute_cosine_similarities
from .pooling import RunDraws, build_topic_result, merge_runs, stack_runs

# Gelman and Rubin's limit. The largest of hundreds of values exceeds 1.01 by Monte Carlo error alone.
_MAX_R_HAT = 1.1
_MAX_RETRY_R_HAT = 1.4  # a larger value points to separate modes, which more sweeps do not join


class _Sample(NamedTuple):
    runs: list[RunDraws]
    monitored_words: np.ndarray
    has_same_topics: bool
    max_r_hat: float  # zero if R-hat is undefined, as for one run


def sample_posterior(
    context: TopicContext,
    warmup: WarmupResult,
    statistics: TopicEstimatorStatistics,
    draw_count: int,
    thinning_intervals: Sequence[int],
) -> TopicResult:
    """Draw from every state, and pool the draws.

    Args:
        context: The task.
        warmup: The states, and the independent run that each belongs to.
        statistics: The estimator's statistics.
        draw_count: Draws per state.
        thinning_intervals: Sweeps between draws, in increasing order. The next is tried only if the runs
            have the same topics and narrowly fail the test of R-hat.

    Returns:
        The result. It has converged if the warmup has, all runs have the same topics, and R-hat is low.
    """
    rngs = [context.create_rng("draws", index) for index in range(len(warmup.states))]

    def draw_sample(sweep_count: int) -> _Sample:
        state_draws, monitored_words = sample_chains(context, warmup.states, rngs, draw_count, sweep_count)
        runs = merge_runs(state_draws, warmup.run_indices)
        stacked = stack_runs(runs)
        similarities = compute_cosine_similarities(stacked.topics, stacked.topics[0])
        has_same_topics = bool((similarities >= MIN_RECURRENCE_SIMILARITY).all())
        r_hat = compute_r_hat([stacked.alpha, stacked.beta, stacked.token_shares, stacked.word_probabilities])
        return _Sample(runs, monitored_words, has_same_topics, np.nanmax(r_hat, initial=0.0))

    sample = draw_sample(thinning_intervals[0])
    for sweep_count in thinning_intervals[1:]:
        is_too_short = sample.has_same_topics and _MAX_R_HAT <= sample.max_r_hat < _MAX_RETRY_R_HAT
        if not is_too_short or context.is_timed_out:
            break
        longer_sample = draw_sample(sweep_count)
        if not context.is_timed_out:  # a timeout truncates the draws
            sample = longer_sample

    failures = list(warmup.failures)
    if not sample.has_same_topics:
        failures.append(f"the {statistics.run_unit} are at different modes, which the intervals span")
    if sample.max_r_hat >= _MAX_R_HAT:
        failures.append(f"the largest R-hat is {sample.max_r_hat:.2f}, expected < {_MAX_R_HAT}")
    result = build_topic_result(context, sample.runs, sample.monitored_words, failures, statistics)
    run_topics = np.stack([run.topics for run in sample.runs])
    return replace(result, run_topics=run_topics, warmup_log_densities=warmup.log_densities)
