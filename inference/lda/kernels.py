"""Numba kernels that sample the topic assignments of tokens.

A token's topic is drawn in proportion to

    (document-topic count + prior) × (word-topic count + prior) × a scale for the topic.

The topic axis is padded to whole SIMD vectors, with zero weight in the padding. Explicit loops replace
NumPy's functions, each of which takes Numba up to seconds to compile. Indices are cast to `np.uint64` in
inner loops, which removes Numba's check for a negative index. Kernels that share an inlined function
stay in this file, because Numba invalidates its disk cache by a kernel's source file only.

Arguments that several kernels take:
    words: Word index of each token, of shape (tokens,).
    offsets: Index of each document's first token, then the end of the last, of shape (documents + 1,).
    assignments: Topic of each token, of shape (tokens,).
    word_topic_counts: Shape (words, padded topics).
    topic_word_prior: Pseudocounts, of shape (word groups, padded topics).
    word_groups: Each word's row of `topic_word_prior`, of shape (words,).
    document_topic_prior: Pseudocounts, of shape (padded topics,).
"""

from functools import partial
from typing import Any

import numba
import numpy as np

from latentzoo._base.numba_cache import compile_numba_kernel

from .simd import (
    VECTOR_WIDTH,
    compute_prefix_sum,
    count_less_equal,
    create_zero_vector,
    get_last_element,
    load_vector,
    mask_element,
    pad_to_vectors,
    prefetch_vector,
    store_vector,
)

type Array = np.ndarray

MIN_WEIGHT = 1e-15  # floor of a pseudocount or probability: the product of two is still a normal float32
_PREFETCH_DISTANCE = 4  # tokens; enough work to hide the memory latency of a word's counts
_REJUVENATION_COUNT = 3  # earlier tokens redrawn per new token; a constant keeps the cost linear in length
_NO_TOPIC = -1

numba_kernel = partial(compile_numba_kernel, error_model="numpy")
_inline = numba.njit(inline="always")


def pad_weights(weights: Array) -> Array:
    """Convert pseudocounts or probabilities to padded float32, in which only the padding is zero."""
    return pad_to_vectors(np.maximum(weights, MIN_WEIGHT), np.float32)


@_inline
def _hash_counter(seed: Any, counter: Any) -> Any:
    """SplitMix64 (Steele, Lea and Flood 2014). It is stateless, so a draw is the same on any thread."""
    bits = np.uint64(seed) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@_inline
def _draw_uniform(seed: Any, counter: Any) -> Any:
    """Return a float32 in [0, 1), from the top 24 bits of the hash."""
    return np.float32(np.int32(_hash_counter(seed, counter) >> np.uint64(40))) * np.float32(2.0**-24)


@_inline
def _accumulate_weights(
    partial_sums: Array, document_counts: Array, document_topic_prior: Array, word_topic_counts: Array,
    word: int, topic_word_prior: Array, word_group: int, scales: Array, excluded_topic: int,
) -> Any:  # fmt: skip
    """Compute the cumulative topic weights of one token, in two levels.

    Column j holds the topics j, j + VECTOR_WIDTH, and so on. The cumulative sums within each column are
    written to `partial_sums`; the result is the vector of cumulative sums across the columns.
    """
    column_sums = create_zero_vector()
    width = len(scales)
    for k in range(0, width, VECTOR_WIDTH):
        word_factor = load_vector(word_topic_counts, word * width + k)
        word_factor = word_factor + load_vector(topic_word_prior, word_group * width + k)
        document_factor = load_vector(document_counts, k) + load_vector(document_topic_prior, k)
        weights = document_factor * load_vector(scales, k) * word_factor
        column_sums = column_sums + mask_element(weights, excluded_topic - k)
        store_vector(partial_sums, k, column_sums)
    return compute_prefix_sum(column_sums)


@_inline
def _search_topic(partial_sums: Array, cumulative_weights: Any, threshold: Any) -> int:
    """Invert the cumulative weights at `threshold`. Rounding gives a padding index once in millions.

    `partial_sums` ends in two extra vectors: zeros, then scratch space for `cumulative_weights`.
    """
    width = len(partial_sums) - 2 * VECTOR_WIDTH
    store_vector(partial_sums, width + VECTOR_WIDTH, cumulative_weights)
    column = min(count_less_equal(cumulative_weights, threshold), VECTOR_WIDTH - 1)
    threshold -= partial_sums[np.uint64(width + VECTOR_WIDTH - 1 + column)]  # column 0 reads a zero
    topic = column
    for k in range(0, width - VECTOR_WIDTH, VECTOR_WIDTH):
        topic += VECTOR_WIDTH * (partial_sums[np.uint64(k + column)] <= threshold)
    return topic


