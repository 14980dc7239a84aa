"""The result of a backtest: each model's forecasts, and their ranking."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from latentzoo._base.display import extract_summary_lines, render_fragment
from latentzoo._base.errors import DataError
from latentzoo._base.tables import format_row_label
from latentzoo.inference.fitting.state_space_fit import Fit
from latentzoo.inference.timeseries.risk_tests import (
    MIN_PROXY_SCALE_ROWS,
    compute_qlike,
    run_tail_tests,
    scale_variance_proxy,
)
from latentzoo.inference.timeseries.scoring import compare_scores

# A proxy this many times above or below the forecasts is in other units, or is not a variance.
_MAX_PROXY_RATIO = 10


@dataclass(frozen=True, repr=False)
class Backtest:
    """Out-of-sample forecasts and their scores.

    Attributes:
        table: Each model's mean scores, best first, with Diebold-Mariano tests against the best.
        forecasts: By model and target date, each series' value, forecast, interval, scores and PIT.
        scores: Each model's log predictive density of all the series together, by target date.
        refits: Each window's last date, status and estimates.
        fits: Each declared model's last fit.
        horizon, level, tail: As passed to `backtest`.
        observed: The scored series on all rows, the training rows included.
    """

    table: pd.DataFrame
    forecasts: dict[str, pd.DataFrame]
    scores: pd.DataFrame
    refits: pd.DataFrame
    fits: dict[str, Fit]
    horizon: int
    level: float
    tail: float
    observed: pd.DataFrame | None = None

    def risk(self) -> pd.DataFrame:
        """Test the number, independence and depth of the breaches of the value at risk.

        Returns:
            Breach counts and exact p-values, by model and series.
        """
        rows = {
            (name, series): run_tail_tests(self.forecasts[name][series], self.tail, self.horizon)
            for name in self.table.index
            for series in self.forecasts[name].columns.unique("series")
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["model", "series"])

    def qlike(self, realized: pd.Series) -> pd.DataFrame:
        """Compute each model's QLIKE loss on the first series.

        Args:
            realized: The realized variance by date, in the series' units squared. Each value is scaled
                to the series' variance on earlier dates, so the first 20 dates are not scored.

        Returns:
            By model, the mean loss `qlike` and the p-value `p_qlike` against the lowest.

        Raises:
            DataError: `realized` has too few dates in common with the forecasts, or is in other units.
        """
        first_series = {name: table[table.columns[0][0]] for name, table in self.forecasts.items()}
        reference = next(iter(first_series.values()))
        returns = reference["observed"] if self.observed is None else self.observed.iloc[:, 0]
        proxy = scale_variance_proxy(realized, returns)
        losses = pd.DataFrame(
            {name: compute_qlike(table["sd"] ** 2, proxy) for name, table in first_series.items()}
        )
        if len(losses) < 2:
            raise DataError(
                f"realized has {len(losses)} date(s) in common with the forecasts after the first "
                f"{MIN_PROXY_SCALE_ROWS}, which set its scale; expected at least 2"
            )
        ratio = (realized / reference["sd"] ** 2).median()
        if not 1 / _MAX_PROXY_RATIO < ratio < _MAX_PROXY_RATIO:
            raise DataError(
                f"realized is {ratio:.2g} times the forecast variance; "
                "expected it in the returns' units, squared"
            )
        best = losses.mean().idxmin()
        p_values = {
            name: compare_scores(losses[name], losses[best], self.horizon).p_value
            for name in losses.columns.drop(best)
        }
        table = pd.DataFrame({"qlike": losses.mean(), "p_qlike": pd.Series(p_values, dtype=float)})
        return table.loc[self.table.index]

    def _repr_html_(self) -> str:
        return render_fragment(extract_summary_lines(repr(self)), self.table)

    def __repr__(self) -> str:
        index = self.scores.index
        heading = (
            f"{len(index):,} forecasts {self.horizon} row(s) ahead, "
            f"{format_row_label(index[0])} to {format_row_label(index[-1])}; "
            f"intervals of {self.level:.0%}"
        )
        if unconverged_count := int((~self.refits["converged"]).sum()):
            heading += f"; {unconverged_count} FIT(S) DID NOT CONVERGE"
        return f"{heading}\n{self.table.to_string(float_format='{:.4g}'.format, na_rep='-')}"


def rank_forecasters(
    forecasts: Mapping[str, pd.DataFrame], scores: pd.DataFrame, horizon: int
) -> pd.DataFrame:
    """Build `Backtest.table` from the fields `forecasts`, `scores` and `horizon`."""

    def get_statistic(name: str, statistic: str) -> pd.DataFrame:
        return forecasts[name].xs(statistic, axis=1, level=1)

    ranking = list(scores.mean().sort_values(ascending=False).index)
    best = ranking[0]
    crps = {name: get_statistic(name, "crps").mean(axis=1) for name in ranking}
    rows = {}
    for name in ranking:
        observed = get_statistic(name, "observed")
        is_covered = (get_statistic(name, "lower") <= observed) & (observed <= get_statistic(name, "upper"))
        rows[name] = {
            "log_score": scores[name].mean(),
            "crps": crps[name].mean(),
            "rmse": ((observed - get_statistic(name, "mean")) ** 2).stack().mean() ** 0.5,
            "coverage": is_covered.sum(axis=None) / observed.count().sum(),
        }
        if name != best:
            gap = compare_scores(scores[name], scores[best], horizon)
            rows[name] |= {
                "score_gap": gap.total / len(scores),
                "gap_se": gap.error / len(scores),
                "p_score": gap.p_value,
                "p_crps": compare_scores(crps[name], crps[best], horizon).p_value,
            }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
