"""Numba kernels that fill and sum the table of word-topic counts. Arguments are as in `kernels.py`."""

import numpy as np

from .kernels import Array, numba_kernel
from .simd import VECTOR_WIDTH, load_vector, store_vector


@numba_kernel
def count_assignments(words: Array, assignments: Array, word_topic_counts: Array) -> None:
    """Add every token to `word_topic_counts`."""
    for token in range(len(words)):
        word_topic_counts[words[token], assignments[token]] += 1


@numba_kernel
def sum_columns(counts: Array) -> Array:
    """Return `counts.sum(axis=0)` as int32."""
    totals = np.zeros(counts.shape[1], np.int32)
    for row in range(len(counts)):
        for k in range(len(totals)):
            totals[k] += counts[row, k]
    return totals


@numba_kernel
def accumulate_word_probabilities(
    sums: Array, word_topic_counts: Array, topic_word_prior: Array, word_groups: Array, scales: Array
) -> None:
    """Add (counts + pseudocounts) × `scales` to `sums`, which has shape (words, padded topics)."""
    width = len(scales)
    for word in range(len(word_groups)):
        for k in range(0, width, VECTOR_WIDTH):
            offset = word * width + k
            counts = load_vector(word_topic_counts, offset)
            pseudocounts = load_vector(topic_word_prior, word_groups[word] * width + k)
            probabilities = (counts + pseudocounts) * load_vector(scales, k)
            store_vector(sums, offset, load_vector(sums, offset) + probabilities)
