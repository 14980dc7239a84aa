"""One local search, on a curved ridge whose two modes are known."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize

from latentzoo.inference.optimization.local_search import search_locally


def compute_ridge_with_two_modes(u):
    height = np.logaddexp(-4 * u[0] ** 2, 3 - 4 * (u[0] - 3) ** 2)
    return height - 500 * (u[1] - u[0] ** 2) ** 2


@pytest.mark.parametrize(("held_coordinate", "expected"), [(None, [0, 0]), (0, [3, 9])])
def test_search_locally_with_held_coordinate_stays_at_its_end_of_ridge(held_coordinate, expected):
    def evaluate(u, accuracy):
        return compute_ridge_with_two_modes(u), optimize.approx_fprime(u, compute_ridge_with_two_modes)

    objective = SimpleNamespace(build_surrogate=lambda: evaluate, search_tolerance=1e-6)
    end = search_locally(objective, np.array([2.5, 0.0]), held_coordinate)
    np.testing.assert_allclose(end.point.u, expected, atol=0.02)
