"""Structural variants, against the dense joint density of the same models."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats
from support import AR, VOLATILITY, build_model, noisy_ar

import latentzoo as lz

ROW_COUNT = 30
DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(ROW_COUNT, 4)), columns=["y", "a", "b", "news"])
DATA.loc[[3, 4, 17], "y"] = np.nan
LAGS = np.abs(np.subtract.outer(np.arange(ROW_COUNT), np.arange(ROW_COUNT)))
STATE_COVARIANCE = AR["shock"] ** 2 / (1 - AR["phi"] ** 2) * AR["phi"] ** LAGS


def compute_dense_loglik(values, covariance, mean=0.0):
    is_observed = ~np.isnan(values)
    block = np.ix_(is_observed, is_observed)
    return stats.multivariate_normal(cov=covariance[block]).logpdf((values - mean)[is_observed])


def list_parameter_names(model, data=DATA):
    return [slot.name for slot in lz.Likelihood(model, data).traced_model.layout.parameters]


def move_cycle(state, step):
    return dist.Normal(numpyro.sample("decay", dist.Uniform(-1, 1)) * state["cycle"], 0.4)


def observe_sum(state, step):
    return dist.Normal(state["state"] + state["cycle"], numpyro.sample("noise", dist.HalfNormal(1)))


WITH_ERRORS = noisy_ar.with_ar_errors("y")
WITH_CYCLE = noisy_ar.with_state("cycle", lz.Stationary(), move_cycle).with_observation("y", observe_sum)


@given(st.floats(-0.95, 0.95))
def test_with_ar_errors_matches_dense_density_by_kalman_filter(persistence):
    likelihood = lz.Likelihood(WITH_ERRORS, DATA)
    expected = compute_dense_loglik(
        DATA["y"].to_numpy(), STATE_COVARIANCE + AR["noise"] ** 2 * persistence**LAGS
    )
    assert likelihood.filters[0].name == "kalman"
    assert likelihood(AR | {"error.persistence": persistence}) == pytest.approx(expected, abs=1e-8)


@given(st.floats(-0.95, 0.95))
def test_with_state_and_observation_match_dense_density_by_kalman_filter(decay):
    likelihood = lz.Likelihood(WITH_CYCLE, DATA)
    covariance = STATE_COVARIANCE + 0.16 / (1 - decay**2) * decay**LAGS + AR["noise"] ** 2 * np.eye(ROW_COUNT)
    assert likelihood.filters[0].name == "kalman"
    assert likelihood(AR | {"decay": decay}) == pytest.approx(
        compute_dense_loglik(DATA["y"].to_numpy(), covariance), abs=1e-8
    )


def test_with_transition_adds_input_to_mean():
    def add_news(distribution, state, step):
        effect = numpyro.sample("effect", dist.Normal(0, 1))
        return dist.Normal(distribution.loc + effect * step.data["news"], distribution.scale)

    @lz.model
    def walk():
        return lz.StateSpace(
            initial=dist.Normal(0, 1),
            transition=lambda x, step: dist.Normal(x, 1),
            observe=lambda x, step: {"y": dist.Normal(x, 1)},
        )

    mean = 0.7 * (DATA["news"].cumsum() - DATA["news"][0]).to_numpy()
    covariance = 1.0 + np.minimum.outer(np.arange(ROW_COUNT), np.arange(ROW_COUNT)) + np.eye(ROW_COUNT)
    loglik = lz.loglik(walk.with_transition("state", add_news), DATA, {"effect": 0.7})
    assert loglik == pytest.approx(compute_dense_loglik(DATA["y"].to_numpy(), covariance, mean), abs=1e-8)


def test_with_ar_errors_on_part_of_vector_keeps_links_on_unnamed_state():
    def observe_pair(x, step):
        return dist.Normal(jnp.array([x, -x]), np.array([0.3, 0.9]))

    def observe_news(x, step):
        return dist.Normal(2 * x, 1)

    model = noisy_ar.observe(("a", "b"), observe_pair).with_ar_errors("b").observe("news", observe_news)
    loadings = np.array([1, 1, -1, 2])
    identity = np.eye(ROW_COUNT)
    noise = linalg.block_diag(AR["noise"] ** 2 * identity, 0.09 * identity, 0.81 * 0.6**LAGS, identity)
    covariance = np.kron(np.outer(loadings, loadings), STATE_COVARIANCE) + noise
    expected = compute_dense_loglik(DATA.to_numpy().T.ravel(), covariance)
    assert lz.loglik(model, DATA, AR | {"error.persistence": 0.6}) == pytest.approx(expected, abs=1e-8)


def test_with_observation_drops_only_parameters_that_nothing_reads():
    @lz.model
    def nested():
        limit = numpyro.sample("limit", dist.HalfNormal(1))
        shock = numpyro.sample("shock", dist.Uniform(0, limit))
        noise = numpyro.sample("noise", dist.HalfNormal(numpyro.sample("noise_scale", dist.HalfNormal(1))))
        return lz.StateSpace(
            initial=dist.Normal(0, 1),
            transition=lambda x, step: dist.Normal(x, shock),
            observe=lambda x, step: {"y": dist.Normal(x, noise)},
        )

    def observe_laplace(x, step):
        return dist.Laplace(x, numpyro.sample("spread", dist.HalfNormal(1)))

    assert list_parameter_names(nested.with_observation("y", observe_laplace)) == ["limit", "shock", "spread"]
    assert list_parameter_names(WITH_CYCLE) == ["phi", "shock", "noise", "decay"]


@pytest.mark.parametrize(
    ("build_variant", "message"),
    [
        (lambda: noisy_ar.with_observation("a", observe_sum), "names 'a', which the model does not observe"),
        (lambda: noisy_ar.with_observation("y", dist.Normal(0, 1)), r"must be a function of \(state, step\)"),
        (lambda: noisy_ar.with_transition("level", lambda *_: None), "has no component 'level'"),
        (lambda: noisy_ar.with_transition("state", lambda *_: 0.0), "must give 'state' a distribution"),
        (lambda: noisy_ar.with_state("state", lz.Diffuse(), move_cycle), "already has a component 'state'"),
        (lambda: noisy_ar.with_state("trend", lz.Diffuse(), move_cycle), "test_modifications.py.*'cycle'"),
        (lambda: noisy_ar.with_ar_errors([]), "expects distinct column names"),
        (lambda: WITH_ERRORS.with_ar_errors("y"), "needs normal errors, but 'y' has a Delta"),
        (lambda: lz.models.lda(2).with_ar_errors("y"), "topic model has no state space"),
    ],
)
def test_variant_with_invalid_declaration_names_cause(build_variant, message):
    with pytest.raises(lz.ModelError, match=message):
        lz.Likelihood(build_variant(), DATA)


def test_variant_of_model_that_samples_in_transition_is_refused():
    model = build_model(
        dist.Normal(0, 1),
        lambda x, step: dist.Normal(x + numpyro.sample("shock", dist.Normal(0, 1)), 1),
        lambda x, step: {"y": dist.Normal(x, 1)},
    )
    with pytest.raises(lz.ModelError, match="`transition` samples 'shock'"):
        lz.Likelihood(model.with_ar_errors("y"), DATA)


def test_str_lists_parameters_states_and_series():
    assert str(WITH_CYCLE.fix(phi=0.5)).splitlines() == [
        "noisy_ar",
        "Parameters",
        "  phi   = 0.5",
        "  shock ~ HalfNormal(scale=1)",
        "  noise ~ HalfNormal(scale=1)",
        "  decay ~ Uniform(low=-1, high=1)",
        "States",
        "  state ~ Normal, starting from Stationary",
        "  cycle ~ Normal, starting from Stationary",
        "Observed",
        "  y ~ Normal",
    ]
    assert "sigma1 ~ Uniform(low=0, high=…)" in str(lz.models.yield_curve(maturities=[2, 10]))
    assert "ExpTransform(), AffineTransform(loc=2, scale=1))" in str(lz.models.sv(noise="t"))
    assert "depend on the data's columns" in str(lz.models.yield_curve())


@pytest.mark.thorough
def test_curve_with_ar_errors_recovers_persistence_and_reloads_without_model(tmp_path):
    model = lz.models.gaussian_affine(1, maturities=[2, 5, 10]).with_ar_errors([2, 5, 10])
    params = {"kappa1": 0.1, "sigma1": 0.8, "drift1": 0.3, "noise": 0.05, "error.persistence": 0.7}
    data = lz.simulate(model, params, pd.bdate_range("2020-01-01", periods=250), seed=0).data
    fit = lz.fit(model, data, starts=2)
    estimate = fit.estimates.loc["error.persistence"]
    assert abs(estimate["estimate"] - 0.7) < 4 * estimate["se"] < 0.2
    fit.save(tmp_path / "fit.nc")
    curves = lz.Curves(lz.load(tmp_path / "fit.nc"))
    assert curves.errors().stack().std() == pytest.approx(5, rel=0.3)
    np.testing.assert_allclose(curves.par(), curves.zero(), atol=0.3)


@pytest.mark.thorough
def test_volatility_variant_keeps_transition_function_and_value_at_risk():
    def add_curvature(distribution, state, step):
        return dist.Normal(distribution.loc - 0.02 * state["log_variance"] ** 3, distribution.scale)

    def observe_logistic(state, step):
        return dist.Logistic(0, numpyro.sample("scale", dist.HalfNormal(1)))

    model = lz.models.sv().fix(**VOLATILITY).with_transition("log_variance", add_curvature)
    data = pd.DataFrame({"returns": np.random.default_rng(0).logistic(size=100)})
    fit = lz.fit(model.with_observation("returns", observe_logistic), data, starts=1)
    assert list(fit.params) == ["scale"]
    expected = VOLATILITY["mu"] + VOLATILITY["phi"] * (2 - VOLATILITY["mu"]) - 0.16
    assert lz.transition_function(fit, [2.0])["mean"].item() == pytest.approx(expected)
    expected_risk = -stats.logistic(scale=fit.params["scale"]).ppf(0.01)
    assert lz.value_at_risk(fit)["var"].item() == pytest.approx(expected_risk, rel=0.03)
