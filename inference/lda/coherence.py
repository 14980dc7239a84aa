"""Topic coherence: the mean normalized pointwise mutual information (NPMI) of pairs of top words.

The NPMI of two words is log(p(a, b) / (p(a) p(b))) / -log p(a, b), where each probability is a share of
the documents (Bouma 2009; Lau, Newman and Baldwin 2014).
"""

import numpy as np
from scipy import sparse


def compute_coherence(counts: sparse.csr_array, top_words: np.ndarray) -> np.ndarray:
    """Compute the coherence of each topic.

    Args:
        counts: Word counts, of shape (documents, words).
        top_words: Indices of each topic's top words, of shape (topics, ranks).

    Returns:
        Values in [-1, 1] of shape (topics,); NaN if there is only one rank.
    """
    topic_count, rank_count = top_words.shape
    if rank_count < 2:
        return np.full(topic_count, np.nan)
    distinct_words, columns_by_topic = np.unique(top_words, return_inverse=True)
    occurrences = (counts[:, distinct_words] > 0).astype(float).tocsc()
    first, second = np.triu_indices(rank_count, 1)
    coherence = np.empty(topic_count)
    for topic, columns in enumerate(columns_by_topic):
        probabilities = (occurrences[:, columns].T @ occurrences[:, columns]).toarray() / counts.shape[0]
        joint = probabilities[first, second]
        independent = probabilities[first, first] * probabilities[second, second]
        with np.errstate(all="ignore"):
            npmi = np.log(independent) / np.log(joint) - 1
        coherence[topic] = np.select([joint == 1, joint == 0], [1.0, -1.0], npmi).mean()
    return coherence
