"""Tone by counting the words of a lexicon."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latentzoo._base.errors import DataError

from .lexicon import POLICY_LEXICON
from .sentences import Sentences, Texts

type Lexicon = Mapping[str, int] | pd.Series


def compute_polarity(positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """Return (P - N) / (P + N) for counts of equal shape, or 0 where both are zero."""
    return (positive - negative) / np.maximum(positive + negative, 1)


class ToneCounter(TransformerMixin, BaseEstimator):
    """Counts each text's positive and negative words.

    Args:
        lexicon: A positive or negative number for each word, as from `read_lexicon`; by default, the
            built-in monetary policy lexicon.

    Attributes:
        positive_: The positive words.
        negative_: The negative words.
    """

    def __init__(self, lexicon: Lexicon | None = None) -> None:
        self.lexicon = lexicon

    def fit(self, texts: Texts | None = None, y: object = None) -> Self:
        """Validate the lexicon. Nothing is learned from the texts.

        Args:
            texts: Ignored.
            y: Ignored.

        Returns:
            The fitted transformer.

        Raises:
            DataError: `lexicon` does not map words to numbers.
        """
        signs = pd.Series(POLICY_LEXICON if self.lexicon is None else self.lexicon)
        if not pd.api.types.is_numeric_dtype(signs) or signs.index.inferred_type != "string":
            raise DataError("a lexicon maps words to 1 or -1; read a file of them with read_lexicon")
        self.positive_ = signs.index[signs > 0].tolist()
        self.negative_ = signs.index[signs < 0].tolist()
        return self

    def transform(self, texts: Texts) -> pd.DataFrame:
        """Count the lexicon's words in each text.

        Args:
            texts: Texts, a table with the column `text`, or `Sentences`.

        Returns:
            A row for each text: the counts `positive` (P) and `negative` (N), and `tone`, which is
            (P - N) / (P + N), or 0 if both are zero.
        """
        check_is_fitted(self)
        sentences = Sentences.from_sentences(texts)
        positive = sentences.occurrences(self.positive_)
        negative = sentences.occurrences(self.negative_)
        tone = compute_polarity(positive, negative)
        return pd.DataFrame({"positive": positive, "negative": negative, "tone": tone})
