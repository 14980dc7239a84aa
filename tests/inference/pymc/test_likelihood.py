"""A model's likelihood inside a user's PyMC model."""

import os

import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats
from support import MAX_Z_SCORE, ExactPosterior, skewed

import latentzoo as lz
from latentzoo.inference.pymc import op

DATASETS = [
    lz.simulate(skewed, {"shock": 0.6, "noise": noise}, 30, seed=seed).data
    for seed, noise in enumerate((0.3, 0.9))
]


@pytest.fixture(autouse=True)
def disable_graph_compilation():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def build_value_and_gradient(filter_name):
    shock = pt.dscalar()
    loglik = lz.pymc_loglik(skewed, DATASETS[0], {"shock": shock, "noise": 0.5}, filter=filter_name)
    return pytensor.function([shock], [loglik, pytensor.grad(loglik, shock)])


@pytest.mark.thorough
def test_pymc_loglik_with_shared_parameter_matches_exact_posterior():
    with pm.Model():
        shock = pm.HalfNormal("shock", 1)
        noise = pm.HalfNormal("noise", 1, shape=2)
        for index, data in enumerate(DATASETS):
            loglik = lz.pymc_loglik(skewed, data, {"shock": shock, "noise": noise[index]})
            pm.Potential(f"series {index}", loglik)
        idata = pm.sample(300, tune=200, chains=2, cores=1, random_seed=0, progressbar=False)
    posteriors = [ExactPosterior(data["y"]) for data in DATASETS]
    grid = np.unique(posteriors[0].shock)
    marginals = [posterior.weights.reshape(-1, len(grid)).sum(axis=0) for posterior in posteriors]
    density = np.prod(marginals, axis=0) / stats.halfnorm.pdf(grid)  # each marginal includes the prior
    summary = pm.stats.summary(idata, round_to="none").loc["shock"]
    assert summary["ess_bulk"] > 100
    assert abs(summary["mean"] - np.average(grid, weights=density)) < MAX_Z_SCORE * summary["mcse_mean"]


@pytest.mark.parametrize(("filter_name", "tolerance"), [("kalman", 1e-9), ("guided", 0.05)])
def test_pymc_loglik_matches_exact_value_and_gradient(filter_name, tolerance):
    params = {"shock": 0.6, "noise": 0.5}
    likelihood = lz.Likelihood(skewed, DATASETS[0])
    expected = [likelihood(params), likelihood.gradient(params)["shock"]]
    function = build_value_and_gradient(filter_name)
    assert function(0.6) == pytest.approx(expected, abs=tolerance)
    assert function(-1.0)[0] == -np.inf


def test_pymc_loglik_after_pickling_gives_same_result():
    function = build_value_and_gradient("kalman")
    assert cloudpickle.loads(cloudpickle.dumps(function))(0.6) == function(0.6)


def test_pymc_loglik_in_forked_process_raises(monkeypatch):
    function = build_value_and_gradient("kalman")
    monkeypatch.setattr(op, "_IMPORTING_PROCESS_ID", os.getpid() + 1)
    with pytest.raises(lz.InferenceError, match="cores=1"):
        function(0.6)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"shock": 0.5}, "parameter 'noise'"),
        ({"shock": 0.5, "noise": 0.5, "phi": 0.8}, "'phi' is fixed"),
    ],
)
def test_pymc_loglik_with_missing_or_fixed_parameter_names_it(params, message):
    with pytest.raises(lz.ModelError, match=message):
        lz.pymc_loglik(skewed, DATASETS[0], params)
