"""The expectation step of variational EM for LDA (Blei, Ng and Jordan 2003), in single precision.

For each document it alternates between the tokens' topic responsibilities and the Dirichlet posterior
of the document's shares. An entry is a distinct word of a document, with its count.
"""

import numpy as np
from scipy import sparse

from latentzoo._base.parallel import parallel_map

from .kernels import MIN_WEIGHT, Array, compute_max_length, numba_kernel
from .simd import (
    VECTOR_WIDTH,
    allocate_padded,
    broadcast_scalar,
    compute_prefix_sum,
    create_zero_vector,
    get_last_element,
    load_vector,
    store_vector,
)

_DEFAULT_TOLERANCE = 0.002  # of a document's length; below the tolerance of a whole pass
_MIN_WEIGHT = np.float32(MIN_WEIGHT)


def compute_expected_counts(
    counts: sparse.csr_array,
    topic_posterior: np.ndarray,
    document_topic_prior: np.ndarray,
    max_iterations: int,
    tolerance: float = _DEFAULT_TOLERANCE,
) -> tuple[np.ndarray, np.ndarray]:
    """Run the expectation step on a batch of documents.

    Args:
        counts: Word counts, of shape (documents, words).
        topic_posterior: Dirichlet parameters of the topics, of shape (topics, words).
        document_topic_prior: Pseudocounts, of shape (topics,).
        max_iterations: Limit for each document.
        tolerance: A document has converged when the L1 change of its topic counts in one iteration is at
            most this fraction of its length.

    Returns:
        The expected counts of shape (documents, topics), and those of shape (topics, words).
    """
    topic_count, word_count = topic_posterior.shape
    document_count = counts.shape[0]
    word_weights = allocate_padded((word_count, topic_count), np.float32)
    _compute_word_weights(np.ascontiguousarray(topic_posterior.T), topic_posterior.sum(axis=1), word_weights)
    document_topic_counts = np.empty((document_count, topic_count), np.float32)
    offsets = counts.indptr.astype(np.int32)
    entry_words = counts.indices.astype(np.int32)
    entry_counts = counts.data.astype(np.int32)
    prior = document_topic_prior.astype(np.float32)

    def process_documents(documents: slice) -> np.ndarray:
        word_topic_counts = allocate_padded((word_count, topic_count), np.float32)
        _iterate_documents(
            offsets[documents.start : documents.stop + 1],
            entry_words,
            entry_counts,
            word_weights,
            prior,
            max_iterations,
            tolerance,
            document_topic_counts[documents],
            word_topic_counts,
        )
        return word_topic_counts[:, :topic_count]

    # Always two halves, so that rounding does not depend on the number of cores.
    middle = int(np.searchsorted(offsets, counts.nnz / 2))
    first_half, second_half = parallel_map(
        process_documents, [slice(0, middle), slice(middle, document_count)]
    )
    return document_topic_counts, (first_half + second_half).T


@numba_kernel
def _compute_exp_digamma(values: Array, results: Array) -> None:
    """Write exp(ψ(x)) to `results`: the asymptotic series at x + 4, then four steps of the recurrence."""
    for k in range(len(values)):
        x = np.float32(values[k])
        shifted = x + np.float32(3.5)
        product = x * (x + np.float32(3))
        # Equals 1/x + 1/(x + 1) + 1/(x + 2) + 1/(x + 3), with two divisions.
        numerator = x + x + np.float32(3)
        reciprocal_sum = numerator * (np.float32(1) / product + np.float32(1) / (product + np.float32(2)))
        series = shifted + (np.float32(1 / 24) - np.float32(37 / 5760) / (shifted * shifted)) / shifted
        results[k] = max(series * np.exp(-reciprocal_sum), _MIN_WEIGHT)


@numba_kernel
def _compute_word_weights(posterior: Array, topic_totals: Array, word_weights: Array) -> None:
    """Write exp(E[log p(word | topic)]) for Dirichlet parameters `posterior` of shape (words, topics).

    Only ratios within a row matter, so each row is scaled to a maximum of one.
    """
    topic_count = posterior.shape[1]
    normalizers = np.empty(topic_count, np.float32)
    _compute_exp_digamma(topic_totals, normalizers)
    for word in range(len(posterior)):
        row = word_weights[word]
        max_weight = np.float32(0)
        _compute_exp_digamma(posterior[word], row)
        for k in range(topic_count):
            row[k] /= normalizers[k]
            max_weight = max(max_weight, row[k])
        for k in range(topic_count):
            row[k] = max(row[k] / max_weight, _MIN_WEIGHT)


