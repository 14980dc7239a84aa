"""Compares the default MLE of `yield_curve` with the best of 100 starts, on four-year windows of yields.

    python benchmarks/global_search.py RESULTS.json [--windows us-2008 ...] [--seeds 0 1 2]

Each finished fit is saved in RESULTS.json, so the same command resumes. The exit status is 1 if a default
fit is more than `MAX_SHORTFALL` below its window's reference.
"""

import argparse
import json
import sys
import time
import warnings
from functools import cache
from pathlib import Path

from processes import get_data_directory

import latentzoo as lz

MAX_SHORTFALL = 1.0  # nats
REFERENCE_START_COUNT = 100
REFERENCE_SEED = 100  # differs from those of the default fits
WINDOW_YEAR_COUNT = 4
MARKETS = {
    "jgb": ("japan/jgbcm_all.csv", None, [2, 5, 7, 10, 20, 30]),
    "us": ("us_rates/FED-SVENY.csv", None, [2, 5, 7, 10, 20, 30]),
    "uk": ("uk/gilt_spot_1995_2004_derived.csv", "zero", [2.5, 3, 4, 5, 7, 10]),
}
FIRST_YEARS = {"jgb": (2000, 2004, 2008, 2016), "us": (1992, 2000, 2008, 2012), "uk": (1995, 2001)}
WINDOWS = [f"{market}-{year}" for market, years in FIRST_YEARS.items() for year in years]


@cache
def load_market(market):
    """Return the model and all yields. The windows share the model, and so its compiled code."""
    path, kind, maturities = MARKETS[market]
    yields = lz.datasets.read_yields(get_data_directory() / "markets" / path, kind=kind)
    return lz.models.yield_curve(maturities=maturities), yields


def fit_window(window, **options):
    market, first_year = window.split("-")
    model, yields = load_market(market)
    data = yields.loc[first_year : str(int(first_year) + WINDOW_YEAR_COUNT - 1)]
    start_time = time.process_time()
    try:
        with warnings.catch_warnings(action="ignore", category=lz.ConvergenceWarning):
            fit = lz.fit(model, data, **options)
        record = {"loglik": fit.loglik, "error": fit.loglik_error, "status": fit.status, "params": fit.params}
    except lz.InferenceError as error:
        record = {"loglik": None, "status": f"refused: {error}"}
    return record | {"cpu_seconds": round(time.process_time() - start_time, 1)}


def load_or_fit(results_path, window, name, **options):
    results = json.loads(results_path.read_text()) if results_path.exists() else {}
    records = results.setdefault(window, {})
    if name not in records:
        records[name] = fit_window(window, **options)
        temporary_path = results_path.with_suffix(".tmp")
        temporary_path.write_text(json.dumps(results, indent=1))
        temporary_path.replace(results_path)
    record = records[name]
    print(f"{window} {name}: {record['loglik']}, {record['cpu_seconds']} s, {record['status']}", flush=True)
    return record["loglik"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results_path", type=Path)
    parser.add_argument("--windows", nargs="+", choices=WINDOWS, default=WINDOWS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--no-reference", action="store_true", help="compare the seeds only with each other")
    arguments = parser.parse_args()
    path = arguments.results_path
    failure_count = 0
    for window in arguments.windows:
        logliks = [load_or_fit(path, window, f"seed {seed}", seed=seed) for seed in arguments.seeds]
        candidates = list(logliks)
        if not arguments.no_reference:
            candidates.append(
                load_or_fit(path, window, "reference", seed=REFERENCE_SEED, starts=REFERENCE_START_COUNT)
            )
        best = max((loglik for loglik in candidates if loglik is not None), default=0.0)
        failure_count += sum(loglik is None or loglik < best - MAX_SHORTFALL for loglik in logliks)
    fit_count = len(arguments.windows) * len(arguments.seeds)
    print(f"{failure_count} of {fit_count} fits are refused or more than {MAX_SHORTFALL} below the best")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
