"""The Rao-Blackwellised filter, against enumeration of all discrete paths."""

from itertools import product

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats
from support import assert_within_monte_carlo, build_model

import latentzoo as lz


@pytest.mark.thorough
def test_rao_blackwell_with_jumps_matches_enumeration():
    model = build_model(
        {"jump": dist.Bernoulli(0.2), "level": dist.Normal(0, 1)},
        lambda x, step: {
            "jump": dist.Bernoulli(0.2),
            "level": lambda new: dist.Normal(0.9 * x["level"], jnp.where(new["jump"], 2.0, 0.2)),
        },
        lambda x, step: {"y": dist.Normal(x["level"], 0.3)},
    )
    y = np.array([0.1, 0.3, 2.5, 2.1, 1.4, 1.6, -0.5, -0.2])
    impulse_responses = np.tril(0.9 ** np.subtract.outer(range(8), range(8)).clip(0))
    paths = np.array(list(product([0, 1], repeat=8)))
    log_joints = []
    level_means = []
    for path in paths:
        level_covariance = impulse_responses * np.r_[1.0, np.where(path[1:], 4.0, 0.04)] @ impulse_responses.T
        covariance = level_covariance + 0.09 * np.eye(8)
        log_joints.append(
            stats.bernoulli.logpmf(path, 0.2).sum() + stats.multivariate_normal.logpdf(y, cov=covariance)
        )
        level_means.append(level_covariance @ np.linalg.solve(covariance, y))
    expected_loglik = special.logsumexp(log_joints)
    posterior = special.softmax(log_joints)

    data = pd.DataFrame({"y": y})
    assert lz.loglik(model, data, {}, filter="grid") == pytest.approx(expected_loglik, abs=0.005)
    runs = [
        lz.run_filter(model, data, {}, filter="rao-blackwell", particles=4000, seed=seed)
        for seed in range(16)
    ]
    assert_within_monte_carlo([np.exp(run.loglik - expected_loglik) for run in runs], 1.0)
    assert_within_monte_carlo([run.states()["level", "mean"] for run in runs], posterior @ level_means)
    uncertain_rows = [
        0,
        1,
        3,
        4,
        5,
        7,
    ]  # the other two jumps are almost certain, so every run gives exactly one
    jump_means = [run.states()["jump", "mean"][uncertain_rows] for run in runs]
    assert_within_monte_carlo(jump_means, (posterior @ paths)[uncertain_rows])
    assert set(runs[0].states()["jump", "upper"]) <= {0.0, 1.0}
