"""The selection of representative posterior draws."""

import numpy as np
import pytest

from latentzoo.inference.prediction.members import MemberSelector


def compute_errors(points, draws):
    """The errors of the means of several smooth functions, in standard deviations of those functions."""

    def compute_features(x):
        return np.column_stack([x, x**2, x[:, 0] * x[:, 1], np.exp(x[:, 0] / 2), np.tanh(x.sum(axis=1))])

    expected = compute_features(draws)
    return (compute_features(points).mean(axis=0) - expected.mean(axis=0)) / expected.std(axis=0)


@pytest.mark.parametrize(("dimension", "count"), [(2, 8), (4, 16), (10, 32)])
def test_select_members_is_more_accurate_than_128_random_draws(dimension, count):
    rng = np.random.default_rng(dimension)
    draws = (rng.gamma(8, size=(1000, dimension)) - 8) / 8**0.5  # skewed
    selection = MemberSelector(draws.reshape(4, -1, dimension)).select_members(count)
    assert selection.equivalent_count > 128
    assert np.mean(compute_errors(selection.points, draws) ** 2) < 1 / 128


def test_select_members_with_too_few_for_the_dimension_has_small_equivalent_count():
    draws = np.random.default_rng(0).normal(size=(1000, 30))
    assert MemberSelector(draws).select_members(8).equivalent_count < 32


def test_select_members_that_match_quantiles_reproduce_an_interval():
    for draws in np.random.default_rng(0).normal(size=(5, 1000, 1)):
        points = MemberSelector(draws, matches_quantiles=True).select_members(128).points
        # Such a quantile of 128 random draws has a standard error of 0.24.
        actual, expected = (np.quantile(x, [0.025, 0.975], method="hazen") for x in (points, draws))
        np.testing.assert_allclose(actual, expected, atol=0.15)


def test_select_members_with_two_modes_reproduces_their_shares():
    draws = np.random.default_rng(0).normal(size=(1000, 3))
    draws[:250, 0] += 30
    assert (MemberSelector(draws).select_members(16).points[:, 0] > 15).sum() == 4


def test_select_members_is_invariant_to_scales_and_constant_coordinates():
    draws = np.random.default_rng(0).normal(size=(500, 2))
    scales = np.array([1e-9, 1e9])
    extended = np.column_stack([draws * scales, np.full(len(draws), 0.1)])
    actual = MemberSelector(extended).select_members(8).points[:, :2] / scales
    np.testing.assert_allclose(actual, MemberSelector(draws).select_members(8).points)


def test_select_members_of_identical_draws_repeats_that_draw():
    selection = MemberSelector(np.ones((2, 5, 3))).select_members(8)
    np.testing.assert_array_equal(selection.points, np.ones((8, 3)))
