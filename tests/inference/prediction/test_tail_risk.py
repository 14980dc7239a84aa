import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from latentzoo.inference.prediction.tail_risk import compute_tail_risk, compute_weighted_tail_risk


@given(
    st.integers(0, 1000),
    st.sampled_from([np.inf, 3.0, 8.0]),
    st.sampled_from([0.001, 0.01, 0.05, 0.4]),
    st.sampled_from([0.0, 1.0, 30.0]),
)
def test_compute_tail_risk_matches_quadrature_from_a_poor_start(seed, df, tail, location_spread):
    rng = np.random.default_rng(seed)
    locations = location_spread * rng.normal(size=7)
    scales = rng.lognormal(0, 0.7, 7)
    components = stats.norm(locations, scales) if np.isinf(df) else stats.t(df, locations, scales)
    quantile = optimize.brentq(lambda x: components.cdf(x).mean() - tail, -1e4, 1e4)
    mean_excess = integrate.tanhsinh(
        lambda x: components.cdf(x[..., None]).mean(axis=-1), -np.inf, quantile
    ).integral
    marginals = np.column_stack([locations, scales, np.full(7, df)])
    risk = compute_tail_risk(components.rvs(random_state=rng)[None], marginals[None], tail)
    assert components.cdf(-risk.var[0]).mean() == pytest.approx(tail, rel=1e-3)
    assert risk.es[0] == pytest.approx(mean_excess / tail - quantile, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("tail", [0.01, 0.05])
def test_compute_tail_risk_of_many_components_matches_their_exact_mixture(tail):
    rng = np.random.default_rng(0)
    scales = rng.lognormal(0, 0.5, 4001)
    marginals = np.stack(np.broadcast_arrays(0.0, scales, np.inf), axis=-1)
    quantile = optimize.brentq(lambda x: stats.norm.cdf(x / scales).mean() - tail, -100, 0)
    expected = [-quantile, np.mean(scales * stats.norm.pdf(quantile / scales)) / tail]
    risk = compute_tail_risk(rng.normal(0, scales)[None], marginals[None], tail)
    np.testing.assert_allclose(np.ravel(risk), expected, rtol=1e-3)


def test_compute_tail_risk_without_components_is_empirical():
    draws = stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000)[None]
    risk = compute_tail_risk(draws, np.full((1, 10_000, 3), np.nan), 0.01)
    np.testing.assert_allclose(np.ravel(risk), [2.3263, 2.6652], rtol=2e-3)


def test_compute_weighted_tail_risk_undoes_a_shift():
    draws = stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000)[None] - 2
    risk = compute_weighted_tail_risk(draws, stats.norm.logpdf(draws) - stats.norm.logpdf(draws, -2), 0.01)
    np.testing.assert_allclose(np.ravel(risk), [2.3263, 2.6652], rtol=1e-4)
