"""What a result needs to know about its state-space model once the model's code is unavailable."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from latentzoo.inference.model.binding import BoundModel
from latentzoo.inference.model.parameters import get_parameter_space


@dataclass(frozen=True)
class VariableSchema:
    """A parameter or a deterministic quantity, with the size and the name of each of its axes."""

    name: str
    shape: list[int]
    dimension_names: list[str]


@dataclass(frozen=True, kw_only=True)
class StateSpaceSchema:
    """The sizes and names of a model that is bound to data.

    Attributes:
        variables: In the order of the rows of the estimates.
        observed_columns: Columns that the model observes.
        covariate_columns: Columns that it only reads.
        parameter_count: Number of free unconstrained coordinates.
        observed_row_count: Number of rows on which anything is observed.
        observed_value_count: Number of observations that enter the likelihood.
        diffuse_count: Number of state coordinates with a diffuse initial distribution.
    """

    variables: list[VariableSchema]
    observed_columns: list[Hashable]
    covariate_columns: list[Hashable]
    parameter_count: int
    observed_row_count: int
    observed_value_count: int
    diffuse_count: int


def build_schema(bound_model: BoundModel) -> StateSpaceSchema:
    """Return the schema of the model and data in `bound_model`."""
    layout = bound_model.traced_model.layout
    variables = []
    for slot in (*layout.parameters, *layout.deterministic_sites):
        plate_names = layout.plate_names.get(slot.name, {})  # by negative axis
        rank = len(slot.shape)
        dimension_names = [plate_names.get(axis - rank, f"{slot.name}_dim_{axis}") for axis in range(rank)]
        variables.append(VariableSchema(slot.name, list(slot.shape), dimension_names))
    observed_mask = ~np.isnan(bound_model.host_inputs.observed[: len(bound_model.data)])
    return StateSpaceSchema(
        variables=variables,
        observed_columns=list(layout.observed_columns),
        covariate_columns=list(layout.covariates),
        parameter_count=get_parameter_space(bound_model.traced_model).dimension,
        observed_row_count=int(observed_mask.any(axis=1).sum()),
        observed_value_count=int(observed_mask.sum()),
        diffuse_count=int(bound_model.traced_model.structure.is_diffuse.sum()),
    )
