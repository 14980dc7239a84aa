"""Runs a small traced function with NumPy, on a batch of arguments, so that nothing is compiled.

XLA takes half a second to compile a prior's few hundred operations, and NumPy a tenth of a millisecond to
run them. Every value is an array of shape (elements, calls). The second axis has length one while the value
is the same in all calls. Calls are inlined, constants folded, and repeated or dead operations removed.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np

from .jaxpr import (
    REARRANGEMENT_PRIMITIVES,
    LazyConstant,
    broadcast_contraction,
    find_source_indices,
    interpret_jaxpr,
    select_data_operands,
)
from .numpy_primitives import REDUCTIONS, get_elementwise_function
from .numpy_random import hash_counters, sample_gamma

_MAX_ELEMENT_COUNT = 4096  # in one value; on larger arrays XLA's fused loops repay their compilation
_RANDOM_PRIMITIVES = ("random_seed", "random_fold_in", "random_split", "random_bits", "random_gamma")
_ACCUMULATIONS = {"cumsum": np.add, "cumprod": np.multiply}
_CONTRACTIONS = {"dot_general", *REDUCTIONS, *_ACCUMULATIONS}
_DEFAULT_KEY_TYPE = "key<fry>"


class _Value(NamedTuple):
    """An output of the equation at `position`, or an argument if that is negative."""

    position: int
    output_index: int


class NumpyProgram:
    """A function from arguments of shape (elements, calls or 1) to a list of results of the same form."""

    def __init__(self, argument_count: int) -> None:
        self._registers: list[Any] = [None] * argument_count
        self._instructions: list[tuple[int, Callable[..., np.ndarray], Callable[[list[Any]], Any], bool]] = []
        self._registers_by_key: dict[Hashable, int] = {}
        self.output_registers: list[int] = []

    def __call__(self, *arguments: np.ndarray) -> list[np.ndarray]:
        registers = self._registers.copy()
        registers[: len(arguments)] = arguments
        with np.errstate(all="ignore"):
            for target, function, get_operands, is_unary in self._instructions:
                operands = get_operands(registers)
                registers[target] = function(operands) if is_unary else function(*operands)
        return [registers[register] for register in self.output_registers]

    def add_constant(self, value: np.ndarray) -> int:
        """Return the register that holds `value`."""
        key = (value.dtype, value.tobytes())
        if key not in self._registers_by_key:
            self._registers_by_key[key] = len(self._registers)
            self._registers.append(value.reshape(-1, 1))
        return self._registers_by_key[key]

    def add_instruction(self, name: Hashable, function: Callable[..., Any], operands: Sequence[int]) -> int:
        """Return the register that holds `function` of the registers `operands`. `name` identifies it."""
        key = (name, *operands)
        if key not in self._registers_by_key:
            target = self._registers_by_key[key] = len(self._registers)
            self._registers.append(None)
            self._instructions.append((target, function, itemgetter(*operands), len(operands) == 1))
        return self._registers_by_key[key]


def translate_jaxpr(
    traced: Any, output_indices: Sequence[int], max_size: float = _MAX_ELEMENT_COUNT
) -> NumpyProgram | None:
    """Translate a traced function.

    Args:
        traced: A closed jaxpr.
        output_indices: The results to compute.
        max_size: The limit on the elements of any value.

    Returns:
        The program, or None if those results need a large array or a primitive that has no translation.
    """
    equations: list[tuple[Any, list[Any]]] = []

    def record_equation(equation: Any, operands: list[Any]) -> list[_Value]:
        equations.append((equation, operands))
        return [_Value(len(equations) - 1, index) for index in range(len(equation.outvars))]

    arguments = [_Value(-1, index) for index in range(len(traced.in_avals))]
    outputs = interpret_jaxpr(traced, arguments, record_equation)
    live_values = {outputs[index] for index in output_indices}
    live_positions = []
    for position, (equation, operands) in reversed(list(enumerate(equations))):
        if any(_Value(position, index) in live_values for index in range(len(equation.outvars))):
            if not _is_supported(equation, operands, max_size):
                return None
            live_values.update(operands)
            live_positions.append(position)

    program = NumpyProgram(len(arguments))
    registers = {argument: argument.output_index for argument in arguments}

    def get_register(value: Any, aval: Any) -> int:
        if isinstance(value, LazyConstant):
            return program.add_constant(value.value.astype(aval.dtype))
        return registers[value]

    for position in reversed(live_positions):
        equation, operands = equations[position]
        inputs = list(map(get_register, operands, [item.aval for item in equation.invars], strict=True))
        if equation.primitive.name not in REARRANGEMENT_PRIMITIVES:
            registers[_Value(position, 0)] = _add_operation(program, equation, inputs)
            continue
        if (sources := find_source_indices(equation, operands)) is None:
            return None
        for index, indices in enumerate(sources):
            if _Value(position, index) in live_values:
                registers[_Value(position, index)] = _add_rearrangement(program, equation, inputs, indices)
    program.output_registers = [get_register(outputs[i], traced.out_avals[i]) for i in output_indices]
    return program


def evaluate_once(function: Callable[..., jax.Array], *arguments: np.ndarray) -> np.ndarray:
    """Return the array `function(*arguments)`, compiling it only if NumPy cannot run it."""
    traced = jax.make_jaxpr(function)(*arguments)
    if program := translate_jaxpr(traced, (0,), np.inf):
        (result,) = program(*(argument.reshape(-1, 1) for argument in arguments))
        return result.reshape(traced.out_avals[0].shape)
    return np.asarray(jax.jit(function)(*arguments))


def join_elements(*values: np.ndarray) -> np.ndarray:
    """Concatenate a program's values, each of shape (elements, calls or 1), along the first axis."""
    joined = np.empty((sum(map(len, values)), max(value.shape[1] for value in values)), values[0].dtype)
    start = 0
    for value in values:
        joined[start : start + len(value)] = value
        start += len(value)
    return joined


