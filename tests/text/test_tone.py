"""Lexicon tone."""

from latentzoo.text import ToneCounter


def test_tone_counter_on_small_example_matches_manual_result():
    table = ToneCounter().fit_transform(["Strong, robust and STRONG, but weak.", "Low inflation fell.", None])
    assert table.to_numpy().tolist() == [[3, 1, 0.5], [0, 0, 0], [0, 0, 0]]
