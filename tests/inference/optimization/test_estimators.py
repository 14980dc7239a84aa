"""Maximum likelihood through `fit`, with deterministic and particle filters."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from support import AR, VOLATILITY, local_level, noisy_ar, volatility

import latentzoo as lz
from latentzoo.inference.estimation.context import Task
from latentzoo.inference.optimization import estimators
from latentzoo.inference.optimization.ranking import rank_modes


def test_mle_with_kalman_filter_matches_statsmodels():
    data = lz.simulate(noisy_ar, AR, 400, seed=0).data
    fit = lz.fit(noisy_ar, data)
    reference = sm.tsa.SARIMAX(data["y"], order=(1, 0, 0), measurement_error=True).fit(
        disp=False, cov_type="approx", pgtol=1e-9, factr=1
    )
    phi, noise, shock = reference.params
    assert fit.converged
    assert fit.params == pytest.approx({"phi": phi, "shock": shock**0.5, "noise": noise**0.5}, rel=2e-3)
    assert (fit.loglik, fit.aic, fit.bic) == pytest.approx(
        (reference.llf, reference.aic, reference.bic), abs=1e-3
    )
    expected_errors = reference.bse.to_numpy() / [1, 2 * noise**0.5, 2 * shock**0.5]
    np.testing.assert_allclose(fit.summary()["se"][["phi", "noise", "shock"]], expected_errors, rtol=0.01)
    assert fit.params == lz.fit(noisy_ar, data).params


def test_mle_with_informative_prior_is_unchanged():
    data = lz.simulate(noisy_ar, AR, 400, seed=0).data
    informative_model = noisy_ar.with_priors(shock=dist.LogNormal(1, 0.01))
    assert lz.fit(informative_model, data).params == pytest.approx(lz.fit(noisy_ar, data).params, rel=5e-3)


@pytest.mark.parametrize("filter_name", ["guided", "bootstrap"])
@pytest.mark.thorough
def test_mle_with_particle_filter_matches_grid_optimum(filter_name):
    data = lz.simulate(volatility, VOLATILITY, 500, seed=1).data
    exact = lz.fit(volatility, data)
    fit = lz.fit(volatility, data, filter=filter_name)
    assert (exact.run.filter, fit.run.filter, fit.converged) == ("grid", filter_name, True)
    assert lz.loglik(volatility, data, fit.params) > exact.loglik - 0.1  # the loss that convergence allows
    np.testing.assert_allclose(fit.summary()["se"], exact.summary()["se"], rtol=0.15)


@pytest.mark.thorough
def test_mle_with_decimal_returns_shifts_only_the_level():
    data = lz.simulate(volatility, VOLATILITY, 500, seed=1).data
    percent = lz.fit(volatility, data).params
    decimal = lz.fit(volatility, data / 100).params
    assert decimal == pytest.approx(percent | {"mu": percent["mu"] - np.log(1e4)}, abs=5e-3)


@pytest.mark.thorough
def test_mle_with_biased_surrogate_maximizes_declared_likelihood():
    @lz.model
    def square():
        shock = numpyro.sample("shock", dist.HalfNormal(1))
        noise = numpyro.sample("noise", dist.HalfNormal(1))
        return lz.StateSpace(
            initial=dist.Normal(0, 0.5),
            transition=lambda x, step: dist.Normal(0.9 * x, shock),
            observe=lambda x, step: {"y": dist.Normal(x**2, noise)},
        )

    data = lz.simulate(square, {"shock": 0.2, "noise": 0.15}, 300, seed=0).data
    exact = lz.fit(square, data)
    # An unused second state component prevents the grid filter from guiding the search.
    padded = lz.model(lambda: _add_unused_component(square.program()))
    fit = lz.fit(padded, data, filter="guided")
    assert (fit.run.filter, fit.converged) == ("guided", True)
    assert lz.loglik(square, data, fit.params) > exact.loglik - 0.1
    assert lz.loglik(square, data, fit.starts.iloc[0][["shock", "noise"]].to_dict()) < exact.loglik - 0.5
    np.testing.assert_allclose(fit.summary()["se"], exact.summary()["se"], rtol=0.15)


def _add_unused_component(space):
    return lz.StateSpace(
        initial={"x": space.initial, "idle": dist.Normal(0, 1)},
        transition=lambda state, step: {"x": space.transition(state["x"], step), "idle": dist.Normal(0, 1)},
        observe=lambda state, step: space.observe(state["x"], step),
    )


@pytest.mark.thorough
def test_mle_without_surrogate_reaches_exact_maximum():
    @lz.model
    def outliers():
        p = numpyro.sample("p", dist.Beta(2, 8))
        size = numpyro.sample("size", dist.LogNormal(1, 0.5))
        components = {"jump": dist.Bernoulli(p), "level": dist.Normal(0, 0.8)}
        return lz.StateSpace(
            initial=components,
            transition=lambda x, step: components,
            observe=lambda x, step: {"y": dist.Normal(x["level"], jnp.where(x["jump"], size, 0.6))},
        )

    data = lz.simulate(outliers, {"p": 0.2, "size": 4.0}, 150, seed=0).data

    def compute_exact_loglik(p, size):
        return np.log(
            p * stats.norm.pdf(data["y"], 0, np.hypot(size, 0.8)) + (1 - p) * stats.norm.pdf(data["y"])
        ).sum()

    expected = optimize.minimize(
        lambda theta: -compute_exact_loglik(*theta), [0.2, 4.0], bounds=[(0.01, 0.99), (0.1, 20)]
    )
    fit = lz.fit(outliers, data, starts=2, filter="rao-blackwell")
    assert (fit.run.filter, fit.converged) == ("rao-blackwell", True)
    assert compute_exact_loglik(**fit.params) > -expected.fun - 0.1


def test_mle_with_estimate_on_bound_reports_boundary():
    alternating = pd.DataFrame(
        {"y": np.resize([1.0, -1.0], 100) + np.random.default_rng(0).normal(0, 0.1, 100)}
    )
    fit = lz.fit(local_level, alternating)
    assert (fit.converged, fit.boundary) == (True, ["shock"])
    assert "shock on a boundary" in fit.status
    assert fit.summary().loc["shock", "note"] == "at lower bound"
    assert np.isnan(fit.summary().loc["shock", "se"])
    assert fit.params["noise"] == pytest.approx(alternating["y"].var(), rel=2e-3)
    single_parameter_fit = lz.fit(local_level.fix(noise=1.0), alternating)
    assert (single_parameter_fit.converged, single_parameter_fit.boundary) == (True, ["shock"])


def test_mle_with_start_near_bound_reaches_interior_optimum():
    data = pd.DataFrame(
        {
            "y": lz.simulate(noisy_ar, AR, 200, seed=0).states["state"].cumsum() / 10
            + np.random.default_rng(0).normal(size=200)
        }
    )
    fit = lz.fit(local_level, data, starts=1, start={"shock": 1e-14})
    assert fit.loglik == pytest.approx(lz.fit(local_level, data).loglik, abs=1e-3)
    assert not fit.boundary


def test_mle_after_timeout_is_not_converged_and_not_called_unidentified(monkeypatch):
    ranked_results = []

    def rank_and_expire(result):
        ranked_results.append(result)
        return rank_modes(result)

    monkeypatch.setattr(estimators, "rank_modes", rank_and_expire)
    monkeypatch.setattr(Task, "is_timed_out", property(lambda task: bool(ranked_results)))
    with pytest.warns(lz.ConvergenceWarning, match="time limit ran out.*raise seconds="):
        fit = lz.fit(noisy_ar, lz.simulate(noisy_ar, AR, 200, seed=0).data)
    assert fit.loglik == pytest.approx(fit.starts["loglik"].max())
    assert fit.summary()["se"].isna().all()
    assert set(fit.summary()["note"]) == {"not converged"}


def test_mle_with_timeout_before_any_search_raises():
    with pytest.raises(lz.InferenceError, match="raise seconds="):
        lz.fit(noisy_ar, lz.simulate(noisy_ar, AR, 200, seed=0).data, seconds=1e-9)


@pytest.mark.parametrize("level", [3.0, 0.0, 2e5])
def test_mle_with_constant_series_reports_unbounded_likelihood(level):
    with pytest.warns(lz.ConvergenceWarning, match="unbounded towards a bound of"):
        fit = lz.fit(local_level, pd.DataFrame({"y": np.full(100, level)}))
    assert fit.summary()["se"].isna().all()


def test_mle_with_tiny_units_is_neither_unbounded_nor_on_boundary():
    unit = 1e-15
    data = lz.simulate(noisy_ar, AR, 200, seed=0).data
    params = lz.fit(noisy_ar, data).params
    expected = params | {name: unit * params[name] for name in ("shock", "noise")}
    fit = lz.fit(noisy_ar, unit * data)
    assert (fit.converged, fit.boundary) == (True, [])
    assert fit.params == pytest.approx(expected, rel=0.01, abs=0)


def test_mle_with_unidentified_parameters_is_not_converged():
    @lz.model
    def redundant():
        a = numpyro.sample("a", dist.Normal(0, 1))
        b = numpyro.sample("b", dist.Normal(0, 1))
        noise = numpyro.sample("noise", dist.HalfNormal(1))
        return lz.StateSpace(
            initial=dist.Normal(0, 1),
            transition=lambda x, step: dist.Normal(0.5 * x, 0.3),
            observe=lambda x, step: {"y": dist.Normal(x + a + b, noise)},
        )

    with pytest.warns(lz.ConvergenceWarning, match="flat along a, b"):
        fit = lz.fit(redundant, lz.simulate(noisy_ar, AR, 100, seed=0).data)
    assert not fit.converged
    assert "NOT CONVERGED" in repr(fit)
    assert fit.summary()["se"].isna().tolist() == [True, True, False]


def test_mle_with_invalid_arguments_names_the_cause():
    data = lz.simulate(noisy_ar, AR, 20).data
    with pytest.raises(lz.DataError, match="no option 'strats'; did you mean 'starts'"):
        lz.fit(noisy_ar, data, strats=3)
    with pytest.raises(lz.DataError, match="every observation is missing"):
        lz.fit(noisy_ar, data * np.nan)
    with pytest.raises(lz.ModelError, match="'noise' is outside the support"):
        lz.fit(noisy_ar, data, start={"noise": -1.0})
