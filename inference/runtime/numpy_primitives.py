"""NumPy versions of JAX's common primitives. JAX would compile each one before running it on constants."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from jax.lax import RoundingMethod
from scipy import special

_NUMPY_NAMES = (
    *("add", "abs", "sign", "square", "sqrt", "floor", "exp", "expm1", "log", "log1p", "copy"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "asinh", "atanh"),
)
_ELEMENTWISE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _NUMPY_NAMES},
    **{"sub": np.subtract, "mul": np.multiply, "neg": np.negative, "max": np.maximum, "min": np.minimum},
    **{"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal},
    **{"gt": np.greater, "ge": np.greater_equal, "and": np.bitwise_and, "or": np.bitwise_or},
    **{"not": np.invert, "is_finite": np.isfinite, "add_any": np.add, "stop_gradient": np.copy},
    **{"logistic": special.expit, "digamma": special.digamma},
    **{"erf": special.erf, "erfc": special.erfc, "erf_inv": special.erfinv},
    "polynomial": lambda x, *coefficients: reduce(lambda total, term: total * x + term, coefficients[::-1]),
    "lgamma": lambda x: np.where(np.isinf(x), np.inf, special.gammaln(x)),
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "sinpi": lambda x: np.sin(np.pi * (x - np.rint(x))) * (1 - 2 * (np.rint(x) % 2)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "one_minus_square": lambda x: (1 + x) * (1 - x),
}
REDUCTIONS: dict[str, np.ufunc] = {
    **{"reduce_sum": np.add, "reduce_max": np.maximum, "reduce_min": np.minimum},
    **{"reduce_and": np.bitwise_and, "reduce_or": np.bitwise_or},
}


def get_elementwise_function(equation: Any) -> Callable[..., Any] | None:
    """Return the NumPy version of an elementwise jaxpr equation, or None if there is none."""
    name = equation.primitive.name
    if name in _ELEMENTWISE_FUNCTIONS:
        return _ELEMENTWISE_FUNCTIONS[name]
    if not equation.invars or not equation.outvars:
        return None
    input_type = getattr(equation.invars[0].aval, "dtype", None)
    output_type = getattr(equation.outvars[0].aval, "dtype", None)
    if not isinstance(input_type, np.dtype) or not isinstance(output_type, np.dtype):
        return None
    is_float = output_type.kind == "f"
    # Integer division rounds differently in NumPy.
    rules: dict[str, tuple[bool, Callable[..., Any]]] = {
        "div": (is_float, np.divide),
        "pow": (is_float, np.power),
        "integer_pow": (is_float, lambda x: x ** equation.params["y"]),
        "convert_element_type": (True, partial(_convert_elements, output_type)),
        "round": (equation.params.get("rounding_method") == RoundingMethod.TO_NEAREST_EVEN, np.rint),
        "shift_right_arithmetic": (input_type.kind == "i", np.right_shift),
        "bitcast_convert_type": (input_type.itemsize == output_type.itemsize, lambda x: x.view(output_type)),
        "shift_right_logical": (input_type.kind == "u", np.right_shift),
        "select_n": (True, _select_by_mask if input_type.kind == "b" else _select_by_index),
    }
    is_applicable, function = rules.get(name, (False, None))
    return function if is_applicable else None


def _convert_elements(dtype: np.dtype, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind != "f" or dtype.kind not in "iu":
        return array.astype(dtype)
    limits = np.iinfo(dtype)  # XLA saturates
    inside = np.nan_to_num(np.maximum(array, limits.min)).astype(dtype)
    return np.where(array >= limits.max, dtype.type(limits.max), inside)


def _select_by_mask(mask: np.ndarray, *cases: np.ndarray) -> np.ndarray:
    return np.where(mask, cases[-1], cases[0])


def _select_by_index(index: np.ndarray, *cases: np.ndarray) -> np.ndarray:
    return np.choose(index, cases)


def evaluate_with_numpy(equation: Any, operands: Sequence[np.ndarray]) -> list[np.ndarray] | None:
    """Return a jaxpr equation's outputs on concrete `operands`, or None if there is no NumPy version."""
    name = equation.primitive.name
    params = equation.params
    avals = [variable.aval for variable in equation.outvars]
    with np.errstate(all="ignore"):
        if name == "unstack":
            return list(np.moveaxis(operands[0], params["axis"], 0))
        if name == "split":
            return np.split(operands[0], np.cumsum(params["sizes"])[:-1], params["axis"])
        arrays = [np.asarray(value) for value in operands]
        if function := get_elementwise_function(equation):
            return [np.asarray(function(*arrays), avals[0].dtype)]
        result = _evaluate_single_output(name, params, arrays, avals[0])
    return None if result is None else [np.asarray(result)]


def _evaluate_single_output(name: str, params: Any, operands: list[np.ndarray], aval: Any) -> Any:
    shape = aval.shape
    if name in REDUCTIONS:
        return REDUCTIONS[name].reduce(operands[0], tuple(params["axes"])).astype(aval.dtype)
    rules: dict[str, tuple[bool, Callable[[], Any]]] = {
        "iota": (True, lambda: np.indices(shape, aval.dtype)[params["dimension"]]),
        "squeeze": (True, lambda: operands[0].reshape(shape)),
        "reshape": (not params.get("dimensions"), lambda: operands[0].reshape(shape)),
        "rev": (True, lambda: np.flip(operands[0], params["dimensions"])),
        "transpose": (True, lambda: operands[0].transpose(params["permutation"])),
        "concatenate": (True, lambda: np.concatenate(operands, params["dimension"])),
        "stack": (True, lambda: np.stack(operands, params["axis"])),
        "slice": (True, lambda: _slice_array(operands[0], params)),
        "broadcast_in_dim": (True, lambda: _broadcast_in_dimensions(operands[0], params, shape)),
        "pad": (np.min(params.get("padding_config") or 0) >= 0, lambda: _pad_array(operands, params, shape)),
    }
    is_applicable, evaluate = rules.get(name, (False, None))
    return evaluate() if is_applicable and evaluate else None


def _slice_array(array: np.ndarray, params: Any) -> np.ndarray:
    strides = params["strides"] or [1] * array.ndim
    return array[tuple(map(slice, params["start_indices"], params["limit_indices"], strides, strict=True))]


def _broadcast_in_dimensions(array: np.ndarray, params: Any, shape: tuple[int, ...]) -> np.ndarray:
    sizes = dict(zip(params["broadcast_dimensions"], array.shape, strict=True))
    return np.broadcast_to(array.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _pad_array(operands: list[np.ndarray], params: Any, shape: tuple[int, ...]) -> np.ndarray:
    array, fill_value = operands
    padded = np.full(shape, fill_value, array.dtype)
    paddings = zip(params["padding_config"], shape, strict=True)
    padded[tuple(slice(low, size - high, interior + 1) for (low, high, interior), size in paddings)] = array
    return padded
