"""Keywords of groups and their networks."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from text_support import NEAR_WORDS

import latentzoo as lz


def test_tf_idf_keywords_on_small_example_matches_manual_result():
    bag = lz.text.bag_of_words(["tax yen", "tax yen oil", "yen", "yen oil", "oil yen", "tax"])
    table = lz.text.tf_idf_keywords(bag, pd.DataFrame({"group": ["a", "a", "a", "b", "b", None]}))
    assert table.to_numpy().tolist() == [["a", "tax", 2, pytest.approx(2 / 3 * np.log(2))]]


@given(st.lists(st.sets(st.sampled_from(NEAR_WORDS), min_size=1), min_size=1, max_size=15))
def test_cooccurrence_network_with_any_documents_matches_set_operations(documents):
    bag = lz.text.bag_of_words([" ".join(words) for words in documents])
    graph = lz.text.cooccurrence_network(bag, list(bag.words), range(len(documents)))
    word_documents = {word: {k for k, words in enumerate(documents) if word in words} for word in bag.words}
    assert dict(graph.nodes(data="mean")) == pytest.approx(
        {word: np.mean(list(indices)) for word, indices in word_documents.items()}
    )
    for (a, first), (b, second) in combinations(word_documents.items(), 2):
        edge = graph.get_edge_data(a, b, {"jaccard": 0})
        assert edge["jaccard"] == pytest.approx(len(first & second) / len(first | second))
