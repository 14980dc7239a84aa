"""Where each parameter, state component and observed series lies in the flat vectors that filters use."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions.constraints import Constraint

from .declaration import Key, Step, list_columns

UNNAMED_STATE = "state"  # the component name of a state that is not a dict

type ColumnRead = tuple[str, Hashable]  # the `Step` attribute, "data" or "previous", and the column


@dataclass(frozen=True)
class Slot:
    """A named array's position in a flat vector."""

    name: Any
    shape: tuple[int, ...]
    offset: int
    is_discrete: bool = False

    @cached_property
    def span(self) -> slice:
        return slice(self.offset, self.offset + math.prod(self.shape))

    @property
    def labels(self) -> list[str]:
        """One label for each element, such as `loading[0, 1]`."""
        return [f"{self.name}{list(index) or ''}" for index in np.ndindex(self.shape)]

    def extract_array(self, flat: Any) -> Any:
        """Return this slot's array, of shape `self.shape`, from the vector `flat`."""
        values = flat[self.span].reshape(self.shape)
        return values.astype(int) if self.is_discrete else values


def build_slots(shapes: dict[Any, tuple[int, ...]], discrete_names: Sequence[Any] = ()) -> tuple[Slot, ...]:
    """Return consecutive slots for the arrays in `shapes`, of which `discrete_names` hold integers."""
    offsets = np.cumsum([0, *map(math.prod, shapes.values())])
    return tuple(
        Slot(name, shape, int(offset), name in discrete_names)
        for (name, shape), offset in zip(shapes.items(), offsets, strict=False)
    )


def count_elements(slots: Sequence[Slot]) -> int:
    """Return the length of the vector that consecutive `slots` fill."""
    return slots[-1].span.stop if slots else 0


def list_labels(slots: Sequence[Slot]) -> list[str]:
    """Return the label of every element of `slots`, in order."""
    return [label for slot in slots for label in slot.labels]


def flatten_arrays(arrays: Sequence[Any]) -> Array:
    """Return the elements of `arrays` as one float vector."""
    return jnp.concatenate([jnp.zeros(0), *(jnp.asarray(array, float).ravel() for array in arrays)])


def key_by_component(declared: Any, has_named_components: bool) -> dict[str, Any]:
    """Return a model's `initial`, or its transition's result, as a dict by component name."""
    return declared if has_named_components else {UNNAMED_STATE: declared}


@dataclass(frozen=True)
class ModelLayout:
    """The names and shapes of a model on given columns.

    Attributes:
        parameters: The free parameters, which make up `theta`.
        penalized_names: Parameters whose prior also counts in maximum likelihood.
        plate_names: The plates around each parameter, by axis from the right.
        deterministic_sites: The program's `numpyro.deterministic` sites.
        components: The state's components.
        has_named_components: Whether the user's state is a dict.
        observation_groups: One slot for each observed distribution.
        indivisible_groups: Groups without known marginals, which cannot be partly missing.
        observation_supports: Each group's support, where no argument changes it.
        derived: The quantities that `StateSpace.derived` returns.
        covariates: Columns read through `step.data`.
        lagged_columns: Columns read through `step.previous`.
        transition_reads: The columns that `transition` reads.
        observation_reads: The columns that `observe` and the links read.
    """

    parameters: tuple[Slot, ...]
    penalized_names: tuple[str, ...]
    plate_names: dict[str, dict[int, str]]
    deterministic_sites: tuple[Slot, ...]
    components: tuple[Slot, ...]
    has_named_components: bool
    observation_groups: tuple[Slot, ...]
    indivisible_groups: frozenset[Key]
    observation_supports: tuple[Constraint | None, ...]
    derived: tuple[Slot, ...]
    covariates: tuple[Hashable, ...]
    lagged_columns: tuple[Hashable, ...]
    transition_reads: frozenset[ColumnRead]
    observation_reads: frozenset[ColumnRead]

    @cached_property
    def observed_columns(self) -> tuple[Hashable, ...]:
        return tuple(name for group in self.observation_groups for name in list_columns(group.name))

    @cached_property
    def dimension(self) -> int:
        """The length of the flat state."""
        return count_elements(self.components)

    def unflatten_state(self, flat: Any) -> Any:
        """Return a state of shape (dimension,) in the form that the user declared."""
        if self.has_named_components:
            return {component.name: component.extract_array(flat) for component in self.components}
        return self.components[0].extract_array(flat)


def build_probe_step(layout: ModelLayout, value: Any) -> Step:
    """Return a row on which `dt` and every column that the model reads have the scalar `value`."""
    columns = dict.fromkeys(layout.covariates + layout.lagged_columns, value)
    return Step(columns, columns, value, dict.fromkeys(layout.lagged_columns, jnp.isnan(value)))
