"""The vectorized batches that a GPU runs give the results of the CPU's sequential calls."""

import numpy as np
import pytest
from support import AR, VOLATILITY, noisy_ar, volatility

import latentzoo as lz
from latentzoo.inference.runtime import batching, compilation


@pytest.mark.thorough
@pytest.mark.parametrize("filter_name", ["kalman", "grid", "guided", "bootstrap"])
def test_likelihood_batch_vectorized_matches_sequential(monkeypatch, filter_name):
    model = noisy_ar if filter_name == "kalman" else volatility
    true_params = AR if filter_name == "kalman" else VOLATILITY
    data = lz.simulate(model, true_params, 40).data
    batch_params = [true_params | {"phi": phi} for phi in (0.5, 0.7, 0.8, 0.9, 0.97)]
    monkeypatch.setattr(batching, "_CPU_BATCH_SIZE", 2)
    monkeypatch.setattr(batching, "_ACCELERATOR_BATCH_SIZE", 4)

    def compute_logliks(backend_name):
        monkeypatch.setattr(compilation, "_get_backend_name", lambda: backend_name)
        uncompiled_model = lz.model(model.program)
        likelihood = lz.Likelihood(uncompiled_model, data, filter=filter_name, particles=64)
        return likelihood.batch(true_params)(batch_params, 3)

    sequential = compute_logliks("cpu")
    vectorized = compute_logliks("gpu")
    np.testing.assert_allclose(sequential, vectorized, rtol=1e-6)
    expected = [lz.loglik(model, data, params) for params in batch_params]
    np.testing.assert_allclose(sequential, expected, atol=3)
