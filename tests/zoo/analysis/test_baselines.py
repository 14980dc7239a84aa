"""GARCH against arch, and rolling least squares against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from arch import arch_model
from arch.univariate import GARCH, ConstantMean, StudentsT
from beta_support import simulate_jumping_beta
from scipy import stats
from statsmodels.regression.rolling import RollingOLS
from support import VOLATILITY, volatility

import latentzoo as lz

pytestmark = pytest.mark.thorough  # the tests share costly compiled code

SIMULATED = ConstantMean(None, volatility=GARCH(), distribution=StudentsT(seed=0))
DATA = pd.DataFrame({"returns": SIMULATED.simulate([0.1, 0.3, 0.12, 0.8, 7], 800)["data"]})


@pytest.mark.parametrize(("kind", "options"), [("gjr", {"o": 1}), ("egarch", {"vol": "EGARCH", "o": 1})])
@pytest.mark.parametrize("factor", [0.01, 1.0])
def test_garch_on_rescaled_returns_reports_estimates_and_risk_in_their_unit(kind, options, factor):
    data = factor * DATA
    backtest = lz.backtest(lz.Garch(kind, "t"), data, start=780, refit=20)
    estimates = backtest.refits.iloc[0].drop(["converged", "status"]).astype(float)
    maximum = arch_model(DATA["returns"][:780], dist="t", **options).fit(disp="off").loglikelihood
    model = arch_model(data["returns"][:780], dist="t", rescale=False, **options).fix(estimates.to_numpy())
    assert model.loglikelihood + 780 * np.log(factor) == pytest.approx(maximum, abs=0.05)
    scale = (model.forecast().variance.iloc[-1, 0] * (1 - 2 / estimates["nu"])) ** 0.5
    expected = -stats.t.ppf(0.01, estimates["nu"], estimates["mu"], scale)
    assert backtest.forecasts[f"{kind}-t"]["returns", "var"].iloc[0] == pytest.approx(expected, rel=1e-3)


@pytest.fixture(scope="module")
def sv_data():
    return lz.simulate(volatility, VOLATILITY, pd.bdate_range("2020-01-01", periods=500, name="date")).data


@pytest.fixture(scope="module")
def backtest(sv_data):
    forecasters = {"gjr": lz.Garch("gjr", "t"), "sv": lz.models.sv()}
    return lz.backtest(forecasters, sv_data, start=sv_data.index[400], refit=100, starts=1)


def test_garch_scores_in_backtest_match_arch_fitted_to_training_rows(backtest, sv_data):
    returns = sv_data["returns"]
    params = arch_model(returns[:400], o=1, dist="t").fit(disp="off").params
    volatilities = arch_model(returns, o=1, dist="t").fix(params).conditional_volatility[400:]
    scale = volatilities * (1 - 2 / params["nu"]) ** 0.5
    expected = stats.t.logpdf(returns[400:], params["nu"], params["mu"], scale)
    np.testing.assert_allclose(backtest.scores["gjr"], expected, atol=1e-3)
    assert set(backtest.risk()["expected"]) == {1.0}


def test_garch_two_step_score_in_decimals_is_near_one_step_score_in_percent(backtest, sv_data):
    decimal = lz.backtest(lz.Garch("gjr", "t"), sv_data / 100, start=sv_data.index[400], refit=100, horizon=2)
    expected = backtest.table.loc["gjr", "log_score"]
    assert decimal.table["log_score"].item() - np.log(100) == pytest.approx(expected, abs=0.05)


def test_qlike_against_a_models_variance_ranks_it_first_and_rejects_other_units(backtest):
    variances = backtest.forecasts["sv"]["returns"]["sd"] ** 2
    assert backtest.qlike(variances)["qlike"].idxmin() == "sv"
    with pytest.raises(lz.DataError, match="in the returns' units"):
        backtest.qlike(variances / 1e4)


def test_rolling_ols_matches_lagged_statsmodels_estimates():
    data, _ = simulate_jumping_beta()
    estimates = RollingOLS(data["returns"], sm.add_constant(data["Mkt-RF"]), 60).fit().params
    pd.testing.assert_series_equal(lz.rolling_ols(data, 60)["Mkt-RF"], estimates["Mkt-RF"].shift())
