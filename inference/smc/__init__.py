"""Sequential Monte Carlo over the parameters, which also gives the evidence."""

from latentzoo._base import limits
from latentzoo._base.errors import get_choice, require_count
from latentzoo.inference.estimation.context import EstimationContext
from latentzoo.inference.estimation.results import StateSpaceResult
from latentzoo.inference.posterior.draws import DEFAULT_MIN_ESS

from .online import PARTICLES, online
from .population import ISLANDS, SmcSettings
from .smc2 import sequential
from .tempered import ORIGINS, tempered

SAMPLERS = {"tempered": tempered, "smc2": sequential, "online": online}


def run_smc(
    context: EstimationContext,
    sampler: str = "tempered",
    population: int | None = None,
    ess: int = DEFAULT_MIN_ESS,
    starts: int | None = None,
    origin: str = "auto",
    shrinkage: float = 0.99,
) -> StateSpaceResult:
    """By default, adaptive tempering.

    Args:
        population: the number of parameter values that are carried.
        ess: the effective draws wanted for every parameter.
        starts: the number of searches for modes, for tempering.
        origin: temper from the `"prior"`, or from a wide distribution around the `"modes"`.
        shrinkage: the share of its distance from the mean that the online filter leaves a particle.
    """
    run_sampler = get_choice("sampler", sampler, {"auto": tempered, **SAMPLERS})
    get_choice("origin", origin, dict.fromkeys(ORIGINS))
    require_count("ess", ess, 10, limits.MAX_DRAWS // 10)
    usual = PARTICLES if sampler == "online" else max(1024, 128 * context.space.dimension, int(2.5 * ess))
    require_count(
        "population", count := usual if population is None else population, 16 * ISLANDS, limits.MAX_DRAWS
    )
    settings = SmcSettings(count + -count % ISLANDS, ess, starts, origin, shrinkage)
    return run_sampler(context, settings)
