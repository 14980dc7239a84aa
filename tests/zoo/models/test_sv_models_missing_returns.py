"""A missing return passes no shock to the next log-variance."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import VOLATILITY

import latentzoo as lz

RETURNS = pd.DataFrame({"returns": [0.4, -3.0, np.nan, np.nan, np.nan, 0.5, 1.5, np.nan, -0.7, 0.2]})
SHARED_PARAMS = {"mean": 0.1, "rho": -0.7, "sigma": 0.3}
PROCESS_PARAMS = SHARED_PARAMS | {"amplitude": 0.3, "length": 2.0, "intercept": -0.05, "phi": 0.9}
CASES = {
    "sv": (lz.models.sv(leverage=True), VOLATILITY | SHARED_PARAMS),
    "gprsv": (lz.models.gprsv(basis=3), PROCESS_PARAMS | {"weights": np.array([0.5, -1.0, 1.0])}),
    "gp_vol": (
        lz.models.gp_vol(basis=(2, 3)),
        PROCESS_PARAMS | {"shock_length": 2.0, "weights": np.array([[0.5, -1.0, 2.0], [1.0, 0.3, -1.0]])},
    ),
}


def integrate_loglik(space):
    """Filter on a dense grid, and integrate each missing return out by the trapezoid rule."""
    grid = np.arange(-7, 9, 0.08)
    shocks = np.arange(-5, 5.1, 0.25)
    noise = SHARED_PARAMS["sigma"] * (1 - SHARED_PARAMS["rho"] ** 2) ** 0.5

    @jax.jit
    @jax.vmap
    def compute_means(log_variance, shock):
        returns = SHARED_PARAMS["mean"] + shock * jax.numpy.exp(log_variance / 2)
        step = lz.Step({}, {"returns": returns}, 1.0, {"returns": False})
        return space.transition({"log_variance": log_variance}, step)["log_variance"].loc

    def build_transition(shock):
        return 0.08 * stats.norm.pdf(grid, np.asarray(compute_means(grid, shock + 0 * grid))[:, None], noise)

    missing_transition = sum(0.25 * stats.norm.pdf(shock) * build_transition(shock) for shock in shocks)
    mass = 0.08 * np.exp(np.asarray(space.initial["log_variance"].log_prob(grid)))
    for value in RETURNS["returns"]:
        if np.isnan(value):
            mass = mass @ missing_transition
        else:
            mass = mass * stats.norm.pdf(value, SHARED_PARAMS["mean"], np.exp(grid / 2))
            total = mass.sum()
            mass = mass @ build_transition((value - SHARED_PARAMS["mean"]) * np.exp(-grid / 2))
    return np.log(total)


@pytest.mark.thorough
@pytest.mark.parametrize("name", CASES)
def test_loglik_with_missing_returns_matches_dense_integration(name):
    model, params = CASES[name]
    run = lz.run_filter(model, RETURNS, params, filter="grid")
    assert run.loglik == pytest.approx(integrate_loglik(run.state_space), abs=2e-3)


@pytest.mark.thorough
def test_forecast_after_a_missing_return_has_no_shock():
    model, params = CASES["sv"]
    run = lz.run_filter(model, RETURNS[:3], params, filter="grid")
    last = run.states("filtered")["log_variance"].iloc[-1]
    forecast = run.forecast(1, draws=100_000)["log_variance"].iloc[0]
    assert forecast["mean"] == pytest.approx(-0.5 + 0.95 * (last["mean"] + 0.5), abs=0.005)
    assert forecast["sd"] == pytest.approx(np.hypot(0.95 * last["sd"], 0.3), abs=0.005)
