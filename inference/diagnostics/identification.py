"""Checks of how much of the answer comes from the data, and how much from the priors.

A direction is unidentified if the posterior keeps most of the prior's variance along it, with every
coordinate transformed to make the prior standard normal. Prior sensitivity is the derivative of the
posterior mean when the prior is raised to a power (Kallioinen et al. 2024).
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, special

from latentzoo.inference.estimation.results import Optimization, PosteriorSample
from latentzoo.inference.model.parameters import ParameterSpace
from latentzoo.inference.runtime.sampling import thin_draws

from .diagnosis import CheckResult, format_names

_MAX_VARIANCE_RATIO = 0.7  # posterior to prior; above it the data say almost nothing about a direction
_MIN_SQUARED_LOADING = 0.15  # on the unidentified directions, from which a parameter is named
_MAX_PRIOR_SHIFT_SD = 0.5  # posterior standard deviations, when the prior's weight doubles
# Enough draws to estimate a variance ratio to within a few percent.
_MAX_POSTERIOR_DRAWS = 4000
_PRIOR_DRAWS = 4096


def check_optimum_identification(optimization: Optimization, is_converged: bool) -> Iterator[CheckResult]:
    """Check that the objective is not flat at the optimum, and that the optimum is not on a boundary."""
    unidentified = format_names(optimization.unidentified_labels)
    if not is_converged and not unidentified and not optimization.boundary_labels:
        return  # the point is no verified maximum, so it shows neither
    yield CheckResult(
        "identification",
        not unidentified,
        f"The likelihood is flat along {unidentified}."
        if unidentified
        else "The likelihood falls in every direction.",
        "Fix one of them, or observe a series that tells them apart.",
    )
    on_boundary = format_names(optimization.boundary_labels)
    yield CheckResult(
        "boundary",
        not on_boundary,
        f"At an end of the support: {on_boundary}." if on_boundary else "No estimate is on a boundary.",
        "Standard errors do not apply there. Fix the parameter, or use method='mcmc'.",
    )


def check_posterior_identification(
    posterior: PosteriorSample, space: ParameterSpace, seed: int
) -> Iterator[CheckResult]:
    """Check that the data narrow the prior in every direction, and that the prior does not move the means.

    Args:
        posterior: The draws.
        space: The model's parameters.
        seed: For the draws from the prior.

    Yields:
        The check of identification if the priors are proper, then that of prior sensitivity.
    """
    draw_count = min(_MAX_POSTERIOR_DRAWS, posterior.statistics.draw_count)
    draws = thin_draws(posterior.unconstrained_draws, draw_count)
    names = _list_coordinate_names(space)
    if space.has_proper_prior:
        yield _check_contraction(draws, space.sample_finite_points(seed, _PRIOR_DRAWS), names)
    yield _check_prior_sensitivity(draws, space.constrain_points(draws).declared_log_prior, names)


def _list_coordinate_names(space: ParameterSpace) -> np.ndarray:
    """Return each unconstrained coordinate's label, without the index if several elements share it."""
    names = np.full(space.dimension, "", object)
    for label, coordinates in reversed(list(zip(space.labels, space.coordinate_indices, strict=True))):
        names[coordinates] = label if len(coordinates) == 1 else label.partition("[")[0]
    return names


def _compute_normal_scores(draws: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Transform each coordinate of `draws` to the scale on which `reference` is standard normal."""
    ranks = [
        np.searchsorted(np.sort(reference_values), values)
        for values, reference_values in zip(draws.T, reference.T, strict=True)
    ]
    return special.ndtri((np.column_stack(ranks) + 0.5) / (len(reference) + 1))


def _check_contraction(draws: np.ndarray, prior_draws: np.ndarray, names: np.ndarray) -> CheckResult:
    posterior_covariance = np.atleast_2d(np.cov(_compute_normal_scores(draws, prior_draws).T))
    prior_covariance = np.atleast_2d(np.cov(_compute_normal_scores(prior_draws, prior_draws).T))
    variance_ratios, directions = linalg.eigh(posterior_covariance, prior_covariance)
    is_unidentified = variance_ratios > _MAX_VARIANCE_RATIO
    if is_unidentified.any():
        is_involved = (directions[:, is_unidentified] ** 2).sum(axis=1) > _MIN_SQUARED_LOADING
        subject = format_names(dict.fromkeys(names[is_involved]))
        if is_involved.sum() > is_unidentified.sum():
            subject = f"a combination of {subject}"
        summary = f"The data say almost nothing about {subject}: the posterior there is as wide as the prior."
    else:
        summary = (
            f"The data narrow every direction, to at most {variance_ratios[-1]:.0%} of the prior's variance."
        )
    return CheckResult(
        "identification",
        not is_unidentified.any(),
        summary,
        "Fix one of them, observe a series that tells them apart, or be sure of the prior.",
    )


def _check_prior_sensitivity(draws: np.ndarray, log_prior: np.ndarray, names: np.ndarray) -> CheckResult:
    # Raising the prior to a power moves a mean at the rate of its covariance with the log-prior.
    shifts = np.abs((log_prior - log_prior.mean()) @ _compute_normal_scores(draws, draws)) / len(draws)
    sensitive_names = format_names(dict.fromkeys(names[shifts > _MAX_PRIOR_SHIFT_SD]))
    return CheckResult(
        "prior_sensitivity",
        shifts.max() <= _MAX_PRIOR_SHIFT_SD,
        f"Doubling the priors' weight would move {names[shifts.argmax()]} most, "
        f"by about {shifts.max():.2f} standard deviations.",
        f"The priors conflict with the data for {sensitive_names}. "
        "Check their units, and compare a wider one by with_priors().",
    )
