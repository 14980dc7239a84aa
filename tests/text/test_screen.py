"""The screen of word pairs, on a simulated corpus."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import latentzoo as lz


@pytest.fixture(scope="module")
def corpus():
    """Forty words with autocorrelated frequencies, and one pair whose frequency follows a factor."""
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2020-01-01", periods=500)
    words = np.array([a + b for a in "bcdfg" for b in ("ab", "eb", "ib", "ob", "ub", "ac", "ec", "ic")])
    factor = pd.Series(rng.normal(size=500).cumsum(), days, name="factor")
    frequencies = 0.2 * np.exp(signal.lfilter([0.04], [1, -0.99], rng.normal(size=(500, 40)), axis=0))
    day_indices = np.repeat(np.arange(500), rng.integers(30, 60, 500))
    incidence = rng.random((len(day_indices), 40)) < frequencies[day_indices]
    has_pair = rng.random(len(day_indices)) < 0.2 * np.exp(0.6 * stats.zscore(factor))[day_indices]
    texts = []
    for row, has_both_words in zip(incidence, has_pair, strict=True):
        tokens = list(words[row])
        if has_both_words:
            tokens += ["fiscal", "foreign"]
        if row[0]:
            tokens.append("fiscal")
        elif row[1]:
            tokens.append("foreign")
        texts.append(" ".join(tokens))
    return lz.text.count_words(pd.DataFrame({"date": days[day_indices], "text": texts})), factor


def test_screen_pairs_with_planted_pair_matches_loop_and_ranks_it_first(corpus):
    counts, factor = corpus
    screen = lz.text.screen_pairs(counts, factor[5:], top=10_000, min_share=0).set_index("pair")
    for pair in ["+".join(words) for words in combinations(counts.words, 2)][::40]:
        series = counts.log_frequencies(pair)[pair]
        if pair in screen.index:
            assert screen["correlation"][pair] == pytest.approx(
                lz.text.siml_correlation(series, factor[5:]), abs=1e-4
            )
        assert screen["days"].get(pair, 0) == (counts.counts(pair)[pair][5:] > 0).sum()
    assert screen.index[0] == "fiscal+foreign"
    assert screen["survives"].iloc[0]
    assert (screen["survives"] == (screen["p_value"] <= 0.05)).all()


@pytest.mark.parametrize(
    ("persistence", "has_volatility_cluster"), [(1.0, False), (0.95, False), (0.0, False), (1.0, True)]
)
def test_screen_pairs_with_unrelated_factors_controls_false_positive_rate(
    corpus, persistence, has_volatility_cluster
):
    counts, factor = corpus
    shocks = (
        np.random.default_rng(1).normal(size=(500, 300))
        * np.where(has_volatility_cluster & (np.arange(500) < 60), 6, 1)[:, None]
    )
    unrelated = pd.DataFrame(signal.lfilter([1], [1, -persistence], shocks, axis=0), factor.index)
    false_positive_count = lz.text.screen_pairs(counts, unrelated, top=1, draws=39)["survives"].sum()
    assert false_positive_count <= stats.binom(300, 0.05).isf(0.001)
