"""`latentzoo fit-many` on a directory of simulated prices."""

import json

import numpy as np
import pandas as pd
import pytest


def test_fit_many_with_unreadable_file_reports_it_and_fits_the_others(run_command, tmp_path):
    rng = np.random.default_rng(0)
    dates = pd.bdate_range("2020", periods=300, name="date")
    market = pd.Series(rng.normal(0, 1, 300), dates, name="Mkt-RF").round(2)
    market.to_frame().assign(RF=0.0).to_csv(tmp_path / "factors.csv")
    for name, beta in (("low", 0.5), ("high", 1.5)):
        prices = 50 * (1 + (beta * market + rng.normal(0, 0.3, 300)) / 100).cumprod()
        prices.rename("Close").to_csv(tmp_path / f"{name}.csv")
    (tmp_path / "bad.csv").write_text("nothing here\n")
    exit_code, output, _ = run_command(
        *("fit-many", "pmr-beta", tmp_path, "--with", tmp_path / "factors.csv", "--starts", 1, "--json"),
        *("--set", "dynamics=constant", "--set", "noise=gaussian", "--states", "smoothed"),
        *("--out", tmp_path / ".out"),
    )
    assert exit_code == 1
    assert list(json.loads(output)["failed"]) == ["bad"]
    betas = pd.read_csv(tmp_path / ".out/smoothed_beta.csv").iloc[0]
    assert [betas["low"], betas["high"]] == pytest.approx([0.5, 1.5], abs=0.07)
