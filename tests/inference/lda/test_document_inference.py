import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from topic_support import (
    BATCH_COUNT,
    TINY_BAG,
    TOKEN_WORDS,
    assert_means_match,
    compute_polya_log_probability,
    enumerate_assignments,
)

import latentzoo as lz
from latentzoo.inference.lda.corpus import build_corpus
from latentzoo.inference.lda.document_inference import infer_documents


@given(st.integers(0, 2**32))
def test_infer_documents_with_random_topics_matches_enumeration(seed):
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(3, 0.7), 3)
    alpha = rng.uniform(0.1, 1.5, 3)
    assignments = enumerate_assignments(3)
    topic_counts = np.eye(3)[assignments].sum(axis=1)
    log_priors = compute_polya_log_probability(topic_counts[:, None], alpha)
    log_joints = log_priors + np.log(topics[assignments, TOKEN_WORDS]).sum(axis=1)
    expected_shares = (special.softmax(log_joints) @ topic_counts + alpha) / (7 + alpha.sum())

    corpus = build_corpus(None, lz.text.Bag(np.bincount(TOKEN_WORDS)[None], TINY_BAG.words))
    posteriors = [infer_documents(corpus, topics, alpha, 64, seed + run) for run in range(BATCH_COUNT)]
    ratios = np.exp([posterior.logliks - special.logsumexp(log_joints) for posterior in posteriors])
    assert_means_match(ratios, 1.0)
    assert_means_match(ratios * [posterior.shares[0] for posterior in posteriors], expected_shares)
