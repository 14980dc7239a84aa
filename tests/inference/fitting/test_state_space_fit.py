"""A Bayesian fit's states, forecasts, ArviZ tree and saved file."""

from dataclasses import replace

import arviz as az
import h5py
import matplotlib
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from evaluation_support import simulate_short_series
from support import ExactPosterior, noisy_ar, skewed

import latentzoo as lz
from latentzoo.inference.filters.kalman.filter import KalmanFilter

matplotlib.use("Agg")


@pytest.fixture(scope="module")
def data():
    return simulate_short_series()


@pytest.fixture(scope="module")
def fit(data):
    return lz.fit(skewed, data, "mcmc", ess=2000)


@pytest.fixture(scope="module")
def exact_posterior(data):
    return ExactPosterior(data["y"])


@pytest.fixture(scope="module")
def saved_path(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("fits") / "new_directory" / "fit.nc"
    fit.save(path)
    return path


def compute_last_state_moments(exact_posterior):
    """The mean and the standard deviation, with the parameters integrated out."""
    means, variances = exact_posterior.last_state()
    mean = exact_posterior.weights @ means
    second_moment = exact_posterior.weights @ (means**2 + variances)
    return mean, (second_moment - mean**2) ** 0.5


@pytest.mark.parametrize("kind", ["filtered", "smoothed"])
def test_states_of_bayesian_fit_include_parameter_uncertainty(fit, exact_posterior, kind):
    mean, sd = compute_last_state_moments(exact_posterior)
    last_state = fit.states(kind)["state"].iloc[-1]
    assert last_state["mean"] == pytest.approx(mean, abs=0.05 * sd)
    assert last_state["sd"] == pytest.approx(sd, rel=0.05)


def test_forecast_of_bayesian_fit_includes_parameter_uncertainty(fit, exact_posterior):
    _, state_sd = compute_last_state_moments(exact_posterior)
    variance = 0.64 * state_sd**2 + exact_posterior.expect(lambda shock, noise: shock**2 + noise**2)
    forecast = fit.forecast(2)["y"]
    assert forecast["sd"].iloc[0] == pytest.approx(variance**0.5, rel=0.08)
    assert forecast["sd"].iloc[0] > 1.05 * fit.run.forecast(2)["y"]["sd"].iloc[0]
    assert list(forecast.index.day) == [17, 18]


def test_forecast_after_states_runs_no_filter_and_equals_forecast_alone(fit, monkeypatch):
    expected = replace(fit, cached_tables={}).forecast(2)
    new_fit = replace(fit, cached_tables={})
    new_fit.states("filtered")
    monkeypatch.delattr(KalmanFilter, "run_filter")
    pd.testing.assert_frame_equal(new_fit.forecast(2), expected)


def test_states_that_parameters_determine_use_enough_members_for_their_interval():
    @lz.model
    def offset_walk():
        offset = numpyro.sample("offset", dist.Normal(0, 1))
        return lz.StateSpace(
            initial=dist.Normal(0, 100),
            transition=lambda x, step: dist.Normal(x, 1),
            observe=lambda x, step: {"y": dist.Normal(x + offset, 0.01)},
        )

    new_fit = lz.fit(offset_walk, pd.DataFrame({"y": np.zeros(10)}), "mcmc")
    interval = new_fit.states("filtered", level=0.98)["state"][["lower", "upper"]].iloc[-1].to_numpy()
    probabilities = (-new_fit.estimation.draws < interval).mean(axis=(0, 1))
    # One member's share of the draws. The outermost of 8 members would leave about 6% beyond it.
    np.testing.assert_allclose(probabilities, [0.01, 0.99], atol=1 / 128)


def test_idata_in_arviz_summary_matches_fit_summary(fit, data):
    summary = az.summary(fit.idata, round_to="none")
    np.testing.assert_allclose(summary["mean"], fit.summary()["estimate"])
    np.testing.assert_allclose(summary[["ess_bulk", "r_hat"]], fit.summary()[["ess_bulk", "r_hat"]])
    assert fit.idata["observed_data"]["y"].sel(date="2024-01-03") == data["y"].iloc[2]
    assert "log_likelihood" not in fit.idata.children


def test_idata_in_plots_draws_lines(fit):
    assert az.plot_trace(fit.idata).viz["plot"]["shock"].item().lines
    assert az.plot_ppc_dist(fit.predictive_check().idata).viz["plot"]["y"].item().lines
    assert len(lz.plot(fit).axes) == 2


def test_load_without_model_restores_every_result(fit, saved_path):
    loaded = lz.load(saved_path)
    assert (repr(loaded), loaded.params, loaded.seed) == (repr(fit), fit.params, fit.seed)
    assert (loaded.versions, loaded.fingerprint) == (fit.versions, fit.fingerprint)
    assert loaded.likelihood_options == fit.likelihood_options
    assert repr(loaded.diagnose()) == repr(fit.diagnose())
    assert loaded.idata.equals(fit.idata)
    assert az.from_netcdf(saved_path)["posterior"].equals(fit.idata["posterior"])
    for kind in ("predicted", "filtered", "smoothed"):
        pd.testing.assert_frame_equal(
            loaded.states(kind), fit.states(kind), check_freq=False, check_column_type=False
        )


def test_save_with_text_column_omits_the_text(saved_path):
    assert b"a secret" not in saved_path.read_bytes()


def test_forecast_without_model_raises_model_error(saved_path):
    with pytest.raises(lz.ModelError, match=r"lz.load\(path, model=noisy_ar\)"):
        lz.load(saved_path).forecast(2)


def test_load_resaved_file_with_model_gives_same_forecast(fit, saved_path, tmp_path):
    resaved_path = tmp_path / "resaved.nc"
    lz.load(saved_path).save(resaved_path)
    pd.testing.assert_frame_equal(lz.load(resaved_path, model=skewed).forecast(2), fit.forecast(2))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (skewed.fix(phi=0.81), "not the model that was fitted"),
        (skewed.with_priors(noise=dist.HalfNormal(1.1)), "not the model that was fitted"),
        (noisy_ar, "fitted with the parameters"),
    ],
    ids=["fixed_value", "prior", "parameters"],
)
def test_load_with_different_model_raises_model_error(saved_path, model, message):
    with pytest.raises(lz.ModelError, match=message):
        lz.load(saved_path, model=model)


@pytest.mark.parametrize(
    ("file_name", "message"),
    [("newer.nc", "upgrade latentzoo"), ("truncated.nc", "damaged"), ("missing.nc", "no such file")],
)
def test_load_unreadable_file_names_the_cause(saved_path, tmp_path, file_name, message):
    content = saved_path.read_bytes()
    (tmp_path / "truncated.nc").write_bytes(content[:5000])
    (tmp_path / "newer.nc").write_bytes(content)
    with h5py.File(tmp_path / "newer.nc", "a") as file:
        file["latentzoo"].attrs["format"] = 99
    with pytest.raises(lz.DataError, match=message):
        lz.load(tmp_path / file_name)
