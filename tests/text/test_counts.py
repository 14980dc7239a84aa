"""Daily counts of words and pairs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentzoo as lz

WORDS = ["bank", "debt", "yen", "fiscal", "trade"]


@given(st.lists(st.tuples(st.integers(0, 5), st.lists(st.sampled_from(WORDS))), min_size=1, max_size=30))
def test_count_words_with_any_documents_counts_those_containing_each_term(items):
    items = [*items, (0, WORDS)]
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta([day for day, _ in items], "D")
    counts = lz.text.count_words(
        pd.DataFrame({"date": dates, "text": [", ".join(words).title() for _, words in items]})
    )
    table = counts.counts(["yen", "bank+debt"])
    for date, row in table.iterrows():
        day_documents = [set(words) for (_, words), day in zip(items, dates, strict=True) if day == date]
        assert row.tolist() == [
            sum("yen" in document for document in day_documents),
            sum({"bank", "debt"} <= document for document in day_documents),
            len(day_documents),
        ]
    np.testing.assert_allclose(
        counts.log_frequencies("yen")["yen"], np.log((table["yen"] + 0.5) / (table["volume"] + 1))
    )


def test_count_words_joined_to_market_appears_once_after_publication():
    market = pd.DataFrame({"y": 1.0}, pd.bdate_range("2024-03-07", periods=4))
    market.attrs["close"] = "15:00 Asia/Tokyo"
    times = pd.DatetimeIndex(
        ["2024-03-07 09:00", "2024-03-08 09:00", "2024-03-09 09:00"], tz="America/New_York"
    )
    documents = pd.DataFrame({"date": times, "text": ["yen", "yen debt", "yen"]})
    for source in (documents, lz.at_close(documents, market)):
        joined = lz.join(market, lz.text.count_words(source).counts("yen"))
        np.testing.assert_array_equal(joined[["yen", "volume"]].T, [[np.nan, 1, 2, np.nan], [0, 1, 2, 0]])


def test_count_words_with_no_words_or_unknown_term_raises():
    documents = pd.DataFrame({"date": pd.to_datetime(["2024-01-01"] * 2), "text": ["the 12", ""]})
    with pytest.raises(lz.DataError, match="no word to count"):
        lz.text.count_words(documents)
    with pytest.raises(lz.DataError, match="'fiscl' is not in the vocabulary; did you mean 'fiscal'"):
        lz.text.count_words(documents.assign(text="fiscal")).counts("fiscl")
