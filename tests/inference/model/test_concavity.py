"""Proofs that the state path's density is log-concave."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from support import build_model

import latentzoo as lz
from latentzoo.inference.model.binding import bind_data

DATA = pd.DataFrame({"y": [1.0, 0.0], "u": [1.0, 2.0]})
WEIGHTS = np.array([1.0, -0.5])
INITIAL = dist.Normal(jnp.zeros(2), 1.0)


def analyze_model(observe, transition=lambda x: dist.Normal(0.9 * x, 1.0), initial=INITIAL):
    model = build_model(
        initial, lambda x, step: transition(x), lambda x, step: {"y": observe(x, step.data["u"])}
    )
    return bind_data(model, DATA).traced_model.structure


@pytest.mark.parametrize(
    "observe",
    [
        lambda x, u: dist.Normal(WEIGHTS @ x * u + 1, u),
        lambda x, u: dist.Normal(u, u * jnp.sqrt(jnp.exp(x.sum()))),
        lambda x, u: dist.StudentT(4.0, 0.0, jnp.exp(x[0] / 2) / 2 ** x[1]),
        lambda x, u: dist.Poisson(u * jnp.exp(x[0]) * jnp.exp(-x[1])),
        lambda x, u: dist.NegativeBinomial2(jnp.exp(x[0] - x[1]), 3.0),
        lambda x, u: dist.Bernoulli(jax.nn.sigmoid(jnp.where(u > 1, x[0], x[1]))),
    ],
)
def test_is_log_concave_when_proved_has_no_positive_curvature(observe):
    structure = analyze_model(observe)
    assert structure.is_log_concave
    assert structure.has_single_mode
    compute_hessians = jax.jit(jax.vmap(jax.hessian(lambda x: observe(x, 2.0).log_prob(1.0))))
    hessians = compute_hessians(np.random.default_rng(0).normal(0, 2, (200, 2)))
    assert np.linalg.eigvalsh(hessians).max() < 1e-6


@pytest.mark.parametrize(
    "observe",
    [
        lambda x, u: dist.Normal((x[0] - u) ** 2 + x[1], 1.0),
        lambda x, u: dist.Normal(x[0] * x[1], 1.0),
        lambda x, u: dist.Normal((x[0] + x[1]) ** 2, 1.0),
        lambda x, u: dist.Normal((x[0] ** 2 - u) ** 2, 1.0),
        lambda x, u: dist.Normal(jnp.cos(x[0]), 1.0),
        lambda x, u: dist.Normal(jnp.where(x[1] > 0, x[0], 0.0), 1.0),
        lambda x, u: dist.Normal(x[0].astype(int) * 1.0, 1.0),
        lambda x, u: dist.Normal(x[0], jnp.exp(x[1])),
        lambda x, u: dist.StudentT(4.0, x[0], 1.0),
        lambda x, u: dist.Poisson(jnp.exp(x).sum()),
        lambda x, u: dist.Poisson(jnp.exp(x[0]) + u),
        lambda x, u: dist.Bernoulli(0.5 * jax.nn.sigmoid(x[0])),
    ],
)
def test_has_single_mode_with_nonconcave_observation_is_false(observe):
    structure = analyze_model(observe)
    assert not structure.is_log_concave
    assert not structure.has_single_mode


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"transition": lambda x: dist.Laplace(x[::-1], 1.0)}, True),
        ({"transition": lambda x: dist.MultivariateNormal(x, jnp.eye(2) + 0.1)}, True),
        ({"transition": lambda x: dist.Normal(x - x**3, 1.0)}, False),
        ({"transition": lambda x: dist.Normal(0.0, jnp.exp(x))}, False),
        ({"transition": lambda x: dist.StudentT(3.0, x, 1.0)}, False),
        ({"initial": dist.Cauchy(jnp.zeros(2), 1.0)}, False),
    ],
)
def test_is_log_concave_depends_on_state_distributions(options, expected):
    assert analyze_model(lambda x, u: dist.Normal(x[0], 1.0), **options).is_log_concave is expected


def test_has_single_mode_for_yield_curve_is_proved():
    yields = pd.DataFrame({2.0: [1.0, 1.1], 10.0: [2.0, 2.1]})
    yields.attrs["kind"] = "par"
    structure = bind_data(lz.models.yield_curve(), yields).traced_model.structure
    assert structure.has_single_mode
    assert not structure.is_log_concave
