"""Classifies sentences by aspect of the economy, with keyword labels (Moniz and de Jong 2014)."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.naive_bayes import MultinomialNB
from sklearn.utils.validation import check_is_fitted

from latentzoo._base.errors import DataError

from .sentences import Sentences, Texts

type Aspects = Mapping[str, Sequence[str]]

# Moniz and de Jong (2014), section 3.1.
PAPER_ASPECTS: Aspects = {
    "growth": ("demand", "goods", "services", "investment"),
    "prices": ("inflation", "prices", "money", "markets", "currency"),
    "interest_rates": ("interest", "rates", "policy"),
    "bank_lending": ("banks", "lending", "assets"),
}
NO_ASPECT = ""


class AspectClassifier(ClassifierMixin, BaseEstimator):
    """Multinomial Naive Bayes, trained on the sentences in which one aspect has the most keywords.

    Args:
        aspects: The keywords of each aspect; by default, the four aspects of Moniz and de Jong (2014).
        min_sentences: Minimum number of sentences in which a vocabulary word occurs.

    Attributes:
        classes_: The names of the aspects.
        keywords_: The keywords of each aspect.
        words_: The vocabulary.
    """

    def __init__(self, aspects: Aspects | None = None, min_sentences: int = 3) -> None:
        self.aspects = aspects
        self.min_sentences = min_sentences

    def fit(self, sentences: Texts, y: object = None) -> Self:
        """Label the sentences by their keywords, and train the classifier on those labels.

        Args:
            sentences: One text for each sentence, or `Sentences`.
            y: Ignored.

        Returns:
            The fitted classifier.

        Raises:
            DataError: `aspects` is malformed, the vocabulary is empty, or no sentence gets a label.
        """
        aspects = PAPER_ASPECTS if self.aspects is None else self.aspects
        if not aspects or any(isinstance(words, str) for words in aspects.values()):
            raise DataError(f"aspects must map at least one name to a list of keywords, got {aspects!r}")
        sentences = Sentences.from_sentences(sentences)
        self.words_ = sentences.vocabulary(self.min_sentences)
        keyword_counts = np.column_stack([sentences.occurrences(words) for words in aspects.values()])
        max_counts = keyword_counts.max(axis=1, keepdims=True)
        is_labeled = ((keyword_counts == max_counts) & (max_counts > 0)).sum(axis=1) == 1
        if not is_labeled.any():
            raise DataError(f"no sentence has the keywords of one of the aspects {', '.join(aspects)}")
        self.keywords_ = {name: list(words) for name, words in aspects.items()}
        self.classes_ = np.array(list(aspects), object)
        labels = keyword_counts[is_labeled].argmax(axis=1)
        self.bayes_ = MultinomialNB().fit(sentences.counts_of(self.words_)[is_labeled], labels)
        return self

    def predict_proba(self, sentences: Texts) -> np.ndarray:
        """Compute the probability of each aspect.

        Args:
            sentences: One text for each sentence, or `Sentences`.

        Returns:
            Shape (sentences, `classes_`), with NaN for a sentence that has no vocabulary word.
        """
        check_is_fitted(self)
        counts = Sentences.from_sentences(sentences).counts_of(self.words_)
        has_words = counts.sum(axis=1) > 0
        probabilities = np.zeros((len(has_words), len(self.classes_)))
        if has_words.any():
            probabilities[np.ix_(has_words, self.bayes_.classes_)] = self.bayes_.predict_proba(
                counts[has_words]
            )
        probabilities[~has_words] = np.nan
        return probabilities

    def predict(self, sentences: Texts) -> np.ndarray:
        """Predict the most probable aspect.

        Args:
            sentences: One text for each sentence, or `Sentences`.

        Returns:
            Names of shape (sentences,), with `""` for a sentence that has no vocabulary word.
        """
        probabilities = self.predict_proba(sentences)
        return np.where(np.isnan(probabilities[:, 0]), NO_ASPECT, self.classes_[probabilities.argmax(axis=1)])
