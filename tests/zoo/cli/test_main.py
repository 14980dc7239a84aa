"""The entry point: its imports, error messages and exit codes."""

import subprocess
import sys

import pytest
from cli_support import run_process


def test_cli_import_loads_no_slow_library():
    code = "import sys, latentzoo.cli; print({'jax', 'pandas', 'numpy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
    assert "study" in run_process("--help", text=True).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", "yield-curve"), "par, zero or forward"),
        (("fit", "yeild-curve"), "did you mean 'yield-curve'"),
        (("forecast",), "not a fit saved by latentzoo"),
        (("fit", "yield-curve", "--start", "2030"), "no row is in that range"),
        (("fit", "yield-curve", "--end", "soon"), "--end must be written like 2008"),
        (("study", "yield-curve", "--kind", "zero", "--text", "absent.csv"), "absent.csv: No such file"),
        (("study", "beta"), "a beta needs two files"),
    ],
)
def test_main_bad_input_exits_2_with_one_line(yields_file, run_command, arguments, message):
    code, output, error = run_command(*arguments, yields_file)
    assert (code, output, error.count("\n")) == (2, "", 1)
    assert message in error


@pytest.mark.thorough
def test_main_bad_input_in_subprocess_prints_no_other_line(yields_file):
    result = run_process("fit", "yield-curve", yields_file, text=True)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
