"""Proves that a distribution's log-density is concave in the state, from its type and its arguments' forms.

Each element of a traced argument carries a bit set of the forms that it is proved to have, as a function
of the state. A primitive without a rule clears the set. A table then says which forms make each type of
distribution log-concave.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import Distribution

from latentzoo.inference.runtime.jaxpr import (
    ELEMENTWISE_PRIMITIVES,
    LazyConstant,
    broadcast_contraction,
    find_source_indices,
    interpret_jaxpr,
    select_data_operands,
)

from .distributions import as_gaussian, unwrap_distribution

AFFINE = 1
LOG_AFFINE = 2  # a constant times the exponential of an affine function
LOGIT_AFFINE = 4  # the logistic function of an affine function
ROOT = 8  # linear in coordinates whose squares are the variables
_INVARIANT = 16
INVARIANT = _INVARIANT | AFFINE | LOG_AFFINE | LOGIT_AFFINE  # a constant has each of these forms

type ArgumentForms = dict[str, int]  # by argument name

_LOCATION = {"loc": AFFINE}
_SCALE = {"scale": LOG_AFFINE}
# Log-concave jointly in the value and `loc`, as a state's distribution must be.
_LOCATION_TYPES = (dist.Normal, dist.Laplace, dist.Logistic, dist.Gumbel)
# Each type's alternatives. An argument that an alternative omits must not depend on the state.
_OBSERVATION_RULES: dict[type, tuple[ArgumentForms, ...]] = {
    **dict.fromkeys((dist.Normal, dist.Laplace, dist.Logistic, dist.LogNormal), (_LOCATION, _SCALE)),
    **dict.fromkeys((dist.StudentT, dist.Cauchy, dist.HalfNormal, dist.Weibull), (_SCALE,)),
    **dict.fromkeys((dist.Poisson, dist.Exponential, dist.Gamma), ({"rate": LOG_AFFINE}, {"rate": AFFINE})),
    **dict.fromkeys((dist.BernoulliProbs, dist.BinomialProbs), ({"probs": LOGIT_AFFINE},)),
    **dict.fromkeys(
        (
            *(dist.BernoulliLogits, dist.BinomialLogits, dist.NegativeBinomialLogits),
            *(dist.CategoricalLogits, dist.MultinomialLogits, dist.GeometricLogits),
        ),
        ({"logits": AFFINE},),
    ),
    dist.Gumbel: (_LOCATION,),
    dist.GammaPoisson: ({"rate": LOG_AFFINE},),
    dist.NegativeBinomial2: ({"mean": LOG_AFFINE},),
}
# Functions of one operand: the form that each requires, and the form that it then gives.
_UNARY_RULES = {
    **dict.fromkeys(("exp", "exp2"), (AFFINE, LOG_AFFINE)),
    **dict.fromkeys(("sqrt", "rsqrt", "abs"), (LOG_AFFINE, LOG_AFFINE)),
    "log": (LOG_AFFINE, AFFINE),
    "logistic": (AFFINE, LOGIT_AFFINE),
}


def list_concavity_rules(
    distribution: Distribution, is_observation: bool
) -> tuple[dict[str, Any], tuple[ArgumentForms, ...]]:
    """Look up the conditions under which a distribution is log-concave in the state.

    Args:
        distribution: Any NumPyro distribution.
        is_observation: Whether its value is data. Otherwise its value is part of the state.

    Returns:
        Its arguments by name, and alternative conditions on their forms. An unknown type has none.
    """
    base = unwrap_distribution(distribution)
    if type(base) is not dist.Normal and (gaussian := as_gaussian(distribution)):
        return gaussian._asdict(), (_LOCATION,)
    if is_observation:
        rules = _OBSERVATION_RULES.get(type(base), ())
    else:
        rules = (_LOCATION,) if type(base) in _LOCATION_TYPES else ()
    return {name: getattr(base, name) for name in base.arg_constraints if rules}, rules


def satisfies_any_rule(forms: dict[str, np.ndarray], rules: Sequence[ArgumentForms]) -> bool:
    """Return whether the `forms` of a distribution's arguments, by name, satisfy one of its `rules`."""
    return any(
        all((elements & rule.get(name, _INVARIANT)).all() for name, elements in forms.items())
        for rule in rules
    )


