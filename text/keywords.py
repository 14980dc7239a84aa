"""Finds aspects in background text.

Keywords are ranked by TextRank (Mihalcea and Tarau 2004), and grouped into communities by greedy
modularity maximization (Clauset, Newman and Moore 2004).
"""

from collections.abc import Iterable
from typing import Self

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from latentzoo._base.errors import DataError, require_count

from .sentences import Sentences, Texts, encode_tokens

_RELATIVE_TOLERANCE = 1e-9  # change of a score in one iteration; far below what reorders keywords


def compute_text_rank(weights: sparse.csr_array, damping: float = 0.85) -> np.ndarray:
    """Solve S = (1 - d) + d Σ_j w_ji S_j / Σ_k w_jk for a symmetric matrix of weights."""
    if not 0 <= damping < 1:
        raise DataError(f"damping must be at least 0 and below 1, not {damping!r}")
    totals = weights.sum(axis=1)
    scaled_damping = np.divide(damping, totals, out=np.zeros(len(totals)), where=totals > 0)
    scores = np.ones(len(totals))
    previous_scores = np.zeros(len(totals))
    while not np.allclose(scores, previous_scores, rtol=_RELATIVE_TOLERANCE, atol=0):
        previous_scores = scores
        scores = 1 - damping + weights @ (scaled_damping * scores)
    return scores


def count_cooccurrences(sentences: Iterable[str], window: int) -> tuple[sparse.csr_array, pd.Index]:
    """Count how often two different words lie within `window` consecutive words of a sentence."""
    word_ids, starts, words = encode_tokens(list(sentences))
    sentence_indices = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    weights = sparse.csr_array((len(words), len(words)))
    for gap in range(1, window):
        left = word_ids[:-gap]
        right = word_ids[gap:]
        is_linked = (sentence_indices[:-gap] == sentence_indices[gap:]) & (left != right)
        weights += sparse.csr_array(
            (np.ones(is_linked.sum()), (left[is_linked], right[is_linked])), weights.shape
        )
    return weights + weights.T, words


class KeywordGraph(BaseEstimator):
    """The most central words of some documents, grouped into aspects.

    Args:
        keywords: Number of words in the graph.
        window: Two words co-occur if they lie within this many consecutive words of a sentence.
        damping: TextRank's damping factor, in [0, 1).

    Attributes:
        scores_: The TextRank score of every word, in decreasing order.
        graph_: The keywords, with co-occurrence counts as edge weights.
        aspects_: Each community's words by decreasing score, keyed by the first of them.
    """

    def __init__(self, keywords: int = 30, window: int = 3, damping: float = 0.85) -> None:
        self.keywords = keywords
        self.window = window
        self.damping = damping

    def fit(self, documents: Texts, y: object = None) -> Self:
        """Rank the words of the documents, and find communities among the keywords.

        Args:
            documents: Texts, a table with the column `text`, or `Sentences`.
            y: Ignored.

        Returns:
            The fitted estimator.

        Raises:
            DataError: An option is out of range, or no sentence has two different words.
        """
        require_count("keywords", self.keywords, 2, 1000)
        require_count("window", self.window, 2, 100)
        weights, words = count_cooccurrences(Sentences.split_documents(documents).text, self.window)
        if not weights.nnz:
            raise DataError("no sentence of the text has two different words to link")
        scores = pd.Series(compute_text_rank(weights, self.damping), words)
        self.scores_ = scores.sort_values(ascending=False, kind="stable")
        keywords = self.scores_.index[: self.keywords]
        indices = words.get_indexer(keywords)
        # Numbered nodes make ties between merges fall the same way in every process.
        graph = nx.from_scipy_sparse_array(weights[indices][:, indices])
        communities = sorted(map(sorted, nx.community.greedy_modularity_communities(graph, weight="weight")))
        self.graph_ = nx.relabel_nodes(graph, dict(enumerate(keywords)))
        self.aspects_ = {
            keywords[community[0]]: keywords[community].tolist()
            for community in communities
            if len(community) > 1
        }
        return self
