"""The yield-curve study, on simulated yields and news."""

from functools import cache

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.models import yield_curve_model
from latentzoo.models.term_structure import build_curve_model, build_term_structure
from latentzoo.studies import yield_curve_study
from latentzoo.studies.simulated_curve import simulate_news

DATES = pd.bdate_range("2021-01-04", periods=100, name="date")
YIELDS = pd.DataFrame(np.linspace(1, 2, 400).reshape(100, 4), DATES, [2.0, 5.0, 10.0, 30.0])
YIELDS.attrs = {"kind": "zero", "close": "15:00 Asia/Tokyo"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maturities": [2, 5, 7, 10]}, "no maturity of 7 years"),
        ({"maturities": [2, 5, 10]}, "got 3, 75 and 25"),
        ({"holdout": 0.5}, "got 4, 50 and 50"),
        ({"holdout": 0.1}, "got 4, 90 and 10"),
        ({"holdout": 1}, "holdout must be at least 0 and below 1"),
        ({"screen": "two"}, "unknown screen 'two'"),
        (
            {"documents": pd.DataFrame({"date": DATES[:5], "text": "bond"})},
            "on 5 dates, expected at least 20",
        ),
    ],
)
def test_study_yield_curve_with_invalid_input_raises_data_error(options, message):
    with pytest.raises(lz.DataError, match=message):
        lz.studies.yield_curve(YIELDS, **options)


@cache
def build_linear_model(pairs=()):
    """Build a substitute for every variant of `yield_curve`, each of which takes long to compile."""

    def program(columns):
        return build_term_structure(
            tuple(YIELDS.columns),
            "shared",
            initial=dist.Normal(np.zeros(3), 1.0),
            transition=lambda state, step: dist.Normal(0.98 * state, 0.1),
            factor_names=("pessimism", "optimism", "level"),
            factors=lambda state: state,
            pricing=lambda years: (0 * years, (years[:, None] / 30) ** np.array([2, 0.5, 0])),
        )

    model = build_curve_model(program, "linear", "shared")
    for pair in pairs:
        model = model.observe(pair, lz.models.linear_link(pair))
    return model


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::latentzoo.ConvergenceWarning")
def test_study_yield_curve_with_changed_test_rows_has_the_same_training_results(monkeypatch):
    monkeypatch.setattr(
        yield_curve_model, "yield_curve", lambda *_, text=(), **options: build_linear_model(tuple(text))
    )
    monkeypatch.setattr(yield_curve_study, "release_kernels", lambda: None)
    simulation = lz.simulate(build_linear_model(), {"noise": 0.02}, YIELDS[[]])
    yields = simulation.data
    yields.attrs["close"] = YIELDS.attrs["close"]
    news = simulate_news(simulation.states, seed=0)
    changed_yields = yields.copy()
    changed_yields.iloc[75:] += 0.2
    report, changed_report = (
        lz.studies.yield_curve(data, news, text_likelihood="log", truth=simulation.states)
        for data in (yields, changed_yields)
    )
    for name in ("training_estimates", "training_word_pairs"):
        pd.testing.assert_frame_equal(changed_report.tables[name], report.tables[name])
    assert changed_report.record["out_of_sample"]["rmse_bp"] != report.record["out_of_sample"]["rmse_bp"]
    assert report.record["out_of_sample"]["rows"] == 25
    assert list(report.record["fits"]) == [
        "two factors, minus",
        "two factors, plus",
        "without text",
        "with text",
    ]
    assert set(report.figures) == {"fit", "factors", "loadings", "recovery"}
