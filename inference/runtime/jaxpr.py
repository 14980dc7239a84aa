"""An interpreter for jaxprs, and the properties of JAX's primitives that its rules need."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jax.extend import core

from .numpy_primitives import evaluate_with_numpy

ELEMENTWISE_PRIMITIVES = {
    *("add", "add_any", "sub", "mul", "div", "neg", "square", "integer_pow", "pow", "max", "min", "abs"),
    *("exp", "exp2", "expm1", "log", "log1p", "sqrt", "rsqrt", "logistic", "lgamma", "digamma", "erf"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asinh", "atan", "sign", "floor", "is_finite"),
    *("lt", "le", "gt", "ge", "eq", "ne", "and", "or", "not", "select_n", "convert_element_type", "copy"),
}
# Primitives that only rearrange elements, each with the positions of its index operands.
_INDEX_OPERANDS = {
    **dict.fromkeys(("reshape", "squeeze", "transpose", "rev", "slice", "split", "pad", "tile"), slice(0)),
    **dict.fromkeys(("broadcast_in_dim", "concatenate", "stack", "unstack"), slice(0)),
    **dict.fromkeys(("gather", "scatter"), slice(1, 2)),
    "dynamic_slice": slice(1, None),
    "dynamic_update_slice": slice(2, None),
}
REARRANGEMENT_PRIMITIVES = _INDEX_OPERANDS.keys()
_CALL_PRIMITIVES = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2"}


class LazyConstant:
    """A value that no input affects. It is computed on first access."""

    def __init__(self, compute: Callable[[], Any]) -> None:
        self._compute = compute

    @cached_property
    def value(self) -> np.ndarray:
        return np.asarray(self._compute())


def evaluate_equation(equation: Any, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return a jaxpr equation's outputs on concrete `operands`, even during a trace."""
    if (outputs := evaluate_with_numpy(equation, operands)) is not None:
        return outputs
    with jax.ensure_compile_time_eval():
        return [np.asarray(output) for output in bind_primitive(equation, operands)]


def bind_primitive(equation: Any, operands: Sequence[Any]) -> list[Any]:
    """Apply a jaxpr equation's primitive to `operands`, and return the list of its outputs."""
    result = equation.primitive.bind(*operands, **equation.params)
    return list(result) if equation.primitive.multiple_results else [result]


def interpret_jaxpr(
    traced: Any, inputs: Sequence[Any], apply_rule: Callable[[Any, list[Any]], Sequence[Any]]
) -> list[Any]:
    """Run a jaxpr on abstract values, with calls inlined and dead code skipped.

    Args:
        traced: A jaxpr, open or closed.
        inputs: One abstract value for each input variable.
        apply_rule: Maps an equation and its operands to its outputs. An equation whose operands are all
            `LazyConstant` is folded instead.

    Returns:
        One abstract value or `LazyConstant` for each output variable.
    """
    jaxpr = getattr(traced, "jaxpr", traced)
    values: dict[Any, Any] = dict(zip(jaxpr.invars, inputs, strict=True))
    for variable, constant in zip(jaxpr.constvars, getattr(traced, "consts", ()), strict=True):
        is_traced = isinstance(constant, jax.core.Tracer)
        values[variable] = constant if is_traced else LazyConstant(partial(np.asarray, constant))

    def read_variable(variable: Any) -> Any:
        return LazyConstant(lambda: variable.val) if isinstance(variable, core.Literal) else values[variable]

    for equation in _list_live_equations(jaxpr):
        operands = [read_variable(variable) for variable in equation.invars]
        outputs: Sequence[Any]
        if equation.primitive.name in _CALL_PRIMITIVES:
            callee = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
            outputs = interpret_jaxpr(callee, operands, apply_rule)
        elif all(isinstance(operand, LazyConstant) for operand in operands):
            outputs = [_fold_constant(equation, operands, index) for index in range(len(equation.outvars))]
        else:
            outputs = apply_rule(equation, operands)
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read_variable(variable) for variable in jaxpr.outvars]


def _fold_constant(equation: Any, operands: list[LazyConstant], output_index: int) -> LazyConstant:
    return LazyConstant(
        lambda: evaluate_equation(equation, [operand.value for operand in operands])[output_index]
    )


def _list_live_equations(jaxpr: Any) -> list[Any]:
    live_variables = {id(variable) for variable in jaxpr.outvars}
    equations = []
    for equation in reversed(jaxpr.eqns):
        if any(id(variable) in live_variables for variable in equation.outvars):
            live_variables.update(map(id, equation.invars))
            equations.append(equation)
    return equations[::-1]


def find_source_indices(equation: Any, operands: Sequence[Any]) -> list[np.ndarray] | None:
    """Find where each output element of a rearrangement comes from.

    Args:
        equation: A jaxpr equation.
        operands: Its abstract operands.

    Returns:
        For each output, indices into the concatenated elements of `select_data_operands`. None unless the
        equation only rearranges elements, by constant indices that are within bounds.
    """
    index_operands = _INDEX_OPERANDS.get(equation.primitive.name)
    if index_operands is None:
        return None
    if not all(isinstance(operand, LazyConstant) for operand in operands[index_operands]):
        return None
    numbered_operands = []
    offset = 0
    for position, (operand, variable) in enumerate(zip(operands, equation.invars, strict=True)):
        if position in range(len(operands))[index_operands]:
            numbered_operands.append(operand.value)
        else:
            indices = np.arange(variable.aval.size, dtype=float).reshape(variable.aval.shape)
            numbered_operands.append(offset + indices)
            offset += variable.aval.size
    sources = evaluate_equation(equation, numbered_operands)
    # An out-of-bounds gather returns its fill value.
    is_in_bounds = all(((source >= 0) & (source < offset)).all() for source in sources)
    return [source.astype(int) for source in sources] if is_in_bounds else None


def select_data_operands[T](equation: Any, operands: Sequence[T]) -> list[T]:
    """Return the `operands` of a rearrangement that are not indices."""
    index_positions = range(len(operands))[_INDEX_OPERANDS[equation.primitive.name]]
    return [operand for position, operand in enumerate(operands) if position not in index_positions]


def broadcast_contraction(
    equation: Any, left: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a `dot_general`'s two operands, each broadcast to (*output shape, contracted size)."""
    contracted_axes, batch_axes = equation.params["dimension_numbers"]
    arranged = []
    for side, operand in enumerate((left, right)):
        free_axes = [k for k in range(operand.ndim) if k not in (*contracted_axes[side], *batch_axes[side])]
        axis_groups = (batch_axes[side], free_axes, contracted_axes[side])
        sizes = [int(np.prod([operand.shape[k] for k in axes])) for axes in axis_groups]
        ordered = operand.transpose([k for axes in axis_groups for k in axes]).reshape(sizes)
        arranged.append(np.expand_dims(ordered, 2 - side))
    shape = (*equation.outvars[0].aval.shape, arranged[0].shape[-1])
    left, right = np.broadcast_arrays(*arranged)
    return left.reshape(shape), right.reshape(shape)
