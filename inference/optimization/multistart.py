"""The global search, from which every estimator starts.

Local searches run in batches from dispersed starts (`starts`), and their end points are grouped into modes
(`clustering`), until an unseen mode is improbable (`stopping`). Where thinned data can stand in for all rows
(`thinning`), the searches run on those, and only the best modes continue on all rows.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from latentzoo._base.errors import InferenceError, require_count
from latentzoo._base.parallel import parallel_map

from .bfgs import SearchPoint
from .clustering import Mode, merge_mode
from .local_search import SearchEnd, restart_search, search_locally
from .objective import Objective
from .settings import MODE_TOLERANCE
from .starts import StartSampler
from .stopping import (
    MIN_START_COUNT,
    TARGET_UNSEEN_PROBABILITY,
    WORK_BUDGET,
    choose_batch_size,
    estimate_unseen_probability,
)
from .unboundedness import describe_unboundedness

_MAX_START_COUNT = 10_000  # more is taken for a typing error
_MAX_BATCH_SIZE = 24  # starts; a timeout loses the batch in progress
_RESTARTED_MODE_COUNT = 3  # a restart costs about one search, so only the highest modes get one
_SCAN_BUDGET = WORK_BUDGET / 10  # nominal seconds for one scan of the coordinates
_SCAN_START_COUNT = 4  # peaks of a scan from which to search
_TAIL_BUDGET = WORK_BUDGET / 2  # nominal seconds for the searches from the priors' tails
_TAIL_ORIGIN_COUNT = 3  # the highest modes, from which those searches start
_MIN_ORIGIN_GAP = 2.0  # nats; modes of nearly one height are mirror images or lie on one ridge
_PROMOTED_MODE_COUNT = 5  # modes of thinned data that continue on all rows, which may rank them otherwise


class SearchResult(NamedTuple):
    """The outcome of a global search. Its values are those of `objective`'s surrogate.

    Attributes:
        objective: The function that was searched.
        modes: Distinct, the highest first.
        end_points: Of each search.
        unseen_probability: That one more start would reach another mode; None without random starts.
    """

    objective: Objective
    modes: list[Mode]
    end_points: list[SearchPoint]
    unseen_probability: float | None


class _SearchPool:
    """The local searches of one objective, and their modes. Each one is saved in the checkpoint."""

    def __init__(self, objective: Objective, name: str) -> None:
        self.objective = objective
        self.modes: list[Mode] = []
        self.end_points: list[SearchPoint] = []
        self.nominal_seconds = 0.0
        self._name = name
        self._restart_count = 0

    @property
    def unseen_probability(self) -> float:
        return estimate_unseen_probability(len(self.end_points), len(self.modes))

    @property
    def has_unequal_modes(self) -> bool:
        """Modes that are all equally high are labellings of one, and no sign of a rugged objective."""
        return bool(self.modes and self.modes[0].point.value > self.modes[-1].point.value + MODE_TOLERANCE)

    @property
    def is_unbounded(self) -> bool:
        return bool(self.modes and describe_unboundedness(self.objective, self.modes[0].point.u))

    def search_batch(self, starts: Sequence[np.ndarray], held_coordinates: Sequence[int] = ()) -> None:
        """Search from each start, and add its end point to the modes. See `search_locally`."""
        context = self.objective.context

        def load_or_search(task: tuple[int, tuple[Any, ...]]) -> SearchEnd:
            context.check_timeout()
            index, arguments = task
            search = partial(search_locally, self.objective, *arguments)
            return context.checkpoint.load_or_compute(f"{self._name} {index}", SearchEnd, search)

        tasks = list(enumerate(zip_longest(starts, held_coordinates), len(self.end_points)))
        for point, evaluation_count in parallel_map(load_or_search, tasks, "Searching"):
            self.nominal_seconds += evaluation_count * self.objective.evaluation_seconds
            self.end_points.append(point)
            if np.isfinite(point.value):
                self.modes = merge_mode(self.objective, self.modes, Mode(point, [len(self.end_points) - 1]))

    def restart_highest_modes(self) -> None:
        """Restart each of the highest modes once. One that had only stalled then joins another."""
        checkpoint = self.objective.context.checkpoint

        def load_or_restart(task: tuple[int, Mode]) -> SearchPoint:
            index, mode = task
            restart = partial(restart_search, self.objective, mode.point)
            return checkpoint.load_or_compute(f"{self._name} restart {index}", SearchPoint, restart)

        while pending := [mode for mode in self.modes[:_RESTARTED_MODE_COUNT] if not mode.is_restarted]:
            points = parallel_map(
                load_or_restart, list(enumerate(pending, self._restart_count)), "Restarting"
            )
            self._restart_count += len(pending)
            modes = [mode for mode in self.modes if mode not in pending]
            for mode, point in zip(pending, points, strict=True):
                if not point.value > mode.point.value:
                    point = mode.point
                modes = merge_mode(self.objective, modes, Mode(point, mode.search_indices, is_restarted=True))
            self.modes = modes


class GlobalSearch:
    """Searches for the modes of `objective`."""

    def __init__(self, objective: Objective) -> None:
        self._pool = _SearchPool(objective, "search")

    def get_partial_result(self) -> SearchResult:
        """Return the searches on all rows that have finished, which may be none."""
        pool = self._pool
        modes = pool.modes  # read first, since a cancelled thread may still add end points
        end_points = list(pool.end_points)
        for mode in modes:
            for index in mode.search_indices:
                # A search that stalled below its mode has been continued to it, by a restart or a path.
                if end_points[index].value < mode.point.value - MODE_TOLERANCE:
                    end_points[index] = mode.point
        return SearchResult(pool.objective, modes, end_points, None)

    def find_modes(
        self, start_count: int | None = None, user_start: Mapping[str, Any] | None = None
    ) -> SearchResult:
        """Search from the modes of the context's previous result if it has any, or else from the prior.

        Args:
            start_count: The number of searches, all on the full data. By default the stopping rule decides.
            user_start: Parameter values that replace their medians in the first search.

        Returns:
            At least one mode.

        Raises:
            DataError: `start_count` is out of range.
            ModelError: The priors or `user_start` are invalid.
            InferenceError: No start has a finite objective, or the time limit has passed.
        """
        if start_count is not None:
            require_count("starts", start_count, max_value=_MAX_START_COUNT)
        objective = self._pool.objective
        if previous := objective.context.previous:
            self._pool.search_batch(list(previous.mode_points))
            self._pool.restart_highest_modes()
            if self._pool.modes:
                return self.get_partial_result()
            self._pool = _SearchPool(objective, "new search")

        sampler = StartSampler(objective)
        first_start = sampler.select_first_start(objective, user_start)
        if start_count is None and (thinned_objective := objective.build_thinned()):
            result = self._search_thinned(thinned_objective, sampler, first_start)
        else:
            result = self._search_full(sampler, first_start, start_count)
        if not result.modes:
            raise InferenceError(
                f"none of {len(result.end_points)} searches found a finite likelihood and gradient; "
                "pass start= with values at which they are finite"
            )
        return result

    def _search_full(
        self, sampler: StartSampler, first_start: np.ndarray, start_count: int | None
    ) -> SearchResult:
        first_count = min(start_count or MIN_START_COUNT, MIN_START_COUNT)
        starts = sampler.select_first_batch(self._pool.objective, first_start, first_count)
        self._pool.search_batch(starts)
        if len(self._pool.modes) != 1 and (exact_objective := self._replace_misleading_surrogate()):
            self._pool = _SearchPool(exact_objective, "exact search")
            self._pool.search_batch(starts)
        pool = self._pool
        if start_count is None:
            _extend_until_stopped(pool, sampler)
        else:
            for finished_count in range(len(starts), start_count, _MAX_BATCH_SIZE):
                batch_size = min(_MAX_BATCH_SIZE, start_count - finished_count)
                pool.search_batch(sampler.select_batch(pool.objective, batch_size))
            pool.restart_highest_modes()
        return self.get_partial_result()._replace(unseen_probability=pool.unseen_probability)

    def _replace_misleading_surrogate(self) -> Objective | None:
        """A poor surrogate has modes of its own. Return the exact objective if the surrogate is far off."""
        pool = self._pool
        exact_objective = pool.objective.build_exact()
        if exact_objective is None or not pool.modes:
            return exact_objective
        best = pool.modes[0].point
        bias = exact_objective.approximate_value(best.u) - best.value
        return exact_objective if bias > pool.objective.max_surrogate_bias else None

    def _search_thinned(
        self, thinned_objective: Objective, sampler: StartSampler, first_start: np.ndarray
    ) -> SearchResult:
        pool = self._pool
        thinned = _SearchPool(thinned_objective, "thinned search")
        # The first start is also searched on all rows, which gives a result early in case the time runs out.
        # The two compile different kernels, so they run in parallel.
        calls: list[Callable[[], Any]] = [
            partial(sampler.select_first_batch, thinned_objective, first_start, MIN_START_COUNT),
            partial(pool.search_batch, [first_start]),
        ]
        starts, _ = parallel_map(lambda call: call(), calls)
        thinned.search_batch(starts)
        _extend_until_stopped(thinned, sampler, is_thinned=True)

        points = np.array([mode.point.u for mode in thinned.modes]).reshape(-1, len(first_start))
        values = pool.objective.approximate_values(points)
        promoted = np.argsort(-values)[:_PROMOTED_MODE_COUNT].tolist()
        pool.search_batch(list(points[promoted]))
        pool.restart_highest_modes()

        # Each thinned search ends where its mode did.
        first_end_point, *promoted_end_points = self.get_partial_result().end_points
        end_points = [first_end_point, *thinned.end_points]
        search_indices = [[0]]
        for mode, value in zip(thinned.modes, values.tolist(), strict=True):
            for index in mode.search_indices:
                end_points[index + 1] = mode.point._replace(value=value)
        for mode_index, point in zip(promoted, promoted_end_points, strict=True):
            search_indices.append([index + 1 for index in thinned.modes[mode_index].search_indices])
            for index in search_indices[-1]:
                end_points[index] = point
        modes = [
            Mode(mode.point, [index for source in mode.search_indices for index in search_indices[source]])
            for mode in pool.modes
        ]
        return SearchResult(pool.objective, modes, end_points, thinned.unseen_probability)


def _extend_until_stopped(pool: _SearchPool, sampler: StartSampler, *, is_thinned: bool = False) -> None:
    """Add batches of searches to the first, until the stopping rule is met."""
    objective = pool.objective
    scanned_value = np.inf if is_thinned else -np.inf  # thinning aliases the narrow peaks that scans find
    while not pool.is_unbounded:
        pool.restart_highest_modes()
        if pool.has_unequal_modes and pool.modes[0].point.value > scanned_value + MODE_TOLERANCE:
            best = pool.modes[0].point
            scanned_value = best.value
            peaks = sampler.find_scan_peaks(
                objective, best.u, int(_SCAN_BUDGET / objective.evaluation_seconds)
            )
            pool.search_batch(peaks[:_SCAN_START_COUNT])
            continue
        batch_size = choose_batch_size(
            len(pool.end_points), len(pool.modes), pool.nominal_seconds, is_thinned=is_thinned
        )
        starts = sampler.select_batch(objective, batch_size)
        if not starts:
            _search_from_tails(pool, sampler)
            return
        pool.search_batch(starts)


def _search_from_tails(pool: _SearchPool, sampler: StartSampler) -> None:
    """Where random starts have left modes unseen, follow the ridges that lead away from the highest ones.

    A parameter is held in a tail of its prior while the others adapt, as in a profile likelihood, and is then
    released. That reaches modes at the end of a curved ridge, to which few random starts lead.
    """
    if not pool.has_unequal_modes or pool.unseen_probability <= TARGET_UNSEEN_PROBABILITY:
        return
    pass_seconds = 2 * pool.objective.space.dimension * pool.nominal_seconds / len(pool.end_points)
    origin_values: list[float] = []
    for _ in range(int(_TAIL_BUDGET / pass_seconds)):
        origin = next(
            (
                mode.point
                for mode in pool.modes[:_TAIL_ORIGIN_COUNT]
                if all(abs(mode.point.value - value) > _MIN_ORIGIN_GAP for value in origin_values)
            ),
            None,
        )
        if origin is None or pool.is_unbounded:
            return
        origin_values.append(origin.value)
        pool.search_batch(*zip(*sampler.list_tail_starts(origin.u), strict=True))
        pool.restart_highest_modes()
