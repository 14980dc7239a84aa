"""Shards of stratified draws pool to the distribution that they were drawn from."""

import numpy as np
import pytest

from latentzoo.inference.filters.base import GaussianMoments, WeightedSamples
from latentzoo.inference.prediction.state_sampling import Shard, draw_stratified_states

POOLED_COUNT = 240


def draw_pooled_states(distribution, shard_count):
    rng = np.random.default_rng(0)
    shards = [
        draw_stratified_states(distribution, POOLED_COUNT // shard_count, Shard(position, shard_count), rng)
        for position in range(shard_count)
    ]
    return np.concatenate(shards, axis=1)[0]


@pytest.mark.parametrize("shard_count", [1, 4, 120])
def test_draw_stratified_states_from_gaussian_pools_to_exact_moments(shard_count):
    mean = np.array([1.0, -2.0])
    covariance = np.array([[2.0, 0.6], [0.6, 0.5]])
    states = draw_pooled_states(GaussianMoments(mean[None], covariance[None]), shard_count)
    np.testing.assert_allclose(states.mean(axis=0), mean, atol=1e-9)
    np.testing.assert_allclose(np.cov(states.T, ddof=0), covariance, atol=1e-9)


@pytest.mark.parametrize("shard_count", [1, 4, 120])
def test_draw_stratified_states_from_weighted_points_pools_to_their_weights(shard_count):
    weights = np.array([0.13, 0.0, 0.58, 0.29])
    states = draw_pooled_states(WeightedSamples(np.arange(4)[None, :, None], weights[None]), shard_count)
    cumulative_counts = np.bincount(states[:, 0], minlength=4).cumsum()
    np.testing.assert_array_less(np.abs(cumulative_counts - POOLED_COUNT * weights.cumsum()), 1)
