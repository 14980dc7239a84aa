"""The state of the collapsed Gibbs sampler (Griffiths and Steyvers 2004), and its exact transitions.

Shares and topics are integrated out, except for each topic's probability of the first of two vocabulary
blocks. Given those, the blocks are independent, so two threads each sweep half of the documents in one
block, and then swap blocks.

The priors' parameters are updated through the auxiliary variables of Teh et al. (2006). A table count is
the number of tokens that the prior generated, rather than an earlier token. Given the table counts and
one beta variable for each Dirichlet, a parameter's likelihood is proportional to a gamma density.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from . import counting, kernels
from .context import SEED_LIMIT
from .corpus import Corpus
from .priors import DirichletPrior, TopicPriors
from .simd import allocate_padded, pad_to_vectors

type MapFunction = Callable[[Callable[[int], Any], range], Iterable[Any]]

_BLOCK_COUNT = 2  # fixed, so that a seed gives one result on any number of cores
_MIN_BLOCK_PROBABILITY = 1e-30  # zero marks padding in the kernel
_ALPHA_UPDATE_COUNT = 3  # per update of the parameters; each costs far less than a sweep

# Annealing: under a light prior, a word of a short document rarely enters a new topic.
_ANNEALING_PSEUDOCOUNTS_PER_TOKEN = 1 / 6
_ANNEALING_SWEEP_COUNT = 30
_MIN_ANNEALING_FACTOR = 2  # a prior that is already within this factor of the annealing prior needs none


class TokenLayout:
    """A corpus whose vocabulary is split into two blocks with about equal token counts.

    Attributes:
        words: Word index of each token, of shape (tokens,).
        offsets: Index of each document's first token, then the token count, of shape (documents + 1,).
        split_word: Index of the first word of the second block.
        block_boundaries: Three arrays of shape (documents,): the token indices that delimit the blocks.
        group_sizes: Number of words of each prior group in each block, of shape (2, word groups).
    """

    def __init__(self, corpus: Corpus, priors: TopicPriors) -> None:
        self.priors = priors
        self.topic_count = priors.topic_count
        self.word_count = len(corpus.words)
        self.words, self.offsets = corpus.tokens
        cumulative_counts = corpus.vocabulary.to_numpy().cumsum()
        self.split_word = max(1, int(np.searchsorted(cumulative_counts, cumulative_counts[-1] / 2)))
        first_block_lengths = np.diff(np.append(0, (self.words < self.split_word).cumsum())[self.offsets])
        self.block_boundaries = self.offsets[:-1], self.offsets[:-1] + first_block_lengths, self.offsets[1:]
        group_count = len(priors.topic_word.offset)
        block_groups = np.split(priors.topic_word.word_groups, [self.split_word])
        self.group_sizes = np.array([np.bincount(groups, minlength=group_count) for groups in block_groups])

    def allocate_word_topic_table(self, dtype: type) -> np.ndarray:
        """Return zeros of shape (words, padded topics)."""
        return allocate_padded((self.word_count, self.topic_count), dtype)


class _KernelArrays(NamedTuple):
    """Consecutive arguments of the sampling kernels."""

    assignments: np.ndarray
    word_topic_counts: np.ndarray
    topic_word_prior: np.ndarray
    word_groups: np.ndarray
    document_topic_prior: np.ndarray


class GibbsState:
    """One assignment of tokens to topics, with the priors' parameters. Its methods update it in place.

    Args:
        layout: The corpus and the priors.
        assignments: Topic of each token, of shape (tokens,), which is copied.
        document_count: Number of leading documents that the state includes.
        alpha: The parameter of the document-topic prior.
        beta: The parameter of the topic-word prior.
    """

    def __init__(
        self,
        layout: TokenLayout,
        assignments: np.ndarray,
        document_count: int,
        alpha: np.ndarray,
        beta: np.ndarray,
    ) -> None:
        self.layout = layout
        self.assignments = assignments.astype(np.uint16)
        self.document_count = document_count
        self.alpha = alpha
        self.beta = beta
        self.word_topic_counts = layout.allocate_word_topic_table(np.int32)
        counting.count_assignments(*self._get_included_tokens(), self.word_topic_counts)

    def copy_from(self, source: GibbsState) -> None:
        """Overwrite this state with `source`, which has the same layout."""
        self.assignments[:] = source.assignments
        self.word_topic_counts[:] = source.word_topic_counts
        self.alpha = source.alpha
        self.beta = source.beta
        self.document_count = source.document_count

    @property
    def token_count(self) -> int:
        """The number of tokens in the included documents."""
        return self.layout.offsets[self.document_count]

    @property
    def document_topic_prior(self) -> np.ndarray:
        """Pseudocounts of shape (topics,)."""
        return self.layout.priors.compute_document_topic_prior(self.alpha)

    @property
    def topic_word_prior(self) -> np.ndarray:
        """Pseudocounts of shape (word groups, topics)."""
        return self.layout.priors.topic_word.compute_pseudocounts(self.beta)

    def count_topic_tokens(self) -> np.ndarray:
        """Return the number of tokens of each topic, of shape (topics,)."""
        return self._count_block_tokens().sum(axis=0)

    def compute_topic_totals(self) -> np.ndarray:
        """Return each topic's tokens plus pseudocounts, of shape (topics,)."""
        return self._compute_block_totals().sum(axis=0)

    def run_sweeps(
        self,
        rng: np.random.Generator,
        sweep_count: int = 1,
        map_function: MapFunction = map,
        prior_factor: float = 1.0,
    ) -> None:
        """Redraw the assignment of every included token `sweep_count` times.

        Args:
            rng: The random generator.
            sweep_count: Number of sweeps.
            map_function: Runs the two halves of a sweep, serially or on threads.
            prior_factor: Multiplies the topic-word prior.
        """
        layout = self.layout
        arrays = self._build_kernel_arrays(prior_factor)
        middle = int(np.searchsorted(layout.offsets, self.token_count / 2))
        thread_documents = slice(0, middle), slice(middle, self.document_count)
        block_totals = _pad_totals(self._compute_block_totals(prior_factor))

        def sweep_block(block_probabilities: np.ndarray, phase: int, seed: int, thread: int) -> None:
            documents = thread_documents[thread]
            block = thread ^ phase
            kernels.sweep_block(
                layout.words,
                layout.offsets[documents.start :],
                layout.block_boundaries[block][documents],
                layout.block_boundaries[block + 1][documents],
                *arrays,
                block_totals[block],
                block_probabilities[block],
                seed,
            )

        for _ in range(sweep_count):
            beta_draws = special.softmax(_draw_log_gamma(block_totals[:, : layout.topic_count], rng), axis=0)
            probabilities = pad_to_vectors(np.maximum(beta_draws, _MIN_BLOCK_PROBABILITY), np.float64)
            for phase, seed in enumerate(rng.integers(SEED_LIMIT, size=_BLOCK_COUNT)):
                list(map_function(partial(sweep_block, probabilities, phase, seed), range(_BLOCK_COUNT)))

    def run_annealing(self, rng: np.random.Generator, map_function: MapFunction) -> None:
        """Sweep a random initial state under a heavier topic-word prior, if the model's prior is light."""
        prior_total = (self.layout.group_sizes @ self.topic_word_prior).sum()
        prior_factor = _ANNEALING_PSEUDOCOUNTS_PER_TOKEN * len(self.assignments) / prior_total
        if prior_factor > _MIN_ANNEALING_FACTOR:
            self.run_sweeps(rng, _ANNEALING_SWEEP_COUNT, map_function, prior_factor)

    def include_documents(self, document_count: int, rng: np.random.Generator) -> float:
        """Extend the state to the first `document_count` documents, and return the incremental log-weight."""
        offsets = self.layout.offsets[self.document_count : document_count + 1]
        topic_totals = _pad_totals(self.compute_topic_totals())
        self.document_count = document_count
        return kernels.assign_new_tokens(
            self.layout.words, offsets, *self._build_kernel_arrays(), topic_totals, rng.integers(SEED_LIMIT)
        )

    def accumulate_topics(self, sums: np.ndarray) -> None:
        """Add the topics' conditional means to the float32 `sums`, of shape (words, padded topics)."""
        arrays = self._build_kernel_arrays()
        scales = pad_to_vectors(1 / self.compute_topic_totals(), np.float32)
        counting.accumulate_word_probabilities(
            sums, arrays.word_topic_counts, arrays.topic_word_prior, arrays.word_groups, scales
        )

    def update_parameters(self, rng: np.random.Generator, *, is_frozen: bool = False) -> float:
        """Compute the joint log-density, and redraw `alpha` and `beta` from the same sufficient statistics.

        Args:
            rng: The random generator.
            is_frozen: Whether to compute only the log-density.

        Returns:
            The log-density of the words, the assignments and the parameters, before the update.
        """
        layout = self.layout
        document_topic = layout.priors.document_topic
        topic_word = layout.priors.topic_word
        offsets = layout.offsets[: self.document_count + 1]
        # Row n counts the documents with more than n tokens: of each topic, and in total.
        topic_exceedances = kernels.count_exceedances(offsets, self.assignments, layout.topic_count)
        positions = np.arange(len(topic_exceedances))
        length_exceedances = self.document_count - np.bincount(np.diff(offsets)).cumsum()[: len(positions)]
        token_counts = self.count_topic_tokens()
        prior_totals = layout.group_sizes.sum(axis=0) @ self.topic_word_prior

        log_density, word_table_count = kernels.replay_polya_urns(
            *self._get_included_tokens(),
            self.topic_word_prior,
            topic_word.word_groups,
            topic_word.slope * self.beta,
            rng.integers(SEED_LIMIT),
        )
        log_density += (special.gammaln(prior_totals) - special.gammaln(prior_totals + token_counts)).sum()
        log_numerator = (topic_exceedances * np.log(self.document_topic_prior + positions[:, None])).sum()
        log_denominator = length_exceedances @ np.log(self.document_topic_prior.sum() + positions)
        log_density += log_numerator - log_denominator
        alpha_log_density = document_topic.compute_log_hyperprior(self.alpha).sum()
        log_density += alpha_log_density + topic_word.compute_log_hyperprior(self.beta)

        if topic_word.is_learned and not is_frozen:
            self._update_beta(word_table_count, token_counts, prior_totals, rng)
        if document_topic.is_learned and not is_frozen:
            for _ in range(_ALPHA_UPDATE_COUNT):
                self._update_alpha(topic_exceedances, length_exceedances, rng)
        return float(log_density)

    def _update_beta(
        self, table_count: int, token_counts: np.ndarray, prior_totals: np.ndarray, rng: np.random.Generator
    ) -> None:
        prior = self.layout.priors.topic_word
        # For each topic, -log of a draw from Beta(prior total, token count).
        log_odds = _draw_log_gamma(token_counts, rng) - _draw_log_gamma(prior_totals, rng)
        rate = self.layout.group_sizes.sum(axis=0) @ prior.slope @ np.logaddexp(0, log_odds)
        self.beta = _draw_parameter(prior, self.beta, table_count, rate, rng)

    def _update_alpha(
        self, topic_exceedances: np.ndarray, length_exceedances: np.ndarray, rng: np.random.Generator
    ) -> None:
        prior = self.layout.priors.document_topic
        pseudocounts = self.document_topic_prior
        positions = np.arange(len(topic_exceedances))
        new_table_probabilities = prior.slope * self.alpha / (pseudocounts + positions[:, None])
        is_nonzero = topic_exceedances > 0
        new_tables = rng.binomial(topic_exceedances[is_nonzero], new_table_probabilities[is_nonzero])
        table_counts = np.bincount(np.nonzero(topic_exceedances)[1], new_tables, self.layout.topic_count)
        rates = prior.slope[0] * (rng.gamma(length_exceedances) / (pseudocounts.sum() + positions)).sum()
        if prior.parameter_shape:
            self.alpha = _draw_parameter(prior, self.alpha, table_counts, rates, rng)
        else:
            self.alpha = _draw_parameter(prior, self.alpha, table_counts.sum(), rates.sum(), rng)

    def _get_included_tokens(self) -> tuple[np.ndarray, np.ndarray]:
        return self.layout.words[: self.token_count], self.assignments[: self.token_count]

    def _count_block_tokens(self) -> np.ndarray:
        blocks = np.split(self.word_topic_counts, [self.layout.split_word])
        return np.array([counting.sum_columns(block)[: self.layout.topic_count] for block in blocks])

    def _compute_block_totals(self, prior_factor: float = 1.0) -> np.ndarray:
        """Return tokens plus pseudocounts, of shape (blocks, topics)."""
        return self._count_block_tokens() + self.layout.group_sizes @ (prior_factor * self.topic_word_prior)

    def _build_kernel_arrays(self, prior_factor: float = 1.0) -> _KernelArrays:
        return _KernelArrays(
            self.assignments,
            self.word_topic_counts,
            kernels.pad_weights(prior_factor * self.topic_word_prior),
            self.layout.priors.topic_word.word_groups,
            kernels.pad_weights(self.document_topic_prior),
        )


def _pad_totals(totals: np.ndarray) -> np.ndarray:
    return pad_to_vectors(totals, np.float64, fill_value=1.0)  # the kernels divide by the totals


def _draw_log_gamma(shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the logarithm of a gamma variable, which itself underflows if `shape` is tiny."""
    return np.log(rng.gamma(shape + 1)) - rng.standard_exponential(shape.shape) / (shape + 1e-300)


def _draw_parameter(
    prior: DirichletPrior, current: np.ndarray, table_count: Any, rate: Any, rng: np.random.Generator
) -> np.ndarray:
    """Take an independence Metropolis step, proposing from the likelihood times a unit exponential."""
    proposal = np.asarray(rng.gamma(table_count + 1, 1 / (rate + 1)))
    proposal_log_weight = prior.compute_log_hyperprior(proposal) + proposal
    log_ratio = proposal_log_weight - prior.compute_log_hyperprior(current) - current
    return np.where(log_ratio + rng.standard_exponential(prior.parameter_shape) > 0, proposal, current)
