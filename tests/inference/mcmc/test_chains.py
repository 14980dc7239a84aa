import numpy as np
import pytest
from sampler_support import DATA
from support import skewed

import latentzoo as lz
from latentzoo.inference.mcmc import chains


@pytest.mark.parametrize("block_count", [0, 2], ids=["empty-trace", "partial-trace"])
def test_run_chains_resumed_from_checkpoint_repeats_uninterrupted_run(block_count, tmp_path, monkeypatch):
    options = {"sampler": "independent", "ess": 1500}
    expected = lz.fit(skewed, DATA, "mcmc", checkpoint=False, **options).estimation
    advance_run = chains._advance_run

    def advance_until_interrupt(sampler, run):
        if run.block_count == block_count:
            raise KeyboardInterrupt
        return advance_run(sampler, run)

    with monkeypatch.context() as patch:
        patch.setattr(chains, "_advance_run", advance_until_interrupt)
        with pytest.raises(KeyboardInterrupt):
            lz.fit(skewed, DATA, "mcmc", checkpoint=tmp_path, **options)
    initialize_run = chains._initialize_run

    def initialize_later_attempt(sampler, *arguments):
        assert sampler.attempt_index > 0, "the interrupted chains restarted"
        return initialize_run(sampler, *arguments)

    monkeypatch.setattr(chains, "_initialize_run", initialize_later_attempt)
    resumed = lz.fit(skewed, DATA, "mcmc", checkpoint=tmp_path, **options).estimation
    np.testing.assert_array_equal(resumed.draws, expected.draws)
    for name, values in expected.sample_stats.items():
        np.testing.assert_array_equal(resumed.sample_stats[name], values, strict=True)
