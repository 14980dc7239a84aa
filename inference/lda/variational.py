"""`method="mle"` for topic models: variational EM (Blei, Ng and Jordan 2003).

A corpus of more than one batch gets online updates (Hoffman, Blei and Bach 2010). The priors' parameters
follow Minka's fixed-point iteration, and `alpha` is then corrected by stochastic EM.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from latentzoo._base import limits
from latentzoo._base.errors import require_count
from latentzoo._base.parallel import parallel_map
from latentzoo.inference.estimation.results import TopicResult
from latentzoo.inference.estimation.statistics import TopicEstimatorStatistics

from .context import TopicContext
from .corpus import Corpus
from .document_inference import DEFAULT_PARTICLE_COUNT, infer_documents
from .expectation import compute_expected_counts
from .intervals import remove_uncertainty
from .label_switching import align_runs
from .pooling import RunDraws, build_topic_result, draw_word_probabilities
from .priors import TopicPriors

_BATCH_SIZE = 2048  # documents per update; amortizes the update's cost, which is topics times words
_STEP_SIZE_DECAY = 0.6  # exponent; stochastic approximation converges for values in (0.5, 1]
_INITIAL_GAMMA_SHAPE = 100  # initial counts have mean 1 and standard deviation 0.1, which breaks symmetry
_MAX_DOCUMENT_ITERATIONS = 50  # per expectation step; bounds the cost of a slowly converging document
_FROZEN_UPDATE_COUNT = 5  # updates before the priors are learned, so that topics form first
_MAX_PARAMETER_FACTOR = 2.0  # per fixed-point step, in either direction; damps steps from noisy counts

_TOLERANCE = 0.005  # fraction of the tokens that may change topic in a converged pass
_MIN_UPDATE_COUNT = 2 * _FROZEN_UPDATE_COUNT  # the nearly uniform initial topics also change slowly
_PLATEAU_RATIO = 0.9  # an online pass that changes this much of the previous pass's change is only noise
_MIN_PLATEAU_PASSES = 3  # the first pass's change is from the initial counts, so it is no reference

_APPROXIMATE_UPDATE_COUNT = 15  # for a sampler's initial topics, which it refines itself
_APPROXIMATE_DOCUMENT_ITERATIONS = 15
_MIN_APPROXIMATE_PASSES = 2

# Stochastic EM for alpha: each iteration draws assignments once, then takes cheap fixed-point steps.
_CORRECTION_ITERATIONS = 6
_CORRECTION_PARTICLE_COUNT = 8
_CORRECTION_STEP_COUNT = 5

_MAX_SCORING_TOKENS = 200_000  # approximate size of the subsample that ranks the starts; bounds that cost
_DRAW_COUNT = 100  # from each start's variational posterior, for `idata`
_TABLES_PER_START = 4  # arrays of shape (topics, words) that a start keeps in memory


class _VariationalState(NamedTuple):
    topic_word_counts: np.ndarray  # expected counts, of shape (topics, words)
    alpha: np.ndarray
    beta: np.ndarray
    pass_count: int
    change: float  # fraction of the tokens that changed topic in the last pass


class _StartResult(NamedTuple):
    state: _VariationalState
    topic_posterior: np.ndarray  # Dirichlet parameters, of shape (topics, words)
    topics: np.ndarray  # their means
    loglik: float  # of the scoring subsample


def _update_parameter(
    parameter: np.ndarray, pseudocounts: np.ndarray, slope: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Take Minka's fixed-point step for a parameter of the Dirichlet prior of each row of `counts`."""
    numerator = slope * (special.psi(pseudocounts + counts) - special.psi(pseudocounts))
    totals = pseudocounts.sum(axis=1, keepdims=True)
    denominator = slope * (special.psi(totals + counts.sum(axis=1, keepdims=True)) - special.psi(totals))
    axis = 0 if parameter.ndim else None
    factor = numerator.sum(axis=axis) / denominator.sum(axis=axis)
    return parameter * np.clip(factor, 1 / _MAX_PARAMETER_FACTOR, _MAX_PARAMETER_FACTOR)


def _update_alpha(priors: TopicPriors, alpha: np.ndarray, document_topic_counts: np.ndarray) -> np.ndarray:
    prior = priors.document_topic
    return _update_parameter(alpha, prior.compute_pseudocounts(alpha), prior.slope, document_topic_counts)


def _expand_topic_word_prior(priors: TopicPriors, beta: np.ndarray) -> np.ndarray:
    """Return the pseudocounts of every word, of shape (topics, words)."""
    return priors.topic_word.compute_pseudocounts(beta)[priors.topic_word.word_groups].T


def _count_batches(corpus: Corpus) -> int:
    return math.ceil(len(corpus) / _BATCH_SIZE)


