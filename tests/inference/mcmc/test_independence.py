"""The resampling step alone, with a standard normal proposal and a normal target of another mean."""

import numpy as np
import pytest

from latentzoo.inference.mcmc.base import concatenate_draws
from latentzoo.inference.mcmc.independence import (
    IndependenceSampler,
    IndependenceState,
    WeightedPoints,
    resample_block,
)
from latentzoo.inference.posterior.arviz import load_array_stats


def weight_points(values, log_weights):
    return WeightedPoints(values[..., None], -values, values, log_weights)


def build_state(current):
    zeros = np.zeros(len(current.positions), int)
    return IndependenceState(current, zeros, zeros, zeros > 0)


def sample_trace(target_mean, chain_count, block_length, block_count):
    rng = np.random.default_rng(0)
    values = rng.normal(target_mean, size=(chain_count, 1))
    state = build_state(weight_points(values, target_mean * values))
    traces = []
    for _ in range(block_count):
        values = rng.standard_normal((chain_count, block_length))
        state, trace = resample_block(state, weight_points(values, target_mean * values), rng)
        traces.append(trace)
    return IndependenceSampler.arrange_trace(concatenate_draws(*traces))


@pytest.mark.parametrize("block_length", [1, 4, 32])
def test_resample_block_at_any_length_is_unbiased(block_length):
    # Without the current point, the mean would be 0, 1.2 and 1.8.
    chain_means = sample_trace(2.0, 4000, block_length, 6).positions.mean(axis=(1, 2))
    assert chain_means.mean() == pytest.approx(2.0, abs=4 * chain_means.std() / len(chain_means) ** 0.5)


def test_arranged_trace_has_ess_that_matches_variance_between_chains():
    draws = sample_trace(1.0, 1000, 32, 16).positions[..., 0]
    estimated_variance = np.mean(4 / load_array_stats().ess(draws.reshape(-1, 4, 512), method="mean"))
    assert estimated_variance == pytest.approx(draws.mean(axis=1).var(), rel=0.2)


def test_arrange_trace_makes_copies_adjacent_and_keeps_their_densities():
    trace = sample_trace(2.0, 5, 8, 20)
    values = trace.positions[..., 0]
    np.testing.assert_array_equal(trace.info.marginal_loglik, values)
    np.testing.assert_array_equal(trace.info.lp, -values)
    for chain_values in values:
        assert np.count_nonzero(np.diff(chain_values)) + 1 == len(set(chain_values))


def test_resample_block_counts_copies_across_blocks():
    rng = np.random.default_rng(0)
    state = build_state(weight_points(np.zeros((3, 1)), np.array([[50.0], [0.0], [-np.inf]])))
    log_weights = np.zeros((3, 32))
    log_weights[2] = -np.inf
    for expected in ([False, False, False], [True, False, True]):
        state, _ = resample_block(state, weight_points(rng.random((3, 32)), log_weights), rng)
        assert state.is_stuck.tolist() == expected
