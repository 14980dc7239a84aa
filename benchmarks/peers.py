"""Prints the table of jobs beside their peers: `peers.py [JOB ...]`."""

import sys

import filters
import gpu
import posteriors
import pu_learning
import topics
import word_pairs
from tables import PEER_HEADER

JOBS = {
    "kalman": filters.benchmark_kalman,
    "bootstrap": filters.benchmark_bootstrap,
    "grid": filters.benchmark_grid,
    "yield_curve": filters.benchmark_yield_curve,
    "posterior": posteriors.benchmark_posterior,
    "lda": topics.benchmark_lda,
    "word_pairs": word_pairs.benchmark_screen,
    "pu_epoch": pu_learning.benchmark_epoch,
    "gpu": gpu.benchmark_batched_filters,
}

if __name__ == "__main__":
    if unknown_names := set(sys.argv[1:]) - set(JOBS):
        sys.exit(f"Unknown job {unknown_names.pop()!r}; expected one of {', '.join(JOBS)}.")
    print(PEER_HEADER)
    for name in sys.argv[1:] or JOBS:
        for comparison in JOBS[name]():
            print(comparison, flush=True)
            print(comparison, file=sys.stderr)  # progress, while `run.py` captures stdout
