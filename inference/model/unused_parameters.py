"""Finds the parameters that only a replaced distribution read, and that would otherwise be unidentified."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax import Array
from numpyro.distributions import Distribution

from latentzoo.inference.runtime.jaxpr import interpret_jaxpr

from .layout import ModelLayout, build_probe_step, key_by_component
from .model import Model
from .program import run_with_links, select_interior_value


def fix_unused_parameters(model: Model, layout: ModelLayout, arguments: Mapping[str, Any]) -> Model:
    """Fix each free parameter on which no distribution or derived quantity depends, at a valid value.

    Args:
        model: The declaration.
        layout: Its names and shapes.
        arguments: As for `ProgramTrace`.

    Returns:
        `model` itself if it uses every parameter.
    """
    names = [slot.name for slot in layout.parameters]
    dependencies = _trace_dependencies(model, layout, arguments)
    used_names = set(dependencies[None])
    for name in reversed(names):  # a prior reads only earlier parameters
        if name in used_names:
            used_names |= dependencies[name]
    if used_names.issuperset(names):
        return model
    values = run_with_links(model, layout, arguments, select_interior_value).values
    return model.fix(**{name: values[name] for name in names if name not in used_names})


def _trace_dependencies(
    model: Model, layout: ModelLayout, arguments: Mapping[str, Any]
) -> dict[str | None, frozenset[str]]:
    """Return the parameters that each one's prior reads, and under None those that the model reads."""
    names = [slot.name for slot in layout.parameters]

    def collect_outputs(values: list[Array], flat_state: Array) -> list[Any]:
        program = run_with_links(model, layout, arguments, lambda name, prior: values[names.index(name)])
        state = layout.unflatten_state(flat_state)
        step = build_probe_step(layout, flat_state[0])
        initials = key_by_component(program.state_space.initial, layout.has_named_components).values()
        outputs = [
            [initial for initial in initials if isinstance(initial, Distribution)],
            program.resolve_transitions(state, step),
            list(program.call_observe(state, step).values()),
            program.call_derived(state, step),
        ]
        return [outputs, *(program.priors[name] for name in names)]

    def join_dependencies(operands: list[Any]) -> frozenset[str]:
        return frozenset().union(*(operand for operand in operands if isinstance(operand, frozenset)))

    values = [np.ones(slot.shape) for slot in layout.parameters]
    traced, shapes = jax.make_jaxpr(collect_outputs, return_shape=True)(values, np.ones(layout.dimension))
    outputs = iter(
        interpret_jaxpr(
            traced,
            [*(frozenset([name]) for name in names), frozenset()],
            lambda equation, operands: [join_dependencies(operands)] * len(equation.outvars),
        )
    )
    return {
        name: join_dependencies([next(outputs) for _ in jax.tree.leaves(shape)])
        for name, shape in zip([None, *names], shapes, strict=True)
    }
