"""One model through every method and every use of a fit: `steps.py MODEL SCALE DIRECTORY`."""

import json
import math
import sys
import time
import warnings
from functools import partial
from pathlib import Path

from cases import build_case, write_cli_input

import latentzoo as lz

TIMEOUT_SECONDS = {"mle": None, "mcmc": 30, "smc": 30}


def run_step(name, call, **fields):
    """Return the call's result, or None if it fails, and print a JSON line with its time and outcome."""
    start_time = time.perf_counter()
    try:
        result = call()
        converged = bool(getattr(result, "converged", True))
    except lz.InferenceError:
        result = None
        converged = False
    seconds = time.perf_counter() - start_time
    timed_out = seconds >= (TIMEOUT_SECONDS.get(name) or math.inf)
    record = {"name": name, "seconds": seconds, "converged": converged, "timed_out": timed_out}
    print(json.dumps(record | fields), flush=True)
    return result


def main(name, scale, directory):
    model, data, new_rows = build_case(name, scale)
    (directory / "command.json").write_text(json.dumps(write_cli_input(name, data, directory)))
    mle, mcmc, smc = (
        run_step(method, partial(lz.fit, model, data, method, seconds=seconds, checkpoint=False))
        for method, seconds in TIMEOUT_SECONDS.items()
    )
    if mle is None:
        return
    if isinstance(mle, lz.TopicFit):
        run_step("smooth", mle.shares)
        run_step("forecast", lambda: mle.heldout(new_rows))
        run_step("compare", lambda: lz.compare({"first": mle, "second": mle}))
    else:
        run_step("smooth", mle.states)
        run_step("forecast", lambda: mle.forecast(len(new_rows), new_rows))
        if mcmc and smc and mcmc.converged and smc.converged:
            gaps = (mcmc.estimates["estimate"] - smc.estimates["estimate"]).abs() / mcmc.estimates["sd"]
            run_step("compare", lambda: lz.compare({"mcmc": mcmc, "smc": smc}, holdout=0), gap=gaps.max())
    run_step("update", lambda: mle.update(new_rows))
    run_step("save", lambda: mle.save(directory / "fit.nc"))
    run_step("load", lambda: lz.load(directory / "fit.nc", model).summary())
    run_step("report", lambda: lz.report_of(mle).write(directory / "report"))
    if not isinstance(mle, lz.TopicFit):
        run_step("backtest", lambda: lz.backtest(model, data, refit=len(data), starts=2))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
