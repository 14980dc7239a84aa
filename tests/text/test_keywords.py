"""TextRank and keyword communities."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from text_support import SUBJECTS

from latentzoo.text import KeywordGraph
from latentzoo.text.keywords import compute_text_rank, count_cooccurrences


@given(st.integers(0, 10**6), st.integers(3, 30))
def test_compute_text_rank_on_any_graph_equals_scaled_pagerank(seed, word_count):
    upper = np.triu(np.random.default_rng(seed).poisson(0.5, (word_count, word_count)), 1) + np.eye(
        word_count, k=1
    )
    expected = nx.pagerank(nx.from_numpy_array(upper + upper.T), 0.85, tol=1e-13, max_iter=1000)
    assert compute_text_rank(sparse.csr_array(upper + upper.T)) == pytest.approx(
        word_count * pd.Series(expected).to_numpy()
    )


def test_count_cooccurrences_with_window_stays_within_sentences():
    weights, words = count_cooccurrences(["aa bb the cc dd", "dd dd aa"], 3)
    assert words.tolist() == ["aa", "bb", "cc", "dd"]
    assert weights.toarray().tolist() == [[0, 1, 1, 2], [1, 0, 1, 1], [1, 1, 0, 1], [2, 1, 1, 0]]


def test_keyword_graph_with_planted_aspects_recovers_them():
    rng = np.random.default_rng(0)
    text = " ".join(f"{' '.join(rng.choice(words, 5))}." for words in list(SUBJECTS.values()) * 30)
    aspects = KeywordGraph().fit([text, "Output oil gilts credit."]).aspects_
    assert sorted(map(sorted, aspects.values())) == sorted(map(sorted, SUBJECTS.values()))
