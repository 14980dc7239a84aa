"""The structure that is proved from a traced program."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from support import build_model

from latentzoo.inference.model.binding import bind_data

DATA = pd.DataFrame({"y": [0.1, 0.2], "u": [1.0, 2.0]})
WEIGHTS = np.array([1.0, 2.0, 3.0])


def analyze_model(compute_mean, transition=lambda x, step: dist.Normal(0.9 * x, 1.0)):
    initial = dist.Normal(jnp.zeros(3), 1.0)
    model = build_model(initial, transition, lambda x, step: {"y": dist.Normal(compute_mean(x), 1.0)})
    return bind_data(model, DATA).traced_model.structure


@pytest.mark.parametrize(
    "compute_term",
    [
        lambda x: jnp.clip(x[0], -1e9, 1e9),
        lambda x: jnp.where(x[0] > 1e12, 0.0, x[0]),
        lambda x: jnp.maximum(x[0], -1e300),
        lambda x: x[0] + 1e-300 * x[0] ** 3,
        lambda x: jnp.round(x[0], 12),
        lambda x: x[0].astype(int) * 1.0,
        lambda x: jax.nn.relu(x[0]),
        lambda x: jax.lax.cond(x[0] > 1e9, jnp.zeros_like, lambda v: v, x[0]),
    ],
)
def test_analyze_structure_threshold_is_not_linear(compute_term):
    structure = analyze_model(lambda x: compute_term(x) + x[1] + x[2])
    assert structure.is_linear.tolist() == [False, True, True]
    assert not structure.is_sign_symmetric.any()


@pytest.mark.parametrize(
    "compute_squares",
    [
        lambda x: jnp.array([x[0] ** 2, x[1] * x[1], x[2]]),
        lambda x: jnp.where(jnp.arange(3) < 2, x**2, x),
        lambda x: x ** jnp.array([2, 2, 1]),
        lambda x: x.at[:2].set(jnp.square(x[:2])),
        lambda x: x.at[:2].add(x[:2] ** 2).at[:2].set(jnp.abs(x[:2])),
        lambda x: jnp.concatenate([x[:2] ** 2, x[2:]]),
        lambda x: jnp.stack([x[0] ** 2.0, x[1] ** 2.0, x[2]]),
    ],
)
def test_analyze_structure_any_spelling_of_square_is_sign_symmetric(compute_squares):
    structure = analyze_model(lambda x: WEIGHTS @ compute_squares(x))
    assert structure.is_sign_symmetric.tolist() == [True, True, False]
    assert structure.is_linear.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("transition", "expected"),
    [
        (
            lambda x, step: dist.MultivariateNormal(jnp.diag(WEIGHTS / 4) @ x, jnp.diag(WEIGHTS)),
            [True, True, False],
        ),
        (lambda x, step: dist.Normal(x + jnp.array([0.1, 0, 0]), 1.0), [False, True, False]),
        (lambda x, step: dist.MultivariateNormal(x, jnp.eye(3) + 0.1), [False, False, False]),
    ],
    ids=["diagonal", "drift", "correlated"],
)
def test_analyze_structure_drift_or_correlation_breaks_sign_symmetry(transition, expected):
    structure = analyze_model(lambda x: x[0] ** 2 + x[1] ** 2 + x[2], transition)
    assert structure.is_sign_symmetric.tolist() == expected


def test_analyze_structure_product_or_shifted_square_is_not_sign_symmetric():
    assert not analyze_model(lambda x: x[0] * x[1] + (x[2] - 1) ** 2).is_sign_symmetric.any()


def test_analyze_structure_product_is_linear_in_one_factor():
    assert analyze_model(lambda x: x[0] * x[1]).is_linear.sum() == 2
    assert analyze_model(jnp.sum, lambda x, step: dist.Normal(x * step.data["u"], 1.0)).is_linear.all()


def test_analyze_structure_state_dependent_scale_is_not_linear():
    assert not analyze_model(jnp.sum, lambda x, step: dist.Normal(x, jnp.exp(x))).is_linear.any()
