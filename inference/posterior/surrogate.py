"""A cheap approximation of the log-likelihood, by Gaussian process regression on its evaluations.

An importance weight says how probable one point is, but the value of a smooth function also says how
probable its neighbours are. Regression therefore needs far fewer evaluations than fitting moments does.
The process's mean is the Laplace approximation with the prior removed, and the variance of each of its
kernels maximizes the marginal likelihood (Rasmussen and Williams 2006, chapter 5). If that fit is
poor, the coordinates are warped so that the model's densities are linear in them (see `probes`).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from latentzoo._base.parallel import parallel_map
from latentzoo.inference.model.binding import BoundModel
from latentzoo.inference.model.parameters import ParameterSpace, PriorDensity, get_parameter_space

from .mixture import Mixture
from .probes import evaluate_probes

_MAX_TRAINING_SIZE = 768  # points; a fit's cost is cubic in it, and about half a second here
_MIN_TRAINING_SIZE = 16  # points, below which the kernels' variances cannot be estimated
_BASE_MAX_DROP = 20.0  # nats below the best point; a lower point says nothing about the posterior
_MAX_DROP_PER_COORDINATE = 4.0  # nats; eight times the mean drop of a normal posterior
_TYPICAL_DROP_MARGIN = 2.0  # nats, plus one per coordinate: the drop that bounds the typical set
_NOISE_PER_EXCESS_DROP = 0.1  # tolerated error for each nat beyond that, so that the bulk is fitted first
_MIN_NOISE_VARIANCE = 1e-4  # squared nats; about the error of a sampler's grid, and keeps the matrix regular
_INITIAL_NOISE_VARIANCE = 0.1  # squared nats
_INTERCEPT_VARIANCE = 100.0  # squared nats; vague, since the targets are relative to the best point
_VARIANCE_ITERATION_COUNT = 6  # fixed-point steps; predictions hardly change after them
_SQUARED_LENGTH_SCALE = 8.0  # in posterior variances per coordinate; a log-likelihood is smooth
_TRUSTED_SD = 1.0  # nats; a prediction with a larger standard deviation is an extrapolation
_EXTRAPOLATION_MARGIN = 3.0  # standard deviations beyond that, on each side of the prediction
_PREDICTION_BATCH_SIZE = 256  # points; keeps the kernel matrices in the CPU's cache
_MIN_PARALLEL_OPERATIONS = 1e8  # multiplications; about 10 ms, which repays starting threads
_KERNEL_COUNT = 3

_JACOBIAN_STEP = 0.01  # posterior standard deviations
_WARPING_RIDGE = 0.01  # of the posterior's information; a direction that the probes ignore is not warped


class Evaluations(NamedTuple):
    """Points at which the posterior has been evaluated. A term is minus infinity where it is undefined."""

    points: np.ndarray  # (points, dimension), unconstrained
    log_priors: np.ndarray  # (points,)
    logliks: np.ndarray  # (points,)

    @property
    def log_densities(self) -> np.ndarray:
        return self.log_priors + self.logliks


class Prediction(NamedTuple):
    """Limits on the log-posterior, each of shape (points,). They differ only in an extrapolation."""

    lower: np.ndarray  # creates no mode
    upper: np.ndarray  # hides no tail


class Surrogate(NamedTuple):
    """The fitted process, in coordinates `z` in which the main mode's Laplace approximation is standard."""

    center: np.ndarray  # (dimension,)
    whitening: np.ndarray  # (dimension, dimension): z = whitening @ (u - center), plus the warping
    center_probes: np.ndarray  # (features,); empty without warping
    probe_weights: np.ndarray  # (features, dimension): the warping is (probes - center_probes) @ this
    gradient: np.ndarray  # (dimension,): of the process's mean, at z = 0
    information: np.ndarray  # (dimension, dimension): minus the Hessian of that mean
    metric: np.ndarray  # (dimension, dimension): weights the directions on which the likelihood depends
    offset: float  # nats, added to that mean
    training_points: np.ndarray  # (points, dimension), in z
    kernel_variances: np.ndarray  # (kernels,)
    inverse_factor: np.ndarray  # (points, points): the inverse Cholesky factor of the targets' covariance
    coefficients: np.ndarray  # (points,)
    error: float  # nats: the mean absolute leave-one-out error in the typical set

    @property
    def is_empty(self) -> bool:
        return len(self.coefficients) == 0

    def compute_coordinates(
        self, bound_model: BoundModel, points: np.ndarray, thetas: np.ndarray
    ) -> np.ndarray:
        """Return `z` at the unconstrained `points`, whose declared values are `thetas`."""
        coordinates = (points - self.center) @ self.whitening.T
        if self.probe_weights.size:
            center_theta = get_parameter_space(bound_model.traced_model).constrain_point(self.center)
            probes = evaluate_probes(bound_model, center_theta, thetas)
            coordinates += (probes - self.center_probes) @ self.probe_weights
        return coordinates

    def predict_log_densities(self, bound_model: BoundModel, points: np.ndarray) -> Prediction:
        """Add the exact log-prior to the predicted log-likelihood.

        Args:
            bound_model: The model and the data.
            points: Unconstrained, shape (points, dimension).

        Returns:
            The limits, which are minus infinity where either term is undefined.
        """
        constrained = get_parameter_space(bound_model.traced_model).constrain_points(points)
        with np.errstate(all="ignore"):
            coordinates = self.compute_coordinates(bound_model, points, constrained.theta)
            batches = np.split(
                coordinates, range(_PREDICTION_BATCH_SIZE, len(points), _PREDICTION_BATCH_SIZE)
            )
            is_large = len(points) * len(self.coefficients) ** 2 > _MIN_PARALLEL_OPERATIONS
            results = (parallel_map if is_large else map)(self._predict_batch, batches)
            limits = constrained.log_prior + np.hstack(list(results))
        return Prediction(*np.where(np.isfinite(limits), limits, -np.inf))

    def _compute_mean(self, coordinates: np.ndarray) -> np.ndarray:
        return (
            self.offset
            + coordinates @ self.gradient
            - np.vecdot(coordinates @ self.information, coordinates) / 2
        )

    def _predict_batch(self, coordinates: np.ndarray) -> np.ndarray:
        kernels = _compute_kernels(coordinates, self.training_points, self.metric)
        covariances = np.tensordot(self.kernel_variances, kernels, 1) + _INTERCEPT_VARIANCE
        squared_norms = np.vecdot(coordinates, coordinates) / coordinates.shape[1]
        diagonals = _combine_products(squared_norms, np.vecdot(coordinates @ self.metric, coordinates), 0.0)
        projections = covariances @ self.inverse_factor.T
        variances = self.kernel_variances @ diagonals + _INTERCEPT_VARIANCE
        variances -= np.vecdot(projections, projections)
        margins = _EXTRAPOLATION_MARGIN * (np.sqrt(np.maximum(variances, _TRUSTED_SD**2)) - _TRUSTED_SD)
        return self._compute_mean(coordinates) + covariances @ self.coefficients + [-margins, margins]


