"""Whole fits to simulated returns on a GPU and on the same machine's CPU: `gpu_fits.py [JOB ...]`."""

import json
import os
import subprocess
import sys

from processes import BENCHMARK_DIRECTORY
from tables import format_number, format_table

JOBS = {  # name: (model, row count, series count, options)
    "mcmc": ("sv", 2500, 1, {"method": "mcmc", "ess": 10_000}),
    "smc": ("sv", 1000, 1, {"method": "smc"}),
    "smc2": ("sv", 250, 1, {"method": "smc", "sampler": "smc2", "filter": "bootstrap", "particles": 256}),
    "online": ("sv", 1000, 1, {"method": "smc", "sampler": "online"}),
    "guided": ("gprsv", 1000, 1, {"method": "mcmc"}),
    "panel": ("sv", 500, 32, {"method": "mcmc"}),
}


def print_job_result(name):
    """Print the seconds of a first and a second run, and the posterior means and standard deviations."""
    import pandas as pd
    from timing import simulate_sv_returns, time_call

    import latentzoo as lz

    model_name, row_count, series_count, options = JOBS[name]
    model = getattr(lz.models, model_name)()
    returns = simulate_sv_returns(row_count * series_count).reshape(series_count, row_count)
    tables = {index: pd.DataFrame({"returns": series}) for index, series in enumerate(returns)}

    def fit_tables():
        if series_count == 1:
            return [lz.fit(model, tables[0], checkpoint=False, **options)]
        return list(lz.fit_many(model, tables, **options).fits.values())

    first_ms, _ = time_call(fit_tables)
    second_ms, fits = time_call(fit_tables)
    estimates = pd.concat([fit.estimates for fit in fits])
    result = {
        "seconds": [first_ms / 1000, second_ms / 1000],
        "converged_count": sum(fit.converged for fit in fits),
        "series_count": series_count,
        "means": estimates["estimate"].tolist(),
        "sds": estimates["sd"].tolist(),
    }
    print(json.dumps(result))


def run_job(name, platforms):
    command = [sys.executable, "-c", f"import gpu_fits; gpu_fits.print_job_result({name!r})"]
    environment = os.environ | {"JAX_PLATFORMS": platforms}
    return json.loads(subprocess.check_output(command, cwd=BENCHMARK_DIRECTORY, env=environment, text=True))


def measure_row(name):
    cpu = run_job(name, "cpu")
    gpu = run_job(name, "cuda,cpu")
    moments = zip(cpu["means"], gpu["means"], cpu["sds"], strict=True)
    gap = max(abs(cpu_mean - gpu_mean) / sd for cpu_mean, gpu_mean, sd in moments)
    times = [" / ".join(map(format_number, result["seconds"])) for result in (cpu, gpu)]
    converged = f"{cpu['converged_count']} and {gpu['converged_count']} of {cpu['series_count']}"
    cells = [f"`{name}`", *times, converged, f"{gap:.1g}"]
    print(cells, file=sys.stderr, flush=True)
    return cells


if __name__ == "__main__":
    header = ["Job", "CPU, s", "GPU, s", "Converged", "Gap"]
    print(format_table(header, map(measure_row, sys.argv[1:] or JOBS)))
