"""Applies `Model.prepare` and `Model.unit` to a table whose observed columns are yet to be simulated."""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError

from .model import Model
from .tracing import trace_layout

_PLACEHOLDER = 1.0  # for an observed value: not missing, and valid in a logarithm or a ratio
_MAX_NEWTON_ITERATIONS = 100
_FINITE_DIFFERENCE_STEP = 1e-6  # relative
_TOLERANCE = 1e-10  # relative to a column's largest value

# What `prepare` raises when its table lacks a column.
_MISSING_COLUMN_ERRORS = (KeyError, AttributeError)


class Template(NamedTuple):
    source: pd.DataFrame
    prepared: pd.DataFrame
    unit: float


def prepare_template(model: Model, rows: pd.DataFrame) -> Template:
    """Prepare the rows of a simulation as `bind_data` prepares data.

    Args:
        model: The model to simulate.
        rows: Dates and covariates. Any values of the observed columns only determine the unit.

    Returns:
        The table before and after `prepare`, with placeholders in the observed columns, and the unit.
        The unit is 1 if `Model.unit` needs observed values that `rows` lacks.
    """
    source = rows.copy(deep=False)
    source.attrs = {**rows.attrs, **model.attrs}
    if model.prepare is None and model.unit is None:
        return Template(source, source, 1.0)
    observed = _list_observed_columns(model, tuple(rows.columns))
    for name in observed:
        source[name] = _PLACEHOLDER
    prepared = source
    if model.prepare:
        # If it derives an observed column from one that `rows` lacks, the program can still be simulated.
        with suppress(*_MISSING_COLUMN_ERRORS):
            prepared = model.prepare(source.copy())
    return Template(source, prepared, _infer_unit(model, rows, source, observed))


def _list_observed_columns(model: Model, columns: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    key = (_list_observed_columns, columns)
    if key not in model.cache:
        model.cache[key] = trace_layout(
            model, {"columns": columns, "unit": 1.0}, is_simulation=True
        ).observed_columns
    return model.cache[key]


def _infer_unit(
    model: Model, rows: pd.DataFrame, source: pd.DataFrame, observed: Sequence[Hashable]
) -> float:
    if model.unit is None:
        return 1.0
    table = source.copy()
    for name in observed:
        table[name] = rows.get(name, np.nan)
    unit = math.nan
    with suppress(ValueError, *_MISSING_COLUMN_ERRORS):  # such as round(nan)
        unit = model.unit(model.prepare(table) if model.prepare else table)
    return unit if 0 < unit < math.inf else 1.0


def build_source_table(
    model: Model, template: pd.DataFrame, target: pd.DataFrame, observed: Sequence[Hashable]
) -> pd.DataFrame | None:
    """Find a table that the model's `prepare` turns into the simulated one.

    Args:
        model: The simulated model.
        template: `Template.source`.
        target: The inputs and simulated observations, as the program reads them.
        observed: The names of the simulated columns.

    Returns:
        The table, with the `attrs` of `target`; None unless `prepare` is invertible value by value.
    """
    if model.prepare is None:
        return target
    columns = list(observed)
    needed_columns = [name for name in target.columns if name in template.columns]
    for candidate in (template[needed_columns], template.copy()):
        candidate.attrs = target.attrs
        with suppress(DataError, *_MISSING_COLUMN_ERRORS):
            source = _invert_prepare(model.prepare, candidate, target[columns])
            if _is_close(model.prepare(source.copy()).reindex(target.index)[target.columns], target).all():
                return source
    return None


def _is_close(actual: pd.DataFrame | np.ndarray, expected: pd.DataFrame) -> np.ndarray:
    values = expected.to_numpy(float)
    tolerance = _TOLERANCE * np.nanmax(np.abs(values), axis=0)
    return np.isclose(np.asarray(actual, float), values, rtol=0, atol=tolerance, equal_nan=True)


def _invert_prepare(
    prepare: Callable[[pd.DataFrame], pd.DataFrame], template: pd.DataFrame, target: pd.DataFrame
) -> pd.DataFrame:
    """Solve for each value of the columns of `target` separately, by a damped Newton iteration."""

    def fill_template(values: np.ndarray) -> pd.DataFrame:
        table = template.copy()
        table[target.columns] = pd.DataFrame(values, target.index, target.columns)
        return table

    def evaluate(values: np.ndarray) -> np.ndarray:
        return prepare(fill_template(values)).reindex(target.index)[target.columns].to_numpy(float)

    expected = target.to_numpy(float)
    with np.errstate(all="ignore"):  # trial values may be outside the domain of `prepare`
        if _is_close(evaluate(expected), target).all():
            return fill_template(expected)
        values = np.full(expected.shape, _PLACEHOLDER)
        actual = evaluate(values)
        damping = np.ones(expected.shape)
        for _ in range(_MAX_NEWTON_ITERATIONS):
            if _is_close(actual, target).all():
                break
            increment = _FINITE_DIFFERENCE_STEP * np.where(values == 0, 1.0, np.abs(values))
            slope = (evaluate(values + increment) - actual) / increment
            step = np.nan_to_num(damping * (expected - actual) / slope, posinf=0.0, neginf=0.0)
            trial = evaluate(values + step)
            is_improved = np.abs(trial - expected) < np.abs(actual - expected)
            values = np.where(is_improved, values + step, values)
            actual = np.where(is_improved, trial, actual)
            damping = np.where(is_improved, 1.0, damping / 2)
    return fill_template(values)
