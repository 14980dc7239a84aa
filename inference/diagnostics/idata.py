"""Results as the labelled arrays that ArviZ reads. xarray is slow to import, so that is deferred."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.inference.estimation.results import StateSpaceResult, TopicResult
from latentzoo.inference.estimation.schema import StateSpaceSchema

if TYPE_CHECKING:
    import xarray as xr

_SAMPLE_DIMENSIONS = ("chain", "draw")
_TOPIC_DIMENSIONS = ("topic", "rank")

# The names of a variable's dimensions after chain and draw, and its values.
type _Variable = tuple[Sequence[str], np.ndarray]


def build_data_tree(
    groups: Mapping[str, xr.Dataset], model_name: str, method: str, seed: int, status: str
) -> xr.DataTree:
    """Return the tree of `groups`, with the other arguments as its attributes."""
    import xarray as xr

    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {"model": model_name, "method": method, "seed": seed, "status": status}
    return tree


def build_state_space_groups(
    result: StateSpaceResult, schema: StateSpaceSchema, data: pd.DataFrame
) -> dict[str, xr.Dataset]:
    """Convert the result for a state-space model.

    There is no `log_likelihood` group: one-step densities are not the terms that leave-one-out needs.

    Args:
        result: What the estimator returned.
        schema: The model's variables and columns.
        data: The table as the model observed it.

    Returns:
        ArviZ's groups by name.
    """
    variables: dict[str, _Variable] = {}
    start = 0
    for variable in schema.variables:
        stop = start + math.prod(variable.shape)
        values = result.draws[..., start:stop].reshape(*result.draws.shape[:2], *variable.shape)
        variables[_escape_name(variable.name)] = (list(map(_escape_name, variable.dimension_names)), values)
        start = stop
    about = "posterior draws" if result.posterior else "draws from the normal approximation at the maximum"
    groups = {
        "posterior": _build_draws_group(variables, {}, about=about, status=result.status),
        "observed_data": build_series_group(data, schema.observed_columns),
    }
    if result.sample_stats:
        sample_stats = {name: ((), values) for name, values in result.sample_stats.items()}
        groups["sample_stats"] = _build_draws_group(sample_stats, {})
    if schema.covariate_columns:
        groups["constant_data"] = build_series_group(data, schema.covariate_columns)
    return groups


def build_topic_groups(
    result: TopicResult, method: str, topic_names: Sequence[str], vocabulary: pd.Index
) -> dict[str, xr.Dataset]:
    """Convert the result for a topic model.

    Args:
        result: What the estimator returned.
        method: `"mle"`, `"mcmc"` or `"smc"`.
        topic_names: The label of each topic.
        vocabulary: The words that `result.monitored_words` indexes.

    Returns:
        ArviZ's groups by name.
    """

    def label_dimensions(arrays: Mapping[str, np.ndarray]) -> dict[str, _Variable]:
        if method == "smc" and not result.has_independent_runs:  # particles are not chains
            arrays = {name: values.reshape(1, -1, *values.shape[2:]) for name, values in arrays.items()}
        return {name: (_TOPIC_DIMENSIONS[: values.ndim - 2], values) for name, values in arrays.items()}

    words = vocabulary.to_numpy(str)[result.monitored_words]
    coords = {"topic": topic_names, "word": (_TOPIC_DIMENSIONS, words)}
    about = "draws from the variational approximation of each start" if method == "mle" else "posterior draws"
    return {
        "posterior": _build_draws_group(
            label_dimensions(result.draws), coords, about=about, status=result.status
        ),
        "sample_stats": _build_draws_group(label_dimensions(result.sample_stats), {}),
    }


def build_series_group(data: pd.DataFrame, columns: Sequence[Hashable]) -> xr.Dataset:
    """Return the `columns` of `data` as variables along the time dimension."""
    import xarray as xr

    dimension, labels = _build_time_coordinate(data.index)
    variables = {
        _escape_name(column): (dimension, data[column].to_numpy(float, na_value=np.nan)) for column in columns
    }
    return xr.Dataset(variables, {dimension: labels})


def build_replicates_group(
    replicates: np.ndarray, index: pd.Index, columns: Sequence[Hashable]
) -> xr.Dataset:
    """Return simulated data of shape (rows, draws, series) as one chain with these labels."""
    dimension, labels = _build_time_coordinate(index)
    variables = {
        _escape_name(column): ([dimension], replicates[..., position].T[None])
        for position, column in enumerate(columns)
    }
    return _build_draws_group(variables, {dimension: labels})


def _escape_name(label: Hashable) -> str:
    """Replace slashes, which would split a DataTree's path."""
    return str(label).replace("/", "∕")


def _build_time_coordinate(index: pd.Index) -> tuple[str, np.ndarray]:
    if isinstance(index, pd.DatetimeIndex):
        return "date", index.tz_localize(None).to_numpy()
    return "row", np.arange(len(index))


def _build_draws_group(
    variables: Mapping[str, _Variable], coords: dict[str, Any], **attrs: Any
) -> xr.Dataset:
    import xarray as xr

    arrays = {
        name: ((*_SAMPLE_DIMENSIONS, *dimensions), values) for name, (dimensions, values) in variables.items()
    }
    group = xr.Dataset(arrays, coords)
    positions = {name: np.arange(size) for name, size in group.sizes.items() if name not in coords}
    return group.assign_coords(positions).assign_attrs(
        sample_dims=list(_SAMPLE_DIMENSIONS), inference_library="latentzoo", **attrs
    )