def _is_supported(equation: Any, operands: list[Any], max_size: float) -> bool:
    name = equation.primitive.name
    avals = [variable.aval for variable in (*equation.invars, *equation.outvars)]
    if any(not hasattr(aval, "size") or aval.size > max_size for aval in avals):
        return False
    if name in _RANDOM_PRIMITIVES:
        key_aval = avals[-1] if name == "random_seed" else avals[0]
        is_double = name not in ("random_bits", "random_gamma") or avals[-1].dtype.itemsize == 8
        is_default_key = str(key_aval.dtype) == _DEFAULT_KEY_TYPE and key_aval.shape == ()
        return is_double and is_default_key and not isinstance(operands[0], LazyConstant)
    is_structural = name in REARRANGEMENT_PRIMITIVES or name in _CONTRACTIONS
    return is_structural or get_elementwise_function(equation) is not None


def _add_selection(program: NumpyProgram, register: int, size: int, indices: np.ndarray) -> int:
    """Select `indices` from the `size` elements of a register."""
    indices = indices.ravel()
    if np.array_equal(indices, np.arange(size)):
        return register
    is_range = len(indices) > 0 and (np.diff(indices) == 1).all()
    selector = itemgetter(slice(indices[0], indices[-1] + 1) if is_range else indices)
    return program.add_instruction(indices.tobytes(), selector, [register])


def _add_rearrangement(program: NumpyProgram, equation: Any, inputs: list[int], indices: np.ndarray) -> int:
    inputs = select_data_operands(equation, inputs)
    size = sum(variable.aval.size for variable in select_data_operands(equation, equation.invars))
    joined = inputs[0] if len(inputs) == 1 else program.add_instruction("join", join_elements, inputs)
    return _add_selection(program, joined, size, indices)


def _add_operation(program: NumpyProgram, equation: Any, inputs: list[int]) -> int:
    name = equation.primitive.name
    avals = [variable.aval for variable in equation.invars]
    output = equation.outvars[0].aval
    numberings = [np.arange(aval.size).reshape(aval.shape) for aval in avals]
    function = get_elementwise_function(equation)
    if function:
        if name in ("copy", "stop_gradient"):
            return inputs[0]
        numberings = [np.broadcast_to(item, output.shape) if item.size > 1 else item for item in numberings]
    elif name == "dot_general":
        numberings = list(broadcast_contraction(equation, *numberings))
        function = partial(_sum_products, output.size, numberings[0].shape[-1])
    elif name in _RANDOM_PRIMITIVES:
        function = _build_random_function(equation)
    elif name in REDUCTIONS and avals[0].size == output.size:
        return inputs[0]
    else:
        function = partial(_reduce_axes, equation, avals[0].shape, output.size)
    sizes = [aval.size for aval in avals]
    inputs = list(map(partial(_add_selection, program), inputs, sizes, numberings, strict=True))
    return program.add_instruction(f"{name}{equation.params}{avals}", function, inputs)


def _sum_products(size: int, term_count: int, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    products = left * right
    return products.reshape(size, term_count, products.shape[1]).sum(axis=1)


def _reduce_axes(equation: Any, shape: tuple[int, ...], size: int, value: np.ndarray) -> np.ndarray:
    params = equation.params
    array = value.reshape(*shape, value.shape[1])
    if accumulation := _ACCUMULATIONS.get(equation.primitive.name):
        reversed_axes = (params["axis"],) if params["reverse"] else ()
        result = np.flip(
            accumulation.accumulate(np.flip(array, reversed_axes), params["axis"]), reversed_axes
        )
    else:
        result = REDUCTIONS[equation.primitive.name].reduce(array, tuple(params["axes"]))
    return result.reshape(size, value.shape[1])


def _build_random_function(equation: Any) -> Callable[..., np.ndarray]:
    counters = np.arange(equation.outvars[0].aval.size)[:, None]
    match equation.primitive.name:
        case "random_seed":
            return lambda seed: seed.astype(np.uint64)
        case "random_fold_in":
            return hash_counters
        case "random_gamma":
            log_space = equation.params["log_space"]
            return lambda key, shape: sample_gamma(hash_counters(key, counters), shape, log_space)
        case _:
            return lambda key: hash_counters(key, counters)