def _is_continued(context: TopicContext, start_index: int) -> bool:
    return context.previous is not None and start_index == 0


def _initialize_state(context: TopicContext, start_index: int) -> _VariationalState:
    if _is_continued(context, start_index):
        assert context.previous is not None
        token_shares = context.previous.params["share"]
        counts = context.previous_run_topics[0] * token_shares[:, None] * context.corpus.token_count
    else:
        rng = context.create_rng("starts", start_index)
        shape = (context.priors.topic_count, len(context.corpus.words))
        counts = rng.gamma(_INITIAL_GAMMA_SHAPE, 1 / _INITIAL_GAMMA_SHAPE, shape)
    alpha, beta = context.compute_initial_parameters()
    return _VariationalState(counts, alpha, beta, pass_count=0, change=np.inf)


def _run_pass(
    context: TopicContext, state: _VariationalState, start_index: int, max_document_iterations: int
) -> _VariationalState:
    """Update the state with every document once, in random batches."""
    corpus = context.corpus
    priors = context.priors
    batch_count = _count_batches(corpus)
    counts = state.topic_word_counts
    alpha = state.alpha
    beta = state.beta
    topic_word_prior = _expand_topic_word_prior(priors, beta)
    order = context.create_rng("pass", start_index, state.pass_count).permutation(len(corpus))
    first_update = state.pass_count * batch_count
    if _is_continued(context, start_index):  # its topics have formed already
        first_update += _FROZEN_UPDATE_COUNT

    for update_index, rows in enumerate(np.array_split(order, batch_count), first_update):
        batch = corpus.counts[rows]
        if not batch.nnz:
            continue
        document_topic_counts, batch_counts = compute_expected_counts(
            batch,
            counts + topic_word_prior,
            priors.compute_document_topic_prior(alpha),
            max_document_iterations,
        )
        # The floor lets one pass replace the previous one; with one batch, this is batch EM.
        step_size = max((1 + update_index) ** -_STEP_SIZE_DECAY, 1 / batch_count)
        counts = (1 - step_size) * counts + (step_size * corpus.token_count / batch.sum()) * batch_counts
        if priors.document_topic.is_learned and update_index >= _FROZEN_UPDATE_COUNT:
            alpha = alpha + step_size * (_update_alpha(priors, alpha, document_topic_counts) - alpha)

    last_update = first_update + batch_count - 1
    if priors.topic_word.is_learned and last_update >= _FROZEN_UPDATE_COUNT:
        slope = priors.topic_word.slope[priors.topic_word.word_groups].T
        beta = _update_parameter(beta, topic_word_prior, slope, counts)
    pass_count = state.pass_count + 1
    change = np.abs(counts - state.topic_word_counts).sum() / 2 / corpus.token_count
    if last_update < _MIN_UPDATE_COUNT:
        change = np.inf
    elif batch_count > 1 and pass_count >= _MIN_PLATEAU_PASSES and change > _PLATEAU_RATIO * state.change:
        change = 0.0  # the noise of online updates never vanishes, so a plateau counts as convergence
    return _VariationalState(counts, alpha, beta, pass_count, change)


def _run_passes(
    context: TopicContext, start_index: int, max_passes: int, max_document_iterations: int
) -> _VariationalState:
    """Iterate to convergence, resuming from the checkpoint. A timeout still allows one pass."""
    stage_name = f"start {start_index}"
    state = context.checkpoint.load_or_compute(
        stage_name, _VariationalState, lambda: _initialize_state(context, start_index)
    )
    while state.pass_count < max_passes and state.change > _TOLERANCE:
        if state.pass_count and context.is_timed_out:
            break
        state = _run_pass(context, state, start_index, max_document_iterations)
        context.checkpoint.save_stage(stage_name, state)
    return state


def _compute_topic_posterior(priors: TopicPriors, state: _VariationalState) -> tuple[np.ndarray, np.ndarray]:
    """Return the topics' Dirichlet parameters and their means, each of shape (topics, words)."""
    posterior = state.topic_word_counts + _expand_topic_word_prior(priors, state.beta)
    return posterior, posterior / posterior.sum(axis=1, keepdims=True)


