"""Piecewise mean-reverting beta on one asset, and whether it hedges better than its baselines."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from latentzoo._base import progress
from latentzoo._base.tables import format_row_label
from latentzoo.analysis.baselines import rolling_ols
from latentzoo.analysis.betas import Betas, compute_hedging_errors
from latentzoo.inference.evaluation.backtesting import find_test_start
from latentzoo.inference.fitting.api import fit
from latentzoo.inference.timeseries.scoring import compare_scores
from latentzoo.models.pmr_beta_model import DYNAMICS, pmr_beta
from latentzoo.report.fits import build_fit_report
from latentzoo.report.output import Report, format_table
from latentzoo.report.return_plots import plot_hedging_errors

_OLS_WINDOWS = (60, 250)  # rows: a quarter and a year of daily data
_BASELINE = "rolling OLS, 250"
_BASELINE_ESS = 100  # a baseline needs only a central value of its parameters
_MIN_TEST_ROW_COUNT = 10  # fewer rows give no usable standard error


def beta(
    data: pd.DataFrame,
    *,
    factors: str | Sequence[str] = "capm",
    noise: str = "t",
    method: str = "mcmc",
    test_from: object = None,
    seed: int = 0,
    **jumps: Any,
) -> Report:
    """Fit on the earlier rows, hedge the later ones, and then report the fit to all.

    Args:
        data: returns and factors, as `with_factors` returns them.
        factors: `"capm"`, `"ff3"`, or the names of the factors' columns, the market first.
        noise: `"t"`, `"sv"` or `"gaussian"`, as for `pmr_beta`.
        method: the estimation method, as for `fit`.
        test_from: the first date to hedge; by default, the last quarter of the rows.
        seed: the seed of every fit.
        jumps: `kinds`, `events` and `driver`, as for `pmr_beta`.

    Returns:
        The hedging errors of each kind of dynamics and of rolling least squares, and the fit to all rows.

    Raises:
        DataError: A column is absent, an option is unknown, or `test_from` is out of range.
    """
    test_start = find_test_start(data.index, test_from)
    fits = {}
    for dynamics in DYNAMICS:
        is_baseline = dynamics != "pmr"
        model = pmr_beta(factors, dynamics=dynamics, noise=noise, **({} if is_baseline else jumps))
        options: dict[str, Any] = {"ess": _BASELINE_ESS} if is_baseline and method in ("mcmc", "smc") else {}
        with progress.track_progress(f"Fitting {dynamics} beta"):
            fits[dynamics] = fit(model, data.iloc[:test_start], method, seed=seed, **options)
    errors = pd.DataFrame({name: Betas(result).hedging_errors(data) for name, result in fits.items()})
    excess_returns = fits["pmr"].declared().prepare(data)  # type: ignore[misc]
    factor_names = Betas(fits["pmr"]).factors
    for window in _OLS_WINDOWS:
        betas = rolling_ols(excess_returns, window, factor_names)
        errors[f"rolling OLS, {window}"] = compute_hedging_errors(excess_returns, betas)
    hedging_report = _build_hedging_report(errors.dropna())
    return hedging_report + build_fit_report(fits["pmr"].update(data.iloc[test_start:]))


def _build_hedging_report(errors: pd.DataFrame) -> Report:
    if len(errors) < _MIN_TEST_ROW_COUNT:
        return Report("There are too few rows after the first 250 to test hedging.", {})
    squared_errors = errors**2
    baseline = squared_errors[_BASELINE]
    table = pd.DataFrame({"rmse": squared_errors.mean() ** 0.5}).rename_axis("model")
    table["variance_change"] = 100 * (squared_errors.mean() / baseline.mean() - 1)
    candidates = squared_errors.drop(columns=_BASELINE)
    table["p"] = pd.Series({name: compare_scores(candidates[name], baseline).p_value for name in candidates})
    change, p_value = table.loc["pmr", ["variance_change", "p"]]
    text = (
        f"From {format_row_label(errors.index[0])}, with parameters from the earlier rows alone, "
        f"PMR beta left {abs(change):.1f}% {'less' if change < 0 else 'more'} variance unhedged "
        "than 250 rows of least squares "
        f"(p = {p_value:.2f}, {len(errors):,} rows).\n{format_table(table.sort_values('rmse'), 3)}"
    )
    tables = {"hedging": table, "hedging_errors": errors}
    figures: dict[str, Any] = {"hedging": partial(plot_hedging_errors, errors, _BASELINE)}
    return Report(text, {"hedging": table.to_dict("index")}, tables, figures)
