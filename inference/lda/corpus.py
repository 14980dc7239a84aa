"""The document-word count matrix, in the forms that the estimators read."""

import hashlib
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from latentzoo._base import limits
from latentzoo._base.errors import DataError
from latentzoo._base.markets import Alignment
from latentzoo.inference.model.model import Model
from latentzoo.inference.timeseries.appending import match_time_zone


class Tokens(NamedTuple):
    """Every occurrence of a word, sorted by document and then by word index.

    Attributes:
        words: Word index of each token, of shape (tokens,).
        offsets: Index of each document's first token, then the token count, of shape (documents + 1,).
    """

    words: np.ndarray
    offsets: np.ndarray


class Corpus:
    """Word counts by document.

    Args:
        counts: A sparse matrix of shape (documents, words), which is copied.
        words: The column labels.
        index: The documents' labels or dates.
        aligned: Whether, and how, the dates are aligned to a market's trading days.

    Raises:
        DataError: If the token count exceeds the size limit.
    """

    def __init__(self, counts: Any, words: pd.Index, index: pd.Index, aligned: Alignment = False) -> None:
        limits.require_within(int(counts.sum(dtype=np.int64)), limits.MAX_TOKENS, "words in the documents")
        self.counts = scipy.sparse.csr_array(counts, copy=True)
        self.words = words
        self.index = index
        self.aligned = aligned
        self.counts.sum_duplicates()
        self.counts.eliminate_zeros()

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice | np.ndarray) -> Corpus:
        return Corpus(self.counts[rows], self.words, self.index[rows], self.aligned)

    def __str__(self) -> str:
        return f"{len(self):,} documents, {len(self.words):,} words, {self.counts.sum():,} tokens"

    @cached_property
    def vocabulary(self) -> pd.Series:
        """The number of occurrences of each word."""
        return pd.Series(self.counts.sum(axis=0), self.words)

    @cached_property
    def tokens(self) -> Tokens:
        words = np.repeat(self.counts.indices.astype(np.uint32), self.counts.data)
        entry_offsets = np.append(0, self.counts.data.cumsum(dtype=np.int64))
        return Tokens(words, entry_offsets[self.counts.indptr])

    @property
    def token_count(self) -> int:
        return len(self.tokens.words)

    @property
    def fingerprint(self) -> str:
        """A SHA-256 digest of the counts and the words."""
        return hashlib.sha256(b"".join([*self.tokens, repr(self.words.tolist()).encode()])).hexdigest()

    def map_to_vocabulary(self, words: pd.Index) -> Corpus:
        """Return the same documents with the columns `words`, dropping every other word."""
        if words.equals(self.words):
            return self
        target_columns = words.get_indexer(self.words)
        source_columns = np.flatnonzero(target_columns >= 0)
        projection = scipy.sparse.csr_array(
            (np.ones(len(source_columns), np.int32), (source_columns, target_columns[source_columns])),
            shape=(len(self.words), len(words)),
        )
        return Corpus(self.counts @ projection, words, self.index, self.aligned)

    def select_for_fitting(self) -> Corpus:
        """Return the documents in time order, with only the words that occur.

        Raises:
            DataError: If every document is empty.
        """
        if not self.counts.nnz:
            raise DataError("the documents contain no word after stop words and numbers are removed")
        corpus = self
        if isinstance(self.index, pd.DatetimeIndex) and not self.index.is_monotonic_increasing:
            corpus = self[np.argsort(self.index.asi8, kind="stable")]
        return corpus.map_to_vocabulary(self.words[self.vocabulary > 0])

    def append_documents(self, new_documents: Corpus) -> Corpus:
        """Return a corpus that ends with `new_documents`, and whose vocabulary ends with their new words.

        Raises:
            DataError: If the new documents are earlier, or are dated or aligned differently.
        """
        index = self._append_index(new_documents.index)
        if (
            isinstance(self.aligned, dict)
            and isinstance(new_documents.aligned, dict)
            and self.aligned["close"] != new_documents.aligned["close"]
        ):
            raise DataError(
                f"the new documents are aligned to {new_documents.aligned}, but the old to {self.aligned}"
            )
        words = self.words.append(new_documents.words.difference(self.words))
        counts = scipy.sparse.vstack(
            [corpus.map_to_vocabulary(words).counts for corpus in (self, new_documents)], format="csr"
        )
        return Corpus(counts, words, index, self.aligned and new_documents.aligned)

    def _append_index(self, new_index: pd.Index) -> pd.Index:
        is_dated = isinstance(self.index, pd.DatetimeIndex)
        # String labels may be dates that a saved fit did not parse.
        if is_dated != isinstance(new_index, pd.DatetimeIndex) and self.index.inferred_type != "string":
            raise DataError(
                "the old and new documents must both be dated, or neither; "
                f"their labels have the types {self.index.dtype} and {new_index.dtype}"
            )
        if not is_dated:
            return pd.RangeIndex(len(self.index) + len(new_index))
        new_dates = match_time_zone(new_index, self.index)
        if new_dates.min() < self.index.max():
            raise DataError(
                f"the new documents must not come before {self.index.max()}, got {new_dates.min()}"
            )
        return self.index.append(new_dates)


def build_corpus(model: Model | None, documents: Any, words: pd.Index | None = None) -> Corpus:
    """Build a corpus from a bag of words, or from any input that the model's `prepare` counts.

    Args:
        model: The topic model, or None if a fit was loaded without it.
        documents: A bag, a corpus, or what `model.prepare` takes.
        words: The vocabulary of the fit that will read the documents, so that they are tokenized alike.

    Returns:
        The documents' counts, in their own vocabulary.

    Raises:
        DataError: If the documents are not counted, and the model cannot count them.
    """
    if not scipy.sparse.issparse(getattr(documents, "counts", None)):
        if model is None or model.prepare is None:
            raise DataError("count the documents' words first, with lz.text.bag_of_words(documents)")
        prepare = model.prepare
        if words is not None and hasattr(prepare, "match_vocabulary"):
            prepare = prepare.match_vocabulary(words)
        documents = prepare(documents)
    return Corpus(documents.counts, documents.words, documents.index, documents.aligned)
