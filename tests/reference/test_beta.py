import pytest
from support import MAX_Z_SCORE

import latentzoo as lz

pytestmark = pytest.mark.real_data
PARAMS = {
    "alpha": 0,
    "mean": 1,
    "phi": 0.9,
    "jump_probability": 0.02,
    "jump_size": 1.5,
    "wander": 0.05,
    "noise": 1.4,
}
EXACT_LOGLIK = -2002.851


def test_pmr_beta_bp_matches_reference_loglik(real_data_directory):
    factors = lz.datasets.read_factors(
        real_data_directory / "markets/french/F-F_Research_Data_Factors_daily.CSV"
    )
    returns = lz.datasets.read_returns(real_data_directory / "markets/stocks/BP.csv")
    data = lz.datasets.with_factors(returns, factors).loc["2008":"2011"]
    model = lz.models.pmr_beta(noise="gaussian")
    assert lz.loglik(model, data, PARAMS, filter="collapsed") == pytest.approx(-2005.748, abs=1e-3)
    assert lz.loglik(model, data, PARAMS) == pytest.approx(EXACT_LOGLIK, abs=0.005)
    loglik, standard_error = lz.Likelihood(model, data, filter="rao-blackwell").estimate(PARAMS)
    assert abs(loglik - EXACT_LOGLIK) < MAX_Z_SCORE * standard_error < 0.4
