"""`latentzoo compare`, `compare-methods` and `backtest`, on simulated yields."""

import json

import pytest

# One factor and two maturities, in one process, so that the commands share a few small compiled programs.
MODEL_FLAGS = ("--kind", "zero", "--option", "factors=1", "--maturities", "2,10")


@pytest.fixture
def run_json(run_command):
    def run_and_parse(*arguments):
        code, output, error = run_command(*arguments, "--json")
        assert code == 0, error
        return json.loads(output)

    return run_and_parse


@pytest.mark.thorough
def test_compare_saved_posteriors_prefers_unrestricted_model(yields_file, run_json, tmp_path):
    arguments = ("fit", "gaussian-affine", yields_file, *MODEL_FLAGS, "--method", "mcmc")
    run_json(*arguments, "--out", tmp_path / "free")
    restricted = run_json(*arguments, "--fix", "kappa1=2", "--out", tmp_path / "fixed")
    assert restricted["diagnosis"]["r_hat"]["passed"]
    assert run_json("forecast", tmp_path / "free", "--horizon", 2)["dates"] == ["2021-06-21", "2021-06-22"]
    comparison = run_json("compare", tmp_path / "fixed", tmp_path / "free", "--holdout", 0)
    assert comparison["best"].endswith("free")


@pytest.mark.thorough
def test_backtest_test_from_month_forecasts_its_rows(yields_file, run_json):
    record = run_json(
        "backtest", "gaussian-affine", yields_file, *MODEL_FLAGS, "--test-from", "2021-06", "--refit", 20
    )
    assert record["forecasts"] == 14


@pytest.mark.thorough
def test_compare_methods_sampler_is_reference(yields_file, run_json):
    record = run_json(
        "compare-methods", "gaussian-affine", yields_file, *MODEL_FLAGS, "--methods", "mle,independent"
    )
    assert record["reference"] == "independent"
