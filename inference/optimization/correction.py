"""Moves a surrogate's maximum to that of a particle filter's likelihood, which is the declared model's."""

from functools import partial

import numpy as np

from latentzoo._base.errors import InferenceError
from latentzoo.inference.filters.particle.filter import ParticleFilter

from .bfgs import SearchPoint
from .bounds import NoisyFunction, activate_nearby_bounds, release_bounds
from .objective import Objective
from .optimum import Optimum
from .refinement import refine_optimum
from .response_surface import maximize_response_surface
from .settings import COARSE_STENCIL, FINE_STENCIL

_RESIDUAL_RUN_COUNT = 2  # filter runs per estimate, where the surrogate supplies most of the curvature
_DIRECT_RUN_COUNT = 4  # filter runs per estimate, where the estimates supply all of it
_MAX_TIGHT_BIAS = 3.0  # nats; a surrogate this near to the objective is worth maximizing precisely
_SURROGATE_TOLERANCE = 1e-2  # nats; a tenth of the loss that the response surface allows
_MAX_RESIDUAL_NOISE_SD = 1  # nats; more suggests that the surrogate is discontinuous
_MAX_DIRECT_DIMENSION = 5  # free coordinates whose whole surface can be fitted without a surrogate


def correct_with_particles(
    objective: Objective, particle_filter: ParticleFilter, point: SearchPoint
) -> Optimum:
    """Maximize the objective that `particle_filter` estimates.

    Args:
        objective: The function to maximize.
        particle_filter: The filter that defines the likelihood.
        point: The best end point of the searches.

    Returns:
        The optimum, whether or not it has converged.

    Raises:
        InferenceError: The filter fails at `point`.
    """
    seed = objective.context.seed
    surrogate = objective.build_surrogate()
    theta = objective.compute_theta(point.u)
    if particle_filter.particle_count:
        estimate = particle_filter.estimate_loglik(theta, seed)
        particle_count = particle_filter.particle_count
        run_count = 1
    else:
        estimate, particle_count = particle_filter.tune_particle_count(theta, seed)
        run_count = _RESIDUAL_RUN_COUNT if surrogate else _DIRECT_RUN_COUNT
    is_biased = estimate.value + objective.compute_log_prior(point.u) - point.value > _MAX_TIGHT_BIAS
    stencil = COARSE_STENCIL if is_biased else FINE_STENCIL

    if surrogate is None:
        optimum = Optimum.from_search_point(point)
    else:
        optimum = refine_optimum(
            surrogate,
            objective.require_surrogate,
            point,
            objective.bound_mask,
            max(_SURROGATE_TOLERANCE, objective.search_tolerance) if is_biased else _SURROGATE_TOLERANCE,
            stencil=stencil,
        )

    local_surrogate = objective.build_surrogate(optimum.u)
    estimate_objective = _build_estimator(objective, particle_filter, optimum.u, run_count, particle_count)
    maximize = partial(maximize_response_surface, stencil=stencil)
    if optimum.free_mask.any():
        optimum = maximize(estimate_objective, local_surrogate, optimum, seed)
    if surrogate and (released := release_bounds(surrogate, estimate_objective, optimum)):
        optimum = maximize(estimate_objective, local_surrogate, released, seed + 1)

    is_noisy = optimum.noise_sd > _MAX_RESIDUAL_NOISE_SD
    if local_surrogate and is_noisy and optimum.free_mask.sum() <= _MAX_DIRECT_DIMENSION:
        # The surrogate may jump between local solutions, and then its curvature is meaningless.
        if not particle_filter.particle_count:
            _, particle_count = particle_filter.tune_particle_count(objective.compute_theta(optimum.u), seed)
        estimate_objective = _build_estimator(
            objective, particle_filter, optimum.u, _DIRECT_RUN_COUNT, particle_count
        )
        direct_optimum = maximize(estimate_objective, None, optimum, seed + 2)
        if direct_optimum.is_converged and direct_optimum.noise_sd < optimum.noise_sd:
            optimum = direct_optimum
    return activate_nearby_bounds(optimum, objective.bound_mask) if optimum.is_converged else optimum


def _build_estimator(
    objective: Objective,
    particle_filter: ParticleFilter,
    origin: np.ndarray,
    run_count: int,
    particle_count: int,
) -> NoisyFunction:
    """Return an estimator of the objective near `origin`, which gives NaN where the filter fails."""
    estimate_logliks = particle_filter.build_local_estimator(
        objective.compute_theta(origin), run_count, particle_count
    )

    def estimate_objective(u: np.ndarray, seed: int) -> float:
        try:
            loglik = estimate_logliks(objective.compute_theta(u)[None], np.array([seed])).item()
        except InferenceError:
            return np.nan
        return loglik + objective.compute_log_prior(u)

    return estimate_objective
