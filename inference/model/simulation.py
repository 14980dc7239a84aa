"""`simulate`: a table of data, with its true states, from a model."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from latentzoo._base import limits
from latentzoo._base.errors import DataError, ModelError
from latentzoo.inference.timeseries.frequency import compute_row_lengths

from .binding import BoundModel, validate_model_and_data
from .inputs import build_inputs
from .layout import list_labels
from .model import Model
from .parameters import get_parameter_space
from .paths import simulate_paths
from .preparation import build_source_table, prepare_template
from .traced_model import trace_model
from .validation import validate_model


@dataclass(frozen=True)
class Simulation:
    """Simulated data, ready to fit, with the states and parameters that made them."""

    data: pd.DataFrame
    states: pd.DataFrame
    params: dict[str, Any]


@dataclass(frozen=True)
class Simulator:
    """A model bound to the rows on which it is simulated.

    Attributes:
        bound_model: Its `source` is the table before `Model.prepare`. Observed columns hold placeholders.
    """

    bound_model: BoundModel

    @classmethod
    def from_rows(cls, model: Model, rows: int | pd.Index | pd.DataFrame) -> Simulator:
        """Apply the model's `prepare` and `unit` to `rows`, which are as for `simulate`."""
        if not isinstance(rows, pd.DataFrame):
            row_count = rows if isinstance(rows, int) else len(rows)
            limits.require_within(row_count, limits.MAX_ROWS, "rows to simulate")
            rows = pd.DataFrame(index=pd.RangeIndex(rows) if isinstance(rows, int) else rows)
        source, prepared, unit = prepare_template(model, validate_model_and_data(model, rows))
        dt = compute_row_lengths(prepared.index, model.clock)
        traced_model = trace_model(
            model, prepared.columns, isinstance(dt, float), is_simulation=True, unit=unit
        )
        layout = traced_model.layout
        if traced_model.structure.is_diffuse.any():
            raise ModelError("a Diffuse start cannot be simulated; give the model a proper one")
        inputs = [
            name
            for name in dict.fromkeys(layout.covariates + layout.lagged_columns)
            if name not in layout.observed_columns
        ]
        if absent := [name for name in inputs if name not in prepared.columns]:
            raise DataError(f"the model reads {absent[0]!r}; give `rows` as a table that has it")
        columns = pd.Index([*inputs, *layout.observed_columns], tupleize_cols=False)
        table = prepared[inputs].reindex(columns=columns, fill_value=0.0)
        return cls(BoundModel(traced_model, table, build_inputs(layout, table, dt), source))

    def simulate_prepared(self, params: Mapping[str, Any] | None, seed: int) -> Simulation:
        """Simulate the table that the program observes, which is the one after `Model.prepare`."""
        traced_model = self.bound_model.traced_model
        layout = traced_model.layout
        if params is None:
            space = get_parameter_space(traced_model)
            theta = space.constrain_point(space.sample_points(seed + 1, 1)[0])
        else:
            theta = traced_model.pack_params(params)
        data = self.bound_model.data.copy()
        simulated = traced_model.get_kernel(simulate_paths, False)(
            theta, self.bound_model.inputs, np.zeros((1, layout.dimension)), seed
        )
        states, observations = (np.asarray(array)[: len(data), 0] for array in simulated)
        if not (np.isfinite(states).all() and np.isfinite(observations).all()):
            validate_model(self.bound_model, theta, check_data=False)
            raise ModelError(f"the simulation overflows with {traced_model.unpack_params(theta)}")
        data[list(layout.observed_columns)] = observations
        data.attrs = {**self.bound_model.source.attrs, "simulated": True}
        state_names = list_labels(layout.components) + list_labels(layout.derived)
        return Simulation(
            data, pd.DataFrame(states, data.index, state_names), traced_model.unpack_params(theta)
        )

    def simulate_source(self, params: Mapping[str, Any] | None, seed: int) -> Simulation:
        """Simulate the table that `fit` takes, which is the one before `Model.prepare`."""
        simulation = self.simulate_prepared(params, seed)
        traced_model = self.bound_model.traced_model
        source = build_source_table(
            traced_model.model, self.bound_model.source, simulation.data, traced_model.layout.observed_columns
        )
        if source is None:
            warnings.warn(
                f"{traced_model.model.name}: `prepare` has no inverse, so the data are simulated "
                "as it would return them; fit them with dataclasses.replace(model, prepare=None)",
                stacklevel=3,
            )
            return simulation
        return Simulation(source, simulation.states, simulation.params)


def simulate(
    model: Model, params: Mapping[str, Any] | None, rows: int | pd.Index | pd.DataFrame, *, seed: int = 0
) -> Simulation:
    """Simulate a model.

    Args:
        model: A state-space model. Its `prepare` and `unit` are applied to `rows`, as in `fit`.
        params: The parameters, or None to draw them from their priors.
        rows: A number of rows, their dates, or a table whose dates, covariates and unit are used.
            `step.previous` of a simulated column is zero on the first row.
        seed: The random seed.

    Returns:
        The data, in the form that `fit` takes, with the true states and parameters.

    Raises:
        DataError: `rows` lacks a column that the model reads.
        ModelError: The model has a `Diffuse` start, or the simulation is not finite.
    """
    return Simulator.from_rows(model, rows).simulate_source(params, seed)
