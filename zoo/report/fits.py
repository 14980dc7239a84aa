"""The report of one fit."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from latentzoo._base.tables import format_row_label
from latentzoo.analysis.curves import Curves
from latentzoo.inference.fitting.result import Result
from latentzoo.inference.fitting.state_space_fit import Fit
from latentzoo.inference.model.specification import encode_specification
from latentzoo.models.pmr_beta_model import Exposures
from latentzoo.models.sv_models import Volatility
from latentzoo.models.term_structure import TermStructure

from . import curve_plots, inference_plots
from .output import Report, format_table
from .provenance import Provenance
from .returns import build_beta_report, build_volatility_report
from .style import create_panels, draw_interval_band, label_panel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_STATE_PANELS = 8  # more would make the figure taller than two screens


def compute_rmse(errors: pd.DataFrame) -> pd.Series:
    """Return the root mean square of `errors` for each maturity column, and over all under "all"."""
    squared_errors = errors**2
    by_maturity = squared_errors.mean().rename("{:.3g}y".format)
    overall = pd.Series({"all": squared_errors.stack().mean()})
    return pd.concat([by_maturity, overall]) ** 0.5


def build_fit_report(fit: Fit) -> Report:
    """Return the estimates, diagnostics, states and saved file of `fit`, with its model family's results."""
    diagnosis = fit.diagnose()
    tables = {"estimates": fit.summary(), "diagnosis": diagnosis.table, "scores": fit.run.scores}
    tables |= {f"{kind}_states": fit.states(kind) for kind in ("filtered", "smoothed")}
    figures: dict[str, Any] = {"posterior": partial(inference_plots.plot_draws, fit)} if fit.bayesian else {}
    if fit.estimation.history:
        tables["history"] = pd.concat([fit.history, fit.sequential_scores], axis=1)
        figures["history"] = partial(inference_plots.plot_history, fit)
    record = fit.record() | {"diagnosis": diagnosis.table.to_dict("index")}
    common_report = Report(f"{fit!r}\n\n{diagnosis!r}", record, tables, figures, {"fit.nc": fit.save})
    has_covariates = bool(fit.likelihood.traced_model.layout.covariates)
    family_builders = {
        TermStructure: _build_curve_report,
        Exposures: build_beta_report,
        # Its forecast would need the future values of any covariates.
        Volatility: _build_states_report if has_covariates else build_volatility_report,
    }
    build_family_report = family_builders.get(type(fit.run.state_space), _build_states_report)
    return replace(common_report + build_family_report(fit), provenance=build_fit_provenance(fit))


def build_fit_provenance(fit: Result) -> Provenance:
    """Return the Python code that repeats `fit` from its saved file, which holds the data."""
    settings: dict[str, object] = {"method": fit.method, "seed": fit.seed}
    if isinstance(fit, Fit):
        settings |= {"filter": fit.likelihood_options.filter, "particles": fit.likelihood_options.particles}
    settings |= fit.options
    arguments = ", ".join(f"{name}={value!r}" for name, value in settings.items())
    model_argument = "" if encode_specification(fit.declared()) else f", model={fit.name}"
    data_attribute = "source" if isinstance(fit, Fit) else "corpus"
    lines = [
        "import latentzoo as lz",
        "",
        f'saved = lz.load("fit.nc"{model_argument})',
        f"fit = lz.fit(saved.model, saved.{data_attribute}, {arguments})",
    ]
    return Provenance(f"{fit.name} by {fit.method}", "\n".join(lines))


def _build_states_report(fit: Fit) -> Report:
    """Return the states of a model that belongs to no family of the zoo."""
    states = fit.states("smoothed")
    latest = fit.states("filtered").iloc[-1].unstack(sort=False).rename_axis(index="state", columns=None)
    text = f"The state on the last row\n{format_table(latest, 3)}"
    return Report(text, {"latest": latest.to_dict("index")}, {}, {"states": partial(_plot_states, states)})


def _plot_states(states: pd.DataFrame) -> Figure:
    names = states.columns.unique(0)[:_MAX_STATE_PANELS]
    figure, axes = create_panels("Smoothed states, with 95% intervals", len(names))
    for panel, name in zip(axes, names, strict=True):
        draw_interval_band(panel, states[name], None)
        label_panel(panel, str(name), is_dated=isinstance(states.index, pd.DatetimeIndex))
    return figure


def build_forecast_report(fit: Fit, forecast: pd.DataFrame) -> Report:
    """Return the table and plot of `forecast`, which is a result of `fit.forecast`."""
    record = {
        "dates": list(map(format_row_label, forecast.index)),
        "forecast": {name: forecast[name].to_dict("list") for name in forecast.columns.unique(0)},
    }
    text = "\n\n".join(
        f"{name}\n{format_table(forecast[name].rename_axis(columns=None), 3)}" for name in fit.observed
    )
    date_range = f"{format_row_label(forecast.index[0])} to {format_row_label(forecast.index[-1])}"
    return Report(
        f"Forecast by {fit.name} of {len(forecast)} row(s), {date_range}.\n\n{text}",
        record | {"converged": fit.converged},
        {"forecast": forecast},
        {"forecast": partial(inference_plots.plot_forecast, fit, forecast)},
    )


def _build_curve_report(fit: Fit) -> Report:
    curves = Curves(fit)
    states = fit.states("filtered")
    errors = compute_rmse(curves.errors()).to_frame("rmse_bp").rename_axis("maturity")
    tables = {"errors_bp": errors, "fitted_zero_rates": curves.zero()}
    curves_by_name = {fit.name: curves}
    figures: dict[str, Any] = {
        "fit": partial(
            curve_plots.plot_fitted_yields, "Observed and filtered zero rates", fit.data, curves_by_name
        ),
        "factors": partial(curve_plots.plot_curve_states, "Factors", states, list(curves.factors.columns)),
        "loadings": partial(curve_plots.plot_loadings, "Loadings by maturity", curves_by_name),
    }
    text = f"Root mean square error of the filtered curve, in basis points\n{format_table(errors.T)}"
    return Report(text, {"rmse_bp": errors["rmse_bp"].to_dict()}, tables, figures)
