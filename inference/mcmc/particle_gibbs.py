"""Particle Gibbs with ancestor sampling (Lindsten, Jordan and Schön 2014).

A conditional particle filter redraws the state path. The parameters are then updated twice: given the path
(centered), and given the noise that produced it (non-centered). Where one of the two conditionals is
narrow the other is wide, so interweaving them mixes well in both cases (Yu and Meng 2011).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.estimation.context import draw_seeds
from latentzoo.inference.filters.particle.bootstrap import BootstrapFilter
from latentzoo.inference.filters.particle.conditional import sample_conditional_path
from latentzoo.inference.likelihood import Likelihood
from latentzoo.inference.model import joint
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.parameters import ParameterSpace
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import cholesky, sum_products

from .base import PerChainSampler, Trace, TraceDiagnostics

_DEFAULT_PARTICLE_COUNT = 16  # ancestor sampling mixes well with few particles
_MIN_UPDATE_RATE = 0.01  # fraction of the path that a sweep changes; below it the path is in effect fixed
_TARGET_ACCEPTANCE_RATE = 0.3  # between the random walk's optima in one dimension (0.44) and in many (0.23)
_ADAPTATION_RATE = 0.3  # per step of warmup; below 1, so the proposal covariance stays positive definite
_INITIAL_STEP_DIVISOR = 3  # a conditional posterior is narrower than the marginal one


class GibbsState(NamedTuple):
    position: np.ndarray | Array  # unconstrained
    path: np.ndarray | Array  # (rows, state coordinates)
    proposal_factors: np.ndarray | Array  # Cholesky factors, of the centered and the non-centered move
    has_path: np.ndarray | Array  # false until the first sweep


class GibbsInfo(NamedTuple):
    renewed: np.ndarray | Array  # the fraction of rows whose state the sweep changed


def _run_adaptive_metropolis(
    compute_log_density: Callable[[Array], Array],
    position: Array,
    proposal_factor: Array,
    adaptation_rate: Array,
    key: Array,
) -> tuple[Array, Array]:
    """Return the position and proposal factor after steps of robust adaptive Metropolis (Vihola 2012)."""

    def take_step(carry: tuple[Array, Array, Array], variates: tuple[Array, Array]) -> tuple[Any, None]:
        position, log_density, factor = carry
        noise, uniform = variates
        step = sum_products(factor, noise)
        proposed_log_density = compute_log_density(position + step)
        ratio = jnp.exp(jnp.minimum(proposed_log_density - log_density, 0.0))
        acceptance_probability = jnp.where(jnp.isfinite(proposed_log_density), ratio, 0.0)
        gain = adaptation_rate * (acceptance_probability - _TARGET_ACCEPTANCE_RATE)
        factor = cholesky(factor @ factor.T + gain * step[:, None] * step / sum_products(noise, noise))
        is_accepted = uniform < acceptance_probability
        position = jnp.where(is_accepted, position + step, position)
        log_density = jnp.where(is_accepted, proposed_log_density, log_density)
        return (position, log_density, factor), None

    dimension = len(position)
    step_count = 2 + 2 * dimension  # a random walk's mixing time grows linearly with the dimension
    noise_key, uniform_key = jax.random.split(key)
    noise = jax.random.normal(noise_key, (step_count, dimension))
    uniforms = jax.random.uniform(uniform_key, (step_count,))
    initial_carry = (position, compute_log_density(position), proposal_factor)
    (position, _, proposal_factor), _ = jax.lax.scan(take_step, initial_carry, (noise, uniforms))
    return position, proposal_factor


def _run_sweeps(
    space: ParameterSpace,
    particle_count: int,
    sweep_count: int,
    state: Any,
    inputs: ModelInputs,
    is_warmup: Array,
    seed: Array,
) -> Any:
    def build_state_space(position: Array) -> FlatStateSpace:
        return FlatStateSpace(space.traced_model, space.transform_point(position)[0], inputs)

    def compute_log_density(is_centered: bool, coordinates: Array, position: Array) -> Array:
        log_prior = space.transform_point(position)[1]
        return log_prior + joint.constrain_path(build_state_space(position), is_centered, coordinates)[1]

    def run_sweep(state: Any, key: Array) -> tuple[GibbsState, Trace[GibbsInfo]]:
        path_key, *move_keys = jax.random.split(key, 3)
        position = state.position
        sampled_path = sample_conditional_path(
            build_state_space(position), particle_count, state.path, state.has_path, path_key
        )
        path = sampled_path
        factors = []
        for is_centered, factor, move_key in zip(
            (True, False), state.proposal_factors, move_keys, strict=True
        ):
            coordinates = joint.unconstrain_path(build_state_space(position), is_centered, path)
            conditional = partial(compute_log_density, is_centered, coordinates)
            position, adapted_factor = _run_adaptive_metropolis(
                conditional, position, factor, _ADAPTATION_RATE * is_warmup, move_key
            )
            path = joint.constrain_path(build_state_space(position), is_centered, coordinates)[0]
            factors.append(adapted_factor)
        is_updated = (sampled_path != state.path).any(axis=1) & inputs.is_valid_step
        info = GibbsInfo(renewed=is_updated.sum() / inputs.is_valid_step.sum())
        return GibbsState(position, path, jnp.stack(factors), jnp.array(True)), Trace(position, info)

    return jax.lax.scan(run_sweep, state, jax.random.split(jax.random.key(seed), sweep_count))


class ParticleGibbsSampler(PerChainSampler[GibbsState, GibbsInfo]):
    name = "particle-gibbs"
    state_type = GibbsState
    info_type = GibbsInfo
    block_length = 100
    warmup_block_count = 3
    max_draws_per_ess = 100

    @staticmethod
    def get_unsupported_reason(likelihood: Likelihood) -> str | None:
        return BootstrapFilter.get_unsupported_reason(likelihood.traced_model)

    @property
    def particle_count(self) -> int:
        return self.context.likelihood.options.particles or _DEFAULT_PARTICLE_COUNT

    def initialize_chain(self, position: np.ndarray, rng: np.random.Generator) -> GibbsState:
        path = np.zeros((len(self.inputs.is_valid_step), self.traced_model.layout.dimension))
        factor = self.preconditioner.factor / _INITIAL_STEP_DIVISOR
        return GibbsState(position, path, np.stack([factor, factor]), has_path=np.array(False))

    def sample_chain_block(
        self, state: GibbsState, rng: np.random.Generator, is_warmup: bool
    ) -> tuple[GibbsState, Trace[GibbsInfo]]:
        kernel = self.traced_model.compile_once(
            (_run_sweeps, self.particle_count),
            partial(_run_sweeps, self.space, self.particle_count, self.block_length),
        )
        return jax.device_get(kernel(state, self.inputs, is_warmup, draw_seeds(rng)))

    def diagnose_trace(self, trace: Trace[GibbsInfo]) -> TraceDiagnostics:
        statistics = replace(
            self.create_statistics(),
            particle_count=self.particle_count,
            likelihood_noise=0.0,
            filter_name="bootstrap",
        )
        update_rate = float(trace.info.renewed.mean())
        if update_rate < _MIN_UPDATE_RATE:
            failure = (
                f"a sweep updates {update_rate:.1%} of the state path, expected >= {_MIN_UPDATE_RATE:.0%}"
            )
            return TraceDiagnostics(statistics, persistent_failures=[failure])
        return TraceDiagnostics(statistics)
