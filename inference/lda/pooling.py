"""Pools the runs of a topic estimator into one result. A run is a chain, an island or a start."""

from typing import Any, NamedTuple

import numpy as np

from latentzoo.inference.estimation.results import TopicResult
from latentzoo.inference.estimation.statistics import TopicEstimatorStatistics
from latentzoo.inference.estimation.summary import format_status
from latentzoo.inference.posterior.mixing import concatenate_elements

from .context import TopicContext
from .intervals import summarize_across_modes
from .label_switching import MIN_RECURRENCE_SIMILARITY, compute_cosine_similarities, find_recurrences


class RunDraws(NamedTuple):
    """The output of one run.

    Attributes:
        topics: Mean word probabilities, of shape (topics, words).
        alpha: Shape (draws,) or (draws, topics).
        beta: Shape (draws,).
        token_shares: Each topic's fraction of all tokens, of shape (draws, topics).
        word_probabilities: Those of the monitored words, of shape (draws, topics, ranks).
        log_densities: Shape (draws,).
    """

    topics: np.ndarray
    alpha: np.ndarray
    beta: np.ndarray
    token_shares: np.ndarray
    word_probabilities: np.ndarray
    log_densities: np.ndarray


def draw_word_probabilities(
    concentrations: np.ndarray, totals: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the probabilities of a subset of the words from their Dirichlet marginal.

    Args:
        concentrations: The Dirichlet parameters of those words, of shape (..., topics, ranks).
        totals: The sums of the parameters over the whole vocabulary, of shape (topics,).
        rng: The random generator.

    Returns:
        Probabilities with the shape of `concentrations`.
    """
    remainder = np.maximum(totals - concentrations.sum(axis=-1), 0.0)
    shapes = np.concatenate([concentrations, remainder[..., None]], axis=-1)
    draws = rng.gamma(shapes) + 1e-300  # every draw may underflow to zero
    return (draws / draws.sum(axis=-1, keepdims=True))[..., :-1]


def merge_runs(runs: list[RunDraws], group_indices: np.ndarray) -> list[RunDraws]:
    """Merge the runs of each group, such as the particles of an island, into one.

    Args:
        runs: Runs of equal length, with matched topics.
        group_indices: The group of each run, of shape (runs,).

    Returns:
        A run for each group, in order of first occurrence, with as many draws as the smallest group has.
    """
    groups: dict[int, list[RunDraws]] = {}
    for group_index, run in zip(group_indices, runs, strict=True):
        groups.setdefault(group_index, []).append(run)
    draw_count = min(map(len, groups.values())) * len(runs[0].log_densities)
    merged_runs = []
    for members in groups.values():
        topics, *variables = zip(*members, strict=True)
        draws = [np.concatenate(values)[:draw_count] for values in variables]
        merged_runs.append(RunDraws(np.mean(topics, axis=0), *draws))
    return merged_runs


def stack_runs(runs: list[RunDraws]) -> RunDraws:
    """Return the fields of `runs`, each with a leading axis for the run."""
    return RunDraws(*map(np.stack, zip(*runs, strict=True)))


def build_topic_result(
    context: TopicContext,
    runs: list[RunDraws],
    monitored_words: np.ndarray,
    failures: list[str],
    statistics: TopicEstimatorStatistics,
) -> TopicResult:
    """Pool the first run with the runs that have all of its topics. The intervals span all runs.

    Args:
        context: The corpus and the priors.
        runs: Independent runs, the one to report first, with topics matched to that one's.
        monitored_words: Indices of the words whose probabilities were drawn, of shape (topics, ranks).
        failures: A message for each convergence criterion that failed.
        statistics: The estimator's statistics.

    Returns:
        The result, which has converged if there are no `failures`.
    """
    priors = context.priors
    stacked = stack_runs(runs)
    similarities = compute_cosine_similarities(stacked.topics, stacked.topics[0])
    is_pooled = (similarities >= MIN_RECURRENCE_SIMILARITY).all(axis=1)

    draws = {}
    for prior, values in ((priors.document_topic, stacked.alpha), (priors.topic_word, stacked.beta)):
        if prior.parameter_name:
            draws[prior.parameter_name] = values
    draws["share"] = stacked.token_shares
    row_labels = []
    params: dict[str, Any] = {}
    for name, values in draws.items():
        mean = values[is_pooled].mean(axis=(0, 1))
        if mean.ndim:
            params[name] = mean
            row_labels += [f"{name}[{topic}]" for topic in priors.topic_names[: mean.size]]
        else:
            params[name] = float(mean)
            row_labels.append(name)
    topics = stacked.topics[is_pooled].mean(axis=0, dtype=float)
    params["topics"] = topics / topics.sum(axis=1, keepdims=True)

    upper_bounds = np.full(len(row_labels), np.inf)
    upper_bounds[-priors.topic_count :] = 1.0  # the shares
    estimates, covariance = summarize_across_modes(
        concatenate_elements(draws.values()), is_pooled, row_labels, upper_bounds, converged=not failures
    )
    mean_alpha = stacked.alpha[is_pooled].mean(axis=(0, 1))
    status = format_status(failures, "settled")
    if len(runs) > 1:
        is_recurring = find_recurrences(similarities, topics)
        status += (
            f" ({is_recurring.all(axis=0).sum()} of {priors.topic_count} topics recur "
            f"in all {len(runs)} {statistics.run_unit})"
        )
    else:
        status += " (one run, so the topics' stability is unknown)"
    return TopicResult(
        converged=not failures,
        status=status,
        params=params,
        estimates=estimates,
        covariance=covariance,
        data_length=len(context.corpus),
        sample_stats={"lp": stacked.log_densities},
        draws=draws | {"word_probability": stacked.word_probabilities},
        monitored_words=monitored_words,
        topic_similarities=similarities,
        document_topic_prior=priors.compute_document_topic_prior(mean_alpha),
        pooled_run_count=int(is_pooled.sum()),
        statistics=statistics,
    )
