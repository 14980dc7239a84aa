"""Plots that suit any model."""

from functools import singledispatch
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy

from latentzoo._base.errors import DataError
from latentzoo.inference.evaluation.backtest_result import Backtest
from latentzoo.inference.evaluation.calibration import Calibration
from latentzoo.inference.evaluation.method_comparison import MethodComparison
from latentzoo.inference.fitting.result import Result
from latentzoo.inference.fitting.state_space_fit import Fit

from .style import (
    BLACK,
    BLUE,
    COLORS,
    GRAY,
    ORANGE,
    create_panel_grid,
    create_panels,
    draw_interval_band,
    label_panel,
)
from .topics import plot_heldout_likelihood, plot_top_words

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_PANELS = 12  # three rows of four, which stay legible
_HISTOGRAM_BIN_COUNT = 25
_HISTOGRAM_TAIL = 0.002  # probability omitted on each side, so that outliers do not set the range
_MIN_HISTORY_ROWS = 40  # observed rows before a forecast
_HISTORY_ROWS_PER_STEP = 3  # for a long horizon, so that the forecast takes a quarter of the width
_CDF_LEVELS = np.linspace(0, 1, 101)
_BAND_PROBABILITY = 0.99  # pointwise; it is high because a curve crosses many points


@singledispatch
def plot(result: object) -> Figure:
    """The main figure of a fit, a backtest, a comparison of methods or a calibration.

    Args:
        result: What `fit`, `backtest`, `compare_methods` or `calibrate` returned.

    Returns:
        A Matplotlib figure.

    Raises:
        DataError: If `result` has another type, or holds no fit.
    """
    raise DataError(
        f"there is no plot of a {type(result).__name__}; "
        "expected a fit, a backtest, a comparison of methods or a calibration"
    )


plot.register(Result, plot_top_words)  # importing TopicFit would import Numba for every plot


def _list_varying_parameters(fit: Fit) -> list[str]:
    is_varying = np.ptp(fit.estimation.draws, axis=(0, 1)) > 0
    return list(fit.estimates.index[is_varying])[:_MAX_PANELS]


@plot.register
def plot_draws(fit: Fit) -> Figure:
    """Plot a histogram of each parameter's draws, with an outline for each chain of a posterior."""
    subject = "Posterior of each chain" if fit.bayesian else "Normal approximation at the maximum"
    outcome = "converged" if fit.converged else "NOT CONVERGED"
    if fit.estimation.posterior and fit.estimation.posterior.sampler.is_approximate:
        outcome += ", approximate"
    names = _list_varying_parameters(fit)
    figure, axes = create_panel_grid(f"{subject}: {outcome}", len(names))
    for panel, name in zip(axes, names, strict=True):
        chains = fit.estimation.draws[..., fit.estimates.index.get_loc(name)]
        lower, upper = np.quantile(chains, [_HISTOGRAM_TAIL, 1 - _HISTOGRAM_TAIL])
        edges = np.linspace(lower, upper, _HISTOGRAM_BIN_COUNT + 1).tolist()
        panel.hist(chains.ravel(), edges, density=True, color=BLUE, alpha=0.3)
        if fit.bayesian:
            for chain in chains:
                panel.hist(chain, edges, density=True, histtype="step", linewidth=0.6)
        panel.set_yticks([])
        panel.locator_params(axis="x", nbins=4)
        label_panel(panel, name, is_dated=False)
    return figure


def plot_history(fit: Fit) -> Figure:
    """Plot the sequential posterior of each parameter."""
    names = _list_varying_parameters(fit)
    figure, axes = create_panel_grid("Posterior given the rows up to each date", len(names))
    for panel, name in zip(axes, names, strict=True):
        draw_interval_band(panel, fit.history[name], None)
        label_panel(panel, name, is_dated=isinstance(fit.data.index, pd.DatetimeIndex))
    return figure


def plot_forecast(fit: Fit, forecast: pd.DataFrame) -> Figure:
    """Plot the latest observations of each series, followed by its forecast."""
    names = fit.observed[:_MAX_PANELS]
    history_length = max(_MIN_HISTORY_ROWS, _HISTORY_ROWS_PER_STEP * len(forecast))
    figure, axes = create_panel_grid("Forecast mean and interval", len(names), 2)
    for panel, name in zip(axes, names, strict=True):
        panel.plot(fit.data[name].iloc[-history_length:], color=BLACK, linewidth=1)
        panel.fill_between(
            forecast.index,
            forecast[name]["lower"],
            forecast[name]["upper"],
            color=BLUE,
            alpha=0.2,
            linewidth=0,
        )
        panel.plot(forecast[name]["mean"], color=BLUE)
        label_panel(panel, str(name), is_dated=isinstance(fit.data.index, pd.DatetimeIndex))
    return figure


