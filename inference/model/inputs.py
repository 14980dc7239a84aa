"""A DataFrame as the padded arrays that compiled filters take."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from latentzoo._base import limits
from latentzoo._base.errors import DataError
from latentzoo._base.tables import format_row_label

from .layout import ModelLayout

_MIN_PADDING_MULTIPLE = 16  # rows; shorter tables would otherwise compile for nearly every length


class ModelInputs(NamedTuple):
    """The data of a model. Every field has the rows along its first axis; a single row has the same type.

    Attributes:
        observed: Shape (row, observed column), with NaN where a value is missing.
        covariates: Shape (row, covariate).
        lagged: Shape (row, lagged column): each column's latest value before the row.
        dt: Shape (row,): years since the row before.
        is_initial_step: Shape (row,): the state is drawn from the initial distribution, as on all padding.
        is_valid_step: Shape (row,): false on the unobserved rows that pad the end.
        previous_missing: Shape (row, lagged column): the row before lacks the column.
    """

    observed: Any
    covariates: Any
    lagged: Any
    dt: Any
    is_initial_step: Any
    is_valid_step: Any
    previous_missing: Any


def compute_padded_length(row_count: int) -> int:
    """Round `row_count` up to one of eight lengths in each octave, so that new data seldom recompile."""
    multiple = max(_MIN_PADDING_MULTIPLE, 2 ** (row_count.bit_length() - 4))
    return -(-row_count // multiple) * multiple


def choose_block_length(row_count: int, max_length: int) -> int:
    """Return a divisor of the padded `row_count` that is at most `max_length`, or one."""
    if row_count <= max_length:
        return row_count
    return math.gcd(row_count, 2 ** (max(max_length, 1).bit_length() - 1))


def select_block(inputs: ModelInputs, start: Any, length: int) -> ModelInputs:
    """Return `length` consecutive rows from the index `start`, which may be traced."""
    return jax.tree.map(lambda field: jax.lax.dynamic_slice_in_dim(field, start, length), inputs)


def extract_columns(data: pd.DataFrame, names: Sequence[Hashable]) -> np.ndarray:
    """Convert some columns to float64.

    Args:
        data: The table.
        names: The columns, in the order of the result.

    Returns:
        Shape (row, name), with NaN where a value is missing.

    Raises:
        DataError: A value is infinite or not a number.
    """
    values = np.empty((len(data), len(names)))
    try:
        if len(names) > 0 and tuple(names) == tuple(data.columns):
            values[:] = data.to_numpy(float, na_value=np.nan)
        else:
            for index, name in enumerate(names):
                values[:, index] = data[name].to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"the columns {list(names)} must hold numbers: {error}") from None
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise DataError(f"{names[column]!r} is infinite at {format_row_label(data.index[row])}")
    return values


def build_inputs(
    layout: ModelLayout, data: pd.DataFrame, dt: float | np.ndarray, min_length: int = 0
) -> ModelInputs:
    """Convert a table to a model's inputs.

    Args:
        layout: Names the columns that the model reads.
        data: The table, oldest row first.
        dt: Years since the row before: one number, or shape (row,).
        min_length: Pad as if the table had at least this many rows.

    Returns:
        NumPy arrays of the padded length.

    Raises:
        DataError: A value is invalid, a covariate is missing, or the table is above the size limit.
    """
    row_count = len(data)
    limits.require_within(row_count, limits.MAX_ROWS, "rows of data")
    observed = extract_columns(data, layout.observed_columns)
    covariates = extract_columns(data, layout.covariates)
    if np.isnan(covariates).any():
        row, column = np.argwhere(np.isnan(covariates))[0]
        row_label = format_row_label(data.index[row])
        raise DataError(f"covariate {layout.covariates[column]!r} is missing at {row_label}")
    _reject_partly_missing(layout, observed, data.index)
    unlagged = extract_columns(data, layout.lagged_columns)
    lagged, is_unscored = _lag_columns(layout, unlagged)
    observed[is_unscored] = np.nan
    previous_missing = np.ones(lagged.shape, bool)
    previous_missing[1:] = np.isnan(unlagged[:-1])

    positions = np.arange(compute_padded_length(max(row_count, min_length)))
    # Padding repeats the last row's inputs. It restarts the state, which they could drive to infinity.
    source_rows = np.minimum(positions, row_count - 1)
    is_valid_step = positions < row_count
    return ModelInputs(
        observed=np.concatenate([observed, np.full((len(positions) - row_count, observed.shape[1]), np.nan)]),
        covariates=covariates[source_rows],
        lagged=lagged[source_rows],
        dt=dt[source_rows] if isinstance(dt, np.ndarray) else np.full(len(positions), dt),
        is_initial_step=(positions == 0) | ~is_valid_step,
        is_valid_step=is_valid_step,
        previous_missing=previous_missing[source_rows],
    )


def build_blank_inputs(layout: ModelLayout) -> ModelInputs:
    """Return one row of zeros with the shapes that `layout` needs, for tracing."""
    return ModelInputs(
        observed=np.zeros((1, len(layout.observed_columns))),
        covariates=np.zeros((1, len(layout.covariates))),
        lagged=np.zeros((1, len(layout.lagged_columns))),
        dt=np.ones(1),
        is_initial_step=np.ones(1, bool),
        is_valid_step=np.ones(1, bool),
        previous_missing=np.zeros((1, len(layout.lagged_columns)), bool),
    )


def shift_to_next_row[T](inputs: T) -> T:
    """Return a pytree with each row replaced by the next. The last gets the first, an initial step."""
    return jax.tree.map(lambda field: jnp.roll(field, -1, axis=0), inputs)


def mask_observations(row: ModelInputs, mask: Any) -> ModelInputs:
    """Return `row` with the observed columns outside `mask`, of shape (observed column,), missing."""
    return row._replace(observed=jnp.where(mask, row.observed, jnp.nan))


def _lag_columns(layout: ModelLayout, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The latest earlier values, and the rows whose observations need one that does not exist."""
    is_unscored = np.zeros(len(values), bool)
    if not layout.lagged_columns:
        return values, is_unscored
    lagged = pd.DataFrame(values).ffill().shift()
    for name, is_missing in zip(layout.lagged_columns, lagged.isna().to_numpy().T, strict=True):
        if ("previous", name) in layout.transition_reads and is_missing[1:].any():
            raise DataError(f"`transition` reads the previous {name!r}: drop the rows before its first value")
        if ("previous", name) in layout.observation_reads:
            is_unscored |= is_missing
    return np.nan_to_num(lagged.bfill().to_numpy()), is_unscored  # the filler never reaches a result


def _reject_partly_missing(layout: ModelLayout, observed: np.ndarray, index: pd.Index) -> None:
    for group in layout.observation_groups:
        if group.name not in layout.indivisible_groups:
            continue
        is_missing = np.isnan(observed[:, group.span])
        is_partial = is_missing.any(axis=1) & ~is_missing.all(axis=1)
        if is_partial.any():
            raise DataError(
                f"{group.name!r} is partly missing at {format_row_label(index[is_partial.argmax()])}, and "
                "its distribution has no known marginals; give all of its columns on a row, or none"
            )
