"""The stopping rule of the global search."""

import numpy as np
import pytest

from latentzoo.inference.optimization.stopping import choose_batch_size, estimate_unseen_probability


def count_starts(mode_count, seconds_per_start, is_thinned=False):
    start_count = 6
    while size := choose_batch_size(
        start_count, min(mode_count, start_count), start_count * seconds_per_start, is_thinned=is_thinned
    ):
        start_count += size
    return start_count


def test_estimate_unseen_probability_matches_simulation_of_its_prior():
    start_count = 12
    rng = np.random.default_rng(0)
    unseen_shares = []
    for total_mode_count in rng.integers(1, 40, 10_000):
        shares = rng.dirichlet(np.ones(total_mode_count))
        is_seen = rng.multinomial(start_count, shares) > 0
        if is_seen.sum() == 3:
            unseen_shares.append(shares[~is_seen].sum())
    standard_error = np.std(unseen_shares) / len(unseen_shares) ** 0.5
    expected = pytest.approx(np.mean(unseen_shares), abs=4 * standard_error)
    assert estimate_unseen_probability(start_count, 3) == expected


@pytest.mark.parametrize(
    ("mode_count", "seconds_per_start", "is_thinned", "expected"),
    [(1, 1e-3, False, 15), (1, 1, False, 6), (1, 0.1, True, 15), (3, 60, False, 12), (999, 1e-3, False, 256)],
)
def test_choose_batch_size_stops_by_probability_or_budget(
    mode_count, seconds_per_start, is_thinned, expected
):
    assert count_starts(mode_count, seconds_per_start, is_thinned) == expected


@pytest.mark.parametrize("mode_count", [2, 5, 10])
def test_choose_batch_size_with_cheap_searches_reaches_one_percent(mode_count):
    assert 0.005 < estimate_unseen_probability(count_starts(mode_count, 1e-3), mode_count) <= 0.01
