"""Scores and their bootstrap intervals."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from latentzoo.central_bank import scores
from latentzoo.central_bank.forest import MODELS
from latentzoo.central_bank.scoring import build_score_table


def test_scores_on_small_example_match_manual_result():
    assert scores([1, 2, 3, 4, 5], [2, 1, 4, 3, 9]) == pytest.approx({"mae": 1.6, "rmse": 2, "rho": 0.8})


@given(st.integers(0, 10**6))
def test_scores_with_ties_matches_spearmanr(seed):
    observed, predicted = np.random.default_rng(seed).integers(5, size=(2, 30))
    assert scores(observed, predicted)["rho"] == pytest.approx(stats.spearmanr(observed, predicted).statistic)


def test_build_score_table_with_normal_errors_has_theoretical_interval_width():
    samples = np.random.default_rng(0).normal(size=(4, 225, 5))
    tables = [
        pd.DataFrame(sample, columns=["observed", *MODELS]).assign(**{"no change": 0.0}) for sample in samples
    ]
    table = pd.concat(map(build_score_table, tables)).loc[list(MODELS)]
    # One width is off by about 11%, so the mean of these 16 is off by about 3%.
    for score, standard_deviation in (("mae", (2 - 4 / np.pi) ** 0.5), ("rho", 1)):
        lower = table[f"{score}_lower"]
        upper = table[f"{score}_upper"]
        assert table[score].between(lower, upper).all()
        assert (upper - lower).mean() == pytest.approx(2 * 1.96 * standard_deviation / 15, rel=0.1)
