"""Building fitting tasks from a TOML file and the command's options."""

import math

import pandas as pd
import pytest
from cli_support import build_input_options

import latentzoo as lz
from latentzoo.cli.tasks import build_tasks


def test_build_tasks_toml_file_matches_python_calls(working_directory, monkeypatch):
    (working_directory / "a.toml").write_text(
        """
        method = "mcmc"
        data = {files = "prices.csv", start = 2024-02-01}
        fix = {mean = 0}
        fit = {ess = 100, seed = 3}
        [grid]
        options.kernel = ["rbf", "matern32"]
        [variants.linear]
        model = "sv"
        priors.mean = "Normal(0, 0.5)"
        [variants.nonlinear]
        model = "gprsv"
        """
    )
    monkeypatch.chdir(working_directory.parent)
    inputs = build_input_options(end="2024-02")
    tasks = build_tasks(f"{working_directory.name}/a.toml", None, inputs, {"seed": 5}).tasks
    assert list(tasks) == ["linear", "nonlinear kernel=rbf", "nonlinear kernel=matern32"]
    linear = tasks["linear"]
    assert linear.model.priors["mean"].scale == 0.5
    assert linear.model.fixed == {}
    assert linear.settings == {"method": "mcmc", "ess": 100, "seed": 5}
    expected_data = lz.datasets.read_returns(working_directory / "prices.csv").loc["2024-02"]
    pd.testing.assert_frame_equal(linear.data, expected_data)
    nonlinear = tasks["nonlinear kernel=matern32"]
    assert nonlinear.model.builder_call.options == {"kernel": "matern32"}
    assert nonlinear.model.fixed == {"mean": 0}


def test_build_tasks_layout_keys_reach_reader(write_file):
    write_file("when,a,b\ncode,X1,X2\n2024-01-29,1,7\n2024-01-30,0,8\n2024-01-31,2,9\n")
    keys = 'files = "file.csv"\nheader_row = 1\nuse_columns = ["a"]\nmissing_codes = [0]\n'
    path = write_file(f'model = "sv"\n[data]\n{keys}', "a.toml")
    tasks = build_tasks(str(path), None, build_input_options(), {}).tasks
    assert tasks["sv"].data["returns"].tolist() == pytest.approx([100 * math.log(2)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model = sv", "line 1, column 9"),
        ('modle = "sv"', "did you mean 'model'"),
        ('method = "mle"', "no model is named"),
        ('model = ["sv", "gprsv"]', "move the list to [grid]"),
        ('model = "sv"', "no data are named"),
        ('model = "sv"\noptions.levrage = true', "did you mean 'leverage'"),
        ('model = "sv"\ndata.strat = 2020', "did you mean 'start'"),
        ('model = "sv"\ndata.files = 3', "data.files must be names of files"),
        ('model = "sv"\ndata = "prices.csv"\noptions.leverage = "false"', "leverage must be true or false"),
        ('model = "sv"\ndata = "prices.csv"\npriors.mu = "Normal(0; 1)"', "a name with numbers"),
        ('model = "sv"\ngrid.method = "mle"', "must be a list"),
        ('model = "sv"\n' + "".join(f"grid.fix.p{k} = [1, 2]\n" for k in range(99)), "above the limit"),
        ('model = "user.py:levl"', "did you mean 'level'"),
        ('model = "user.py:undecorated"\ndata = "flow.csv"', "needs @lz.model"),
    ],
    ids=lambda value: value[:25],
)
def test_build_tasks_invalid_file_exits_2_with_one_line(working_directory, run_command, text, message):
    (working_directory / "a.toml").write_text(text)
    code, output, error = run_command("fit", "a.toml")
    (line,) = (line for line in error.splitlines() if not line.startswith("note"))
    assert (code, output) == (2, "")
    assert line.startswith("error: a.toml: ")
    assert message in line


def test_build_tasks_flag_that_overrides_grid_axis_is_rejected(working_directory, run_command):
    (working_directory / "a.toml").write_text(
        'model = "sv"\ngrid = {method = ["mle", "smc"], fix.mu = [0, 1]}'
    )
    assert "differ in method" in run_command("fit", "a.toml", "prices.csv", "--method", "mle")[2]
    assert "differ in mu" in run_command("fit", "a.toml", "prices.csv", "--fix", "mu=2")[2]
