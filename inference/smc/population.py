"""A population of parameter values on a path of densities (Del Moral, Doucet and Jasra 2006).

Tempering and SMC² differ only in the sequence of densities. Each point holds its log-density under every
member of the sequence. The *path position* k + f denotes the geometric bridge between members k and k + 1,
with exponent f on the latter.

The population is split into islands that resample separately. Their dispersion gives the evidence's
standard error and R-hat.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latentzoo.inference.estimation.statistics import EvidenceEstimate
from latentzoo.inference.posterior.weights import compute_ess, compute_relative_weights
from latentzoo.inference.runtime.weights import compute_log_mean_exp

from .settings import ISLAND_COUNT

# Maps points of shape (points, dimension) to log-densities of shape (points, densities).
type DensitySequence = Callable[[np.ndarray, np.random.Generator], np.ndarray]

_TARGET_ESS_FRACTION = 0.5  # of the points with a nonzero weight: the usual compromise for a stage's length
_BISECTION_COUNT = 45  # resolves 3e-14, since the first step from a wide prior can be tiny


class Population(NamedTuple):
    """Equally weighted points, ordered by island."""

    points: np.ndarray  # unconstrained, of shape (points, dimension)
    log_densities: np.ndarray  # log-densities, of shape (points, densities)
    path_position: float  # on the path
    log_evidence: np.ndarray  # (islands,)
    log_evidence_variance: float  # of the pooled log-evidence, if all points were independent
    stage_count: int

    @classmethod
    def from_points(cls, points: np.ndarray, log_densities: np.ndarray) -> Population:
        """Return the population at path position zero."""
        return cls(points, log_densities, 0.0, np.zeros(ISLAND_COUNT), 0.0, 0)

    @property
    def final_position(self) -> int:
        return self.log_densities.shape[1] - 1

    @property
    def is_at_final_position(self) -> bool:
        return self.path_position >= self.final_position

    @property
    def evidence(self) -> EvidenceEstimate:
        island_error = self.log_evidence.std(ddof=1) / ISLAND_COUNT**0.5
        standard_error = max(island_error, self.log_evidence_variance**0.5)
        return EvidenceEstimate(float(compute_log_mean_exp(self.log_evidence)), float(standard_error))

    def compute_log_weights(self, path_position: float) -> np.ndarray:
        """Return the importance weights, of shape (points,), that take the points to `path_position`."""
        return compute_log_ratio(
            interpolate_log_density(self.log_densities, path_position),
            interpolate_log_density(self.log_densities, self.path_position),
        )

    def replace_points(self, points: np.ndarray, log_densities: np.ndarray) -> Population:
        return Population(
            points,
            log_densities,
            self.path_position,
            self.log_evidence,
            self.log_evidence_variance,
            self.stage_count,
        )


def split_islands(values: np.ndarray) -> np.ndarray:
    """Reshape `values` from (points, ...) to (islands, points per island, ...)."""
    return values.reshape(ISLAND_COUNT, -1, *values.shape[1:])


def interpolate_log_density(log_densities: np.ndarray, path_position: float) -> np.ndarray:
    """Return each point's log-density at `path_position`, from an array of shape (points, densities)."""
    index = int(path_position)
    fraction = path_position % 1
    if fraction == 0:
        return log_densities[:, index]
    return (1 - fraction) * log_densities[:, index] + fraction * log_densities[:, index + 1]


def compute_log_ratio(log_numerator: np.ndarray, log_denominator: np.ndarray) -> np.ndarray:
    """Return the difference of the arguments, and minus infinity where the denominator is zero."""
    is_defined = np.isfinite(log_denominator)
    return np.where(is_defined, log_numerator - np.where(is_defined, log_denominator, 0.0), -np.inf)


def find_next_position(population: Population) -> float:
    """Return the first path position at which the effective sample size falls below its target."""

    def has_sufficient_ess(path_position: float) -> bool:
        log_weights = population.compute_log_weights(path_position)
        nonzero_count = np.isfinite(log_weights).sum()
        if nonzero_count == 0:
            return False
        return bool(
            compute_ess(compute_relative_weights(log_weights)) >= _TARGET_ESS_FRACTION * nonzero_count
        )

    lower = population.path_position
    upper = float(int(lower) + 1)
    while has_sufficient_ess(upper):
        if upper == population.final_position:
            return upper
        lower = upper
        upper += 1
    for _ in range(_BISECTION_COUNT):
        middle = (lower + upper) / 2
        if has_sufficient_ess(middle):
            lower = middle
        else:
            upper = middle
    return upper