# Stands for no surrogate. A checkpoint holds only arrays and numbers, so None cannot.
EMPTY_SURROGATE = Surrogate._make(np.empty(0) for _ in Surrogate._fields)._replace(offset=0.0, error=math.inf)


def fit_surrogate(
    bound_model: BoundModel, modes: Mixture, evaluations: Evaluations, max_unwarped_error: float
) -> Surrogate:
    """Fit the log-likelihood around the main mode.

    Args:
        bound_model: The model and the data.
        modes: The Laplace approximations, the main mode's first.
        evaluations: Exact or noisy. If there are too many, the last are used.
        max_unwarped_error: In nats. If the fit's `error` is larger, warped coordinates are tried too.

    Returns:
        The surrogate, which is empty if too few points are near the main mode.
    """
    space = get_parameter_space(bound_model.traced_model)
    is_in_main_mode = modes.find_nearest_component(evaluations.points) == 0
    log_densities = np.where(is_in_main_mode, evaluations.log_densities, -np.inf)
    min_log_density = log_densities.max() - _BASE_MAX_DROP - _MAX_DROP_PER_COORDINATE * space.dimension
    indices = np.flatnonzero(log_densities > min_log_density)[-_MAX_TRAINING_SIZE:]
    if len(indices) < _MIN_TRAINING_SIZE:
        return EMPTY_SURROGATE
    points = evaluations.points[indices]
    thetas = space.constrain_points(points).theta
    drops = log_densities.max() - log_densities[indices]

    def fit_from(mean_surrogate: Surrogate) -> Surrogate:
        coordinates = mean_surrogate.compute_coordinates(bound_model, points, thetas)
        return _fit_residuals(mean_surrogate, coordinates, evaluations.logliks[indices], drops)

    laplace_surrogate = _build_laplace_surrogate(space, modes)
    surrogate = fit_from(laplace_surrogate)
    if surrogate.error <= max_unwarped_error:
        return surrogate
    warped_surrogate = fit_from(_add_warping(laplace_surrogate, bound_model, modes.cholesky_factor[0]))
    return warped_surrogate if warped_surrogate.error < surrogate.error else surrogate


