"""The choice among particle filters, on simulated estimators whose true log-likelihood is zero."""

import numpy as np
import pytest

import latentzoo as lz
from latentzoo.inference.filters.base import Estimate
from latentzoo.inference.filters.particle.pilot import run_pilot
from latentzoo.inference.filters.particle.pooling import RunPool
from latentzoo.inference.filters.particle.tuning import MAX_PARTICLE_COUNT

TARGET_ERROR = 0.08
INITIAL_COUNT = 256


def build_factory(noise_sd, seed, bias=0.0, calls=None):
    """A lognormal estimator with mean `exp(bias)`, whose variance falls with the particle count."""
    rng = np.random.default_rng([seed, int(1000 * noise_sd)])

    def compute_runs(particle_count, first_run_index, run_count):
        if calls is not None:
            calls.append(particle_count * run_count)
        sd = noise_sd * (INITIAL_COUNT / particle_count) ** 0.5
        return bias - sd**2 / 2 + sd * rng.standard_normal(run_count)

    return lambda run_count: RunPool(compute_runs, INITIAL_COUNT, run_count)


def raise_inference_error(run_count):
    raise lz.InferenceError("no guide")


@pytest.fixture(autouse=True)
def use_one_core(monkeypatch):
    monkeypatch.setattr("latentzoo._base.limits.CORES", 1)  # the estimators draw from one stream each


@pytest.mark.parametrize("is_unimodal", [False, True])
@pytest.mark.parametrize("noise_sds", [(12.0, 1.1), (1.1, 12.0), (40.0, 9.0, 0.2)])
def test_run_pilot_chooses_least_noisy_filter_in_any_order(noise_sds, is_unimodal):
    for seed in range(20):
        factories = [build_factory(noise_sd, seed) for noise_sd in noise_sds]
        best = run_pilot(factories, TARGET_ERROR, is_unimodal=is_unimodal)[0]
        assert best.position == np.argmin(noise_sds)
        assert best.estimate.error <= TARGET_ERROR


@pytest.mark.parametrize(("bias", "noise_sd"), [(-27.0, 3.0), (-3.0, 1.5), (-0.7, 0.3)])
def test_run_pilot_precise_estimate_that_misses_a_mode_is_refuted(bias, noise_sd):
    for seed in range(20):
        factories = [build_factory(0.1, seed, bias), build_factory(noise_sd, seed)]
        value, error = run_pilot(factories, TARGET_ERROR)[0].estimate
        assert abs(value) < 4 * TARGET_ERROR and error <= TARGET_ERROR


def test_run_pilot_exact_value_refutes_every_filter():
    entries = run_pilot([build_factory(0.1, 0, -5.0), build_factory(0.2, 0, -9.0)], exact=Estimate(0.0))
    np.testing.assert_allclose([entry.estimate.error for entry in entries], [5, 9], atol=0.3)


def test_run_pilot_hopeless_filter_costs_only_its_screening_runs():
    calls = []
    run_pilot([build_factory(0.1, 0), build_factory(3.0, 0, -60.0, calls)], TARGET_ERROR)
    assert sum(calls) == 2 * INITIAL_COUNT


def test_run_pilot_unimodal_path_with_precise_first_filter_runs_no_other():
    calls = []
    run_pilot([build_factory(0.1, 0), build_factory(1.0, 0, calls=calls)], TARGET_ERROR, is_unimodal=True)
    assert calls == []


def test_run_pilot_failing_filter_is_skipped_unless_it_is_the_only_one():
    assert run_pilot([raise_inference_error, build_factory(0.1, 0)], TARGET_ERROR)[0].position == 1
    with pytest.raises(lz.InferenceError, match="no guide"):
        run_pilot([raise_inference_error], TARGET_ERROR)


def test_run_pilot_unreachable_target_stops_at_largest_particle_count():
    (entry,) = run_pilot([build_factory(30.0, 0)], TARGET_ERROR)
    assert entry.particle_count == MAX_PARTICLE_COUNT and entry.estimate.error > 0.6


@pytest.mark.parametrize("noise_sd", [0.2, 0.5, 1.0, 3.0, 8.0])
def test_run_pilot_stated_error_holds_despite_optional_stopping(noise_sd):
    estimates = [run_pilot([build_factory(noise_sd, seed)], TARGET_ERROR)[0].estimate for seed in range(400)]
    z_scores = np.array([value / error for value, error in estimates])
    assert (np.abs(z_scores) > 4).mean() < 0.01
    assert z_scores.std() < 1.25
