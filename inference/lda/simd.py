"""A Numba type for a SIMD vector of 16 float32 values, and its intrinsics.

LLVM lowers the type to the processor's vector instructions. Its auto-vectorizer handles neither a
cumulative sum nor a search, which are most of the cost of a draw from a categorical distribution.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

VECTOR_WIDTH = 16  # elements; 16 float32 values fill one cache line
_CACHE_LINE_BYTES = 64
_ELEMENT_BYTES = 4  # the only alignment that a load or a store assumes

_INT32 = ir.IntType(32)
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), VECTOR_WIDTH)
_INT_VECTOR = ir.VectorType(_INT32, VECTOR_WIDTH)
_ZERO_VECTOR = ir.Constant(_FLOAT_VECTOR, [0.0] * VECTOR_WIDTH)


def allocate_padded(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return zeros whose last axis is rounded up to whole vectors, with rows aligned to cache lines."""
    padded_shape = (*shape[:-1], -(-shape[-1] // VECTOR_WIDTH) * VECTOR_WIDTH)
    element_count = np.prod(padded_shape)
    buffer: np.ndarray = np.zeros(element_count + VECTOR_WIDTH, dtype)
    offset = -buffer.ctypes.data % _CACHE_LINE_BYTES // buffer.itemsize
    return buffer[offset : offset + element_count].reshape(padded_shape)


def pad_to_vectors(values: np.ndarray, dtype: type, fill_value: float = 0) -> np.ndarray:
    """Copy `values` into an array from `allocate_padded`, with `fill_value` in the padding."""
    padded = allocate_padded(values.shape, dtype)
    padded[..., : values.shape[-1]] = values
    if fill_value:
        padded[..., values.shape[-1] :] = fill_value
    return padded


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("simd_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOAT_VECTOR)


def _register_operator(function: Callable[..., Any], instruction: str) -> None:
    def infer_type(left: Any, right: Any) -> Any:
        return _VECTOR if left == right == _VECTOR else None

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)

    type_callable(function)(lambda context: infer_type)
    lower_builtin(function, _VectorType, _VectorType)(generate_code)


_register_operator(operator.add, "fadd")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")


def _emit_vector_pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    element_pointer = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    vector_type = ir.VectorType(context.get_value_type(array_type.dtype), VECTOR_WIDTH)
    return builder.bitcast(element_pointer, vector_type.as_pointer())


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    zeros = ir.Constant(ir.VectorType(scalar.type, VECTOR_WIDTH), None)
    vector = builder.insert_element(zeros, scalar, _INT32(0))
    return builder.shuffle_vector(vector, zeros, ir.Constant(_INT_VECTOR, None))


@intrinsic
def create_zero_vector(typing_context: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _ZERO_VECTOR

    return _VECTOR(), generate_code


@intrinsic
def broadcast_scalar(typing_context: Any, scalar: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_broadcast(builder, arguments[0])

    return _VECTOR(types.float32), generate_code


@intrinsic
def load_vector(typing_context: Any, array: Any, offset: Any) -> Any:
    """Load from a contiguous float32 or int32 `array`, at the flat index `offset`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _emit_vector_pointer(context, builder, array, *arguments)
        values = builder.load(pointer, align=_ELEMENT_BYTES)
        return values if array.dtype == types.float32 else builder.sitofp(values, _FLOAT_VECTOR)

    return _VECTOR(array, types.int64), generate_code


@intrinsic
def store_vector(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store into a contiguous float32 or int32 `array`, at the flat index `offset`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = arguments[2]
        if array.dtype != types.float32:
            values = builder.fptosi(values, _INT_VECTOR)
        pointer = _emit_vector_pointer(context, builder, array, *arguments[:2])
        builder.store(values, pointer, align=_ELEMENT_BYTES)

    return types.void(array, types.int64, _VECTOR), generate_code


@intrinsic
def prefetch_vector(typing_context: Any, array: Any, offset: Any) -> Any:
    """Prefetch the cache line that `load_vector` reads for the same arguments."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        prefetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        pointer = _emit_vector_pointer(context, builder, array, *arguments)
        flags = [_INT32(0), _INT32(3), _INT32(1)]  # for reading, maximum locality, data cache
        builder.call(prefetch, [builder.bitcast(pointer, cgutils.voidptr_t), *flags])

    return types.void(array, types.int64), generate_code


@intrinsic
def mask_element(typing_context: Any, vector: Any, index: Any) -> Any:
    """Return `vector` with zero at `index`, or unchanged if `index` is out of range."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        indices = ir.Constant(_INT_VECTOR, list(range(VECTOR_WIDTH)))
        is_masked = builder.icmp_signed("==", indices, _emit_broadcast(builder, arguments[1]))
        return builder.select(is_masked, _ZERO_VECTOR, arguments[0])

    return _VECTOR(_VECTOR, types.int32), generate_code


@intrinsic
def compute_prefix_sum(typing_context: Any, vector: Any) -> Any:
    """Return the inclusive cumulative sum of the elements, by log2(VECTOR_WIDTH) shifted additions."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (sums,) = arguments
        for shift in (1, 2, 4, 8):
            indices = [VECTOR_WIDTH + index - shift for index in range(VECTOR_WIDTH)]
            shifted = builder.shuffle_vector(_ZERO_VECTOR, sums, ir.Constant(_INT_VECTOR, indices))
            sums = builder.fadd(sums, shifted)
        return sums

    return _VECTOR(_VECTOR), generate_code


@intrinsic
def get_last_element(typing_context: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(arguments[0], _INT32(VECTOR_WIDTH - 1))

    return types.float32(_VECTOR), generate_code


@intrinsic
def count_less_equal(typing_context: Any, vector: Any, threshold: Any) -> Any:
    """Return the number of elements that are <= `threshold`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.fcmp_ordered("<=", arguments[0], _emit_broadcast(builder, arguments[1]))
        bit_count = builder.ctpop(builder.bitcast(mask, ir.IntType(VECTOR_WIDTH)))
        return builder.zext(bit_count, ir.IntType(64))

    return types.int64(_VECTOR, types.float32), generate_code
