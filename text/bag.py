"""Documents as counts of words."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike
from scipy import sparse

from latentzoo._base.dates import convert_to_dates
from latentzoo._base.errors import DataError, require_count
from latentzoo._base.markets import Alignment
from latentzoo._base.parallel import parallel_map

from .inputs import convert_to_texts, convert_to_token_lists, get_document_column, has_token_lists
from .language import SAMPLE_TEXTS
from .matrices import convert_counts
from .periods import encode_periods
from .tokens import match_words, select_tokenizer

_BATCH_SIZE = 8192  # documents that a thread tokenizes at a time; bounds the memory of the token arrays


@dataclass(frozen=True, eq=False)
class Bag:
    """A sparse matrix of word counts, documents by words.

    Attributes:
        counts: Shape (documents, words). Accepts a sparse or dense matrix, or a gensim corpus.
        words: The words in column order. Also accepts a mapping of words and ids, a gensim `Dictionary`
            or a fitted scikit-learn vectorizer.
        index: A label for each document, which is its date if it has one.
        aligned: The market whose rows the dates are, from `latentzoo.at_close`, or False.

    Raises:
        DataError: A count is not a non-negative integer, or the shapes do not agree.
    """

    counts: Any
    words: Any
    index: Any = None
    aligned: Alignment = False

    def __post_init__(self) -> None:
        counts, words = convert_counts(self.counts, self.words)
        index = pd.RangeIndex(counts.shape[0]) if self.index is None else _convert_labels(self.index)
        if counts.shape != (len(index), len(words)) or not words.is_unique:
            raise DataError(
                f"counts of shape {counts.shape} need a label for each row "
                "and a distinct word for each column"
            )
        if not (np.isfinite(counts.data) & (counts.data >= 0) & (counts.data == np.round(counts.data))).all():
            raise DataError("counts of words must be whole numbers, not weights such as tf-idf")
        vars(self).update(counts=counts.astype(np.int32, copy=False), words=words, index=index)

    @property
    def holds(self) -> sparse.csr_array:
        """Boolean sparse matrix of shape (documents, words): True where a document contains a word."""
        return self.counts.astype(bool)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: slice | np.ndarray) -> Bag:
        """Select documents by position."""
        return replace(self, counts=self.counts[rows], index=self.index[rows])

    def __repr__(self) -> str:
        return f"<{len(self):,} documents, {len(self.words):,} words, {self.counts.sum():,} tokens>"


def _convert_labels(labels: Any) -> pd.Index:
    index = labels if isinstance(labels, pd.Index) else pd.Index(labels)
    with suppress(DataError):  # names such as "minutes-2024-01-31.pdf" hold a date but are only labels
        if (dates := convert_to_dates(index, "the index")) is not None and not dates.hasnans:
            return dates
    return index


def _count_strings(lists: pa.Array) -> tuple[sparse.csr_array, list[str]]:
    """Return the counts of shape (lists, distinct strings), and the distinct strings."""
    encoded = lists.flatten().dictionary_encode()
    layout = (np.ones(len(encoded), np.int32), encoded.indices.to_numpy(), lists.offsets.to_numpy())
    counts = sparse.csr_array(layout, shape=(len(lists), len(encoded.dictionary)))
    return counts, encoded.dictionary.to_pylist()


def _count_batch(
    texts: pa.Array, extract_words: Callable[[str], list[str]]
) -> tuple[sparse.csr_array, list[str]]:
    fragment_counts, fragments = _count_strings(pc.utf8_split_whitespace(texts))
    fragment_words, words = _count_strings(pa.array(map(extract_words, fragments), pa.list_(pa.string())))
    return fragment_counts @ fragment_words, words


def _count_texts(texts: pd.Series, language: str | None) -> tuple[sparse.csr_array, pd.Index]:
    tokenizer = select_tokenizer(texts.iloc[:: len(texts) // SAMPLE_TEXTS + 1].tolist(), language)
    if tokenizer.segment_text:
        texts = texts.map(tokenizer.segment_text)
    strings = pa.table({"text": texts})["text"].combine_chunks()
    extract_words = cache(tokenizer.extract_words)
    batches = parallel_map(
        lambda start: _count_batch(strings[start : start + _BATCH_SIZE], extract_words),
        range(0, len(texts), _BATCH_SIZE),
        "Counting words",
    )
    words = pd.Index(sorted({word for _, batch_words in batches for word in batch_words}), dtype=object)
    blocks = [
        sparse.csr_array(
            (counts.data, words.get_indexer(batch_words).astype(np.int32)[counts.indices], counts.indptr),
            shape=(counts.shape[0], len(words)),
        )
        for counts, batch_words in batches
    ]
    return sparse.vstack(blocks, format="csr"), words


def _count_tokens(token_lists: list[list[str]]) -> tuple[sparse.csr_array, pd.Index]:
    counts, words = _count_strings(pa.array(token_lists, pa.large_list(pa.large_string())))
    order = np.argsort(np.array(words, object))
    counts = counts[:, order]
    counts.sum_duplicates()
    return counts, pd.Index(words, dtype=object)[order]


def _get_labels(documents: Any, column: pd.Series) -> pd.Index:
    if not isinstance(documents, pd.DataFrame) or "date" not in documents.columns:
        return column.index
    dates = convert_to_dates(documents["date"], "the column 'date'")
    if dates is None or dates.hasnans:
        raise DataError("the column 'date' must hold a date on every row, as read_documents gives it")
    return dates


def _mask_before_admission(
    counts: sparse.csr_array, period_indices: np.ndarray, min_documents: int
) -> sparse.csr_array:
    """Zero each word's counts before the period in which it reaches `min_documents` documents."""
    order = np.argsort(period_indices, kind="stable")
    by_word = counts[order].tocsc()
    admission_periods = period_indices[order][by_word.indices[by_word.indptr[:-1] + min_documents - 1]]
    # Sorted, so that sums over a row are rounded alike whatever other rows there are.
    counts = counts.sorted_indices()
    counts.data *= np.repeat(period_indices, np.diff(counts.indptr)) >= admission_periods[counts.indices]
    counts.eliminate_zeros()
    return counts


