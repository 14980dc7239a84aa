"""`Fit.reweight` against the posterior that quadrature gives under the new prior."""

from copy import copy

import numpy as np
import numpyro.distributions as dist
import pytest
from sampler_support import DATA, EXACT, assert_marginals_match
from scipy import stats
from support import MAX_Z_SCORE, skewed

import latentzoo as lz


@pytest.fixture(scope="module")
def fit():
    return lz.fit(skewed, DATA, "mcmc", ess=2000)


def assert_matches_exact(fit, noise_prior):
    exact = copy(EXACT)
    masses = EXACT.weights * noise_prior.pdf(EXACT.noise) / stats.halfnorm.pdf(EXACT.noise)
    exact.weights = masses / masses.sum()
    assert fit.converged
    assert_marginals_match(fit, exact)
    error = fit.log_evidence - EXACT.log_evidence - np.log(masses.sum())
    assert abs(error) < MAX_Z_SCORE * fit.log_evidence_error < 0.5


def test_reweight_with_nearby_prior_reuses_draws_and_samples_again_for_higher_ess(fit):
    priors = {"noise": dist.HalfNormal(0.5)}
    reweighted = fit.reweight(priors, ess=400)
    assert np.isin(reweighted.estimation.unconstrained_draws, fit.estimation.unconstrained_draws).all()
    assert_matches_exact(reweighted, stats.halfnorm(scale=0.5))
    resampled = fit.reweight(priors, ess=3000)
    assert "reweighted" not in resampled.status
    assert_matches_exact(resampled, stats.halfnorm(scale=0.5))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("prior", "exact_prior"),
    [
        (dist.LogNormal(0.5, 0.1), stats.lognorm(0.1, scale=np.exp(0.5))),
        (dist.Uniform(0.0, 3.0), stats.uniform(0, 3)),
    ],
    ids=["remote", "other-support"],
)
def test_reweight_with_unreliable_weights_samples_again(fit, prior, exact_prior):
    new_fit = fit.reweight({"noise": prior}, ess=400)
    assert "reweighted" not in new_fit.status
    assert_matches_exact(new_fit, exact_prior)


def test_reweight_of_point_estimate_raises():
    with pytest.raises(lz.DataError, match="requires method='mcmc'"):
        lz.fit(skewed, DATA, "mle").reweight({"noise": dist.HalfNormal(0.5)})
