"""Counts and vocabularies in the forms of scikit-learn and gensim.

scikit-learn's `vocabulary_` and gensim's `Dictionary.token2id` map words to ids, in no particular order. A
gensim corpus yields, for each document, a list of (id, count) pairs. Neither library is imported.
"""

from collections.abc import Iterable, Mapping, Set
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from latentzoo._base.errors import DataError


def is_counts_pair(documents: object) -> bool:
    """Tell (counts, vocabulary) from two texts or two lists of tokens."""
    if not isinstance(documents, tuple | list) or len(documents) != 2:
        return False
    counts, vocabulary = documents
    if isinstance(vocabulary, Mapping) or hasattr(vocabulary, "get_feature_names_out"):
        return not isinstance(counts, str | Mapping)
    if isinstance(counts, list | tuple):
        return bool(counts) and isinstance(counts[0], list | tuple)
    return getattr(counts, "ndim", 1) == 2 or not (
        counts is None or np.isscalar(counts) or hasattr(counts, "ndim")
    )


def convert_counts(counts: Any, vocabulary: Any) -> tuple[sparse.csr_array, pd.Index]:
    """Convert counts and their vocabulary to a sparse matrix and its columns' words.

    Args:
        counts: A matrix of shape (documents, words), sparse or dense, or a gensim corpus.
        vocabulary: The words in column order, a mapping of words to ids or of ids to words, a gensim
            Dictionary, or a fitted scikit-learn vectorizer.

    Returns:
        The counts, of shape (documents, words), and the words.

    Raises:
        DataError: Either has another form, or an id has no word or several.
    """
    words_by_id = _get_words_by_id(vocabulary)
    words = pd.Index(words_by_id.to_numpy(), dtype=object)
    if (
        isinstance(counts, Iterable)
        and not hasattr(counts, "shape")
        and not isinstance(counts, Mapping | str)
    ):
        counts = list(counts)
        if _is_gensim_corpus(counts):
            return _convert_gensim_corpus(counts, words_by_id.index), words
    if not words_by_id.index.equals(pd.RangeIndex(len(words))):
        raise DataError(f"the ids of {len(words):,} words must number the matrix's columns from 0")
    try:
        return sparse.csr_array(counts), words
    except TypeError, ValueError:
        raise DataError(
            f"counts must be a matrix of numbers or a gensim corpus, got {type(counts).__name__}"
        ) from None


def _get_words_by_id(vocabulary: Any) -> pd.Series:
    """Return the words, indexed by their ids in increasing order."""
    if hasattr(vocabulary, "get_feature_names_out"):
        vocabulary = vocabulary.get_feature_names_out()
    vocabulary = getattr(vocabulary, "token2id", vocabulary)
    if isinstance(vocabulary, pd.Series) and vocabulary.index.inferred_type == "string":
        vocabulary = vocabulary.to_dict() if vocabulary.dtype.kind in "iu" else vocabulary
    if isinstance(vocabulary, str | bytes | Set) or not isinstance(vocabulary, Iterable):
        raise DataError(f"words must be in the order of the counts' columns, got {type(vocabulary).__name__}")
    if not isinstance(vocabulary, Mapping):
        return pd.Series(list(vocabulary), dtype=object)
    ids = list(vocabulary.keys())
    words = list(vocabulary.values())
    if not all(isinstance(key, Integral) for key in ids):
        ids, words = words, ids
    if not all(isinstance(key, Integral) for key in ids) or len(set(ids)) < len(ids):
        raise DataError("a mapping of words needs a distinct integer id for each word")
    return pd.Series(words, pd.Index(ids, dtype=np.int64), dtype=object).sort_index()


def _is_gensim_corpus(rows: list[Any]) -> bool:
    if not all(isinstance(row, list | tuple) for row in rows):
        return False
    return isinstance(next(chain.from_iterable(rows), ()), tuple | list)


def _convert_gensim_corpus(documents: list[Any], ids: pd.Index) -> sparse.csr_array:
    try:
        pairs = np.array(list(chain.from_iterable(documents)) or np.empty((0, 2)), float)
        word_ids, counts = pairs.T
    except TypeError, ValueError:
        raise DataError("each document of a gensim corpus must be a list of (id, count) pairs") from None
    columns = ids.get_indexer(word_ids)
    if (columns < 0).any():
        raise DataError(
            f"the corpus has the id {word_ids[columns.argmin()]:.0f}, which is not in the dictionary"
        )
    rows = np.repeat(np.arange(len(documents)), [len(document) for document in documents])
    return sparse.csr_array((counts, (rows, columns)), shape=(len(documents), len(ids)))
