"""The forward-backward algorithm in logarithms, on quadrature nodes that differ from row to row.

No mass underflows, at the price of a transition density and an exponential for each pair of nodes on each
row. A transition is "unresolved" if the next row's nodes do not integrate it to one. It is then normalized,
and in an optimistic pass also spread over the neighbouring nodes, so that a region with few nodes
overestimates the paths through it. `mesh_refinement` adds nodes until such paths carry no mass.

Shapes use the terms of `discretization`. A source is a pair of a persistent outcome and a node.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import logsumexp

from latentzoo.inference.model.inputs import ModelInputs, shift_to_next_row
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import LOG_2PI

from .discretization import (
    build_states,
    build_support_transform,
    compute_branch_log_probabilities,
    compute_initial_branch_log_probabilities,
    compute_initial_log_densities,
    compute_value_log_densities,
    list_outcomes,
)

LOG_ZERO = -1e200  # replaces minus infinity, which would make sums and gradients NaN
MAX_LOG_MASS_ERROR = 0.05  # of a resolved transition; a Gaussian's nodes are then within 2.3 sd of each other


class Nodes(NamedTuple):
    """A quadrature rule in the coordinate of `build_support_transform`. A weight of zero marks padding."""

    positions: Any  # (rows, nodes)
    weights: Any


class LogPass(NamedTuple):
    """Unnormalized log-masses by row. The last four fields describe the transition out of each row."""

    scores: Any  # (rows,)
    predicted: Any  # (rows, transient, persistent, nodes)
    smoothed: Any
    initial_mode: Any  # the node of the initial distribution's largest mass, or -1 if it is resolved
    filtered_flows: Any  # (rows, sources, transient, persistent)
    smoothed_flows: Any
    modes: Any  # as `initial_mode`
    is_invalid: Any


class _Step(NamedTuple):
    """A row, and the next one."""

    values: Array
    log_likelihoods: Array
    upper_log_likelihoods: Array
    next_values: Array
    next_log_weights: Array
    next_row: ModelInputs


class _Resolution(NamedTuple):
    """How well the nodes integrate each of several densities."""

    log_total: Array
    mode: Array  # the node of the largest mass, or -1 if the density is resolved


def compute_states(system: FlatStateSpace, positions: Array) -> Array:
    """Return the nodes' states, shape (rows, transient, persistent, nodes, dimension)."""
    values = _transform_nodes(system, Nodes(positions, positions))[0]
    return jax.vmap(lambda row_values: build_states(system.traced_model, row_values))(values)


def compute_log_likelihoods(system: FlatStateSpace, positions: Array) -> Array:
    """Return the observations' log-densities, shape (rows, persistent, nodes)."""

    def compute_row(states: Array, row: ModelInputs) -> Array:
        return jax.vmap(jax.vmap(lambda state: system.compute_observation_log_density(state, row)))(states)

    return jax.vmap(compute_row)(compute_states(system, positions)[:, 0], system.inputs)


def compute_loglik(system: FlatStateSpace, nodes: Nodes, is_scored: Array) -> Array:
    """Return the differentiable log-likelihood of the rows in `is_scored`, on nodes that resolve them."""
    values, log_weights = _transform_nodes(system, nodes)
    log_likelihoods = _replace_invalid(compute_log_likelihoods(system, nodes.positions))

    @jax.checkpoint
    def step_forward(predicted: Array, step: _Step) -> tuple[Array, Array]:
        joint = (predicted + step.log_likelihoods).ravel()
        score = logsumexp(joint)
        branches, densities = _compute_transition(system, step)
        flows = (joint - score)[:, None, None] + _replace_invalid(branches)
        inflows = logsumexp(flows[..., None] + _replace_invalid(densities), axis=(0, 1))
        return _replace_invalid(inflows + step.next_log_weights), score

    initial = _replace_invalid(compute_initial_log_densities(system, values[0])) + log_weights[0]
    initial += logsumexp(_replace_invalid(compute_initial_branch_log_probabilities(system)), axis=0)[:, None]
    next_fields = shift_to_next_row((values, log_weights, system.inputs))
    scores = jax.lax.scan(
        step_forward, initial, _Step(values, log_likelihoods, log_likelihoods, *next_fields)
    )[1]
    return jnp.where(is_scored, scores, 0.0).sum() + system.nan_if_invalid


