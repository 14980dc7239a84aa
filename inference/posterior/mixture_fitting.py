"""Fits a `Mixture` to weighted points.

The points are standardized, and each coordinate's skew is removed. Expectation-maximization (EM) then fits
a mixture of Gaussians, whose components are split in two for as long as a penalized likelihood rises.
"""

from typing import NamedTuple

import numpy as np

from latentzoo.inference.optimization.settings import TINY_DIVISOR
from latentzoo.inference.runtime.sampling import count_systematic_offspring

from .mixture import Mixture, compute_log_sum_exp, compute_mahalanobis_terms, remove_skew
from .weights import compute_ess

_MIN_SUBSAMPLE_SIZE = 1500  # points; larger samples are thinned to limit the cost of EM
_SUBSAMPLE_POINTS_PER_PARAMETER = 40  # of one component; enough for `_MAX_COMPONENT_COUNT` of them
_SUBSAMPLE_OFFSET = 0.5  # of the systematic resample; fixed, so that the fit is deterministic
_SCALE_FLOOR = 1e-12  # added to a scale or a variance, so that coincident points give a valid density

_SKEW_GRID = np.linspace(-0.9, 0.9, 13)  # steps of 0.15 with zero in the middle; a proposal needs no finer
_MIN_SKEW_GAIN = 3  # nats; a likelihood-ratio test at about the 1% level

_MAX_COMPONENT_COUNT = 8  # three splits; the cost of a density grows with the count
_MIN_ESS_PER_PARAMETER = 4  # effective points, before a split doubles the parameters
_SPLIT_EM_ITERATIONS = 12  # after a split; a proposal does not need EM to converge
_PARAMETER_PENALTY = 1.5  # nats per parameter; above AIC's 1, since the weights are uneven
_EXTRA_POINTS_PER_COMPONENT = 2  # effective points beyond the dimension, for a nonsingular covariance
_EIGENVALUE_RIDGE = 0.1  # times dimension / ESS^1.5; keeps a direction that few points span from collapsing

_BASE_DEGREES_OF_FREEDOM = 20.0  # nearly Gaussian; defensive components cover the tails
_DEGREES_OF_FREEDOM_PER_COORDINATE = 2  # keeps the variance of the radius from growing with the dimension


class _GaussianFit(NamedTuple):
    responsibilities: np.ndarray  # (components, points)
    means: np.ndarray  # (components, dimension)
    cholesky_factors: np.ndarray  # (components, dimension, dimension)
    penalized_loglik: float


def fit_mixture(points: np.ndarray, weights: np.ndarray, modes: Mixture | None = None) -> Mixture:
    """Fit a mixture with as many components as the points justify.

    Args:
        points: Shape (points, dimension).
        weights: Shape (points,); they need not sum to one.
        modes: Known modes. They give the first partition, and the correlations to shrink towards.

    Returns:
        The mixture.
    """
    points, weights = _subsample_points(points, weights / weights.sum())
    dimension = points.shape[1]
    ess = float(compute_ess(weights))
    center = weights @ points
    scale = np.sqrt(weights @ (points - center) ** 2) + _SCALE_FLOOR * (1 + np.abs(center))
    standardized = (points - center) / scale
    skew = _estimate_skew(standardized, weights, ess)
    symmetrized, _ = remove_skew(standardized, skew)

    if modes is None:
        responsibilities = np.ones((1, len(points)))
        correlation_factor = np.eye(dimension)
    else:
        is_member = modes.find_nearest_component(points) == np.arange(modes.component_count)[:, None]
        responsibilities = is_member.astype(float)
        correlation_factor = modes.cholesky_factor[0] / np.linalg.norm(
            modes.cholesky_factor[0], axis=1, keepdims=True
        )
    fit = _run_em(symmetrized, weights, responsibilities, correlation_factor, iteration_count=1)
    while _can_split(len(fit.means), dimension, ess):
        responsibilities = _split_components(symmetrized, weights, fit)
        split_fit = _run_em(symmetrized, weights, responsibilities, correlation_factor, _SPLIT_EM_ITERATIONS)
        if split_fit.penalized_loglik <= fit.penalized_loglik:
            break
        fit = split_fit

    masses = fit.responsibilities @ weights
    degrees_of_freedom = _BASE_DEGREES_OF_FREEDOM + _DEGREES_OF_FREEDOM_PER_COORDINATE * dimension
    return Mixture(
        masses / masses.sum(),
        np.broadcast_to(center, fit.means.shape),
        np.broadcast_to(scale, fit.means.shape),
        np.broadcast_to(skew, fit.means.shape),
        fit.means,
        fit.cholesky_factors,
        np.full(len(masses), degrees_of_freedom),
    )


