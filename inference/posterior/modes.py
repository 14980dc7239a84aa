"""The modes of the unconstrained posterior, each with its Laplace approximation."""

from collections.abc import Callable

import numpy as np

from latentzoo._base.errors import InferenceError
from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.model.parameters import PriorDensity
from latentzoo.inference.optimization.bfgs import SearchPoint
from latentzoo.inference.optimization.curvature import compute_axes, estimate_information, invert_information
from latentzoo.inference.optimization.multistart import GlobalSearch
from latentzoo.inference.optimization.objective import Objective
from latentzoo.inference.optimization.ranking import rank_modes
from latentzoo.inference.optimization.settings import FINE_ACCURACY, Stencil
from latentzoo.inference.optimization.unboundedness import describe_unboundedness

from .mixture import Mixture

_MAX_LOG_MASS_DROP = 20.0  # nats below the best mode; a share of 2e-9, which no sample would show
_MAX_LOG_DENSITY_DROP = 2 * _MAX_LOG_MASS_DROP  # nats; a lower mode can still have mass if it is wider
_EXTRA_MODE_WEIGHT = 0.05  # added to each share; the masses are approximate, so each mode must be proposed

_MIN_SQUARED_SEPARATION = 4  # Mahalanobis; within two standard deviations, one component covers both points
_MAX_MODE_COUNT = 24  # the highest; each costs a Hessian and the tuning of a filter

_STENCIL = Stencil(step=0.3, accuracy=FINE_ACCURACY)  # long, since a proposal must fit more than the peak
_CURVATURE_PASS_COUNT = 2  # the second pass has axes of the right lengths
_MIN_INFORMATION = 0.05  # in units of the axes; an axis grows at most 4.5 times per pass
_FAILED_PASS_DIVISOR = 4  # of the covariance; halves the axes if the stencil left the valid region

_PROBE_STEPS = 0.002 * 2.0 ** np.arange(14)  # in u, up to 16; from very narrow posteriors to vague priors
_SIGNIFICANT_DROP = 6  # nats; large beside the noise of a cheap estimate
_MIN_DROP = 2  # nats; limits the width where even the longest step shows no drop
_MAX_DROP = 4 * _SIGNIFICANT_DROP  # nats; a quadratic drops no more when the step doubles


def find_modes(context: EstimationContext, starts: int | None) -> Mixture:
    """Find the modes that have non-negligible mass, or load them from the checkpoint.

    Args:
        context: The model, data and seed. With a previous result, the searches start from its modes.
        starts: The number of searches; None for the default.

    Returns:
        A component for each mode, the heaviest first.

    Raises:
        InferenceError: The density is nowhere finite or is unbounded, or the time limit has passed.
    """
    return context.checkpoint.load_or_compute("modes", Mixture, lambda: _search_modes(context, starts))


def _search_modes(context: EstimationContext, start_count: int | None) -> Mixture:
    result = GlobalSearch(Objective(context, PriorDensity.UNCONSTRAINED)).find_modes(start_count)
    objective = result.objective
    ranked_modes = rank_modes(result)
    if failure := describe_unboundedness(objective, ranked_modes[0].mode.point.u):
        raise InferenceError(f"the posterior is improper: {failure}")

    modes: list[SearchPoint] = []
    log_masses = []
    for ranked_mode in ranked_modes[:_MAX_MODE_COUNT]:
        point = ranked_mode.mode.point
        is_relevant = ranked_mode.value > ranked_modes[0].value - _MAX_LOG_DENSITY_DROP
        if is_relevant and not any(_is_covered(point, mode) for mode in modes):
            covariance = _estimate_covariance(objective, point)
            modes.append(point._replace(covariance=covariance))
            log_masses.append(ranked_mode.value + np.linalg.slogdet(covariance).logabsdet / 2)
    masses = np.exp(np.array(log_masses) - max(log_masses))
    indices = [index for index in np.argsort(-masses) if masses[index] > np.exp(-_MAX_LOG_MASS_DROP)]
    return Mixture.from_gaussians(
        np.array([modes[index].u for index in indices]),
        np.array([modes[index].covariance for index in indices]),
        masses[indices] / masses.sum() + _EXTRA_MODE_WEIGHT,
    )


def _is_covered(point: SearchPoint, mode: SearchPoint) -> bool:
    offset = point.u - mode.u
    return bool(offset @ np.linalg.solve(mode.covariance, offset) < _MIN_SQUARED_SEPARATION)


def _estimate_covariance(objective: Objective, point: SearchPoint) -> np.ndarray:
    surrogate = objective.build_surrogate(point.u)
    if surrogate is None:
        axes = np.eye(len(point.u))
        return np.diag([_estimate_sd(objective.approximate_value, point, axis) ** 2 for axis in axes])
    covariance = point.covariance
    for _ in range(_CURVATURE_PASS_COUNT):
        axes = compute_axes(covariance, point.u)
        information = estimate_information(surrogate, point.u, axes, _STENCIL, parallel=True)
        if np.isfinite(information).all():
            covariance = invert_information(information, axes, _MIN_INFORMATION)
        else:
            covariance = covariance / _FAILED_PASS_DIVISOR
    return (covariance + covariance.T) / 2


def _estimate_sd(log_density: Callable[[np.ndarray], float], point: SearchPoint, axis: np.ndarray) -> float:
    """Estimate the standard deviation along `axis` from the first drop that exceeds the noise."""
    for step in _PROBE_STEPS:
        drop = point.value - (log_density(point.u + step * axis) + log_density(point.u - step * axis)) / 2
        if drop > _SIGNIFICANT_DROP:
            break
    return step / np.sqrt(2 * np.clip(drop, _MIN_DROP, _MAX_DROP))
