"""A few posterior draws that represent all of them, by kernel herding (Chen, Welling and Smola 2010).

States and forecasts are smooth functions of the parameters. The error of their average over a subset of the
draws is bounded by the subset's maximum mean discrepancy (MMD) from all draws, which herding minimizes.
"""

from typing import NamedTuple

import numpy as np

from latentzoo.inference.runtime.sampling import thin_draws

_MAX_CANDIDATE_COUNT = 1024  # draws; their kernel matrix takes 8 MB
_SWEEP_COUNT = 4  # passes that replace each member by the best candidate; more hardly lower the MMD
_MIN_RELATIVE_VARIANCE = 1e-12  # of the largest; a direction with less is constant up to rounding


class MemberSelection(NamedTuple):
    points: np.ndarray  # (members, dimension)
    equivalent_count: float  # the number of random draws that has the same expected MMD


class MemberSelector:
    """Selects equally weighted subsets of draws.

    Args:
        draws: Shape (..., dimension).
        matches_quantiles: Also minimize the energy distance (Mak and Joseph 2018). Smooth functions then
            need more members, but the members' own quantiles are accurate, and not too narrow.
    """

    def __init__(self, draws: np.ndarray, matches_quantiles: bool = False) -> None:
        draw_count = draws.size // draws.shape[-1]
        self._candidates = thin_draws(draws, min(draw_count, _MAX_CANDIDATE_COUNT))
        self._kernel = _compute_centered_kernel(_whiten_points(self._candidates), matches_quantiles)

    def select_members(self, count: int) -> MemberSelection:
        """Select `count` draws, which may repeat."""
        kernel = self._kernel
        half_diagonal = kernel.diagonal() / 2
        indices = np.zeros(count, int)
        total = np.zeros(len(kernel))  # of the members' rows of the kernel
        for sweep in range(_SWEEP_COUNT):
            for position in range(count):
                if sweep:
                    total -= kernel[indices[position]]
                indices[position] = np.argmin(total + half_diagonal)
                total += kernel[indices[position]]
        squared_mmd = total[indices].sum() / count**2
        equivalent_count = kernel.diagonal().mean() / squared_mmd if squared_mmd > 0 else np.inf
        return MemberSelection(self._candidates[indices], equivalent_count)


def _whiten_points(points: np.ndarray) -> np.ndarray:
    """Return the points with a zero mean, no correlation, and a mean squared norm of one."""
    deviations = points - points.mean(axis=0)
    deviations /= np.where(np.ptp(points, axis=0) > 0, deviations.std(axis=0), np.inf)
    variances, axes = np.linalg.eigh(deviations.T @ deviations / len(points))
    is_varying = variances > _MIN_RELATIVE_VARIANCE * variances.max()
    return deviations @ axes[:, is_varying] / np.sqrt(variances[is_varying] * is_varying.sum())


def _compute_centered_kernel(points: np.ndarray, has_energy_term: bool) -> np.ndarray:
    """The polynomial terms match means and covariances, and the Gaussian term the shape and the modes."""
    products = points @ points.T
    squared_norms = products.diagonal()
    squared_distances = np.maximum(squared_norms + squared_norms[:, None] - 2 * products, 0.0)
    kernel = products + products**2 / 2 + np.exp(-squared_distances / 2)
    if has_energy_term:
        kernel -= np.sqrt(squared_distances)
    means = kernel.mean(axis=0)
    return kernel - means - means[:, None] + means.mean()
