"""Baselines that are not declared models: the GARCH family through `arch`, and rolling least squares."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from latentzoo._base import limits
from latentzoo._base.errors import DataError, get_choice, require_count
from latentzoo._base.tables import normalize_table
from latentzoo.inference.evaluation.forecasters import Forecaster, Window, WindowForecast
from latentzoo.inference.fitting.state_space_fit import Fit
from latentzoo.inference.prediction.forecasting import Predictions
from latentzoo.models.returns import require_columns

_KINDS: dict[str, dict[str, Any]] = {"garch": {}, "gjr": {"o": 1}, "egarch": {"vol": "EGARCH", "o": 1}}
_NOISES = {"gaussian": "normal", "t": "t"}
_NUMBERS_PER_SIMULATED_ROW = 8  # arch's four simulation arrays, and a copy of each


@dataclass(frozen=True)
class Garch(Forecaster):
    """A (1, 1) model with a constant mean, for `backtest`. It is always fitted by maximum likelihood.

    Args:
        kind: `"garch"`, `"gjr"` or `"egarch"`.
        noise: `"gaussian"` or `"t"`.

    Raises:
        DataError: `kind` or `noise` is unknown.
    """

    kind: str = "garch"
    noise: str = "gaussian"

    def __post_init__(self) -> None:
        get_choice("kind", self.kind, _KINDS)
        get_choice("noise", self.noise, _NOISES)

    @property
    def name(self) -> str:
        """The kind, with `-t` for Student-t noise."""
        return f"{self.kind}-t" if self.noise == "t" else self.kind

    def get_observed(self, data: pd.DataFrame) -> pd.DataFrame:
        """Select the observed column.

        Args:
            data: A table with the column `returns`.

        Returns:
            That column as a table, oldest row first.

        Raises:
            DataError: The column is absent, or has a missing value.
        """
        require_columns(data, ["returns"])
        if data["returns"].isna().any():
            raise DataError("GARCH cannot skip a missing return; drop those rows")
        return normalize_table(data)[["returns"]]

    def forecast_window(self, window: Window, previous_fit: Fit | None) -> WindowForecast:
        """Fit the window's training rows, and forecast its later rows.

        Args:
            window: The rows, the number of them to fit, and the horizon.
            previous_fit: Unused, because every window is fitted from arch's starting values.

        Returns:
            The predictions, and the estimates in the data's units.
        """
        from arch import arch_model  # slow to import

        training_row_count = window.training_row_count
        horizon = window.horizon
        returns = window.data["returns"].to_numpy(float)
        scale = returns[:training_row_count].std() or 1.0  # arch's optimizer needs a variance near 1
        model = arch_model(returns / scale, rescale=False, dist=_NOISES[self.noise], **_KINDS[self.kind])
        with warnings.catch_warnings():  # arch changes the warning filters
            result = model.fit(last_obs=training_row_count, disp="off", show_warning=False)
        mean = result.params["mu"]
        df = result.params.get("nu", np.inf)
        noise_scale = np.sqrt(1 - 2 / df)  # gives the noise a variance of 1
        rng = np.random.default_rng(window.seed)

        def sample_noise(shape: Any) -> np.ndarray:
            if self.noise == "t":
                return noise_scale * rng.standard_t(df, shape)
            return rng.standard_normal(shape)

        targets = returns[training_row_count + horizon - 1 :, None] / scale
        target_count = len(targets)
        draw_count = window.draw_count
        if horizon == 1:
            forecast = result.forecast(horizon=1, start=training_row_count - 1)
            variances = forecast.variance.to_numpy()[:target_count]
        else:
            numbers_per_draw = _NUMBERS_PER_SIMULATED_ROW * horizon * (target_count + horizon)
            draw_count = min(draw_count, limits.MAX_STORED_VALUES // numbers_per_draw)
            forecast = result.forecast(
                horizon=horizon,
                start=training_row_count - 1,
                method="simulation",
                simulations=draw_count,
                rng=sample_noise,
            )
            variances = forecast.simulations.variances[:target_count, :, -1]
        residuals = np.broadcast_to(targets - mean, variances.shape)
        log_densities = model.distribution.loglikelihood(
            [df] if self.noise == "t" else [], residuals.ravel(), variances.ravel(), individual=True
        ).reshape(variances.shape)
        scores = special.logsumexp(log_densities, axis=1) - np.log(variances.shape[1] * scale)
        volatilities = scale * np.sqrt(variances)
        draws = scale * mean + volatilities * sample_noise((target_count, draw_count))
        marginals = np.stack(np.broadcast_arrays(scale * mean, noise_scale * volatilities, df), axis=-1)
        predictions = Predictions(draws[..., None], np.column_stack([scores, scores]), marginals[..., None])
        converged = not result.convergence_flag
        status = "converged" if converged else "NOT CONVERGED"
        return WindowForecast(predictions, converged, status, self._rescale_estimates(result.params, scale))

    def _rescale_estimates(self, params: pd.Series, scale: float) -> pd.Series:
        """Convert estimates for `returns / scale` to estimates for `returns`."""
        estimates = params.copy()
        estimates["mu"] *= scale
        if self.kind == "egarch":  # its recursion is for the log-variance
            estimates["omega"] += 2 * np.log(scale) * (1 - params["beta[1]"])
        else:
            estimates["omega"] *= scale**2
        return estimates


def rolling_ols(data: pd.DataFrame, window: int = 250, factors: Sequence[str] = ("Mkt-RF",)) -> pd.DataFrame:
    """Estimate each date's betas by least squares with an intercept, from the `window` rows before it.

    Args:
        data: The columns `returns` and `factors`. A column `RF` is subtracted from `returns`.
        window: The number of complete rows in each regression.
        factors: The names of the regressors.

    Returns:
        The betas, by date and factor; NaN on incomplete rows and before the first full window.

    Raises:
        DataError: A column is absent, or `window` is too short for the number of factors.
    """
    require_count("window", window, len(factors) + 2)
    require_columns(data, ["returns", *factors])
    rows = normalize_table(data).dropna(subset=["returns", *factors])
    design = np.column_stack([np.ones(len(rows)), rows[list(factors)]])
    augmented = np.column_stack([design, rows["returns"] - rows.get("RF", 0.0)])
    cumulative = np.cumulative_sum(design[:, :, None] * augmented[:, None], axis=0, include_initial=True)
    normal_equations = cumulative[window:-1] - cumulative[: -window - 1]
    betas = (np.linalg.pinv(normal_equations[..., :-1]) @ normal_equations[..., -1:])[:, 1:, 0]
    return pd.DataFrame(betas, rows.index[window:], list(factors)).reindex(data.index)
