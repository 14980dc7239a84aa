"""BFGS on functions whose maximum is known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

from latentzoo.inference.optimization.bfgs import maximize_bfgs


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), dimension=st.integers(1, 6))
def test_maximize_bfgs_on_quadratic_reaches_maximum(seed, dimension):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(dimension, dimension))
    precision = factor @ factor.T + np.eye(dimension)
    expected = rng.normal(0, 10, dimension)

    def evaluate(u, accuracy):
        gradient = precision @ (expected - u)
        return (u - expected) @ gradient / 2, gradient

    point = maximize_bfgs(evaluate, np.zeros(dimension), None, 1e-10)
    np.testing.assert_allclose(point.u, expected, atol=1e-4)


def test_maximize_bfgs_on_rosenbrock_reaches_maximum():
    def evaluate(u, accuracy):
        return -optimize.rosen(u), -optimize.rosen_der(u)

    point = maximize_bfgs(evaluate, np.array([-1.2, 1.0]), None, 1e-10)
    np.testing.assert_allclose(point.u, [1, 1], atol=1e-4)


@pytest.mark.parametrize("undefined_result", [(np.nan, [0.0]), (-np.inf, [0.0]), (1e3, [np.nan])])
def test_maximize_bfgs_in_undefined_region_backtracks(undefined_result):
    undefined_points = []

    def evaluate(u, accuracy):
        if u[0] <= 0:
            undefined_points.append(u)
            return undefined_result
        return np.log(u[0]) - 100 * u[0], 1 / u - 100

    point = maximize_bfgs(evaluate, np.array([0.5]), None, 1e-10)
    assert undefined_points
    assert point.u == pytest.approx([0.01], rel=1e-4)


def test_maximize_bfgs_with_undefined_start_returns_minus_infinity():
    point = maximize_bfgs(lambda u, accuracy: (np.nan, np.zeros(2)), np.ones(2), None, 1e-6)
    assert point.value == -np.inf
    assert point.u.tolist() == [1, 1]
