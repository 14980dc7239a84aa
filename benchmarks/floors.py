"""Lower bounds on run time: the single-core cost of primitive operations, and of two loops built on them."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from filters import volatility
from threadpoolctl import threadpool_limits
from timing import SV_PARAMS, simulate_sv_returns, time_repeated_calls
from topics import ALPHA, BETA, load_corpora

import latentzoo as lz
from latentzoo._base.process import configure_process
from latentzoo.inference.filters.grid.kernel_options import KernelOptions
from latentzoo.inference.filters.grid.refinement import run_grids
from latentzoo.inference.filters.particle.random_numbers import draw_standard_normals
from latentzoo.inference.lda.conjugacy import prove_conjugacy
from latentzoo.inference.lda.state import GibbsState, TokenLayout
from latentzoo.inference.runtime.compilation import compile_kernel

ELEMENT_COUNT = 32_768  # enough to dominate the overhead of a call, and few enough to stay in cache
MATRIX_SIZE = 512  # rows and columns; enough for BLAS to reach its peak rate
PRIMITIVE_SECONDS = 0.5  # timing budget of each primitive operation
GRID_POINT_COUNT = 56
GRID_LIMITS = (-4.0, 3.0)  # of the log-variance; about five stationary standard deviations each way
GRID_BATCH_SIZE = 32  # parameter vectors per call, which amortizes its overhead
TOPIC_COUNT = 100


def time_kernel(function, argument):
    """Return the microseconds of one call of the compiled `function`."""
    kernel = compile_kernel(function)
    ms, _ = time_repeated_calls(lambda seed: np.asarray(kernel(argument)), PRIMITIVE_SECONDS)
    return 1000 * ms


def measure_matmul_gflops():
    matrix = np.ones((MATRIX_SIZE, MATRIX_SIZE))
    with threadpool_limits(1):
        ms, _ = time_repeated_calls(lambda seed: (matrix @ matrix)[0, 0], PRIMITIVE_SECONDS)
    return 2 * MATRIX_SIZE**3 / ms / 1e6


def time_grid_step():
    """Return the microseconds of one grid-filter step of the SV model, with its observation densities."""
    likelihood = lz.Likelihood(volatility, pd.DataFrame({"returns": simulate_sv_returns()}))
    bound_model = likelihood.bound_model
    thetas = np.tile(likelihood.traced_model.pack_params(SV_PARAMS), (GRID_BATCH_SIZE, 1))
    limits = [GRID_LIMITS] * GRID_BATCH_SIZE
    options = KernelOptions(GRID_POINT_COUNT, use_float32=False)
    ms, _ = time_repeated_calls(
        lambda seed: run_grids(bound_model, GRID_POINT_COUNT, options, thetas, limits)
    )
    return 1000 * ms / GRID_BATCH_SIZE / len(bound_model.host_inputs.is_valid_step)


def time_gibbs_token():
    """Return the nanoseconds to draw the topic of one token of the central banks' minutes."""
    _, corpus, _ = next(load_corpora())
    priors = prove_conjugacy(lz.models.lda(TOPIC_COUNT, alpha=ALPHA, beta=BETA), corpus.vocabulary)
    rng = np.random.default_rng(0)
    assignments = rng.integers(TOPIC_COUNT, size=corpus.token_count)
    state = GibbsState(TokenLayout(corpus, priors), assignments, len(corpus), np.zeros(()), np.zeros(()))
    ms, _ = time_repeated_calls(lambda seed: state.run_sweeps(rng))
    return 1e6 * ms / corpus.token_count


def main():
    configure_process()
    overhead_us = time_kernel(jnp.negative, np.ones(1))
    exponentials_us = time_kernel(jnp.exp, jnp.linspace(-5, 0, ELEMENT_COUNT))
    normals_us = time_kernel(lambda key: draw_standard_normals(key, (ELEMENT_COUNT,)), jax.random.key(0))
    print(f"An empty call: {overhead_us:.0f} µs")
    print(f"An exponential: {1000 * (exponentials_us - overhead_us) / ELEMENT_COUNT:.2f} ns")
    print(f"A normal draw: {1000 * (normals_us - overhead_us) / ELEMENT_COUNT:.2f} ns")
    print(f"Matrix products: {measure_matmul_gflops():.0f} GFLOP/s")
    print(f"A row of a grid of {GRID_POINT_COUNT} points: {time_grid_step():.2f} µs")
    print(f"A token's draw among {TOPIC_COUNT} topics: {time_gibbs_token():.0f} ns")


if __name__ == "__main__":
    main()
