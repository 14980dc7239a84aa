"""A state without transition noise, against SciPy's adaptive quadrature over its initial value."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import integrate, stats

import latentzoo as lz

ROW_COUNT = 40


@lz.model
def decaying():
    rate = numpyro.sample("rate", dist.Uniform(0, 1.1))
    noise = numpyro.sample("noise", dist.HalfNormal(1))
    return lz.StateSpace(
        initial=dist.Normal(0, 1),
        transition=lambda x, step: dist.Delta(rate * x),
        observe=lambda x, step: {"y": dist.StudentT(4, x, noise)},
    )


def simulate_observations(start, rate, noise):
    y = start * rate ** np.arange(ROW_COUNT) + noise * np.random.default_rng(0).standard_t(4, ROW_COUNT)
    y[[3, 20]] = np.nan
    return y


def integrate_posterior(y, start, rate, noise):
    """Return the log-likelihood, and the posterior mean of the initial state."""

    def compute_log_density(x):
        return stats.norm.logpdf(x) + np.nansum(stats.t.logpdf(y, 4, x * rate ** np.arange(len(y)), noise))

    peak = compute_log_density(start)
    moments = integrate.quad_vec(
        lambda x: np.exp(compute_log_density(x) - peak) * np.array([1, x]),
        start - 3 * noise,
        start + 3 * noise,
    )[0]
    return peak + np.log(moments[0]), moments[1] / moments[0]


@pytest.mark.parametrize(("start", "rate", "noise"), [(0.7, 1.0, 0.5), (-1.2, 0.95, 0.3), (12.0, 1.0, 0.5)])
def test_initial_state_filter_matches_adaptive_quadrature(start, rate, noise):
    y = simulate_observations(start, rate, noise)
    run = lz.run_filter(decaying, pd.DataFrame({"y": y}), {"rate": rate, "noise": noise})
    loglik, mean = integrate_posterior(y, start, rate, noise)
    assert run.filter == "initial-state"
    assert (run.loglik, run.joint_scores().sum()) == pytest.approx((loglik, loglik), abs=0.005)
    expected_means = mean * rate ** np.arange(ROW_COUNT)
    np.testing.assert_allclose(run.states("smoothed").iloc[:, 0], expected_means, atol=1e-3)
    assert run.states("filtered").iloc[-1, 0] == pytest.approx(expected_means[-1], abs=1e-3)


@pytest.mark.thorough
def test_initial_state_filter_gradient_matches_finite_difference():
    likelihood = lz.Likelihood(decaying, pd.DataFrame({"y": simulate_observations(0.7, 0.98, 0.5)}))
    upper, lower = (likelihood({"rate": 0.98 + step, "noise": 0.5}) for step in (1e-6, -1e-6))
    gradient = likelihood.gradient({"rate": 0.98, "noise": 0.5})
    assert gradient["rate"] == pytest.approx((upper - lower) / 2e-6, rel=1e-5)


@pytest.mark.thorough
def test_initial_state_filter_unresolved_peak_raises():
    for start in np.linspace(0.5, 0.52, 9):
        data = pd.DataFrame({"y": simulate_observations(start, 1.0, 1e-4)})
        with pytest.raises(lz.InferenceError, match="do not resolve"):
            lz.loglik(decaying, data, {"rate": 1.0, "noise": 1e-4}, filter="initial-state")