def bag_of_words(
    documents: pd.DataFrame | Iterable[str] | Iterable[Sequence[str]],
    *,
    language: str | None = None,
    min_documents: int = 1,
    max_words: int | None = None,
    stop_words: Sequence[str] = (),
    periods: ArrayLike | None = None,
) -> Bag:
    """Count the words of some texts, or of a table with the column `text` and optionally `date`.

    Args:
        documents: Each is a text, or a list of tokens, which are counted unchanged.
        language: As for `tokenize`; by default it is detected from the script.
        min_documents: Minimum number of documents in which a word occurs.
        max_words: Keep this many of the words that occur in the most documents.
        stop_words: Words to exclude, besides the stop words of the language.
        periods: One label for each document. A word then counts only from the period in which it reaches
            `min_documents`, so that later documents do not change an earlier row.

    Returns:
        Counts of shape (documents, words), with the words in sorted order.

    Raises:
        DataError: A document is neither a text nor a list of tokens or has no valid date, or both
            `periods` and `max_words` are set.
    """
    require_count("min_documents", min_documents)
    require_count("max_words", 1 if max_words is None else max_words)
    if periods is not None and max_words is not None:
        raise DataError("max_words ranks words over all periods, which looks ahead; use min_documents")
    column = get_document_column([documents] if isinstance(documents, str) else documents)
    if column.empty:
        raise DataError("documents need a column 'text' and at least one row")
    index = _get_labels(documents, column)
    alignment = documents.attrs.get("aligned", False) if isinstance(documents, pd.DataFrame) else False
    if has_token_lists(column):
        counts, words = _count_tokens(convert_to_token_lists(column))
    else:
        counts, words = _count_texts(convert_to_texts(column), language)
    document_counts = np.bincount(counts.indices, minlength=len(words))
    document_counts[match_words(words, stop_words)] = 0
    frequent_count = (document_counts >= min_documents).sum()
    ranking = np.argsort(-document_counts, kind="stable")[:frequent_count]
    columns = np.sort(ranking[:max_words])
    if len(columns) < len(words):
        counts = counts[:, columns]
        words = words[columns]
    if periods is not None:
        counts = _mask_before_admission(counts, encode_periods(periods, len(index))[0], min_documents)
    return Bag(counts, words, index, alignment)
