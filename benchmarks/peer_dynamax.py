# /// script
# requires-python = ">=3.14"
# dependencies = ["dynamax>=1", "jax", "scipy"]
# ///
"""Times dynamax's Kalman gradient, in a separate environment because it needs TensorFlow Probability."""

import json
import sys

import jax
import jax.numpy as jnp
from dynamax.linear_gaussian_ssm.inference import lgssm_filter, make_lgssm_params
from timing import simulate_linear_case, time_repeated_calls

jax.config.update("jax_enable_x64", True)
params, y = jax.tree.map(jnp.asarray, simulate_linear_case(int(sys.argv[1]), int(sys.argv[2])))


def compute_loglik(params, y):
    state_count = len(params["shock"])
    model = make_lgssm_params(
        jnp.zeros(state_count),
        jnp.eye(state_count),
        params["slope"],
        jnp.diag(params["shock"] ** 2),
        params["design"],
        jnp.diag(params["noise"] ** 2),
    )
    return lgssm_filter(model, y).marginal_loglik


compute_gradient = jax.jit(jax.grad(compute_loglik))
ms, results = time_repeated_calls(lambda _: jax.block_until_ready(compute_gradient(params, y)))
print(json.dumps({"ms": ms, "value": float(results[0]["slope"][0, 0])}))
