"""The Gibbs transitions against exact enumeration."""

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats
from topic_support import (
    TINY_BAG,
    assert_means_match,
    compute_polya_log_probability,
    enumerate_assignments,
    enumerate_counts,
)

import latentzoo as lz
from latentzoo.inference.lda.conjugacy import prove_conjugacy
from latentzoo.inference.lda.corpus import build_corpus
from latentzoo.inference.lda.state import GibbsState, TokenLayout


def iterate_chain(model, sweep_count, updates_parameters=False):
    corpus = build_corpus(model, TINY_BAG)
    priors = prove_conjugacy(model, corpus.vocabulary)
    rng = np.random.default_rng(0)
    alpha = np.ones(priors.document_topic.parameter_shape)
    state = GibbsState(TokenLayout(corpus, priors), np.zeros(7), len(corpus), alpha, np.ones(()))
    for _ in range(sweep_count):
        state.run_sweeps(rng)
        if updates_parameters:
            state.update_parameters(rng)
        yield state


def compute_indicators(assignments):
    """Return whether each token has topic 0, has topic 1, and shares its topic with each other token."""
    is_same_topic = (assignments[..., :, None] == assignments[..., None, :])[..., *np.triu_indices(7, 1)]
    return np.concatenate([assignments == 0, assignments == 1, is_same_topic], axis=-1)


def test_run_sweeps_with_asymmetric_seeded_priors_matches_enumeration():
    alpha = np.array([0.3, 1.1, 0.6])
    topic_word_prior = np.full((3, 3), 0.4)
    topic_word_prior[0, 2] += 0.5 * 2  # the seed weight times the count of "cat"
    model = lz.models.lda(3, alpha=alpha, beta=0.4, seeds={"pets": ["cat"]}, seed_weight=0.5)
    document_topic_counts, topic_word_counts = enumerate_counts(3)
    log_priors = compute_polya_log_probability(document_topic_counts, alpha)
    logliks = compute_polya_log_probability(topic_word_counts, topic_word_prior)
    expected = special.softmax(log_priors + logliks) @ compute_indicators(enumerate_assignments(3))
    draws = [compute_indicators(state.assignments) for state in iterate_chain(model, 16_000)]
    assert_means_match(draws, expected)


@pytest.mark.thorough
def test_update_parameters_with_custom_hyperpriors_matches_quadrature():
    model = lz.models.lda(2, symmetric=True).with_priors(
        alpha=dist.LogNormal(-0.5, 0.7), beta=dist.Gamma(2, 3)
    )
    document_topic_counts, topic_word_counts = enumerate_counts(2)
    grid = np.exp(np.linspace(-8, 4, 90))
    # The grid is uniform in the logarithm, so both densities include the Jacobian.
    alpha_terms = np.array([compute_polya_log_probability(document_topic_counts, alpha) for alpha in grid])
    alpha_terms += stats.norm(-0.5, 0.7).logpdf(np.log(grid))[:, None]
    beta_terms = np.array([compute_polya_log_probability(topic_word_counts, beta) for beta in grid])
    beta_terms += stats.gamma(3, scale=1 / 3).logpdf(grid)[:, None]
    joint = np.exp(alpha_terms) @ np.exp(beta_terms).T
    expected = np.log(grid) @ np.array([joint.sum(axis=1), joint.sum(axis=0)]).T / joint.sum()
    chain = iterate_chain(model, 3000, updates_parameters=True)
    assert_means_match([np.log([state.alpha, state.beta]) for state in chain], expected)