@numba_kernel
def compute_max_length(offsets: Array) -> int:
    """Return the largest difference between consecutive `offsets`."""
    max_length = 0
    for k in range(1, len(offsets)):
        max_length = max(max_length, offsets[k] - offsets[k - 1])
    return max_length


@_inline
def _sum_values(values: Array) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


@numba_kernel
def sweep_block(
    words: Array, offsets: Array, block_starts: Array, block_ends: Array, assignments: Array,
    word_topic_counts: Array, topic_word_prior: Array, word_groups: Array, document_topic_prior: Array,
    block_totals: Array, block_probabilities: Array, seed: int,
) -> None:  # fmt: skip
    """Redraw the assignments of the tokens of one vocabulary block, and update the counts in place.

    Args:
        block_starts: Index of each document's first token in the block, of shape (documents,).
        block_ends: End of each document's tokens in the block, of shape (documents,).
        block_totals: Each topic's counts plus pseudocounts in the block, of shape (padded topics,).
        block_probabilities: Each topic's probability of the block, of shape (padded topics,).
    """
    width = len(document_topic_prior)
    totals = block_totals.copy()  # avoids false sharing with the other thread
    document_counts = np.zeros(width, np.int32)
    partial_sums = np.zeros(width + 2 * VECTOR_WIDTH, np.float32)
    scales = np.zeros(width, np.float32)
    for k in range(width):
        scales[k] = block_probabilities[k] / totals[k]
    for document in range(len(block_starts)):
        if block_starts[document] == block_ends[document]:
            continue
        for token in range(offsets[document], offsets[document + 1]):
            document_counts[assignments[np.uint64(token)]] += 1
        for token in range(block_starts[document], block_ends[document]):
            upcoming_word = np.int64(words[np.uint64(min(token + _PREFETCH_DISTANCE, len(words) - 1))])
            for k in range(0, width, VECTOR_WIDTH):
                prefetch_vector(word_topic_counts, upcoming_word * width + k)
            word = words[np.uint64(token)]
            old_topic = assignments[np.uint64(token)]
            word_group = word_groups[word]
            cumulative_weights = _accumulate_weights(
                partial_sums, document_counts, document_topic_prior, word_topic_counts, word,
                topic_word_prior, word_group, scales, old_topic,
            )  # fmt: skip
            # The weight of the current topic excludes the token's own count.
            old_scale = np.float32(block_probabilities[old_topic] / (totals[old_topic] - 1))
            document_factor = np.float32(document_counts[old_topic] - 1) + document_topic_prior[old_topic]
            word_count = np.float32(word_topic_counts[word, old_topic] - 1)
            old_factor = document_factor * (word_count + topic_word_prior[word_group, old_topic])
            uniform = _draw_uniform(seed, token)
            threshold = uniform * (get_last_element(cumulative_weights) + old_factor * old_scale)
            # Most tokens keep their topic, so branch prediction lets the next token start early.
            if threshold < get_last_element(cumulative_weights):
                new_topic = np.uint64(_search_topic(partial_sums, cumulative_weights, threshold))
                if new_topic != old_topic and block_probabilities[new_topic] > 0:
                    assignments[np.uint64(token)] = new_topic
                    document_counts[old_topic] -= 1
                    document_counts[new_topic] += 1
                    word_topic_counts[word, old_topic] -= 1
                    word_topic_counts[word, new_topic] += 1
                    totals[old_topic] -= 1
                    totals[new_topic] += 1
                    new_scale = block_probabilities[new_topic] / totals[new_topic]
                    scales[old_topic] = old_scale
                    scales[new_topic] = new_scale
        for k in range(0, width, VECTOR_WIDTH):
            store_vector(document_counts, k, create_zero_vector())
    for k in range(width):
        block_totals[k] = totals[k]


