"""Checks of whether the computation can be trusted, whatever the merits of the model."""

from collections.abc import Iterator

import pandas as pd

from latentzoo._base.tables import format_row_label
from latentzoo.inference.estimation.results import EstimationResult, Optimization, PosteriorSample
from latentzoo.inference.posterior.convergence import DEFAULT_MIN_ESS, MAX_R_HAT
from latentzoo.inference.posterior.weights import HEAVY_WEIGHT_SHARE, MAX_PARETO_K

from .diagnosis import CheckResult, format_names

_MIN_MODE_SHARE = 0.02  # of the draws; a smaller mode hardly moves the estimates
# Standard deviations of one log-likelihood estimate. A pseudo-marginal sampler stays efficient up to
# the first; an optimizer must resolve differences of about the second.
_MAX_SAMPLER_NOISE_SD = 1.7
_MAX_OPTIMIZER_NOISE_SD = 0.5
# A filter has collapsed on a row whose ESS is below this share of the largest, or below this count.
_COLLAPSED_ESS_SHARE = 0.01
_COLLAPSED_ESS = 3.0
_MORE_DRAWS_ADVICE = "Raise draws= or population=, or try another sampler."


def check_optimizer(result: EstimationResult, optimization: Optimization) -> Iterator[CheckResult]:
    """Check that the search converged, and that more than one start reached its mode."""
    yield CheckResult(
        "convergence", result.converged, f"The search {result.status}.", "Raise starts=, or fix a parameter."
    )
    agreeing_count = optimization.agreeing_start_count
    if agreeing_count is None:
        return
    start_count = len(optimization.starts)
    probability = optimization.unseen_mode_probability
    summary = f"{agreeing_count} of {start_count} searches reached the best mode."
    if probability is not None and probability < 1:
        summary += f" Another has a {probability:.0%} chance of reaching an unseen one."
    yield CheckResult(
        "modes",
        agreeing_count > 1 or start_count == 1,
        summary,
        "A higher one may have been missed: raise starts=.",
    )


def check_sampler(result: EstimationResult, posterior: PosteriorSample) -> Iterator[CheckResult]:
    """Check R-hat, the effective sample size, divergences, importance weights and the number of modes."""
    statistics = posterior.statistics
    sampler = posterior.sampler
    yield CheckResult(
        "convergence", result.converged, f"The run is {result.status}.", "Do not use these estimates yet."
    )
    yield CheckResult(
        "r_hat",
        statistics.max_r_hat < MAX_R_HAT,
        f"The largest R-hat is {statistics.max_r_hat:.3f}, for {result.estimates['r_hat'].idxmax()}.",
        f"Above {MAX_R_HAT} the chains disagree. {_MORE_DRAWS_ADVICE} "
        "If it stays high, they are in different modes.",
    )
    min_ess_label = result.estimates[["ess_bulk", "ess_tail"]].min(axis=1).idxmin()
    yield CheckResult(
        "ess",
        statistics.min_ess >= DEFAULT_MIN_ESS,
        f"The fewest effective draws are {statistics.min_ess:,.0f}, for {min_ess_label}.",
        f"Intervals need {DEFAULT_MIN_ESS}. {_MORE_DRAWS_ADVICE}",
    )
    if sampler.divergence_count is not None:
        yield CheckResult(
            "divergences",
            sampler.divergence_count == 0,
            f"{sampler.divergence_count} of {statistics.draw_count:,} draws diverged.",
            "The sampler may miss a narrow or truncated part of the posterior. Use sampler='independent', "
            "or choose priors whose support is where the model is defined.",
        )
    # Other chains have a Pareto k too, but their draws do not depend on that proposal.
    if sampler.name == "independent" and sampler.pareto_k is not None:
        summary = f"The proposal's weights have a Pareto k of {sampler.pareto_k:.2f}"
        if sampler.pareto_k > MAX_PARETO_K and not sampler.has_heavy_weights:
            summary += f", but none holds {HEAVY_WEIGHT_SHARE:.0%} of the total"
        yield CheckResult(
            "pareto_k",
            not sampler.has_heavy_weights,
            f"{summary}.",
            "It misses part of the posterior. Use sampler='nuts' or 'pmmh', or method='smc'.",
        )
    yield _check_mode_count(posterior.modes, result.estimates["sd"])


def _check_mode_count(modes: pd.DataFrame, standard_deviations: pd.Series) -> CheckResult:
    modes = modes[modes["share"] > _MIN_MODE_SHARE]
    if len(modes) < 2:
        summary = "One mode holds the posterior."
    else:
        shares = format_names(map("{:.0%}".format, modes["share"]))
        most_separated = (modes.std() / standard_deviations).idxmax()
        summary = f"{len(modes)} modes hold {shares} of the draws; they differ most in {most_separated}."
    return CheckResult(
        "modes",
        len(modes) < 2,
        summary,
        "A mean between modes describes none of them; see fit.modes. If they differ only in a "
        "sign or in the order of labels, choose one with a prior.",
    )


def check_likelihood_noise(noise_sd: float, is_sampler: bool) -> CheckResult:
    """Check `noise_sd`, that of one log-likelihood estimate, against the limit of its method."""
    max_noise_sd = _MAX_SAMPLER_NOISE_SD if is_sampler else _MAX_OPTIMIZER_NOISE_SD
    return CheckResult(
        "likelihood_noise",
        noise_sd <= max_noise_sd,
        f"One estimate of the log-likelihood varies by {noise_sd:.2f}.",
        f"Above {max_noise_sd} the method stalls or is misled. "
        "Raise particles=, or leave it and filter= to be chosen.",
    )


def check_particle_collapse(ess: pd.Series) -> CheckResult:
    """Check a particle filter's effective sample size `ess` on every row."""
    collapsed = ess[ess < max(_COLLAPSED_ESS, _COLLAPSED_ESS_SHARE * ess.max())].sort_values()
    summary = (
        f"The particles' effective number is least at {format_row_label(ess.idxmin())}: "
        f"{ess.min():.0f} of {ess.max():,.0f}."
    )
    if len(collapsed) > 1:
        summary += f" They collapse at {format_names(map(format_row_label, collapsed.index))}."
    return CheckResult(
        "particle_collapse",
        collapsed.empty,
        summary,
        "The model finds such a row all but impossible. "
        "Check the data there, or give the noise heavier tails.",
    )
