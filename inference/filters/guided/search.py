"""A search for the modes of the state path, by fitting guides from dispersed starts.

Three kinds of start complement each other. A constant level in one coordinate finds the branches of an
observation that is not one-to-one, and the wells of a transition. A path that follows the observations finds
the shifts that heavy tails would explain away. A spliced path joins the best stretches of those already
found. If the first few starts agree, the search ends. Otherwise it runs in rounds, until they find nothing
new that matters.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo._base.errors import InferenceError
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.model.structure import Structure

from .splicing import GuideTrellis, NodeScores, compute_squared_distances
from .variational import INITIAL_PRECISION_RATIO, GuideFit

# Squared Mahalanobis distances from a guide's marginal distribution on one row.
DUPLICATE_DISTANCE = 1.0  # a guide that is this near to another on every row adds nothing
COVERED_DISTANCE = 9.0  # particles from a guide reach this far

MIN_RELEVANT_SCORE = -7.0  # nats; a mode that is this far below the best holds 0.1% of the likelihood
MIN_INCLUDED_SCORE = -20.0  # nats; well below that, since scores are approximate and parameters move
STARTS_PER_ROUND = 8
QUIET_ROUND_COUNT = 2  # consecutive rounds without a new relevant mode, which end the search
MAX_ROUND_COUNT = 12  # modes that still appear after so many are too numerous to cover
SPLICE_WEIGHTS = (1.0, 0.2, 0.02)  # see `GuideTrellis.find_best_path`
LEVEL_SD_COUNT = 3  # prior standard deviations on each side of the initial mean, which the levels span
MAX_WALK_ROW_COUNT = 100  # rows of transition noise in that standard deviation; few states wander further
# In transition standard deviations: evenly spaced near zero, and 5% apart out to 11,000.
_LINE_OFFSETS = np.sinh(np.linspace(-10, 10, 401))

# From a mean (rows, dimension) and a curvature (rows, dimension, dimension) to a fit, as NumPy arrays.
type GuideFitter = Callable[[np.ndarray, np.ndarray], GuideFit]
# From a path (rows, dimension) and a direction (dimension,) to the result of `follow_observations`.
type LineSearch = Callable[[np.ndarray, np.ndarray], np.ndarray]


class PathModes(NamedTuple):
    """The distinct guides that a search has found.

    Attributes:
        fits: At least one, as NumPy arrays, in descending order of their ELBO.
        scores: Of their nodes.
    """

    fits: list[GuideFit]
    scores: NodeScores

    @classmethod
    def from_fit(cls, fit: GuideFit) -> PathModes:
        """Return the result for a path whose only mode is that of `fit`."""
        zeros = np.zeros((len(fit.row_elbos), 1))
        return cls([fit], NodeScores(zeros, zeros))

    @property
    def is_unimodal(self) -> bool:
        """Whether every node that could matter given all rows is close to the best guide, in both metrics."""
        best_points = np.asarray(self.fits[0].guide.mean)[:, None]
        for fit, scores in zip(self.fits[1:], self.scores.smoothed.T[1:], strict=True):
            points = np.asarray(fit.guide.mean)[:, None]
            distances = np.maximum(
                _measure_distances(points, self.fits[0]), _measure_distances(best_points, fit)
            )
            if (distances[scores > MIN_INCLUDED_SCORE] > COVERED_DISTANCE).any():
                return False
        return True


def follow_observations(system: FlatStateSpace, path: Array, direction: Array) -> Array:
    """Move each row of `path` (rows, dimension) along `direction`, to where its observations are likeliest.

    A weak, heavy-tailed penalty on the distance selects the nearest of equally likely points.
    """

    def try_offset(best: tuple[Array, Array], offset: Array) -> tuple[tuple[Array, Array], None]:
        log_densities = jax.vmap(system.compute_observation_log_density)(
            path + offset * direction, system.inputs
        )
        values = log_densities - jnp.log1p(offset**2) / 2
        is_better = values > best[0]
        return (jnp.where(is_better, values, best[0]), jnp.where(is_better, offset, best[1])), None

    initial = (jnp.full(len(path), -jnp.inf), jnp.zeros(len(path)))
    offsets = jax.lax.scan(try_offset, initial, jnp.asarray(_LINE_OFFSETS))[0][1]
    return path + offsets[:, None] * direction


class ModeSearch:
    """One search, at fixed parameters.

    Args:
        first_fit: The guide from the default start, as NumPy arrays. Its ELBO must be finite.
        fit_guide: Fits a guide from another start.
        search_line: Runs `follow_observations`.
        structure: What has been proved about the model.
        row_count: The rows of data, without the padding.
    """

    def __init__(
        self,
        first_fit: GuideFit,
        fit_guide: GuideFitter,
        search_line: LineSearch,
        structure: Structure,
        row_count: int,
    ) -> None:
        self._fits = [first_fit]
        self._fit_guide = fit_guide
        self._search_line = search_line
        self._is_sign_symmetric = structure.is_sign_symmetric
        self._row_count = row_count
        # Given the others, a linear coordinate with normal observations has one mode.
        self._coordinates = np.flatnonzero(~structure.is_linear | bool(structure.student_groups))
        self._rng = np.random.default_rng(0)  # the guides are a function of the parameters alone
        self._tried_splices: set[bytes] = set()
        prior_sd = np.sqrt(np.diagonal(np.linalg.inv(first_fit.prior.precision), axis1=1, axis2=2))
        self._initial_mean = np.asarray(first_fit.prior.mean[0])
        self._initial_sd = prior_sd[0]
        self._noise_sd = np.median(prior_sd[min(1, row_count - 1) : row_count], axis=0)
        self._walk_sd = self._noise_sd * min(row_count, MAX_WALK_ROW_COUNT) ** 0.5

    def find_modes(self) -> PathModes:
        """Run the search.

        Raises:
            InferenceError: New modes still appear after `MAX_ROUND_COUNT` rounds.
        """
        observed_path = self._follow_observations(self._get_best_path(), self._coordinates)
        level_range = self._compute_level_range(observed_path)
        self._try_first_starts(observed_path, level_range)
        return self._run_rounds(level_range) if len(self._fits) > 1 else PathModes.from_fit(self._fits[0])

    def update_modes(self, nearby_fits: Sequence[GuideFit]) -> PathModes:
        """Run a short search, given the guides that a full one has found at nearby parameters.

        Refitting those is not enough: a guide changes branch on rows where the branches have moved past it.
        """
        points = np.vstack([fit.guide.mean[: self._row_count] for fit in (*self._fits, *nearby_fits)])
        level_range = np.array([points.min(axis=0) - self._walk_sd, points.max(axis=0) + self._walk_sd])
        self._try_first_starts(
            self._follow_observations(self._get_best_path(), self._coordinates), level_range
        )
        for fit in nearby_fits:
            self._add_fit(self._fit_guide(np.asarray(fit.guide.mean), np.asarray(fit.guide.curvature)))
        return self._score_fits()

    def _try_first_starts(self, observed_path: np.ndarray, level_range: np.ndarray) -> None:
        """Try the path that follows the observations, and both ends of `level_range` (2, dimension)."""
        path = self._get_best_path()
        self._try_start(observed_path)
        for level in level_range:
            for coordinate in self._coordinates:
                self._try_start(self._set_levels(path, level, [int(coordinate)]))
            if len(self._coordinates) > 1:
                self._try_start(self._set_levels(path, level, self._coordinates))

    def _score_fits(self) -> PathModes:
        fits = sorted(self._fits, key=lambda fit: -float(fit.elbo))
        return PathModes(fits, GuideTrellis(fits).score_nodes())

    def _run_rounds(self, level_range: np.ndarray) -> PathModes:
        quiet_count = 0
        for round_index in range(MAX_ROUND_COUNT):
            known_fits = list(self._fits)
            self._try_splices()
            self._try_levels(level_range, round_index)
            modes = self._score_fits()
            has_new_mode = _has_uncovered_node(modes, known_fits)
            quiet_count = 0 if has_new_mode else quiet_count + 1
            if quiet_count == QUIET_ROUND_COUNT:
                return modes
        raise InferenceError(
            f"filter='guided': the state path has too many modes; new ones still appear after "
            f"{MAX_ROUND_COUNT * STARTS_PER_ROUND} starts"
        )

    def _try_splices(self) -> None:
        trellis = GuideTrellis(self._fits)
        for splice_weight in SPLICE_WEIGHTS:
            guide_indices = trellis.find_best_path(splice_weight)
            path = trellis.means[np.arange(len(guide_indices)), guide_indices]
            if guide_indices.min() < guide_indices.max() and path.tobytes() not in self._tried_splices:
                self._tried_splices.add(path.tobytes())
                self._try_start(path)

    def _try_levels(self, level_range: np.ndarray, round_index: int) -> None:
        """Try stratified levels: in half the starts for one coordinate, and in the others for all."""
        strata = np.tile(np.arange(STARTS_PER_ROUND)[:, None], len(self._initial_mean))
        fractions = (self._rng.permuted(strata, axis=0) + self._rng.random(strata.shape)) / STARTS_PER_ROUND
        path = self._get_best_path()
        if round_index % 2:
            levels = level_range[0] + fractions * (level_range[1] - level_range[0])
        else:  # denser near the best path, since the range may be far wider than the modes are apart
            centre = np.median(path[: self._row_count], axis=0)
            low, high = np.arcsinh((level_range - centre) / self._walk_sd)
            levels = centre + self._walk_sd * np.sinh(low + fractions * (high - low))
        for index, level in enumerate(levels):
            coordinates = self._coordinates if index % 2 else self._rng.choice(self._coordinates, 1)
            start = self._set_levels(path, level, coordinates)
            if index % 4 >= 2:
                start = self._follow_observations(start, self._rng.choice(len(level), 1))
            self._try_start(start)

    def _get_best_path(self) -> np.ndarray:
        return np.asarray(max(self._fits, key=lambda fit: float(fit.elbo)).guide.mean)

    def _follow_observations(self, path: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        for direction in np.diag(self._noise_sd)[coordinates]:
            path = self._search_line(path, direction)
        return path

    def _compute_level_range(self, observed_path: np.ndarray) -> np.ndarray:
        """Return the lowest and highest level of each coordinate, shape (2, dimension)."""
        half_width = LEVEL_SD_COUNT * np.hypot(self._initial_sd, self._walk_sd)
        path = self._get_best_path()[: self._row_count]
        points = np.vstack(
            [
                self._initial_mean - half_width,
                self._initial_mean + half_width,
                path,
                np.quantile(observed_path[: self._row_count], [0.05, 0.95], axis=0),
            ]
        )
        return np.array([points.min(axis=0), points.max(axis=0)])

    def _set_levels(
        self, path: np.ndarray, level: np.ndarray, coordinates: np.ndarray | list[int]
    ) -> np.ndarray:
        start = path.copy()
        start[: self._row_count, coordinates] = level[coordinates]
        return start

    def _try_start(self, path: np.ndarray) -> None:
        # Zero is a saddle point for a sign-symmetric coordinate.
        path = np.where(self._is_sign_symmetric, np.maximum(np.abs(path), self._noise_sd), path)
        curvature = np.tile(np.diag(INITIAL_PRECISION_RATIO / self._noise_sd**2), (len(path), 1, 1))
        self._add_fit(self._fit_guide(path, curvature))

    def _add_fit(self, fit: GuideFit) -> None:
        """Keep `fit` unless it has failed or repeats a better one."""
        if not np.isfinite(fit.elbo):
            return
        for index, other in enumerate(self._fits):
            better, worse = (fit, other) if fit.elbo > other.elbo else (other, fit)
            points = np.asarray(worse.guide.mean)[:, None]
            if _measure_distances(points, better)[: self._row_count].max() < DUPLICATE_DISTANCE:
                self._fits[index] = better
                return
        self._fits.append(fit)


def _measure_distances(points: np.ndarray, fit: GuideFit) -> np.ndarray:
    return compute_squared_distances(points, np.asarray(fit.guide.mean), np.asarray(fit.guide.covariance))


def _has_uncovered_node(modes: PathModes, covering_fits: list[GuideFit]) -> bool:
    means = np.stack([fit.guide.mean for fit in modes.fits], axis=1)
    is_uncovered = modes.scores.smoothed > MIN_RELEVANT_SCORE
    for fit in covering_fits:
        is_uncovered &= _measure_distances(means, fit) > COVERED_DISTANCE
    return bool(is_uncovered.any())
