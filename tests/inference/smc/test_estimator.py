"""The draws and the evidence of each SMC sampler against those that quadrature gives."""

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from sampler_support import DATA, EXACT, assert_evidence_matches, assert_posterior_matches
from scipy import stats
from support import MAX_Z_SCORE, ExactPosterior, noisy_ar, skewed

import latentzoo as lz
from latentzoo.inference.estimation.context import Task
from latentzoo.inference.smc import resample_move


@pytest.mark.parametrize("filter_name", ["auto", "bootstrap"])
@pytest.mark.parametrize("sampler", ["tempered", "smc2"])
def test_smc_sampler_matches_exact_posterior_and_evidence(sampler, filter_name):
    fit = lz.fit(skewed, DATA, "smc", sampler=sampler, filter=filter_name)
    assert_posterior_matches(fit)
    assert_evidence_matches(fit)


@pytest.mark.parametrize("filter_name", [pytest.param("auto", marks=pytest.mark.thorough), "bootstrap"])
@pytest.mark.thorough
def test_online_filter_is_near_exact_posterior_and_reports_approximation(filter_name):
    fit = lz.fit(skewed, DATA, "smc", sampler="online", filter=filter_name)
    assert fit.status.startswith("approximate")
    for name, grid in {"shock": EXACT.shock, "noise": EXACT.noise}.items():
        mean = EXACT.weights @ grid
        standard_deviation = (EXACT.weights @ (grid - mean) ** 2) ** 0.5
        assert fit.params[name] == pytest.approx(mean, abs=standard_deviation / 4)
        assert fit.summary()["sd"][name] == pytest.approx(standard_deviation, rel=0.25)
    assert fit.log_evidence == pytest.approx(EXACT.log_evidence, abs=0.2)
    assert fit.sequential_scores.sum() == pytest.approx(fit.log_evidence)


@lz.model
def exact_square():
    shock = numpyro.sample("shock", dist.HalfNormal(1))
    return lz.StateSpace(
        initial=dist.Normal(0, 2),
        transition=lambda x, step: dist.Normal(0.9 * x, shock),
        observe=lambda x, step: {"y": dist.Delta(x**2)},
    )


@pytest.mark.thorough
@pytest.mark.parametrize(("sampler", "population"), [("smc2", 512), ("online", 8192)])
def test_sequential_sampler_with_noise_free_square_matches_quadrature(sampler, population):
    data = lz.simulate(exact_square, {"shock": 0.4}, 16, seed=0).data
    roots = np.sqrt(data["y"].to_numpy())
    shocks, spacing = np.linspace(0.01, 4, 2000, retstep=True)
    steps = sum(stats.norm.pdf(sign * roots[1:, None], 0.9 * roots[:-1, None], shocks) for sign in (-1, 1))
    masses = stats.halfnorm.pdf(shocks) * spacing * steps.prod(axis=0)
    masses *= stats.halfnorm.pdf(roots[0], scale=2) / (2 * roots).prod()
    mean = np.average(shocks, weights=masses)
    standard_deviation = np.average((shocks - mean) ** 2, weights=masses) ** 0.5

    fit = lz.fit(exact_square, data, "smc", sampler=sampler, population=population, ess=200, filter="adapted")
    assert fit.params["shock"] == pytest.approx(mean, abs=standard_deviation / 4)
    assert fit.summary()["sd"]["shock"] == pytest.approx(standard_deviation, rel=0.25)
    assert fit.log_evidence == pytest.approx(np.log(masses.sum()), abs=MAX_Z_SCORE * fit.log_evidence_error)
    assert fit.log_evidence_error < 0.1


def test_smc2_history_at_each_row_matches_posterior_of_prefix():
    fit = lz.fit(skewed, DATA, "smc", sampler="smc2", population=4096)
    for row_count in (1, 8, 20):
        exact = ExactPosterior(DATA["y"][:row_count])
        summary = fit.history["noise"].iloc[row_count - 1]
        assert abs(summary["mean"] - exact.weights @ exact.noise) < MAX_Z_SCORE * summary["sd"] / 1024**0.5
        log_evidence = fit.sequential_scores[:row_count].sum()
        assert abs(log_evidence - exact.log_evidence) < MAX_Z_SCORE * fit.log_evidence_error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"population": 10**9}, "population must be"),
        ({"sampler": "smc2", "filter": "guided"}, "looks ahead"),
        ({"sampler": "online", "shrinkage": 0.2}, "shrinkage must be between 0.5 and 1, got 0.2"),
    ],
)
def test_run_smc_with_invalid_option_names_cause(options, message):
    with pytest.raises(lz.LatentzooError, match=message):
        lz.fit(noisy_ar, DATA, "smc", **options)


@pytest.mark.parametrize("sampler", ["tempered", "smc2"])
def test_run_smc_with_timeout_stops_inside_stage(sampler, monkeypatch):
    sweeps = []

    def report_full_correlation(before, after):
        """Make the stage continue until its sweep limit."""
        sweeps.append(after)
        return 1.0

    monkeypatch.setattr(resample_move, "_compute_max_correlation", report_full_correlation)
    monkeypatch.setattr(Task, "is_timed_out", property(lambda task: bool(sweeps)))
    with pytest.raises(lz.InferenceError, match="seconds="):
        lz.fit(skewed, DATA, "smc", sampler=sampler)
    assert len(sweeps) == 1
