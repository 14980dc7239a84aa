"""Survey sentiment in the yield curve model, on a simulated market."""

import numpy as np
import pandas as pd
import pytest

from latentzoo.studies.horizons_curve import _evaluate_sentiment
from latentzoo.studies.simulated_curve import TRUE_VALUES, simulate_market


@pytest.mark.thorough
def test_evaluate_sentiment_with_later_level_shift_recovers_training_loadings():
    market = simulate_market(200, 0)
    rng = np.random.default_rng(0)
    near = 2 - 0.5 * market.states["pessimism"][::4]
    near[market.data.index[150] :] += 3  # a level shift that only a look-ahead would train on
    data = market.data.assign(
        near=near + rng.normal(0, 0.05, 50),
        distant=pd.Series(2 + rng.normal(0, 0.05, 50), near.index),
        near_se=0.04,
        distant_se=0.04,
    )
    # The true values replace the baseline study, which would cost two more fits.
    estimates = {name: {"estimate": value, "se": 1.0} for name, value in TRUE_VALUES.items()}
    baseline_fits = {"without text": {"estimates": estimates}}
    baseline = {"fits": baseline_fits, "training_fits": baseline_fits, "out_of_sample": {"rows": 50}}
    record = _evaluate_sentiment(data, list(market.data.columns), baseline, 0).record
    training = record["training_fits"]["with text"]["estimates"]
    full_sample = record["fits"]["with text"]["estimates"]
    assert training["near.noise"]["estimate"] < 0.1 < full_sample["near.noise"]["estimate"]
    for name, expected in (("near", -0.5), ("distant", 0)):
        assert training[f"{name}.loading[0]"]["estimate"] == pytest.approx(expected, abs=0.2)
