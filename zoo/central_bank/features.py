"""A document's features: its overall tone, and the tone and direction of each aspect."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from latentzoo.text.aspects import NO_ASPECT, AspectClassifier
from latentzoo.text.sentences import Sentences, Texts
from latentzoo.text.tone import ToneCounter, compute_polarity

from .direction import DIRECTIONS, DirectionalTopics

OVERALL_TONE = "tone"


class DocumentFeatures(TransformerMixin, BaseEstimator):
    """Extracts the features of documents: the first three phases of Moniz and de Jong (2014).

    The features are `tone`, and for each aspect `tone_ASPECT`, `up_ASPECT` and `down_ASPECT`. The last
    two are means over the aspect's sentences, and NaN if it has none.

    Args:
        aspects: Assigns sentences to aspects; by default, `AspectClassifier()`.
        tone: Counts positive and negative words; by default, `ToneCounter()`.
        direction: Scores rises and falls; by default, `DirectionalTopics()`.

    Attributes:
        aspects_, tone_, direction_: Fitted clones of the components.
    """

    def __init__(
        self,
        aspects: AspectClassifier | None = None,
        tone: ToneCounter | None = None,
        direction: DirectionalTopics | None = None,
    ) -> None:
        self.aspects = aspects
        self.tone = tone
        self.direction = direction

    def fit(self, documents: Texts, y: object = None) -> Self:
        """Fit the three components to the documents' sentences.

        Args:
            documents: Texts, a table with the column `text`, or `Sentences`.
            y: Ignored.

        Returns:
            The fitted transformer.

        Raises:
            DataError: The documents have no vocabulary, no aspect's keywords, or no seed words.
        """
        sentences = Sentences.split_documents(documents)
        self.aspects_ = clone(self.aspects or AspectClassifier()).fit(sentences)
        self.tone_ = clone(self.tone or ToneCounter()).fit(sentences)
        self.direction_ = clone(self.direction or DirectionalTopics()).fit(sentences)
        return self

    def fit_transform(self, documents: Texts, y: object = None) -> pd.DataFrame:
        """Fit the components and compute the features, splitting the documents only once.

        Args:
            documents: Texts, a table with the column `text`, or `Sentences`.
            y: Ignored.

        Returns:
            As for `transform`.
        """
        sentences = Sentences.split_documents(documents)
        return self.fit(sentences).transform(sentences)

    def transform(self, documents: Texts) -> pd.DataFrame:
        """Compute the features of each document.

        Args:
            documents: Texts, a table with the column `text`, or `Sentences`.

        Returns:
            A row for each document, which is all NaN if the document has no vocabulary word.
        """
        sentences = Sentences.split_documents(documents)
        sums = self._compute_terms(self.annotate(sentences)).groupby(sentences.document).sum()
        return self._compute_features(sums.reindex(range(sentences.documents), fill_value=0.0))

    def annotate(self, documents: Texts) -> pd.DataFrame:
        """Apply the three components to each sentence.

        Args:
            documents: Texts, a table with the column `text`, or `Sentences`.

        Returns:
            A row for each `sentence`, with its `aspect`, the counts `positive` and `negative`, its `tone`,
            and its topic shares `up` and `down`.
        """
        check_is_fitted(self)
        sentences = Sentences.split_documents(documents)
        table = pd.DataFrame({"sentence": sentences.text, "aspect": self.aspects_.predict(sentences)})
        return table.join([self.tone_.transform(sentences), self.direction_.transform(sentences)])

    def _compute_terms(self, annotations: pd.DataFrame) -> pd.DataFrame:
        """Return each sentence's terms in the sums from which the features are computed."""
        values = annotations[["positive", "negative", *DIRECTIONS]].assign(
            has_direction=annotations["up"].notna(), has_words=annotations["aspect"] != NO_ASPECT
        )
        values = values.astype(float).fillna(0.0)
        by_aspect = [values.mul(annotations["aspect"] == name, axis=0) for name in self.aspects_.classes_]
        return pd.concat([values, *by_aspect], axis=1, keys=[NO_ASPECT, *self.aspects_.classes_])

    def _compute_features(self, sums: pd.DataFrame) -> pd.DataFrame:
        totals = sums[NO_ASPECT]
        names = self.aspects_.classes_
        features = {OVERALL_TONE: compute_polarity(totals["positive"], totals["negative"])}
        features |= {
            f"tone_{name}": compute_polarity(sums[name, "positive"], sums[name, "negative"]) for name in names
        }
        for name in names:
            sentence_count = sums[name, "has_direction"].replace(0, np.nan)
            features |= {
                f"{direction}_{name}": sums[name, direction] / sentence_count for direction in DIRECTIONS
            }
        return pd.DataFrame(features).where(totals["has_words"] > 0, axis=0)


def compute_subset_features(
    extractor: DocumentFeatures, annotations: pd.DataFrame, subsets: np.ndarray
) -> pd.DataFrame:
    """Compute the features of subsets of one document's sentences.

    Args:
        extractor: A fitted extractor.
        annotations: Its `annotate` of the document.
        subsets: Boolean masks of shape (subsets, sentences).

    Returns:
        1 + sentences rows for each subset: the subset itself, then with each sentence toggled in turn.
    """
    terms = extractor._compute_terms(annotations)
    values = terms.to_numpy()
    sums = (subsets @ values)[:, None]
    toggled_sums = sums + np.where(subsets, -1, 1)[..., None] * values
    rows = np.hstack([sums, toggled_sums]).reshape(-1, values.shape[1])
    return extractor._compute_features(pd.DataFrame(rows, columns=terms.columns))
