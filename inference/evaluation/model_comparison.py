"""`compare`: ranks fitted models by out-of-sample score, evidence and information criteria."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from latentzoo._base.display import extract_summary_lines, render_fragment
from latentzoo._base.errors import DataError
from latentzoo.inference.fitting.family import FamilyKind
from latentzoo.inference.fitting.result import Result
from latentzoo.inference.fitting.state_space_fit import Fit
from latentzoo.inference.timeseries.scoring import SIGNIFICANCE_LEVEL, ScoreDifference, compare_scores

from .backtest_result import Backtest
from .backtesting import DEFAULT_HOLDOUT, find_shared_series, run_backtest
from .forecasters import ModelForecaster
from .topic_comparison import score_topic_models

_DEVIANCE_FACTOR = -2  # an information criterion is this times the log-likelihood, plus a penalty


@dataclass(frozen=True, repr=False)
class Comparison:
    """The ranking of several models.

    Attributes:
        table: By criterion and model, the `value`, its `gap` from the best, and the gap's standard
            error `gap_se` and two-sided `p_value`.
        notes: Why a criterion is absent or unreliable.
        backtest: The forecasts behind the leave-future-out score.
    """

    table: pd.DataFrame
    notes: list[str]
    backtest: Backtest | None

    @property
    def best(self) -> str:
        """The model that the first criterion favors."""
        return self.table.index[0][1]

    def _repr_html_(self) -> str:
        return render_fragment(extract_summary_lines(repr(self)), self.table)

    def __repr__(self) -> str:
        criterion = self.table.index[0][0]
        second = self.table.loc[criterion].iloc[1]
        qualifier = "clearly" if second["p_value"] < SIGNIFICANCE_LEVEL else "but not clearly"
        summary = (
            f"{self.best} is best by {criterion}, {qualifier}: "
            f"{abs(second['gap']):.1f} ± {second['gap_se']:.1f} from the next."
        )
        return "\n".join(
            [summary, *self.notes, self.table.to_string(float_format="{:.2f}".format, na_rep="-")]
        )


def compare(
    fits: Mapping[str, Any], *, holdout: float = DEFAULT_HOLDOUT, refit: int | None = None, seed: int = 0
) -> Comparison:
    """Compare fits to the same data by leave-future-out score, evidence and information criteria.

    Topic models are compared by the likelihood of the held-out documents alone.

    Args:
        fits: At least two fits, by name.
        holdout: The last fraction of the rows, which each model forecasts after it is refitted, by
            its own method, to the rows before. Zero skips that.
        refit: Rows between those fits, as in `backtest`.
        seed: The random seed of the refits and forecasts.

    Returns:
        The models ranked by each criterion that applies to all of them.

    Raises:
        DataError: The fits have different data, or no criterion applies.
    """
    if (
        not isinstance(fits, Mapping)
        or len(fits) < 2
        or not all(isinstance(fit, Result) for fit in fits.values())
    ):
        raise DataError("compare needs a dict of at least two fits, as in {'plain': a, 'with news': b}")
    if not 0 <= holdout < 1:
        raise DataError(f"holdout must be a share of the rows, as in 0.25, not {holdout!r}")
    kind, *other_kinds = {fit.family.kind for fit in fits.values()}
    if other_kinds:
        raise DataError("a topic model cannot be compared with a state-space model")
    scores = _SCORERS[kind](fits, holdout, refit, seed)
    notes = [
        f"{name} did not converge, so its figures cannot be trusted."
        for name, fit in fits.items()
        if not fit.converged
    ]
    notes += [f"A refit of {name} did not converge." for name in scores.unconverged_refits]
    notes += scores.notes
    if not scores.criteria:
        raise DataError(
            " ".join([*notes, "Nothing is left to compare by: give a holdout, and the same method to all."])
        )
    return Comparison(pd.concat(scores.criteria, names=["criterion", "model"]), notes, scores.backtest)


@dataclass
class _ModelScores:
    """What a model family contributes to a `Comparison`."""

    criteria: dict[str, pd.DataFrame] = field(default_factory=dict)
    unconverged_refits: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    backtest: Backtest | None = None


def _score_topic_fits(fits: Mapping[str, Any], holdout: float, refit: int | None, seed: int) -> _ModelScores:
    logliks, unconverged_refits = score_topic_models(fits, holdout, seed)
    return _ModelScores(
        {"held-out log-likelihood": rank_by_score_sum(logliks.sum(), logliks, 1)}, unconverged_refits
    )


def _score_state_space_fits(
    fits: Mapping[str, Fit], holdout: float, refit: int | None, seed: int
) -> _ModelScores:
    series = find_shared_series({name: fit.data[list(fit.observed)] for name, fit in fits.items()}, None)
    scores = _ModelScores()
    if holdout and any(fit.model is None for fit in fits.values()):
        scores.notes.append("There is no leave-future-out score, because a fit was loaded without its model.")
    elif holdout:
        backtest = _run_holdout_backtest(fits, holdout, refit, seed)
        scores.backtest = backtest
        scores.criteria["leave-future-out score"] = rank_by_score_sum(
            backtest.scores.sum(), backtest.scores, 1
        )
        scores.unconverged_refits = list(backtest.refits.query("not converged").index.unique("model"))

    if reason := _get_incomparable_reason(fits, len(series)):
        scores.notes.append(
            f"Likelihoods, and so the evidence and information criteria, cannot be compared: {reason}."
        )
    else:
        scores.criteria |= _compute_in_sample_criteria(fits)
    return scores


_SCORERS = {FamilyKind.STATE_SPACE: _score_state_space_fits, FamilyKind.TOPICS: _score_topic_fits}


def _run_holdout_backtest(fits: Mapping[str, Fit], holdout: float, refit: int | None, seed: int) -> Backtest:
    forecasters = {name: (_build_forecaster(fit), fit.source) for name, fit in fits.items()}
    index = next(iter(fits.values())).data.index
    first_index = min(round(len(index) * (1 - holdout)), len(index) - 1)
    start = index[first_index] if isinstance(index, pd.DatetimeIndex) else first_index
    return run_backtest(forecasters, start, refit=refit, seed=seed)


def _build_forecaster(fit: Fit) -> ModelForecaster:
    """The fit's starting values and unit are dropped: they may depend on the held-out rows."""
    options = {name: value for name, value in fit.options.items() if name != "start"}
    return ModelForecaster(fit.declared(), fit.method, options, replace(fit.likelihood_options, unit=None))


