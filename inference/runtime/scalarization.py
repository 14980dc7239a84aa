"""Maps a function of small arrays over many particles, after scalar replacement of those arrays.

`jax.vmap` of `jnp.array([x[0] ** 2, x[1]])` or of a small matrix product gives XLA transposes and
branches that it cannot vectorize. Splitting every small array into its elements first leaves only
elementwise operations on long vectors, which is many times faster, however a model was written.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .jaxpr import (
    ELEMENTWISE_PRIMITIVES,
    LazyConstant,
    bind_primitive,
    broadcast_contraction,
    find_source_indices,
    interpret_jaxpr,
    select_data_operands,
)

_MAX_OUTPUT_SIZE = 64  # elements; each becomes an operation, so larger arrays compile too slowly
_MAX_CONTRACTED_SIZE = 4 * _MAX_OUTPUT_SIZE  # elements in an operand of a matrix product
_REDUCTIONS = {
    "reduce_sum": jax.lax.add,
    "reduce_max": jax.lax.max,
    "reduce_and": jax.lax.bitwise_and,
    "reduce_or": jax.lax.bitwise_or,
}


class _ScalarizedArray:
    """An array that differs between particles, as a NumPy object array of traced scalars."""

    def __init__(self, elements: np.ndarray) -> None:
        self.elements = elements


def _build_object_array(shape: tuple[int, ...], get_element: Callable[[tuple[int, ...]], Any]) -> np.ndarray:
    elements = np.empty(shape, object)
    for index in np.ndindex(shape):
        elements[index] = get_element(index)
    return elements


def _reshape_scalars(scalars: Any, shape: tuple[int, ...]) -> np.ndarray:
    return _build_object_array((len(scalars),), lambda index: scalars[index[0]]).reshape(shape)


def _split_elements(value: Any) -> np.ndarray:
    if isinstance(value, _ScalarizedArray):
        return value.elements
    if isinstance(value, LazyConstant):
        return _reshape_scalars(value.value.reshape(-1), value.value.shape)
    return _reshape_scalars(jnp.unstack(value.reshape(-1)) if value.ndim else [value], value.shape)


def _join_elements(value: Any, dtype: Any) -> Any:
    if not isinstance(value, _ScalarizedArray):
        return value.value if isinstance(value, LazyConstant) else value
    if value.elements.ndim == 0:
        return value.elements.item()
    return jnp.array(list(value.elements.flat), dtype).reshape(value.elements.shape)


def _apply_rule(equation: Any, operands: list[Any]) -> Sequence[Any]:
    is_varying = any(isinstance(operand, _ScalarizedArray) for operand in operands)
    should_split = is_varying and all(0 < output.aval.size <= _MAX_OUTPUT_SIZE for output in equation.outvars)
    if should_split and (unrolled := _unroll_equation(equation, operands)) is not None:
        return [_ScalarizedArray(elements) for elements in unrolled]
    arrays = [
        _join_elements(operand, variable.aval.dtype)
        for operand, variable in zip(operands, equation.invars, strict=True)
    ]
    outputs = bind_primitive(equation, arrays)
    return [_ScalarizedArray(_split_elements(output)) for output in outputs] if should_split else outputs


def _unroll_equation(equation: Any, operands: list[Any]) -> list[np.ndarray] | None:
    name = equation.primitive.name
    shape = equation.outvars[0].aval.shape
    if name in ELEMENTWISE_PRIMITIVES:
        arrays = [np.broadcast_to(_split_elements(operand), shape) for operand in operands]
        return [_build_object_array(shape, lambda i: _bind_scalars(equation, [array[i] for array in arrays]))]
    if name in _REDUCTIONS and equation.params["axes"] and equation.invars[0].aval.size:
        axes = equation.params["axes"]
        elements = np.moveaxis(_split_elements(operands[0]), axes, range(-len(axes), 0))
        return [_build_object_array(shape, lambda i: reduce(_REDUCTIONS[name], elements[i].flat))]
    if name == "dot_general" and all(0 < v.aval.size <= _MAX_CONTRACTED_SIZE for v in equation.invars):
        left, right = broadcast_contraction(equation, *map(_split_elements, operands))
        multiply = partial(map, jnp.multiply, strict=True)
        return [_build_object_array(shape, lambda i: reduce(jax.lax.add, multiply(left[i], right[i])))]
    if (sources := find_source_indices(equation, operands)) is not None:
        data_operands = select_data_operands(equation, operands)
        elements = np.concatenate([_split_elements(operand).ravel() for operand in data_operands])
        return [elements[source.ravel()].reshape(source.shape) for source in sources]
    return None


def _bind_scalars(equation: Any, scalars: list[Any]) -> Any:
    if equation.primitive.name == "select_n" and isinstance(scalars[0], np.generic):
        return scalars[1 + int(scalars[0])]
    return bind_primitive(equation, scalars)[0]


def map_particles(function: Callable[..., Any]) -> Callable[..., Any]:
    """Vectorize a function over particles, as `jax.vmap` along the last axis would.

    Args:
        function: Maps one particle's pytrees of small arrays to a pytree of small arrays.

    Returns:
        The function with a trailing particle axis on every argument and result. It must not be
        differentiated.
    """

    def apply_to_particles(*arguments: Any) -> Any:
        leaves, input_tree = jax.tree.flatten(arguments)
        particle_count = leaves[0].shape[-1]
        particle_shapes = [jax.ShapeDtypeStruct(leaf.shape[:-1], leaf.dtype) for leaf in leaves]
        traced, output_shapes = jax.make_jaxpr(function, return_shape=True)(
            *jax.tree.unflatten(input_tree, particle_shapes)
        )
        outputs, output_tree = jax.tree.flatten(output_shapes)

        def apply_to_scalars(columns: list[list[Any]]) -> list[list[Any]]:
            inputs = [
                _ScalarizedArray(_reshape_scalars(column, leaf.shape[:-1]))
                for column, leaf in zip(columns, leaves, strict=True)
            ]
            results = interpret_jaxpr(traced, inputs, _apply_rule)
            return [list(_split_elements(result).flat) for result in results]

        columns = jax.vmap(apply_to_scalars)(
            [list(jnp.unstack(leaf.reshape(leaf.size // particle_count, particle_count))) for leaf in leaves]
        )
        # Without the barrier XLA fuses the stack with its rows' arithmetic, which it then cannot vectorize.
        stacked = [
            jnp.stack(jax.lax.optimization_barrier(column)) if len(column) > 1 else jnp.array(column)
            for column in columns
        ]
        arrays = [
            array.reshape(*output.shape, particle_count)
            for array, output in zip(stacked, outputs, strict=True)
        ]
        return jax.tree.unflatten(output_tree, arrays)

    return apply_to_particles
