"""The report of one model's fits to many series."""

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from latentzoo.inference.evaluation.panel import Panel
from latentzoo.inference.fitting.state_space_fit import Fit

from .output import Report
from .style import BLUE, create_panel_grid, label_panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_PARAMETER_PANELS = 16  # four rows of four, which stay legible


def _plot_estimates(estimates: pd.DataFrame) -> Figure:
    figure, axes = create_panel_grid(
        f"Estimates of {len(estimates):,} fits", min(estimates.shape[1], _MAX_PARAMETER_PANELS)
    )
    for panel, name in zip(axes, estimates.columns, strict=False):
        values = estimates[name].dropna().sort_values().to_numpy()
        panel.plot(range(1, len(values) + 1), values, ".", color=BLUE, markersize=4)
        panel.set_xlabel("rank")
        label_panel(panel, str(name), is_dated=False)
    return figure


def build_panel_report(panel: Panel, states: str | None = None) -> Report:
    """Return each fit's status and estimates.

    Args:
        panel: The fits, of which at least one succeeded.
        states: "smoothed", "filtered" or "predicted", to add tables of each state component's mean and sd.
    """
    table = panel.table
    first_fit = next(iter(panel.fits.values()))
    tables = {
        "fits": table,
        "estimates": pd.concat({name: fit.summary() for name, fit in panel.fits.items()}, names=["name"]),
    }
    if states and isinstance(first_fit, Fit):
        for component in first_fit.states(states).columns.unique(0):
            tables[f"{states}_{component}"] = panel.states(component, states)
            tables[f"{states}_{component}_sd"] = panel.states(component, states, "sd")
    record = {
        "converged": bool(table["converged"].all()),
        "resumed": panel.resumed,
        "fits": {name: fit.record() for name, fit in panel.fits.items()},
        "failed": {name: str(error) for name, error in panel.failures.items()},
    }
    estimates = table.loc[list(panel.fits)].drop(columns=["converged", "status"])
    return Report(repr(panel), record, tables, {"estimates": partial(_plot_estimates, estimates)})
