"""Decisions about bounds, on objectives of a log-scale or a logit whose maximum is known."""

import numpy as np
import pytest

from latentzoo.inference.optimization.bfgs import SearchPoint
from latentzoo.inference.optimization.bounds import (
    activate_nearby_bounds,
    find_active_bounds,
    release_bounds,
)
from latentzoo.inference.optimization.optimum import Optimum

LOWER_BOUND_MASK = np.array([[True, False]])


def build_scale_objective(best_scale, sign=1):
    """Return a quadratic in the scale `exp(sign * u)`, with a standard error of one."""

    def evaluate(u, accuracy):
        scale = np.exp(sign * u)
        return -((scale[0] - best_scale) ** 2) / 2, sign * (best_scale - scale) * scale

    return evaluate


def build_point(function, coordinate, variance=1.0):
    u = np.array([coordinate])
    return SearchPoint(u, *function(u, 0), np.array([[variance]]))


def build_optimum(u, active_bounds, information):
    return Optimum(
        u=np.array(u),
        active_bounds=np.array(active_bounds),
        axes=np.eye(len(information)),
        information=np.array(information),
        is_converged=True,
    )


@pytest.mark.parametrize(("sign", "bound_mask"), [(1, [[True, False]]), (-1, [[False, True]])])
def test_find_active_bounds_with_maximum_outside_support_returns_its_side(sign, bound_mask):
    function = build_scale_objective(-1.0, sign)
    start = build_point(function, -8.0 * sign)
    active_bounds, point = find_active_bounds(function, start, np.array(bound_mask))
    assert active_bounds.tolist() == [-sign]
    assert point.value > start.value


@pytest.mark.parametrize("coordinate", [np.log(3), -20.0, -40.0])
def test_find_active_bounds_with_interior_maximum_returns_point_near_it(coordinate):
    function = build_scale_objective(3.0)
    active_bounds, point = find_active_bounds(function, build_point(function, coordinate), LOWER_BOUND_MASK)
    assert active_bounds.tolist() == [0]
    assert point.u == pytest.approx([np.log(3)], abs=1.5)


def test_find_active_bounds_with_flat_objective_finds_none():
    def evaluate(u, accuracy):
        return 0.0, np.zeros(1)

    active_bounds, _ = find_active_bounds(evaluate, build_point(evaluate, 0.0), np.array([[True, True]]))
    assert active_bounds.tolist() == [0]


def test_find_active_bounds_with_distant_bound_needs_one_evaluation():
    function = build_scale_objective(20.0)
    calls = []

    def evaluate_and_record(u, accuracy):
        calls.append(u)
        return function(u, accuracy)

    point = build_point(function, np.log(20), variance=20**-2)
    active_bounds, _ = find_active_bounds(evaluate_and_record, point, LOWER_BOUND_MASK)
    assert (active_bounds.tolist(), len(calls)) == ([0], 1)


@pytest.mark.parametrize(("true_scale", "is_released"), [(3.0, True), (-1.0, False)])
def test_release_bounds_frees_coordinate_only_if_objective_rises_inward(true_scale, is_released):
    def estimate_objective(u, seed):
        noise = np.random.default_rng([seed, int(abs(u[0]) * 100)]).normal(0, 0.1)
        return build_scale_objective(true_scale)(u, 0)[0] + noise

    optimum = build_optimum([-10.0], [-1], np.eye(0))
    released = release_bounds(build_scale_objective(-1.0), estimate_objective, optimum)
    assert (released is not None) == is_released
    if is_released:
        assert released.active_bounds.tolist() == [0]
        assert released.u[0] > -2


@pytest.mark.parametrize(
    ("coordinate", "standard_error", "expected_side"),
    [(-5.0, 4, -1), (5.0, 4, 1), (-5.0, 2, 0), (-1.0, 4, 0)],
)
def test_activate_nearby_bounds_requires_large_error_near_bound(coordinate, standard_error, expected_side):
    optimum = build_optimum([coordinate, 0.0], [0, 0], np.diag([standard_error**-2, 1]))
    result = activate_nearby_bounds(optimum, np.array([[True, True], [False, False]]))
    assert result.active_bounds.tolist() == [expected_side, 0]


@pytest.mark.parametrize(("correlation", "is_flat"), [(1 - 1e-5, False), (1.0, True)])
def test_activate_nearby_bounds_distinguishes_correlated_from_flat_coordinates(correlation, is_flat):
    precision = 1e6 * np.array([[0, 0, 0], [0, 1, correlation], [0, correlation, 1]])
    optimum = build_optimum([-200.0, 0, 0], [0, 0, 0], precision)
    result = activate_nearby_bounds(optimum, np.array([[True, False], [False, False], [False, False]]))
    assert result.active_bounds.tolist() == [-1, 0, 0]
    assert result.unidentified_mask.tolist() == [False, is_flat, is_flat]
    if not is_flat:
        np.testing.assert_allclose(result.covariance[1:, 1:], np.linalg.inv(precision[1:, 1:]), rtol=1e-6)


@pytest.mark.parametrize("coordinate", [-40.0, -310.0])
def test_find_active_bounds_far_along_plateau_activates_bound(coordinate):
    function = build_scale_objective(-1.0)
    active_bounds, _ = find_active_bounds(function, build_point(function, coordinate), LOWER_BOUND_MASK)
    assert active_bounds.tolist() == [-1]
