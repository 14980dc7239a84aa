"""`latentzoo fit` and `latentzoo forecast`. All data are simulated."""

import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from cli_support import FLOW

import latentzoo as lz


@pytest.mark.thorough
def test_fit_extra_series_and_fixed_parameter_writes_results(yields_file, run_command, tmp_path):
    index_file = tmp_path / "index.csv"
    dates = pd.date_range("2021-01-01", periods=200, name="date")
    pd.Series(range(200), dates, name="=news").mod(7).to_csv(index_file)
    flags = "--kind zero --option factors=2 --fix kappa1=0.01 --starts 2 --end 2021-05 --json"
    code, output, error = run_command(
        "fit",
        "gaussian-affine",
        yields_file,
        "--series",
        index_file,
        *flags.split(),
        "--out",
        tmp_path / "out",
    )
    assert code == 0, error
    record = json.loads(output)
    assert (record["rows"], record["filter"]) == (106, "kalman")
    assert "kappa1" not in record["estimates"]
    assert "'=news.noise" in pd.read_csv(tmp_path / "out" / "estimates.csv")["parameter"].tolist()
    assert len(pd.read_csv(tmp_path / "out" / "filtered_states.csv")) == 106


@pytest.mark.thorough
def test_fit_user_model_is_reported_and_forecast(working_directory, run_command):
    code, output, error = run_command(
        "fit", "user.py:level", "flow.csv", "--starts", 2, "--out", "run", "--json"
    )
    assert code == 0, error
    estimates = {name: row["estimate"] for name, row in json.loads(output)["estimates"].items()}
    assert estimates == pytest.approx({"mean": FLOW.mean(), "noise": FLOW.std(ddof=0)}, rel=1e-4)
    page = (working_directory / "run/report.html").read_text(encoding="utf-8")
    assert hashlib.sha256((working_directory / "flow.csv").read_bytes()).hexdigest() in page
    assert "latentzoo fit user.py:level flow.csv --starts 2" in page
    assert "def level():" in page
    assert "<td" in lz.load("run/fit.nc")._repr_html_()
    assert "give --model" in run_command("forecast", "run")[2]
    assert "2024-03-25" in run_command("forecast", "run", "--model", "user.py", "--horizon", 1)[1]


def test_fit_builder_with_unresolvable_annotations_takes_options(working_directory, run_command):
    builder = "\ndef build(mean: Unimported = 0) -> Unimported:\n    return level.fix(mean=mean)\n"
    (working_directory / "typed.py").write_text((working_directory / "user.py").read_text() + builder)
    code, output, error = run_command(
        "fit", "typed.py:build", "flow.csv", "--option", "mean=3", "--starts", 2, "--json"
    )
    assert code == 0, error
    noise = json.loads(output)["estimates"]["noise"]["estimate"]
    assert noise == pytest.approx(((FLOW - 3) ** 2).mean() ** 0.5, rel=1e-4)


@pytest.mark.thorough
def test_fit_grid_with_failing_variant_compares_the_others(working_directory, run_command):
    (working_directory / "a.toml").write_text(
        """
        model = "user.py:level"
        data = "flow.csv"
        fit.starts = 2
        compare.holdout = 0
        variants = {far.fix.mean = 0, near.fix.mean = 3, faulty.fix.maen = 3}
        """
    )
    code, output, error = run_command("fit", "a.toml", "--out", "run", "--json")
    record = json.loads(output)
    assert (code, record["best"], list(record["failed"])) == (1, "near", ["faulty"]), error
    assert "compare.holdout = 0" in (working_directory / "run/report.html").read_text(encoding="utf-8")
    file_names = pd.read_csv("run/variants.csv", index_col=0)["file"]
    noise = lz.load(f"run/{file_names['far']}").params["noise"]
    assert noise == pytest.approx((FLOW**2).mean() ** 0.5, rel=1e-4)


@pytest.mark.thorough
def test_fit_topic_model_is_compared_and_reproduced(working_directory, run_command):
    rng = np.random.default_rng(0)
    vocabularies = ["bond yield rate debt coupon", "wheat corn rain farm crop"]
    texts = [" ".join(rng.choice(vocabularies[index % 2].split(), 30)) for index in range(len(FLOW))]
    pd.DataFrame({"text": texts}, FLOW.index).to_csv("news.csv")
    for topic_count in (2, 3):
        _, output, _ = run_command(
            "fit", "lda", "news.csv", "--set", f"topics={topic_count}", "--out", topic_count, "--json"
        )
        assert len(json.loads(output)["topics"]) == topic_count
    assert "held-out log-likelihood" in run_command("compare", 2, 3, "--out", "both")[1]
    (working_directory / "a.toml").write_text(
        'model = "lda"\ndata = "news.csv"\ngrid.options.topics = [2, 3]'
    )
    assert "topics=3" in run_command("fit", "a.toml", "--out", "grid")[1]
    _, output, _ = run_command(
        "compare-methods", "lda", "news.csv", "--set", "topics=2", "--methods", "mle", "--out", "methods"
    )
    assert "heldout_per_token" in output
    assert len(list(working_directory.glob("*/report.html"))) == 5
    assert "only a model of time series" in run_command("forecast", 2)[2]
    saved_fit = lz.load("2/fit.nc")
    (working_directory / "fit.nc").write_bytes((working_directory / "2/fit.nc").read_bytes())
    namespace = {}
    exec(lz.report_of(saved_fit).provenance.command, namespace)
    np.testing.assert_allclose(namespace["fit"].topics, saved_fit.topics)
