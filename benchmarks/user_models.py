"""Three models written in the public language alone. No engine has code specific to them."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

import latentzoo as lz


@lz.model
def poisson_trend():
    """Counts whose log-rate has a level and a damped slope."""
    shock = numpyro.sample("shock", dist.LogNormal(np.log([0.2, 0.02]), 1))
    damping = numpyro.sample("damping", dist.Beta(4, 2))
    return lz.StateSpace(
        initial=dist.Normal(np.array([1.0, 0.0]), np.array([1.5, 0.1])),
        transition=lambda x, step: dist.Normal(jnp.array([x[0] + x[1], damping * x[1]]), shock),
        observe=lambda x, step: {"count": dist.Poisson(jnp.exp(x[0]))},
    )


@lz.model
def two_factor_sv():
    """The log-variance is the sum of a slow and a fast autoregression."""
    mean = numpyro.sample("mean", dist.Normal(0, 0.2))
    mu = numpyro.sample("mu", dist.Normal(0, 2))
    phi = numpyro.sample("phi", dist.Beta(np.array([60.0, 6.0]), np.array([1.5, 3.0])))
    sigma = numpyro.sample("sigma", dist.LogNormal(np.log([0.1, 0.3]), 0.5))
    return lz.StateSpace(
        initial=dist.Normal(0, sigma / jnp.sqrt(1 - phi**2)),
        transition=lambda h, step: dist.Normal(phi * h, sigma),
        observe=lambda h, step: {"returns": dist.Normal(mean, jnp.exp((mu + h.sum()) / 2))},
    )


@lz.model
def switching_regression():
    """A regression on the market, with a calm regime and a turbulent one."""
    stay = numpyro.sample("stay", dist.Beta(20, 1.5).expand([2]))
    alpha = numpyro.sample("alpha", dist.Normal(0, 0.2).expand([2]))
    beta = numpyro.sample("beta", dist.Normal(1, 0.5).expand([2]))
    calm = numpyro.sample("calm", dist.LogNormal(-0.7, 1))
    noise = calm * jnp.array([1, 1 + numpyro.sample("rise", dist.LogNormal(0, 1))])
    transition_matrix = jnp.array([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])
    return lz.StateSpace(
        initial=dist.Categorical((1 - stay[::-1]) / (2 - stay.sum())),
        transition=lambda regime, step: dist.Categorical(transition_matrix[regime]),
        observe=lambda regime, step: {
            "returns": dist.Normal(alpha[regime] + beta[regime] * step.data["Mkt-RF"], noise[regime])
        },
    )
