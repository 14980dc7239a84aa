"""Each check detects an injected fault, and passes without one."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from evaluation_support import simulate_autoregression
from support import noisy_ar, skewed

import latentzoo as lz
from latentzoo.inference.mcmc.independence import IndependenceSampler
from latentzoo.inference.posterior import adaptation

pytestmark = pytest.mark.filterwarnings("ignore::latentzoo.ConvergenceWarning")

NARROW_PRIOR_MODEL = noisy_ar.with_priors(shock=dist.HalfNormal(0.03), noise=dist.HalfNormal(0.03))


@lz.model
def overparameterized():
    a = numpyro.sample("a", dist.Normal(0, 1))
    b = numpyro.sample("b", dist.Normal(0, 1))
    noise = numpyro.sample("noise", dist.HalfNormal(1))
    return lz.StateSpace(
        initial=dist.Normal(0, 1),
        transition=lambda x, step: dist.Normal(0.8 * x, 0.6),
        observe=lambda x, step: {"y": dist.Normal(x + a + b, noise)},
    )


@lz.model
def truncated_support():
    """The likelihood is undefined over part of the prior's support."""
    offset = numpyro.sample("offset", dist.Normal(0, 1))
    return lz.StateSpace(
        initial=dist.Normal(0, 1),
        transition=lambda x, step: dist.Normal(0.8 * x, 0.6),
        observe=lambda x, step: {"y": dist.Normal(x, jnp.where(offset < 0.3, 0.5, -1.0))},
    )


@pytest.fixture(scope="module")
def data():
    return simulate_autoregression(380)


def get_failure_summary(fit, check_name):
    """Assert that the check failed and has advice, and return what it measured."""
    diagnosis = fit.diagnose()
    assert check_name in diagnosis.problems, diagnosis
    assert diagnosis.table.loc[check_name, "advice"]
    return diagnosis.table.loc[check_name, "finding"]


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["mle", "mcmc", "smc"])
def test_diagnose_true_model_passes(data, method):
    fit = lz.fit(noisy_ar, data, method)
    assert fit.diagnose().ok, fit.diagnose()
    assert not fit.predictive_check().problems


@pytest.mark.thorough
def test_diagnose_heavy_tails_fails_calibration_and_predictive_check(data):
    fit = lz.fit(noisy_ar, data + np.random.default_rng(0).standard_t(1.5, data.shape))
    assert "for y" in get_failure_summary(fit, "calibration")
    assert ("y", "kurtosis") in fit.predictive_check().problems


@pytest.mark.thorough
def test_diagnose_omitted_cycle_fails_autocorrelation_of_errors(data):
    cycle = 1.5 * np.sin(np.arange(len(data)) * 1.3)
    fit = lz.fit(noisy_ar, data.assign(y=data["y"] + cycle))
    assert "errors for y" in get_failure_summary(fit, "autocorrelation")


def test_diagnose_variance_shift_fails_autocorrelation_of_magnitudes(data):
    noise = np.random.default_rng(0).normal(size=len(data)) * np.repeat([0.3, 2.0], len(data) // 2)
    fit = lz.fit(noisy_ar, data.assign(y=noise))
    assert "sizes" in get_failure_summary(fit, "autocorrelation")


def test_prior_predictive_flags_only_prior_in_wrong_units(data):
    assert ("y", "standard deviation") in lz.prior_predictive(NARROW_PRIOR_MODEL, data).problems
    assert not lz.prior_predictive(noisy_ar, data).problems


def test_diagnose_prior_in_wrong_units_fails_prior_sensitivity(data):
    fit = lz.fit(NARROW_PRIOR_MODEL, data, "mcmc")
    assert "Doubling" in get_failure_summary(fit, "prior_sensitivity")


@pytest.mark.parametrize(("method", "expected"), [("mcmc", "a combination of a, b:"), ("mle", "a, b")])
def test_diagnose_redundant_parameters_fails_identification(data, method, expected):
    fit = lz.fit(overparameterized, data, method)
    assert expected in get_failure_summary(fit, "identification")


@pytest.mark.thorough
def test_diagnose_nuts_on_truncated_support_fails_divergences(data):
    fit = lz.fit(truncated_support, data, "mcmc", sampler="nuts", draws=100)
    assert "diverged" in get_failure_summary(fit, "divergences")
    assert not fit.converged


@pytest.mark.thorough
def test_diagnose_narrow_proposal_fails_pareto_k_and_default_sampler_falls_back(data, monkeypatch):
    refit_proposal = adaptation._refit_proposal

    def refit_narrow_proposal(*arguments):
        return refit_proposal(*arguments).inflate_scale(0.2, 1000.0)

    monkeypatch.setattr(adaptation, "_refit_proposal", refit_narrow_proposal)
    monkeypatch.setattr(IndependenceSampler, "attempt_count", 1)  # a second attempt would widen the proposal
    independence_fit = lz.fit(noisy_ar, data, "mcmc", sampler="independent")
    assert "Pareto k" in get_failure_summary(independence_fit, "pareto_k")
    default_fit = lz.fit(noisy_ar, data, "mcmc")
    assert (default_fit.facts["sampler"], default_fit.converged) == ("nuts", True)


@pytest.mark.thorough
def test_diagnose_outlier_with_few_particles_fails_collapse_and_noise(data):
    outlier_data = data[:60].copy()
    outlier_data.loc["2020-02-14", "y"] = 9.0
    model = skewed.fix(noise=0.5)
    fit = lz.fit(model, outlier_data, "mcmc", filter="bootstrap", particles=64, draws=50, starts=1)
    assert "2020-02-14" in get_failure_summary(fit, "particle_collapse")
    assert "varies by" in get_failure_summary(fit, "likelihood_noise")
