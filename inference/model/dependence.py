"""Proves how a traced function depends on selected inputs, element by element, by abstract interpretation.

Each element carries a bit set of the kinds of term that it may hold, as a function of the selected
inputs: constant, linear, or non-linear and even or odd. The empty set is an exact zero. Sums take the
union of sets, products multiply them, and rearrangements move them. A primitive without a rule may give
any term, so a threshold or a clip is never classified as linear.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from latentzoo.inference.runtime.jaxpr import (
    ELEMENTWISE_PRIMITIVES,
    LazyConstant,
    broadcast_contraction,
    evaluate_equation,
    find_source_indices,
    interpret_jaxpr,
    select_data_operands,
)

ZERO = 0
CONSTANT = 1
LINEAR = 2
EVEN = 4
ODD = 8
ANY = CONSTANT | LINEAR | EVEN | ODD
_TERM_KINDS = (CONSTANT, LINEAR, EVEN, ODD)

_SUM_PRIMITIVES = {"add", "sub", "add_any"}
_COPY_PRIMITIVES = {"neg", "copy"}
_EVEN_PRIMITIVES = {"abs", "cos", "cosh"}
_ODD_PRIMITIVES = {"sin", "tan", "sinh", "tanh", "asinh", "atan", "erf"}

type _AbstractValue = LazyConstant | np.ndarray


def _multiply_kinds(a: int, b: int) -> int:
    if CONSTANT in (a, b):
        return a * b
    return ODD if (a == EVEN) != (b == EVEN) else EVEN


def _build_product_table() -> np.ndarray:
    table = np.zeros((ANY + 1, ANY + 1), np.int32)
    for left, right, left_kind, right_kind in product(
        range(ANY + 1), range(ANY + 1), _TERM_KINDS, _TERM_KINDS
    ):
        if left & left_kind and right & right_kind:
            table[left, right] |= _multiply_kinds(left_kind, right_kind)
    return table


_PRODUCT_TABLE = _build_product_table()


def has_only_terms(terms: np.ndarray, allowed_kinds: int) -> bool:
    """Return whether every bit set in `terms` is a subset of `allowed_kinds`."""
    return not (terms & ~allowed_kinds).any()


def analyze_dependence(traced: Any, input_terms: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Propagate kinds of term through a jaxpr.

    Args:
        traced: The jaxpr.
        input_terms: For each input, a bit set for each of its elements.

    Returns:
        For each output, a bit set for each of its elements.
    """
    inputs = [np.asarray(terms, np.int32) for terms in input_terms]
    return [_get_terms(output) for output in interpret_jaxpr(traced, inputs, _apply_rule)]


def _get_terms(value: _AbstractValue) -> np.ndarray:
    return (value.value != 0).astype(np.int32) if isinstance(value, LazyConstant) else value


def _apply_rule(equation: Any, operands: list[_AbstractValue]) -> Sequence[np.ndarray]:
    if (sources := find_source_indices(equation, operands)) is not None:
        data_operands = select_data_operands(equation, operands)
        elements = np.concatenate([_get_terms(operand).ravel() for operand in data_operands])
        return [np.asarray(elements[source]) for source in sources]
    terms = _apply_exact_rule(equation, operands)
    if terms is None:
        varying_operands = [operand for operand in operands if not isinstance(operand, LazyConstant)]
        terms = _apply_conservative_rule(equation.primitive.name, varying_operands)
    return [np.broadcast_to(terms, variable.aval.shape) for variable in equation.outvars]


def _apply_exact_rule(equation: Any, operands: list[_AbstractValue]) -> np.ndarray | None:
    name = equation.primitive.name
    params = equation.params
    first = operands[0]
    if name == "select_n" and isinstance(first, LazyConstant):
        return np.choose(first.value.astype(int), [_get_terms(case) for case in operands[1:]])
    if name == "select_n" and has_only_terms(_get_terms(first), CONSTANT):
        return reduce(np.bitwise_or, map(_get_terms, operands[1:]))
    if name in _SUM_PRIMITIVES:
        return _get_terms(first) | _get_terms(operands[1])
    if name in _COPY_PRIMITIVES or (name == "convert_element_type" and params["new_dtype"] == np.float64):
        return _get_terms(first)
    if name == "mul":
        return _PRODUCT_TABLE[_get_terms(first), _get_terms(operands[1])]
    if name == "div" and np.issubdtype(equation.outvars[0].aval.dtype, np.floating):
        return _PRODUCT_TABLE[_get_terms(first), _apply_arbitrary_function(_get_terms(operands[1]))]
    if name in ("square", "integer_pow"):
        return _apply_power(_get_terms(first), np.asarray(params.get("y", 2)))
    if name == "pow" and isinstance(operands[1], LazyConstant):
        return _apply_power(_get_terms(first), operands[1].value)
    if name == "reduce_sum":
        return np.bitwise_or.reduce(_get_terms(first), axis=tuple(params["axes"]))
    if name == "cumsum" and not params["reverse"]:
        return np.bitwise_or.accumulate(_get_terms(first), axis=params["axis"])
    if name == "dot_general":
        factors = broadcast_contraction(equation, _get_terms(first), _get_terms(operands[1]))
        return np.bitwise_or.reduce(_PRODUCT_TABLE[factors], axis=-1)
    if name == "scatter-add" and isinstance(operands[1], LazyConstant):
        return _get_terms(first) | _scatter_terms(equation, operands[1].value, _get_terms(operands[2]))
    if name == "cholesky" and (terms := _get_terms(first)).ndim == 2 and not np.tril(terms, -1).any():
        return np.diag(_apply_arbitrary_function(np.diag(terms)))
    return None


def _apply_arbitrary_function(terms: np.ndarray) -> np.ndarray:
    """An arbitrary function of a constant is constant, and of an even function is even."""
    return np.where(terms & (LINEAR | ODD), ANY, terms | CONSTANT)


def _apply_power(terms: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    square = _PRODUCT_TABLE[terms, terms]
    is_positive_even = (exponent > 0) & (exponent % 2 == 0)
    is_positive_odd = (exponent > 0) & (exponent % 2 == 1)
    even_power = _PRODUCT_TABLE[square, square] | square
    return np.select(
        np.broadcast_arrays(exponent == 1, is_positive_even, is_positive_odd, terms)[:3],
        [terms, even_power, _PRODUCT_TABLE[even_power, terms]],
        _apply_arbitrary_function(terms),
    )


def _apply_conservative_rule(name: str, operands: list[np.ndarray]) -> np.ndarray:
    if name not in ELEMENTWISE_PRIMITIVES:
        operands = [np.bitwise_or.reduce(operand, axis=None) for operand in operands]
    terms = reduce(np.bitwise_or, operands)
    if name not in _EVEN_PRIMITIVES | _ODD_PRIMITIVES:
        return _apply_arbitrary_function(terms)
    is_odd = (terms != ZERO) & (terms & (CONSTANT | EVEN) == 0)
    return np.where(
        is_odd, ODD if name in _ODD_PRIMITIVES else CONSTANT | EVEN, _apply_arbitrary_function(terms)
    )


def _scatter_terms(equation: Any, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
    zeros = np.zeros(equation.outvars[0].aval.shape, equation.outvars[0].aval.dtype)
    terms = np.zeros(zeros.shape, int)
    for kind in _TERM_KINDS:
        (scattered,) = evaluate_equation(equation, [zeros, indices, (updates & kind).astype(zeros.dtype)])
        terms |= np.where(scattered != 0, kind, ZERO)
    return terms
