import numpy as np
import numpyro.distributions as dist
import pytest
from sampler_support import DATA, assert_marginals_match, assert_posterior_matches
from scipy import stats
from support import ExactPosterior, skewed

import latentzoo as lz
from latentzoo.inference.mcmc.joint_nuts import JointNutsSampler


@pytest.mark.thorough
def test_joint_nuts_with_weak_observations_matches_exact_posterior():
    # This prior keeps the observation noise away from zero, where the joint density has a funnel.
    model = skewed.with_priors(noise=dist.LogNormal(0.0, 0.15))
    exact = ExactPosterior(DATA["y"])
    exact.weights *= stats.lognorm.pdf(exact.noise, 0.15) / stats.halfnorm.pdf(exact.noise)
    exact.weights /= exact.weights.sum()
    fit = lz.fit(model, DATA, "mcmc", sampler="joint", ess=1000)
    assert fit.converged, fit.status
    assert_marginals_match(fit, exact)


@pytest.mark.thorough
def test_joint_nuts_with_mild_funnel_matches_exact_posterior():
    assert_posterior_matches(lz.fit(skewed, DATA, "mcmc", sampler="joint"))


@pytest.mark.thorough
def test_joint_nuts_with_unvisited_tail_does_not_converge(monkeypatch):
    diagnose_trace = JointNutsSampler.diagnose_trace

    def diagnose_truncated_trace(sampler, trace):
        positions = np.minimum(trace.positions, np.median(trace.positions, axis=(0, 1)))
        return diagnose_trace(sampler, trace._replace(positions=positions))

    monkeypatch.setattr(JointNutsSampler, "diagnose_trace", diagnose_truncated_trace)
    with pytest.warns(lz.ConvergenceWarning, match="never reached a tail"):
        fit = lz.fit(skewed, DATA, "mcmc", sampler="joint", draws=300)
    assert not fit.converged
