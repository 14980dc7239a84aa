"""Quadrature over a scalar initial state, which determines the whole path.

Each node follows the transition, and its weight collects the observations' densities in logarithms. The
nodes are evenly spaced in the inverse hyperbolic sine of the standardized initial state, so they reach far.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import logsumexp

from latentzoo.inference.filters.base import ColumnSubsets, WeightedSamples, build_subset_masks
from latentzoo.inference.filters.particle.feynman_kac import compute_subset_scores
from latentzoo.inference.filters.particle.smc import ParticleSet
from latentzoo.inference.model.inputs import ModelInputs
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import LOG_2PI
from latentzoo.inference.runtime.scalarization import map_particles

MAX_DIFFERENCE = 0.005  # nats between the sums over the odd nodes and over all
_MAX_EDGE_LOG_MASS = -20.0  # of the posterior, on either end node
_CORE_RADIUS = 2.0  # initial standard deviations within which the nodes are about evenly spaced
_RADIUS = 200.0  # the same, of the end nodes: a prior density 20,000 nats below its peak


def _run_pass(
    system: FlatStateSpace, node_count: int, record: Callable[[Array, Array, Array, ModelInputs], Any]
) -> tuple[Array, Any]:
    """Return the final log-weights, and `record(states, earlier log-weights, log-weights, row)` by row."""
    positions, step = np.linspace(-1, 1, node_count, retstep=True)
    limit = np.arcsinh(_RADIUS / _CORE_RADIUS)
    noise = _CORE_RADIUS * np.sinh(limit * positions)
    log_weights = np.log(_CORE_RADIUS * np.cosh(limit * positions) * limit * step) - (noise**2 + LOG_2PI) / 2
    initial_states = system.initial_gaussian.loc[0] + system.initial_gaussian.scale_tril[0, 0] * noise[None]

    def advance(carry: tuple[Array, Array], row: ModelInputs) -> tuple[tuple[Array, Array], Any]:
        def evaluate_node(state: Array) -> tuple[Array, Array]:
            moved = system.get_gaussian_transition(state, state, row).loc
            state = jnp.where(row.is_initial_step | ~row.is_valid_step, state, moved)
            return state, system.compute_observation_log_density(state, row)

        states, earlier = carry
        states, log_densities = map_particles(evaluate_node)(states)
        return (states, earlier + log_densities), record(states, earlier, earlier + log_densities, row)

    (_, final), records = jax.lax.scan(jax.checkpoint(advance), (initial_states, log_weights), system.inputs)
    return final, records


def _check_weights(system: FlatStateSpace, log_weights: Array) -> Array:
    """Return zero, or NaN unless the nodes resolve and contain the posterior."""
    total = logsumexp(log_weights)
    is_resolved = jnp.abs(logsumexp(log_weights[1::2]) + np.log(2) - total) <= MAX_DIFFERENCE
    # A peak midway between two nodes divides evenly between odd and even ones, however narrow it is.
    is_spread = log_weights.max() - total < np.log(0.4)
    is_contained = jnp.maximum(log_weights[0], log_weights[-1]) - total < _MAX_EDGE_LOG_MASS
    return jnp.where(is_resolved & is_spread & is_contained, system.nan_if_invalid, jnp.nan)


def compute_loglik(system: FlatStateSpace, node_count: int) -> Array:
    """Return the log-likelihood, or NaN if `node_count` nodes do not suffice."""
    log_weights, _ = _run_pass(system, node_count, lambda *arguments: None)
    return logsumexp(log_weights) + _check_weights(system, log_weights)


def compute_cumulative_logliks(system: FlatStateSpace, node_count: int) -> Array:
    """As `compute_loglik`, up to each row: shape (rows,)."""
    log_weights, logliks = _run_pass(system, node_count, lambda states, earlier, new, row: logsumexp(new))
    return logliks + _check_weights(system, log_weights)


def run_filter(
    system: FlatStateSpace, node_count: int, subsets: ColumnSubsets
) -> tuple[WeightedSamples, WeightedSamples, Array]:
    """Return the fields of a `FilterOutput`."""
    masks = build_subset_masks(subsets, len(system.layout.observed_columns))

    def record(states: Array, earlier: Array, new: Array, row: ModelInputs) -> Any:
        predicted = ParticleSet(states, jax.nn.log_softmax(earlier))
        scores = compute_subset_scores(system.compute_observation_log_density, predicted, row, masks)
        filtered = WeightedSamples(states.T, jax.nn.softmax(new))
        return WeightedSamples(states.T, jnp.exp(predicted.log_weights)), filtered, scores

    return _run_pass(system, node_count, record)[1]


def run_smoother(system: FlatStateSpace, node_count: int) -> WeightedSamples:
    """Return the nodes' paths, with their final weights on every row."""
    log_weights, points = _run_pass(system, node_count, lambda states, *arguments: states.T)
    return WeightedSamples(points, jnp.broadcast_to(jax.nn.softmax(log_weights), points.shape[:2]))
