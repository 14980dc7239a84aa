"""Exact enumeration on a tiny corpus, and simulated documents with known topics."""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

import latentzoo as lz

TINY_BAG = lz.text.Bag(np.array([[2, 1, 0], [0, 1, 2], [1, 0, 0]]), ["ant", "bee", "cat"])
TOKEN_WORDS = np.array([0, 0, 1, 1, 2, 2, 0])
TOKEN_DOCUMENTS = np.array([0, 0, 0, 1, 1, 1, 2])
BATCH_COUNT = 40
FALSE_ALARM_PROBABILITY = 1e-5  # in each tail, for one call of `assert_means_match`


class SimulatedCorpus(NamedTuple):
    bag: lz.text.Bag
    topics: np.ndarray
    shares: np.ndarray


@cache
def simulate_corpus():
    """Simulate 400 dated documents of 70 tokens from 4 topics, with alpha = 0.25."""
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(120, 0.06), 4)
    shares = rng.dirichlet(np.full(4, 0.25), 400)
    counts = rng.multinomial(70, shares @ topics)
    words = ["".join(letters) for letters in product("bcdfg", "aeiou", "vwxyz")][:120]
    bag = lz.text.Bag(counts, words, pd.bdate_range("2020-01-01", periods=400))
    return SimulatedCorpus(bag, topics, shares)


def compute_polya_log_probability(counts, prior):
    """Return the Dirichlet-categorical log-probability of one sequence with each row's counts."""
    prior = np.broadcast_to(prior, counts.shape[-2:])
    cell_terms = special.gammaln(counts + prior) - special.gammaln(prior)
    row_terms = special.gammaln(prior.sum(-1)) - special.gammaln((counts + prior).sum(-1))
    return cell_terms.sum((-2, -1)) + row_terms.sum(-1)


def enumerate_assignments(topic_count):
    return np.array(list(product(range(topic_count), repeat=len(TOKEN_WORDS))))


def enumerate_counts(topic_count):
    """Return the document-topic and topic-word counts of every assignment of `TINY_BAG`."""
    one_hot = np.eye(topic_count)[enumerate_assignments(topic_count)]
    return np.eye(3)[TOKEN_DOCUMENTS].T @ one_hot, one_hot.mT @ np.eye(3)[TOKEN_WORDS]


def assert_means_match(draws, expected):
    """Apply a t-test on batch means to each element, with a Bonferroni correction."""
    element_count = np.size(expected)
    batch_means = np.reshape(draws, (BATCH_COUNT, -1, element_count)).mean(axis=1)
    t_statistics = (batch_means.mean(axis=0) - np.ravel(expected)) / stats.sem(batch_means)
    assert np.abs(t_statistics).max() < stats.t.isf(FALSE_ALARM_PROBABILITY / element_count, BATCH_COUNT - 1)
