"""A cheap version of a continuous-time model's data, on which many searches are affordable.

If the transition is a function of `step.dt` and the observations are not, every k-th row with k times the
step follows the same model. Its likelihood has about the same modes, and costs a fraction.
"""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax import Array

from latentzoo.inference.model.binding import BoundModel
from latentzoo.inference.model.inputs import build_blank_inputs
from latentzoo.inference.model.layout import count_elements
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.model.traced_model import TracedModel
from latentzoo.inference.runtime.jaxpr import interpret_jaxpr

THINNED_ROW_COUNT = 64  # with fewer, the fixed cost of an evaluation dominates
_MIN_STRIDE = 4  # rows; a smaller saving does not repay compiling for another length
_MIN_OBSERVATION_COUNT = 16  # of each series; with fewer, its parameters would hardly be determined


def thin_rows(bound_model: BoundModel) -> BoundModel | None:
    """Keep `THINNED_ROW_COUNT` evenly spaced rows.

    Args:
        bound_model: The model and all of its data.

    Returns:
        The model on those rows, or None if they are too few to gain from or would change its meaning.
    """
    traced_model = bound_model.traced_model
    stride = len(bound_model.data) // THINNED_ROW_COUNT
    if stride < _MIN_STRIDE or traced_model.layout.transition_reads:
        return None
    indices = np.linspace(0, len(bound_model.data) - 1, THINNED_ROW_COUNT).round().astype(int)
    inputs = jax.tree.map(lambda field: field[indices], bound_model.host_inputs)
    observation_counts = (~np.isnan(inputs.observed)).sum(axis=0)
    if observation_counts.min() < _MIN_OBSERVATION_COUNT or not _is_continuous_time(traced_model):
        return None
    steps = np.diff(bound_model.host_inputs.dt.cumsum()[indices])
    dt = np.full(len(indices), steps.mean()) if traced_model.has_constant_dt else np.r_[steps[0], steps]
    return replace(bound_model, data=bound_model.data.iloc[indices], host_inputs=inputs._replace(dt=dt))


def _is_continuous_time(traced_model: TracedModel) -> bool:
    """Return whether every component's transition depends on `dt`, and no observation does."""
    layout = traced_model.layout
    inputs = build_blank_inputs(layout)

    def summarize_distributions(theta: Array, state: Array, dt: Array) -> list[Array]:
        system = FlatStateSpace(traced_model, theta, inputs._replace(dt=dt))
        transitions = system.get_transitions(state, state, system.first_row)
        sums = [sum(map(jax.numpy.sum, jax.tree.leaves(transition)), theta[0]) for transition in transitions]
        return [system.compute_observation_log_density(state, system.first_row), *sums]

    def propagate_dependence(equation: Any, operands: list[Any]) -> list[bool]:
        return [any(operand is True for operand in operands)] * len(equation.outvars)

    arguments = (np.ones(count_elements(layout.parameters)), np.ones(layout.dimension), inputs.dt)
    traced = jax.make_jaxpr(summarize_distributions)(*arguments)
    observation, *transitions = interpret_jaxpr(traced, [False, False, True], propagate_dependence)
    return observation is not True and all(transition is True for transition in transitions)
