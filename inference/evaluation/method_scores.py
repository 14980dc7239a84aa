"""The columns that a model family contributes to `compare_methods`, and those of state-space models.

Samplers of one posterior must agree within Monte Carlo error. Each is compared with the converged exact
sampler that has the largest effective sample size, by z-tests with a Bonferroni correction.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

from latentzoo.inference.fitting.state_space_fit import Fit

_FALSE_ALARM_RATE = 0.01  # that some converged exact sampler is said to disagree when none does
_STATISTIC_COLUMNS = ["log_evidence", "evidence_se", "gap_mcse", "gap_sd", "ess", "ess_per_s"]


@dataclass(frozen=True)
class MethodScores:
    """How the fits of one model by several methods compare.

    Attributes:
        table: A row for each fit.
        reference: The method from which gaps are measured, if any qualifies.
        approximate_methods: Samplers whose target is not the exact posterior.
        disagreeing_methods: Exact samplers that differ from the reference beyond Monte Carlo error.
    """

    table: pd.DataFrame
    reference: str | None
    approximate_methods: list[str] = field(default_factory=list)
    disagreeing_methods: list[str] = field(default_factory=list)


def score_state_space_methods(fits: Mapping[str, Fit], heldout: None = None) -> MethodScores:
    """Compare fits of one state-space model by their estimates. No data are held out."""
    posteriors = {name: fit.estimation.posterior for name, fit in fits.items() if fit.estimation.posterior}
    approximate_methods = [name for name, posterior in posteriors.items() if posterior.sampler.is_approximate]
    candidates = [name for name in posteriors if fits[name].converged and name not in approximate_methods]
    reference = max(candidates, key=lambda name: posteriors[name].statistics.min_ess, default=None)

    rows = {name: _describe_fit(fit) for name, fit in fits.items()}
    disagreeing_methods = []
    if reference is not None:
        expected = fits[reference].estimates.dropna(subset="r_hat")  # without constants
        for name, fit in fits.items():
            rows[name] |= _measure_gaps(fit, expected)
        max_gap = -special.ndtri(_FALSE_ALARM_RATE / (2 * len(candidates) * len(expected)))
        disagreeing_methods = [name for name in candidates if rows[name]["gap_mcse"] > max_gap]

    table = pd.DataFrame.from_dict(rows, "index")
    columns = [*table.columns.difference(_STATISTIC_COLUMNS, sort=False), *_STATISTIC_COLUMNS]
    return MethodScores(table.reindex(columns=columns), reference, approximate_methods, disagreeing_methods)


def _describe_fit(fit: Fit) -> dict[str, float]:
    row = fit.estimates["estimate"].to_dict()
    posterior = fit.estimation.posterior
    if posterior is None:
        return row
    # The other chains' evidence comes from the pilot run that they all share.
    if fit.method == "smc" or posterior.sampler.name == "independent":
        row |= {"log_evidence": fit.log_evidence, "evidence_se": fit.log_evidence_error}
    if not posterior.sampler.is_approximate:
        ess = posterior.statistics.min_ess
        row |= {"ess": ess, "ess_per_s": ess / fit.run_statistics.run_seconds}
    return row


def _measure_gaps(fit: Fit, expected: pd.DataFrame) -> dict[str, float]:
    actual = fit.estimates.loc[expected.index]
    gaps = (actual["estimate"] - expected["estimate"]).abs()
    row = {"gap_sd": (gaps / expected["sd"]).max()}
    if fit.bayesian:
        row["gap_mcse"] = (gaps / np.hypot(actual["mcse"], expected["mcse"])).max()
    return row
