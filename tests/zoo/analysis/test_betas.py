"""Betas, events and hedging errors, on simulated returns."""

import numpy as np
import pytest
import statsmodels.api as sm
from beta_support import JUMP_ROWS, JUMP_SIZES, simulate_jumping_beta

import latentzoo as lz

MODEL = lz.models.pmr_beta()
TRAINING_ROW_COUNT = 330


@pytest.fixture(scope="module", params=["mcmc", "smc", "mle"])
def fit(request):
    data, _ = simulate_jumping_beta()
    return lz.fit(MODEL, data[:TRAINING_ROW_COUNT], request.param, starts=2)


@pytest.mark.thorough
def test_events_on_simulated_jumps_recover_dates_sizes_and_half_life(fit):
    events = lz.Betas(fit).events()
    assert fit.converged
    np.testing.assert_allclose(fit.data.index.get_indexer(events.index), JUMP_ROWS, atol=3)
    np.testing.assert_allclose(events["size Mkt-RF"], JUMP_SIZES, atol=0.5)
    assert events["half_life"].between(12, 45).all()  # the true value is 23


@pytest.mark.thorough
def test_bands_on_simulated_jumps_cover_the_true_beta(fit):
    beta = simulate_jumping_beta()[1][:TRAINING_ROW_COUNT]
    band = lz.Betas(fit).bands()["Mkt-RF"]
    if fit.method == "mle":  # its band conditions on the estimated mean, which is checked separately
        assert fit.estimates.loc["mean", "lower"] < 1 < fit.estimates.loc["mean", "upper"]
        beta = beta - 1 + fit.params["mean"]
    assert ((band["lower"] < beta) & (beta < band["upper"])).mean() > 0.9


@pytest.mark.thorough
def test_hedging_errors_with_changed_later_rows_are_unchanged(fit):
    data, _ = simulate_jumping_beta()
    changed_data = data.assign(returns=data["returns"].mask(data.index > data.index[350], 9.0))
    betas = lz.Betas(fit)
    errors = betas.hedging_errors(data)
    assert errors.index[0] == data.index[TRAINING_ROW_COUNT]
    np.testing.assert_array_equal(errors[:21], betas.hedging_errors(changed_data)[:21])


def test_bands_of_constant_beta_match_statsmodels():
    data, _ = simulate_jumping_beta()
    model = lz.models.pmr_beta(dynamics="constant", noise="gaussian")
    betas = lz.Betas(lz.fit(model, data.assign(returns=data["returns"] + 0.3, RF=0.3)))
    expected = sm.OLS(data["returns"], sm.add_constant(data["Mkt-RF"])).fit().params["Mkt-RF"]
    assert betas.bands()["Mkt-RF"]["mean"].iloc[0] == pytest.approx(expected, abs=1e-3)
    assert betas.events().empty
