"""Adding rows to a posterior by reweighting its draws."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import latentzoo as lz
from latentzoo.inference.model.parameters import get_parameter_space
from latentzoo.inference.posterior import continuation
from latentzoo.inference.posterior.mixture import Mixture

ROW_COUNT = 1200  # enough for windows
NEW_ROW_COUNT = 3


@lz.model
def local_level():
    scale = numpyro.sample("scale", dist.LogNormal(-2, 3))
    return lz.StateSpace(
        initial=dist.Normal(0, 3),
        transition=lambda x, step: dist.Normal(x, scale),
        observe=lambda x, step: {"y": dist.Normal(x, 1)},
    )


@lz.model
def lagged_volatility():
    scale = numpyro.sample("scale", dist.LogNormal(-1, 1))
    return lz.StateSpace(
        initial=dist.Normal(0, 1),
        transition=lambda h, step: dist.Normal(0.95 * h, scale),
        observe=lambda h, step: {"y": dist.Normal(0.1 * step.previous["y"], jnp.exp(h / 2))},
    )


@lz.model
def unknown_mean():
    """The posterior and the evidence are Gaussian, with the noise variance 2."""
    mean = numpyro.sample("mean", dist.Normal(0, 1))
    return lz.StateSpace(
        initial=dist.Normal(0, 1),
        transition=lambda x, step: dist.Normal(0, 1),
        observe=lambda x, step: {"y": dist.Normal(mean + x, 1)},
    )


def simulate_values(row_count):
    return pd.DataFrame({"y": np.random.default_rng(0).normal(1, 1, row_count)})


def compare_with_full_pass(model, data, log_scales, monkeypatch):
    """Assert that the new rows' density is a full pass's, and return how many points read all rows."""
    evaluated_counts = []
    evaluate = continuation.PosteriorDensity.__call__

    def count_points(density, points, rng):
        evaluated_counts.append(len(points) if len(density.filter.bound_model.data) == len(data) else 0)
        return evaluate(density, points, rng)

    monkeypatch.setattr(continuation.PosteriorDensity, "__call__", count_points)
    likelihood = lz.Likelihood(model, data)
    points = log_scales[:, None]
    modes = Mixture.from_gaussians(points.mean(axis=0)[None], np.ones((1, 1, 1)), np.ones(1))
    actual = continuation.compute_new_row_logliks(likelihood, len(data) - NEW_ROW_COUNT, points, modes, 0)
    earlier = lz.Likelihood(model, data.assign(y=data["y"][:-NEW_ROW_COUNT]))
    scales = get_parameter_space(likelihood.traced_model).constrain_points(points).theta[:, 0]
    expected = [likelihood({"scale": scale}) - earlier({"scale": scale}) for scale in scales]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0.002)
    return sum(evaluated_counts)


@pytest.mark.parametrize("model", [local_level, pytest.param(lagged_volatility, marks=pytest.mark.thorough)])
def test_compute_new_row_logliks_with_short_memory_equals_full_pass_and_reads_a_window(model, monkeypatch):
    data = simulate_values(ROW_COUNT)
    data.iloc[[5, -260, -259, -40]] = np.nan
    assert compare_with_full_pass(model, data, np.linspace(-2, -1, 30), monkeypatch) == 8


def test_compute_new_row_logliks_with_long_memory_recomputes_those_points(monkeypatch):
    data = simulate_values(ROW_COUNT) + np.linspace(0, 3, ROW_COUNT)[:, None]
    data.iloc[5] = np.nan
    assert 15 < compare_with_full_pass(local_level, data, np.linspace(-6, 0, 40), monkeypatch) < 40


def test_compute_new_row_logliks_with_both_windows_unobserved_recomputes_all_points(monkeypatch):
    data = simulate_values(ROW_COUNT)
    data.iloc[-300:-NEW_ROW_COUNT] = np.nan
    assert compare_with_full_pass(local_level, data, np.linspace(-8, -7, 30), monkeypatch) == 30


@pytest.fixture(scope="module")
def fit():
    return lz.fit(unknown_mean, simulate_values(20), "mcmc", ess=4000)


def is_reweighted(updated, fit):
    return np.isin(updated.estimation.draws, fit.estimation.draws).all()


def assert_exact_posterior(fit):
    values = fit.data["y"].to_numpy()
    precision = 1 + len(values) / 2
    estimate = fit.summary().loc["mean"]
    assert fit.converged
    assert estimate["estimate"] == pytest.approx(values.sum() / 2 / precision, abs=4 * estimate["mcse"])
    assert estimate["sd"] == pytest.approx(precision**-0.5, rel=4 / (2 * fit.facts["ess"]) ** 0.5)
    log_evidence = stats.multivariate_normal(cov=2 * np.eye(len(values)) + 1).logpdf(values)
    assert fit.log_evidence == pytest.approx(log_evidence, abs=4 * fit.log_evidence_error)
    draws = fit.estimation.draws[0, :5]
    expected_logliks = stats.norm(draws, 2**0.5).logpdf(values).sum(axis=1)
    np.testing.assert_allclose(fit.estimation.sample_stats["marginal_loglik"][0, :5], expected_logliks)


def test_update_row_by_row_reweights_draws_to_exact_posterior_and_evidence(fit):
    updated = replace(fit, options={"ess": 1000})
    for index, value in enumerate([2.5, 2.0, 2.0], 20):
        updated = updated.update(pd.DataFrame({"y": value}, [index]))
    assert is_reweighted(updated, fit)
    assert_exact_posterior(updated)


def test_update_with_outlier_samples_again(fit):
    updated = fit.update(pd.DataFrame({"y": 25.0}, [20]))
    assert not is_reweighted(updated, fit)
    assert_exact_posterior(updated)


def test_update_that_changes_prepared_earlier_rows_samples_again():
    model = replace(unknown_mean, prepare=lambda data: data - data.iloc[-1])
    fit = lz.fit(model, simulate_values(20), "mcmc", ess=2000)
    updated = replace(fit, options={}).update(fit.source[-1:].set_axis([20]) + 0.3)
    assert not is_reweighted(updated, fit)
    assert_exact_posterior(updated)
