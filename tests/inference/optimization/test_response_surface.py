"""Maximization of a quadratic that is observed with simulated noise."""

import numpy as np
import pytest

from latentzoo.inference.optimization.optimum import Optimum
from latentzoo.inference.optimization.response_surface import maximize_response_surface
from latentzoo.inference.optimization.settings import FINE_STENCIL

MEAN = np.array([0.3, -0.2])
COVARIANCE = 0.01 * np.array([[1, 0.6], [0.6, 2]])


def evaluate_objective(u, accuracy=0.0):
    gradient = np.linalg.solve(COVARIANCE, MEAN - u)
    return (u - MEAN) @ gradient / 2, gradient


def evaluate_biased_surrogate(u, accuracy):
    return evaluate_objective(u + MEAN)


def estimate_objective(u, seed):
    return evaluate_objective(u)[0] + np.random.default_rng(seed).normal(0, 0.3)


def maximize_from_origin(estimate, surrogate):
    start = Optimum(
        u=np.zeros(2),
        active_bounds=np.zeros(2, int),
        axes=0.1 * np.eye(2),
        information=np.eye(2),
        is_converged=True,
    )
    return maximize_response_surface(estimate, surrogate, start, 0, stencil=FINE_STENCIL)


@pytest.mark.parametrize("surrogate", [None, evaluate_biased_surrogate])
def test_maximize_response_surface_with_noise_recovers_maximum_and_errors(surrogate):
    optimum = maximize_from_origin(estimate_objective, surrogate)
    assert optimum.is_converged
    assert evaluate_objective(optimum.u)[0] > -0.1
    np.testing.assert_allclose(np.diag(optimum.covariance) ** 0.5, np.diag(COVARIANCE) ** 0.5, rtol=0.15)


def test_maximize_response_surface_with_undefined_objective_is_not_converged():
    assert not maximize_from_origin(lambda u, seed: np.nan, evaluate_biased_surrogate).is_converged
