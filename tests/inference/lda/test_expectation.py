import numpy as np
import pytest
from scipy import sparse, special
from sklearn.decomposition import LatentDirichletAllocation

from latentzoo.inference.lda.expectation import compute_expected_counts

pytestmark = pytest.mark.parametrize(("topic_count", "word_count"), [(3, 10), (20, 70), (33, 16)])
DOCUMENT_COUNT = 12
ITERATION_COUNT = 5000


def simulate_batch(topic_count, word_count):
    """Large values of alpha give each document a unique optimum, whatever the initial value."""
    rng = np.random.default_rng(topic_count)
    rates = np.linspace(0, 6, DOCUMENT_COUNT)[:, None]
    counts = sparse.csr_array(rng.poisson(rates, (DOCUMENT_COUNT, word_count)))
    posterior = rng.gamma(0.5, 20, (topic_count, word_count)) + 0.05
    alpha = rng.uniform(1, 3, topic_count)
    return counts, posterior, alpha


def compute_word_weights(posterior):
    return np.exp(special.digamma(posterior) - special.digamma(posterior.sum(axis=1, keepdims=True)))


def test_compute_expected_counts_with_symmetric_prior_matches_scikit_learn(topic_count, word_count):
    counts, posterior, _ = simulate_batch(topic_count, word_count)
    peer = LatentDirichletAllocation(topic_count, max_doc_update_iter=ITERATION_COUNT, mean_change_tol=1e-9)
    peer.components_ = posterior
    peer.exp_dirichlet_component_ = compute_word_weights(posterior)
    peer.doc_topic_prior_ = 2.0
    alpha = np.full(topic_count, 2.0)
    actual, _ = compute_expected_counts(counts, posterior, alpha, ITERATION_COUNT, tolerance=1e-7)
    np.testing.assert_allclose(actual, peer.transform(counts, normalize=False) - 2.0, rtol=1e-3, atol=1e-3)


def test_compute_expected_counts_with_asymmetric_prior_reaches_fixed_point(topic_count, word_count):
    counts, posterior, alpha = simulate_batch(topic_count, word_count)
    word_weights = compute_word_weights(posterior)
    expected = np.zeros((DOCUMENT_COUNT, topic_count, word_count))
    for _ in range(ITERATION_COUNT):
        weights = np.exp(special.digamma(alpha + expected.sum(axis=2)))[:, :, None] * word_weights
        expected = counts.toarray()[:, None] * weights / weights.sum(axis=1, keepdims=True)
    document_topic_counts, topic_word_counts = compute_expected_counts(
        counts, posterior, alpha, ITERATION_COUNT, tolerance=1e-7
    )
    np.testing.assert_allclose(document_topic_counts, expected.sum(axis=2), rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(topic_word_counts, expected.sum(axis=0), rtol=1e-3, atol=1e-3)
