"""Properties that hold across estimation methods: updates, evidence, modes and seeds."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from sampler_support import DATA, EXACT, assert_evidence_matches, assert_posterior_matches
from scipy import special
from support import MAX_Z_SCORE, local_level, skewed

import latentzoo as lz
from latentzoo._base import limits


def test_evidence_with_diffuse_initial_state_agrees_between_mcmc_and_smc2():
    mcmc_fit = lz.fit(local_level, DATA, "mcmc")
    smc_fit = lz.fit(local_level, DATA, "smc", sampler="smc2")
    standard_error = np.hypot(mcmc_fit.log_evidence_error, smc_fit.log_evidence_error)
    assert abs(mcmc_fit.log_evidence - smc_fit.log_evidence) < MAX_Z_SCORE * standard_error


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("method", "sampler"), [("mcmc", "auto"), ("smc", "tempered"), ("smc", "smc2"), ("smc", "online")]
)
def test_update_of_posterior_matches_exact_posterior_of_all_rows(method, sampler):
    original = lz.fit(skewed, DATA[:22], method, sampler=sampler)
    updated = original.update(DATA[22:])
    assert len(original.data) == 22
    pd.testing.assert_frame_equal(updated.data, DATA, check_freq=False)
    if sampler == "online":
        assert updated.log_evidence == pytest.approx(EXACT.log_evidence, abs=0.2)
    else:
        assert_posterior_matches(updated)
        assert_evidence_matches(updated)
    if sampler in ("smc2", "online"):
        pd.testing.assert_frame_equal(updated.history[:22], original.history, check_freq=False)


def test_update_of_mle_matches_fit_of_all_rows():
    updated = lz.fit(skewed, DATA[:22]).update(DATA[22:])
    assert updated.params == pytest.approx(lz.fit(skewed, DATA).params, abs=0.005)


def test_update_with_invalid_rows_names_cause():
    fit = lz.fit(skewed, DATA[:22])
    with pytest.raises(lz.DataError, match="must come after 2024-01-30"):
        fit.update(DATA[20:])
    with pytest.raises(lz.DataError, match="lack the column 'y'"):
        fit.update(DATA[22:].rename(columns={"y": "z"}))


def test_map_estimate_is_mode_of_constrained_density():
    index = EXACT.weights.argmax()
    expected = {"shock": EXACT.shock[index], "noise": EXACT.noise[index]}
    assert lz.fit(skewed, DATA, "map").params == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("method", ["mcmc", "smc"])
def test_draws_depend_on_seed_and_not_on_core_count(method, monkeypatch):
    expected = lz.fit(skewed, DATA, method, seed=3).estimation.draws
    assert lz.fit(skewed, DATA, method, seed=4).estimation.draws.mean() != expected.mean()
    monkeypatch.setattr(limits, "CORES", 5)
    np.testing.assert_array_equal(lz.fit(skewed, DATA, method, seed=3).estimation.draws, expected)


@lz.model
def bimodal():
    root = numpyro.sample("root", dist.Normal(0.15, 1))
    return lz.StateSpace(
        initial=dist.Normal(0, 0.1),
        transition=lambda x, step: dist.Normal(0, 0.1),
        observe=lambda x, step: {"y": dist.Normal(x + root**2, 0.3)},
    )


BIMODAL_DATA = pd.DataFrame({"y": np.full(30, 2.0)})


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["mcmc", "smc"])
def test_default_sampler_with_two_modes_gives_each_its_mass(method):
    positive_probability = special.expit(2 * 0.15 * 2**0.5)  # the prior odds of the modes at ±√2
    fit = lz.fit(bimodal, BIMODAL_DATA, method)
    error = (fit.estimation.draws > 0).mean() - positive_probability
    assert abs(error) < MAX_Z_SCORE * 0.5 / fit.facts["ess"] ** 0.5
    assert "modes" in fit.diagnose().problems


@pytest.mark.thorough
def test_nuts_with_two_modes_fails_r_hat():
    with pytest.warns(lz.ConvergenceWarning, match="R-hat"):
        fit = lz.fit(bimodal, BIMODAL_DATA, "mcmc", sampler="nuts", draws=200)
    assert "r_hat" in fit.diagnose().problems
