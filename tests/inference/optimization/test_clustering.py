"""Which end points are one mode, on functions whose modes are known."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize

from latentzoo.inference.optimization.bfgs import SearchPoint, maximize_bfgs
from latentzoo.inference.optimization.clustering import Mode, is_same_mode, merge_mode

SEARCH_TOLERANCE = 1e-3


def build_objective(function):
    def evaluate(u, accuracy):
        return function(u), optimize.approx_fprime(u, function)

    return SimpleNamespace(build_surrogate=lambda: evaluate, search_tolerance=SEARCH_TOLERANCE)


def compute_double_well(u):
    return -20 * (u[0] ** 2 - 1) ** 2 - 5 * u[1] ** 2


def compute_needle_beside_hill(u):
    return np.logaddexp(-200 * u @ u, 60 - 3 * ((u - [5, 0]) ** 2).sum())


@pytest.mark.parametrize(
    ("function", "lower_u", "higher_u", "expected"),
    [
        pytest.param(compute_double_well, [-1, 0], [1, 0], False, id="equal heights"),
        pytest.param(lambda u: 9 * np.cos(u[0]) - u[1] ** 2, [0, 0], [4 * np.pi, 0], False, id="periodic"),
        pytest.param(compute_needle_beside_hill, [0, 0], [5, 0], False, id="needle"),
        pytest.param(compute_double_well, [0.6, 1], [1, 0], True, id="stalled"),
        pytest.param(lambda u: -50 * u.sum() ** 2, [-3, 3], [2, -2], True, id="straight ridge"),
        pytest.param(lambda u: -50 * (u.prod() - 1) ** 2, [0.25, 4], [2, 0.5], True, id="curved ridge"),
        pytest.param(lambda u: -np.exp(u[0]) - u[1] ** 2, [-8, 0], [-90, 0], True, id="boundary"),
    ],
)
def test_is_same_mode_compares_points_and_not_heights(function, lower_u, higher_u, expected):
    objective = build_objective(function)
    lower, higher = (
        SearchPoint(u, *objective.build_surrogate()(u, 0), np.eye(2))
        for u in np.array([lower_u, higher_u], float)
    )
    assert is_same_mode(objective, lower, higher) == expected


@pytest.mark.parametrize("seed", range(3))
def test_merge_mode_with_random_starts_groups_searches_by_well(seed):
    objective = build_objective(lambda u: -20 * ((u**2 - 1) ** 2).sum())
    starts = np.random.default_rng(seed).normal(size=(30, 2))
    points = [maximize_bfgs(objective.build_surrogate(), start, None, SEARCH_TOLERANCE) for start in starts]
    modes = []
    expected = {}
    for index, point in enumerate(points):
        modes = merge_mode(objective, modes, Mode(point, [index]))
        expected.setdefault(tuple(point.u > 0), []).append(index)
    assert sorted(mode.search_indices for mode in modes) == sorted(expected.values())
