"""PyMC's No-U-Turn sampler (Hoffman and Gelman 2014) on the marginal likelihood."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from latentzoo.inference.estimation.context import draw_seeds
from latentzoo.inference.likelihood import Likelihood

from .base import Sampler, Trace, TraceDiagnostics
from .hamiltonian import (
    TARGET_ACCEPTANCE_RATES,
    HamiltonianInfo,
    build_marginal_loglik,
    diagnose_marginal_trace,
    get_missing_gradient_reason,
)

_TUNING_LENGTH = 150  # draws before each block; few, because the target is already whitened

# PyTensor's configuration and logger levels are process-wide, so overlapping blocks would restore each
# other's temporary values.
_PYMC_LOCK = threading.Lock()


@contextmanager
def _silence_pymc() -> Iterator[None]:
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


class PymcState(NamedTuple):
    whitened_positions: np.ndarray  # (chains, dimension)
    has_draws: bool


class PymcNutsSampler(Sampler[PymcState, HamiltonianInfo]):
    """PyMC cannot resume a chain, so each block tunes its step size again."""

    name = "pymc"
    state_type = PymcState
    info_type = HamiltonianInfo
    block_length = 400
    warmup_block_count = 0
    max_draws_per_ess = 10
    attempt_count = len(TARGET_ACCEPTANCE_RATES)

    @staticmethod
    def get_unsupported_reason(likelihood: Likelihood) -> str | None:
        if reason := get_missing_gradient_reason(likelihood):
            return reason
        return None if find_spec("pymc") else "it needs the extra latentzoo[pymc]"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        loglik = build_marginal_loglik(self)
        space = self.space
        compute_loglik = loglik.function

        def compute_log_density(position: Array, *loglik_arguments: Any) -> Array:
            theta, log_prior, _ = space.transform_point(position)
            return log_prior + compute_loglik(theta, None, *loglik_arguments)

        self._kernel = self.traced_model.compile_once(
            (self.name, loglik.cache_key), jax.value_and_grad(compute_log_density)
        )
        self._arguments = (self.inputs, *loglik.arguments)

    def initialize_chains(self, positions: np.ndarray, rng: np.random.Generator) -> PymcState:
        return PymcState(self.preconditioner.whiten_points(positions), has_draws=False)

    def sample_block(
        self, state: PymcState, rng: np.random.Generator, is_warmup: bool
    ) -> tuple[PymcState, Trace[HamiltonianInfo]]:
        import pymc as pm
        import pytensor

        from latentzoo.inference.pymc.op import LogDensityOp

        mean, factor = self.preconditioner
        chain_count = len(state.whitened_positions)

        def compute_value_and_gradient(whitened_position: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self._kernel(mean + factor @ whitened_position, *self._arguments)
            return float(value), np.asarray(gradient) @ factor

        # The graph is one call to compiled code, so compiling it again would gain nothing.
        with _PYMC_LOCK, _silence_pymc(), pytensor.config.change_flags(mode="FAST_COMPILE"), pm.Model():
            variable = pm.Flat("whitened", shape=self.space.dimension)
            pm.Potential("posterior", LogDensityOp(compute_value_and_gradient)(variable)[0])
            idata = pm.sample(
                self.block_length,
                tune=_TUNING_LENGTH,
                chains=chain_count,
                cores=1,
                initvals=[{"whitened": position} for position in state.whitened_positions],
                init="adapt_diag",
                target_accept=TARGET_ACCEPTANCE_RATES[self.attempt_index],
                nuts_sampler="pymc",
                random_seed=int(draw_seeds(rng)),
                progressbar=False,
                callback=None if state.has_draws else lambda **_: self.context.check_timeout(),
                compute_convergence_checks=False,
            )
        whitened_draws = idata["posterior"]["whitened"].to_numpy()
        if whitened_draws.shape[:2] != (chain_count, self.block_length):
            raise KeyboardInterrupt  # PyMC catches it, and returns the draws so far
        info = HamiltonianInfo._make(
            idata["sample_stats"][name].to_numpy() for name in HamiltonianInfo._fields
        )
        trace = Trace(self.preconditioner.unwhiten_points(whitened_draws), info)
        return PymcState(whitened_draws[:, -1], has_draws=True), trace

    def diagnose_trace(self, trace: Trace[HamiltonianInfo]) -> TraceDiagnostics:
        return diagnose_marginal_trace(self, trace)
