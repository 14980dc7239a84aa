"""`latentzoo demo`, and the arguments that `latentzoo study` passes to a study."""

import json

import pandas as pd
import pytest
from cli_support import FLOW, run_process

from latentzoo.report.output import Report


@pytest.mark.thorough
def test_demo_simulated_data_are_labeled_and_recovered(tmp_path):
    result = run_process("demo", "--out", tmp_path, "--json", text=True)
    assert result.returncode == 0, result.stderr
    record = json.loads(result.stdout)
    assert record["simulated"]
    assert "SIMULATED" in (tmp_path / "summary.txt").read_text()
    assert {pair["pair"] for pair in record["pairs"].values()} == {"fiscal+foreign", "exports+recovery"}
    assert min(record["correlation_with_truth"].values()) > 0.95
    assert {path.stem for path in tmp_path.glob("*.png")} == {
        *("fit", "factors", "loadings", "recovery"),
        *("beta", "volatility", "volatility_transition"),
        *("topics_words", "topics_shares", "topics_climb", "topics_stability"),
    }
    with_text = pd.read_csv(tmp_path / "filtered_factors_with_text.csv").iloc[0]
    without_text = pd.read_csv(tmp_path / "filtered_factors_without_text.csv").iloc[0]
    assert with_text["level mean"] == pytest.approx(without_text["level mean"], abs=0.5)
    assert record["beta"]["converged"]
    assert record["volatility"]["converged"]
    top_words = {topic["words"].split()[0] for topic in record["topics"]["topics"].values()}
    assert top_words == {"inflation", "output", "banks", "jobs"}


@pytest.mark.parametrize(
    ("study", "files", "expected_options"),
    [
        (
            "beta",
            ("prices.csv", "index.csv"),
            {"factors": "capm", "noise": "t", "kinds": 1, "driver": "flow"},
        ),
        ("volatility", ("prices.csv",), {"realized": None, "refit": None, "inputs": ["flow"]}),
    ],
)
def test_study_shared_flags_reach_study(
    working_directory, run_command, monkeypatch, study, files, expected_options
):
    calls = []

    def record_call(data, **options):
        calls.append((data, options))
        return Report("", {})

    monkeypatch.setattr(f"latentzoo.studies.{study}", record_call)
    (200 + FLOW).rename("Close").to_csv("index.csv")
    flags = "--start 2024-02 --drivers flow.csv --lag 0D --method mle --test-from 2024-03 --seed 4"
    code, _, error = run_command("study", study, *files, *flags.split())
    assert code == 0, error
    ((data, options),) = calls
    assert options == {"method": "mle", "test_from": "2024-03", "seed": 4, **expected_options}
    assert data.index[0] == pd.Timestamp("2024-02-01")
    assert {"returns", "flow"} <= set(data)
