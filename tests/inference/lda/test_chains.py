import numpy as np
import pytest
from topic_support import simulate_corpus

import latentzoo as lz
from latentzoo._base import limits


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("method", "options"), [("mcmc", {"chains": 1, "draws": 5}), ("smc", {"population": 2, "moves": 1})]
)
def test_chains_on_any_core_count_give_identical_results(monkeypatch, method, options):
    model = lz.models.lda(4)
    results = []
    for core_count in (1, 2, 5):
        monkeypatch.setattr(limits, "CORES", core_count)
        fit = lz.fit(model, simulate_corpus().bag, method, seed=3, **options)
        results.append(np.concatenate([fit.topics, fit.shares().T], axis=1))
    assert np.array_equal(results[0], results[1])
    assert np.array_equal(results[0], results[2])
