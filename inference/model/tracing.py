"""Finds a model's layout by abstract evaluation of its program, and names any mistake in the declaration."""

from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution

from latentzoo._base import limits
from latentzoo._base.errors import ModelError, format_choices

from .declaration import Diffuse, Key, Stationary, Step, list_columns
from .distributions import get_fixed_support, has_marginals
from .layout import (
    UNNAMED_STATE,
    ColumnRead,
    ModelLayout,
    Slot,
    build_slots,
    count_elements,
    key_by_component,
)
from .model import Model
from .modifications import is_function
from .program import StateSpaceTrace, describe_type


class _ColumnRecorder:
    """Replaces `step.data` or `step.previous`, and records which columns are read."""

    def __init__(
        self, attribute: str, valid_names: Sequence[Hashable] | None, value: Array, reads: list[ColumnRead]
    ) -> None:
        self._attribute = attribute
        self._valid_names = valid_names
        self._value = value
        self._reads = reads

    def __getitem__(self, name: Hashable) -> Array:
        if self._valid_names is not None and name not in self._valid_names:
            suggestion = format_choices(name, self._valid_names)
            raise ModelError(f"step.{self._attribute}[{name!r}]: no such column; {suggestion}")
        self._reads.append((self._attribute, name))
        return self._value


def trace_layout(model: Model, arguments: dict[str, Any], is_simulation: bool = False) -> ModelLayout:
    """Trace a model without computing anything.

    Args:
        model: The declaration.
        arguments: `columns` and `unit`, for a program that takes them.
        is_simulation: Accept columns that the data lack, since a simulation creates them.

    Returns:
        The model's names and shapes.

    Raises:
        ModelError: The declaration is invalid, or reads a column that the data lack.
        DataError: The state's dimension is above the limit.
    """
    layouts: list[ModelLayout] = []
    valid_names = None if is_simulation else arguments["columns"]
    jax.eval_shape(
        lambda tracer: layouts.append(_build_layout(model, arguments, valid_names, tracer)), np.zeros(())
    )
    return layouts[0]


def _build_layout(
    model: Model, arguments: dict[str, Any], valid_names: Sequence[Hashable] | None, tracer: Array
) -> ModelLayout:
    def get_parameter(name: str, prior: Distribution) -> Array:
        if prior.is_discrete:
            raise ModelError(f"parameter {name!r} is discrete; make it a state component, or fix() it")
        return jnp.broadcast_to(tracer, prior.shape())

    def build_step(reads: list[ColumnRead]) -> Step:
        return Step(
            data=_ColumnRecorder("data", valid_names, tracer, reads),
            previous=_ColumnRecorder("previous", valid_names, tracer, reads),
            dt=tracer,
            previous_missing=_ColumnRecorder("previous", valid_names, jnp.isnan(tracer), reads),
        )

    program = StateSpaceTrace(model, arguments, get_parameter)
    deterministic_sites = _build_array_slots(program.deterministic_values)
    has_named_components = isinstance(program.state_space.initial, dict)
    components = _build_components(key_by_component(program.state_space.initial, has_named_components))
    limits.require_within(count_elements(components), limits.MAX_STATE_DIMENSION, "the state's dimension")
    flat_state = jnp.broadcast_to(tracer, count_elements(components))
    component_values = {component.name: component.extract_array(flat_state) for component in components}
    state = component_values if has_named_components else component_values[UNNAMED_STATE]

    transition_reads: list[ColumnRead] = []
    transitions = program.call_transition(state, build_step(transition_reads))
    _validate_transitions(program, transitions, components, component_values)

    observation_reads: list[ColumnRead] = []
    observations = program.call_observe(state, build_step(observation_reads))
    observation_groups = _build_observation_groups(observations, valid_names)

    derived_reads: list[ColumnRead] = []
    derived = program.call_derived(state, build_step(derived_reads))

    for name in (*model.priors, *model.fixed):
        if name not in program.values:
            raise ModelError(
                f"{model.name} has no parameter {name!r}; {format_choices(name, program.values)}"
            )
    reads = dict.fromkeys(transition_reads + observation_reads + derived_reads)
    for column in (column for key in observations for column in list_columns(key)):
        if ("data", column) in reads:
            raise ModelError(f"step.data[{column!r}] reads an observed column; use step.previous[{column!r}]")
    return ModelLayout(
        parameters=build_slots({name: prior.shape() for name, prior in program.priors.items()}),
        penalized_names=tuple(program.penalized_names),
        plate_names=program.plate_names,
        deterministic_sites=deterministic_sites,
        components=components,
        has_named_components=has_named_components,
        observation_groups=observation_groups,
        indivisible_groups=frozenset(key for key in observations if not has_marginals(observations[key])),
        observation_supports=tuple(map(get_fixed_support, observations.values())),
        derived=_build_array_slots(derived),
        covariates=tuple(name for attribute, name in reads if attribute == "data"),
        lagged_columns=tuple(name for attribute, name in reads if attribute == "previous"),
        transition_reads=frozenset(transition_reads),
        observation_reads=frozenset(observation_reads),
    )


