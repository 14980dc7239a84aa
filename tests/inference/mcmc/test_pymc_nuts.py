import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support import AR, noisy_ar

import latentzoo as lz

OVERLAP_TIMEOUT_SECONDS = 3


@pytest.mark.thorough
def test_pymc_sampler_on_two_threads_restores_process_settings(monkeypatch):
    import pymc
    import pytensor

    first_entered = threading.Event()
    second_entered = threading.Event()
    first_finished = threading.Event()

    def sample_with_overlap(*arguments, **options):
        """Make the first thread exit first, so that the second would restore the temporary settings."""
        if first_entered.is_set():
            second_entered.set()
            first_finished.wait(OVERLAP_TIMEOUT_SECONDS)
        else:
            first_entered.set()
            second_entered.wait(OVERLAP_TIMEOUT_SECONDS)
        raise InterruptedError

    def run_fit(seed):
        with suppress(InterruptedError):
            lz.fit(model, data, "mcmc", sampler="pymc", starts=2, seed=seed, checkpoint=False)
        first_finished.set()

    monkeypatch.setattr(pymc, "sample", sample_with_overlap)
    model = noisy_ar.fix(**{name: value for name, value in AR.items() if name != "noise"})
    data = lz.simulate(noisy_ar, AR, 40).data
    expected = (pytensor.config.mode, logging.getLogger("pymc").level)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run_fit, [0, 1]))
    assert second_entered.is_set()
    assert (pytensor.config.mode, logging.getLogger("pymc").level) == expected