@plot.register
def plot_methods(comparison: MethodComparison) -> Figure:
    """Plot each method's estimates and, in the last two panels, its cost."""
    fits = comparison.fits
    if not fits:
        raise DataError("no method gave a result, so there is nothing to plot")
    if "heldout_per_token" in comparison.table:
        return plot_heldout_likelihood(comparison.table.loc[list(fits)])
    names = _list_varying_parameters(fits[comparison.reference or next(iter(fits))])[: _MAX_PANELS - 2]
    figure, axes = create_panel_grid(
        "Estimates with 95% intervals, and cost; orange did not converge",
        len(names) + 2,
        height=0.9 + 0.22 * len(fits),
    )
    colors = [BLUE if fit.converged else ORANGE for fit in fits.values()]
    positions = np.arange(len(fits))
    for panel, name in zip(axes, names, strict=False):
        rows = pd.DataFrame([fit.estimates.loc[name] for fit in fits.values()])
        panel.hlines(positions, rows["lower"], rows["upper"], colors)
        panel.scatter(rows["estimate"], positions, 16, colors)
        panel.locator_params(axis="x", nbins=4)
        label_panel(panel, name, is_dated=False)
    table = comparison.table.loc[list(fits)]
    axes[-2].barh(positions, table["ess_per_s"].fillna(0), color=colors)
    label_panel(axes[-2], "effective draws a second", is_dated=False)
    axes[-1].barh(positions, table["run_s"], color=colors)
    axes[-1].barh(positions, table["compile_s"], left=table["run_s"], color=GRAY, label="compiling")
    label_panel(axes[-1], "seconds", is_dated=False)
    for panel in axes:
        panel.set_yticks(positions, list(fits), fontsize=8)
        panel.set_ylim(len(fits) - 0.5, -0.5)
    return figure


def _draw_ecdf_difference(panel: Axes, values: np.ndarray, label: str | None, color: str) -> None:
    """Draw the empirical CDF of `values` minus the uniform CDF."""
    ecdf = (values[:, None] <= _CDF_LEVELS).mean(axis=0)
    panel.plot(_CDF_LEVELS, ecdf - _CDF_LEVELS, color=color, label=label, linewidth=1.1)


def _draw_uniform_band(panel: Axes, sample_size: int) -> None:
    count_limits = np.array(scipy.stats.binom.interval(_BAND_PROBABILITY, sample_size, _CDF_LEVELS))
    lower, upper = count_limits / sample_size - _CDF_LEVELS
    panel.fill_between(_CDF_LEVELS, lower, upper, color=GRAY, alpha=0.25, linewidth=0)


@plot.register
def plot_calibration(calibration: Calibration) -> Figure:
    """Plot the deviation of each parameter's ranks from uniformity."""
    ranks = calibration.ranks.iloc[:, -_MAX_PANELS:]
    figure, axes = create_panel_grid(
        "Ranks of the true values, less uniform, with pointwise 99% bands (simulated data)", ranks.shape[1]
    )
    for panel, (name, parameter_ranks) in zip(axes, ranks.items(), strict=True):
        _draw_uniform_band(panel, len(parameter_ranks))
        _draw_ecdf_difference(panel, parameter_ranks.to_numpy(), None, BLUE)
        label_panel(panel, f"{name}: {calibration.table.loc[name, 'verdict']}", is_dated=False)
    return figure


@plot.register
def plot_backtest(backtest: Backtest) -> Figure:
    """Plot the best model's forecasts, the cumulative log scores, and the PITs' deviation from uniformity."""
    figure, axes = create_panels(f"Forecasts {backtest.horizon} row(s) ahead, out of sample", 3)
    ranking = list(backtest.table.index)
    best = ranking[0]
    is_dated = isinstance(backtest.scores.index, pd.DatetimeIndex)
    forecasts = backtest.forecasts[best]
    series = forecasts.columns[-1][0]
    draw_interval_band(axes[0], forecasts[series], f"{best}: mean and {backtest.level:.0%} interval")
    axes[0].plot(forecasts[series]["observed"], ".", color=BLACK, markersize=2.5, label="observed")
    axes[0].autoscale(axis="y")
    label_panel(axes[0], str(series), is_dated=is_dated)
    _draw_uniform_band(axes[2], len(forecasts))
    for name, color in zip(ranking, COLORS, strict=False):
        relative_scores = backtest.scores[name] - (backtest.scores[best] if len(ranking) > 1 else 0.0)
        axes[1].plot(relative_scores.cumsum(), color=color, label=name, linewidth=1.1)
        _draw_ecdf_difference(
            axes[2], backtest.forecasts[name][series]["pit"].dropna().to_numpy(), None, color
        )
    score_title = f"Cumulative log score, less that of {best}" if len(ranking) > 1 else "Cumulative log score"
    label_panel(axes[1], score_title, is_dated=is_dated)
    label_panel(
        axes[2],
        f"Distribution of the PIT of {series}, less uniform, with a pointwise 99% band",
        is_dated=False,
    )
    return figure
