"""English documents as sentences, each with its counts of words."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse

from latentzoo._base import limits
from latentzoo._base.errors import DataError

from .cleaning import clean
from .inputs import convert_to_texts, get_document_column
from .tokens import match_words, select_tokenizer

type Texts = Iterable[str] | pd.DataFrame | Sentences

_ABBREVIATIONS = ("[A-Za-z]", "Mr", "Ms", "Dr", "St", "Jr", "vs", "Mrs", "Mses", "Messrs")
_NOT_ABBREVIATED = "".join(rf"(?<!\b{word}\.)" for word in _ABBREVIATIONS)
# A footnote's number may follow the full stop.
_SENTENCE_END = re.compile(rf"([.!?]{_NOT_ABBREVIATED}[\"'’”)\]]*)(?:(?<=[a-z]\.)\d\d?)? ")
_MAX_HEADING_WORDS = 15  # exclusive; a shorter line without final punctuation is a heading
_MAX_CAPITALIZED_SHARE = 2 / 3  # of a sentence's words; above it, the line is a list of names


def split_sentences(document: str) -> list[str]:
    """Clean an English document, and split it into sentences.

    Args:
        document: The text.

    Returns:
        The sentences in order. Headings and lists of names are omitted, unless there is nothing else.

    Raises:
        DataError: `document` is not a string.
    """
    sentences = _SENTENCE_END.sub("\\1\n", clean(document)).split("\n")
    sentences = [sentence.strip() for sentence in sentences if any(map(str.isalpha, sentence))]
    return list(filter(_is_prose, sentences)) or sentences


def _is_prose(sentence: str) -> bool:
    words = sentence.split()
    if len(words) < _MAX_HEADING_WORDS:
        return sentence.rstrip("\"'’”)]").endswith((".", "!", "?"))
    return sum(map(str.istitle, words)) <= _MAX_CAPITALIZED_SHARE * len(words)


def list_texts(texts: Iterable[str] | pd.DataFrame) -> list[str]:
    """Convert texts to a list, in which a missing one is empty."""
    return convert_to_texts(get_document_column(texts)).tolist()


def encode_tokens(sentences: list[str]) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """Return each token's index in the sorted vocabulary, the sentences' offsets, and the vocabulary."""
    extract_words = cache(select_tokenizer(sentences, "en").extract_words)
    tokens = [[word for fragment in text.split() for word in extract_words(fragment)] for text in sentences]
    word_ids, words = pd.factorize(
        np.array([word for sentence_tokens in tokens for word in sentence_tokens], object), sort=True
    )
    return word_ids, np.cumsum([0, *map(len, tokens)]), pd.Index(words, dtype=object)


@dataclass(frozen=True)
class Sentences:
    """Documents that are split and counted once, for use in any number of fits.

    Attributes:
        text: The sentences, of shape (sentences,).
        counts: Word counts of shape (sentences, words).
        words: The sorted vocabulary.
        document: The index of each sentence's document, of shape (sentences,).
        documents: The number of documents, including those that have no sentence.
    """

    text: np.ndarray
    counts: sparse.csr_array
    words: pd.Index
    document: np.ndarray
    documents: int

    @classmethod
    def from_sentences(cls, sentences: Texts) -> Sentences:
        """Count the words of texts that are one sentence each, without cleaning them.

        Args:
            sentences: Texts, a table with the column `text`, or `Sentences`, which are returned unchanged.

        Returns:
            One document for each sentence.

        Raises:
            DataError: A value is neither text nor missing.
        """
        if isinstance(sentences, Sentences):
            return sentences
        return cls._count_words([[text] for text in list_texts(sentences)])

    @classmethod
    def split_documents(cls, documents: Texts) -> Sentences:
        """Clean documents, split them into sentences, and count their words.

        Args:
            documents: Texts, a table with the column `text`, or `Sentences`, which are returned unchanged.

        Returns:
            The sentences of all the documents.

        Raises:
            DataError: A value is neither text nor missing.
        """
        if isinstance(documents, Sentences):
            return documents
        return cls._count_words([split_sentences(text) for text in list_texts(documents)])

    @classmethod
    def _count_words(cls, documents: list[list[str]]) -> Sentences:
        text = [sentence for sentences in documents for sentence in sentences]
        limits.require_within(len(text), limits.MAX_ROWS, "sentences")
        word_ids, starts, words = encode_tokens(text)
        counts = sparse.csr_array(
            (np.ones(len(word_ids), np.int32), word_ids, starts), (len(text), len(words))
        )
        counts.sum_duplicates()
        document = np.repeat(
            np.arange(len(documents)), np.array([len(sentences) for sentences in documents], int)
        )
        return cls(np.array(text, object), counts, words, document, len(documents))

    def take(self, documents: np.ndarray) -> Sentences:
        """Select documents by position.

        Args:
            documents: Distinct document indices.

        Returns:
            The sentences of those documents, which are renumbered in the order of `documents`.
        """
        new_indices = pd.Index(documents).get_indexer(self.document)
        is_selected = new_indices >= 0
        return Sentences(
            self.text[is_selected],
            self.counts[is_selected],
            self.words,
            new_indices[is_selected],
            len(documents),
        )

    def vocabulary(self, min_sentences: int) -> pd.Index:
        """List the words that occur in enough sentences.

        Args:
            min_sentences: Minimum number of sentences in which a word occurs.

        Returns:
            The words, sorted.

        Raises:
            DataError: No word reaches `min_sentences`.
        """
        words = self.words[
            np.bincount(self.counts.indices, minlength=len(self.words)) >= max(min_sentences, 1)
        ]
        if words.empty:
            raise DataError(
                f"the vocabulary is empty: no English word is in {min_sentences} or more sentences"
            )
        return words

    def counts_of(self, words: Iterable[str]) -> sparse.csr_array:
        """Count some words in each sentence.

        Args:
            words: The columns of the result. A word outside the vocabulary has zero counts.

        Returns:
            Sparse counts of shape (sentences, len(words)).
        """
        rows = self.words.get_indexer(list(words))
        columns = np.flatnonzero(rows >= 0)
        shape = (len(self.words), len(rows))
        counts = self.counts @ sparse.csr_array(
            (np.ones(len(columns), np.int32), (rows[columns], columns)), shape
        )
        counts.sort_indices()
        return counts

    def occurrences(self, words: Iterable[str]) -> np.ndarray:
        """Count the tokens of each sentence that are among some words.

        Args:
            words: The words to count, which also match in their normalized form.

        Returns:
            Counts of shape (sentences,).
        """
        return self.counts @ match_words(self.words, words).astype(int)
