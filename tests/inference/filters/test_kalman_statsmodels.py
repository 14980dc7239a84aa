"""The Kalman filter on textbook models with zero, singular or diffuse variances, against statsmodels."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.tsa.statespace.mlemodel import MLEModel
from support import MAX_Z_SCORE, select_statistic

import latentzoo as lz
from latentzoo.inference.filters.kalman import loglik
from latentzoo.inference.prediction.forecasting import predict_rows

LOG_2PI = np.log(2 * np.pi)


@lz.model
def arma():
    ar = numpyro.sample("ar", dist.Uniform(-1, 1).expand([2]))
    ma = numpyro.sample("ma", dist.Uniform(-1, 1))
    variance = numpyro.sample("variance", dist.HalfNormal(5))
    matrix = jnp.array([[ar[0], 1], [ar[1], 0]])
    selection = jnp.array([1, ma])
    return lz.StateSpace(
        initial=lz.Stationary(2),
        transition=lambda x, step: dist.MultivariateNormal(
            matrix @ x, variance * jnp.outer(selection, selection)
        ),
        observe=lambda x, step: {"y": dist.Delta(x[0])},
    )


def name_arma_params(values):
    return {"ar": np.array(values[:2]), "ma": values[2], "variance": values[3]}


def simulate_arma(seed, row_count=60):
    rng = np.random.default_rng(seed)
    y = sm.tsa.arma_generate_sample(
        [1, -0.5, 0.3], [1, 0.4], row_count, distrvs=rng.standard_normal, burnin=50
    )
    y[[0, 7, 8, 30]] = np.nan
    # With a tolerance, statsmodels freezes its gain before it has converged.
    return pd.DataFrame({"y": y}), sm.tsa.SARIMAX(y, order=(2, 0, 1), tolerance=0)


def assert_states_match(run, expected, first_row=0, atol=1e-7):
    """Filtered and predicted states are compared from `first_row`, where they become proper."""
    for kind, start in [("smoothed", 0), ("filtered", first_row), ("predicted", first_row)]:
        rows = slice(start, len(run.data))
        states = run.states(kind)
        means = getattr(expected, f"{kind}_state").T
        variances = np.diagonal(getattr(expected, f"{kind}_state_cov"))
        np.testing.assert_allclose(select_statistic(states, "mean")[rows], means[rows], atol=atol)
        np.testing.assert_allclose(select_statistic(states, "sd")[rows] ** 2, variances[rows], atol=atol)


@given(st.integers(0, 1000), st.floats(-0.6, 0.6), st.floats(-0.3, 0.3), st.floats(-0.99, 0.99))
def test_kalman_arma_loglik_and_gradient_match_statsmodels(seed, first_ar, second_ar, ma):
    data, reference = simulate_arma(seed)
    values = np.array([first_ar, second_ar, ma, 1.3])
    likelihood = lz.Likelihood(arma, data)
    assert likelihood(name_arma_params(values)) == pytest.approx(reference.loglike(values), abs=1e-8)
    gradient = likelihood.gradient(name_arma_params(values))
    np.testing.assert_allclose(
        np.hstack(list(gradient.values())), reference.score(values), rtol=1e-5, atol=1e-5
    )


@pytest.mark.thorough
def test_kalman_arma_states_scores_and_forecast_match_statsmodels():
    data, reference = simulate_arma(0)
    values = [0.5, -0.3, 0.4, 1.3]
    expected = reference.smooth(values)
    run = lz.run_filter(arma, data, name_arma_params(values))
    assert_states_match(run, expected)
    np.testing.assert_allclose(run.scores["y"].fillna(0), expected.llf_obs, atol=1e-9)
    forecast = run.forecast(3, draws=8192)["y"]
    expected_forecast = expected.get_forecast(3)
    max_error = MAX_Z_SCORE * expected_forecast.se_mean / np.sqrt(8192)
    np.testing.assert_array_less(np.abs(forecast["mean"] - expected_forecast.predicted_mean), max_error)
    np.testing.assert_array_less(np.abs(forecast["sd"] - expected_forecast.se_mean), max_error)
    scores = predict_rows(run._posterior, first_origin=40, horizon=3, draw_count=8, series=["y"]).scores
    for origin in (40, 57):
        prediction = expected.get_prediction(origin, origin + 2, dynamic=True)
        density = stats.norm(prediction.predicted_mean[-1], prediction.se_mean[-1])
        np.testing.assert_allclose(scores[origin - 40], density.logpdf(data["y"][origin + 2]), atol=1e-9)


@pytest.mark.thorough
def test_fit_arma_reaches_statsmodels_maximum():
    data, reference = simulate_arma(0)
    expected = reference.fit(disp=False)
    fit = lz.fit(arma, data)
    assert fit.converged
    assert fit.loglik == pytest.approx(expected.llf, abs=1e-3)
    np.testing.assert_allclose(np.hstack(list(fit.params.values())), expected.params, atol=0.02)


@pytest.mark.thorough
def test_kalman_structural_model_without_irregular_matches_statsmodels():
    """The level has no noise of its own, so the first observation is a constraint on diffuse coordinates."""

    def transition(x, step):
        season = jnp.append(-x["season"].sum(), x["season"][:-1])
        return {
            "level": dist.Delta(x["level"] + x["slope"]),
            "slope": dist.Normal(x["slope"], 0.3),
            "season": dist.Normal(season, np.array([0.0, 0.0, 0.0])),
        }

    model = lz.model(
        lambda: lz.StateSpace(
            initial={"level": lz.Diffuse(), "slope": lz.Diffuse(), "season": lz.Diffuse(3)},
            transition=transition,
            observe=lambda x, step: {"y": dist.Normal(x["level"] + x["season"][0], 0.0)},
        )
    )
    y = np.random.default_rng(0).normal(size=40).cumsum()
    y[[2, 20]] = np.nan
    reference = sm.tsa.UnobservedComponents(
        y,
        level=True,
        trend=True,
        stochastic_trend=True,
        seasonal=4,
        stochastic_seasonal=False,
        use_exact_diffuse=True,
    )
    expected = reference.smooth([0.09])
    run = lz.run_filter(model, pd.DataFrame({"y": y}), {})
    assert run.loglik == pytest.approx(expected.llf + 5 * LOG_2PI / 2, abs=1e-7)
    assert_states_match(run, expected, first_row=7)


@pytest.mark.thorough
def test_kalman_time_varying_regression_matches_statsmodels():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(50), rng.normal(size=50), np.arange(50) >= 20])
    y = np.where(rng.random(50) < 0.1, np.nan, rng.normal(size=50).cumsum())
    shock_sd = np.array([0.5, 0.2, 0.0])
    model = lz.model(
        lambda: lz.StateSpace(
            initial=lz.Diffuse(3),
            transition=lambda b, step: dist.Normal(b, shock_sd),
            observe=lambda b, step: {
                "y": dist.Normal(b[0] + b[1] * step.data["x"] + b[2] * step.data["dummy"], 0.7)
            },
        )
    )
    reference = MLEModel(y, 3, initialization="diffuse")
    reference["design"] = x.T[None]
    reference["obs_cov"] = [[0.49]]
    reference["transition"] = reference["selection"] = np.eye(3)
    reference["state_cov"] = np.diag(shock_sd**2)
    expected = reference.ssm.smooth()
    run = lz.run_filter(model, pd.DataFrame({"y": y, "x": x[:, 1], "dummy": x[:, 2]}), {})
    assert run.loglik == pytest.approx(expected.llf + 3 * LOG_2PI / 2, abs=1e-8)
    assert_states_match(run, expected, first_row=23)
    is_improper = np.isinf(select_statistic(run.states("filtered"), "sd")[5:20])
    assert (is_improper == [False, False, True]).all()


@pytest.mark.thorough
@pytest.mark.parametrize("missing_fraction", [0.0, 0.2])
def test_kalman_dynamic_factor_model_in_blocks_matches_statsmodels(monkeypatch, missing_fraction):
    """Five factors of order two, so half of the state has no noise and no loading."""
    factor_count = 5
    series_count = 24
    dimension = 2 * factor_count
    monkeypatch.setattr(loglik, "MAX_BLOCK_VALUES", 16 * (dimension + series_count) ** 2)
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(series_count, factor_count))
    coefficients = 0.15 * rng.normal(size=(factor_count, dimension))
    matrix = np.vstack([coefficients, np.eye(factor_count, dimension)])
    selection = np.eye(dimension, factor_count)

    @lz.model
    def dynamic_factors():
        loadings = numpyro.sample("loadings", dist.Normal(0, 1).expand([series_count, factor_count]))
        variances = numpyro.sample("variances", dist.HalfNormal(1).expand([series_count]))
        return lz.StateSpace(
            initial=lz.Stationary(dimension),
            transition=lambda x, step: dist.LowRankMultivariateNormal(
                matrix @ x, selection, np.zeros(dimension)
            ),
            observe=lambda x, step: {
                tuple(range(series_count)): dist.Normal(loadings @ x[:factor_count], variances**0.5)
            },
        )

    y = np.where(
        rng.random((70, series_count)) < missing_fraction, np.nan, rng.normal(size=(70, series_count))
    )
    params = {"loadings": loadings, "variances": rng.uniform(0.5, 2, series_count)}
    reference = sm.tsa.DynamicFactor(y, k_factors=factor_count, factor_order=2, tolerance=0)
    values = np.concatenate([loadings.ravel(), params["variances"], coefficients.ravel()])
    expected = reference.smooth(values, cov_type="none")
    likelihood = lz.Likelihood(dynamic_factors, pd.DataFrame(y))
    assert likelihood(params) == pytest.approx(expected.llf, abs=1e-8)
    gradient = np.concatenate([field.ravel() for field in likelihood.gradient(params).values()])
    direction = np.append(rng.normal(size=len(gradient)), np.zeros(coefficients.size))
    slope = (
        reference.loglike(values + 1e-6 * direction) - reference.loglike(values - 1e-6 * direction)
    ) / 2e-6
    assert gradient @ direction[: len(gradient)] == pytest.approx(slope, rel=1e-6)
    if missing_fraction:
        run = lz.run_filter(dynamic_factors, pd.DataFrame(y), params)
        assert_states_match(run, expected)
        np.testing.assert_allclose(run.joint_scores(), expected.llf_obs, atol=1e-9)
        products = run.expect(lambda state_space, x, step: x[0] * x[7])
        expected_products = expected.smoothed_state_cov[0, 7] + expected.smoothed_state[[0, 7]].prod(axis=0)
        np.testing.assert_allclose(products, expected_products, atol=1e-9)
