"""The text that printing a model gives: its parameters, priors, states and observed columns."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpyro.distributions import Distribution, TransformedDistribution

from latentzoo._base.errors import DataError

from .declaration import list_columns
from .distributions import unwrap_distribution
from .layout import build_probe_step, key_by_component
from .model import Model
from .program import run_with_links, select_interior_value
from .traced_model import trace_declaration

_DEPENDENT_ARGUMENT = "…"
_OTHER_POSITION = 0.37  # unconstrained; any second point reveals which arguments the parameters move


def describe_model(model: Model) -> str:
    """Describe a state-space model without data.

    Raises:
        ModelError: The declaration is invalid.
    """
    arguments = {"columns": (), "unit": 1.0}
    try:
        traced, layout = trace_declaration(model, arguments, is_simulation=True)
    except DataError:
        return f"{model.name}: its series, and so its parameters, depend on the data's columns"
    program, other_program = (
        run_with_links(traced, layout, arguments, partial(select_interior_value, position=position))
        for position in (0.0, _OTHER_POSITION)
    )
    state = layout.unflatten_state(np.ones(layout.dimension))
    step = build_probe_step(layout, np.float64(1))
    parameters = {}
    for name, value in program.values.items():
        label = _format_label(name, value.shape)
        if name in program.priors:
            parameters[label] = f"~ {_format_prior(program.priors[name], other_program.priors[name])}"
        elif name in model.fixed:
            parameters[label] = f"= {_format_numbers(model.fixed[name])}"
    initials = key_by_component(program.state_space.initial, layout.has_named_components)
    transitions = program.resolve_transitions(state, step)
    states = {
        _format_label(slot.name, slot.shape): (
            f"~ {_get_type_name(transitions[slot.name])}, starting from {_get_type_name(initials[slot.name])}"
        )
        for slot in layout.components
    }
    observed = {
        _join_names(list_columns(key)): f"~ {_get_type_name(distribution)}"
        for key, distribution in program.call_observe(state, step).items()
    }
    lines = [model.name]
    for title, entries in {"Parameters": parameters, "States": states, "Observed": observed}.items():
        width = max(map(len, entries), default=0)
        lines += [title, *(f"  {label:{width}} {text}" for label, text in entries.items())]
    input_names = layout.covariates + layout.lagged_columns
    if input_names:
        lines += ["Inputs", f"  {_join_names(list(dict.fromkeys(input_names)))}"]
    return "\n".join(lines)


def _format_label(name: str, shape: tuple[int, ...]) -> str:
    return f"{name}{list(shape) or ''}"


def _join_names(names: Sequence[Hashable]) -> str:
    return ", ".join(map(str, names))


def _get_type_name(value: Any) -> str:
    return type(unwrap_distribution(value)).__name__


def _format_prior(prior: Distribution, other_prior: Distribution) -> str:
    """`other_prior` is the same prior at other values of the parameters."""
    prior = unwrap_distribution(prior)
    other_prior = unwrap_distribution(other_prior)
    texts = []
    if hasattr(prior, "base_dist") and not prior.arg_constraints.keys() - {"low", "high"}:
        texts.append(_format_prior(prior.base_dist, other_prior.base_dist))  # transformed or truncated
    if type(prior) is TransformedDistribution:
        for transform, other_transform in zip(prior.transforms, other_prior.transforms, strict=True):
            arguments = _format_arguments(("loc", "scale"), transform, other_transform)
            texts.append(f"{type(transform).__name__}({', '.join(arguments)})")
    texts += _format_arguments(prior.arg_constraints, prior, other_prior)
    return f"{type(prior).__name__}({', '.join(texts)})"


def _format_arguments(names: Iterable[str], instance: Any, other_instance: Any) -> list[str]:
    texts = []
    for name in names:
        if name in vars(instance):
            value = getattr(instance, name)
            is_constant = np.array_equal(value, getattr(other_instance, name))
            texts.append(f"{name}={_format_numbers(value) if is_constant else _DEPENDENT_ARGUMENT}")
    return texts


def _format_numbers(values: Any) -> str:
    array = np.asarray(values, float)
    if len(np.unique(array)) == 1:
        return f"{array.flat[0]:.4g}"
    return " ".join(np.array2string(array, separator=", ", formatter={"all": "{:.4g}".format}).split())
