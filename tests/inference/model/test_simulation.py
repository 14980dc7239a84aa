"""Simulation applies a model's `prepare` and `unit`, as fitting does."""

from dataclasses import replace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from support import AR, MAX_Z_SCORE, VOLATILITY, noisy_ar

import latentzoo as lz
from latentzoo.models.returns import standardize_columns

ROWS = pd.DataFrame({"x": np.arange(40.0)})


def regression(unit):
    level = numpyro.sample("level", dist.Normal(0, unit))
    return lz.StateSpace(
        initial=dist.Normal(0, 0.1 * unit),
        transition=lambda state, step: dist.Normal(0, 0.1 * unit),
        observe=lambda state, step: {"y": dist.Normal(level + state + step.data["x"], 0.1 * unit)},
    )


PLAIN = lz.Model(regression, "regression")


@pytest.mark.parametrize(
    "prepare",
    [
        lambda data: data.assign(x=data["x"] / 10 - 2),
        lambda data: data.assign(x=data["x"] / 10 - 2, y=100 * data["y"] - data["x"]),
        lambda data: data.assign(x=data["x"] / 10 - 2, y=np.log(data["y"])),
    ],
    ids=["covariate", "affine", "logarithm"],
)
def test_simulate_returns_data_that_prepare_turns_into_the_programs(prepare):
    data = lz.simulate(replace(PLAIN, prepare=prepare), {"level": 0.5}, ROWS).data
    expected = lz.simulate(PLAIN, {"level": 0.5}, ROWS / 10 - 2).data
    pd.testing.assert_series_equal(data["x"], ROWS["x"])
    pd.testing.assert_frame_equal(prepare(data), expected, rtol=1e-8)


def test_simulate_warns_if_prepare_has_no_inverse():
    model = replace(PLAIN, prepare=lambda data: data.assign(y=np.log(data["price"]).diff()))
    with pytest.warns(UserWarning, match="no inverse"):
        data = lz.simulate(model, {"level": 0.5}, ROWS).data
    assert list(data.columns) == ["x", "y"]


def test_simulate_and_prior_predictive_apply_the_unit():
    scaled = replace(PLAIN, unit=lambda data: 100.0)
    data = lz.simulate(scaled, None, 0 * ROWS).data
    np.testing.assert_allclose(data, 100 * lz.simulate(PLAIN, None, 0 * ROWS).data)
    medians = [
        lz.prior_predictive(model, data).table["median"]["y", "standard deviation"]
        for model in (scaled, PLAIN)
    ]
    assert medians[0] == pytest.approx(100 * medians[1])


def test_simulate_sv_standardizes_inputs_and_takes_the_unit_of_rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"news": rng.poisson(500, 300).astype(float), "returns": rng.normal(0, 0.01, 300)})
    model = lz.models.sv(inputs=["news"]).fix(phi=0.9, sigma=1e-6, **{"news.slope": 0.2})
    simulation = lz.simulate(model, None, rows)
    deviations = simulation.states["log_variance"] - simulation.params["mu"]
    expected = 0.2 * standardize_columns(simulation.data, ["news"])["news"]
    np.testing.assert_allclose((deviations.shift(-1) - 0.9 * deviations)[:-1], expected[:-1], atol=1e-4)
    assert simulation.params["mu"] == pytest.approx(
        lz.simulate(model, None, rows[["news"]]).params["mu"] - np.log(1e4)
    )


def test_simulate_beta_renames_the_market_and_adds_the_risk_free_rate():
    rows = pd.DataFrame({"market": np.random.default_rng(0).normal(size=50), "RF": 5.0})
    model = lz.models.pmr_beta(dynamics="constant", noise="gaussian")
    simulation = lz.simulate(model, {"alpha": 0.0, "noise": 1e-6}, rows)
    expected = 5.0 + simulation.states["beta"] * rows["market"]
    np.testing.assert_allclose(simulation.data["returns"], expected, atol=1e-4)


def test_simulated_returns_have_leverage_although_the_template_has_none():
    params = VOLATILITY | {"mean": 0.0, "rho": -0.8}
    simulation = lz.simulate(lz.models.sv(leverage=True), params, 2000)
    log_variance = simulation.states["log_variance"]
    shocks = simulation.data["returns"] * np.exp(-log_variance / 2)
    correlation = shocks.corr(log_variance.shift(-1) - 0.95 * log_variance)
    assert correlation == pytest.approx(-0.8, abs=MAX_Z_SCORE * (1 - 0.8**2) / 2000**0.5)


def test_simulate_noisy_ar_has_declared_moments():
    simulation = lz.simulate(noisy_ar, AR, 40_000, seed=0)
    states = simulation.states["state"]
    errors = simulation.data["y"] - states
    assert states.autocorr() == pytest.approx(0.8, abs=MAX_Z_SCORE * 0.6 / 200)
    assert errors.std() == pytest.approx(0.5, abs=MAX_Z_SCORE * 0.5 / 283)
    assert simulation.data.attrs["simulated"]


def test_simulate_without_params_draws_from_prior():
    assert -1 < lz.simulate(noisy_ar, None, 5).params["phi"] < 1


def test_simulate_params_outside_support_raises():
    with pytest.raises(lz.ModelError, match="'shock' is outside"):
        lz.simulate(noisy_ar, AR | {"shock": -1.0}, 5)