def _get_incomparable_reason(fits: Mapping[str, Fit], shared_series_count: int) -> str | None:
    if any(len(fit.observed) > shared_series_count for fit in fits.values()):
        return "the models observe different series, and are scored only on those that they share"
    if len({fit.schema.observed_value_count for fit in fits.values()}) > 1:
        return "a model that reads earlier rows leaves the first unscored"
    if len({fit.schema.diffuse_count for fit in fits.values()}) > 1:
        return "a Diffuse start has no fixed normalising constant"
    return None


def _compute_in_sample_criteria(fits: Mapping[str, Fit]) -> dict[str, pd.DataFrame]:
    def collect_attribute(attribute: str) -> pd.Series:
        return pd.Series({name: getattr(fit, attribute) for name, fit in fits.items()})

    criteria = {}
    evidence = collect_attribute("log_evidence").sort_values(ascending=False)
    if np.isfinite(evidence).all():
        errors = collect_attribute("log_evidence_error")[evidence.index]
        gaps = [
            ScoreDifference(evidence[name] - evidence.iloc[0], np.hypot(errors[name], errors.iloc[0]))
            for name in evidence.index[1:]
        ]
        criteria["log-evidence"] = _tabulate_criterion(evidence, gaps, 1)
    for criterion in ("aic", "bic", "dic"):
        values = collect_attribute(criterion)
        if np.isfinite(values).all():
            scores = pd.DataFrame({name: fit.scores for name, fit in fits.items()})
            criteria[criterion.upper()] = rank_by_score_sum(values, scores, _DEVIANCE_FACTOR)
    return criteria


def rank_by_score_sum(values: pd.Series, scores: pd.DataFrame, factor: float) -> pd.DataFrame:
    """Rank models by a criterion that is `factor` times a sum of scores, plus a constant.

    Args:
        values: The criterion, by model.
        scores: The terms of the sum, shape (rows, models).
        factor: Positive if a higher value is better, and negative if a lower one is.

    Returns:
        The criterion's rows of `Comparison.table`.
    """
    values = values.sort_values(ascending=factor < 0)
    best = values.index[0]
    gaps = [
        replace(compare_scores(scores[name], scores[best]), total=(values[name] - values[best]) / factor)
        for name in values.index[1:]
    ]
    return _tabulate_criterion(values, gaps, factor)


def _tabulate_criterion(values: pd.Series, gaps: list[ScoreDifference], factor: float) -> pd.DataFrame:
    """`values` are sorted, the best first, and `gaps` has an entry for each of the others."""
    return pd.DataFrame(
        {
            "value": values,
            "gap": values - values.iloc[0],
            "gap_se": [0.0, *(abs(factor) * gap.error for gap in gaps)],
            "p_value": [np.nan, *(gap.p_value for gap in gaps)],
        }
    )
