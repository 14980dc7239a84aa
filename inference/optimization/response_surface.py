"""Maximizes an objective that can only be estimated, by fitting its response surface (Box and Wilson 1951).

Estimates at points around the current center are regressed on a quadratic, whose maximum is the next
center and whose curvature gives the standard errors. Where a surrogate exists, only the residual, the
estimate minus the surrogate, is regressed. It is small and nearly linear, so few estimates suffice.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latentzoo._base.parallel import parallel_map

from .bfgs import SmoothFunction, maximize_bfgs
from .bounds import NoisyFunction
from .coordinates import replace_masked, restrict_function
from .curvature import compute_axes, estimate_information, invert_information
from .optimum import Optimum
from .regression import QuadraticFit, fit_quadratic
from .settings import COARSE_ACCURACY, FINE_ACCURACY, TINY_DIVISOR, Stencil

_MIN_PAIR_COUNT = 64  # antithetic pairs of design points; enough to estimate the noise
_PAIRS_PER_COORDINATE = 10  # keeps the gradient's summed variance from growing with the dimension
_MAX_PAIR_GROWTH = 4  # times the first pair count; limits the cost of reducing the noise
_MAX_DESIGN_Z_SCORE = 2.5  # standard deviations of the design; farther points would dominate the fit
_MAX_AXIS_LENGTH = 0.6  # in u; over a longer distance the objective is far from quadratic
_DESIGN_GROWTH_FACTOR = 1.3  # of the design's scale per round at the maximum; a wider design has less noise
_MAX_DESIGN_SCALE = 1.2  # standard errors; a wider design has more bias
_MIN_RADIUS_DIMENSION = 4  # the design's radius is at least two of its standard deviations

_SURFACE_TOLERANCE = 1e-3  # nats; of the search on the fitted surface, far below the allowed loss
_PENALTY_FACTOR = 2  # times a bound on the fitted curvature, so that the penalty outweighs it
_ALLOWED_LOSS = 0.1  # nats that Monte Carlo error may cost the optimum
_MIN_CURVATURE = -0.05  # in units of the axes; noise can make a flat direction slightly convex
_MAX_CURVATURE = 4  # in units of the axes; above it an axis is over two standard errors long
_MAX_HESSIAN_ERROR = 0.06  # of a curvature of one, which is 3% of a standard error
_MIN_DESIGN_INFORMATION = 0.2  # in units of the axes; an axis grows at most 2.2 times per round
_MIN_CHECK_INFORMATION = 0.1  # in units of the axes; low enough that a flat direction fails the next limit
_MAX_AXIS_GROWTH = 1.6  # of the implied to the actual length; above it the design was too narrow


class _SurfaceSettings(NamedTuple):
    max_rounds: int
    initial_scale: float  # the design's standard deviation, in standard errors
    trust_radius: float  # in design radii; the fitted surface is penalized beyond it
    interior_radius: float  # in design radii; the design surrounds a maximum within it


# A residual is nearly linear, so its fit holds farther out than that of the whole objective.
_RESIDUAL_SETTINGS = _SurfaceSettings(max_rounds=8, initial_scale=0.7, trust_radius=2, interior_radius=0.8)
_DIRECT_SETTINGS = _SurfaceSettings(max_rounds=30, initial_scale=0.5, trust_radius=1, interior_radius=0.4)


def maximize_response_surface(
    estimate_objective: NoisyFunction,
    surrogate: SmoothFunction | None,
    start: Optimum,
    seed: int,
    *,
    stencil: Stencil,
) -> Optimum:
    """Move the free coordinates of `start` to the maximum of the estimated objective.

    Args:
        estimate_objective: Threads share it. It returns NaN where it is undefined.
        surrogate: A stateless approximation of the objective, or None.
        start: The first center, with at least one free coordinate.
        seed: Of the designs and the estimates.
        stencil: For the curvature of `surrogate`.

    Returns:
        The optimum, with the active bounds of `start`, whether or not it has converged.
    """
    rng = np.random.default_rng(seed)
    settings = _RESIDUAL_SETTINGS if surrogate else _DIRECT_SETTINGS
    free_mask = start.free_mask
    free_surrogate = restrict_function(surrogate, start.u, free_mask) if surrogate else None
    center = start.u[free_mask]
    dimension = len(center)

    def estimate_residual(task: tuple[np.ndarray, int]) -> float:
        free_u, estimate_seed = task
        u = replace_masked(start.u, free_mask, free_u)
        return estimate_objective(u, estimate_seed) - (surrogate(u, COARSE_ACCURACY)[0] if surrogate else 0.0)

    axes = compute_axes(start.free_covariance, center, _MAX_AXIS_LENGTH)
    coefficient_count = (dimension + 1) * (dimension + 2) // 2
    pair_count = max(_MIN_PAIR_COUNT, _PAIRS_PER_COORDINATE * dimension, coefficient_count)
    max_pair_count = _MAX_PAIR_GROWTH * pair_count
    design_scale = settings.initial_scale
    optimum = replace(start, is_converged=False)
    for _ in range(settings.max_rounds):
        design = _sample_design(rng, pair_count, dimension, design_scale)
        seeds = rng.integers(2**31, size=len(design)).tolist()
        tasks = list(zip(center + design @ axes.T, seeds, strict=True))
        residuals = np.array(parallel_map(estimate_residual, tasks, "Correcting with particles"))
        fit = fit_quadratic(design, residuals, shrink_hessian=surrogate is not None)
        if fit is None:
            axes = axes / 2
            continue

        design_radius = design_scale * max(dimension, _MIN_RADIUS_DIMENSION) ** 0.5
        surface = _build_surface(free_surrogate, center, axes, fit, design_radius * settings.trust_radius)
        maximum = maximize_bfgs(surface, np.zeros(dimension), np.eye(dimension), _SURFACE_TOLERANCE)
        step = axes @ maximum.u
        center = center + step
        if free_surrogate:
            information = (
                estimate_information(free_surrogate, center, axes, stencil, parallel=True) - fit.hessian
            )
            gain = maximum.value - free_surrogate(center - step, FINE_ACCURACY)[0]
        else:
            information = 0.0 - fit.hessian
            gain = maximum.value

        # The fit describes the maximum only if the design surrounded it at about the right scale.
        expected_loss = fit.gradient_variance / 2
        is_interior = np.linalg.norm(maximum.u) < settings.interior_radius * design_radius
        is_small_gain = gain < _ALLOWED_LOSS / 2 + 2 * expected_loss
        is_at_maximum = (
            (is_interior or is_small_gain)
            and _is_curvature_in_range(information)
            and (surrogate is not None or _is_design_wide_enough(axes, center, information))
        )
        optimum = Optimum(
            u=replace_masked(start.u, free_mask, center),
            active_bounds=start.active_bounds,
            axes=axes,
            information=information,
            is_converged=bool(is_at_maximum and expected_loss < _ALLOWED_LOSS * max(1.0, fit.noise_sd)),
            noise_sd=fit.noise_sd,
        )
        # Without a surrogate, the standard errors depend on the fitted curvature alone.
        has_precise_curvature = surrogate is not None or fit.max_hessian_error < _MAX_HESSIAN_ERROR
        if optimum.is_converged and has_precise_curvature:
            break
        if is_at_maximum and pair_count >= max_pair_count:
            break
        if is_at_maximum:
            pair_count *= 2
            design_scale = min(_DESIGN_GROWTH_FACTOR * design_scale, _MAX_DESIGN_SCALE)
        covariance = invert_information(information, axes, _MIN_DESIGN_INFORMATION)
        axes = compute_axes(covariance, center, _MAX_AXIS_LENGTH)
    return optimum


def _sample_design(rng: np.random.Generator, pair_count: int, dimension: int, scale: float) -> np.ndarray:
    points = (
        rng.standard_normal((pair_count, dimension)).clip(-_MAX_DESIGN_Z_SCORE, _MAX_DESIGN_Z_SCORE) * scale
    )
    return np.concatenate([points, -points])


def _build_surface(
    surrogate: SmoothFunction | None,
    center: np.ndarray,
    axes: np.ndarray,
    fit: QuadraticFit,
    trust_radius: float,
) -> SmoothFunction:
    """Return the surrogate plus the fitted residual, in units of the axes, penalized beyond the radius."""
    penalty_weight = _PENALTY_FACTOR * (1 + np.abs(fit.hessian).sum())

    def evaluate_surface(offset: np.ndarray, accuracy: float) -> tuple[float, np.ndarray]:
        if surrogate:
            value, gradient = surrogate(center + axes @ offset, accuracy)
        else:
            value = 0.0
            gradient = np.zeros(len(center))
        distance = max(float(np.linalg.norm(offset)), TINY_DIVISOR)
        excess = max(0.0, distance - trust_radius)
        penalty = penalty_weight * excess**2 / 2
        penalty_gradient = penalty_weight * excess * offset / distance
        value += fit.gradient @ offset + offset @ fit.hessian @ offset / 2 - penalty
        return value, axes.T @ gradient + fit.gradient + fit.hessian @ offset - penalty_gradient

    return evaluate_surface


def _is_curvature_in_range(information: np.ndarray) -> bool:
    curvatures = np.linalg.eigvalsh(information)
    return bool(curvatures.min() > _MIN_CURVATURE and curvatures.max() < _MAX_CURVATURE)


def _is_design_wide_enough(axes: np.ndarray, center: np.ndarray, information: np.ndarray) -> bool:
    covariance = invert_information(information, axes, _MIN_CHECK_INFORMATION)
    implied_axes = compute_axes(covariance, center, _MAX_AXIS_LENGTH)
    return bool(np.linalg.norm(np.linalg.solve(axes, implied_axes), 2) < _MAX_AXIS_GROWTH)
