"""Refinement of a search's end point, on functions whose maximum is known."""

import numpy as np
import pytest

from latentzoo.inference.optimization.bfgs import SearchPoint
from latentzoo.inference.optimization.refinement import refine_optimum


def refine_from(function, u, bound_mask):
    point = SearchPoint(u, *function(u, 0), np.eye(len(u)))
    return refine_optimum(function, lambda u: function, point, bound_mask, 1e-4)


def test_refine_optimum_on_badly_scaled_quadratic_recovers_mean_and_covariance():
    standard_errors = np.array([1e-3, 0.5])
    covariance = np.array([[1, 0.95], [0.95, 1]]) * np.outer(standard_errors, standard_errors)
    mean = np.array([0.1, -2.0])

    def evaluate(u, accuracy):
        gradient = np.linalg.solve(covariance, mean - u)
        return (u - mean) @ gradient / 2, gradient

    optimum = refine_from(evaluate, np.zeros(2), np.zeros((2, 2), bool))
    assert optimum.is_converged
    np.testing.assert_allclose((optimum.u - mean) / standard_errors, 0, atol=0.02)
    np.testing.assert_allclose(optimum.covariance, covariance, rtol=1e-6)


@pytest.mark.parametrize(("best_scale", "expected_side"), [(0.0, -1), (0.05, 0)])
def test_refine_optimum_with_nan_near_bound_decides_from_finite_values(best_scale, expected_side):
    def evaluate(u, accuracy):
        """A function of a log-scale. It has no gradient, and fails at a tiny scale as a grid filter does."""
        value = -0.02 * (np.exp(u[0]) / 0.05 - best_scale / 0.05) ** 2
        return (value if u[0] > -5 else np.nan), np.zeros(1)

    optimum = refine_from(evaluate, np.log([0.05]), np.array([[True, False]]))
    assert optimum.active_bounds.tolist() == [expected_side]
