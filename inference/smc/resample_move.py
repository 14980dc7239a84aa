"""One stage of an SMC sampler: reweight, resample, and move by MCMC (Gilks and Berzuini 2001).

Each half of the islands is moved by proposals fitted to the other half, because a proposal fitted to the
points that it moves would bias the evidence. The moves are independence proposals from a mixture and,
where few of those are accepted, differential evolution steps (ter Braak 2006).
"""

import numpy as np
from scipy import special

from latentzoo._base.errors import InferenceError
from latentzoo.inference.posterior.mixture import Mixture
from latentzoo.inference.posterior.mixture_fitting import fit_mixture
from latentzoo.inference.posterior.weights import compute_ess, compute_relative_weights
from latentzoo.inference.runtime.sampling import resample_systematic
from latentzoo.inference.runtime.weights import compute_log_mean_exp

from .population import (
    DensitySequence,
    Population,
    compute_log_ratio,
    interpolate_log_density,
    split_islands,
)
from .settings import ISLAND_COUNT

_MAX_AUTOCORRELATION = 0.3  # with the resampled points; copies then share under a tenth of their variance
_BASE_SWEEP_LIMIT = 12  # sweeps; with the next constant, bounds the cost of a stage that does not mix
_SWEEP_LIMIT_PER_DIMENSION = 4  # a random walk's mixing time grows linearly with the dimension
_MIN_INDEPENDENCE_ACCEPTANCE = 0.15  # rate below which local steps move the points further
_INDEPENDENCE_INTERVAL = 4  # sweeps between independence proposals, while that rate is too low
_DIFFERENTIAL_SCALE = 1.7  # times 1/sqrt(dimension): ter Braak's 2.38/sqrt(2)
_STEP_FRACTIONS = (1.0, 0.5, 0.15)  # of that scale; the short steps suit narrow or separate modes


def run_stage(
    population: Population, path_position: float, densities: DensitySequence, rng: np.random.Generator
) -> Population:
    """Return `population` advanced to `path_position`, with its evidence updated."""
    log_weights = population.compute_log_weights(path_position)
    log_evidence = population.log_evidence + compute_log_mean_exp(split_islands(log_weights), 1)
    _require_nonzero_islands(log_weights)
    ess = compute_ess(compute_relative_weights(log_weights))
    variance = population.log_evidence_variance + 1 / ess - 1 / len(log_weights)
    reweighted = Population(
        population.points,
        population.log_densities,
        path_position,
        log_evidence,
        variance,
        population.stage_count + 1,
    )
    return resample_and_move(reweighted, log_weights, densities, rng)


def resample_and_move(
    population: Population, log_weights: np.ndarray, densities: DensitySequence, rng: np.random.Generator
) -> Population:
    """Resample each island, then move the points until they are nearly uncorrelated with their ancestors.

    Args:
        population: Points whose path position is that of the target.
        log_weights: Their importance weights for that target, of shape (points,).
        densities: The sequence of densities.
        rng: The source of all random numbers.

    Returns:
        An equally weighted population.

    Raises:
        InferenceError: If all weights of an island are zero.
    """
    _require_nonzero_islands(log_weights)
    weights = special.softmax(split_islands(log_weights), axis=1)
    mixtures = [
        fit_mixture(half_points, half_weights).add_defensive_components()
        for half_points, half_weights in zip(
            _swap_halves(population.points), _swap_halves(weights.ravel()), strict=True
        )
    ]
    ancestor_indices = _sample_ancestors(weights, rng)
    resampled_points = population.points[ancestor_indices]
    points = resampled_points.copy()
    log_densities = population.log_densities[ancestor_indices]

    def compute_target(log_densities: np.ndarray) -> np.ndarray:
        return interpolate_log_density(log_densities, population.path_position)

    initial_values = np.column_stack([points, compute_target(log_densities)])
    is_mixture_efficient = True
    for sweep_index in range(_BASE_SWEEP_LIMIT + _SWEEP_LIMIT_PER_DIMENSION * points.shape[1]):
        uses_mixture = is_mixture_efficient or sweep_index % _INDEPENDENCE_INTERVAL == 0
        if uses_mixture:
            proposals, log_proposal_ratios = _propose_from_mixtures(points, mixtures, rng)
        else:
            proposals = _propose_differential_steps(points, resampled_points, rng)
            log_proposal_ratios = np.zeros(len(points))
        proposed_log_densities = densities(proposals, rng)
        log_ratios = compute_log_ratio(compute_target(proposed_log_densities), compute_target(log_densities))
        is_accepted = log_ratios + log_proposal_ratios + rng.standard_exponential(len(points)) > 0
        points[is_accepted] = proposals[is_accepted]
        log_densities[is_accepted] = proposed_log_densities[is_accepted]
        if uses_mixture:
            is_mixture_efficient = is_accepted.mean() > _MIN_INDEPENDENCE_ACCEPTANCE
        values = np.column_stack([points, compute_target(log_densities)])
        if _compute_max_correlation(initial_values, values) < _MAX_AUTOCORRELATION:
            break
    return population.replace_points(points, log_densities)


def _require_nonzero_islands(log_weights: np.ndarray) -> None:
    if not np.isfinite(split_islands(log_weights)).any(axis=1).all():
        raise InferenceError("the likelihood is zero for a whole island of the population; check the priors")


def _swap_halves(values: np.ndarray) -> list[np.ndarray]:
    return np.split(values, 2)[::-1]


def _sample_ancestors(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return indices into the whole population, from `weights` of shape (islands, points per island)."""
    island_size = weights.shape[1]
    local_indices = resample_systematic(weights, island_size, rng.random((ISLAND_COUNT, 1)))
    return (local_indices + island_size * np.arange(ISLAND_COUNT)[:, None]).ravel()


def _propose_from_mixtures(
    points: np.ndarray, mixtures: list[Mixture], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a proposal for each point, and the log-ratio of the backward to the forward proposal density."""
    proposals = []
    log_ratios = []
    for half_points, mixture in zip(np.split(points, 2), mixtures, strict=True):
        half_proposals = mixture.sample_points(rng, len(half_points))
        proposals.append(half_proposals)
        log_ratios.append(
            mixture.compute_log_density(half_points) - mixture.compute_log_density(half_proposals)
        )
    return np.concatenate(proposals), np.concatenate(log_ratios)


def _propose_differential_steps(
    points: np.ndarray, reference_points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    point_count, dimension = points.shape
    pairs = np.concatenate(
        [half[rng.integers(len(half), size=(len(half), 2))] for half in _swap_halves(reference_points)]
    )
    scales = _DIFFERENTIAL_SCALE / dimension**0.5 * rng.choice(_STEP_FRACTIONS, (point_count, 1))
    return points + scales * (pairs[:, 0] - pairs[:, 1])


def _compute_max_correlation(before: np.ndarray, after: np.ndarray) -> float:
    """Return the largest correlation between matching columns; a constant column counts as zero."""
    before = before - before.mean(axis=0)
    after = after - after.mean(axis=0)
    scales = np.sqrt((before**2).sum(axis=0) * (after**2).sum(axis=0))
    return float(((before * after).sum(axis=0) / np.maximum(scales, np.finfo(float).tiny)).max())
