"""What the reports of beta and volatility fits add to that of any fit."""

import math
from functools import partial
from typing import Any

import pandas as pd

from latentzoo.analysis.baselines import rolling_ols
from latentzoo.analysis.betas import Betas
from latentzoo.analysis.volatility import transition_function, value_at_risk
from latentzoo.inference.fitting.state_space_fit import Fit

from . import return_plots
from .output import Report, format_table

_ROLLING_WINDOW = 250  # rows: a year of trading days
_FORECAST_HORIZON = 20  # rows: a month of trading days
_RISK_HORIZON = 10  # rows: the Basel holding period for daily data


def build_beta_report(fit: Fit) -> Report:
    """Return the betas, jump probabilities and events of a fitted beta model."""
    betas = Betas(fit)
    bands = betas.bands()
    events = betas.events()
    latest = bands.iloc[-1].unstack()
    text = f"Beta on the last row\n{format_table(latest.rename_axis(columns=None))}\n\n"
    if len(events):
        text += f"Events (half-lives are in rows)\n{format_table(events)}"
    else:
        text += "No jump is more likely than not."
    tables = {"betas": bands, "jump_probability": betas.jump_probability().to_frame(), "events": events}
    record = {"latest": latest.to_dict("index"), "events": events.rename(str).to_dict("index")}
    rolling_betas = rolling_ols(fit.data, _ROLLING_WINDOW, betas.factors)
    figures: dict[str, Any] = {
        "beta": partial(return_plots.plot_betas, betas, rolling_betas, _ROLLING_WINDOW)
    }
    return Report(text, record, tables, figures)


def build_volatility_report(fit: Fit) -> Report:
    """Return the transition function, forecast and value at risk of a fitted volatility model."""
    # Future values of the inputs are unknown, so they are passed as missing.
    input_names = [name for name in fit.likelihood.traced_model.layout.lagged_columns if name != "returns"]
    future = pd.DataFrame(math.nan, range(_FORECAST_HORIZON), input_names) if input_names else None
    forecast = fit.forecast(_FORECAST_HORIZON, future)
    risk = value_at_risk(fit, _RISK_HORIZON, future=None if future is None else future[:_RISK_HORIZON])
    risk_summary = risk.iloc[[0, -1]].set_axis(["1 row", f"{_RISK_HORIZON} rows"])
    tables = {"transition": transition_function(fit), "forecast": forecast, "risk": risk}
    figures: dict[str, Any] = {
        "volatility": partial(return_plots.plot_volatility, fit, forecast),
        "transition": partial(return_plots.plot_transition, fit),
    }
    heading = "Value at risk and expected shortfall at 1%, as losses from the last row on"
    return Report(
        f"{heading}\n{format_table(risk_summary)}", {"risk": risk_summary.to_dict("index")}, tables, figures
    )
