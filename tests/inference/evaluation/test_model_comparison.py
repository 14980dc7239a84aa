"""The ranking of fitted models."""

import numpy as np
import pytest
from evaluation_support import TRUE_MODEL, WHITE_NOISE_MODEL, simulate_autoregression

import latentzoo as lz


@pytest.fixture(scope="module")
def data():
    return simulate_autoregression(240)


@pytest.mark.thorough
@pytest.mark.parametrize(("method", "criteria"), [("mle", {"AIC", "BIC"}), ("smc", {"log-evidence", "DIC"})])
def test_compare_by_every_criterion_prefers_true_model(data, method, criteria):
    fits = {"white": lz.fit(WHITE_NOISE_MODEL, data, method), "true": lz.fit(TRUE_MODEL, data, method)}
    comparison = lz.compare(fits, holdout=0.5, refit=120)
    assert set(comparison.table.index.unique("criterion")) == {"leave-future-out score", *criteria}
    white_noise_rows = comparison.table.xs("white", level="model")
    assert (white_noise_rows["gap"].abs() > 2 * white_noise_rows["gap_se"]).all()
    assert comparison.best == "true"
    assert comparison.backtest.table.loc["white", "p_score"] < 0.05
    assert len(lz.plot(comparison.backtest).axes) == 3


@pytest.mark.thorough
def test_compare_with_additional_series_scores_only_shared_series(data):
    data = data.assign(news=np.random.default_rng(0).normal(0, 50, len(data)))
    plain_fit = lz.fit(TRUE_MODEL, data)
    news_fit = lz.fit(TRUE_MODEL.observe("news", lz.models.linear_link("news")), data)
    comparison = lz.compare({"plain": plain_fit, "news": news_fit}, refit=60)
    assert news_fit.loglik < plain_fit.loglik - 1000
    assert list(comparison.table.index.unique("criterion")) == ["leave-future-out score"]
    assert comparison.table["gap"].abs().max() < 2
    assert "different series" in repr(comparison)


def test_compare_fits_to_different_data_raises_data_error(data):
    fit = lz.fit(TRUE_MODEL, data)
    with pytest.raises(lz.DataError, match="different rows"):
        lz.compare({"all": fit, "fewer": lz.fit(TRUE_MODEL, data[1:])})
    with pytest.raises(lz.DataError, match="different units"):
        lz.compare({"original": fit, "doubled": lz.fit(TRUE_MODEL, 2 * data)})
