"""SMC with adaptive tempering, from a reference distribution to the posterior (Jasra et al. 2011).

The reference is the prior, a wide mixture around the modes, or a mixture fitted to an earlier posterior.
It is normalized, so the product of the stages' mean weights estimates the evidence.
"""

import numpy as np

from latentzoo._base import progress
from latentzoo._base.errors import NotApplicableError
from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.estimation.results import StateSpaceResult
from latentzoo.inference.posterior.density import PosteriorDensity
from latentzoo.inference.posterior.mixture import Mixture
from latentzoo.inference.posterior.mixture_fitting import fit_mixture
from latentzoo.inference.posterior.modes import find_modes

from .population import Population, find_next_position
from .resample_move import run_stage
from .result import build_smc_result, move_until_converged
from .settings import SmcSettings

ORIGINS = ("auto", "prior", "modes")
_MAX_PRIOR_ORIGIN_DIMENSION = 8  # parameters; with more, tempering from the prior takes too many stages
# The reference is wider than the modes, by less in many dimensions, where each excess costs more stages.
_EXCESS_SCALE = 1.5  # relative to a mode's scale, times 1/sqrt(dimension)
_BASE_DEGREES_OF_FREEDOM = 4.0  # plus half the dimension
_DEFENSIVE_WEIGHT = 0.3  # of that wide mixture in an update, in case the new rows move the posterior


def run_tempered_smc(context: EstimationContext, settings: SmcSettings) -> StateSpaceResult:
    """Temper from `settings.origin` to the posterior. See `run_smc` for the result and the errors."""
    space = context.space
    if settings.origin == "prior" and not space.has_proper_prior:
        raise NotApplicableError("origin='prior' cannot sample an improper prior; use origin='modes'")
    modes = find_modes(context, settings.start_count)
    posterior = PosteriorDensity(context.likelihood, modes, context.seed)
    origin, reference = _choose_reference(context, posterior, settings.origin)

    def compute_log_densities(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        log_priors, logliks = posterior(points, rng)
        log_references = log_priors if reference is None else reference.compute_log_density(points)
        return np.column_stack([log_references, log_priors + logliks])

    def initialize_population() -> Population:
        rng = context.create_rng("first")
        if reference is None:
            points = space.sample_finite_points(context.seed, settings.population_size)
        else:
            points = reference.sample_points(rng, settings.population_size)
        return Population.from_points(points, compute_log_densities(points, rng))

    guarded_densities = context.guard_timeout(compute_log_densities)
    population = context.checkpoint.load_or_compute("population", Population, initialize_population)
    with progress.track_progress("Tempering") as advance_progress:
        while not population.is_at_final_position:
            rng = context.create_rng("stage", population.stage_count)
            population = run_stage(population, find_next_position(population), guarded_densities, rng)
            context.checkpoint.save_stage("population", population)
            advance_progress()
    population, convergence = move_until_converged(
        context, population, compute_log_densities, settings.min_ess
    )
    return build_smc_result(
        context, posterior, population, convergence, settings.min_ess, sampler_name="tempered", origin=origin
    )


def _choose_reference(
    context: EstimationContext, posterior: PosteriorDensity, origin: str
) -> tuple[str, Mixture | None]:
    """Return the reference's name for `SamplerStatistics.origin`, and its mixture; None for the prior."""
    dimension = context.space.dimension
    wide_mixture = posterior.modes.inflate_scale(
        1 + _EXCESS_SCALE / dimension**0.5, _BASE_DEGREES_OF_FREEDOM + dimension / 2
    )
    if context.previous and context.previous.posterior:
        points = context.previous.posterior.unconstrained_draws.reshape(-1, dimension)
        fitted_mixture = fit_mixture(points, np.ones(len(points)), posterior.modes)
        return "the earlier posterior", fitted_mixture.blend_with(wide_mixture, _DEFENSIVE_WEIGHT)
    is_prior_affordable = (
        context.space.has_proper_prior
        and dimension <= _MAX_PRIOR_ORIGIN_DIMENSION
        and not posterior.filter.is_stochastic
    )
    if origin == "prior" or (origin == "auto" and is_prior_affordable):
        return "prior", None
    return "modes", wide_mixture
