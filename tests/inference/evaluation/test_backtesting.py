"""A backtest's forecasts against exact ones, and their freedom from look-ahead."""

import time

import numpy as np
import pandas as pd
import pytest
from evaluation_support import TRUE_MODEL, simulate_autoregression
from scipy import stats
from support import MAX_Z_SCORE

import latentzoo as lz
from latentzoo.inference.runtime.compilation import get_compile_seconds

DRAW_COUNT = 4096  # of each forecast


@pytest.fixture(scope="module")
def data():
    return simulate_autoregression(240)


def compute_exact_forecast(history, params, horizon):
    """The distribution of the value `horizon` rows after `history`, from the dense covariance."""
    indices = np.r_[np.arange(len(history)), len(history) + horizon - 1]
    state_variance = params["shock"] ** 2 / (1 - params["phi"] ** 2)
    covariance = state_variance * params["phi"] ** np.abs(indices[:, None] - indices)
    covariance += 0.25 * np.eye(len(indices))
    gain = np.linalg.solve(covariance[:-1, :-1], covariance[-1, :-1])
    return stats.norm(gain @ history, (covariance[-1, -1] - gain @ covariance[-1, :-1]) ** 0.5)


@pytest.mark.thorough
@pytest.mark.parametrize(("horizon", "window"), [(1, None), (3, 100)])
def test_backtest_forecasts_match_exact_forecasts_from_earlier_rows(data, horizon, window):
    result = lz.backtest(TRUE_MODEL, data, start=data.index[200], refit=15, horizon=horizon, window=window)
    forecasts = result.forecasts["noisy_ar"]["y"]
    assert list(forecasts.index) == list(data.index[199 + horizon :])
    window_start = 215 - (window or 215)
    params = lz.fit(TRUE_MODEL, data[window_start:215]).params
    tolerance = MAX_Z_SCORE / DRAW_COUNT**0.5
    score_tolerance = 2e-3 if horizon == 1 else 2 * tolerance
    for origin in (215, 229):
        expected = compute_exact_forecast(data["y"][window_start:origin], params, horizon)
        row = forecasts.loc[data.index[origin + horizon - 1]]
        z = (row["observed"] - expected.mean()) / expected.std()
        crps = expected.std() * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
        assert row["log_score"] == pytest.approx(expected.logpdf(row["observed"]), abs=score_tolerance)
        assert [row["mean"], row["crps"], row["pit"]] == pytest.approx(
            [expected.mean(), crps, stats.norm.cdf(z)], abs=tolerance * expected.std()
        )
        assert row["upper"] == pytest.approx(expected.ppf(0.975), abs=3 * tolerance * expected.std())


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["mle", "mcmc"])
def test_backtest_with_changed_later_rows_keeps_earlier_forecasts_and_compiled_code(data, method):
    original = lz.backtest(TRUE_MODEL, data, refit=30, method=method).forecasts["noisy_ar"]
    changed_data = data.copy()
    changed_data.iloc[195:] += 3
    changed = lz.backtest(TRUE_MODEL, changed_data, refit=30, method=method).forecasts["noisy_ar"]
    pd.testing.assert_frame_equal(original[:15], changed[:15], check_exact=True)
    assert original["y"]["mean"].iloc[15] == changed["y"]["mean"].iloc[15]
    assert original["y"]["mean"].iloc[16] != changed["y"]["mean"].iloc[16]

    start_time = time.time()
    lz.backtest(TRUE_MODEL, data, start=data.index[60], refit=70, method=method)
    assert get_compile_seconds(start_time) == 0
