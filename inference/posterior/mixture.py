"""Mixtures of skewed Student-t distributions, which serve as proposals.

Each component is a multivariate Student-t, skewed coordinate by coordinate with the sinh-arcsinh
transform (Jones and Pewsey 2009).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

_BASE_DEGREES_OF_FREEDOM = 10.0  # plus the dimension; tails somewhat heavier than a normal approximation's
_DEFENSIVE_SHARE = 0.08  # of the draws; about the efficiency that it costs a perfect proposal
_DEFENSIVE_SCALE = 1.3  # times the scale of the original components, to cover an underestimated variance
_DEFENSIVE_DEGREES_OF_FREEDOM = 3.0  # the heaviest tails, in whole degrees, with a finite variance


class Mixture(NamedTuple):
    """A draw is `center + scale * sinh(asinh(mean + cholesky_factor @ t) + skew)`, for a Student-t `t`."""

    weights: np.ndarray  # (components,); they sum to one
    center: np.ndarray  # (components, dimension)
    scale: np.ndarray  # (components, dimension)
    skew: np.ndarray  # (components, dimension)
    mean: np.ndarray  # (components, dimension)
    cholesky_factor: np.ndarray  # (components, dimension, dimension); lower triangular
    degrees_of_freedom: np.ndarray  # (components,)

    @classmethod
    def from_gaussians(cls, centers: np.ndarray, covariances: np.ndarray, weights: np.ndarray) -> Mixture:
        """Build a symmetric Student-t component from each normal approximation.

        Args:
            centers: Shape (components, dimension).
            covariances: Shape (components, dimension, dimension). They become the scale matrices.
            weights: Shape (components,); they need not sum to one.

        Returns:
            The mixture.
        """
        zeros = np.zeros_like(centers)
        scale = np.ones_like(centers)
        factors = np.linalg.cholesky(covariances)
        degrees_of_freedom = np.full(len(weights), _BASE_DEGREES_OF_FREEDOM + centers.shape[1])
        return cls(weights / weights.sum(), centers, scale, zeros, zeros, factors, degrees_of_freedom)

    @classmethod
    def from_point(cls, center: np.ndarray) -> Mixture:
        """Build one component of unit scale at `center`, of shape (dimension,)."""
        return cls.from_gaussians(center[None], np.eye(len(center))[None], np.ones(1))

    @property
    def component_count(self) -> int:
        return len(self.weights)

    def sample_points(
        self, rng: np.random.Generator, point_count: int, components: np.ndarray | None = None
    ) -> np.ndarray:
        """Draw independent points.

        Args:
            rng: The random stream.
            point_count: The number of points.
            components: The component index of each point, shape (point_count,). By default it is drawn.

        Returns:
            Shape (point_count, dimension).
        """
        if components is None:
            components = rng.choice(self.component_count, point_count, p=self.weights)
        noise = rng.standard_normal((point_count, self.center.shape[1]))
        degrees_of_freedom = self.degrees_of_freedom[components]
        noise *= np.sqrt(degrees_of_freedom / rng.chisquare(degrees_of_freedom))[:, None]
        for index, factor in enumerate(self.cholesky_factor):
            is_member = components == index
            noise[is_member] = noise[is_member] @ factor.T
        skewed, _ = remove_skew(self.mean[components] + noise, -self.skew[components])
        return self.center[components] + self.scale[components] * skewed

    def _compute_component_log_densities(self, points: np.ndarray) -> np.ndarray:
        """Return each component's weighted log-density, shape (components, points)."""
        dimension = points.shape[1]
        degrees_of_freedom = self.degrees_of_freedom[:, None]
        standardized = (points - self.center[:, None]) / self.scale[:, None]
        symmetrized, log_derivatives = remove_skew(standardized, self.skew[:, None])
        squared_distances, log_determinants = compute_mahalanobis_terms(
            symmetrized, self.mean, self.cholesky_factor
        )
        exponent = (degrees_of_freedom + dimension) / 2
        constant = special.gammaln(exponent) - special.gammaln(degrees_of_freedom / 2)
        constant += np.log(self.weights[:, None]) - dimension * np.log(np.pi * degrees_of_freedom) / 2
        constant -= log_determinants + np.log(self.scale).sum(axis=1, keepdims=True)
        log_kernels = exponent * np.log1p(squared_distances / degrees_of_freedom)
        return constant + log_derivatives.sum(axis=2) - log_kernels

    def compute_log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log-density, shape (points,), at `points` of shape (points, dimension)."""
        return compute_log_sum_exp(self._compute_component_log_densities(points))

    def find_nearest_component(self, points: np.ndarray) -> np.ndarray:
        """Return the index of the most probable component of each of `points`, shape (points, dimension)."""
        if self.component_count == 1:
            return np.zeros(len(points), int)
        return self._compute_component_log_densities(points).argmax(axis=0)

    def inflate_scale(self, factor: float, degrees_of_freedom: float) -> Mixture:
        """Return a copy whose components are `factor` times as wide and have `degrees_of_freedom`."""
        return self._replace(
            cholesky_factor=self.cholesky_factor * factor,
            degrees_of_freedom=np.full(self.component_count, degrees_of_freedom),
        )

    def blend_with(self, other: Mixture, share: float) -> Mixture:
        """Return the mixture that draws from `other` with probability `share`, and else from this one."""
        first = self._replace(weights=self.weights * (1 - share))
        second = other._replace(weights=other.weights * share)
        return Mixture(*map(np.concatenate, zip(first, second, strict=True)))

    def add_defensive_components(self, share: float = _DEFENSIVE_SHARE) -> Mixture:
        """Blend in a heavy-tailed copy with probability `share`, which bounds the importance weights."""
        return self.blend_with(self.inflate_scale(_DEFENSIVE_SCALE, _DEFENSIVE_DEGREES_OF_FREEDOM), share)


def compute_log_sum_exp(values: np.ndarray) -> np.ndarray:
    """Sum finite `values` over the first axis in log space, ten times as fast as `np.logaddexp.reduce`."""
    maxima = values.max(axis=0)
    return maxima + np.log(np.exp(values - maxima).sum(axis=0))


def remove_skew(values: np.ndarray, skew: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `sinh(asinh(values) - skew)` and the log of its derivative. The arguments are broadcast."""
    root = np.sqrt(1 + values * values)
    transformed = values * np.cosh(skew) - root * np.sinh(skew)
    return transformed, np.log(np.cosh(skew) - values / root * np.sinh(skew))


def compute_mahalanobis_terms(
    points: np.ndarray, means: np.ndarray, cholesky_factors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the two terms of an elliptical log-density that depend on its parameters.

    Args:
        points: Shape (points, dimension) or (components, points, dimension).
        means: Shape (components, dimension).
        cholesky_factors: Shape (components, dimension, dimension).

    Returns:
        The squared distances, shape (components, points), and the factors' log-determinants, (components, 1).
    """
    whitened = (points - means[:, None]) @ np.linalg.inv(cholesky_factors).mT
    log_determinants = np.log(np.diagonal(cholesky_factors, axis1=1, axis2=2)).sum(axis=1)
    return np.einsum("kni,kni->kn", whitened, whitened), log_determinants[:, None]
