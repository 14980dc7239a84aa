"""The likelihood and topic shares of documents under fixed topics.

The estimator is the left-to-right particle filter of Wallach et al. (2009), with weighted particles.
"""

from typing import NamedTuple

import numpy as np

from latentzoo._base import limits
from latentzoo._base.errors import require_count
from latentzoo._base.parallel import parallel_map

from . import kernels
from .corpus import Corpus

DEFAULT_PARTICLE_COUNT = 32
MAX_PARTICLE_COUNT = 100_000  # a larger value is taken for a mistake
_TOKENS_PER_TASK = 20_000  # amortizes the overhead of a task, and still balances the threads


class DocumentPosterior(NamedTuple):
    """The result of `infer_documents`.

    Attributes:
        logliks: Each document's log-likelihood, of shape (documents,).
        shares: Expected topic shares, of shape (documents, topics).
        assignments: One draw of each token's topic, of shape (tokens,).
    """

    logliks: np.ndarray
    shares: np.ndarray
    assignments: np.ndarray


def infer_documents(
    corpus: Corpus, topics: np.ndarray, document_topic_prior: np.ndarray, particle_count: int, seed: int
) -> DocumentPosterior:
    """Compute each document's posterior, independently of the other documents.

    Args:
        corpus: Documents in the vocabulary of `topics`.
        topics: Word probabilities, of shape (topics, words).
        document_topic_prior: Pseudocounts, of shape (topics,).
        particle_count: Particles for each document.
        seed: Seed of the filter.

    Returns:
        The log-likelihoods, the shares and a draw of the assignments.

    Raises:
        DataError: If `particle_count` is invalid, or an array would exceed the size limit.
    """
    require_count("particles", particle_count, 1, MAX_PARTICLE_COUNT)
    words, offsets = corpus.tokens
    lengths = np.diff(offsets)
    topic_count = len(document_topic_prior)
    limits.require_within(len(corpus) * topic_count, limits.MAX_STORED_VALUES, "documents times topics")
    limits.require_within(
        particle_count * int(lengths.max()), limits.MAX_STORED_VALUES, "particles times a document's words"
    )
    word_probabilities = kernels.pad_weights(topics.T)
    padded_prior = kernels.pad_weights(document_topic_prior)
    logliks = np.zeros(len(corpus))
    expected_counts = np.zeros((len(corpus), topic_count))
    assignments = np.zeros(len(words), np.uint16)
    task_starts = np.searchsorted(offsets, np.arange(0, len(words) + 1, _TOKENS_PER_TASK))
    boundaries = np.unique([*task_starts, len(corpus)])

    def run_task(task_index: int) -> None:
        start, stop = boundaries[task_index : task_index + 2]
        kernels.filter_left_to_right(
            words,
            offsets[start : stop + 1],
            word_probabilities,
            padded_prior,
            particle_count,
            seed,
            logliks[start:stop],
            expected_counts[start:stop],
            assignments,
        )

    parallel_map(run_task, range(len(boundaries) - 1), "Inferring topic shares")
    shares = (expected_counts + document_topic_prior) / (lengths[:, None] + document_topic_prior.sum())
    return DocumentPosterior(logliks, shares, assignments)
