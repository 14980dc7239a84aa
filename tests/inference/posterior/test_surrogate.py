"""The surrogate of the likelihood and the screen, against exact likelihoods and an exact posterior."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from sampler_support import DATA, assert_evidence_matches, assert_posterior_matches
from scipy import stats
from support import MAX_Z_SCORE, skewed

import latentzoo as lz
from latentzoo.inference.mcmc import estimator
from latentzoo.inference.mcmc.independence import IndependenceSampler
from latentzoo.inference.posterior import adaptation
from latentzoo.inference.posterior.density import PosteriorDensity
from latentzoo.inference.posterior.screening import ScreenedProposal, compute_truncated_log_mean
from latentzoo.inference.posterior.surrogate import Evaluations, fit_surrogate


def evaluate_draws(fit, point_count, seed):
    """Return the evaluations at draws from the proposal of `fit`."""
    rng = np.random.default_rng(seed)
    proposal_fit = fit.estimation.sampler_state
    points = proposal_fit.proposal.sample_points(rng, point_count)
    return Evaluations(points, *PosteriorDensity(fit.likelihood, proposal_fit.modes, 0)(points, rng))


def measure_error(fit, fitted_surrogate):
    """Return the mean absolute error at the more probable half of some new points."""
    evaluations = evaluate_draws(fit, 256, seed=1)
    predictions = fitted_surrogate.predict_log_densities(fit.likelihood.bound_model, evaluations.points).lower
    is_typical = evaluations.log_densities > np.median(evaluations.log_densities)
    return np.abs(predictions - evaluations.log_densities)[is_typical].mean()


@pytest.fixture(scope="module")
def fit():
    return lz.fit(skewed, DATA, "mcmc")


@pytest.fixture(scope="module")
def screen(fit):
    modes, mixture, _, fitted_surrogate = fit.estimation.sampler_state
    proposal = ScreenedProposal(fit.likelihood.bound_model, modes, mixture, fitted_surrogate)
    return proposal.calibrate_bound(np.random.default_rng(0))


def test_fit_surrogate_on_skewed_posterior_predicts_new_points(fit, screen):
    assert (
        measure_error(
            fit, fit_surrogate(screen.bound_model, screen.modes, evaluate_draws(fit, 96, 0), np.inf)
        )
        < 0.1
    )


def test_fit_surrogate_ignores_undefined_likelihoods_and_needs_enough_points(fit, screen):
    evaluations = evaluate_draws(fit, 96, 0)
    evaluations.logliks[::4] = -np.inf
    assert measure_error(fit, fit_surrogate(screen.bound_model, screen.modes, evaluations, np.inf)) < 0.1
    evaluations.logliks[8:] = -np.inf
    assert fit_surrogate(screen.bound_model, screen.modes, evaluations, np.inf).is_empty


def test_screened_proposal_draws_follow_its_density(screen):
    rng = np.random.default_rng(0)
    points, log_densities = screen.sample_points(rng, 4000)
    np.testing.assert_allclose(log_densities, screen.compute_log_density(points))
    pass_rate, relative_error = screen.estimate_pass_rate(rng, 4000)
    assert pass_rate < 0.8
    # Importance sampling of a normalized density gives one only if the draws have the stated density.
    target = stats.multivariate_normal(points.mean(axis=0), np.cov(points.T) / 8)
    weights = pass_rate * np.exp(target.logpdf(points) - log_densities)
    standard_error = np.hypot(weights.std() / len(weights) ** 0.5, relative_error)
    assert abs(weights.mean() - 1) < MAX_Z_SCORE * standard_error


@pytest.mark.parametrize("outlier_count", [0, 1, 20])
def test_compute_truncated_log_mean_is_mean_of_truncated_values(outlier_count):
    log_values = np.random.default_rng(0).normal(0, 1.5, 1000)
    log_values[:outlier_count] = 500.0
    log_values[-3:] = -np.inf
    mean = np.exp(compute_truncated_log_mean(log_values, 16.0))
    assert np.minimum(np.exp(log_values), 16 * mean).mean() == pytest.approx(mean)
    assert 2 < mean < 5  # the untruncated mean without outliers is 3.1


def test_independence_sampler_with_missed_tail_extends_proposal(monkeypatch):
    run_pilot = adaptation._run_pilot
    attempt_indices = []
    run_chains = estimator.run_chains

    def run_pilot_and_narrow_proposal(*arguments):
        proposal_fit = run_pilot(*arguments)
        return proposal_fit._replace(proposal=proposal_fit.modes.inflate_scale(0.5, 10.0))

    def record_and_run_chains(sampler, *arguments):
        attempt_indices.append(sampler.attempt_index)
        return run_chains(sampler, *arguments)

    monkeypatch.setattr(adaptation, "_run_pilot", run_pilot_and_narrow_proposal)
    monkeypatch.setattr(estimator, "run_chains", record_and_run_chains)
    fit = lz.fit(skewed, DATA, "mcmc", sampler="independent")
    assert attempt_indices[:2] == [0, 1]
    assert_posterior_matches(fit)
    assert_evidence_matches(fit)


def test_independence_sampler_with_wrong_surrogate_matches_exact_posterior_and_evidence(monkeypatch):
    run_pilot = adaptation._run_pilot

    def run_pilot_and_shift_surrogate(*arguments):
        proposal_fit = run_pilot(*arguments)
        shifted = proposal_fit.surrogate._replace(center=proposal_fit.surrogate.center + 0.4)
        return proposal_fit._replace(surrogate=shifted)

    monkeypatch.setattr(adaptation, "_run_pilot", run_pilot_and_shift_surrogate)
    monkeypatch.setattr(IndependenceSampler, "attempt_count", 1)  # a second attempt would mend the surrogate
    fit = lz.fit(skewed, DATA, "mcmc", sampler="independent", ess=1000)
    assert fit.facts["acceptance"] < 0.7
    assert_posterior_matches(fit)
    assert_evidence_matches(fit)


def test_default_fit_evaluates_few_likelihoods_beside_its_draws(monkeypatch):
    point_counts = []
    evaluate_points = PosteriorDensity.__call__

    def count_and_evaluate(posterior, points, rng):
        point_counts.append(len(points))
        return evaluate_points(posterior, points, rng)

    monkeypatch.setattr(PosteriorDensity, "__call__", count_and_evaluate)
    fit = lz.fit(skewed, DATA, "mcmc")
    assert fit.facts["acceptance"] > 0.8
    assert sum(point_counts) - fit.facts["draws"] < 256


@lz.model
def scaled_weights():
    """The data determine two products tightly, so the posterior is a curved ridge."""
    amplitude = numpyro.sample("amplitude", dist.LogNormal(0, 0.35))
    weights = numpyro.sample("weights", dist.Normal().expand([6]))
    coefficients = amplitude * weights.reshape(2, 3).sum(axis=1)
    return lz.StateSpace(
        initial=dist.Normal(),
        transition=lambda x, step: dist.Normal(0.5 * x + coefficients[0], 1.0),
        observe=lambda x, step: {"y": dist.Normal(x + coefficients[1] * jnp.sin(step.data["angle"]), 1.0)},
    )


@pytest.mark.thorough
def test_fit_surrogate_on_curved_ridge_is_accurate_only_with_warping():
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, 100)
    data = pd.DataFrame({"angle": angles, "y": 2 + np.sin(angles) + rng.normal(0, 1.5, 100)})
    fit = lz.fit(scaled_weights, data, "mcmc")
    assert (fit.converged, fit.facts["sampler"]) == (True, "independent")
    bound_model = fit.likelihood.bound_model
    arguments = (bound_model, fit.estimation.sampler_state.modes, evaluate_draws(fit, 128, 0))
    warped_error = measure_error(fit, fit_surrogate(*arguments, 0.0))
    assert warped_error < measure_error(fit, fit_surrogate(*arguments, np.inf)) / 2
