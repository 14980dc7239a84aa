"""NumPyro's No-U-Turn sampler (Hoffman and Gelman 2014), and its use on the marginal likelihood."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpyro.infer.hmc import hmc

from latentzoo.inference.estimation.context import draw_seeds
from latentzoo.inference.model.parameters import ParameterSpace

from .base import PerChainSampler, Preconditioner, Trace, TraceDiagnostics
from .hamiltonian import (
    TARGET_ACCEPTANCE_RATES,
    HamiltonianInfo,
    TraceableLoglik,
    build_marginal_loglik,
    diagnose_marginal_trace,
    get_missing_gradient_reason,
)

_INITIAL_STEP_SIZE = 0.2  # in posterior standard deviations, small enough for a start in the tails


class NutsState(NamedTuple):
    leaves: list[np.ndarray]  # of NumPyro's flattened `HMCState`


def _run_nuts(
    space: ParameterSpace,
    compute_loglik: Callable[..., Array],
    block_length: int,
    warmup_length: int,
    initial_position: Array,
    seed: Array,
    leaves: list[Array] | None,
    target_acceptance_rate: Array,
    *model_arguments: Any,
) -> Any:
    """Return the initial state's leaves if `leaves` is None, and else the next leaves and a whitened trace.

    NumPyro builds its sampling function while it initializes a state, so both cases initialize one.
    """
    dimension = space.dimension

    def build_potential(preconditioner: Preconditioner, *loglik_arguments: Any) -> Callable[[Array], Array]:
        def compute_potential(position: Array) -> Array:
            point = preconditioner.mean + preconditioner.factor @ position[:dimension]
            theta, log_prior, _ = space.transform_point(point)
            return -log_prior - compute_loglik(theta, position[dimension:], *loglik_arguments)

        return compute_potential

    initialize_state, sample_state = hmc(potential_fn_gen=build_potential)
    initial_state = initialize_state(
        initial_position,
        warmup_length,
        _INITIAL_STEP_SIZE,
        dense_mass=len(initial_position) == dimension,
        target_accept_prob=target_acceptance_rate,
        model_args=model_arguments,
        rng_key=jax.random.PRNGKey(seed),
    )
    if leaves is None:
        return jax.tree.leaves(initial_state)

    def sample_draw(state: Any, _: None) -> tuple[Any, Trace[HamiltonianInfo]]:
        state = sample_state(state, model_arguments)
        info = HamiltonianInfo(
            acceptance_rate=state.accept_prob,
            diverging=state.diverging,
            energy=state.energy,
            lp=-state.potential_energy,
            n_steps=state.num_steps,
        )
        return state, Trace(state.z[:dimension], info)

    state = jax.tree.unflatten(jax.tree.structure(initial_state), leaves)
    state, whitened_trace = jax.lax.scan(sample_draw, state, length=block_length)
    return jax.tree.leaves(state), whitened_trace


class NutsSampler(PerChainSampler[NutsState, HamiltonianInfo]):
    """NUTS on the whitened parameters, followed by `latent_dimension` other coordinates."""

    state_type = NutsState
    info_type = HamiltonianInfo
    attempt_count = len(TARGET_ACCEPTANCE_RATES)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        loglik = self.build_loglik()
        warmup_length = self.block_length * self.warmup_block_count
        self._kernel = self.traced_model.compile_once(
            (self.name, loglik.cache_key),
            partial(_run_nuts, self.space, loglik.function, self.block_length, warmup_length),
        )
        target_acceptance_rate = TARGET_ACCEPTANCE_RATES[self.attempt_index]
        self._arguments = (target_acceptance_rate, self.preconditioner, self.inputs, *loglik.arguments)

    @property
    def latent_dimension(self) -> int:
        return 0

    @abstractmethod
    def build_loglik(self) -> TraceableLoglik:
        """Return the target's log-density, less the parameters' log-prior."""

    def initialize_chain(self, position: np.ndarray, rng: np.random.Generator) -> NutsState:
        initial_position = np.r_[self.preconditioner.whiten_points(position), np.zeros(self.latent_dimension)]
        leaves = self._kernel(initial_position, draw_seeds(rng), None, *self._arguments)
        return NutsState([np.asarray(leaf) for leaf in leaves])

    def sample_chain_block(
        self, state: NutsState, rng: np.random.Generator, is_warmup: bool
    ) -> tuple[NutsState, Trace[HamiltonianInfo]]:
        # The state holds the position, the random key and the warmup's progress; only the shapes count here.
        placeholder = np.zeros(self.space.dimension + self.latent_dimension)
        leaves, whitened_trace = jax.device_get(self._kernel(placeholder, 0, state.leaves, *self._arguments))
        positions = self.preconditioner.unwhiten_points(whitened_trace.positions)
        return NutsState(leaves), Trace(positions, whitened_trace.info)


class MarginalNutsSampler(NutsSampler):
    """NUTS on the parameters alone, with the states integrated out by a deterministic filter."""

    name = "nuts"
    block_length = 50
    warmup_block_count = 4
    max_draws_per_ess = 10
    get_unsupported_reason = staticmethod(get_missing_gradient_reason)

    def build_loglik(self) -> TraceableLoglik:
        return build_marginal_loglik(self)

    def diagnose_trace(self, trace: Trace[HamiltonianInfo]) -> TraceDiagnostics:
        return diagnose_marginal_trace(self, trace)
