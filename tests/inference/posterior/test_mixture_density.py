import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from latentzoo.inference.posterior.mixture_fitting import fit_mixture


@given(st.integers(0, 2**31), st.floats(0.3, 20))
def test_fitted_mixture_integrates_to_one_and_samples_its_density(seed, shape):
    rng = np.random.default_rng(seed)
    points = np.log(rng.gamma(shape, size=(300, 1)))
    mixture = fit_mixture(points, rng.random(300)).add_defensive_components()
    grid = np.sinh(np.linspace(-9, 9, 20001))
    density = np.exp(mixture.compute_log_density(grid[:, None]))
    cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=1e-3)
    ranks = np.interp(mixture.sample_points(rng, 4000)[:, 0], grid, cdf)
    assert stats.kstest(ranks, "uniform").pvalue > 1e-5
