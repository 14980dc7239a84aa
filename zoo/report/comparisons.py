"""The reports of backtests, and of comparisons of models and of methods."""

from functools import partial
from typing import Any

import pandas as pd

from latentzoo.inference.evaluation.backtest_result import Backtest
from latentzoo.inference.evaluation.method_comparison import MethodComparison
from latentzoo.inference.evaluation.model_comparison import Comparison
from latentzoo.inference.timeseries.scoring import compare_scores

from .inference_plots import plot
from .output import Report


def build_backtest_report(backtest: Backtest) -> Report:
    """Return the ranking, scores, forecasts and refits of `backtest`, with its plot."""
    tables = {
        "backtest": backtest.table,
        "scores": backtest.scores,
        "forecasts": pd.concat(backtest.forecasts, names=["model"]),
        "refits": backtest.refits,
    }
    record = {
        "horizon": backtest.horizon,
        "forecasts": len(backtest.scores),
        "models": backtest.table.to_dict("index"),
        "converged": bool(backtest.refits["converged"].all()),
    }
    text = repr(backtest)
    if len(backtest.table) > 1:
        text = f"{_describe_best_forecaster(backtest)}\n{text}"
    return Report(text, record, tables, {"backtest": partial(plot, backtest)})


def _describe_best_forecaster(backtest: Backtest) -> str:
    best, second = backtest.table.index[:2]
    difference = compare_scores(backtest.scores[best], backtest.scores[second], backtest.horizon)
    qualifier = "clearly" if difference.is_significant else "but not clearly"
    return (
        f"{best} forecasts best, {qualifier}: "
        f"{difference.total:.1f} ± {difference.error:.1f} in log score from {second}."
    )


def build_comparison_report(comparison: Comparison) -> Report:
    """Return the criteria of `comparison`, with the tables and plot of its backtest if it has one."""
    table = comparison.table
    criteria = {name: table.loc[name].to_dict("index") for name in table.index.unique("criterion")}
    backtest_report = build_backtest_report(comparison.backtest) if comparison.backtest else Report("", {})
    record = {"best": comparison.best, "notes": comparison.notes, "criteria": criteria}
    return Report(
        repr(comparison), record, {"comparison": table, **backtest_report.tables}, backtest_report.figures
    )


def build_methods_report(comparison: MethodComparison) -> Report:
    """Return which methods of `comparison` converged, which was fastest, and which disagree."""
    record = {"reference": comparison.reference, "methods": comparison.table.to_dict("index")}
    figures: dict[str, Any] = {"methods": partial(plot, comparison)} if comparison.fits else {}
    converged_methods = [name for name, fit in comparison.fits.items() if fit.converged]
    summary = f"{len(converged_methods)} of {len(comparison.table)} methods converged"
    if converged_methods:
        summary += f"; {comparison.table.loc[converged_methods, 'run_s'].idxmin()} took least time"
    if comparison.disagreeing_methods:
        summary += f"; the reference disagrees with {', '.join(comparison.disagreeing_methods)}"
    return Report(f"{summary}.\n{comparison!r}", record, {"methods": comparison.table}, figures)
