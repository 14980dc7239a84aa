"""Selects starting points: dispersed draws from the prior, and points on each axis through a mode."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from latentzoo._base.errors import InferenceError, ModelError
from latentzoo.inference.estimation.context import draw_seeds
from latentzoo.inference.model.validation import validate_model

from .objective import Objective
from .settings import MODE_TOLERANCE

_PRIOR_DRAW_COUNT = 512  # enough for a stable median
# The value at a start says little about the mode that it leads to, and the best values cluster in one
# basin. So screening discards only the worst candidates, whose searches are the slowest.
_CANDIDATES_PER_START = 4 / 3
_MAX_SCREENING_ROUNDS = 12  # where the objective is undefined at most candidates
_DISPERSION = 1.5  # times a draw's offset from the median, since a mode may be in a prior's tail
_TAIL_QUANTILES = (0.01, 0.99)  # of the dispersed prior; the farthest that a hundred random starts reach

_MIN_SCAN_POINT_COUNT = 32  # per coordinate; fewer would find no peak that random starts miss
_SCAN_POINTS_PER_ROW = 4  # the narrowest peaks are those of a frequency, about one row in n wide


class StartSampler:
    """Generates the starts of one global search.

    Attributes:
        median: Of the prior, shape (dimension,).

    Raises:
        ModelError: The priors give no finite draw.
    """

    def __init__(self, objective: Objective) -> None:
        self._context = objective.context
        self._block_count = 0
        self._first_draws = self._sample_block()
        self._unused_draws = self._first_draws
        self.median = np.median(self._first_draws, axis=0)

    def select_first_start(self, objective: Objective, user_start: Mapping[str, Any] | None) -> np.ndarray:
        """Return the prior median, with the values of `user_start` in place of theirs.

        Raises:
            ModelError: `user_start` is invalid, or the objective is not finite there.
        """
        if user_start is None:
            return self.median
        traced_model = self._context.traced_model
        median_params = traced_model.unpack_params(objective.compute_theta(self.median))
        theta = traced_model.pack_params({**median_params, **user_start})
        u = np.asarray(objective.space.unconstrain(theta))
        if not np.isfinite(objective.approximate_value(u)):
            validate_model(self._context.likelihood.bound_model, theta)
            raise ModelError(
                f"the likelihood is not finite at start={dict(user_start)}, or a value is exactly on a "
                "bound; expected values strictly inside the support"
            )
        return u

    def select_first_batch(
        self, objective: Objective, first_start: np.ndarray, count: int
    ) -> list[np.ndarray]:
        """Return `first_start` and draws of the prior: at most `count` points with a finite objective.

        Raises:
            ModelError: The model is invalid.
            InferenceError: The objective is not finite at any candidate.
        """
        # This evaluation precedes the parallel ones, so that its kernel is compiled only once.
        starts = [first_start] if np.isfinite(objective.approximate_value(first_start)) else []
        starts += self.select_batch(objective, count - len(starts))
        if not starts:
            validate_model(self._context.likelihood.bound_model, objective.compute_theta(first_start))
            candidate_count = _MAX_SCREENING_ROUNDS * math.ceil(_CANDIDATES_PER_START * count)
            raise InferenceError(
                f"the likelihood is not finite at any of {candidate_count} draws from the priors; "
                "pass start= with values at which it is finite"
            )
        return starts

    def select_batch(self, objective: Objective, count: int) -> list[np.ndarray]:
        """Return at most `count` new points, wider than the prior, with a finite objective."""
        starts: list[np.ndarray] = []
        for _ in range(_MAX_SCREENING_ROUNDS):
            if len(starts) >= count:
                break
            draws = self._take_draws(math.ceil(_CANDIDATES_PER_START * count))
            candidates = self._disperse(draws)
            values = objective.approximate_values(candidates)
            starts += [candidates[index] for index in np.argsort(-values) if np.isfinite(values[index])]
        return starts[:count]

    def find_scan_peaks(self, objective: Objective, u: np.ndarray, evaluation_count: int) -> list[np.ndarray]:
        """Vary one coordinate at a time over its prior, which finds basins too narrow for random starts.

        Args:
            objective: The function to maximize.
            u: A mode, shape (dimension,).
            evaluation_count: The most that may be spent.

        Returns:
            The other local maxima along those lines, the highest first.
        """
        point_count = min(evaluation_count // len(u), _SCAN_POINTS_PER_ROW * objective.row_count)
        if point_count < _MIN_SCAN_POINT_COUNT:
            return []
        quantiles = np.quantile(self._first_draws, np.linspace(0, 1, point_count), axis=0)
        peaks = []
        for coordinate in range(len(u)):
            points = np.tile(u, (point_count + 1, 1))
            points[:, coordinate] = np.sort(np.append(quantiles[:, coordinate], u[coordinate]))
            values = objective.approximate_values(points)
            own_index = int(np.searchsorted(points[:, coordinate], u[coordinate]))
            peaks += [(values[index], points[index]) for index in _list_other_peaks(values, own_index)]
        return [point for _, point in sorted(peaks, key=lambda peak: -peak[0])]

    def list_tail_starts(self, u: np.ndarray) -> list[tuple[np.ndarray, int]]:
        """Return `u` with each coordinate in turn moved to each tail of its prior, and that coordinate."""
        tails = self._disperse(np.quantile(self._first_draws, _TAIL_QUANTILES, axis=0))
        return [
            (np.where(np.arange(len(u)) == coordinate, tail, u), coordinate)
            for coordinate in range(len(u))
            for tail in tails
        ]

    def _disperse(self, points: np.ndarray) -> np.ndarray:
        return self.median + _DISPERSION * (points - self.median)

    def _take_draws(self, count: int) -> np.ndarray:
        while len(self._unused_draws) < count:
            self._unused_draws = np.vstack([self._unused_draws, self._sample_block()])
        draws, self._unused_draws = np.split(self._unused_draws, [count])
        return draws

    def _sample_block(self) -> np.ndarray:
        seed = draw_seeds(self._context.create_rng("prior", self._block_count)).item()
        self._block_count += 1
        draws = self._context.space.sample_points(seed, _PRIOR_DRAW_COUNT)
        draws = draws[np.isfinite(draws).all(axis=1)]
        if not len(draws):
            raise ModelError(f"the priors give no valid draw in {_PRIOR_DRAW_COUNT}; check their arguments")
        return draws


def _list_other_peaks(values: np.ndarray, own_index: int) -> list[int]:
    """List the local maxima of `values` that a valley separates from `own_index`."""
    padded = np.pad(values, 1, constant_values=-np.inf)
    peak_indices = np.flatnonzero((values > padded[:-2]) & (values >= padded[2:])).tolist()
    return [
        index
        for index in peak_indices
        if values[min(index, own_index) : max(index, own_index) + 1].min()
        < min(values[index], values[own_index]) - MODE_TOLERANCE
    ]
