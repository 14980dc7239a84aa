"""A model without its priors and fixed values, so that all such variants share their likelihood kernels.

A shared kernel takes a *packed* vector in place of `theta`: the value of every parameter, free or fixed,
then each one's lower bound, then each one's upper bound.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, constraints

from .inputs import ModelInputs
from .layout import build_slots, count_elements
from .program import ParameterSource, StateSpaceTrace, run_with_links
from .state_space import FlatStateSpace, ModelTrace

type Bounds = tuple[Any, Any]  # inclusive

_SMALLEST_NORMAL = np.finfo(float).tiny  # compiled code treats anything smaller as zero


class SharedTrace:
    """A `ModelTrace` in which every parameter is free, and whose supports are data where they are intervals.

    Args:
        variant: The model with its priors and fixed values.
        program_arguments: As for `ProgramTrace`.

    Attributes:
        free_indices: The position of each element of `theta` in the packed vector.
    """

    def __init__(self, variant: ModelTrace, program_arguments: Mapping[str, Any]) -> None:
        self._program_arguments = program_arguments
        self.structure = variant.structure
        self.has_constant_dt = variant.has_constant_dt
        self.is_time_invariant = variant.is_time_invariant
        shapes, bounds = _trace_parameters(variant)
        self.traced_support_names = tuple(name for name in bounds if bounds[name] is None)
        model = variant.model
        priors = {name: model.priors[name] for name in self.traced_support_names if name in model.priors}
        self.model = replace(model, priors=priors, fixed={})
        slots = build_slots(shapes)
        # Kernels of the likelihood read neither of the other two.
        self.layout = replace(variant.layout, parameters=slots, penalized_names=(), plate_names={})

        self._size = count_elements(slots)
        table = np.zeros((3, self._size))
        for slot in slots:
            column = (model.fixed.get(slot.name, 0.0), *(bounds.get(slot.name) or (-np.inf, np.inf)))
            table[:, slot.span] = [np.broadcast_to(value, slot.shape).ravel() for value in column]
        self._template = table.ravel()
        positions = np.arange(self._size)
        self.free_indices = np.concatenate(
            [positions[:0], *(positions[s.span] for s in slots if s.name in bounds)]
        )

    def run_program(self, get_value: ParameterSource) -> StateSpaceTrace:
        return run_with_links(self.model, self.layout, self._program_arguments, get_value)

    def pack_theta(self, theta: np.ndarray) -> np.ndarray:
        """Map `theta`, of shape (..., free parameters), to packed vectors."""
        if np.ndim(theta) == 1:  # a likelihood's usual call, in a microsecond
            packed = self._template.copy()
            packed[self.free_indices] = theta
            return packed
        packed = np.tile(self._template, (*theta.shape[:-1], 1))
        packed[..., self.free_indices] = theta
        return packed

    def make_traceable(self, function: Callable[..., Any], *options: Hashable) -> Callable[..., Any]:
        """As `TracedModel.make_traceable`, with a packed vector as the first argument."""

        def call_with_system(packed: Array, inputs: ModelInputs, *arguments: Any) -> Any:
            values, lower, upper = packed.reshape(3, self._size)
            system = FlatStateSpace(self, values, inputs)
            system.nan_if_invalid += jnp.where(((lower <= values) & (values <= upper)).all(), 0.0, jnp.nan)
            return function(system, *options, *arguments)

        return call_with_system


def _trace_parameters(trace: ModelTrace) -> tuple[dict[str, tuple[int, ...]], dict[str, Bounds | None]]:
    """Return every parameter's shape, and each free one's bounds."""
    shapes = {}
    bounds = {}

    def run_program(tracer: Array) -> None:
        program = trace.run_program(lambda name, prior: jnp.broadcast_to(tracer, prior.shape()))
        shapes.update({name: value.shape for name, value in program.values.items()})
        bounds.update({name: _get_bounds(prior) for name, prior in program.priors.items()})

    jax.eval_shape(run_program, np.zeros(()))
    return shapes, bounds


def _get_bounds(prior: Distribution) -> Bounds | None:
    """Return the support's bounds, or None unless it is an interval that no parameter moves."""
    support = prior.support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    lower = getattr(support, "lower_bound", -np.inf)
    upper = getattr(support, "upper_bound", np.inf)
    interval_types = (
        constraints.interval,
        constraints.greater_than,
        constraints.less_than,
        type(constraints.real),
    )
    is_traced = isinstance(lower, jax.core.Tracer) or isinstance(upper, jax.core.Tracer)
    if is_traced or not isinstance(support, interval_types):
        return None
    lower, upper = np.asarray(lower, float), np.asarray(upper, float)
    is_closed = isinstance(
        support, constraints.interval | constraints.greater_than_eq | constraints.less_than_eq
    )
    if is_closed and not isinstance(support, constraints.open_interval):
        return lower, upper
    return (
        np.where(lower == 0, _SMALLEST_NORMAL, np.nextafter(lower, np.inf)),
        np.where(upper == 0, -_SMALLEST_NORMAL, np.nextafter(upper, -np.inf)),
    )
