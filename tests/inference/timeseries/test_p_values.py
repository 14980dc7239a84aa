"""P-values, against SciPy's."""

import numpy as np
import pytest
from scipy import stats

from latentzoo.inference.timeseries.p_values import compute_binomial_p_value, compute_uniform_p_value


@pytest.mark.parametrize("count", [30, 100, 2500])
def test_compute_uniform_p_value_matches_scipy(count):
    rng = np.random.default_rng(count)
    for exponent in np.exp(rng.normal(0, 3 / count**0.5, 20)):
        values = rng.random(count) ** exponent
        expected = stats.ks_1samp(values, stats.uniform.cdf).pvalue
        assert compute_uniform_p_value(values) == pytest.approx(expected, rel=0.003, abs=0)


@pytest.mark.parametrize("probability", [0.01, 0.5, 0.95])
def test_compute_binomial_p_value_matches_scipy(probability):
    for success_count in range(41):
        expected = stats.binomtest(success_count, 40, probability).pvalue
        assert compute_binomial_p_value(success_count, 40, probability) == pytest.approx(expected, rel=1e-9)
