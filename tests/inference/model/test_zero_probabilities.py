"""Log-probabilities at success probabilities of zero and one, against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

from latentzoo.inference.model.distributions import compute_log_density

WEIGHTS = np.array([0.4, 0.6, 0.0])
PROBABILITIES = np.array([1.0, 1.0, 0.5])
COMPONENT_MASSES = stats.bernoulli.pmf(np.arange(2)[:, None], PROBABILITIES)


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        (dist.Bernoulli(0.0), [1, 0]),
        (dist.Bernoulli(1.0), [0, 1]),
        (dist.Binomial(2, 1.0), [0, 0, 1]),
        (dist.Categorical(WEIGHTS), WEIGHTS),
        (dist.ZeroInflatedDistribution(dist.Binomial(2, 1.0), gate=0.3), [0.3, 0, 0.7]),
        (
            dist.MixtureSameFamily(dist.Categorical(WEIGHTS), dist.Bernoulli(PROBABILITIES)),
            COMPONENT_MASSES @ WEIGHTS,
        ),
        (
            dist.MixtureGeneral(dist.Categorical(WEIGHTS), [dist.Bernoulli(p) for p in PROBABILITIES]),
            COMPONENT_MASSES @ WEIGHTS,
        ),
    ],
)
def test_compute_log_density_of_impossible_outcome_is_minus_infinity(distribution, expected):
    evaluate = jax.jit(jax.vmap(lambda value: compute_log_density(distribution, value)))
    masses = np.exp(evaluate(jnp.arange(float(len(expected)))))
    np.testing.assert_allclose(masses, expected, rtol=1e-12, atol=0)
