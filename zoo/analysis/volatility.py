"""The estimated transition function and the forecast risk of a fit of `sv`, `gprsv` or `gp_vol`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from scipy import special

from latentzoo._base.errors import DataError, InferenceError, ModelError, require_count
from latentzoo.inference.fitting.state_space_fit import Fit, get_ensemble
from latentzoo.inference.model.layout import build_probe_step
from latentzoo.inference.model.parameters import get_parameter_space
from latentzoo.inference.model.paths import simulate_tilted_sums
from latentzoo.inference.model.traced_model import TracedModel
from latentzoo.inference.prediction import summaries
from latentzoo.inference.prediction.tail_risk import compute_tail_risk, compute_weighted_tail_risk
from latentzoo.inference.runtime.compilation import compile_kernel
from latentzoo.inference.runtime.sampling import thin_draws
from latentzoo.models.sv_models import Volatility

_PARAMETER_DRAW_COUNT = 1000  # enough for the edges of a 95% band
_GRID_POINT_COUNT = 80  # enough for a smooth plot
_MIN_TAIL = 0.001  # a smaller probability leaves too few paths in the tail
# Simulated paths: short horizons use the maximum, and long ones at least the minimum.
_MAX_PATH_COUNT = 65_536
_MIN_PATH_COUNT = 8192
_SIMULATED_ROW_BUDGET = 2**21  # paths times horizon, which bounds the time and memory
# Row k's noise is shifted by this fraction of the tail's normal quantile, over √k. The sum to any
# horizon then moves by up to twice the fraction of that quantile, and the weights' variance grows slowly.
_SHIFT_FRACTION = 0.35


def transition_function(
    fit: Fit, log_variances: Sequence[float] | None = None, shock: float = 0.0, level: float = 0.95
) -> pd.DataFrame:
    """Estimate the next log-variance's mean as a function of the current one.

    Inputs and any other state components are zero.

    Args:
        fit: A fit of `sv`, `gprsv` or `gp_vol`.
        log_variances: The points to evaluate; by default, the range of the smoothed state.
        shock: The current return, in standard deviations.
        level: The probability of the band.

    Returns:
        The columns `mean`, `sd`, `lower` and `upper`, by log-variance.

    Raises:
        ModelError: `fit` is of another model.
    """
    if not isinstance(fit.run.state_space, Volatility):
        raise ModelError(f"transition_function needs a fit of sv, gprsv or gp_vol, got {fit.name}")
    if log_variances is None:
        smoothed = fit.states()["log_variance"]
        log_variances = np.linspace(
            smoothed["lower"].min(), smoothed["upper"].max(), _GRID_POINT_COUNT
        ).tolist()
    traced_model = fit.likelihood.traced_model
    grid = np.asarray(log_variances, float)
    cache = traced_model.model.cache
    key = (_evaluate_next_means, traced_model)
    if key not in cache:  # a report evaluates several shocks
        cache[key] = compile_kernel(
            jax.vmap(partial(_evaluate_next_means, traced_model), (0, None, None, None))
        )
    parameter_count = len(get_parameter_space(traced_model).labels)
    thetas = thin_draws(fit.estimation.draws, _PARAMETER_DRAW_COUNT)[:, :parameter_count]
    dt = fit.likelihood.bound_model.host_inputs.dt[0]
    curves = np.asarray(cache[key](thetas, grid, np.float64(shock), dt)).T[..., None]
    return summaries.summarize_paths(curves, pd.Index(grid, name="log_variance"), ["next"], level)["next"]


def _evaluate_next_means(
    traced_model: TracedModel, theta: Array, grid: Array, shock: Array, dt: Array
) -> Array:
    layout = traced_model.layout
    values = {slot.name: slot.extract_array(theta) for slot in layout.parameters}
    program = traced_model.run_program(lambda name, prior: values[name])
    step = build_probe_step(layout, jnp.zeros(()))

    def compute_next_mean(log_variance: Array) -> Array:
        state = layout.unflatten_state(jnp.zeros(layout.dimension)) | {"log_variance": log_variance}
        returns = program.values["mean"] + shock * jnp.exp(log_variance / 2)
        previous = dict.fromkeys(layout.lagged_columns, jnp.zeros(())) | {"returns": returns}
        return program.resolve_transitions(state, replace(step, previous=previous, dt=dt))[
            "log_variance"
        ].mean

    return jax.vmap(compute_next_mean)(grid)


def value_at_risk(
    fit: Fit, horizon: int = 1, tail: float = 0.01, future: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Forecast value at risk and expected shortfall of the returns summed to each coming row, as losses.

    The first row integrates the return's distribution given each simulated state. Later rows use
    importance sampling that shifts the returns towards losses.

    Args:
        fit: A fit of a model that observes `returns`.
        horizon: The number of rows.
        tail: The probability of a loss beyond the value at risk.
        future: As for `Fit.forecast`.

    Returns:
        The columns `var` and `es`, by forecast date.

    Raises:
        DataError: `horizon` or `tail` is out of range.
        ModelError: The model does not observe `returns`.
        InferenceError: The simulated returns are not finite.
    """
    if not _MIN_TAIL <= tail <= 0.5:
        raise DataError(f"tail must be a probability from {_MIN_TAIL} to 0.5, as in 0.01, not {tail!r}")
    if "returns" not in fit.observed:
        raise ModelError(f"value_at_risk needs a model that observes 'returns', got {list(fit.observed)}")
    require_count("horizon", horizon)
    path_count = min(max(_SIMULATED_ROW_BUDGET // horizon, _MIN_PATH_COUNT), _MAX_PATH_COUNT)
    kernel = fit.likelihood.traced_model.get_kernel(
        simulate_tilted_sums, "returns", _SHIFT_FRACTION * special.ndtri(tail)
    )
    (sums, log_weights, marginals), index = get_ensemble(fit).run_forecast_kernel(
        kernel, horizon, future, path_count
    )
    if not np.isfinite(sums).all():
        raise InferenceError(f"the returns simulated over horizon={horizon} are not finite")
    risk = pd.DataFrame(compute_weighted_tail_risk(sums, log_weights, tail)._asdict(), index)
    if (marginals[..., 1] > 0).all():
        risk.iloc[0] = np.ravel(compute_tail_risk(sums[:1], marginals, tail))
    return risk
