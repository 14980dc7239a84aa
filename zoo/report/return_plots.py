"""Plots of fitted betas and volatilities."""

from typing import TYPE_CHECKING

import pandas as pd

from latentzoo.analysis.betas import Betas
from latentzoo.analysis.volatility import transition_function
from latentzoo.inference.fitting.state_space_fit import Fit

from .style import BLACK, BLUE, COLORS, GRAY, ORANGE, create_panels, draw_interval_band, label_panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HISTORY_ROWS_PER_STEP = 3  # so that a forecast takes a quarter of the width
_SHOCK_COLORS = {-2: ORANGE, 0: BLUE, 2: BLACK}  # by the previous return, in standard deviations


def plot_betas(betas: Betas, rolling: pd.DataFrame, window: int) -> Figure:
    """Plot each smoothed beta with `rolling`, its OLS estimate on `window` rows; then jump probabilities."""
    figure, axes = create_panels("Beta and its jumps", len(betas.factors) + 1)
    bands = betas.bands()
    events = betas.events()
    probability = betas.jump_probability()
    for panel, factor in zip(axes, betas.factors, strict=False):
        draw_interval_band(panel, bands[factor], "smoothed mean and 95% interval")
        panel.plot(
            rolling[factor], color=ORANGE, linewidth=0.9, label=f"least squares on the {window} rows before"
        )
        label_panel(panel, factor)
    axes[-1].vlines(probability.index, 0, probability, color=BLACK, linewidth=0.8)
    axes[-1].plot(probability[events.index], "o", color=ORANGE, markersize=4, label="event")
    axes[-1].set_ylim(bottom=0)
    label_panel(axes[-1], "Probability of a jump on each date")
    return figure


def plot_hedging_errors(errors: pd.DataFrame, baseline: str) -> Figure:
    """Plot the cumulative squared error of each column of `errors`, minus that of the column `baseline`."""
    figure, (panel,) = create_panels("Hedging out of sample: lower is better", 1, height=4)
    for (name, model_errors), color in zip(errors.items(), COLORS, strict=False):
        panel.plot((model_errors**2 - errors[baseline] ** 2).cumsum(), color=color, linewidth=1.1, label=name)
    label_panel(panel, f"Cumulative squared error, less that of {baseline}")
    return figure


def plot_volatility(fit: Fit, forecast: pd.DataFrame) -> Figure:
    """Plot the smoothed volatility, and its latest rows followed by `forecast`."""
    figure, axes = create_panels("Volatility", 2, height=3)
    states = fit.states()["volatility"]
    axes[0].plot(fit.data["returns"].abs(), ".", color=GRAY, markersize=1.5, label="size of the return")
    draw_interval_band(axes[0], states, "smoothed mean and 95% interval")
    axes[0].set_ylim(bottom=0)
    label_panel(axes[0], "Standard deviation of each row's return")
    draw_interval_band(axes[1], states.iloc[-_HISTORY_ROWS_PER_STEP * len(forecast) :], "smoothed")
    draw_interval_band(axes[1], forecast["volatility"], "forecast", ORANGE)
    axes[1].autoscale(axis="y")
    label_panel(axes[1], "The latest rows and the next")
    return figure


def plot_transition(fit: Fit) -> Figure:
    """Plot the expected change in the log-variance; with leverage, after returns of each sign too."""
    figure, (panel,) = create_panels("The learnt transition, with 95% bands", 1, height=4.2)
    shocks = list(_SHOCK_COLORS) if "rho" in fit.params else [0]
    for shock in shocks:
        next_state = transition_function(fit, shock=shock)
        change = next_state.sub(next_state.index.to_series(), axis=0)
        draw_interval_band(
            panel, change, f"after a return of {shock} standard deviations", _SHOCK_COLORS[shock]
        )
    panel.autoscale(axis="y")
    panel.axhline(0, color=GRAY, linewidth=0.8)
    panel.set_xlabel("log-variance")
    label_panel(panel, "Expected change in the log-variance", is_dated=False)
    return figure