@numba_kernel
def _gather_tiles(entry_words: Array, word_weights: Array, topic_count: int, tiles: Array) -> None:
    """Transpose a document's word weights into tiles of shape (topics, VECTOR_WIDTH entries).

    A sum over topics is then a sum of whole vectors, which needs no shuffle instruction.
    """
    for entry in range(-(-len(entry_words) // VECTOR_WIDTH) * VECTOR_WIDTH):
        row = word_weights[entry_words[min(entry, len(entry_words) - 1)]]
        offset = entry // VECTOR_WIDTH * VECTOR_WIDTH * topic_count + entry % VECTOR_WIDTH
        for k in range(topic_count):
            tiles[np.uint64(offset + k * VECTOR_WIDTH)] = row[k]


@numba_kernel
def _iterate_documents(
    offsets: Array, entry_words: Array, entry_counts: Array, word_weights: Array,
    document_topic_prior: Array, max_iterations: int, tolerance: float, document_topic_counts: Array,
    word_topic_counts: Array,
) -> None:  # fmt: skip
    """Write the expected `document_topic_counts`, and add the expected counts to `word_topic_counts`."""
    topic_count = len(document_topic_prior)
    width = word_weights.shape[1]
    capacity = compute_max_length(offsets) + VECTOR_WIDTH
    tiles = np.empty(capacity * topic_count, np.float32)
    padded_counts = np.empty(capacity, np.float32)
    normalized_counts = np.empty(capacity, np.float32)
    topic_weights = np.zeros(width, np.float32)
    topic_sums = np.empty(topic_count * VECTOR_WIDTH, np.float32)
    posterior = np.empty(topic_count, np.float32)
    for document in range(len(document_topic_counts)):
        start = offsets[document]
        entry_count = offsets[document + 1] - offsets[document]
        topic_counts = document_topic_counts[document]
        _gather_tiles(entry_words[start : start + entry_count], word_weights, topic_count, tiles)
        token_count = 0
        for entry in range(entry_count + VECTOR_WIDTH):
            occurrence_count = entry_counts[start + entry] if entry < entry_count else 0
            padded_counts[entry] = occurrence_count
            token_count += occurrence_count
        topic_counts[:] = token_count / topic_count
        for _ in range(max_iterations):
            for k in range(topic_count):
                posterior[k] = topic_counts[k] + document_topic_prior[k]
            _compute_exp_digamma(posterior, topic_weights)
            topic_sums[:] = 0
            for entry in range(0, entry_count, VECTOR_WIDTH):
                normalizers = create_zero_vector()
                for k in range(topic_count):
                    topic_weight = broadcast_scalar(topic_weights[k])
                    tile_row = load_vector(tiles, entry * topic_count + k * VECTOR_WIDTH)
                    normalizers = normalizers + topic_weight * tile_row
                ratios = load_vector(padded_counts, entry) / normalizers
                store_vector(normalized_counts, entry, ratios)
                for k in range(topic_count):
                    sums = load_vector(topic_sums, k * VECTOR_WIDTH)
                    tile_row = load_vector(tiles, entry * topic_count + k * VECTOR_WIDTH)
                    store_vector(topic_sums, k * VECTOR_WIDTH, sums + ratios * tile_row)
            change = np.float32(0)
            for k in range(topic_count):
                topic_sum = get_last_element(compute_prefix_sum(load_vector(topic_sums, k * VECTOR_WIDTH)))
                new_count = topic_weights[k] * topic_sum
                change += abs(new_count - topic_counts[k])
                topic_counts[k] = new_count
            if change <= tolerance * token_count:
                break
        for entry in range(entry_count):
            row_offset = np.int64(entry_words[start + entry]) * width
            for k in range(0, width, VECTOR_WIDTH):
                offset = row_offset + k
                scaled_weights = broadcast_scalar(normalized_counts[entry]) * load_vector(topic_weights, k)
                increments = scaled_weights * load_vector(word_weights, offset)
                store_vector(word_topic_counts, offset, load_vector(word_topic_counts, offset) + increments)
