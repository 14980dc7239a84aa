"""The aspect classifier."""

import numpy as np
import pytest

from latentzoo.text import AspectClassifier


def test_aspect_classifier_on_small_example_matches_manual_result():
    # The last two get no label: one is a tie, and the other has no keyword.
    training_sentences = ["prices oil oil", "banks loans", "banks oil", "prices banks loans", "loans"]
    classifier = AspectClassifier({"a": ["prices"], "b": ["Banks"], "c": ["absent"]}, 1).fit(
        training_sentences
    )
    joint = np.array([1 / 3 * (3 / 7) * (1 / 7), 2 / 3 * (2 / 8) * (2 / 8), 0])
    assert classifier.predict_proba(["oil loans unseen"])[0] == pytest.approx(joint / joint.sum())
    assert classifier.predict(["oil oil", "loans", "", "unseen"]).tolist() == ["a", "b", "", ""]