def approximate_topics(context: TopicContext, start_index: int) -> np.ndarray:
    """Return topics of shape (topics, words) from a few passes, to initialize the chain `start_index`."""
    max_passes = max(_MIN_APPROXIMATE_PASSES, _APPROXIMATE_UPDATE_COUNT // _count_batches(context.corpus))
    state = _run_passes(context, start_index, max_passes, _APPROXIMATE_DOCUMENT_ITERATIONS)
    _, topics = _compute_topic_posterior(context.priors, state)
    return topics


def _correct_alpha(
    context: TopicContext, corpus: Corpus, topics: np.ndarray, alpha: np.ndarray
) -> np.ndarray:
    """Re-estimate `alpha` by stochastic EM, because the variational bound biases it downward."""
    token_documents = np.repeat(np.arange(len(corpus)), np.diff(corpus.tokens.offsets))
    for seed in range(context.seed, context.seed + _CORRECTION_ITERATIONS):
        document_topic_prior = context.priors.compute_document_topic_prior(alpha)
        posterior = infer_documents(corpus, topics, document_topic_prior, _CORRECTION_PARTICLE_COUNT, seed)
        document_topic_counts = np.zeros((len(corpus), len(topics)))
        np.add.at(document_topic_counts, (token_documents, posterior.assignments), 1)
        for _ in range(_CORRECTION_STEP_COUNT):
            alpha = _update_alpha(context.priors, alpha, document_topic_counts)
    return alpha


def _run_start(
    context: TopicContext, scoring_corpus: Corpus, max_passes: int, start_index: int
) -> _StartResult:
    state = _run_passes(context, start_index, max_passes, _MAX_DOCUMENT_ITERATIONS)
    topic_posterior, topics = _compute_topic_posterior(context.priors, state)
    if context.priors.document_topic.is_learned and scoring_corpus.counts.nnz:
        state = state._replace(alpha=_correct_alpha(context, scoring_corpus, topics, state.alpha))
    prior = context.priors.compute_document_topic_prior(state.alpha)
    logliks = infer_documents(scoring_corpus, topics, prior, DEFAULT_PARTICLE_COUNT, context.seed).logliks
    return _StartResult(state, topic_posterior, topics, logliks.sum())


def _repeat_for_draws(value: np.ndarray | float) -> np.ndarray:
    return np.broadcast_to(value, (_DRAW_COUNT, *np.shape(value)))


def _build_run_draws(
    priors: TopicPriors,
    start: _StartResult,
    permutation: np.ndarray,
    monitored_words: np.ndarray,
    rng: np.random.Generator,
) -> RunDraws:
    """Draw the monitored words' probabilities, and repeat the point estimates of the other variables."""
    counts = start.state.topic_word_counts
    concentrations = _repeat_for_draws(start.topic_posterior[permutation[:, None], monitored_words])
    totals = start.topic_posterior.sum(axis=1)[permutation]
    return RunDraws(
        topics=start.topics[permutation],
        alpha=_repeat_for_draws(priors.permute_alpha(start.state.alpha, permutation)),
        beta=_repeat_for_draws(start.state.beta),
        token_shares=_repeat_for_draws(counts.sum(axis=1)[permutation] / counts.sum()),
        word_probabilities=draw_word_probabilities(concentrations, totals, rng),
        log_densities=_repeat_for_draws(start.loglik),
    )


def run_variational_em(context: TopicContext, starts: int = 3, passes: int = 200) -> TopicResult:
    """Compute point estimates of a topic model.

    Args:
        context: The corpus and the priors.
        starts: Number of random starts. An update has one, which is the previous fit.
        passes: Maximum number of passes over the documents for each start.

    Returns:
        The estimates at the mode with the highest likelihood, without standard deviations or intervals.

    Raises:
        DataError: If an option is out of range.
    """
    corpus = context.corpus
    priors = context.priors
    require_count("passes", passes)
    values_per_start = _TABLES_PER_START * priors.topic_count * len(corpus.words)
    require_count("starts", starts, 1, max(1, limits.MAX_STORED_VALUES // values_per_start))
    scoring_corpus = corpus[:: 1 + corpus.token_count // _MAX_SCORING_TOKENS]
    start_results = parallel_map(
        partial(_run_start, context, scoring_corpus, passes),
        range(1 if context.previous else starts),
        "Variational EM",
    )
    start_results = sorted(start_results, key=lambda start: -start.loglik)
    best_state = start_results[0].state
    permutations, monitored_words = align_runs(
        [start.topics for start in start_results],
        best_state.topic_word_counts.sum(axis=1),
        priors.exchangeability_classes,
    )
    rng = context.create_rng("draws")
    runs = [
        _build_run_draws(priors, start, permutation, monitored_words, rng)
        for start, permutation in zip(start_results, permutations, strict=True)
    ]
    failures = []
    if best_state.change > _TOLERANCE:
        option = "seconds" if context.is_timed_out else "passes"
        failures.append(f"the topics had not converged after {best_state.pass_count} passes; raise {option}=")
    statistics = TopicEstimatorStatistics(run_unit="starts", pass_count=best_state.pass_count)
    result = build_topic_result(context, runs, monitored_words, failures, statistics)
    estimates, covariance = remove_uncertainty(result.estimates, result.covariance)
    return replace(result, estimates=estimates, covariance=covariance)
