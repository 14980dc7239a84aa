"""Walk-forward evaluation, on simulated minutes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from text_support import simulate_minutes

from latentzoo.central_bank import evaluate, rate_changes
from latentzoo.central_bank.evaluation import iterate_walk_forward_splits
from latentzoo.central_bank.forest import MODELS
from latentzoo.central_bank.scoring import build_score_table


@pytest.fixture(scope="module")
def minutes():
    documents, rates = simulate_minutes(70)
    return documents, rates, rate_changes(documents, rates)


@given(st.lists(st.integers(1, 4), min_size=15, max_size=60), st.none() | st.integers(1, 5))
def test_walk_forward_splits_with_any_gaps_train_on_completed_changes_only(gaps, refit):
    days = pd.bdate_range("2024-01-01", periods=300).delete(np.arange(5, 300, 9))  # with holidays
    changes = rate_changes(pd.DataFrame({"date": days[np.cumsum(gaps)]}), pd.Series(1.0, days))
    splits = list(iterate_walk_forward_splits(changes, 12, refit))
    assert np.concatenate([test for _, test in splits]).tolist() == list(range(12, len(gaps)))
    for train, test in splits:
        assert np.cumsum(gaps)[train].max() + 1 < np.cumsum(gaps)[test].min()


@pytest.mark.thorough
def test_evaluate_with_planted_effect_finds_it_without_look_ahead(minutes):
    documents, _, changes = minutes
    predicted = evaluate(documents, changes, history=45, refit=13)
    table = build_score_table(predicted[predicted["window"] == "next day"])
    assert table.loc["directional LDA", "rho_lower"] > 0
    assert table.loc["directional LDA", "rmse"] < table.loc[["no change", "naive tone"], "rmse"].min()

    cutoff = 50
    texts = [*documents["text"][:cutoff], *["Aardvarks rose. Zebras and banks fell, weak. " * 9] * 6]
    altered = changes[: len(texts)].copy()
    altered.loc[45:, ["next day", "release day"]] = 99.0
    earlier = [
        predictions.loc[predictions.index < changes["close"][cutoff], list(MODELS)]
        for predictions in (predicted, evaluate(texts, altered, history=45, refit=13))
    ]
    assert len(earlier[0]) == 10
    pd.testing.assert_frame_equal(*earlier, check_exact=True)