def _subsample_points(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points that survive a systematic resample, weighted by their offspring counts."""
    parameter_count = _count_component_parameters(points.shape[1])
    max_point_count = max(_MIN_SUBSAMPLE_SIZE, int(_SUBSAMPLE_POINTS_PER_PARAMETER * parameter_count))
    if len(points) > max_point_count:
        weights = count_systematic_offspring(weights, max_point_count, _SUBSAMPLE_OFFSET)
    has_weight = weights > 0
    return points[has_weight], weights[has_weight] / weights.sum()


def _estimate_skew(points: np.ndarray, weights: np.ndarray, ess: float) -> np.ndarray:
    """Return each coordinate's maximum likelihood skew, or zero where it is not significant."""
    symmetrized, log_derivatives = remove_skew(points, _SKEW_GRID[:, None, None])
    variances = weights @ (symmetrized - (weights @ symmetrized)[:, None]) ** 2
    mean_logliks = weights @ log_derivatives - np.log(variances + TINY_DIVISOR) / 2
    gains = ess * (mean_logliks.max(axis=0) - mean_logliks[len(_SKEW_GRID) // 2])
    return np.where(gains > _MIN_SKEW_GAIN, _SKEW_GRID[mean_logliks.argmax(axis=0)], 0.0)


def _count_component_parameters(dimension: int) -> float:
    """Count a weight, a mean and a covariance."""
    return (dimension + 1) * (dimension + 2) / 2


def _can_split(component_count: int, dimension: int, ess: float) -> bool:
    min_ess = _MIN_ESS_PER_PARAMETER * component_count * _count_component_parameters(dimension)
    return 2 * component_count <= _MAX_COMPONENT_COUNT and ess > min_ess


def _run_em(
    points: np.ndarray,
    weights: np.ndarray,
    responsibilities: np.ndarray,
    correlation_factor: np.ndarray,
    iteration_count: int,
) -> _GaussianFit:
    """Fit a Gaussian mixture from initial `responsibilities`, dropping components with too few points."""
    dimension = points.shape[1]
    ess = float(compute_ess(weights))
    for _ in range(iteration_count):
        masses = responsibilities @ weights
        is_retained = (masses * ess > dimension + _EXTRA_POINTS_PER_COMPONENT) | (masses == masses.max())
        component_weights = responsibilities[is_retained] * weights
        masses = component_weights.sum(axis=1)
        means = component_weights @ points / masses[:, None]
        cholesky_factors = _estimate_cholesky_factors(
            points - means[:, None], component_weights / masses[:, None], correlation_factor
        )
        squared_distances, log_determinants = compute_mahalanobis_terms(points, means, cholesky_factors)
        component_log_densities = np.log(masses[:, None]) - log_determinants - squared_distances / 2
        log_densities = compute_log_sum_exp(component_log_densities)
        responsibilities = np.exp(component_log_densities - log_densities)
    penalty = _PARAMETER_PENALTY * len(means) * _count_component_parameters(dimension)
    return _GaussianFit(responsibilities, means, cholesky_factors, ess * weights @ log_densities - penalty)


def _estimate_cholesky_factors(
    deviations: np.ndarray, weights: np.ndarray, correlation_factor: np.ndarray
) -> np.ndarray:
    """Factor each covariance, shrunk to the target correlations as far as sampling error explains it.

    `deviations` has the shape (components, points, dimension), and each row of `weights` sums to one.
    """
    dimension = deviations.shape[2]
    ess = compute_ess(weights.T)[:, None]
    covariances = (deviations.mT * weights[:, None]) @ deviations
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    target_factors = np.sqrt(variances + _SCALE_FLOOR)[..., None] * correlation_factor
    whitenings = np.linalg.inv(target_factors)
    eigenvalues, eigenvectors = np.linalg.eigh(whitenings @ covariances @ whitenings.mT)
    log_eigenvalues = np.log(np.maximum(eigenvalues, 0.0) + _EIGENVALUE_RIDGE * dimension / ess**1.5)
    expected_squared_norms = dimension * (dimension - 1) / ess  # if the target correlations are the true ones
    squared_norms = (log_eigenvalues**2).sum(axis=1, keepdims=True)
    log_eigenvalues *= np.maximum(0.0, 1 - expected_squared_norms / (squared_norms + TINY_DIVISOR))
    square_roots = target_factors @ eigenvectors * np.exp(log_eigenvalues / 2)[:, None]
    upper_factors = np.linalg.qr(square_roots.mT, mode="r")
    return upper_factors.mT * np.sign(np.diagonal(upper_factors, axis1=1, axis2=2))[:, None]


def _split_components(points: np.ndarray, weights: np.ndarray, fit: _GaussianFit) -> np.ndarray:
    """Return responsibilities that halve each component along the direction of its greatest skew."""
    halves = []
    for responsibilities, mean, factor in zip(
        fit.responsibilities, fit.means, fit.cholesky_factors, strict=True
    ):
        whitened = (points - mean) @ np.linalg.inv(factor).T
        skew_direction = (responsibilities * weights * (whitened**2).sum(axis=1)) @ whitened
        is_positive_side = whitened @ skew_direction > 0
        halves += [responsibilities * is_positive_side, responsibilities * ~is_positive_side]
    return np.array(halves)