def _fit_residuals(
    surrogate: Surrogate, coordinates: np.ndarray, logliks: np.ndarray, drops: np.ndarray
) -> Surrogate:
    """Fit the process to `logliks`, of points whose log-posterior is `drops` below the best."""
    targets = logliks - surrogate._compute_mean(coordinates)
    offset = float(targets[drops.argmin()])
    excess_drops = np.maximum(drops - coordinates.shape[1] - _TYPICAL_DROP_MARGIN, 0.0)
    noise_variances = _MIN_NOISE_VARIANCE + (_NOISE_PER_EXCESS_DROP * excess_drops) ** 2
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            kernels = _compute_kernels(coordinates, coordinates, surrogate.metric)
            variances, inverse_factor = _estimate_variances(kernels, targets - offset, noise_variances)
    except linalg.LinAlgError, FloatingPointError:  # remote points can make the polynomial kernels singular
        return EMPTY_SURROGATE
    coefficients = inverse_factor @ (targets - offset) @ inverse_factor
    leave_one_out_errors = coefficients / (inverse_factor**2).sum(axis=0)
    return surrogate._replace(
        offset=offset,
        training_points=coordinates,
        kernel_variances=variances,
        inverse_factor=inverse_factor,
        coefficients=coefficients,
        error=float(np.abs(leave_one_out_errors[excess_drops == 0]).mean()),
    )


def _add_warping(surrogate: Surrogate, bound_model: BoundModel, factor: np.ndarray) -> Surrogate:
    """Move each point to where the probes' linear approximation would give their actual values."""
    space = get_parameter_space(bound_model.traced_model)
    steps = _JACOBIAN_STEP * factor.T
    thetas = space.constrain_points(surrogate.center + np.vstack([0 * steps[0], steps, -steps])).theta
    values = evaluate_probes(bound_model, thetas[0], thetas)
    jacobian = np.subtract(*np.split(values[1:], 2)) / (2 * _JACOBIAN_STEP)  # (dimension, features)
    left, singular_values, right = np.linalg.svd(jacobian, full_matrices=False)
    probe_weights = right.T * (singular_values / (singular_values**2 + _WARPING_RIDGE)) @ left.T
    return surrogate._replace(
        whitening=surrogate.whitening - (jacobian @ probe_weights).T @ surrogate.whitening,
        center_probes=values[0],
        probe_weights=probe_weights,
    )


def _build_laplace_surrogate(space: ParameterSpace, modes: Mixture) -> Surrogate:
    """Subtract the prior's quadratic approximation from the posterior's."""
    center = modes.center[0]
    factor = modes.cholesky_factor[0]

    def compute_prior_gradient(point: np.ndarray) -> np.ndarray:
        gradient = space.linearize_at(point, PriorDensity.UNCONSTRAINED).log_prior_gradient @ factor
        return np.where(np.isfinite(gradient), gradient, 0.0)

    differences = np.array(
        [compute_prior_gradient(center + axis) - compute_prior_gradient(center - axis) for axis in factor.T]
    )
    information = np.eye(len(center)) + (differences + differences.T) / 4
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    magnitudes = np.abs(eigenvalues) + np.finfo(float).eps
    return EMPTY_SURROGATE._replace(
        center=center,
        whitening=np.linalg.inv(factor),
        gradient=-compute_prior_gradient(center),
        information=information,
        metric=eigenvectors * (magnitudes / magnitudes.sum()) @ eigenvectors.T,
    )


def _compute_kernels(left: np.ndarray, right: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """Return each kernel's matrix, shape (kernels, len(left), len(right))."""
    dimension = left.shape[1]
    products = left @ right.T / dimension
    squared_distances = (np.vecdot(left, left)[:, None] + np.vecdot(right, right)) / dimension - 2 * products
    return _combine_products(products, left @ metric @ right.T, squared_distances)


def _combine_products(
    products: np.ndarray, metric_products: np.ndarray, squared_distances: np.ndarray | float
) -> np.ndarray:
    """The kernels are linear, quadratic, and quadratic with coefficients that vary, as in a funnel."""
    decay = np.exp(squared_distances / (-2 * _SQUARED_LENGTH_SCALE))
    return np.stack([products, products**2, (1 + metric_products) ** 2 * decay])


def _estimate_variances(
    kernels: np.ndarray, targets: np.ndarray, min_noise_variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernels' variances by MacKay's fixed-point iteration, and the inverse Cholesky factor."""
    variances = np.ones(_KERNEL_COUNT)
    noise_variance = _INITIAL_NOISE_VARIANCE

    def compute_inverse_factor() -> np.ndarray:
        covariance = np.tensordot(variances, kernels, 1) + _INTERCEPT_VARIANCE
        covariance[np.diag_indices(len(targets))] += min_noise_variances + noise_variance
        return linalg.lapack.dtrtri(np.linalg.cholesky(covariance), lower=True)[0]

    for _ in range(_VARIANCE_ITERATION_COUNT):
        inverse_factor = compute_inverse_factor()
        precision = inverse_factor.T @ inverse_factor
        coefficients = precision @ targets
        variances *= np.abs(kernels @ coefficients @ coefficients / np.tensordot(kernels, precision))
        noise_variance *= coefficients @ coefficients / np.trace(precision)
    return variances, compute_inverse_factor()
