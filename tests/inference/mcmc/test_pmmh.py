import numpy as np
from sampler_support import DATA
from support import MAX_Z_SCORE, skewed

import latentzoo as lz
from latentzoo.inference.mcmc.pmmh import _refresh_seeds


def test_refresh_seeds_keeps_estimates_correlated_and_unbiased():
    replicate_count = 300
    rng = np.random.default_rng(0)
    theta = np.array([0.6, 0.5])
    particle_filter = lz.Likelihood(skewed, DATA, filter="bootstrap").filters[0]
    estimate_loglik = particle_filter.build_correlated_estimator(theta, 32)
    current = []
    proposed = []
    for row_seeds in rng.integers(2**31, size=(replicate_count, 32)):
        current.append(estimate_loglik(theta, row_seeds))
        proposed.append(estimate_loglik(1.02 * theta, _refresh_seeds(row_seeds, rng)))
    assert np.corrcoef(current, proposed)[0, 1] > 0.6
    ratios = np.exp(np.array(current) - lz.loglik(skewed, DATA, {"shock": 0.6, "noise": 0.5}))
    assert abs(ratios.mean() - 1) < MAX_Z_SCORE * ratios.std() / replicate_count**0.5
