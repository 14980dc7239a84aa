"""Every model through every step: cold, with cached kernels, and on ten times the data."""

import json
import sys
import tempfile
from pathlib import Path

from processes import BENCHMARK_DIRECTORY, measure_process
from tables import format_number, format_table

MODELS = (
    *("yield_curve", "gaussian_affine", "nelson_siegel", "pmr_beta", "sv", "gprsv", "gp_vol", "lda"),
    *("poisson_trend", "two_factor_sv", "switching_regression"),
)
FIT_STEPS = ("mle", "mcmc", "smc")
RESULT_STEPS = ("smooth", "forecast", "compare", "update", "save", "load", "report", "backtest")
TIMEOUT_SECONDS = 420  # of one process
EXIT_CODES = (0, 1)  # a fit that does not converge exits with 1


class StepsRun:
    """One process of `steps.py`."""

    def __init__(self, name, scale, directory):
        arguments = [BENCHMARK_DIRECTORY / "steps.py", name, scale, directory]
        self.process = measure_process(arguments, directory, TIMEOUT_SECONDS, EXIT_CODES)
        self.steps = {step["name"]: step for step in map(json.loads, self.process.stdout.splitlines())}
        print(name, scale, self.process.stdout, file=sys.stderr, flush=True)

    def format_cell(self, name):
        if name not in self.steps:
            return {0: "-", 1: "failed"}.get(self.process.exit_code, "cut")
        step = self.steps[name]
        seconds = format_number(step["seconds"]) if step["seconds"] >= 0.1 else "0"
        if step["converged"]:
            return seconds
        return f">{seconds}" if step["timed_out"] else f"{seconds}†"


def measure_model(name):
    """Return the model's row in the table of fits, and its row in the table of later steps."""
    with tempfile.TemporaryDirectory() as directory:
        cold = StepsRun(name, 1, directory)
        cached = StepsRun(name, 1, directory)
        cli_input = json.loads(Path(directory, "command.json").read_text())
        arguments = ["-m", "latentzoo", "fit", *cli_input, "--out", "{out}/fit"]
        command = measure_process(arguments, directory, allowed_exit_codes=EXIT_CODES)
        runs = (cold, cached, StepsRun(name, 10, directory))

    def format_cells(steps):
        return [" / ".join(run.format_cell(step) for run in runs) for step in steps]

    gaps = [run.steps.get("compare", {}).get("gap") for run in runs]
    max_gap = max(filter(None, gaps), default=None)
    fit_row = [
        f"`{name}`",
        *format_cells(FIT_STEPS),
        format_number(command.seconds) + ("†" if command.exit_code else ""),
        f"{max_gap:.2f}" if max_gap else "-",
        cached.process.compiled_kernel_count,
        " / ".join(f"{run.process.peak_memory_gb:.1f}" for run in runs),
    ]
    return fit_row, [f"`{name}`", *format_cells(RESULT_STEPS)]


def measure_matrix():
    fit_rows, result_rows = zip(*map(measure_model, MODELS), strict=True)
    fit_header = ["Model", "MLE", "MCMC", "SMC", "`fit --out`", "Gap", "Compiled again", "Peak, GB"]
    result_header = ["Model", *map(str.capitalize, RESULT_STEPS)]
    return f"{format_table(fit_header, fit_rows)}\n\n{format_table(result_header, result_rows)}"
