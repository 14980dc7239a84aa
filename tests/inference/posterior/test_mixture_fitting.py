"""Mixtures fitted to simulated points, judged by their efficiency as importance proposals."""

import numpy as np
import pytest
from scipy import stats

from latentzoo.inference.posterior.mixture_fitting import fit_mixture
from latentzoo.inference.posterior.weights import compute_efficiency


def test_fit_mixture_with_importance_weights_approximates_target():
    rng = np.random.default_rng(0)
    target = stats.multivariate_normal([1, -1], [[1, 0.8], [0.8, 1]])
    source = stats.multivariate_normal([0, 0], 6 * np.eye(2))
    points = source.rvs(4000, random_state=rng)
    mixture = fit_mixture(points, target.pdf(points) / source.pdf(points))
    draws = mixture.sample_points(rng, 4000)
    assert compute_efficiency(target.logpdf(draws) - mixture.compute_log_density(draws)) > 0.9


def test_fit_mixture_with_two_clusters_recovers_their_shares():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1200, 2))
    points[:300] += 12
    draws = fit_mixture(points, np.ones(len(points))).sample_points(rng, 20_000)
    positions = draws.mean(axis=1)
    assert np.mean(positions > 6) == pytest.approx(0.25, abs=0.02)
    assert np.mean(np.abs(positions - 6) < 2) < 0.01


def test_fit_mixture_with_coincident_points_has_finite_density():
    points = np.ones((50, 3))
    assert np.isfinite(fit_mixture(points, np.ones(50)).compute_log_density(points)).all()
