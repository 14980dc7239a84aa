"""Resuming a fit from its checkpoint."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from evaluation_support import simulate_short_series
from support import skewed

import latentzoo as lz
from latentzoo.inference.runtime.checkpoint import Checkpoint

TESTS_DIRECTORY = Path(__file__).parents[2]
LONG_FIT_SCRIPT = """
import pandas as pd
from support import skewed
import latentzoo as lz
from latentzoo.inference.runtime import checkpoint
checkpoint.SAVE_INTERVAL_SECONDS = 0
lz.fit(skewed, pd.DataFrame({columns!r}), "mcmc", ess=40_000, checkpoint={directory!r})
"""


@pytest.fixture(scope="module")
def data():
    return simulate_short_series()


def run_interrupted_fit(data, method, options, stage_count, directory):
    """Start a fit, and interrupt it after `stage_count` stages; a sampler's searches are not counted."""
    save_stage = Checkpoint.save_stage
    saved_names = []

    def save_and_interrupt(self, name, value):
        save_stage(self, name, value)
        if method == "mle" or not name.startswith("search"):
            saved_names.append(name)
        if len(saved_names) == stage_count:
            raise KeyboardInterrupt
        return value

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(Checkpoint, "save_stage", save_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            lz.fit(skewed, data, method, checkpoint=directory, **options)
    assert len(list(directory.iterdir())) == 1


@pytest.mark.parametrize(
    ("method", "options", "stage_count"),
    [("mle", {}, 4), ("mcmc", {"ess": 1000}, 4), ("smc", {}, 2), ("smc", {"sampler": "smc2"}, 2)],
    ids=["mle", "mcmc", "tempered", "smc2"],
)
@pytest.mark.thorough
def test_fit_after_interruption_resumes_to_same_draws(data, method, options, stage_count, tmp_path):
    expected = lz.fit(skewed, data, method, **options)
    run_interrupted_fit(data, method, options, stage_count, tmp_path)
    resumed = lz.fit(skewed, data, method, checkpoint=tmp_path, **options)
    assert resumed.facts["resumed"]
    np.testing.assert_array_equal(resumed.estimation.draws, expected.estimation.draws)
    assert not list(tmp_path.iterdir())


def test_fit_of_changed_model_does_not_resume(data, tmp_path):
    run_interrupted_fit(data, "mcmc", {"ess": 1000}, 4, tmp_path)
    assert not lz.fit(skewed.fix(phi=0.7), data, "mcmc", checkpoint=tmp_path, ess=1000).facts["resumed"]


@pytest.mark.thorough
def test_fit_after_sigkill_resumes(data, tmp_path):
    columns = data[["y"]].to_dict("list")
    script = LONG_FIT_SCRIPT.format(columns=columns, directory=str(tmp_path))
    with subprocess.Popen([sys.executable, "-c", script], cwd=TESTS_DIRECTORY) as process:
        while not list(tmp_path.glob("[!.]*.npz")) and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    resumed = lz.fit(skewed, pd.DataFrame(columns), "mcmc", ess=40_000, checkpoint=tmp_path)
    assert resumed.facts["resumed"]
    assert resumed.converged
