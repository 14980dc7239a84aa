"""GPRSV on one series, and whether it forecasts better than its baselines."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from latentzoo.analysis.baselines import Garch
from latentzoo.analysis.volatility import transition_function
from latentzoo.inference.evaluation.backtest_result import Backtest
from latentzoo.inference.evaluation.backtesting import backtest, find_test_start
from latentzoo.inference.evaluation.forecasters import Forecaster
from latentzoo.inference.fitting.state_space_fit import Fit
from latentzoo.inference.model.model import Model
from latentzoo.inference.timeseries.scoring import compare_scores
from latentzoo.models.sv_models import gprsv, sv
from latentzoo.report.comparisons import build_backtest_report
from latentzoo.report.fits import build_fit_report
from latentzoo.report.output import Report, format_table
from latentzoo.report.return_plots import plot_transition

_BASELINE = "gjr-t"


def volatility(
    data: pd.DataFrame,
    *,
    realized: pd.Series | None = None,
    inputs: Sequence[str] = (),
    method: str = "mcmc",
    test_from: object = None,
    refit: int | None = None,
    seed: int = 0,
) -> Report:
    """Fit every model on the earlier rows, score the later ones, and fit the best by evidence to all.

    Args:
        data: a table with the column `returns`.
        realized: each row's realized variance, in the returns' units squared.
        inputs: columns that move volatility in the declared models.
        method: the estimation method of the declared models, as for `fit`.
        test_from: the first date to forecast; by default, the last quarter of the rows.
        refit: rows between fits; by default the parameters stay as they were first fitted. Later
            fits have seen test rows, so with them GPRSV is reported and no model is selected.
        seed: the seed of every fit and forecast.

    Returns:
        The backtest, GPRSV's transition function, and the selected model's fit to all rows.

    Raises:
        DataError: A column is absent, a return is missing, or `test_from` is out of range.
    """
    models: dict[str, Model | Forecaster] = {
        "gprsv": gprsv(inputs=inputs),
        "gprsv-t": gprsv(noise="t", inputs=inputs),
        "sv": sv(inputs=inputs),
        "sv-t": sv(noise="t", inputs=inputs),
        "sv-leverage": sv(leverage=True, inputs=inputs),
        "sv-leverage-t": sv(leverage=True, noise="t", inputs=inputs),
    }
    models |= {garch.name: garch for garch in (Garch(), Garch("gjr", "t"), Garch("egarch", "t"))}
    test_row_count = len(data) - find_test_start(data.index, test_from)
    result = backtest(models, data, start=test_from, refit=refit or test_row_count, method=method, seed=seed)
    selected_name = _select_model(result) if refit is None else "gprsv"
    selected_fit = result.fits[selected_name]
    process_report = _build_process_report(
        result.fits["gprsv-t" if selected_name.endswith("-t") else "gprsv"]
    )
    fit_report = build_fit_report(selected_fit.update(data.iloc[len(selected_fit.data) :]))
    summary = _build_summary_report(result, selected_name, realized)
    return summary + _build_renamed_backtest_report(result) + process_report + fit_report


def _tabulate_log_evidence(result: Backtest) -> pd.Series:
    """Return each model's log-evidence on the training rows, or minus half of its BIC."""
    return pd.Series(
        {name: fit.log_evidence if fit.bayesian else -fit.bic / 2 for name, fit in result.fits.items()}
    )


def _select_model(result: Backtest) -> str:
    log_evidence = _tabulate_log_evidence(result).dropna()
    return log_evidence.idxmax() if len(log_evidence) else "gprsv"


def _build_process_report(fit: Fit) -> Report:
    tables = {"estimates": fit.summary(), "transition": transition_function(fit)}
    report = Report(repr(fit), fit.record(), tables, {"transition": partial(plot_transition, fit)})
    return report.add_prefix("gprsv")


def _build_renamed_backtest_report(result: Backtest) -> Report:
    """Return the backtest's report, with other names for the entries that a fit's report has too."""
    report = build_backtest_report(result)
    record = dict(report.record)
    record["backtest"] = {"converged": record.pop("converged")}
    tables = dict(report.tables)
    tables["backtest_scores"] = tables.pop("scores")
    return replace(report, record=record, tables=tables)


def _build_summary_report(result: Backtest, selected_name: str, realized: pd.Series | None) -> Report:
    scores = result.scores
    difference = compare_scores(scores[selected_name], scores[_BASELINE])
    table = result.risk().droplevel("series").assign(training_evidence=_tabulate_log_evidence(result))
    if realized is not None:
        table = table.join(result.qlike(realized))
    text = (
        f"{selected_name}, chosen without the test rows, scored {scores[selected_name].mean():.4f} a row "
        f"against {scores[_BASELINE].mean():.4f} for GJR-GARCH-t: "
        f"{difference.total / len(scores):+.4f} ± {difference.error / len(scores):.4f} "
        f"(p = {difference.p_value:.2g}).\n\nValue at risk at {result.tail:.0%}\n{format_table(table, 3)}"
    )
    record = {"chosen": selected_name, "risk_tests": table.to_dict("index")}
    return Report(text, record, {"risk_tests": table})