def analyze_forms(traced: Any, input_forms: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Propagate forms through a jaxpr.

    Args:
        traced: The jaxpr.
        input_forms: For each input, a bit set for each of its elements. A product of two `ROOT` elements
            counts as affine, so the caller must know that the outputs are even in each `ROOT` input.

    Returns:
        For each output, a bit set for each of its elements.
    """
    outputs = interpret_jaxpr(traced, list(input_forms), _apply_rule)
    return list(map(_get_forms, outputs, getattr(traced, "jaxpr", traced).outvars, strict=True))


def _get_forms(value: LazyConstant | np.ndarray, variable: Any) -> np.ndarray:
    return np.full(variable.aval.shape, INVARIANT) if isinstance(value, LazyConstant) else value


def _apply_rule(equation: Any, operands: list[Any]) -> Sequence[np.ndarray]:
    forms = list(map(_get_forms, operands, equation.invars, strict=True))
    if all((operand & _INVARIANT).all() for operand in forms):
        result = np.array(INVARIANT)
    elif (sources := find_source_indices(equation, operands)) is not None:
        elements = np.concatenate([operand.ravel() for operand in select_data_operands(equation, forms)])
        return [np.asarray(elements[source]) for source in sources]
    else:
        result = _transform_forms(equation, operands, forms)
        if equation.primitive.name in ELEMENTWISE_PRIMITIVES:
            result = np.where(reduce(np.bitwise_and, forms) & _INVARIANT, INVARIANT, result)
    return [np.broadcast_to(result, variable.aval.shape) for variable in equation.outvars]


def _transform_forms(equation: Any, operands: list[Any], forms: list[np.ndarray]) -> np.ndarray:
    name = equation.primitive.name
    first = forms[0]
    if name == "select_n" and isinstance(operands[0], LazyConstant):
        return np.choose(operands[0].value.astype(int), forms[1:])
    if name == "select_n":
        return np.where(first & _INVARIANT, reduce(np.bitwise_and, forms[1:]), 0)
    if not np.issubdtype(equation.outvars[0].aval.dtype, np.floating):
        return np.array(0)
    if name in ("copy", "convert_element_type"):
        return first
    if name in ("add", "add_any", "sub"):
        return _sum_forms(np.stack(np.broadcast_arrays(*forms)), 0)
    if name == "reduce_sum":
        return _sum_forms(first, tuple(equation.params["axes"]))
    if name == "neg":
        return _multiply_forms(first, np.array(INVARIANT))
    if name == "mul":
        return _multiply_forms(*forms)
    if name == "div":
        return _multiply_forms(first, np.where(forms[1] & _INVARIANT, INVARIANT, forms[1] & LOG_AFFINE))
    if name == "dot_general":
        return _sum_forms(_multiply_forms(*broadcast_contraction(equation, *forms)), -1)
    if name in ("square", "integer_pow"):
        return _raise_forms(first, np.asarray(equation.params.get("y", 2)))
    if name == "pow" and isinstance(operands[1], LazyConstant):
        return _raise_forms(first, operands[1].value)
    if name == "pow":
        is_exponential = (first & _INVARIANT > 0) & (forms[1] & AFFINE > 0)
        return np.where(is_exponential, LOG_AFFINE, np.where(forms[1] & _INVARIANT, first & LOG_AFFINE, 0))
    required_form, result_form = _UNARY_RULES.get(name, (0, 0))
    return np.where(first & required_form, result_form, 0) if required_form else np.array(0)


def _sum_forms(forms: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    shared = np.bitwise_and.reduce(forms, axis=axis)
    return np.where(shared & _INVARIANT, INVARIANT, shared & (AFFINE | ROOT))


def _multiply_forms(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    shared = left & right
    scaled = np.where(left & _INVARIANT, right, 0) | np.where(right & _INVARIANT, left, 0)
    product = (scaled & (AFFINE | ROOT)) | (shared & LOG_AFFINE) | np.where(shared & ROOT, AFFINE, 0)
    return np.where(shared & _INVARIANT, INVARIANT, product)


def _raise_forms(forms: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    power = np.where(exponent == 2, _multiply_forms(forms, forms), forms & LOG_AFFINE)
    return np.where(exponent == 1, forms, power)
