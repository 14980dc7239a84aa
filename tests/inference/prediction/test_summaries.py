"""Summaries of equally weighted draws."""

import numpy as np
import pandas as pd
import pytest

from latentzoo.inference.prediction.summaries import summarize_pooled_paths


@pytest.mark.parametrize("draw_count", [1, 7, 30_001])
def test_summarize_pooled_paths_matches_numpy_and_preserves_samples(draw_count):
    rng = np.random.default_rng(draw_count)
    shape = (5, draw_count)
    values = np.stack([rng.normal(size=shape), rng.poisson(3, shape)], axis=-1)
    original = values.copy()
    samples = np.array_split(values, min(draw_count, 3), axis=1)
    table = summarize_pooled_paths(samples, pd.RangeIndex(5), ["x", "count"], 0.8, [False, True])
    for column, (name, method) in enumerate([("x", "hazen"), ("count", "inverted_cdf")]):
        draws = original[..., column]
        expected = [draws.mean(axis=1), draws.std(axis=1), *np.quantile(draws, [0.1, 0.9], 1, method=method)]
        np.testing.assert_allclose(table[name].T, expected, atol=1e-12)
    np.testing.assert_array_equal(values, original)
