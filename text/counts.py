"""Daily counts of the documents that contain each word, or each pair of words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from latentzoo._base import limits
from latentzoo._base.dates import convert_to_dates
from latentzoo._base.errors import DataError
from latentzoo._base.market_inference import convert_to_local_days
from latentzoo._base.markets import Alignment
from latentzoo._base.numba_cache import compile_numba_kernel
from latentzoo._base.periods import Stamp, describe_rows, infer_period

from .bag import bag_of_words
from .tokens import get_word_indices, match_words, normalize_word

PAIR_SEPARATOR = "+"  # "fiscal+foreign" names the documents that contain both words
VOLUME_COLUMN = "volume"
_BLOCK_SIZE = 64  # documents; one for each bit of a uint64


def compute_log_frequency(counts: np.ndarray, volume: np.ndarray) -> np.ndarray:
    """Return the log of `counts / volume`, with half a document added so that a zero count is finite."""
    return np.log((counts + 0.5) / (volume + 1))


@dataclass(frozen=True)
class WordCounts:
    """Which words each document contains, as bitsets grouped by day.

    Attributes:
        words: The vocabulary.
        days: The dates that have documents, in increasing order.
        bits: Shape (blocks, words). A block is up to 64 documents of one day, with one bit for each.
        starts: Shape (days + 1,): the first block of each day, then the number of blocks.
        volume: Shape (days,): the number of documents.
        aligned: The market whose rows the days are, from `latentzoo.at_close`; otherwise False.
    """

    words: pd.Index
    days: pd.DatetimeIndex
    bits: np.ndarray
    starts: np.ndarray
    volume: np.ndarray
    aligned: Alignment

    def _describe_days(self) -> dict[str, Any]:
        return {"aligned": self.aligned, **describe_rows(infer_period(self.days), Stamp.PUBLICATION)}

    def _count_documents(self, term: str) -> np.ndarray:
        words = normalize_word(term).split(PAIR_SEPARATOR)
        has_term = np.bitwise_and.reduce(self.bits[:, get_word_indices(self.words, words)], axis=1)
        return np.add.reduceat(np.bitwise_count(has_term), self.starts[:-1], dtype=int)

    def counts(self, terms: str | Sequence[str]) -> pd.DataFrame:
        """Count the documents that contain each term, by day.

        Args:
            terms: Words, or pairs written as `"word+word"`.

        Returns:
            A row for each day, with a column for each term and the total number of documents in `volume`.

        Raises:
            DataError: A word is not in the vocabulary, or a term is `"volume"`.
        """
        terms = [terms] if isinstance(terms, str) else terms
        if VOLUME_COLUMN in terms:
            raise DataError(
                f"{VOLUME_COLUMN!r} names the number of documents; to count that word, write it as 'Volume'"
            )
        table = pd.DataFrame(
            {**{term: self._count_documents(term) for term in terms}, VOLUME_COLUMN: self.volume}, self.days
        )
        table.attrs = {**self._describe_days(), "how": "sum", "zero_when_absent": [VOLUME_COLUMN]}
        return table

    def log_frequencies(self, terms: str | Sequence[str]) -> pd.DataFrame:
        """Compute the log of each term's share of the day's documents, log((count + 0.5) / (volume + 1)).

        Args:
            terms: Words, or pairs written as `"word+word"`.

        Returns:
            A row for each day, with a column for each term.

        Raises:
            DataError: A word is not in the vocabulary.
        """
        terms = [terms] if isinstance(terms, str) else terms
        table = pd.DataFrame(
            {term: compute_log_frequency(self._count_documents(term), self.volume) for term in terms},
            self.days,
        )
        table.attrs = self._describe_days()
        return table


@compile_numba_kernel
def _set_bits(
    bits: np.ndarray, bit_indices: np.ndarray, starts: np.ndarray, words: np.ndarray, columns: np.ndarray
) -> None:
    for document, bit_index in enumerate(bit_indices):
        for word in words[starts[document] : starts[document + 1]]:
            if columns[word] >= 0:
                bits[bit_index // _BLOCK_SIZE, columns[word]] |= np.uint64(1) << np.uint64(
                    bit_index % _BLOCK_SIZE
                )


def count_words(
    documents: pd.DataFrame,
    *,
    language: str | None = None,
    max_words: int = 1000,
    vocabulary: Sequence[str] | None = None,
) -> WordCounts:
    """Tokenize dated documents, and record which words each contains.

    Args:
        documents: A table with the columns `date` and `text`.
        language: As for `tokenize`; by default it is detected from the script.
        max_words: Keep this many of the words that occur in the most documents.
        vocabulary: Keep these words instead.

    Returns:
        The words of each document, grouped by day.

    Raises:
        DataError: A column or a date is missing, there is no word to count, or a size limit is exceeded.
    """
    if not isinstance(documents, pd.DataFrame):
        raise DataError(
            f"documents must be a DataFrame with 'date' and 'text', got {type(documents).__name__}"
        )
    has_columns = {"date", "text"} <= set(documents.columns)
    dates = convert_to_dates(documents["date"], "the column 'date'") if has_columns else None
    if dates is None or dates.empty or dates.hasnans:
        raise DataError("documents need columns 'date' and 'text', at least one row, and a date on each")
    aligned = documents.attrs.get("aligned", False)
    if not aligned:
        dates = convert_to_local_days(dates, False).normalize()
    day_indices, days = pd.factorize(dates, sort=True)
    bag = bag_of_words(
        documents["text"], language=language, max_words=max_words if vocabulary is None else None
    )
    words = bag.words
    if vocabulary is not None:
        words = words[match_words(words, vocabulary)]
    if words.empty:
        raise DataError("the documents contain no word to count")
    volume = np.bincount(day_indices)
    starts = np.append(0, np.cumsum(-(-volume // _BLOCK_SIZE)))
    limits.require_within(
        int(starts[-1]) * len(words), limits.MAX_STORED_VALUES, "blocks of documents times words"
    )
    bit_indices = (
        _BLOCK_SIZE * starts[day_indices] + pd.Series(day_indices).groupby(day_indices).cumcount().to_numpy()
    )
    bits = np.zeros((starts[-1], len(words)), np.uint64)
    _set_bits(bits, bit_indices, bag.counts.indptr, bag.counts.indices, words.get_indexer(bag.words))
    return WordCounts(words, days.rename("date"), bits, starts, volume, aligned)
