"""A traced model bound to one table of data."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError, ModelError
from latentzoo._base.periods import SATURDAY
from latentzoo._base.tables import format_row_label, normalize_table
from latentzoo.inference.runtime.batching import (
    Axes,
    build_batch_function,
    choose_batch_size,
    run_in_batches,
    should_vectorize,
)
from latentzoo.inference.runtime.compilation import use_cpu
from latentzoo.inference.timeseries.frequency import compute_row_lengths

from .declaration import list_columns
from .inputs import ModelInputs, build_inputs
from .model import Model, TopicModel
from .traced_model import TracedModel, trace_model


@dataclass(frozen=True, eq=False)
class BoundModel:
    """A model with its data, as `bind_data` returns it.

    Attributes:
        traced_model: The model on the columns of `data`.
        data: The table as the model observes it, after `Model.prepare`.
        host_inputs: `data` as padded NumPy arrays.
        source: The table as the user gave it, oldest row first.
    """

    traced_model: TracedModel
    data: pd.DataFrame
    host_inputs: ModelInputs
    source: pd.DataFrame

    @cached_property
    def inputs(self) -> ModelInputs:
        """`host_inputs` as JAX arrays, which a kernel reads without copying."""
        with use_cpu():
            return jax.device_put(self.host_inputs)

    @cached_property
    def is_complete(self) -> bool:
        """Whether no observation is missing."""
        return not np.isnan(self.host_inputs.observed[: len(self.data)]).any()

    def run_batched(
        self,
        function: Callable[..., Any],
        options: tuple[Hashable, ...],
        arguments: tuple[Any, ...],
        axes: Axes = (0,),
        values_per_row: int = 1,
    ) -> Any:
        """Run many calls of a kernel in few dispatches.

        Args:
            function: As for `TracedModel.get_kernel`.
            options: Its static arguments.
            arguments: `theta` of shape (call, parameter), then the arguments that follow the inputs.
            axes: Which of `arguments` have the calls along their first axis.
            values_per_row: The memory of one call, in values for each row, which limits the batch size.

        Returns:
            The results, stacked along a first axis.
        """
        thetas, *other_arguments = arguments
        kernel_axes = (0, None, *axes[1:])
        vectorized = should_vectorize(len(thetas))
        kernel = self.traced_model.compile_shared(
            function,
            options,
            (build_batch_function, kernel_axes, vectorized),
            theta_position=1,
            vectorized=vectorized,
        )
        batch_size = choose_batch_size(len(self.host_inputs.is_valid_step), values_per_row, vectorized)
        return run_in_batches(kernel, (thetas, self.inputs, *other_arguments), kernel_axes, batch_size)

    def run_calls(
        self,
        function: Callable[..., Any],
        options: tuple[Hashable, ...],
        calls: list[Any],
        values_per_row: int,
    ) -> list[Any]:
        """Run calls that are too long to gain from a batch on a CPU; an accelerator still vectorizes them.

        Args:
            function: As for `TracedModel.get_kernel`.
            options: Its static arguments.
            calls: For each call, `theta` and the arguments that follow the inputs.
            values_per_row: As for `run_batched`.

        Returns:
            Each call's result.
        """
        if not should_vectorize(len(calls)):
            kernel = self.traced_model.get_kernel(function, *options)
            return [kernel(theta, self.inputs, *arguments) for theta, *arguments in calls]
        columns = list(zip(*calls, strict=True))
        axes = (0, *(None if all(value is column[0] for value in column) else 0 for column in columns[1:]))
        arguments = tuple(
            column[0] if axis is None else jax.tree.map(lambda *leaves: np.array(leaves), *column)
            for column, axis in zip(columns, axes, strict=True)
        )
        leaves, tree = jax.tree.flatten(self.run_batched(function, options, arguments, axes, values_per_row))
        return [jax.tree.unflatten(tree, call_leaves) for call_leaves in zip(*leaves, strict=True)]

    def require_supported(self, is_supported: np.ndarray) -> None:
        """Raise a DataError for the first false in `is_supported`, of shape (row, observed column)."""
        unsupported = np.argwhere(~is_supported[: len(self.data)])
        if len(unsupported):
            row, column = unsupported[0]
            raise DataError(
                f"{self.traced_model.layout.observed_columns[column]!r} is "
                f"{self.host_inputs.observed[row, column]:g} at {format_row_label(self.data.index[row])}, "
                "which is outside the support of its distribution"
            )


def validate_model_and_data(model: Model, data: pd.DataFrame) -> pd.DataFrame:
    """Return `data` as `normalize_table` does, after checking both arguments' types.

    Raises:
        ModelError: `model` is not a state-space model.
        DataError: `data` is not a table, or has no rows.
    """
    if not isinstance(model, Model):
        raise ModelError(
            f"model is a {type(model).__name__}, not a model: decorate the function with @lz.model, or call "
            "a zoo model"
        )
    if isinstance(model, TopicModel):
        raise ModelError(f"this function is for state-space models, and {model.name} is a topic model")
    data = normalize_table(data)
    if len(data) == 0:
        raise DataError("the data have no rows")
    return data


def bind_data(model: Model, data: pd.DataFrame, min_length: int = 0, unit: float | None = None) -> BoundModel:
    """Bind a state-space model to a table.

    Args:
        model: The declaration.
        data: The user's table.
        min_length: Pad to this many rows, so that shorter tables share their compiled code.
        unit: Overrides `model.unit(data)`.

    Returns:
        The bound model.

    Raises:
        ModelError: The declaration is invalid, or reads a column that the data lack.
        DataError: A value is invalid or outside its distribution's support.
    """
    source = validate_model_and_data(model, data).copy(deep=False)
    data = model.prepare(source) if model.prepare else source
    dt = compute_row_lengths(data.index, model.clock, source.attrs.get("use_local_time", False))
    if unit is None:
        unit = model.unit(data) if model.unit else 1.0
    traced_model = trace_model(model, data.columns, isinstance(dt, float), unit=unit)
    if model.added:
        _reject_weekend_rows(traced_model, data)
    bound_model = BoundModel(
        traced_model, data, build_inputs(traced_model.layout, data, dt, min_length), source
    )
    _check_fixed_supports(bound_model)
    return bound_model


def _check_fixed_supports(bound_model: BoundModel) -> None:
    """Catch a negative count, say, before each filter in turn is compiled and fails on it."""
    layout = bound_model.traced_model.layout
    if all(support is None for support in layout.observation_supports):
        return
    observed = bound_model.host_inputs.observed
    is_supported = np.ones(observed.shape, bool)
    for group, support in zip(layout.observation_groups, layout.observation_supports, strict=True):
        if support is not None:
            values = observed[:, group.span]
            is_supported[:, group.span] = np.isnan(values) | support(values)
    bound_model.require_supported(is_supported)


def _reject_weekend_rows(traced_model: TracedModel, data: pd.DataFrame) -> None:
    """Catch an outer join, which would give the state a step on every day that has news."""
    if not isinstance(data.index, pd.DatetimeIndex):
        return
    added_columns = {name for key, _ in traced_model.model.added for name in list_columns(key)}
    market_columns = [name for name in traced_model.layout.observed_columns if name not in added_columns]
    is_trading_day = data[market_columns].notna().any(axis=1)
    is_weekend = data.index.day_of_week >= SATURDAY
    trades_on_weekdays_only = is_trading_day.any() and not is_trading_day[is_weekend].any()
    if trades_on_weekdays_only and 0 < is_weekend.sum() < (~is_weekend).sum():
        raise DataError(
            f"{format_row_label(data.index[is_weekend][0])} is a weekend row for an added series alone; use "
            "latentzoo.join(data, series), which moves each value to the next market close"
        )
