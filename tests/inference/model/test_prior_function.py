"""The priors' functions in NumPy, against the same traced code in XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from compilation_support import count_compilations

import latentzoo as lz
from latentzoo.inference.model.parameters import PriorDensity, get_parameter_space


def sample_common_priors():
    scale = numpyro.sample("scale", dist.HalfCauchy(1.0))
    weights = numpyro.sample("weights", dist.StudentT(4.0, np.arange(3.0), scale).expand([2, 3]))
    numpyro.sample("rate", dist.Gamma(np.array([0.3, 1.0, 5.0]), 2.0))
    numpyro.sample("share", dist.Beta(20.0, 0.7))
    numpyro.sample("penalized", dist.Laplace(), infer={"penalised": True})
    numpyro.sample("bounded", dist.Uniform(-scale, 2.0))
    numpyro.sample("truncated", dist.TruncatedNormal(1.0, 2.0, low=0.0))
    numpyro.sample("variance", dist.InverseGamma(3.0, 1.0))
    numpyro.sample("simplex", dist.Dirichlet(np.ones(3)))
    numpyro.sample("ordered", dist.ImproperUniform(dist.constraints.ordered_vector, (), (2,)))
    numpyro.deterministic("product", weights.T @ jnp.tanh(weights[:, 1:]) + weights.max(axis=0)[:, None])
    numpyro.deterministic("constant", jnp.ones(()))


def sample_matrix_prior():
    numpyro.sample("vector", dist.MultivariateNormal(np.zeros(2), np.array([[1.0, 0.5], [0.5, 2.0]])))


def build_space(sample_priors):
    @lz.model
    def random_walk():
        sample_priors()
        return lz.StateSpace(
            initial=dist.Normal(),
            transition=lambda x, step: dist.Normal(x, 1.0),
            observe=lambda x, step: {"y": dist.Normal(x, 1.0)},
        )

    return get_parameter_space(lz.Likelihood(random_walk, pd.DataFrame({"y": [0.0, 1.0]})).traced_model)


def test_parameter_space_without_parameters_gives_empty_arrays():
    space = build_space(lambda: None)
    points = space.sample_points(0, 3)
    assert points.shape == space.constrain_points(points).theta.shape == (3, 0)
    assert space.linearize_at(points[0], PriorDensity.DECLARED).log_prior == 0


@pytest.mark.parametrize(
    ("sample_priors", "is_compiled"), [(sample_common_priors, False), (sample_matrix_prior, True)]
)
def test_parameter_space_matches_traced_code(sample_priors, is_compiled):
    space = build_space(sample_priors)
    with count_compilations() as counts:
        points = space.sample_points(7, 40)
        constrained = space.constrain_points(points)
        linearizations = [space.linearize_at(points[0], prior) for prior in PriorDensity]
        np.testing.assert_allclose(space.unconstrain(constrained.theta[0]), points[0], atol=1e-9)
    assert (counts.lowered > 0) == is_compiled

    @jax.jit(compiler_options={"xla_backend_optimization_level": 0})
    def compute_expected(points):
        draws = jax.vmap(space.sample_point)(jax.random.split(jax.random.key(7), len(points)))
        return draws, jax.vmap(space._compute_values)(points), jax.jacfwd(space._compute_values)(points[0])

    draws, values, jacobians = compute_expected(points)
    pairs = [
        (points, draws),
        (constrained.log_prior, values[0]),
        (constrained.declared_log_prior, values[1]),
        (constrained.reported, values[3]),
        (space.constrain_point(points[1]), constrained.theta[1]),
    ]
    for prior, linearization in enumerate(linearizations):
        expected = (values[3][0], jacobians[3], values[prior][0], jacobians[prior])
        pairs += zip(linearization, expected, strict=True)
    for actual, expected in pairs:
        np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-9, strict=True)
