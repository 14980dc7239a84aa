"""Every check that applies to the result for a state-space model."""

from collections.abc import Iterator

import pandas as pd

from latentzoo.inference.estimation.results import StateSpaceResult
from latentzoo.inference.estimation.statistics import LikelihoodStatistics
from latentzoo.inference.model.parameters import get_parameter_space
from latentzoo.inference.prediction.state_posterior import StatePosterior

from . import computation, identification, residuals
from .diagnosis import CheckResult


def run_state_space_checks(
    result: StateSpaceResult,
    likelihood_statistics: LikelihoodStatistics,
    state_posterior: StatePosterior,
    seed: int,
) -> Iterator[CheckResult]:
    """Check the computation, the identification and the forecasts, in that order.

    Args:
        result: What the estimator returned.
        likelihood_statistics: The likelihood at the result's central point.
        state_posterior: The states at that point.
        seed: For the checks' random numbers.

    Yields:
        The outcome of each check that applies.
    """
    if result.optimization:
        yield from computation.check_optimizer(result, result.optimization)
    if result.posterior:
        yield from computation.check_sampler(result, result.posterior)
    if likelihood_statistics.zeros_warning:
        yield CheckResult(
            "zeros",
            False,
            f"{likelihood_statistics.zeros_warning}.",
            "Use lz.models.sv, which reads a zero as a move within a tick, or put a floor under the scale.",
        )

    if result.posterior:
        noise_sd = result.posterior.sampler.likelihood_noise
    else:
        noise_sd = likelihood_statistics.loglik_error
    if noise_sd:
        yield computation.check_likelihood_noise(noise_sd, is_sampler=result.posterior is not None)
    if (ess := state_posterior.ess) is not None:
        yield computation.check_particle_collapse(pd.Series(ess, state_posterior.bound_model.data.index))

    if result.optimization:
        yield from identification.check_optimum_identification(result.optimization, result.converged)
    if result.posterior:
        space = get_parameter_space(state_posterior.traced_model)
        yield from identification.check_posterior_identification(result.posterior, space, seed)
    yield from residuals.check_forecasts(state_posterior, seed)
