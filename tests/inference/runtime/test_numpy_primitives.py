import jax
import jax.numpy as jnp
import numpy as np

from latentzoo.inference.runtime.numpy_primitives import _ELEMENTWISE_FUNCTIONS, evaluate_with_numpy


def apply_primitives(x):
    padded = jax.lax.pad(x, 9.0, [(1, 2, 1), (0, 1, 0)])
    first, second = jax.lax.split(padded.T, [1, 3])
    rows = jnp.unstack(second[:, 1:6:2], axis=1)
    mask = jax.lax.broadcasted_iota(int, (3, 3), 1) >= 1
    stacked = jax.lax.select(mask & ~(mask != mask), jnp.stack(rows, axis=1) / 3, -jnp.abs(second[:, :3]))
    return jnp.concatenate([first.squeeze(0), stacked.reshape(-1), stacked.sum(0) * mask[0].astype(float)])


def test_evaluate_with_numpy_matches_jax():
    x = np.random.default_rng(0).normal(size=(2, 3))
    jaxpr = jax.make_jaxpr(apply_primitives)(x)
    values = {jaxpr.invars[0]: x}
    for equation in jaxpr.eqns:
        operands = [value.val if hasattr(value, "val") else values[value] for value in equation.invars]
        outputs = evaluate_with_numpy(equation, operands)
        assert outputs is not None, equation.primitive
        assert [(y.shape, y.dtype) for y in outputs] == [
            (v.aval.shape, v.aval.dtype) for v in equation.outvars
        ]
        values.update(zip(equation.outvars, outputs, strict=True))
    np.testing.assert_allclose(values[jaxpr.outvars[0]], jax.jit(apply_primitives)(x), rtol=1e-14)


def apply_elementwise_primitives(x):
    y = x[::-1]
    binary_names = {"add", "sub", "mul", "max", "min", "eq", "ne", "lt", "le", "gt", "ge"}
    other_names = {"and", "or", "not", "add_any", "copy", "one_minus_square", "polynomial", "clamp"}
    unary_names = sorted(_ELEMENTWISE_FUNCTIONS.keys() - binary_names - other_names)
    return [
        *(getattr(jax.lax, name)(x) for name in unary_names),
        *(getattr(jax.lax, name)(x, y) for name in (*sorted(binary_names), "pow", "div")),
        *(jax.lax.convert_element_type(x, dtype) for dtype in (np.int32, np.int64, np.uint32, bool)),
        jax.lax.clamp(-1.0, x, y),
        jax.lax.integer_pow(x, -3),
        jax.lax.round(x, jax.lax.RoundingMethod.TO_NEAREST_EVEN),
    ]


def test_evaluate_with_numpy_on_special_values_matches_jax():
    x = np.array([-np.inf, -2.5, -0.3, 0.0, 0.5, 1.0, 3.7, 1e12, np.inf, np.nan])
    expected_values = jax.jit(apply_elementwise_primitives)(x)
    jaxpr = jax.make_jaxpr(apply_elementwise_primitives)(x)
    equations = {equation.outvars[0]: equation for equation in jaxpr.eqns}
    for output, expected in zip(jaxpr.outvars, expected_values, strict=True):
        equation = equations[output]
        operands = [getattr(v, "val", x if v in jaxpr.invars else x[::-1]) for v in equation.invars]
        (actual,) = evaluate_with_numpy(equation, operands)
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-14, err_msg=str(equation))


def test_evaluate_with_numpy_integer_division_is_left_to_jax():
    (equation,) = jax.make_jaxpr(jax.lax.div)(-7, 2).eqns
    assert evaluate_with_numpy(equation, [np.array(-7), np.array(2)]) is None
