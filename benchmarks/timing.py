"""Timers, and the simulated data that both sides of a comparison share."""

import time

import numpy as np

SV_PARAMS = {"mu": -0.5, "phi": 0.97, "sigma": 0.17}
_MAX_REPEATS = 2000


def time_call(call):
    """Return the milliseconds and the result of one call."""
    start_time = time.perf_counter()
    result = call()
    return 1000 * (time.perf_counter() - start_time), result


def time_repeated_calls(call, seconds=2.0, min_repeats=3):
    """Return the median milliseconds of `call(seed)` after one warm-up call, and the timed calls' results."""
    call(0)
    durations = []
    results = []
    deadline = time.perf_counter() + seconds
    while len(results) < min_repeats or (time.perf_counter() < deadline and len(results) < _MAX_REPEATS):
        start_time = time.perf_counter()
        results.append(call(len(results) + 1))
        durations.append(time.perf_counter() - start_time)
    return 1000 * float(np.median(durations)), results


def simulate_linear_case(state_count, series_count, row_count=2500):
    """Simulate x' = slope·x + shock·e and y = design·x + noise·e, with a standard normal initial state."""
    rng = np.random.default_rng(state_count)
    coupling = min(0.02, 0.05 / np.sqrt(state_count))  # keeps the eigenvalues inside the unit circle
    slope = 0.9 * np.eye(state_count) + coupling * rng.normal(size=(state_count, state_count))
    params = {
        "slope": slope,
        "shock": np.full(state_count, 0.3),
        "design": rng.normal(size=(series_count, state_count)),
        "noise": rng.uniform(0.5, 1, series_count),
    }
    states = [rng.normal(size=state_count)]
    for _ in range(row_count - 1):
        states.append(slope @ states[-1] + params["shock"] * rng.normal(size=state_count))
    errors = params["noise"] * rng.normal(size=(row_count, series_count))
    return params, np.array(states) @ params["design"].T + errors


def simulate_sv_returns(row_count=1000):
    rng = np.random.default_rng(0)
    mu, phi, sigma = SV_PARAMS.values()
    log_variances = [mu + sigma / np.sqrt(1 - phi**2) * rng.normal()]
    for _ in range(row_count - 1):
        log_variances.append(mu + phi * (log_variances[-1] - mu) + sigma * rng.normal())
    return np.exp(np.array(log_variances) / 2) * rng.normal(size=row_count)
