"""The CRPS against its definition, and the Diebold-Mariano test on overlapping forecasts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import MAX_Z_SCORE

from latentzoo.inference.timeseries.scoring import compare_scores, compute_crps


def test_compare_scores_with_autocorrelated_gaps_holds_its_size():
    noise = np.random.default_rng(0).normal(size=(1000, 304))
    trials = sum(noise[:, lag : lag + 300] for lag in range(5))
    is_rejected = [compare_scores(pd.Series(gaps), pd.Series(0 * gaps), 5).p_value < 0.05 for gaps in trials]
    assert abs(np.mean(is_rejected) - 0.05) < MAX_Z_SCORE * (0.05 * 0.95 / 1000) ** 0.5


@given(st.lists(st.floats(-100, 100), min_size=2, max_size=20), st.floats(-100, 100))
def test_crps_of_any_draws_matches_pairwise_definition(draws, observed):
    draws = np.array(draws)
    mean_pair_distance = np.abs(draws[:, None] - draws).sum() / (len(draws) * (len(draws) - 1))
    expected = np.abs(draws - observed).mean() - mean_pair_distance / 2
    assert compute_crps(draws[None, :, None], np.array([[observed]])).item() == pytest.approx(
        expected, abs=1e-9
    )
