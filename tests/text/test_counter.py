"""A topic model's documents as tokens, or as the counts of scikit-learn and gensim."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

import latentzoo as lz
from latentzoo.text.counter import DocumentCounter

WORDS = ["the", "S&P 500", "Fed", "fed", "10y", "a", "央行", "rate_hike"]


class GensimDictionary(Mapping):
    """The interface of `gensim.corpora.Dictionary`: ids to words, with `token2id` for the reverse."""

    def __init__(self, words):
        self.token2id = {word: word_id for word_id, word in reversed(list(enumerate(words)))}
        self.id2token = {}  # gensim fills it only on demand

    def __getitem__(self, word_id):
        return {value: word for word, value in self.token2id.items()}[word_id]

    def __iter__(self):
        return iter(self.token2id.values())

    def __len__(self):
        return len(self.token2id)

    def doc2bow(self, tokens):
        return sorted(Counter(self.token2id[token] for token in tokens).items())


class StreamedCorpus:
    """As `gensim.corpora.MmCorpus`, which yields its counts as floats."""

    def __init__(self, documents):
        self.documents = documents

    def __iter__(self):
        return ([(word_id, float(count)) for word_id, count in pairs] for pairs in self.documents)


def list_forms(token_lists):
    vectorizer = CountVectorizer(analyzer=list)
    matrix = vectorizer.fit_transform(token_lists)
    dictionary = GensimDictionary(WORDS)
    corpus = list(map(dictionary.doc2bow, token_lists))
    return [
        token_lists,
        tuple(map(tuple, token_lists)),
        pd.DataFrame({"text": [np.array(tokens, object) for tokens in token_lists]}),
        pd.Series(token_lists, dtype=pd.ArrowDtype(pa.list_(pa.string()))),
        (matrix, vectorizer),
        (matrix, vectorizer.vocabulary_),
        (matrix.toarray(), vectorizer.get_feature_names_out()),
        (matrix.toarray().tolist(), pd.Series(vectorizer.vocabulary_)),
        lz.text.Bag(matrix, vectorizer.vocabulary_),
        (corpus, dictionary),
        (corpus, WORDS),
        (StreamedCorpus(corpus), dict(dictionary)),
        lz.text.Bag(iter(corpus), dictionary),
    ]


@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=6), min_size=1, max_size=4).filter(any))
def test_document_counter_with_any_form_counts_the_tokens_as_given(token_lists):
    for documents in list_forms(token_lists):
        bag = DocumentCounter()(documents)
        actual = [+Counter(dict(zip(bag.words, row, strict=True))) for row in bag.counts.toarray()]
        assert actual == list(map(Counter, token_lists))


@pytest.mark.parametrize(
    ("counts", "words", "message"),
    [
        ([[(0, 1), (7, 1)]], {"a": 0}, "id 7"),
        ([[(0, 0.3)]], {"a": 0}, "whole numbers"),
        ([[(0, 1, 2)]], {"a": 0}, "pairs"),
        ([[(0, 1)]], {"a": 0, "b": 0}, "distinct integer id"),
        (np.ones((1, 2)), {"a": 1, "b": 2}, "from 0"),
        (np.ones((1, 2)), {"a", "b"}, "order"),
        (np.ones((3, 2)), ["a", "b", "c"], "word for each column"),
        (["rates rose"], ["a"], "matrix of numbers"),
    ],
)
def test_bag_with_inconsistent_counts_and_words_raises(counts, words, message):
    with pytest.raises(lz.DataError, match=message):
        lz.text.Bag(counts, words)


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::latentzoo.ConvergenceWarning")
def test_lda_fit_with_any_form_scores_updates_and_loads_alike(tmp_path):
    rng = np.random.default_rng(0)
    token_lists = [rng.choice(WORDS[start : start + 4], 12).tolist() for start in (0, 4) * 10]
    forms = list_forms(token_lists)
    fit = lz.fit(lz.models.lda(2, seeds={"policy": ["Fed"]}), forms[-4], "mle")
    fit.save(tmp_path / "fit.nc")
    loaded = lz.load(tmp_path / "fit.nc")
    assert set(loaded.top_words(4).loc["policy"]) == set(WORDS[:4])
    for documents in forms:
        pd.testing.assert_frame_equal(loaded.heldout(documents), fit.heldout(token_lists))
    assert len(loaded.update(forms[4]).corpus) == 40


@pytest.mark.filterwarnings("ignore::latentzoo.ConvergenceWarning")
@pytest.mark.thorough
def test_lda_fit_to_japanese_reads_later_texts_in_kanji_alone():
    fit = lz.fit(lz.models.lda(2), ["金融の政策が変わる", "市場の金利が上がる"] * 5, "mle")
    assert fit.heldout(["金融政策"])["tokens"].tolist() == [2]
