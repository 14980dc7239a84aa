"""What commands do with `--out` and standard output. All data are simulated."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import run_process

MODEL = """
import numpyro, numpyro.distributions as dist
import latentzoo as lz

@lz.model
def level():
    noise = numpyro.sample("noise", dist.HalfNormal(2))
    return lz.StateSpace(
        initial=dist.Normal(0, 1),
        transition=lambda x, step: dist.Normal(x, 0.1),
        observe=lambda x, step: {"y": dist.Normal(x, noise)},
    )
"""
FIT_OPTIONS = ("--read-as", "series", "--lag", "0D", "--starts", "1")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "level.py"
    path.write_text(MODEL)
    return path


@pytest.fixture(autouse=True)
def series_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dates = pd.bdate_range("2024-01-01", periods=40, name="date")
    pd.DataFrame({"y": np.random.default_rng(0).normal(size=40)}, dates).to_csv("data.csv")


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["scores.csv", "summary.txt", "fit.nc"])
def test_fit_user_file_with_result_name_is_refused_before_fitting(run_command, model, monkeypatch, name):
    monkeypatch.setattr("latentzoo.fit", lambda *arguments, **options: pytest.fail("the fit started"))
    Path(name).write_text("user")
    files = read_files(".")
    code, _, error = run_command("fit", model, "data.csv", *FIT_OPTIONS, "--out", ".")
    assert code == 2
    assert f"error: {name} is not a result of an earlier run" in error
    assert read_files(".") == files


def test_data_show_input_with_result_name_is_unchanged(run_command):
    content = Path("data.csv").read_bytes()
    assert run_command("data", "show", "data.csv", "--read-as", "series", "--out", ".")[0] == 2
    assert Path("data.csv").read_bytes() == content


@pytest.mark.thorough
def test_forecast_into_directory_of_its_fit_is_refused(run_command, model):
    assert run_command("fit", model, "data.csv", *FIT_OPTIONS, "--out", "run")[0] == 0
    files = read_files("run")
    for saved in ("run", "run/fit.nc"):
        code, _, error = run_command("forecast", saved, "--model", model, "--out", "run")
        assert code == 2
        assert f"{saved} is an input" in error
    assert read_files("run") == files


def test_fit_failed_write_prints_estimates_and_rerun_resumes(run_command, model, monkeypatch, tmp_path):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    Path("run").mkdir()
    Path("run/states.png").write_text("user")  # a name that only the finished report has
    arguments = ("fit", model, "data.csv", *FIT_OPTIONS, "--json", "--out")
    code, output, _ = run_command(*arguments, "run")
    assert code == 2
    code, second_output, _ = run_command(*arguments, "other")
    assert code == 0
    first, second = map(json.loads, (output, second_output))
    assert (first["resumed"], second["resumed"]) == (False, True)
    assert first["estimates"] == second["estimates"]
    assert not list(tmp_path.glob("cache/checkpoints/*"))


@pytest.mark.thorough
@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
def test_fit_full_disk_prints_estimates_and_one_error_line(run_command, model):
    run_command("data", "show", "data.csv", "--read-as", "series", "--out", "run")
    files = read_files("run")
    script = 'ulimit -f 20; exec "$@"'  # Python ignores SIGXFSZ, so writes fail as on a full disk
    arguments = [sys.executable, "-m", "latentzoo", "fit", model, "data.csv", *FIT_OPTIONS, "--out", "run"]
    result = subprocess.run(
        ["sh", "-c", script, "sh", *arguments], capture_output=True, text=True, check=False
    )
    assert result.returncode == 2
    assert "noise" in result.stdout
    lines = [line for line in result.stderr.splitlines() if not line.startswith(("note: ", "warning: "))]
    assert len(lines) == 1
    assert lines[0].startswith("error: run")
    assert read_files("run") == files


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_data_show_full_standard_output_gives_one_error_line():
    with Path("/dev/full").open("wb") as stream:
        result = run_process("data", "show", "data.csv", "--read-as", "series", stdout=stream)
    assert result.returncode == 2
    assert result.stderr.splitlines() == [
        b"error: standard output cannot be written (No space left on device)"
    ]


@pytest.mark.thorough
@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp932"])
def test_data_show_any_console_encoding_prints_valid_json_and_text(encoding):
    name = "景気 é ± 📈"
    Path("data.csv").write_text(f"date,{name}\n2024-01-01,1\n2024-01-02,2\n", encoding="utf-8")
    arguments = ("data", "show", "data.csv", "--read-as", "series")
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    assert json.loads(run_process(*arguments, "--json", env=environment).stdout)["columns"] == [name]
    assert run_process(*arguments, env=environment).returncode == 0
