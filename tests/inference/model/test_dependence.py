import jax
import jax.numpy as jnp
import numpy as np
import pytest
from expression_support import EXPRESSIONS
from hypothesis import given, settings

from latentzoo.inference.model.dependence import (
    CONSTANT,
    EVEN,
    LINEAR,
    ODD,
    analyze_dependence,
    has_only_terms,
)


@settings(max_examples=120)
@given(EXPRESSIONS)
def test_analyze_dependence_random_expression_holds_numerically(function):
    (terms,) = analyze_dependence(jax.make_jaxpr(function)(np.zeros(3)), [np.full(3, LINEAR)])
    a, b = np.array([[0.3, -1.1, 0.7], [-0.9, 0.4, 1.3]])
    values = np.array([function(jnp.asarray(x)) for x in (a, b, (a + b) / 2, -a)])
    for element_terms, (at_a, at_b, at_midpoint, at_minus_a) in zip(terms, values.T, strict=True):
        if has_only_terms(element_terms, CONSTANT | LINEAR):
            assert at_midpoint == pytest.approx((at_a + at_b) / 2)
        if has_only_terms(element_terms, CONSTANT | EVEN):
            assert at_minus_a == pytest.approx(at_a)
        if has_only_terms(element_terms, LINEAR | ODD):
            assert at_minus_a == pytest.approx(-at_a)
