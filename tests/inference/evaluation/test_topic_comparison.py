"""Comparisons of topic models, on simulated documents with four topics."""

import numpy as np
import pytest
from topic_support import simulate_corpus

import latentzoo as lz

pytestmark = pytest.mark.thorough


def test_compare_with_two_topic_counts_ranks_true_count_first():
    bag = simulate_corpus().bag[:300]
    fits = {
        "two": lz.fit(lz.models.lda(2), bag, "mcmc", draws=10),
        "four": lz.fit(lz.models.lda(4), bag, "mcmc"),
    }
    assert lz.compare(fits).table.loc["held-out log-likelihood"].index[0] == "four"


def test_compare_methods_with_true_topic_count_finds_same_topics():
    table = lz.compare_methods(lz.models.lda(4), simulate_corpus().bag).table
    assert (table["same_topics"] == 4).all()
    assert np.ptp(table["heldout_per_token"]) < 0.02
