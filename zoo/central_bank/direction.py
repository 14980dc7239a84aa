"""Scores sentences for rises and falls, by seeded LDA with each sentence as a document."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

import latentzoo as lz
from latentzoo._base.errors import DataError, require_count
from latentzoo.text.bag import Bag
from latentzoo.text.lexicon import DOWN_WORDS, UP_WORDS
from latentzoo.text.sentences import Sentences, Texts

DIRECTIONS = ("up", "down")
# The priors of Moniz and de Jong (2014), in pseudo-counts.
_ALPHA_TOTAL = 50  # per sentence, over all topics
_BETA = 0.01  # per topic and word
_DRAW_COUNT = 20  # of one chain; only the topics' posterior means are used


class DirectionalTopics(TransformerMixin, BaseEstimator):
    """Estimates each sentence's shares of a topic of rises and a topic of falls.

    A direction's topic is the one in which its seed words most outweigh those of the other direction.

    Args:
        topics: Number of LDA topics.
        up: Seed words for rises.
        down: Seed words for falls.
        seed_weight: As for `lda`. Weak seeds let a subject, such as prices, dominate a direction's topic.
            With 0, as in the paper, the seed words only select two topics.
        chosen: The indices of the two topics in `lda_.topics`, to select them manually as the paper does.
            Other sentences give other topics, so this is for one fit, not for `evaluate`.
        min_sentences: Minimum number of sentences in which a vocabulary word occurs.
        random_state: Seed of the sampler.

    Attributes:
        lda_: The fitted topic model.
        chosen_: The indices of the up and the down topic.
        words_: The vocabulary.
    """

    def __init__(
        self,
        topics: int = 20,
        up: Sequence[str] = UP_WORDS,
        down: Sequence[str] = DOWN_WORDS,
        seed_weight: float = 2.0,
        chosen: tuple[int, int] | None = None,
        min_sentences: int = 3,
        random_state: int = 0,
    ) -> None:
        self.topics = topics
        self.up = up
        self.down = down
        self.seed_weight = seed_weight
        self.chosen = chosen
        self.min_sentences = min_sentences
        self.random_state = random_state

    def fit(self, sentences: Texts, y: object = None) -> Self:
        """Fit the topic model, and select a topic for each direction.

        Args:
            sentences: One text for each sentence, or `Sentences`.
            y: Ignored.

        Returns:
            The fitted transformer.

        Raises:
            DataError: An option is invalid, or a direction has no seed word in the vocabulary.
        """
        require_count("topics", self.topics, 2)
        if self.chosen is not None:
            valid_topics = set(self.chosen) & set(range(self.topics))
            if len(self.chosen) != 2 or len(valid_topics) != 2:
                raise DataError(
                    f"chosen must be two different topics from 0 to {self.topics - 1}, got {self.chosen!r}"
                )
        sentences = Sentences.from_sentences(sentences)
        self.words_ = sentences.vocabulary(self.min_sentences)
        seeds = self._select_seed_words()
        seed_options: dict[str, Any] = {}
        if self.seed_weight:
            seed_options = {"seeds": seeds, "seed_weight": self.seed_weight}
        model = lz.models.lda(self.topics, alpha=_ALPHA_TOTAL / self.topics, beta=_BETA, **seed_options)
        counts = sentences.counts_of(self.words_)
        bag = Bag(counts[counts.sum(axis=1) > 0], self.words_)
        self.lda_ = lz.fit(model, bag, "mcmc", seed=self.random_state, chains=1, draws=_DRAW_COUNT)
        topics = self.lda_.topics
        net_up_probability = (topics[seeds["up"]].sum(axis=1) - topics[seeds["down"]].sum(axis=1)).to_numpy()
        self.chosen_ = list(
            self.chosen or (int(net_up_probability.argmax()), int(net_up_probability.argmin()))
        )
        return self

    def _select_seed_words(self) -> dict[str, list[str]]:
        seeds = {}
        for name, words in zip(DIRECTIONS, (self.up, self.down), strict=True):
            seeds[name] = sorted({word.casefold() for word in words}.intersection(self.words_))
            if not seeds[name]:
                raise DataError(
                    f"none of the seed words for {name!r} is in {self.min_sentences} or more sentences"
                )
        if common_words := set(seeds["up"]) & set(seeds["down"]):
            raise DataError(f"{min(common_words)!r} is a seed word for both directions")
        return seeds

    def transform(self, sentences: Texts) -> pd.DataFrame:
        """Estimate each sentence's shares of the two topics.

        Args:
            sentences: One text for each sentence, or `Sentences`.

        Returns:
            A row for each sentence, with the columns `up` and `down`; NaN if it has no vocabulary word.
        """
        check_is_fitted(self)
        counts = Sentences.from_sentences(sentences).counts_of(self.words_)
        has_words = counts.sum(axis=1) > 0
        shares = np.full((len(has_words), 2), np.nan)
        if has_words.any():
            shares[has_words] = self.lda_.shares(Bag(counts[has_words], self.words_)).iloc[:, self.chosen_]
        return pd.DataFrame(shares, columns=DIRECTIONS)

    def top_words(self, count: int = 10) -> dict[str, list[str]]:
        """List the most probable words of the two topics.

        Args:
            count: Number of words for each topic.

        Returns:
            The words of `"up"` and of `"down"`, in decreasing order of probability.
        """
        check_is_fitted(self)
        topics = self.lda_.topics.iloc[self.chosen_]
        return {name: topics.iloc[k].nlargest(count).index.tolist() for k, name in enumerate(DIRECTIONS)}
