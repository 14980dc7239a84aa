"""Word counts by period."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentzoo as lz
from latentzoo.text.bag import bag_of_words


@given(st.lists(st.tuples(st.integers(0, 3), st.sets(st.sampled_from(["tax", "yen", "oil"]))), max_size=20))
def test_bag_of_words_with_periods_counts_a_word_once_it_reaches_min_documents(rows):
    rows = [*rows, (3, {"tax"}), (3, {"tax"})]
    texts = [" ".join(2 * list(words)) for _, words in rows]
    periods = [period for period, _ in rows]
    bag = bag_of_words(texts, periods=periods, min_documents=2)
    for (period, words), row in zip(rows, bag.counts.toarray(), strict=True):
        admitted_words = {
            word for word in words if sum(word in other for k, other in rows if k <= period) >= 2
        }
        assert row.tolist() == [2 * (word in admitted_words) for word in bag.words]
    with pytest.raises(lz.DataError, match="looks ahead"):
        bag_of_words(texts, periods=periods, max_words=2)
