"""The draws of each MCMC sampler against a posterior that quadrature gives."""

import numpy as np
import pytest
from sampler_support import DATA, assert_evidence_matches, assert_posterior_matches
from support import noisy_ar, skewed

import latentzoo as lz
from latentzoo.inference.estimation.context import Task
from latentzoo.inference.mcmc.nuts import MarginalNutsSampler
from latentzoo.inference.mcmc.pmmh import PmmhSampler

HAMILTONIAN_STATS = {"acceptance_rate", "diverging", "energy", "lp", "n_steps"}


@pytest.mark.parametrize("filter_name", ["auto", "bootstrap"])
def test_independence_sampler_matches_exact_posterior_and_evidence(filter_name):
    fit = lz.fit(skewed, DATA, "mcmc", sampler="independent", filter=filter_name, ess=2000)
    assert_posterior_matches(fit)
    assert_evidence_matches(fit)
    # The evidence must be that of the sampler's proposals, and not the pilot run's.
    log_weights = fit.estimation.sample_stats["log_weight"]
    assert fit.log_evidence == pytest.approx(np.log(np.exp(log_weights).mean()), abs=1e-9)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("sampler", "filter_name", "expected_stats"),
    [
        ("nuts", "auto", HAMILTONIAN_STATS),
        pytest.param("pymc", "auto", HAMILTONIAN_STATS, marks=pytest.mark.thorough),
        ("pmmh", "bootstrap", {"accepted", "lp"}),
        ("particle-gibbs", "auto", {"renewed"}),
    ],
    ids=["nuts", "pymc", "pmmh", "particle-gibbs"],
)
def test_local_sampler_matches_exact_posterior(sampler, filter_name, expected_stats):
    fit = lz.fit(skewed, DATA, "mcmc", sampler=sampler, filter=filter_name)
    assert fit.facts["sampler"] == sampler
    assert_posterior_matches(fit)
    assert set(fit.estimation.sample_stats) == expected_stats
    assert_evidence_matches(fit)  # checks only the pilot run, from which these samplers take their evidence


@pytest.mark.thorough
def test_posterior_check_with_biased_sampler_fails_despite_correct_evidence(monkeypatch):
    estimate_log_density = PmmhSampler._estimate_log_density
    # The square of a normal density has 0.71 times its standard deviation.
    monkeypatch.setattr(PmmhSampler, "_estimate_log_density", lambda *args: 2 * estimate_log_density(*args))
    fit = lz.fit(skewed, DATA, "mcmc", sampler="pmmh", filter="bootstrap")
    assert fit.converged
    assert_evidence_matches(fit)
    with pytest.raises(AssertionError, match="the draws are biased"):
        assert_posterior_matches(fit)


def test_default_sampler_with_efficient_proposal_is_independence_sampler():
    fit = lz.fit(skewed, DATA, "mcmc")
    assert fit.facts["sampler"] == "independent"
    assert_posterior_matches(fit)
    assert_evidence_matches(fit)


@pytest.mark.thorough
def test_run_mcmc_at_draw_limit_reports_no_convergence():
    with pytest.warns(lz.ConvergenceWarning, match="raise draws="):
        fit = lz.fit(skewed, DATA, "mcmc", draws=40)
    assert not fit.converged
    assert "NOT CONVERGED" in repr(fit)
    assert "NOT CONVERGED" in fit.idata.attrs["status"]
    assert set(fit.summary()["note"]) == {"not converged"}
    assert "ess" in fit.diagnose().problems


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "nust"}, "did you mean 'nuts'"),
        ({"chains": 1}, "chains must be a whole number from 2"),
        ({"draws": 10**9}, "draws must be"),
        ({"population": 500}, "option 'population'"),
        ({"sampler": "nuts", "filter": "bootstrap"}, "has no gradient"),
    ],
)
def test_run_mcmc_with_invalid_option_names_cause(options, message):
    with pytest.raises(lz.LatentzooError, match=message):
        lz.fit(noisy_ar, DATA, "mcmc", **options)


@pytest.fixture
def nuts_calls(monkeypatch):
    """The calls that initialize NUTS. The timeout expires at the first."""
    calls = []

    def initialize_chains(*arguments):
        calls.append(arguments)
        return ()

    monkeypatch.setattr(MarginalNutsSampler, "initialize_chains", initialize_chains)
    monkeypatch.setattr(Task, "is_timed_out", property(lambda task: bool(calls)))
    return calls


def test_run_mcmc_with_timeout_in_fallback_warmup_returns_earlier_draws(nuts_calls):
    with pytest.warns(lz.ConvergenceWarning):
        fit = lz.fit(skewed, DATA, "mcmc", draws=32)
    assert nuts_calls
    assert fit.facts["sampler"] == "independent"
    assert fit.facts["draws"] == 4 * 32


def test_run_mcmc_with_timeout_in_first_warmup_raises(nuts_calls):
    with pytest.raises(lz.InferenceError, match="seconds= expired during the warmup of sampler='nuts'"):
        lz.fit(skewed, DATA, "mcmc", sampler="nuts")
