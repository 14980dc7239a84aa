"""The screen of all word pairs, from raw text to each pair's SIML correlation."""

from functools import partial

import numpy as np
from processes import get_data_directory
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from tables import PeerComparison
from timing import time_call, time_repeated_calls

import latentzoo as lz
from latentzoo.text.siml import build_projection

MIN_SHARE = 0.1  # of days on which a pair occurs: the default of screen_pairs


def screen_with_numpy(documents, factor, vocabulary, vectorized):
    """Return the largest absolute correlation, from scikit-learn's counts and a NumPy loop.

    The loop is over pairs or, if `vectorized`, over words with all their partners at once.
    """
    vectorizer = CountVectorizer(binary=True, vocabulary=vocabulary, dtype=np.float32)
    indicators = vectorizer.fit_transform(documents["text"])
    columns = indicators.tocsc()
    day_indices = factor.index.get_indexer(documents["date"])
    volume = np.bincount(day_indices)
    weights = build_projection(len(factor))
    target = weights @ factor.to_numpy()
    max_correlation = 0.0
    for word in range(len(vocabulary) - 1):
        rows = columns.indices[columns.indptr[word] : columns.indptr[word + 1]]
        entries = (np.ones(len(rows), np.float32), (day_indices[rows], rows))
        documents_by_day = sparse.csr_matrix(entries, (len(factor), len(documents)))
        counts = (documents_by_day @ indicators).toarray()[:, word + 1 :]
        for block in [counts] if vectorized else counts.T[:, :, None]:
            terms = weights @ np.log((block + 0.5) / (volume[:, None] + 1))
            correlations = target @ terms / np.linalg.norm(terms, axis=0) / np.linalg.norm(target)
            is_frequent = (block > 0).mean(axis=0) >= MIN_SHARE
            max_correlation = np.abs(correlations[is_frequent]).max(initial=max_correlation)
    return max_correlation


def benchmark_screen():
    yields = lz.datasets.read_yields(get_data_directory() / "markets/japan/jgbcm_all.csv").loc["2008":"2011"]
    articles = lz.datasets.read_documents(
        get_data_directory() / "text/reuters_article_words_2008_2011.csv.gz"
    )
    documents = lz.at_close(articles, yields)
    factor = yields[30] - yields[10]
    vocabulary = list(lz.text.count_words(documents).words)

    def screen_with_latentzoo(draw_count):
        pairs = lz.text.screen_pairs(lz.text.count_words(documents), factor, draws=draw_count)
        return abs(pairs["correlation"][0])

    ms, correlations = time_repeated_calls(lambda _: screen_with_latentzoo(19))
    default_ms, _ = time_repeated_calls(lambda _: screen_with_latentzoo(199))
    note = f"equal to 1e-4; ours adds 38 surrogate searches; with the default 398, {default_ms:,.0f} ms"
    for vectorized, loop, target_ratio in ((False, "pairs", 20), (True, "words", 2)):
        peer_ms, peer_correlation = time_call(
            partial(screen_with_numpy, documents, factor, vocabulary, vectorized)
        )
        np.testing.assert_allclose(correlations[0], peer_correlation, atol=1e-4)
        peer = f"scikit-learn, NumPy loop over {loop}"
        yield PeerComparison("Word-pair screen", peer, ms, peer_ms, target_ratio, note)