@numba_kernel
def assign_new_tokens(
    words: Array, offsets: Array, assignments: Array, word_topic_counts: Array, topic_word_prior: Array,
    word_groups: Array, document_topic_prior: Array, topic_totals: Array, seed: int,
) -> float:  # fmt: skip
    """Draw the assignments of new documents sequentially, and update the counts in place.

    Args:
        topic_totals: Each topic's counts plus pseudocounts, of shape (padded topics,).

    Returns:
        The sum of the words' predictive log-probabilities.
    """
    width = len(document_topic_prior)
    loglik = 0.0
    prior_total = _sum_values(document_topic_prior)
    document_counts = np.zeros(width, np.int32)
    partial_sums = np.zeros(width + 2 * VECTOR_WIDTH, np.float32)
    scales = ((document_topic_prior > 0) / topic_totals).astype(np.float32)
    for document in range(len(offsets) - 1):
        document_counts[:] = 0
        for token in range(offsets[document], offsets[document + 1]):
            word = words[token]
            cumulative_weights = _accumulate_weights(
                partial_sums, document_counts, document_topic_prior, word_topic_counts, word,
                topic_word_prior, word_groups[word], scales, _NO_TOPIC,
            )  # fmt: skip
            total_weight = get_last_element(cumulative_weights)
            loglik += np.log(total_weight / (token - offsets[document] + prior_total))
            topic = _search_topic(partial_sums, cumulative_weights, _draw_uniform(seed, token) * total_weight)
            topic = topic if scales[topic] > 0 else 0  # padding
            assignments[token] = topic
            document_counts[topic] += 1
            word_topic_counts[word, topic] += 1
            topic_totals[topic] += 1
            scales[topic] = 1 / topic_totals[topic]
    return loglik


@numba_kernel
def _resample_particles(
    weights: Array, uniform: float, particle_counts: Array, paths: Array, path_length: int
) -> None:
    """Resample systematically in place, overwriting only the particles that have no offspring."""
    particle_count = len(weights)
    offspring_counts = np.zeros(len(weights), np.int32)
    cumulative_weight = 0.0
    start = 0
    parent = 0
    for particle in range(particle_count):
        cumulative_weight += weights[particle]
        if particle == particle_count - 1:
            end = particle_count
        else:
            end = min(int(cumulative_weight * particle_count + uniform), particle_count)
        offspring_counts[particle] = end - start
        start = end
        weights[particle] = 1 / particle_count
    for particle in range(particle_count):
        if offspring_counts[particle]:
            continue
        while offspring_counts[parent] < 2:
            parent += 1
        offspring_counts[parent] -= 1
        for k in range(particle_counts.shape[1]):
            particle_counts[particle, k] = particle_counts[parent, k]
        for position in range(path_length):
            paths[particle, position] = paths[parent, position]


