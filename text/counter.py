"""The `prepare` step of a topic model."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from .bag import Bag, bag_of_words
from .language import has_japanese_words
from .matrices import is_counts_pair


@dataclass(frozen=True)
class DocumentCounter:
    """Converts texts, lists of tokens, or a pair of counts and their vocabulary to a `Bag`."""

    language: str | None = None

    def __call__(self, documents: Any) -> Bag:
        if isinstance(documents, Bag):
            return documents
        if is_counts_pair(documents):
            return Bag(*documents)
        return bag_of_words(documents, language=self.language)

    def match_vocabulary(self, words: pd.Index) -> DocumentCounter:
        """Return a counter for later documents of a fit with these words.

        A few Japanese documents, in kanji alone or mostly in figures, do not show their language.
        """
        return replace(self, language="ja") if self.language is None and has_japanese_words(words) else self
