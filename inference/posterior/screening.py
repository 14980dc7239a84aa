"""Screens a mixture's draws by rejection against a surrogate, before any likelihood is evaluated.

A draw passes with a probability that is known at every point, so the survivors are independent and their
density is known (Tierney 1994, section 2.3.4). A sampler that uses that density is exact whatever the
surrogate's error. The probability has a floor, so that an error can raise no weight by more than a constant.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from latentzoo.inference.model.binding import BoundModel

from .mixture import Mixture
from .surrogate import Prediction, Surrogate

_UNSCREENED_SHARE = 0.2  # of the survivors, which follow the mixture whatever the surrogate predicts
_MAX_BOUND = 32.0  # about the most predictions that a survivor may cost
_MAX_TRUNCATED_MASS = 0.01  # of the surrogate posterior, lost where the probability would exceed one
# On the bound that truncates that mass. The heavier the ratios' tail, the further beyond the calibration's
# sample lie the ratios that a chain will meet.
_TAIL_EXPONENT = 1.5
_BOUND_GRID_SIZE = 20  # candidate bounds, about 20% apart
_CALIBRATION_SIZE = 1024  # draws; gives the mean ratio to a few percent, which only affects efficiency
_CANDIDATE_MARGIN = 1.1  # times the expected number of candidates, so that one batch usually suffices


@dataclass(frozen=True)
class ScreenedProposal:
    """A proposal whose density is proportional to that of `mixture` times the probability of passing.

    Attributes:
        bound_model: The model and the data.
        modes: Only the draws nearest to the first are screened, since the surrogate describes that mode.
        mixture: The distribution of the candidates.
        surrogate: If it is empty, every candidate passes.
        log_mean_ratio: The log of the truncated mean ratio of the surrogate posterior to the mixture.
        bound: The relative ratio at which a candidate always passes; about the candidates per survivor.
    """

    bound_model: BoundModel
    modes: Mixture
    mixture: Mixture
    surrogate: Surrogate
    log_mean_ratio: float = 0.0
    bound: float = 1.0

    def calibrate_bound(self, rng: np.random.Generator) -> Self:
        """Return a copy with the smallest `bound` that truncates little of the surrogate posterior."""
        if self.surrogate.is_empty:
            return self
        points = self.mixture.sample_points(rng, _CALIBRATION_SIZE)
        points = points[self.modes.find_nearest_component(points) == 0]
        log_ratios = self._predict_log_ratios(points).lower
        log_mean_ratio = compute_truncated_log_mean(log_ratios, _MAX_BOUND)
        if not math.isfinite(log_mean_ratio):
            return self
        ratios = _apply_floor(np.exp(np.minimum(log_ratios - log_mean_ratio, math.log(_MAX_BOUND))))
        bounds = np.geomspace(1.0, _MAX_BOUND, _BOUND_GRID_SIZE)
        truncated_masses = np.maximum(ratios - bounds[:, None], 0.0).mean(axis=1)
        bound = bounds[truncated_masses <= _MAX_TRUNCATED_MASS].min(initial=bounds[-1])
        bound = min(bound**_TAIL_EXPONENT, _MAX_BOUND)
        return replace(self, log_mean_ratio=log_mean_ratio, bound=float(bound))

    def _predict_log_ratios(self, points: np.ndarray) -> Prediction:
        """Return limits on the log of the unnormalized surrogate posterior over the mixture."""
        limits = np.array(self.surrogate.predict_log_densities(self.bound_model, points))
        return Prediction(*limits - self.mixture.compute_log_density(points))

    def compute_pass_probabilities(self, points: np.ndarray) -> np.ndarray:
        """Return shape (points,), at unconstrained `points` of shape (points, dimension)."""
        if self.surrogate.is_empty:
            return np.ones(len(points))
        # Where the surrogate cannot tell whether the mixture is too heavy or too light, it changes nothing.
        log_ratios = np.clip(self.log_mean_ratio, *self._predict_log_ratios(points))
        with np.errstate(over="ignore"):
            ratios = _apply_floor(np.exp(log_ratios - self.log_mean_ratio))
        ratios[self.modes.find_nearest_component(points) != 0] = 1.0
        return np.minimum(ratios / self.bound, 1.0)

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the survivors' log-density plus the log of the pass rate, shape (points,)."""
        return self.mixture.compute_log_density(points) + np.log(self.compute_pass_probabilities(points))

    def sample_points(self, rng: np.random.Generator, point_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw independent survivors.

        Args:
            rng: The random stream.
            point_count: The number of survivors.

        Returns:
            The survivors, shape (point_count, dimension), and `compute_log_density` of them.
        """
        survivors = []
        survivor_probabilities = []
        missing_count = point_count
        while missing_count > 0:
            candidate_count = math.ceil(_CANDIDATE_MARGIN * self.bound * missing_count)
            candidates = self.mixture.sample_points(rng, candidate_count)
            probabilities = self.compute_pass_probabilities(candidates)
            indices = np.flatnonzero(rng.random(candidate_count) < probabilities)[:missing_count]
            survivors.append(candidates[indices])
            survivor_probabilities.append(probabilities[indices])
            missing_count -= len(indices)
        points = np.concatenate(survivors)
        log_probabilities = np.log(np.concatenate(survivor_probabilities))
        return points, self.mixture.compute_log_density(points) + log_probabilities

    def estimate_pass_rate(self, rng: np.random.Generator, candidate_count: int) -> tuple[float, float]:
        """Return an unbiased estimate of the pass rate, and its relative standard error."""
        probabilities = self.compute_pass_probabilities(self.mixture.sample_points(rng, candidate_count))
        pass_rate = float(probabilities.mean())
        return pass_rate, float(probabilities.std() / pass_rate / candidate_count**0.5)

    def estimate_efficiency(self, points: np.ndarray, weights: np.ndarray) -> float:
        """Estimate the survivors' ESS per draw, from draws of the mixture and their importance weights."""
        probabilities = self.compute_pass_probabilities(points)
        return float(weights.mean() ** 2 / (weights**2 / probabilities).mean() / probabilities.mean())


def compute_truncated_log_mean(log_values: np.ndarray, max_ratio: float) -> float:
    """Return the log of the mean `m` of some values, each limited to `max_ratio * m`.

    One wild extrapolation would otherwise set the scale, and screen out the whole posterior.
    """
    log_sums = np.logaddexp.accumulate(np.sort(log_values))[::-1]  # without the 0, 1, ... largest
    divisors = np.arange(len(log_values), 0, -max_ratio)
    return float((log_sums[: len(divisors)] - np.log(divisors)).min(initial=np.inf))


def _apply_floor(ratios: np.ndarray) -> np.ndarray:
    return (1 - _UNSCREENED_SHARE) * ratios + _UNSCREENED_SHARE
