"""The forecasters of a backtest: declared models, and baselines from other libraries."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from latentzoo.inference.fitting.family import FitSettings
from latentzoo.inference.fitting.registry import build_checkpoint_key
from latentzoo.inference.fitting.runner import fit_problem
from latentzoo.inference.fitting.state_space_fit import Fit, build_ensemble
from latentzoo.inference.likelihood import LikelihoodOptions
from latentzoo.inference.model.binding import bind_data
from latentzoo.inference.model.identity import compute_fingerprint
from latentzoo.inference.model.model import Model
from latentzoo.inference.prediction.forecasting import Predictions
from latentzoo.inference.runtime.checkpoint import CheckpointKey


class Window(NamedTuple):
    """Fit on the first `training_row_count` rows of `data`, and forecast from each later origin."""

    data: pd.DataFrame
    training_row_count: int
    horizon: int
    series: Sequence[Hashable]
    draw_count: int
    padded_row_count: int  # tables are padded to this length, so that all windows share their compiled code
    seed: int


class WindowForecast(NamedTuple):
    """One window's forecasts, and the outcome of the fit behind them. A baseline has no `fit`."""

    predictions: Predictions
    converged: bool
    status: str
    estimates: pd.Series  # in the data's units
    fit: Fit | None = None


class Forecaster(ABC):
    """A method that `backtest` refits on each window."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The default label in the results."""

    @abstractmethod
    def get_observed(self, data: pd.DataFrame) -> pd.DataFrame:
        """Get the series that it forecasts, after its preprocessing of `data`."""

    @abstractmethod
    def forecast_window(self, window: Window, previous_fit: Fit | None) -> WindowForecast:
        """Fit and forecast one window. `previous_fit` is the fit to the window before."""

    def build_key(self, data: pd.DataFrame) -> CheckpointKey:
        """Build the checkpoint key of its forecasts for `data`."""
        return CheckpointKey((repr(self), compute_fingerprint(data)))


@dataclass(frozen=True)
class ModelForecaster(Forecaster):
    """A declared model, with the options of its method and of its `Likelihood`."""

    model: Model
    method: str = "mle"
    options: Mapping[str, Any] = field(default_factory=dict)
    likelihood_options: LikelihoodOptions = field(default_factory=LikelihoodOptions)

    @property
    def name(self) -> str:
        return self.model.name

    def build_key(self, data: pd.DataFrame) -> CheckpointKey:
        return build_checkpoint_key(self.model, data, self)

    def get_observed(self, data: pd.DataFrame) -> pd.DataFrame:
        bound_model = bind_data(self.model, data)
        return bound_model.data[list(bound_model.traced_model.layout.observed_columns)]

    def forecast_window(self, window: Window, previous_fit: Fit | None) -> WindowForecast:
        # The options hold the unit, so the first training rows determine it for every window.
        likelihood_options = previous_fit.likelihood_options if previous_fit else self.likelihood_options
        training_rows = window.data.iloc[: window.training_row_count]
        training = likelihood_options.build_likelihood(self.model, training_rows, window.padded_row_count)
        full = training.options.build_likelihood(self.model, window.data, window.padded_row_count)
        if (
            previous_fit
            and previous_fit.estimation.history
            and previous_fit.data.index[0] != window.data.index[0]
        ):
            previous_fit = None  # a sequential sampler cannot remove its oldest rows
        fit_settings = FitSettings(method=self.method, seed=window.seed, options=self.options)
        fit = fit_problem(Fit, training, fit_settings, previous_fit.estimation if previous_fit else None)
        ensemble = build_ensemble(fit, full, window.seed + window.training_row_count)
        predictions = ensemble.predict_rows(
            window.training_row_count, window.horizon, window.draw_count, window.series
        )
        return WindowForecast(predictions, fit.converged, fit.status, fit.estimates["estimate"], fit)
