"""The Monte Carlo error of particle log-likelihoods, and the particle count that makes it small enough."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latentzoo.inference.filters.base import Estimate

MAX_PARTICLE_COUNT = 16_384  # per run; bounds the time spent on a model that particles cannot filter
MAX_DOUBLING_COUNT = 4  # per tuning step, because a noise estimate from few particles can be far too high

# Above this standard deviation of the runs' log-likelihoods (nats), the largest run dominates their mean
# likelihood, and the error falls more slowly than the square root of the run count.
ERROR_INFLATION_START_SD = 1.5
MAX_ERROR_INFLATION = 2.0  # factor on the standard error


class TuningResult(NamedTuple):
    """The last particle count that was tried, and the noise measured with it."""

    particle_count: int
    noise_sd: float


def compute_growth_factor(noise_ratio: float) -> int:
    """Return the power of two that would remove `noise_ratio`, as variance falls with the particle count."""
    return 2 ** int(np.clip(np.ceil(2 * np.log2(noise_ratio)), 1, MAX_DOUBLING_COUNT))


def find_particle_count(
    measure_noise: Callable[[int], float],
    target_sd: float,
    initial_count: int,
    fixed_count: int | None = None,
) -> TuningResult:
    """Add particles until the noise is at most `target_sd` or the count is `MAX_PARTICLE_COUNT`.

    Args:
        measure_noise: Maps a particle count to a standard deviation in nats. NaN ends the search.
        target_sd: The acceptable noise, in nats.
        initial_count: The first particle count to try.
        fixed_count: The user's particle count. If it is set, no other count is tried.

    Returns:
        The count and noise of the last call of `measure_noise`. The noise may exceed `target_sd`.
    """
    particle_count = fixed_count or initial_count
    noise_sd = measure_noise(particle_count)
    while not fixed_count and noise_sd > target_sd and particle_count < MAX_PARTICLE_COUNT:
        particle_count = min(particle_count * compute_growth_factor(noise_sd / target_sd), MAX_PARTICLE_COUNT)
        noise_sd = measure_noise(particle_count)
    return TuningResult(particle_count, noise_sd)


def compute_noise_sd(run_logliks: np.ndarray) -> float:
    """Return the sample standard deviation of `run_logliks`, shape (runs,); inf if it is undefined."""
    if len(run_logliks) > 1 and np.isfinite(run_logliks).all():
        return float(run_logliks.std(ddof=1))
    return np.inf


def combine_loglik_estimates(run_logliks: np.ndarray) -> Estimate:
    """Average the likelihoods of independent runs.

    Args:
        run_logliks: Each run's log-likelihood, shape (runs,).

    Returns:
        The log of the mean likelihood and its standard error, which is inf unless every run is finite.
    """
    max_loglik = run_logliks.max()
    if not np.isfinite(max_loglik):
        return Estimate(float(max_loglik), np.inf)
    likelihoods = np.exp(run_logliks - max_loglik)
    noise_sd = compute_noise_sd(run_logliks)
    noise_sd *= np.clip(noise_sd / ERROR_INFLATION_START_SD, 1.0, MAX_ERROR_INFLATION)
    # One run far above the rest moves the mean more than it moves the logarithms' deviation.
    noise_sd = max(noise_sd, compute_noise_sd(likelihoods / likelihoods.mean()))
    return Estimate(float(max_loglik + np.log(likelihoods.mean())), float(noise_sd / len(run_logliks) ** 0.5))
