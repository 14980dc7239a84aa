import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from sampler_support import DATA
from scipy import stats
from support import MAX_Z_SCORE

import latentzoo as lz


@lz.model
def switching():
    persistence = numpyro.sample("persistence", dist.Beta(6, 2))
    gap = numpyro.sample("gap", dist.HalfNormal(2))
    return lz.StateSpace(
        initial=dist.Bernoulli(0.5),
        transition=lambda is_high, step: dist.Bernoulli(jnp.where(is_high, persistence, 1 - persistence)),
        observe=lambda is_high, step: {"y": dist.Normal(gap * (is_high - 0.5), 0.7)},
    )


def compute_exact_means():
    """Integrate the forward algorithm's likelihood over a grid of the parameters."""
    persistence, gap = np.meshgrid(np.arange(0.0025, 1, 0.005), np.arange(0.005, 6, 0.01))
    density = stats.beta.pdf(persistence, 6, 2) * stats.halfnorm.pdf(gap, scale=2)
    high_probability = 0.5
    for observation in DATA["y"]:
        high_density = high_probability * stats.norm.pdf(observation, gap / 2, 0.7)
        low_density = (1 - high_probability) * stats.norm.pdf(observation, -gap / 2, 0.7)
        predictive_density = high_density + low_density
        density *= predictive_density
        high_probability = (high_density * persistence + low_density * (1 - persistence)) / predictive_density
    return [np.average(values, weights=density) for values in (persistence, gap)]


@pytest.mark.thorough
@pytest.mark.parametrize("sampler", ["particle-gibbs", "auto"])
def test_sampler_with_discrete_state_matches_forward_algorithm(sampler):
    fit = lz.fit(switching, DATA, "mcmc", sampler=sampler)
    assert fit.converged, fit.status
    summary = fit.summary()
    errors = (summary["estimate"] - compute_exact_means()).abs()
    np.testing.assert_array_less(errors, MAX_Z_SCORE * summary["mcse"])


def test_joint_nuts_with_discrete_state_is_not_applicable():
    with pytest.raises(lz.NotApplicableError, match="discrete"):
        lz.fit(switching, DATA, "mcmc", sampler="joint")
