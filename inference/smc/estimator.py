"""The estimator behind `method="smc"`: validates its options and runs one sampler."""

import math

from latentzoo._base import limits
from latentzoo._base.errors import get_choice, require_count
from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.estimation.results import StateSpaceResult
from latentzoo.inference.posterior.convergence import DEFAULT_MIN_ESS

from .online import choose_online_population_size, run_online_filter
from .settings import ISLAND_COUNT, SmcSettings
from .smc2 import run_smc2
from .tempered import ORIGINS, run_tempered_smc

SMC_SAMPLERS = {"tempered": run_tempered_smc, "smc2": run_smc2, "online": run_online_filter}

_MIN_ISLAND_SIZE = 16  # points, to which a proposal can still be fitted
# The default population size is the largest of these three.
_MIN_DEFAULT_SIZE = 1024  # points
_POINTS_PER_DIMENSION = 128  # for the covariances of the proposal's components
_POINTS_PER_ESS = 2.5  # resampling leaves the points correlated


def run_smc(
    context: EstimationContext,
    sampler: str = "tempered",
    population: int | None = None,
    ess: int = DEFAULT_MIN_ESS,
    starts: int | None = None,
    origin: str = "auto",
    shrinkage: float = 0.99,
) -> StateSpaceResult:
    """Sample the posterior and estimate the evidence by sequential Monte Carlo.

    Args:
        context: The model, data and seed.
        sampler: A key of `SMC_SAMPLERS`; `"auto"` means `"tempered"`.
        population: The number of parameter particles.
        ess: The required bulk and tail effective sample size of every parameter.
        starts: The number of searches for modes, for tempering.
        origin: Temper from the `"prior"`, or from a wide distribution around the `"modes"`.
        shrinkage: The factor by which the online filter scales a particle's distance from the mean.

    Returns:
        The result, whose chains are the islands of the population.

    Raises:
        DataError: If an option is invalid.
        NotApplicableError: If `sampler` does not support the model or the filter.
        InferenceError: If all weights of an island are zero, or the timeout expires before the last stage.
    """
    run_sampler = get_choice("sampler", sampler, {"auto": run_tempered_smc, **SMC_SAMPLERS})
    get_choice("origin", origin, dict.fromkeys(ORIGINS))
    require_count("ess", ess, 10, limits.MAX_DRAWS // 10)
    if population is None:
        population = _choose_population_size(context, sampler, ess)
    require_count("population", population, _MIN_ISLAND_SIZE * ISLAND_COUNT, limits.MAX_DRAWS)
    settings = SmcSettings(
        population_size=ISLAND_COUNT * math.ceil(population / ISLAND_COUNT),
        min_ess=ess,
        start_count=starts,
        origin=origin,
        shrinkage=shrinkage,
    )
    return run_sampler(context, settings)


def _choose_population_size(context: EstimationContext, sampler: str, min_ess: int) -> int:
    if sampler == "online":
        return choose_online_population_size(context)
    dimension = context.space.dimension
    return max(_MIN_DEFAULT_SIZE, _POINTS_PER_DIMENSION * dimension, int(_POINTS_PER_ESS * min_ess))
