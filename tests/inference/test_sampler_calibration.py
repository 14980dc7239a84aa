"""Simulation-based calibration of every sampler, on simulated data.

The rank tests of each case reject a correct sampler with probability 0.001, so those of all ten cases do
with probability at most 0.01. Every fit must also converge. The run counts reflect each sampler's cost.
With n runs a case detects a bias of about 4 / sqrt(n) posterior standard deviations;
the tests against exact posteriors detect smaller ones.
"""

import numpyro.distributions as dist
import pytest
from support import skewed, volatility

import latentzoo as lz
from latentzoo.inference.mcmc.independence import IndependenceSampler

pytestmark = pytest.mark.thorough

FALSE_ALARM_RATE = 0.001
ROW_COUNT = 16
OPTIONS = {"ess": 150, "starts": 1, "false_alarms": FALSE_ALARM_RATE}

# Observation noise near zero makes a funnel for the states, and a bootstrap filter degenerate.
weakly_observed = skewed.with_priors(noise=dist.LogNormal(0.0, 0.15))


@pytest.mark.parametrize(
    ("model", "method", "run_count", "options"),
    [
        pytest.param(skewed, "mcmc", 40, {"sampler": "nuts", "chains": 2}, id="nuts"),
        pytest.param(weakly_observed, "mcmc", 20, {"sampler": "joint", "chains": 2}, id="joint"),
        pytest.param(
            weakly_observed, "mcmc", 20, {"sampler": "pmmh", "filter": "bootstrap", "chains": 2}, id="pmmh"
        ),
        pytest.param(
            weakly_observed, "mcmc", 20, {"sampler": "particle-gibbs", "chains": 2}, id="particle-gibbs"
        ),
        pytest.param(weakly_observed, "mcmc", 10, {"sampler": "pymc", "chains": 2}, id="pymc"),
        pytest.param(weakly_observed, "smc", 30, {"sampler": "online"}, id="online"),
        pytest.param(volatility.with_priors(mu=dist.Normal(0, 1)), "mcmc", 20, {}, id="default-nonlinear"),
        pytest.param(skewed, "smc", 50, {"sampler": "smc2"}, id="smc2"),
        pytest.param(skewed, "smc", 80, {}, id="tempered"),
        pytest.param(skewed, "mcmc", 80, {}, id="default"),
    ],
)
def test_sampler_on_prior_simulations_gives_uniform_ranks(model, method, run_count, options):
    calibration = lz.calibrate(model, ROW_COUNT, method, runs=run_count, **OPTIONS, **options)
    assert calibration.ok, calibration


def test_calibration_with_overconfident_sampler_reports_narrow_posterior(monkeypatch):
    evaluate_points = IndependenceSampler._evaluate_points

    def evaluate_with_overweighted_likelihood(*arguments):
        points = evaluate_points(*arguments)
        return points._replace(log_weights=points.log_weights + 5 * points.logliks)

    monkeypatch.setattr(IndependenceSampler, "_evaluate_points", evaluate_with_overweighted_likelihood)
    calibration = lz.calibrate(skewed, ROW_COUNT, sampler="independent", runs=30, draws=256, **OPTIONS)
    assert "posterior too narrow" in set(calibration.table["verdict"])
