"""The text, tables and figures of the yield-curve study."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.analysis.curves import Curves
from latentzoo.inference.fitting.state_space_fit import Fit
from latentzoo.inference.prediction.filter_run import FilterRun
from latentzoo.inference.timeseries.scoring import ScoreDifference, compare_scores
from latentzoo.report import curve_plots
from latentzoo.report.fits import compute_rmse
from latentzoo.report.output import Report, format_table

WITHOUT_TEXT = "without text"
WITH_TEXT = "with text"
_BURN_IN_ROW_COUNT = 20  # rows on which forecasts still reflect the diffuse initial state
_MIDDLE_MATURITY = 10  # years; the paper's division of the curve


@dataclass(frozen=True)
class Stage:
    """The results of one run of the study's procedure, on all rows or on the training rows.

    Attributes:
        fits: The fits, by model name.
        screen: The ranking of word pairs; empty without documents.
        selected_pairs: The row of `screen` for each sentiment's pair, by sentiment.
    """

    fits: dict[str, Fit]
    screen: pd.DataFrame
    selected_pairs: pd.DataFrame

    @property
    def three_factor_fits(self) -> dict[str, Fit]:
        """The fits without and with text, as far as they exist, in that order."""
        return {name: self.fits[name] for name in (WITHOUT_TEXT, WITH_TEXT) if name in self.fits}


def _describe_gain(gain: ScoreDifference) -> str:
    if not gain.is_significant:
        return "made no clear difference to"
    return "improved" if gain.total > 0 else "worsened"


class CurveReportBuilder:
    """Collects the study's results, and builds its report.

    Args:
        yields: The observed zero rates, by date and maturity.

    Attributes:
        verdicts: The sentences that open the report.
        details: The paragraphs that follow them.
        record: The report's JSON values.
        tables: The report's tables, by file name.
    """

    def __init__(self, yields: pd.DataFrame) -> None:
        self.yields = yields
        self.summary_lines: list[str] = []
        self.details: list[str] = []
        self.record: dict[str, Any] = {"rows": len(yields), "simulated": bool(yields.attrs.get("simulated"))}
        self.tables: dict[str, pd.DataFrame] = {}

    def add_stage(self, description: str, stage: Stage, prefix: str = "") -> None:
        """Add a stage's estimates, convergence warnings and word pairs.

        Args:
            description: The stage's rows in words, such as "all rows".
            stage: The results.
            prefix: For the names of its tables and records. Only a stage without one prints its fits.
        """
        for name, fit in stage.fits.items():
            if not fit.converged:
                self.summary_lines.append(f"CAUTION, {name}, {description}: {fit.status}.")
        self.record[f"{prefix}fits"] = {name: fit.record() for name, fit in stage.fits.items()}
        estimates = {name: fit.summary() for name, fit in stage.fits.items()}
        self.tables[f"{prefix}estimates"] = pd.concat(estimates, names=["model"])
        if not prefix:
            self.details += [
                f"Three factors {name}\n{fit!r}" for name, fit in stage.three_factor_fits.items()
            ]
        if len(stage.screen):
            self.tables[f"{prefix}word_pairs"] = stage.screen
            self.record[f"{prefix}pairs"] = stage.selected_pairs.to_dict("index")
        for factor, pair in stage.selected_pairs.iterrows():
            self.summary_lines.append(
                f"For {factor} on {description}, the best of {pair.pairs_searched:,} pairs is {pair.pair}, "
                f"with a SIML correlation of {pair.correlation:.2f}. "
                f"It {'beats' if pair.survives else 'does not beat'} the "
                f"search's chance level of {pair.chance_level:.2f} (p = {pair.p_value:.2f})."
            )

    def add_comparison(
        self, sample: str, runs: dict[str, FilterRun], first_row: int = _BURN_IN_ROW_COUNT
    ) -> None:
        """Add the errors and scores of the yields alone, which both models observe.

        Args:
            sample: `"in sample"` or `"out of sample"`.
            runs: The filter's run of the model without text, and optionally of the one with text.
            first_row: The index of the first row to score.
        """
        errors = {
            (kind, name): compute_rmse(Curves(run, kind).errors()[first_row:])
            for kind in ("filtered", "predicted")
            for name, run in runs.items()
        }
        errors["predicted", "no change"] = compute_rmse(100 * self.yields.diff()[first_row:])
        table = pd.DataFrame(errors).T.rename_axis(["curve", "model"])
        key = sample.replace(" ", "_")
        self.tables[f"errors_bp_{key}"] = table
        self.record[key] = {"rmse_bp": {" ".join(name): values.to_dict() for name, values in errors.items()}}
        self.details.append(f"Root mean square errors {sample}, in basis points\n{format_table(table)}")
        if WITH_TEXT not in runs:
            return
        maturities = list(self.yields.columns)
        scores = {name: run.joint_scores(maturities)[first_row:] for name, run in runs.items()}
        gain = compare_scores(scores[WITH_TEXT], scores[WITHOUT_TEXT])
        row_count = len(scores[WITH_TEXT])
        self.tables[f"yield_scores_{key}"] = pd.DataFrame(scores)
        self.record[key] |= {"score_gain": gain.total, "score_gain_se": gain.error, "rows": row_count}
        self.summary_lines.append(
            f"{sample.capitalize()}, text {_describe_gain(gain)} the one-step log score of the yields: "
            f"{gain.total:+.1f} ± {gain.error:.1f} over {row_count} rows. "
            f"The fit's error is {errors['filtered', WITH_TEXT]['all']:.2f} bp with text "
            f"and {errors['filtered', WITHOUT_TEXT]['all']:.2f} bp without."
        )

    def build_report(self, stage: Stage, frequencies: pd.DataFrame, truth: pd.DataFrame | None) -> Report:
        """Add the factors, loadings and figures, and build the report.

        Args:
            stage: The results on all rows.
            frequencies: The log-frequency of each selected word pair, by date.
            truth: The true factors of simulated data, or None.

        Returns:
            The study's report.
        """
        fits = stage.three_factor_fits
        curves = {name: Curves(fit) for name, fit in fits.items()}
        states = {name: fit.states("filtered") for name, fit in fits.items()}
        main_model = WITH_TEXT if WITH_TEXT in fits else WITHOUT_TEXT
        suffix = " (simulated data)" if self.record["simulated"] else ""
        for name, table in states.items():
            self.tables[f"filtered_factors_{name.replace(' ', '_')}"] = table
        loadings = {name: curve.loadings() for name, curve in curves.items()}
        self.tables["loadings"] = pd.concat(loadings, names=["model"])
        pairs = stage.selected_pairs.get("pair", {})
        figures: dict[str, Any] = {
            "fit": partial(
                curve_plots.plot_fitted_yields,
                f"Observed and filtered zero rates{suffix}",
                self.yields,
                curves,
            ),
            "factors": partial(
                curve_plots.plot_sentiment,
                f"Sentiment factors {main_model}{suffix}",
                states[main_model],
                self._compute_spreads(),
                {factor: frequencies[pair] for factor, pair in pairs.items()},
            ),
            "loadings": partial(curve_plots.plot_loadings, f"Loadings by maturity{suffix}", curves),
        }
        if truth is not None:
            factors = curves[main_model].factors
            self._add_recovery(factors, truth)
            figures["recovery"] = partial(
                curve_plots.plot_curve_states,
                f"Recovered and true factors{suffix}",
                states[main_model],
                list(factors),
                truth,
            )
        dates = self.yields.index
        heading = f"Sentiment yield curve{suffix.upper()}, {dates[0]:%Y-%m-%d} to {dates[-1]:%Y-%m-%d}"
        paragraphs = [heading, "\n".join(self.summary_lines), *self.details]
        text = "\n\n".join(filter(None, paragraphs))
        return Report(text, {"verdicts": self.summary_lines} | self.record, self.tables, figures)

    def _add_recovery(self, factors: pd.DataFrame, truth: pd.DataFrame) -> None:
        correlations = factors[_BURN_IN_ROW_COUNT:].corrwith(truth[factors.columns]).to_dict()
        self.record["correlation_with_truth"] = correlations
        # Rounded down, so that no correlation below one prints as 1.000.
        text = ", ".join(
            f"{name} {np.floor(value * 1000) / 1000:.3f}" for name, value in correlations.items()
        )
        self.summary_lines.append(f"Correlation of the filtered factors with the true ones: {text}.")

    def _compute_spreads(self) -> dict[str, pd.Series]:
        """The paper attributes the long end's slope to pessimism, and the middle's to optimism."""
        years = list(self.yields.columns)
        middle = min(years[1:-1], key=lambda maturity: abs(maturity - _MIDDLE_MATURITY))
        maturity_pairs = {"pessimism": (middle, years[-1]), "optimism": (years[0], middle)}
        return {
            name: (self.yields[long] - self.yields[short]).rename(f"{long:.3g}-year less {short:.3g}-year")
            for name, (short, long) in maturity_pairs.items()
        }
