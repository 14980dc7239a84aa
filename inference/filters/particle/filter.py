"""The base class of the particle filters: estimates, particle counts, filtering and smoothing.

A run is one pass of sequential Monte Carlo over the data. Its likelihood is unbiased, and the standard
deviation across independent runs gives the Monte Carlo error.
"""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import Array

from latentzoo._base import limits
from latentzoo._base.errors import DataError, InferenceError
from latentzoo.inference.filters.base import (
    BatchLoglik,
    ColumnSubsets,
    Estimate,
    Filter,
    FilterOutput,
    LoglikEvaluator,
    WeightedSamples,
)
from latentzoo.inference.model.binding import BoundModel
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.weights import compute_log_mean_exp

from . import feynman_kac, smoothing
from .feynman_kac import RUN_COUNT, FeynmanKacModel
from .pilot import PilotEntry, measure_shortfall, run_pilot
from .pooling import RunPool
from .tuning import TuningResult, combine_loglik_estimates, compute_noise_sd, find_particle_count

type ModelArguments = tuple[Any, ...]  # what a `FeynmanKacModel` is built from, after the system

# Standard errors of a log-likelihood, in nats. They hold up to `REFERENCE_ROW_COUNT` rows and then grow
# with the square root of the row count, so that the cost stays linear in it.
TARGET_ERROR = 0.08
MAX_ERROR = 0.6  # still reported when the particle count has reached its limit
REFERENCE_ROW_COUNT = 1000

MAX_SAMPLING_NOISE_SD = 2.5  # nats; with noisier estimates a pseudo-marginal sampler hardly moves
INITIAL_SAMPLING_PARTICLE_COUNT = 64  # samplers accept more noise than a reported estimate does
SAMPLING_NOISE_MARGIN = 1.4  # factor on a measured noise, which may be too low, when runs are added
MAX_SAMPLING_RUN_COUNT = 3  # averaged in one estimate; more particles are more efficient beyond this

REPORTED_PARTICLE_COUNT = 4096  # per row, for stable quantiles of the state
MIN_HISTORY_PARTICLE_COUNT = 256  # per row, however long the data are
MAX_HISTORY_SIZE = 30_000_000  # float64 values (240 MB) in a default particle history


