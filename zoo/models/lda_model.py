"""Latent Dirichlet allocation (Blei, Ng and Jordan 2003).

φₖ ~ Dirichlet(β)      θ_d ~ Dirichlet(α)      z ~ Categorical(θ_d)      w ~ Categorical(φ_z)
"""

from collections.abc import Mapping, Sequence

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpy.typing import ArrayLike

from latentzoo._base.errors import DataError, ModelError, require_count
from latentzoo.inference.model.model import TopicModel
from latentzoo.inference.model.specification import register_model
from latentzoo.text.counter import DocumentCounter
from latentzoo.text.tokens import match_words

__all__ = ["lda"]
DATA_TYPE = "documents"

_MAX_TOPIC_COUNT = 1000  # a larger value is taken for a mistake


def _count_seed_words(
    seeds: Mapping[str, Sequence[str]], topic_count: int, vocabulary: pd.Series
) -> np.ndarray:
    """Return the corpus count of each topic's seed words and zero elsewhere, of shape (topics, words)."""
    counts = np.zeros((topic_count, len(vocabulary)))
    for topic, (name, words) in enumerate(seeds.items()):
        counts[topic] = vocabulary.where(match_words(vocabulary.index, words), 0)
        if not counts[topic].any():
            raise DataError(f"none of the seed words of {name!r} occurs in the documents, got {list(words)}")
    return counts


@register_model
def lda(
    topics: int = 20,
    *,
    alpha: ArrayLike | None = None,
    beta: float | None = None,
    symmetric: bool = False,
    seeds: Mapping[str, Sequence[str]] | None = None,
    seed_weight: float = 0.25,
    language: str | None = None,
) -> TopicModel:
    """Each document mixes topics, and each topic is a distribution over words.

    Args:
        topics: Number of topics.
        alpha: A document's prior count for every topic, or for each. By default it is learned.
        beta: A topic's prior count for every word. By default it is learned.
        symmetric: Whether to learn one alpha for all topics, instead of one for each.
        seeds: Names for the first topics, each with its seed words.
        seed_weight: A seed word's extra prior count, as a fraction of its count in the documents.
        language: As for `tokenize`; by default it is detected from the script.

    Returns:
        The topic model.

    Raises:
        DataError: If `topics` is out of range.
        ModelError: If `seeds` has more entries than `topics`, or `seed_weight` is not positive.
    """
    require_count("topics", topics, 2, _MAX_TOPIC_COUNT)
    seed_words = {
        str(name): [words] if isinstance(words, str) else words for name, words in (seeds or {}).items()
    }
    if len(seed_words) > topics:
        raise ModelError(f"seeds may name at most the {topics} topics, got {len(seed_words)} names")
    if not seed_weight > 0:
        raise ModelError(f"seed_weight must be positive, got {seed_weight!r}")

    def program(vocabulary: pd.Series, documents: int, tokens: int) -> None:
        alpha = numpyro.sample("alpha", dist.Gamma(1, 5).expand(() if symmetric else (topics,)))
        beta = numpyro.sample("beta", dist.Gamma(1, 20))
        if seed_words:
            seed_counts = seed_weight * _count_seed_words(seed_words, topics, vocabulary)
        else:
            seed_counts = np.zeros(len(vocabulary))
        with numpyro.plate("topic", topics):
            word_probabilities = numpyro.sample("topics", dist.Dirichlet(beta + seed_counts))
        with numpyro.plate("document", documents):
            shares = numpyro.sample("shares", dist.Dirichlet(alpha * np.ones(topics)))
            with numpyro.plate("token", tokens):
                topic = numpyro.sample("assignment", dist.Categorical(shares))
                numpyro.sample("word", dist.Categorical(word_probabilities[topic]))

    fixed_values = {name: value for name, value in (("alpha", alpha), ("beta", beta)) if value is not None}
    model = TopicModel(program, "lda", prepare=DocumentCounter(language), names=tuple(seed_words))
    return model.fix(**fixed_values)
