"""Thinning and systematic resampling."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from latentzoo.inference.runtime.sampling import count_systematic_offspring, resample_systematic, thin_draws

WEIGHTS = st.lists(st.integers(0, 50), min_size=1, max_size=12).filter(any).map(np.array)


def test_thin_draws_selects_midpoints_across_chains():
    draws = np.arange(12.0).reshape(2, 6, 1)
    assert thin_draws(draws, 4).ravel().tolist() == [1, 4, 7, 10]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(WEIGHTS, st.integers(1, 30))
def test_count_systematic_offspring_is_unbiased_and_within_one_of_expected(weights, count):
    expected = count * weights / weights.sum()
    # Offspring counts change only at multiples of 1 / sum, so these offsets integrate them exactly.
    offsets = (np.arange(weights.sum()) + 0.5) / weights.sum()
    offspring = np.array([count_systematic_offspring(weights, count, offset) for offset in offsets])
    assert (offspring.sum(axis=1) == count).all()
    assert (np.abs(offspring - expected) < 1).all()
    np.testing.assert_allclose(offspring.mean(axis=0), expected)


def test_resample_systematic_resamples_each_set_alone():
    weights = np.array([[0.0, 3.0, 1.0], [5.0, 0.0, 5.0]])
    ancestors = resample_systematic(weights, 4, np.array([[0.5], [0.1]]))
    assert ancestors.tolist() == [[1, 1, 1, 2], [0, 0, 2, 2]]
