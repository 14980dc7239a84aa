"""`fit_many` on threads, on processes and on a local Dask cluster."""

import os

import numpy as np
import pandas as pd
import pytest
from support import AR, noisy_ar

import latentzoo as lz
from latentzoo._base import limits
from latentzoo.inference.runtime import compilation, executors


@pytest.fixture(scope="module")
def tables():
    data = lz.simulate(noisy_ar, AR, pd.bdate_range("2020", periods=900, name="date")).data
    return {"a": data[:300], "b": data[300:520], "c": data[520:780]}


@pytest.fixture(scope="module")
def panel(tables):
    return lz.fit_many(noisy_ar, tables, starts=2, states=["filtered"])


@pytest.mark.thorough
def test_fit_many_matches_separate_fit(tables, panel):
    fit = lz.fit(noisy_ar, tables["a"], starts=2)
    assert panel.fits["a"].params == fit.params
    assert list(panel.table.index) == ["a", "b", "c"]
    expected = fit.states("filtered")["state"]["mean"]
    np.testing.assert_array_equal(panel.states("state", "filtered")["a"].dropna(), expected)
    pd.testing.assert_frame_equal(panel.fits["a"].forecast(2), fit.forecast(2))


@pytest.mark.usefixtures("panel")
def test_fit_many_with_similar_lengths_compiles_nothing(tables):
    compilation_count = len(compilation._compile_spans)
    lz.fit_many(noisy_ar, {"d": -tables["a"], "e": tables["b"][:170]}, starts=2)
    assert len(compilation._compile_spans) == compilation_count


def test_fit_many_with_invalid_tables_fits_the_others_and_resumes(tables, panel, tmp_path):
    invalid_tables = {"b": tables["b"] * np.nan, "d": tables["a"].rename(columns={"y": "z"})}
    with pytest.warns(lz.ConvergenceWarning, match="2 of 4 fits converged; 0 did not, and 2 failed"):
        partial_panel = lz.fit_many(noisy_ar, tables | invalid_tables, starts=2, checkpoint=tmp_path)
    assert "every observation is missing" in str(partial_panel.failures["b"])
    assert partial_panel.table.loc["d", "status"].startswith("failed")

    unrelated_panel = lz.fit_many(
        noisy_ar.fix(noise=0.5), {"a": tables["a"]}, starts=2, checkpoint=tmp_path / "unrelated"
    )
    resumed_panel = lz.fit_many(noisy_ar, tables, starts=2, checkpoint=tmp_path)
    assert (unrelated_panel.resumed, resumed_panel.resumed) == (0, 2)
    pd.testing.assert_frame_equal(resumed_panel.table, panel.table)
    assert not list(tmp_path.glob("*.npz"))


def test_fit_many_with_changed_model_does_not_resume(tables, tmp_path):
    valid_tables = {"a": tables["a"]}
    invalid_tables = {"b": tables["b"] * np.nan}
    with pytest.warns(lz.ConvergenceWarning):
        lz.fit_many(noisy_ar.fix(noise=0.5), valid_tables | invalid_tables, starts=1, checkpoint=tmp_path)
    assert len(list(tmp_path.glob("*.npz"))) == 1
    assert lz.fit_many(noisy_ar.fix(noise=0.6), valid_tables, starts=1, checkpoint=tmp_path).resumed == 0


def test_fit_many_with_mismatched_names_raises_data_error(tables):
    with pytest.raises(lz.DataError, match="same names"):
        lz.fit_many({"x": noisy_ar}, tables)


def test_fit_many_with_unknown_option_raises_first_failure(tables):
    with pytest.raises(lz.DataError, match="nothing could be fitted; a: method 'mle' has no option 'strats'"):
        lz.fit_many(noisy_ar, tables, strats=2)


@pytest.mark.thorough
def test_fit_many_on_processes_matches_threads(tables, panel, tmp_path, monkeypatch):
    def record_process_id(data):
        (tmp_path / str(os.getpid())).touch()
        return data

    monkeypatch.setattr(limits, "CORES", 2)
    monkeypatch.setattr(executors, "MIN_CALLS_FOR_PROCESSES", len(tables))
    model = lz.Model(noisy_ar.program, noisy_ar.name, prepare=record_process_id)
    process_panel = lz.fit_many(model, tables, starts=2, states=["filtered"])

    assert {int(path.name) for path in tmp_path.iterdir()} - {os.getpid()}
    pd.testing.assert_frame_equal(process_panel.table, panel.table, check_exact=True)
    for name, expected in panel.fits.items():
        actual = process_panel.fits[name]
        assert actual.loglik == expected.loglik
        np.testing.assert_array_equal(actual.estimation.draws, expected.estimation.draws)
        np.testing.assert_array_equal(actual.states("filtered"), expected.states("filtered"))


@pytest.mark.thorough
def test_cluster_with_killed_worker_matches_threads(tables, panel, tmp_path):
    from distributed import Client

    main_process_id = os.getpid()
    marker_path = tmp_path / "killed"
    returns = tables["a"].set_axis(["returns"], axis=1)
    volatility_model = lz.models.sv().fix(phi=0.9, sigma=0.3, mean=0)

    def exit_first_worker(data):
        if os.getpid() != main_process_id and not marker_path.exists():
            marker_path.touch()
            os._exit(9)
        return data

    def run_backtest_and_calibration():
        backtest = lz.backtest({"sv": volatility_model, "garch": lz.Garch()}, returns, refit=40, starts=1)
        calibration = lz.calibrate(volatility_model, 30, runs=10, ess=50, starts=1)
        return backtest.table, calibration.ranks

    exiting_model = lz.Model(noisy_ar.program, noisy_ar.name, prepare=exit_first_worker)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**options) as client, lz.cluster(client.scheduler.address):
        cluster_panel = lz.fit_many(exiting_model, tables, starts=2)
        cluster_tables = run_backtest_and_calibration()
    assert marker_path.exists()
    pd.testing.assert_frame_equal(cluster_panel.table, panel.table)
    for actual, expected in zip(cluster_tables, run_backtest_and_calibration(), strict=True):
        pd.testing.assert_frame_equal(actual, expected)