class ParticleFilter(Filter):
    """A filter that runs sequential Monte Carlo on its `model_class`.

    Attributes:
        model_class: How the particles are proposed and weighted.
        min_particle_count: The particle count per run at which tuning starts.
        target_sampling_noise_sd: The standard deviation of one estimate inside a sampler, in nats.
            Near one is the most efficient (Doucet et al. 2015).
        target_error: The standard error of a default estimate, in nats.
        lower_bound: See `with_lower_bound`.
    """

    is_stochastic = True
    model_class: ClassVar[type[FeynmanKacModel]]
    min_particle_count: ClassVar[int] = 256
    target_sampling_noise_sd: ClassVar[float] = 1.1

    def __init__(self, bound_model: BoundModel, particle_count: int | None = None) -> None:
        """See `Filter`. Raises DataError if `particle_count` is not an integer within the limits."""
        super().__init__(bound_model, particle_count)
        if particle_count is not None:
            if not isinstance(particle_count, int | np.integer) or particle_count < 2:
                raise DataError(f"particles must be an integer of at least 2, got {particle_count!r}")
            limits.require_within(particle_count, limits.MAX_PARTICLES, "particles")
        self.target_error = TARGET_ERROR * max(1.0, len(bound_model.data) / REFERENCE_ROW_COUNT) ** 0.5
        self.lower_bound = Estimate(-np.inf)

    def with_lower_bound(self, estimate: Estimate) -> Self:
        """Return a copy whose evaluators add particles while `estimate`, at their centre, refutes them."""
        bounded = copy(self)
        bounded.lower_bound = estimate
        return bounded

    def build_model_arguments(self, theta: np.ndarray) -> ModelArguments:
        """Return the arguments of `model_class` that follow the system, at the parameters `theta`."""
        return ()

    def build_argument_factory(self, centre: np.ndarray) -> Callable[[np.ndarray], list[ModelArguments]]:
        """Return `build_model_arguments` for a batch of parameters near `centre`."""
        return lambda thetas: list(map(self.build_model_arguments, thetas))

    def compute_run_logliks(
        self,
        theta: np.ndarray,
        seed: int,
        run_count: int,
        particle_count: int,
        model_arguments: ModelArguments | None = None,
        first_run_index: int = 0,
    ) -> np.ndarray:
        """Compute the log-likelihoods of independent runs.

        Args:
            theta: Parameters, shape (parameters,).
            seed: With a run's index, determines its random numbers.
            run_count: At most `RUN_COUNT`.
            particle_count: Particles per run.
            model_arguments: The result of `build_model_arguments(theta)`, if the caller has it.
            first_run_index: The index of the first run.

        Returns:
            Shape (run_count,).
        """
        options = (self.model_class, particle_count)
        kernel = self.traced_model.get_kernel(call_with_key, feynman_kac.compute_run_logliks, options)
        if model_arguments is None:
            model_arguments = self.build_model_arguments(theta)
        logliks = kernel(theta, self.bound_model.inputs, seed, first_run_index, run_count, *model_arguments)
        return np.asarray(logliks)[:run_count]

    def estimate_loglik(self, theta: np.ndarray, seed: int) -> Estimate:
        if self.particle_count is None:
            return self.tune_particle_count(theta, seed)[0]
        return Estimate(self.compute_run_logliks(theta, seed, 1, self.particle_count).item(), np.nan)

    def estimate_loglik_with_error(self, theta: np.ndarray, seed: int) -> Estimate:
        if self.particle_count is None:
            return self.estimate_loglik(theta, seed)
        run_logliks = self.compute_run_logliks(theta, seed, RUN_COUNT, self.particle_count)
        return Estimate(run_logliks.item(0), compute_noise_sd(run_logliks))

    def approximate_loglik(self, theta: np.ndarray, seed: int) -> float:
        particle_count = self.particle_count or 4 * self.min_particle_count
        return self.compute_run_logliks(theta, seed, 1, particle_count).item()

    def tune_particle_count(self, theta: np.ndarray, seed: int) -> tuple[Estimate, int]:
        """Add runs and particles until the standard error reaches `TARGET_ERROR`.

        Args:
            theta: Parameters, shape (parameters,).
            seed: Determines the random numbers.

        Returns:
            The estimate, and the particle count per run that gave it.

        Raises:
            InferenceError: The error exceeds `MAX_ERROR` at the largest particle count.
        """
        (entry,) = run_pilot([partial(self.start_run_pool, theta, seed)], self.target_error)
        self.require_accuracy(entry)
        return entry.estimate, entry.particle_count

    @property
    def pool_particle_count(self) -> int:
        """The particles per run with which `start_run_pool` starts."""
        return self.min_particle_count

    def start_run_pool(self, theta: np.ndarray, seed: int, run_count: int) -> RunPool:
        """Return `run_count` runs of the smallest size at `theta`, to which more can be added."""
        return self._build_run_pool(theta, seed, run_count, self.build_model_arguments(theta))

    def _build_run_pool(
        self, theta: np.ndarray, seed: int, run_count: int, model_arguments: ModelArguments
    ) -> RunPool:
        def compute_runs(particle_count: int, first_run_index: int, run_count: int) -> np.ndarray:
            return self.compute_run_logliks(
                theta, seed, run_count, particle_count, model_arguments, first_run_index
            )

        return RunPool(compute_runs, self.pool_particle_count, run_count)

    def require_accuracy(self, entry: PilotEntry) -> None:
        """Raise `InferenceError` if this filter's finite estimate has an error above `MAX_ERROR`."""
        value, error = entry.estimate
        max_error = self.target_error * MAX_ERROR / TARGET_ERROR
        if value > -np.inf and error > max_error:
            raise InferenceError(
                f"filter={self.name!r}: the log-likelihood {value:.1f} has a standard error of "
                f"{error:.1f} with {entry.run_count * entry.particle_count:,} particles, expected "
                f"<= {max_error:.1f}; set particles= to accept a noisy estimate"
            )

    def build_local_estimator(self, centre: np.ndarray, run_count: int, particle_count: int) -> BatchLoglik:
        """Build an estimator of fixed size for parameters near `centre`.

        Args:
            centre: Parameters, shape (parameters,).
            run_count: The runs that each estimate averages, at most `RUN_COUNT`.
            particle_count: Particles per run.

        Returns:
            A function from parameters (batch, parameters) and seeds (batch,) to log-likelihoods (batch,).
        """
        build_arguments = self.build_argument_factory(centre)

        def compute_logliks(thetas: np.ndarray, seeds: np.ndarray) -> np.ndarray:
            inputs = zip(thetas, seeds.tolist(), build_arguments(thetas), strict=True)
            calls = [(theta, seed, 0, run_count, *arguments) for theta, seed, arguments in inputs]
            run_logliks = self._map_kernel(feynman_kac.compute_run_logliks, particle_count, calls)
            return compute_log_mean_exp(run_logliks[:, :run_count], axis=1)

        return compute_logliks

    def build_correlated_estimator(
        self, centre: np.ndarray, particle_count: int
    ) -> Callable[[np.ndarray, np.ndarray], float]:
        """Build an estimator for correlated pseudo-marginal MCMC.

        Args:
            centre: Parameters near which it will be called, shape (parameters,).
            particle_count: Particles in its single run.

        Returns:
            A function from parameters and one seed per padded row to a log-likelihood, which changes
            little if few of the seeds do.
        """
        kernel = self.traced_model.get_kernel(
            feynman_kac.compute_correlated_loglik, self.model_class, particle_count
        )
        build_arguments = self.build_argument_factory(centre)

        def compute_loglik(theta: np.ndarray, row_seeds: np.ndarray) -> float:
            return float(kernel(theta, self.bound_model.inputs, row_seeds, *build_arguments(theta[None])[0]))

        return compute_loglik

    def build_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        model_arguments = self.build_model_arguments(centre)

        def sample_logliks(particle_count: int) -> np.ndarray:
            batches = [
                self.compute_run_logliks(centre, seed, RUN_COUNT, particle_count, model_arguments, run_index)
                for run_index in range(0, 4 * RUN_COUNT, RUN_COUNT)
            ]
            return np.concatenate(batches)

        particle_count, noise_sd = self._tune_for_sampling(sample_logliks)
        run_count = 1
        if not self.particle_count:
            variance_ratio = (SAMPLING_NOISE_MARGIN * noise_sd / self.target_sampling_noise_sd) ** 2
            run_count = int(np.clip(np.ceil(variance_ratio), 1, MAX_SAMPLING_RUN_COUNT))
        compute_logliks = self.build_local_estimator(centre, run_count, particle_count)
        return LoglikEvaluator(compute_logliks, noise_sd / run_count**0.5, run_count * particle_count)

    def build_cumulative_evaluator(self, centre: np.ndarray, seed: int) -> LoglikEvaluator:
        def compute_logliks(particle_count: int, thetas: np.ndarray, seeds: np.ndarray) -> np.ndarray:
            calls = list(zip(thetas, seeds, strict=True))
            return self._map_kernel(feynman_kac.compute_cumulative_logliks, particle_count, calls)

        def sample_logliks(particle_count: int) -> np.ndarray:
            seeds = seed + np.arange(2 * RUN_COUNT)
            thetas = np.tile(centre, (len(seeds), 1))
            return compute_logliks(particle_count, thetas, seeds)[:, len(self.bound_model.data) - 1]

        particle_count, noise_sd = self._tune_for_sampling(sample_logliks)
        return LoglikEvaluator(partial(compute_logliks, particle_count), noise_sd, particle_count)

    def run_filter(self, theta: np.ndarray, seed: int, subsets: ColumnSubsets) -> FilterOutput:
        particle_count = self._choose_particle_count(theta, seed)
        stored_count = self._limit_history(min(particle_count, REPORTED_PARTICLE_COUNT))
        options = (self.model_class, particle_count, stored_count, subsets)
        kernel = self.traced_model.get_kernel(call_with_key, feynman_kac.run_filter, options)
        return FilterOutput(*kernel(theta, self.bound_model.inputs, seed))

    def run_smoother(self, theta: np.ndarray, seed: int) -> WeightedSamples:
        particle_count = self.particle_count or self._limit_history(self._choose_particle_count(theta, seed))
        history_size = (
            particle_count
            * len(self.bound_model.host_inputs.is_valid_step)
            * (self.traced_model.layout.dimension + 2)
        )
        limits.require_within(history_size, limits.MAX_STORED_VALUES, "numbers in the smoother's history")
        kernel = self.traced_model.get_kernel(
            call_with_key, smoothing.sample_paths, (self.model_class, particle_count)
        )
        points = kernel(theta, self.bound_model.inputs, seed, *self.build_model_arguments(theta))
        return WeightedSamples(points, np.broadcast_to(1 / points.shape[1], points.shape[:2]))

    def _map_kernel(
        self, function: Callable[..., Array], particle_count: int, calls: list[Any]
    ) -> np.ndarray:
        options = (function, (self.model_class, particle_count))
        # A run stores no particles per row, so it counts for far less memory than its particle count.
        return np.array(self.bound_model.run_calls(call_with_key, options, calls, particle_count // 64 + 1))

    def _tune_for_sampling(self, sample_logliks: Callable[[int], np.ndarray]) -> TuningResult:
        def measure_noise(particle_count: int) -> float:
            run_logliks = sample_logliks(particle_count)
            is_refuted = measure_shortfall(combine_loglik_estimates(run_logliks), self.lower_bound) > 0
            return np.inf if is_refuted and not self.particle_count else compute_noise_sd(run_logliks)

        result = find_particle_count(
            measure_noise,
            self.target_sampling_noise_sd,
            min(self.min_particle_count, INITIAL_SAMPLING_PARTICLE_COUNT),
            self.particle_count,
        )
        if not self.particle_count and result.noise_sd > MAX_SAMPLING_NOISE_SD:
            raise InferenceError(
                f"filter={self.name!r}: the log-likelihood has a standard deviation of {result.noise_sd:.1f} "
                f"with {result.particle_count:,} particles, expected <= {MAX_SAMPLING_NOISE_SD} for sampling"
            )
        return result

    def _limit_history(self, particle_count: int) -> int:
        """Return how many of `particle_count` particles per row fit in `MAX_HISTORY_SIZE`."""
        size_per_particle = len(self.bound_model.host_inputs.is_valid_step) * (
            self.traced_model.layout.dimension + 1
        )
        max_count = 2 ** int(np.log2(MAX_HISTORY_SIZE / size_per_particle))
        return min(particle_count, max(MIN_HISTORY_PARTICLE_COUNT, max_count))

    def _choose_particle_count(self, theta: np.ndarray, seed: int) -> int:
        if self.particle_count:
            return self.particle_count
        return max(REPORTED_PARTICLE_COUNT, RUN_COUNT * self.tune_particle_count(theta, seed)[1])


def call_with_key(
    system: FlatStateSpace,
    function: Callable[..., Any],
    options: tuple[Any, ...],
    seed: Array,
    *arguments: Any,
) -> Any:
    """Return `function(system, *options, key, *arguments)`, with the PRNG key made from `seed`.

    Making the key inside the kernel saves a separate dispatch.
    """
    return function(system, *options, jax.random.key(seed), *arguments)
