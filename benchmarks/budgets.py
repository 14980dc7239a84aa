"""Whole processes against their time and memory budgets, the other commands, and panels."""

import tempfile

from processes import BENCHMARK_DIRECTORY, build_cli_arguments, measure_process
from tables import flag_miss, format_number, format_table

MEMORY_BUDGET_GB = 2.0
_UK_RATES = "markets/uk/ukblc05_mdaily_fwdcurve_shortend.csv markets/uk/gilt_spot_1995_2004_derived.csv"

BUDGETS = {  # job: (Python's arguments, budget in seconds)
    "`latentzoo --help`": (build_cli_arguments("--help"), 0.3),
    "`latentzoo demo`": (build_cli_arguments("demo --out {out}/report"), 60),
    "`study central-bank`, Bank of England": (
        build_cli_arguments(
            f"study central-bank text/boe_mpc_minutes.jsonl.gz {_UK_RATES} --out {{out}}/report"
        ),
        120,
    ),
    "`study horizons`, 111,501 answers": (
        build_cli_arguments(
            "study horizons text/economy_watchers_2016_2019.csv.gz --end 2019-06 --out {out}/report"
        ),
        180,
    ),
}
COMMANDS = {  # in order, since some read what earlier ones wrote
    "`fit sv`": "fit sv {data} --out {out}/mle",
    "`fit sv --method mcmc`": "fit sv {data} --method mcmc --out {out}/mcmc",
    "`fit sv --method smc`": "fit sv {data} --method smc --out {out}/smc",
    "`forecast`": "forecast {out}/mle --out {out}/forecast",
    "`compare --holdout 0`": "compare {out}/mcmc {out}/smc --holdout 0 --out {out}/compare",
    "`backtest sv,gjr-t`": "backtest sv,gjr-t {data} --out {out}/backtest",
}


def measure_budgets():
    rows = []
    for name, (arguments, budget_seconds) in BUDGETS.items():
        with tempfile.TemporaryDirectory() as directory:
            cold = measure_process(arguments, directory)
            cached = measure_process(arguments, directory)
        peak_memory_gb = max(cold.peak_memory_gb, cached.peak_memory_gb)
        rows.append(
            [
                name,
                format_number(cold.seconds),
                format_number(cached.seconds),
                cached.compiled_kernel_count,
                flag_miss(str(budget_seconds), cold.seconds > budget_seconds),
                flag_miss(f"{peak_memory_gb:.1f}", peak_memory_gb > MEMORY_BUDGET_GB),
            ]
        )
    return format_table(["Job", "First run, s", "Again, s", "Compiled again", "Budget, s", "Peak, GB"], rows)


def run_commands(start_year, directory):
    data = f"markets/stocks/spx_d.csv --start {start_year} --end 2021"
    return [
        measure_process(build_cli_arguments(command.replace("{data}", data)), directory)
        for command in COMMANDS.values()
    ]


def measure_commands():
    with tempfile.TemporaryDirectory() as directory:
        runs = [run_commands(start_year, directory) for start_year in (2021, 2021, 2012)]
    rows = []
    for name, cold, cached, tenfold in zip(COMMANDS, *runs, strict=True):
        results = (cold, cached, tenfold)
        times = [format_number(result.seconds) for result in results]
        peak_memory_gb = max(result.peak_memory_gb for result in results)
        rows.append([name, *times, cached.compiled_kernel_count, f"{peak_memory_gb:.1f}"])
    header = ["Command", "First run, s", "Again, s", "Ten times, s", "Compiled again", "Peak, GB"]
    return format_table(header, rows)


def measure_panels():
    with tempfile.TemporaryDirectory() as directory:
        results = [
            measure_process([BENCHMARK_DIRECTORY / "panel.py", stock_count], directory)
            for stock_count in (50, 500)
        ]
    header = ["Stocks", "Converged", "Seconds", "GB here", "GB in a worker", "True betas in the 95% bands"]
    return format_table(header, [result.stdout.strip().split("\t") for result in results])
