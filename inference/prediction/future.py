"""The rows to forecast: their dates, and the covariates that the user gives for them."""

from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from latentzoo._base import limits
from latentzoo._base.errors import DataError
from latentzoo._base.markets import get_market
from latentzoo._base.tables import format_row_label, normalize_table
from latentzoo.inference.model.binding import BoundModel
from latentzoo.inference.model.inputs import ModelInputs, build_inputs
from latentzoo.inference.timeseries.appending import match_time_zone
from latentzoo.inference.timeseries.extension import extend_index
from latentzoo.inference.timeseries.frequency import compute_row_lengths


class FutureRows(NamedTuple):
    """The model's inputs on the rows to forecast, and those rows' labels."""

    inputs: ModelInputs
    row_labels: pd.Index


def build_future_rows(
    bound_model: BoundModel, horizon: int, future: pd.DataFrame | None, values_per_row: int
) -> FutureRows:
    """Build the model's inputs for the rows to forecast.

    Args:
        bound_model: The model and the rows so far.
        horizon: The number of rows to forecast.
        future: Their covariates, in any form that `normalize_table` takes. Its dates label the rows.
        values_per_row: The number of values that the forecast will hold for each row.

    Returns:
        The inputs, with `horizon` rows, and the rows' labels.

    Raises:
        DataError: `horizon` is invalid, or `future` lacks a covariate or does not follow the data.
    """
    if not isinstance(horizon, int | np.integer) or horizon < 1:
        raise DataError(f"the horizon must be a whole number of rows, at least 1, not {horizon!r}")
    limits.require_within(horizon, limits.MAX_ROWS, "rows to forecast")
    limits.require_within(horizon * values_per_row, limits.MAX_STORED_VALUES, "numbers in the forecast")
    future = pd.DataFrame(index=range(horizon)) if future is None else normalize_table(future)
    if len(future) != horizon:
        raise DataError(f"`future` has {len(future)} rows, but the horizon is {horizon}")
    _validate_covariates(bound_model, future)
    index = _label_rows(bound_model, future)
    extended_data = _extend_data(bound_model, future.set_axis(index))
    if bound_model.traced_model.has_constant_dt:
        dt = bound_model.host_inputs.dt[0]
    else:
        dt = compute_row_lengths(extended_data.index, "calendar")
    inputs = build_inputs(bound_model.traced_model.layout, extended_data, dt)
    start = len(bound_model.data)
    return FutureRows(jax.tree.map(lambda field: field[start : start + horizon], inputs), index)


def _validate_covariates(bound_model: BoundModel, future: pd.DataFrame) -> None:
    layout = bound_model.traced_model.layout
    required_columns = list(layout.covariates)
    if len(future) > 1:  # the first row's lags are in the data
        required_columns += [name for name in layout.lagged_columns if name not in layout.observed_columns]
    for name in required_columns:
        if name in bound_model.source and name not in future:
            raise DataError(f"the model reads {name!r}, so give its next values as forecast(h, future=...)")


def _extend_data(bound_model: BoundModel, future: pd.DataFrame) -> pd.DataFrame:
    """Append the covariates in `future` to the data, after the model's `prepare` if it has one."""
    layout = bound_model.traced_model.layout
    prepare = bound_model.traced_model.model.prepare
    covariates = future.drop(columns=list(layout.observed_columns), errors="ignore")
    extended_data = pd.concat([bound_model.data, covariates])
    if not prepare or not (layout.covariates or layout.lagged_columns):
        return extended_data
    source = bound_model.source
    new_rows = extended_data.iloc[len(bound_model.data) :].reindex(columns=source.columns)
    extended_source = pd.concat([source, new_rows])
    extended_source.attrs = source.attrs
    return prepare(extended_source)


def _label_rows(bound_model: BoundModel, future: pd.DataFrame) -> pd.Index:
    past = bound_model.data.index
    if not (isinstance(future.index, pd.DatetimeIndex) and isinstance(past, pd.DatetimeIndex)):
        return extend_index(past, len(future), get_market(bound_model.source.attrs))
    dates = match_time_zone(future.index, past)
    if dates[0] <= past[-1]:
        raise DataError(f"the dates of `future` must rise, and come after {format_row_label(past[-1])}")
    return dates
