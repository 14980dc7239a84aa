"""Chooses among particle filters by running them, and lets each one's estimate check the others'.

A particle filter's likelihood is unbiased, so by Markov's inequality it is seldom far too high. It can be far
too low with a small stated error, when all runs miss the same paths. An estimate that is well above another
therefore refutes it. Work goes to whichever filter is predicted to reach the target error most cheaply.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from latentzoo._base.errors import InferenceError
from latentzoo._base.parallel import parallel_map
from latentzoo.inference.filters.base import Estimate

from .feynman_kac import RUN_COUNT
from .pooling import MIN_RUN_COUNT, RunPool

REFUTING_ERROR_COUNT = 4  # standard errors of a difference
SUSPECT_ERROR_COUNT = 2  # an estimate this far above the chosen one is refined until the two are told apart
MARKOV_BOUND = 7.0  # nats; an unbiased estimate exceeds the truth by this with probability below 0.001
MIN_REFUTING_GAP = 0.05  # nats; the tolerance of a deterministic filter, which states no error
SCREENING_RUN_COUNT = 2  # per filter after the first
SCREENING_MARGIN = 20.0  # nats below the first filter, beyond which those runs are not completed
MAX_PROVED_PILOT_ERROR = 0.5  # nats; above it, another filter may be quicker even if the first is right
CHECK_ERROR = 0.3  # nats; the runner-up is refined to this, so that it can refute a gap of about one nat
MAX_CHECK_COST = 128  # as `RunPool.cost`: sixteen pilots

type Step = tuple[int, float]  # the position of a pool to refine, and its error over its target
type PoolFactory = Callable[[int], RunPool]  # from the initial run count


class PilotEntry(NamedTuple):
    """One filter's outcome.

    Attributes:
        position: The filter's index among the candidates.
        estimate: Its error is at least the distance to any estimate that refutes it.
        particle_count: Per run.
        run_count: The runs behind the estimate.
    """

    position: int
    estimate: Estimate
    particle_count: int
    run_count: int


def measure_shortfall(estimate: Estimate, other: Estimate) -> float:
    """Return how far `estimate` is below `other`, or zero if their Monte Carlo errors can explain that."""
    gap = other.value - estimate.value
    explained_gap = min(
        REFUTING_ERROR_COUNT * math.hypot(estimate.error, other.error),
        REFUTING_ERROR_COUNT * estimate.error + MARKOV_BOUND,
    )
    return gap if gap > max(explained_gap, MIN_REFUTING_GAP) else 0.0


def run_pilot(
    factories: Sequence[PoolFactory],
    target_error: float = math.inf,
    *,
    is_unimodal: bool = False,
    exact: Estimate | None = None,
) -> list[PilotEntry]:
    """Refine the filters' estimates until one is accurate and unrefuted, or none can be improved.

    Args:
        factories: One for each filter, in order of preference. Each may raise `InferenceError`.
        target_error: In nats. The default only ranks the filters.
        is_unimodal: Whether the path has one mode, so that the first filter needs no check.
        exact: A deterministic filter's value, which can refute any estimate.

    Returns:
        The filters that ran, best first. The best one's error may exceed `target_error`.

    Raises:
        InferenceError: Every factory raised it.
    """
    pools = _start_pools(factories, is_unimodal)
    while True:
        entries = _rank_pools(pools, exact)
        if entries[0].estimate.error > target_error:
            step = _select_cheapest_step(pools, entries, target_error)
        elif math.isfinite(target_error) and entries[0].run_count < MIN_RUN_COUNT:
            step = entries[0].position, 1.0
        else:
            step = _select_checking_step(pools, entries, math.isfinite(target_error) and not is_unimodal)
        if step is None:
            return entries
        position, error_ratio = step
        pools[position].refine(error_ratio)


def _start_pools(factories: Sequence[PoolFactory], is_unimodal: bool) -> dict[int, RunPool]:
    def start_pool(position: int) -> RunPool | InferenceError:
        try:
            return factories[position](SCREENING_RUN_COUNT if position else RUN_COUNT)
        except InferenceError as error:
            return error

    outcomes = []
    if is_unimodal or len(factories) == 1:
        outcomes.append(start_pool(0))
        if isinstance(outcomes[0], RunPool) and outcomes[0].estimate.error <= MAX_PROVED_PILOT_ERROR:
            return {0: outcomes[0]}
    outcomes += parallel_map(start_pool, range(len(outcomes), len(factories)))
    pools = {position: outcome for position, outcome in enumerate(outcomes) if isinstance(outcome, RunPool)}
    if not pools:
        raise InferenceError("; ".join(map(str, outcomes)))
    highest = np.fmax.reduce([pool.estimate.value for pool in pools.values()])
    for pool in pools.values():
        if len(pool.run_logliks) < RUN_COUNT and pool.estimate.value > highest - SCREENING_MARGIN:
            pool.extend_to(RUN_COUNT)
    return pools


def _rank_pools(pools: dict[int, RunPool], exact: Estimate | None) -> list[PilotEntry]:
    estimates = [pool.estimate for pool in pools.values()] + ([exact] if exact else [])
    entries = []
    for position, pool in pools.items():
        shortfall = max(measure_shortfall(pool.estimate, other) for other in estimates)
        estimate = pool.estimate._replace(error=max(pool.estimate.error, shortfall))
        entries.append(PilotEntry(position, estimate, pool.particle_count, len(pool.run_logliks)))
    # Where no error is finite, a finite value is still better than none.
    return sorted(entries, key=lambda entry: (entry.estimate.error, not math.isfinite(entry.estimate.value)))


def _select_checking_step(
    pools: dict[int, RunPool], entries: list[PilotEntry], requires_sharp_check: bool
) -> Step | None:
    """Refine an estimate that may yet refute the best one, or the runner-up while it is too noisy to."""
    best, *others = entries
    for entry in others:
        gap = entry.estimate.value - best.estimate.value
        is_suspect = gap > SUSPECT_ERROR_COUNT * math.hypot(entry.estimate.error, best.estimate.error)
        is_refutable = gap > max(REFUTING_ERROR_COUNT * best.estimate.error, MIN_REFUTING_GAP)
        error_ratio = REFUTING_ERROR_COUNT / SUSPECT_ERROR_COUNT
        if is_suspect and is_refutable and pools[entry.position].can_refine(error_ratio):
            return entry.position, error_ratio
    if others and requires_sharp_check:
        entry = others[0]
        pool = pools[entry.position]
        error_ratio = entry.estimate.error / CHECK_ERROR
        is_affordable = entry.run_count >= RUN_COUNT and pool.cost < MAX_CHECK_COST
        if error_ratio > 1 and is_affordable and pool.can_refine(error_ratio):
            return entry.position, error_ratio
    return None


def _select_cheapest_step(
    pools: dict[int, RunPool], entries: list[PilotEntry], target_error: float
) -> Step | None:
    """Refine the estimate that is predicted to reach `target_error` with the least work."""
    best = entries[0]
    candidates = []
    for entry in entries:
        pool = pools[entry.position]
        error_ratio = entry.estimate.error / target_error
        can_overtake = entry is best or entry.estimate.error * pool.best_error_factor <= best.estimate.error
        if not math.isnan(entry.estimate.value) and can_overtake and pool.can_refine(error_ratio):
            candidates.append((pool.cost * error_ratio**2, pool.cost, entry.position, error_ratio))
    return min(candidates)[2:] if candidates else None
