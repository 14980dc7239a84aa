"""Every check that applies to the result for a topic model."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from latentzoo.inference.estimation.results import TopicResult
from latentzoo.inference.posterior.convergence import DEFAULT_MIN_ESS, MAX_R_HAT
from latentzoo.inference.posterior.mixing import compute_bulk_ess, compute_r_hat

from .diagnosis import CheckResult, format_names

_MIN_RELATIVE_SHARE = 0.02  # of an equal share of the tokens, below which a topic counts as unused
_RUN_OPTIONS = {"mle": "starts=2", "mcmc": "chains=4", "smc": "population=8"}  # that give independent runs


def _check_stability(result: TopicResult, method: str, is_stable: pd.Series) -> CheckResult:
    if not result.has_independent_runs:
        return CheckResult(
            "topics",
            False,
            "One run cannot show which topics are stable.",
            f"Fit afresh with {_RUN_OPTIONS[method]} or more.",
        )
    runs = f"{len(result.topic_similarities)} {result.statistics.run_unit}"
    if is_stable.all():
        return CheckResult("topics", True, f"Every topic is stable: all {runs} found it.", "")
    stable_names = format_names(is_stable.index[is_stable]) or "none"
    unstable_names = format_names(is_stable.index[~is_stable])
    return CheckResult(
        "topics",
        False,
        f"Stable in all {runs}: {stable_names}. Unstable: {unstable_names}.",
        "Another seed may not find an unstable topic. "
        "Read only the stable ones, use fewer topics, or give seeds.",
    )


def run_topic_checks(result: TopicResult, method: str, topics: pd.DataFrame) -> Iterator[CheckResult]:
    """Check convergence, the stability of topics across runs, and that every topic is used.

    Args:
        result: What the estimator returned.
        method: `"mle"`, `"mcmc"` or `"smc"`.
        topics: A row for each topic, with the columns `share` and `stable`.

    Yields:
        The outcome of each check that applies.
    """
    statistics = result.statistics
    yield CheckResult(
        "convergence",
        result.converged,
        f"The run is {result.status}.",
        "If the log-density or the topics had not settled, do not use them yet. "
        "Otherwise, quote the intervals with the estimates.",
    )
    yield _check_stability(result, method, topics["stable"])
    if method == "mcmc":
        variables = [result.draws["share"], result.draws["word_probability"]]
        r_hat = compute_r_hat(variables)
        ess = compute_bulk_ess(variables)
        advice = "Raise draws= and chains=. More draws do not help chains that are at different modes."
        yield CheckResult(
            "r_hat",
            r_hat.max() < MAX_R_HAT,
            f"The largest R-hat of a share or top word is {r_hat.max():.3f}.",
            advice,
        )
        yield CheckResult(
            "ess",
            ess.min() >= DEFAULT_MIN_ESS,
            f"The smallest ESS of a share or top word is {ess.min():,.0f}.",
            advice,
        )
    if method == "smc":
        yield CheckResult(
            "particle_collapse",
            result.evidence is not None and np.isfinite(result.evidence.log_evidence),
            f"The particles' effective sample size falls to {statistics.min_ess:.1f} "
            f"of {statistics.particle_count:,}.",
            "They give no evidence. Compare topic models by held-out likelihood, with lz.compare.",
        )
    unused = format_names(topics.index[topics["share"] * len(topics) < _MIN_RELATIVE_SHARE])
    yield CheckResult(
        "unused_topics",
        not unused,
        f"Almost no word belongs to {unused}." if unused else "Every topic is used.",
        "Use fewer topics.",
    )
