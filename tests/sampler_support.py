"""Simulated data whose posterior and evidence are known by quadrature, and checks against them."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from support import MAX_Z_SCORE, ExactPosterior, assert_draws_match, skewed

import latentzoo as lz

DATA = lz.simulate(skewed, {"shock": 0.6, "noise": 0.5}, pd.bdate_range("2024-01-01", periods=30)).data
EXACT = ExactPosterior(DATA["y"])
MIN_ESS = 200  # of each statistic: caps the tolerance, which would otherwise grow as a sampler mixes worse


def assert_mean_matches(values, expected_mean, expected_variance):
    """Check `values` of shape (chains, draws) against their exact mean."""
    ess = max(array_stats.ess(values, method="mean"), MIN_ESS)
    z_score = (values.mean() - expected_mean) / np.sqrt(expected_variance / ess)
    assert abs(z_score) < MAX_Z_SCORE, f"the draws are biased by {z_score:.1f} standard errors"


def assert_marginals_match(fit, exact):
    """Check each parameter's mean, and its mass in each exact tail of about 15% and in both together."""
    draws_by_parameter = np.moveaxis(fit.estimation.draws, -1, 0)
    for draws, grid in zip(draws_by_parameter, (exact.shock, exact.noise), strict=True):
        mean = exact.weights @ grid
        assert_mean_matches(draws, mean, exact.weights @ (grid - mean) ** 2)
        # The limits are edges of grid cells, so that no cell is partly in a tail.
        half_cell = np.diff(np.unique(grid))[0] / 2
        quantiles = np.quantile(grid, [0.15, 0.85], weights=exact.weights, method="inverted_cdf")
        lower, upper = quantiles + half_cell
        for low, high in ((lower, np.inf), (-np.inf, upper), (lower, upper)):
            probability = exact.weights @ ((grid < low) | (grid > high))
            is_in_tail = (draws < low) | (draws > high)
            assert_mean_matches(is_in_tail.astype(float), probability, probability * (1 - probability))


def assert_posterior_matches(fit):
    """Check that a fit of `skewed` to `DATA` converged, and that its draws follow the exact posterior."""
    assert fit.converged, fit.status
    assert_marginals_match(fit, EXACT)
    assert_draws_match(fit, EXACT)


def assert_evidence_matches(fit):
    tolerance = MAX_Z_SCORE * fit.log_evidence_error
    assert tolerance < 0.5
    assert abs(fit.log_evidence - EXACT.log_evidence) < tolerance
