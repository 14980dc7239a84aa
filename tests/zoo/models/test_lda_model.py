import numpy as np
import pytest
from topic_support import simulate_corpus

import latentzoo as lz


@pytest.mark.thorough
def test_lda_with_seed_word_names_topic_of_that_word():
    bag, topics, _ = simulate_corpus()
    margins = topics[2] - np.delete(topics, 2, 0).max(axis=0)
    word = bag.words[margins.argmax()]
    fit = lz.fit(lz.models.lda(4, seeds={"seeded": word.upper()}), bag, "mcmc", draws=10)
    assert fit.topics[word].idxmax() == "seeded"


def test_lda_with_absent_seed_word_raises_data_error():
    with pytest.raises(lz.DataError, match="none of the seed words of 'seeded'"):
        lz.fit(lz.models.lda(4, seeds={"seeded": ["absent"]}), simulate_corpus().bag)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": {"a": "ant", "b": "bee", "c": "cat"}}, "at most the 2 topics, got 3"),
        ({"seed_weight": 0}, "seed_weight must be positive, got 0"),
    ],
)
def test_lda_with_invalid_seed_options_raises_model_error(options, message):
    with pytest.raises(lz.ModelError, match=message):
        lz.models.lda(2, **options)
