"""No text function reads an object by its printed form."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import latentzoo as lz

MATRIX = sparse.csr_matrix(np.arange(6).reshape(3, 2))
NON_TEXTS = {
    "sparse matrix": MATRIX,
    "sparse array": sparse.csr_array(MATRIX),
    "sparse rows": list(MATRIX),
    "dense matrix": MATRIX.toarray(),
    "nested numbers": MATRIX.toarray().tolist(),
    "column vector of texts": np.array([["rates rose"], ["prices fell"]]),
    "dict": {"first": "rates rose"},
    "records": [{"text": "rates rose"}, {"text": "prices fell"}],
    "set": {"rates rose"},
    "bytes": b"rates rose",
    "list of bytes": [b"rates rose"],
    "one number among texts": ["rates rose", 2.5],
    "path": Path("minutes.txt"),
    "paths": [Path("minutes.txt")],
    "gensim corpus alone": [[(0, 1)], [(1, 2)]],
    "tokens and texts": [["rates"], "prices fell", "gold"],
    "table of objects": pd.DataFrame({"date": pd.Timestamp("2024-01-02"), "text": [{"rates": 1}]}),
    "None": None,
}
FUNCTIONS = {
    "tokenize": lz.text.tokenize,
    "clean": lz.text.clean,
    "split_sentences": lz.text.split_sentences,
    "bag_of_words": lz.text.bag_of_words,
    "count_words": lz.text.count_words,
    "Sentences": lz.text.Sentences.from_sentences,
    "ToneCounter": lz.text.ToneCounter().fit().transform,
    "KeywordGraph": lz.text.KeywordGraph().fit,
    "AspectClassifier": lz.text.AspectClassifier().fit,
    "Survey": lz.text.Survey,
    "lda": lz.models.lda(2).prepare,
}


@pytest.mark.parametrize("function", FUNCTIONS)
def test_text_function_with_non_text_raises(function):
    for documents in NON_TEXTS.values():
        with pytest.raises(lz.DataError, match=r"got \w+|no column|need"):
            FUNCTIONS[function](documents)


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        iter,
        pa.array,
        pd.Index,
        lambda texts: np.array(texts, object),
        lambda texts: dict(enumerate(texts)).values(),
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pd.Series(texts, dtype=pd.ArrowDtype(pa.string())),
    ],
)
def test_bag_of_words_with_texts_in_any_sequence_counts_them(container):
    bag = lz.text.bag_of_words(container(["rates rose", None, "rates"]))
    assert bag.words.tolist() == ["rates", "rose"]
    assert bag.counts.toarray().tolist() == [[1, 1], [0, 0], [1, 0]]


def test_bag_of_words_with_dates_as_text_dates_the_documents():
    documents = pd.DataFrame({"date": ["2024-01-03", "2024-01-02"], "text": "rates"})
    for form in (documents, documents.set_index("date")):
        assert lz.text.bag_of_words(form).index.tolist() == pd.to_datetime(documents["date"]).tolist()
    assert (
        lz.text.bag_of_words(pd.Series(["rates"], ["fomc-2024-01-31.txt"])).index[0] == "fomc-2024-01-31.txt"
    )
