"""A maximum of the objective, with its active bounds and curvature."""

from dataclasses import dataclass

import numpy as np

from .bfgs import SearchPoint
from .coordinates import replace_masked
from .curvature import compute_axes, invert_information
from .settings import MIN_INFORMATION

_FLAT_VARIANCE_SHARE = 0.5  # of a coordinate's variance; above it, flat directions dominate
_MIN_FLAT_VARIANCE = 1.0  # in u squared; with less, the coordinate is determined despite a flat direction


@dataclass(frozen=True, kw_only=True)
class Optimum:
    """A maximum. A coordinate that is not on a bound is free.

    Attributes:
        u: Shape (dimension,).
        active_bounds: Shape (dimension,): -1 on the lower bound, 1 on the upper bound, 0 if free.
        axes: Shape (free, free).
        information: Shape (free, free), in units of the axes.
        is_converged: Whether the objective was verified to rise no further.
        noise_sd: Of one of the Monte Carlo estimates that located it, in nats.
        is_curvature_measured: Whether `information` can give standard errors.
    """

    u: np.ndarray
    active_bounds: np.ndarray
    axes: np.ndarray
    information: np.ndarray
    is_converged: bool
    noise_sd: float = 0.0
    is_curvature_measured: bool = True

    @classmethod
    def from_search_point(cls, point: SearchPoint, active_bounds: np.ndarray | None = None) -> Optimum:
        """Return an unverified optimum, with the search's rough covariance. By default no bound is active."""
        if active_bounds is None:
            active_bounds = np.zeros(len(point.u), int)
        free_mask = active_bounds == 0
        axes = compute_axes(point.covariance[np.ix_(free_mask, free_mask)], point.u[free_mask])
        return cls(
            u=point.u,
            active_bounds=active_bounds,
            axes=axes,
            information=np.eye(len(axes)),
            is_converged=False,
            is_curvature_measured=False,
        )

    @property
    def free_mask(self) -> np.ndarray:
        return self.active_bounds == 0

    @property
    def free_covariance(self) -> np.ndarray:
        """Shape (free, free)."""
        return invert_information(self.information, self.axes, MIN_INFORMATION)

    @property
    def covariance(self) -> np.ndarray:
        """Shape (dimension, dimension); zero for a coordinate on a bound."""
        covariance = np.zeros((len(self.u), len(self.u)))
        covariance[np.ix_(self.free_mask, self.free_mask)] = self.free_covariance
        return covariance

    @property
    def unidentified_mask(self) -> np.ndarray:
        """Shape (dimension,): whether most of the variance is from directions of no curvature."""
        eigenvalues, eigenvectors = np.linalg.eigh(self.information)
        flat_directions = self.axes @ eigenvectors[:, eigenvalues < MIN_INFORMATION]
        flat_variances = (flat_directions**2).sum(axis=1) / MIN_INFORMATION
        thresholds = np.maximum(_FLAT_VARIANCE_SHARE * np.diag(self.free_covariance), _MIN_FLAT_VARIANCE)
        return replace_masked(np.zeros(len(self.u), bool), self.free_mask, flat_variances > thresholds)