def run_passes(
    system: FlatStateSpace,
    nodes: Nodes,
    log_likelihoods: Array,
    upper_log_likelihoods: Array,
    is_optimistic: Array,
    sum_prefixes: Array,
) -> LogPass:
    """Filter and smooth.

    Args:
        system: The state-space model.
        nodes: The quadrature rule of each row.
        log_likelihoods: Of the observations, shape (rows, persistent, nodes).
        upper_log_likelihoods: What replaces them where the transition out of the node is unresolved.
        is_optimistic: Whether to spread unresolved transitions.
        sum_prefixes: Sum the smoothed masses given each prefix of the rows that includes the state's row.
            Scores and filtered states are accurate if the nodes resolve that sum.

    Returns:
        The masses, and where the nodes are too sparse.
    """
    values, log_weights = _transform_nodes(system, nodes)

    def compute_log_masses(step: _Step) -> tuple[Array, Array]:
        branches, densities = _compute_transition(system, step)
        # Without the barrier, each reduction would evaluate the densities again.
        return branches, jax.lax.optimization_barrier(densities + step.next_log_weights)

    def add_log_likelihoods(branches: Array, resolution: _Resolution, step: _Step) -> Array:
        exact = step.log_likelihoods.reshape(-1, 1, 1)
        upper = step.upper_log_likelihoods.reshape(-1, 1, 1)
        return _replace_invalid(branches) + jnp.where(resolution.mode < 0, exact, upper)

    def step_forward(predicted: Array, step: _Step) -> tuple[Array, Any]:
        sources = logsumexp(predicted, axis=0).ravel()
        score = logsumexp(sources + step.log_likelihoods.ravel())
        branches, log_masses = compute_log_masses(step)
        nearest = jnp.searchsorted(step.next_values, step.values, method="compare_all")
        resolution = _measure_resolution(
            system, log_masses, jnp.tile(nearest, len(predicted[0]))[:, None, None]
        )
        has_no_density = (resolution.log_total < LOG_ZERO / 2) & ~(log_masses < jnp.inf).all(axis=-1)
        is_invalid = has_no_density | jnp.isnan(branches)
        flows = (sources - score)[:, None, None] + add_log_likelihoods(branches, resolution, step)
        log_masses = _correct_masses(log_masses, step.next_log_weights, resolution, is_optimistic)
        inflows = _replace_invalid(logsumexp(flows[..., None] + log_masses, axis=0))
        outputs = (score, predicted, sources, flows, resolution, is_invalid)
        return jnp.where(step.next_row.is_initial_step, initial, inflows), outputs

    def step_backward(next_message: Array, scanned: tuple[_Step, _Resolution, Array]) -> tuple[Array, Any]:
        step, resolution, score = scanned
        branches, log_masses = compute_log_masses(step)
        log_masses = _correct_masses(log_masses, step.next_log_weights, resolution, is_optimistic)
        futures = add_log_likelihoods(branches, resolution, step)
        futures += logsumexp(log_masses + next_message, axis=-1) - score
        message = logsumexp(futures, axis=(1, 2)).reshape(next_message.shape)
        last_message = step.log_likelihoods - score
        message = jnp.where(sum_prefixes, jnp.logaddexp(message, last_message), message)
        message = _replace_invalid(jnp.where(step.next_row.is_initial_step, last_message, message))
        return message, (message, futures)

    initial = compute_initial_log_densities(system, values[0]) + log_weights[0]
    initial_resolution = _measure_resolution(system, initial, jnp.asarray(values.shape[1] // 2))
    initial = _correct_masses(initial, log_weights[0], initial_resolution, is_optimistic)
    initial += _replace_invalid(compute_initial_branch_log_probabilities(system))[..., None]

    next_fields = shift_to_next_row((values, log_weights, system.inputs))
    steps = _Step(values, log_likelihoods, upper_log_likelihoods, *next_fields)
    scores, predicted, sources, flows, resolution, is_invalid = jax.lax.scan(step_forward, initial, steps)[1]
    messages, futures = jax.lax.scan(
        step_backward, log_likelihoods[0], (steps, resolution, scores), reverse=True
    )[1]
    return LogPass(
        scores=scores + system.nan_if_invalid,
        predicted=predicted,
        smoothed=predicted + messages[:, None],
        initial_mode=initial_resolution.mode,
        filtered_flows=flows,
        smoothed_flows=sources[..., None, None] + futures,
        modes=resolution.mode,
        is_invalid=is_invalid,
    )


def _replace_invalid(log_values: Array) -> Array:
    """Replace NaN and both infinities by `LOG_ZERO`. The outermost nodes can overflow the model."""
    return jnp.where((log_values > LOG_ZERO) & (log_values < jnp.inf), log_values, LOG_ZERO)


def _transform_nodes(system: FlatStateSpace, nodes: Nodes) -> tuple[Array, Array]:
    """Return the state's values and the logs of their weights."""
    if system.traced_model.structure.outcome_count:
        return jnp.broadcast_to(list_outcomes(system), nodes.positions.shape), jnp.zeros_like(nodes.weights)
    values, weights = jax.jvp(build_support_transform(system)[0], (nodes.positions,), (nodes.weights,))
    return values, _replace_invalid(jnp.log(jnp.abs(weights)))


def _compute_transition(system: FlatStateSpace, step: _Step) -> tuple[Array, Array]:
    """Return log-probabilities (sources, transient, persistent), and log-densities with an axis of nodes."""
    sources = build_states(system.traced_model, step.values)[0].reshape(-1, system.dimension)
    return (
        compute_branch_log_probabilities(system, sources, step.next_row),
        compute_value_log_densities(system, sources, step.next_values, step.next_row),
    )


def _measure_resolution(system: FlatStateSpace, log_masses: Array, default_mode: Array) -> _Resolution:
    """`default_mode` serves where a bounded support contains no node."""
    log_masses = _replace_invalid(log_masses)
    max_log_mass = log_masses.max(axis=-1, keepdims=True)
    log_total = jnp.log(jnp.exp(log_masses - max_log_mass).sum(axis=-1)) + max_log_mass[..., 0]
    if system.traced_model.structure.outcome_count:
        return _Resolution(log_total, jnp.full(log_total.shape, -1.0))
    indices = jnp.arange(float(log_masses.shape[-1]))
    mode = jnp.where(log_masses == max_log_mass, indices, 0.0).max(axis=-1)  # argmax is not vectorized
    mode = jnp.where(log_total > LOG_ZERO / 2, mode, jnp.minimum(default_mode, indices[-1]))
    return _Resolution(log_total, jnp.where(jnp.abs(log_total) > MAX_LOG_MASS_ERROR, mode, -1.0))


def _correct_masses(
    log_masses: Array, log_weights: Array, resolution: _Resolution, is_optimistic: Array
) -> Array:
    """Normalize the unresolved densities, and spread them if `is_optimistic`."""
    log_total, mode = (field[..., None] for field in resolution)
    log_masses = _replace_invalid(log_masses)
    has_support = log_total > LOG_ZERO / 2
    distances = jnp.abs(jnp.arange(float(log_masses.shape[-1])) - mode)
    # A standard deviation of one node, which is more than twice an unresolved Gaussian's.
    spread = distances**2 * jnp.where(is_optimistic, -0.5, LOG_ZERO)
    is_possible = jnp.where(has_support, log_masses, log_weights) > LOG_ZERO / 2
    corrected = jnp.maximum(log_masses - jnp.where(has_support, log_total, 0.0), spread)
    corrected -= jnp.where(is_optimistic, LOG_2PI / 2, 0.0)
    return jnp.where(mode < 0, log_masses, jnp.where(is_possible, corrected, LOG_ZERO))
