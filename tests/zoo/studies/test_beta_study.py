"""`study beta` from end to end, on simulated returns."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.studies import beta_study


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::latentzoo.ConvergenceWarning")
def test_study_beta_moving_beta_hedges_better_than_least_squares(monkeypatch):
    # One linear model replaces all the dynamics, each of which takes long to compile.
    model = lz.models.pmr_beta(dynamics="mean-reverting", noise="gaussian")
    monkeypatch.setattr(beta_study, "pmr_beta", lambda factors, **options: model)
    monkeypatch.setattr(beta_study, "fit", partial(lz.fit, starts=1))
    rng = np.random.default_rng(0)
    dates = pd.bdate_range("2023-01-02", periods=320, name="date")
    rows = np.arange(len(dates))
    beta = 1 + sum(np.where(rows >= start, 2 * 0.95 ** (rows - start), 0) for start in (60, 160, 270))
    market = rng.normal(size=len(dates))
    data = pd.DataFrame(
        {"returns": beta * market + 0.2 * rng.normal(size=len(dates)), "Mkt-RF": market}, dates
    )
    report = lz.studies.beta(data, noise="gaussian", method="map", test_from=dates[260])

    errors = report.tables["hedging_errors"]
    assert errors.index.equals(dates[260:])
    past = data.iloc[-251:-1]
    slope = np.polyfit(past["Mkt-RF"], past["returns"], 1)[0]
    expected_error = data["returns"].iloc[-1] - slope * market[-1]
    assert errors["rolling OLS, 250"].iloc[-1] == pytest.approx(expected_error)
    assert report.record["hedging"]["pmr"]["rmse"] == pytest.approx((errors["pmr"] ** 2).mean() ** 0.5)
    assert report.record["hedging"]["pmr"]["variance_change"] < 0
    assert report.record["rows"] == len(data)
    assert "part2" not in report.record
