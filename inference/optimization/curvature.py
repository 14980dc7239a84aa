"""The observed information, from central differences of the gradient.

Differences are taken along the principal axes of a covariance estimate, so that one step length suits
coordinates of any scale and correlation.
"""

import numpy as np

from latentzoo._base.parallel import parallel_map

from .bfgs import SmoothFunction
from .settings import Stencil

_DEFAULT_MAX_AXIS_LENGTH = 1.0  # in u; the transforms to the parameters are far from linear over more
_AXIS_GROWTH_DISTANCE = 10  # in u; the limit has doubled here, since a large coordinate has a large scale
_MIN_CORRELATION_EIGENVALUE = 1e-14  # about the rounding error; keeps the axes linearly independent


def compute_axes(
    covariance: np.ndarray, u: np.ndarray, max_length: float = _DEFAULT_MAX_AXIS_LENGTH
) -> np.ndarray:
    """Compute uncorrelated directions that are one standard error long, or shorter if that is too far.

    Args:
        covariance: Shape (dimension, dimension).
        u: The origin of the axes, shape (dimension,).
        max_length: The largest change that an axis makes to a coordinate that is near zero.

    Returns:
        Shape (dimension, dimension), with an axis in each column.
    """
    standard_errors = np.sqrt(np.abs(np.diag(covariance)))
    eigenvalues, eigenvectors = np.linalg.eigh(covariance / np.outer(standard_errors, standard_errors))
    eigenvalues = np.maximum(eigenvalues, _MIN_CORRELATION_EIGENVALUE)
    axes = standard_errors[:, None] * eigenvectors * np.sqrt(eigenvalues)
    max_changes = max_length * (1 + np.abs(u[:, None]) / _AXIS_GROWTH_DISTANCE)
    return axes / (np.abs(axes) / max_changes).max(axis=0, initial=1.0)


def estimate_information(
    function: SmoothFunction, u: np.ndarray, axes: np.ndarray, stencil: Stencil, *, parallel: bool
) -> np.ndarray:
    """Estimate minus the Hessian.

    Args:
        function: The function to differentiate.
        u: Shape (dimension,).
        axes: Shape (dimension, axes).
        stencil: The step and accuracy of the differences.
        parallel: Whether to evaluate `function` on several threads. It must then be stateless.

    Returns:
        Shape (axes, axes), in units of the axes. It is not finite if a gradient is not.
    """

    def compute_gradient_difference(axis: np.ndarray) -> np.ndarray:
        _, backward_gradient = function(u - stencil.step * axis, stencil.accuracy)
        _, forward_gradient = function(u + stencil.step * axis, stencil.accuracy)
        return backward_gradient - forward_gradient

    if parallel:
        differences = parallel_map(compute_gradient_difference, list(axes.T))
    else:
        differences = [compute_gradient_difference(axis) for axis in axes.T]
    with np.errstate(invalid="ignore"):
        information = np.reshape(differences, (axes.shape[1], len(u))) @ axes / (2 * stencil.step)
        return (information + information.T) / 2


def invert_information(information: np.ndarray, axes: np.ndarray, min_eigenvalue: float) -> np.ndarray:
    """Convert information to a positive definite covariance.

    Args:
        information: Shape (axes, axes), in units of the axes.
        axes: Shape (dimension, axes).
        min_eigenvalue: The floor of the absolute eigenvalues of `information`.

    Returns:
        The covariance of `u`, shape (dimension, dimension).
    """
    eigenvalues, eigenvectors = np.linalg.eigh(information)
    directions = axes @ eigenvectors
    return directions / np.maximum(np.abs(eigenvalues), min_eigenvalue) @ directions.T
