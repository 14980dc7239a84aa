"""Resolves label switching: the posterior is invariant to permutations of topics that have equal priors.

Each run's topics are matched to a reference by a linear assignment on cosine similarity.
"""

import numpy as np
import scipy

MIN_RECURRENCE_SIMILARITY = 0.9  # cosine similarity from which two runs count as having the same topic
MONITORED_WORD_COUNT = 10  # top words per topic whose probabilities are drawn; all words would not fit


def _normalize_rows(topics: np.ndarray) -> np.ndarray:
    return topics / np.linalg.norm(topics, axis=-1, keepdims=True)


def compute_cosine_similarities(topics: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Compare topics of the same index.

    Args:
        topics: Shape (..., topics, words).
        reference: Shape (topics, words).

    Returns:
        Cosine similarities, of shape (..., topics).
    """
    return (_normalize_rows(topics) * _normalize_rows(reference)).sum(axis=-1)


def find_recurrences(similarities: np.ndarray, topics: np.ndarray) -> np.ndarray:
    """Decide which runs found each topic.

    A topic that matches the uniform distribution is little more than its prior, so no run has found it.

    Args:
        similarities: Cosine similarity of each run's matched topic, of shape (runs, topics).
        topics: Shape (topics, words).

    Returns:
        Booleans of shape (runs, topics).
    """
    is_uniform = compute_cosine_similarities(topics, np.ones(topics.shape[1])) >= MIN_RECURRENCE_SIMILARITY
    return (similarities >= MIN_RECURRENCE_SIMILARITY) & ~is_uniform


def match_topics(topics: np.ndarray, reference: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Find the permutation of `topics` with the largest total cosine similarity to `reference`.

    Args:
        topics: Shape (topics, words).
        reference: Shape (topics, words).
        classes: Each topic's exchangeability class, of shape (topics,). A topic stays within its class.

    Returns:
        Indices of shape (topics,), such that `topics[indices]` matches `reference`.
    """
    similarities = _normalize_rows(reference) @ _normalize_rows(topics).T
    similarities = np.where(classes[:, None] == classes, similarities, -np.inf)
    return scipy.optimize.linear_sum_assignment(similarities, maximize=True)[1]


def align_runs(
    run_topics: list[np.ndarray], token_counts: np.ndarray, classes: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """Match every run's topics to those of the first run, sorted by decreasing size within each class.

    Args:
        run_topics: Each run's topics, of shape (topics, words).
        token_counts: Tokens in each topic of the first run, of shape (topics,).
        classes: Each topic's exchangeability class, of shape (topics,).

    Returns:
        A permutation for each run, and the indices of the monitored words, of shape (topics, ranks).
    """
    order = np.empty(len(token_counts), int)
    order[np.argsort(classes, kind="stable")] = np.lexsort((-token_counts, classes))
    reference = run_topics[0][order]
    permutations = [match_topics(topics, reference, classes) for topics in run_topics]
    return permutations, find_top_words(reference, MONITORED_WORD_COUNT)


def find_top_words(topics: np.ndarray, rank_count: int) -> np.ndarray:
    """Find each topic's most probable words.

    Args:
        topics: Shape (topics, words).
        rank_count: Maximum number of words for each topic.

    Returns:
        Word indices by decreasing probability, of shape (topics, min(rank_count, words)).
    """
    candidates = np.argpartition(-topics, min(rank_count, topics.shape[1]) - 1, axis=1)[:, :rank_count]
    order = np.argsort(-np.take_along_axis(topics, candidates, 1), kind="stable")
    return np.take_along_axis(candidates, order, 1)
