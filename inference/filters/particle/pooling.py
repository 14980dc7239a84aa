"""An estimate of one log-likelihood from a growing number of independent runs of a particle filter."""

from collections.abc import Callable

import numpy as np

from latentzoo._base import limits
from latentzoo._base.parallel import parallel_map
from latentzoo.inference.filters.base import Estimate

from .feynman_kac import RUN_COUNT
from .tuning import MAX_PARTICLE_COUNT, combine_loglik_estimates

MIN_RUN_COUNT = 2 * RUN_COUNT  # with fewer, the stated error is too often a fraction of the true one
# This many runs reach the target error if each is within about 0.8 nats. Up to that noise, averaging runs
# costs under 1.5 times as much as larger runs, which would need new code and discard the finished ones.
MAX_RUN_COUNT = 12 * RUN_COUNT
MAX_LARGEST_RUN_COUNT = 6 * RUN_COUNT  # of the largest size; bounds the time before a refusal
MAX_SERIAL_PARTICLE_COUNT = 256  # a pool's first runs, up to this size, are too quick to gain from threads
HOPELESS_ERROR_RATIO = 20  # to the target: the remaining runs cannot make such an error reportable

# (particles per run, index of the first run, run count) -> log-likelihoods of shape (run count,)
type RunFunction = Callable[[int, int, int], np.ndarray]


class RunPool:
    """Runs of one filter at one value of the parameters, all with the same particle count.

    Args:
        compute_runs: Runs the filter, at most `RUN_COUNT` times a call.
        particle_count: The filter's smallest useful count.
        run_count: The number of runs to start with.

    Attributes:
        run_logliks: Shape (runs,).
        estimate: From all those runs.
    """

    def __init__(self, compute_runs: RunFunction, particle_count: int, run_count: int) -> None:
        self.particle_count = particle_count
        self.run_logliks = np.empty(0)
        self.estimate = Estimate(np.nan, np.inf)
        self._compute_runs = compute_runs
        self._initial_particle_count = particle_count
        self.extend_to(run_count)

    @property
    def cost(self) -> float:
        """The work so far, in runs of the smallest size, which take about as long for every filter."""
        return len(self.run_logliks) * self.particle_count / self._initial_particle_count

    @property
    def best_error_factor(self) -> float:
        """The factor by which the largest pool would lower the error."""
        max_total_count = MAX_LARGEST_RUN_COUNT * MAX_PARTICLE_COUNT
        return (len(self.run_logliks) * self.particle_count / max_total_count) ** 0.5

    def can_refine(self, error_ratio: float) -> bool:
        """Whether `refine` would add anything."""
        return self._prefers_more_runs(error_ratio) or self.particle_count < MAX_PARTICLE_COUNT

    def refine(self, error_ratio: float) -> None:
        """Add runs, or start again with more particles. `error_ratio` is the error over its target."""
        if not self._prefers_more_runs(error_ratio):
            # The error rests on few runs and may be too low, so the particle count grows in large steps.
            growth_factor = 16 if error_ratio > 4 else 4
            self.particle_count = min(growth_factor * self.particle_count, MAX_PARTICLE_COUNT)
            self.run_logliks = np.empty(0)
        self.extend_to(RUN_COUNT * (len(self.run_logliks) // RUN_COUNT + 1))

    def extend_to(self, run_count: int) -> None:
        """Add at most `RUN_COUNT` runs, so that there are `run_count`."""
        indices = np.arange(len(self.run_logliks), run_count)

        def compute_chunk(chunk: np.ndarray) -> np.ndarray:
            return self._compute_runs(self.particle_count, int(chunk[0]), len(chunk))

        if self.particle_count <= min(self._initial_particle_count, MAX_SERIAL_PARTICLE_COUNT):
            new_logliks = [compute_chunk(indices)]
        else:
            new_logliks = parallel_map(
                compute_chunk, np.array_split(indices, min(limits.CORES, len(indices)))
            )
        self.run_logliks = np.concatenate([self.run_logliks, *new_logliks])
        self.estimate = combine_loglik_estimates(self.run_logliks)

    def _prefers_more_runs(self, error_ratio: float) -> bool:
        """More runs need no new compiled code, so they come first where they can suffice."""
        run_count = len(self.run_logliks)
        if run_count < RUN_COUNT:
            return True
        if self.particle_count == MAX_PARTICLE_COUNT:
            return run_count < MAX_LARGEST_RUN_COUNT and error_ratio < HOPELESS_ERROR_RATIO
        return max(error_ratio, 1) ** 2 < MAX_RUN_COUNT / run_count
