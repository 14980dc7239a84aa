"""The mixture's density and draws, against SciPy and quadrature."""

import numpy as np
import pytest
from scipy import integrate, stats

from latentzoo.inference.posterior.mixture import Mixture

CENTERS = np.array([[0.0, 1.0], [6.0, -3.0]])
COVARIANCES = np.array([[[1.0, 0.6], [0.6, 2.0]], [[0.5, -0.2], [-0.2, 0.3]]])


def test_compute_log_density_without_skew_matches_scipy():
    mixture = Mixture.from_gaussians(CENTERS, COVARIANCES, np.array([3.0, 1.0])).inflate_scale(2.0, 5.0)
    points = np.random.default_rng(0).normal(0, 5, (50, 2))
    first, second = (
        stats.multivariate_t(center, 4 * covariance, df=5).pdf(points)
        for center, covariance in zip(CENTERS, COVARIANCES, strict=True)
    )
    np.testing.assert_allclose(mixture.compute_log_density(points), np.log(0.75 * first + 0.25 * second))


def test_sample_points_with_skew_follows_normalized_density():
    symmetric = Mixture.from_gaussians(np.array([[0.0], [4.0]]), np.ones((2, 1, 1)), np.array([2.0, 1.0]))
    skewed = symmetric._replace(skew=np.array([[0.6], [-0.3]]), scale=np.array([[0.5], [2.0]]))
    mixture = skewed.add_defensive_components()
    grid = np.sinh(np.linspace(-9, 9, 20_001))
    cdf = integrate.cumulative_trapezoid(np.exp(mixture.compute_log_density(grid[:, None])), grid, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=1e-5)
    draws = mixture.sample_points(np.random.default_rng(0), 20_000)[:, 0]
    assert stats.kstest(np.interp(draws, grid, cdf), "uniform").pvalue > 1e-3


def test_find_nearest_component_with_separated_components_returns_source():
    mixture = Mixture.from_gaussians(10 * CENTERS, COVARIANCES, np.ones(2))
    components = np.arange(40) % 2
    points = mixture.sample_points(np.random.default_rng(0), 40, components)
    np.testing.assert_array_equal(mixture.find_nearest_component(points), components)
