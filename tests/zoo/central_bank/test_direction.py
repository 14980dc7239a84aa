"""Directional topics, on simulated sentences."""

import numpy as np
import pytest
from text_support import DIRECTION_WORDS, SUBJECTS, simulate_minutes

import latentzoo as lz
from latentzoo.central_bank import DirectionalTopics, rate_changes


@pytest.fixture(scope="module")
def minutes():
    documents, rates = simulate_minutes(70)
    return documents, rates, rate_changes(documents, rates)


@pytest.mark.parametrize("seed_weight", [0, 0.25, 2])
def test_directional_topics_with_any_seed_weight_scores_non_seed_words(seed_weight):
    # Long sentences, and no spare topic to take those words: the paper's alpha is worth 50 words.
    rng = np.random.default_rng(0)
    topics = [*SUBJECTS.values(), *DIRECTION_WORDS.values()]
    direction = DirectionalTopics(6, seed_weight=seed_weight).fit(
        [" ".join(rng.choice(words, 30)) for words in topics * 40]
    )
    shares = direction.transform(["soared " * 8, "sank " * 8, "unseen"])
    # All 8 words belong to one topic, whose prior count is 50/6 of 50.
    expected = (50 / 6 + 8 * np.eye(2)) / 58
    assert shares[:2].to_numpy() == pytest.approx(expected, abs=0.5 / 58)
    assert shares.iloc[2].isna().all()


def test_directional_topics_with_custom_seeds_or_topics_uses_them(minutes):
    sentences = lz.text.Sentences.split_documents(minutes[0][:20])
    swapped = DirectionalTopics(up=["fell", "lower"], down=["rose", "higher"]).fit(sentences)
    assert swapped.top_words(1)["up"][0] in DIRECTION_WORDS[False]
    chosen = DirectionalTopics(seed_weight=0, chosen=(7, 3)).fit(sentences)
    assert chosen.top_words(1)["up"] == [chosen.lda_.topics.iloc[7].idxmax()]