def _build_array_slots(arrays: dict[str, Array]) -> tuple[Slot, ...]:
    return build_slots({name: jnp.shape(array) for name, array in arrays.items()})


def _build_components(initials: dict[str, Any]) -> tuple[Slot, ...]:
    shapes = {}
    for name, initial in initials.items():
        if isinstance(initial, Distribution):
            shapes[name] = initial.shape()
        elif isinstance(initial, Diffuse | Stationary):
            shapes[name] = np.broadcast_shapes(initial.shape)
        else:
            raise ModelError(f"`initial` must give {name!r} a distribution, not {describe_type(initial)}")
    discrete_names = [name for name, initial in initials.items() if getattr(initial, "is_discrete", False)]
    components = build_slots(shapes, discrete_names)
    if not count_elements(components):
        raise ModelError("`initial` declares an empty state")
    return components


def _validate_transitions(
    program: StateSpaceTrace, transitions: Any, components: Sequence[Slot], values: dict[str, Array]
) -> None:
    has_named_components = isinstance(program.state_space.initial, dict)
    if has_named_components and (not isinstance(transitions, dict) or set(transitions) != set(values)):
        actual = (
            f"the keys {list(transitions)}" if isinstance(transitions, dict) else describe_type(transitions)
        )
        raise ModelError(f"`transition` must return a dict with the keys {list(values)}, not {actual}")
    slots = {component.name: component for component in components}
    sampled_values: dict[str, Array] = {}
    for name, transition in key_by_component(transitions, has_named_components).items():
        if is_function(transition):
            transition = program.call_user_function("`transition`", transition, dict(sampled_values))
        if not isinstance(transition, Distribution):
            raise ModelError(
                f"`transition` must give {name!r} a distribution, not {describe_type(transition)}"
            )
        if transition.shape() != slots[name].shape:
            raise ModelError(
                f"{name!r} has shape {slots[name].shape} in `initial` but {transition.shape()} "
                "in `transition`"
            )
        if transition.is_discrete != slots[name].is_discrete:
            raise ModelError(f"{name!r} must be discrete in both `initial` and `transition`, or in neither")
        sampled_values[name] = values[name]


def _build_observation_groups(
    observations: dict[Key, Any], valid_names: Sequence[Hashable] | None
) -> tuple[Slot, ...]:
    if not observations:
        raise ModelError("`observe` returns no series; expected a dict of column: distribution")
    for key, distribution in observations.items():
        for name in list_columns(key):
            if valid_names is not None and name not in valid_names:
                raise ModelError(
                    f"the model observes {name!r}, which the data lack; {format_choices(name, valid_names)}"
                )
        if not isinstance(distribution, Distribution):
            raise ModelError(f"`observe` must give {key!r} a distribution, not {describe_type(distribution)}")
        column_count = len(list_columns(key))
        shape = distribution.shape()
        if shape != (column_count,) and not (column_count == 1 and shape == ()):
            raise ModelError(
                f"{key!r} names {column_count} column(s), but its distribution has shape {shape}"
            )
    return build_slots({key: distribution.shape() for key, distribution in observations.items()})
