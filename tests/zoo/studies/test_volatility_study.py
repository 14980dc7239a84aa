"""`study volatility` from end to end, on simulated returns."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.studies import volatility_study


@pytest.mark.thorough
def test_study_volatility_reports_both_backtest_and_final_fit(run_command, tmp_path, monkeypatch):
    # One small model replaces the six, each of which takes long to compile.
    model = lz.models.sv().fix(phi=0.95, sigma=0.2)
    for name in ("sv", "gprsv"):
        monkeypatch.setattr(volatility_study, name, lambda **options: model)
    monkeypatch.setattr(volatility_study, "backtest", partial(lz.backtest, starts=1))
    rng = np.random.default_rng(0)
    dates = pd.bdate_range("2023-01-02", periods=161, name="date")
    returns = np.exp(np.sin(np.arange(len(dates)) / 12)) * rng.normal(size=len(dates)) / 100
    pd.DataFrame({"Close": 100 * np.exp(returns.cumsum())}, dates).to_csv(tmp_path / "prices.csv")
    output_directory = tmp_path / "out"
    exit_code, output, _ = run_command(
        "study", "volatility", tmp_path / "prices.csv", "--method", "map", "--json", "--out", output_directory
    )
    record = json.loads(output)
    refits = pd.read_csv(output_directory / "refits.csv")
    assert record["backtest"]["converged"] == refits["converged"].all()
    assert exit_code == (0 if record["backtest"]["converged"] and record["converged"] else 1)
    scores = pd.read_csv(output_directory / "backtest_scores.csv", index_col=0)
    assert set(scores.columns) == set(refits["model"]) == set(record["models"])
    assert len(scores) == record["forecasts"] == 40
    assert len(pd.read_csv(output_directory / "scores.csv")) == record["rows"] == 160
    assert "part2" not in record
    assert not list(output_directory.glob("part2*"))
