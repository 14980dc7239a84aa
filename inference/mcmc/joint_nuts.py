"""NUTS on the parameters and the states together, with the states in their non-centered form.

Where the data determine the states tightly, that density has a funnel, which chains can avoid without
diverging. The marginal posterior has none, so importance sampling from it checks the chains' range.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from latentzoo.inference.likelihood import Likelihood
from latentzoo.inference.model import joint
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.posterior.arviz import load_array_stats

from .base import Trace, TraceDiagnostics
from .hamiltonian import HamiltonianInfo, TraceableLoglik, diagnose_divergences
from .nuts import NutsSampler

_IMPORTANCE_SAMPLE_SIZE = 4096  # points: resolves a tail of 1% of the posterior
_TAIL_MASS_MARGIN = 2  # standard errors, subtracted so that a tail's estimated mass is a lower bound
_MAX_EXPECTED_TAIL_DRAWS = 4.0  # effective draws; a correct chain misses such a tail with probability e^-4


class JointNutsSampler(NutsSampler):
    name = "joint"
    block_length = 10  # one draw can take a thousand gradients
    warmup_block_count = 50
    max_draws_per_ess = 25

    @staticmethod
    def get_unsupported_reason(likelihood: Likelihood) -> str | None:
        if any(component.is_discrete for component in likelihood.traced_model.layout.components):
            return "a state component is discrete"
        if _has_manifold_component(likelihood):
            return "a state component lies on a manifold, such as a simplex"
        return None

    @property
    def latent_dimension(self) -> int:
        return len(self.inputs.is_valid_step) * self.traced_model.layout.dimension

    def build_loglik(self) -> TraceableLoglik:
        traced_model = self.traced_model

        def compute_log_density(theta: Array, noise: Array, inputs: Any) -> Array:
            state_space = FlatStateSpace(traced_model, theta, inputs)
            noise_path = jnp.reshape(noise, (-1, traced_model.layout.dimension))
            return joint.constrain_path(state_space, False, noise_path)[1]

        return TraceableLoglik(None, compute_log_density, ())

    def diagnose_trace(self, trace: Trace[HamiltonianInfo]) -> TraceDiagnostics:
        diagnostics = diagnose_divergences(self, trace.info)
        points, weights = self._importance_sample
        draws = np.moveaxis(trace.positions, -1, 0)  # (dimension, chains, draws)
        is_outside = np.hstack([points < draws.min(axis=(1, 2)), points > draws.max(axis=(1, 2))])
        standard_errors = np.sqrt(weights**2 @ is_outside)
        tail_mass = float((weights @ is_outside - _TAIL_MASS_MARGIN * standard_errors).max())
        ess = min(load_array_stats().ess(draws).min(), draws[0].size)
        if tail_mass * ess > _MAX_EXPECTED_TAIL_DRAWS:
            failure = f"the chains never reached a tail that holds at least {tail_mass:.1%} of the posterior"
            return replace(diagnostics, persistent_failures=[*diagnostics.persistent_failures, failure])
        return diagnostics

    @cached_property
    def _importance_sample(self) -> tuple[np.ndarray, np.ndarray]:
        """Points from the proposal, and their normalized weights under the marginal posterior."""
        rng = self.context.create_rng("tails")
        proposal = self.proposal_fit.proposal
        points = proposal.sample_points(rng, _IMPORTANCE_SAMPLE_SIZE)
        log_priors, logliks = self.posterior(points, rng)
        return points, special.softmax(log_priors + logliks - proposal.compute_log_density(points))


def _has_manifold_component(likelihood: Likelihood) -> bool:
    traced_model = likelihood.traced_model
    answers = []  # a traced function can return only arrays
    record_answer = traced_model.make_traceable(
        lambda state_space: answers.append(joint.has_manifold_component(state_space))
    )
    theta = np.zeros(sum(len(slot.labels) for slot in traced_model.layout.parameters))
    jax.eval_shape(record_answer, theta, likelihood.bound_model.inputs)
    return answers[0]
