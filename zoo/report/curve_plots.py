"""Plots of a fitted yield curve."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.analysis.curves import Curves
from latentzoo.text.siml import siml_trend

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

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_MATURITY_PANELS = 6  # three rows of two
_MIN_LOADING_MATURITY = 0.05  # years; a zero rate is undefined at maturity 0
_LOADING_POINT_COUNT = 120  # enough for a smooth line


def plot_fitted_yields(title: str, data: pd.DataFrame, curves: Mapping[str, Curves]) -> Figure:
    """Plot observed and fitted zero rates at evenly spaced columns of `data`.

    Args:
        title: The figure's title.
        data: Observed zero rates in percent, with a column for each maturity in years.
        curves: The fitted curves, by legend label.
    """
    all_maturities = next(iter(curves.values())).maturities
    indices = np.unique(np.linspace(0, len(all_maturities) - 1, _MAX_MATURITY_PANELS).round().astype(int))
    maturities = [all_maturities[index] for index in indices]
    figure, axes = create_panel_grid(title, len(maturities), 2, 2.6)
    fitted = {name: curve.zero(maturities) for name, curve in curves.items()}
    for panel, years in zip(axes, maturities, strict=False):
        panel.plot(data[years], color=BLACK, linewidth=1.2, label="observed" if panel is axes[0] else None)
        for (name, rates), color in zip(fitted.items(), COLORS, strict=False):
            panel.plot(
                rates[years],
                color=color,
                linewidth=1.6 if color == BLUE and len(fitted) > 1 else 0.7,
                label=name if panel is axes[0] else None,
            )
        label_panel(panel, f"{years:.3g}-year zero rate", "%")
    return figure


def plot_loadings(title: str, curves: Mapping[str, Curves]) -> Figure:
    """Plot each factor's effect on the zero rate by maturity, with a panel for each of `curves`."""
    figure, axes = create_panels(title, 1, len(curves), height=3.8)
    for panel, (name, curve) in zip(axes, curves.items(), strict=True):
        loadings = curve.loadings(
            np.linspace(_MIN_LOADING_MATURITY, max(curve.maturities), _LOADING_POINT_COUNT).tolist()
        )
        for (factor, values), color in zip(loadings.items(), COLORS, strict=False):
            panel.plot(values, color=color, label=factor)
        panel.axhline(0, color=GRAY, linewidth=0.8)
        panel.set_xlabel("maturity in years")
        label_panel(panel, name, "change in the zero rate for one unit", is_dated=False)
    return figure


def plot_curve_states(
    title: str, states: pd.DataFrame, names: Sequence[str], truth: pd.DataFrame | None = None
) -> Figure:
    """Plot filtered factors with their intervals.

    Args:
        title: The figure's title.
        states: The result of `Fit.states`.
        names: The factors to plot, one in each panel.
        truth: For simulated data, the true factors, with a column for each of `names`.
    """
    figure, axes = create_panels(title, len(names), height=2.2)
    for panel, name in zip(axes, names, strict=True):
        draw_interval_band(panel, states[name], "filtered mean and 95% interval")
        if truth is not None:
            panel.plot(truth[name], color=BLACK, linewidth=0.9, label="true")
        label_panel(panel, name, "%")
    return figure


def plot_sentiment(
    title: str, states: pd.DataFrame, spreads: Mapping[str, pd.Series], words: Mapping[str, pd.Series]
) -> Figure:
    """Plot a column for each sentiment: its factor, its yield spread, and its word pair's trend.

    Args:
        title: The figure's title.
        states: The result of `Fit.states`.
        spreads: The spread that each sentiment should move, in percent, by factor name.
        words: The log share of documents with each sentiment's word pair. If empty, that row is omitted.
    """
    figure, axes = create_panels(title, 3 if words else 2, len(spreads))
    for column, (name, spread) in enumerate(spreads.items()):
        column_axes = axes[column :: len(spreads)]
        draw_interval_band(column_axes[0], states[name], "filtered mean and 95% interval")
        label_panel(column_axes[0], name, "%")
        column_axes[1].plot(spread, color=BLACK, linewidth=1)
        label_panel(column_axes[1], str(spread.name), "%")
        if words:
            column_axes[2].plot(words[name], ".", color=GRAY, markersize=2, label="observed")
            column_axes[2].plot(siml_trend(words[name]), color=ORANGE, linewidth=1.6, label="SIML trend")
            label_panel(column_axes[2], str(words[name].name), "log share of documents")
    return figure