@numba_kernel
def filter_left_to_right(
    words: Array, offsets: Array, word_probabilities: Array, document_topic_prior: Array,
    particle_count: int, seed: int, logliks: Array, expected_counts: Array, assignments: Array,
) -> None:  # fmt: skip
    """Run a particle filter over each document's tokens, given the topics (Wallach et al. 2009).

    The particles are weighted, which makes the estimate of a document's probability unbiased.

    Args:
        word_probabilities: The topics, of shape (words, padded topics).
        logliks: Output: each document's log-likelihood, of shape (documents,).
        expected_counts: Output: the expected topic counts, of shape (documents, topics).
        assignments: Output: one posterior draw.
    """
    width = len(document_topic_prior)
    prior_total = _sum_values(document_topic_prior)
    partial_sums = np.zeros(width + 2 * VECTOR_WIDTH, np.float32)
    zero_counts = np.zeros((1, width), np.int32)
    scales = np.zeros(width, np.float32)
    particle_counts = np.zeros((particle_count, width), np.int32)
    scales[:] = 1
    paths = np.zeros((particle_count, compute_max_length(offsets)), np.uint16)
    weights = np.zeros(particle_count, np.float64)
    for document in range(len(offsets) - 1):
        document_words = words[offsets[document] : offsets[document + 1]]
        key = np.uint64(seed)
        for word in document_words:  # seeded by content, so that the result depends on no other document
            key = _hash_counter(key, word)
        # Fisher-Yates shuffle: tokens are sorted by word, and runs of one word would degenerate the filter.
        order = np.zeros(len(document_words), np.int32)
        counter = 0
        for position in range(len(document_words)):
            swap_position = np.int64(_hash_counter(key, -2 - position) % np.uint64(position + 1))
            order[position] = order[swap_position]
            order[swap_position] = position
        weights[:] = 1 / particle_count
        particle_counts[:] = 0
        logliks[document] = 0.0
        for length in range(len(document_words)):
            # Moves above zero redraw a random earlier token; move zero adds the next token.
            for move in range(min(length, _REJUVENATION_COUNT), -1, -1):
                if move:
                    counter += 1
                    position = int(_draw_uniform(key, counter) * length)
                else:
                    position = length
                for particle in range(particle_count):
                    counts = particle_counts[particle]
                    counts[paths[particle, position]] -= move > 0
                    cumulative_weights = _accumulate_weights(
                        partial_sums, counts, document_topic_prior, zero_counts, 0,
                        word_probabilities, document_words[order[position]], scales, _NO_TOPIC,
                    )  # fmt: skip
                    counter += 1
                    threshold = _draw_uniform(key, counter) * get_last_element(cumulative_weights)
                    topic = _search_topic(partial_sums, cumulative_weights, threshold)
                    topic = topic if document_topic_prior[topic] > 0 else 0  # padding
                    paths[particle, position] = topic
                    counts[topic] += 1
                    if not move:
                        weights[particle] *= get_last_element(cumulative_weights)
            total_weight = _sum_values(weights)
            sum_of_squares = 0.0
            logliks[document] += np.log(total_weight / (length + prior_total))
            for particle in range(particle_count):
                weights[particle] /= total_weight
                sum_of_squares += weights[particle] ** 2
            if sum_of_squares * particle_count > 2:  # the effective sample size is below half
                counter += 1
                _resample_particles(weights, _draw_uniform(key, counter), particle_counts, paths, length + 1)
        expected_counts[document] = 0
        for particle in range(particle_count):
            for position in range(len(document_words)):
                expected_counts[document, paths[particle, position]] += weights[particle]
        selected_particle = 0
        cumulative_weight = weights[0]
        while selected_particle < particle_count - 1 and cumulative_weight < _draw_uniform(key, 0):
            selected_particle += 1
            cumulative_weight += weights[selected_particle]
        for position in range(len(document_words)):
            assignments[offsets[document] + order[position]] = paths[selected_particle, position]


@numba_kernel
def count_exceedances(offsets: Array, assignments: Array, topic_count: int) -> Array:
    """Return, at [n, k], the number of documents with more than n tokens of topic k."""
    exceedances = np.zeros((compute_max_length(offsets), topic_count), np.int32)
    document_counts = np.zeros(topic_count, np.uint32)
    for document in range(len(offsets) - 1):
        for token in range(offsets[document], offsets[document + 1]):
            topic = assignments[np.uint64(token)]
            exceedances[document_counts[topic], topic] += 1
            document_counts[topic] += 1
        for token in range(offsets[document], offsets[document + 1]):
            document_counts[assignments[np.uint64(token)]] = 0
    return exceedances


@numba_kernel
def replay_polya_urns(
    words: Array, assignments: Array, topic_word_prior: Array, word_groups: Array, learned_prior: Array,
    seed: int,
) -> tuple[float, int]:  # fmt: skip
    """Add the tokens one by one to a Pólya urn for each topic.

    Args:
        topic_word_prior: Not padded here: of shape (word groups, topics).
        learned_prior: The term of `topic_word_prior` that is proportional to its parameter.

    Returns:
        The sum over tokens of log(earlier count + pseudocount), and a draw of the table count: the number
        of tokens that `learned_prior` generated.
    """
    counts = np.zeros((len(word_groups), topic_word_prior.shape[1]), np.int32)
    product = 1.0
    log_product = 0.0
    table_count = 0
    for token in range(len(words)):
        word = words[token]
        topic = assignments[token]
        weight = counts[word, topic] + topic_word_prior[word_groups[word], topic]
        counts[word, topic] += 1
        table_count += _draw_uniform(seed, token) * weight < learned_prior[word_groups[word], topic]
        product *= weight
        if not 1e-200 < product < 1e200:  # a logarithm is slow, so take one only to avoid overflow
            log_product += np.log(product)
            product = 1.0
    return log_product + np.log(product), table_count
