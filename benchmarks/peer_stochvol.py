"""R's stochvol on two cores. As a script, `peer_stochvol.py PRICES`, it prints a JSON record."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from processes import BENCHMARK_DIRECTORY

BURN_IN_COUNT = 1000  # as in `peer_stochvol.R`
DEFAULT_ESS = 400  # of latentzoo's samplers


def sample_posterior(returns_path, draw_count):
    """Return the seconds of sampling, and the draws of mu, phi and sigma: (parameter, chain, draw)."""
    with tempfile.TemporaryDirectory() as directory:
        draws_path = Path(directory, "draws")
        script = BENCHMARK_DIRECTORY / "peer_stochvol.R"
        command = [os.environ.get("RSCRIPT", "Rscript"), script, returns_path, str(draw_count), draws_path]
        seconds = float(subprocess.check_output(command, text=True).split()[-1])
        return seconds, np.fromfile(draws_path).reshape(2, draw_count, -1).transpose(2, 0, 1)


def measure_default_job(prices_path, draw_count=10_000):
    """Scale one run to the draws that would have given `DEFAULT_ESS`, as if the user had known them."""
    prices = pd.read_csv(prices_path, index_col=0).squeeze()
    with tempfile.NamedTemporaryFile("w") as file:
        np.savetxt(file.name, 100 * np.diff(np.log(prices)))
        start_time = time.perf_counter()
        seconds, draws = sample_posterior(file.name, draw_count)
        startup_seconds = time.perf_counter() - start_time - seconds
    needed_count = draw_count * DEFAULT_ESS / array_stats.ess(draws).min()
    seconds *= (BURN_IN_COUNT + needed_count) / (BURN_IN_COUNT + draw_count)
    return {"seconds": seconds, "process_seconds": startup_seconds + seconds}


if __name__ == "__main__":
    print(json.dumps(measure_default_job(sys.argv[1])))
