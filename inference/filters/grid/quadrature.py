"""Filtering and smoothing on a given grid: the forward-backward algorithm (Kitagawa 1987; Rabiner 1989).

The arguments `capacity`, `use_float32`, `limits` and `size` are those of `StateGrid`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from latentzoo.inference.filters.base import ColumnSubsets, build_subset_masks
from latentzoo.inference.model.inputs import ModelInputs, mask_observations, shift_to_next_row
from latentzoo.inference.model.state_space import FlatStateSpace

from .discretization import (
    StateGrid,
    build_grid_transform,
    build_support_transform,
    find_shared_support,
    get_grid_mask,
    multiply_in_lower_precision,
)

BLOCK_ROW_COUNT = 128  # rows whose densities are differentiated together, so that they stay in the CPU cache
RANGE_DRAW_COUNT = 64  # stratified draws for a first grid, which is checked afterwards
INITIAL_HALF_RANGE_SD = 5.2  # standard deviations; a Gaussian has 1e-7 of its mass beyond each end


class GridDiagnostics(NamedTuple):
    """The result of `compute_diagnostics`."""

    scores: np.ndarray  # (rows,)
    log_scales: np.ndarray  # (rows,): the log of the observations' highest density on the grid
    end_likelihoods: np.ndarray  # (2, rows): their density over that; negated where it rises outwards
    end_masses: np.ndarray  # (2, rows): the filtered mass on the first and the last value
    checked_row_count: int
    masses: np.ndarray  # (values,): the filtered masses, summed over the checked rows

    @classmethod
    def unpack_array(cls, flat: np.ndarray, row_count: int, size: int) -> GridDiagnostics:
        """Split the kernel's flat array, for data padded to `row_count` rows and a grid of `size` values."""
        rows = flat[: 6 * row_count].reshape(6, row_count)
        return cls(rows[0], rows[1], rows[2:4], rows[4:], int(flat[rows.size]), flat[rows.size + 1 :][:size])

    @property
    def log_normalizers(self) -> np.ndarray:
        """The checked rows' scores, relative to their `log_scales`."""
        return (self.scores - self.log_scales)[: self.checked_row_count]


class _ForwardPass(NamedTuple):
    predicted: Array  # (rows, points)
    filtered: Array
    likelihoods: Array  # (rows, points): the observation densities, divided by each row's maximum
    log_scales: Array  # (rows,): the logs of those maxima
    scores: Array  # (rows,)


def compute_loglik(
    system: FlatStateSpace, capacity: int, use_float32: bool, limits: Array, size: Array | None = None
) -> Array:
    """Return the log-likelihood, in a form whose gradient is fast."""
    grid = StateGrid(system, capacity, limits, use_float32, size=size)
    if not system.traced_model.is_time_invariant:
        return _run_forward_pass(grid).scores.sum() + system.nan_if_invalid
    row_count = len(system.inputs.is_valid_step)
    block_size = math.gcd(row_count, BLOCK_ROW_COUNT)
    blocks = jax.tree.map(
        lambda field: field.reshape(row_count // block_size, block_size, *field.shape[1:]), system.inputs
    )
    log_likelihoods = jax.lax.map(
        jax.checkpoint(partial(compute_observation_log_densities, system, grid.sources)), blocks
    )
    matrix = grid.compute_transition_matrix(system.first_row)
    initial_masses = grid.compute_initial_masses()
    loglik = _compute_hmm_loglik(
        matrix, initial_masses, log_likelihoods.reshape(row_count, -1), system.inputs.is_valid_step
    )
    return loglik + system.nan_if_invalid


def compute_diagnostics(
    system: FlatStateSpace,
    capacity: int,
    use_float32: bool,
    limits: Array,
    size: Array,
    floor: Array,
    min_logliks: Array,
) -> Array:
    """Compute what is needed to check a grid.

    Args:
        system, capacity, use_float32, limits, size, floor: See `StateGrid`.
        min_logliks: Shape (rows,). Rows are checked up to the last one whose cumulative log-likelihood
            reaches its entry.

    Returns:
        The fields of `GridDiagnostics` in one flat array, which is quicker to return.
    """
    grid = StateGrid(system, capacity, limits, use_float32, floor=floor, size=size)
    forward = _run_forward_pass(grid)
    scores = forward.scores + system.nan_if_invalid
    row_indices = jnp.arange(len(scores))
    reaches_minimum = (scores.cumsum() >= min_logliks) | (min_logliks == -jnp.inf)
    is_checked = system.inputs.is_valid_step & (
        row_indices <= jnp.where(reaches_minimum, row_indices, -1).max()
    )
    masses = is_checked.astype(float) @ forward.filtered
    likelihoods = forward.likelihoods.reshape(len(scores), -1, len(grid.values))
    filtered = forward.filtered.reshape(likelihoods.shape)
    rows = [scores, forward.log_scales]
    # Indices beyond a few outcomes are clipped. No check reads their ends.
    ends = jnp.stack([0, size - 1])
    end_likelihoods = likelihoods.take(ends, axis=2, mode="clip")
    is_rising = end_likelihoods > likelihoods.take(ends + np.array([1, -1]), axis=2, mode="clip")
    densities = end_likelihoods.max(axis=1)
    rows += [
        jnp.where(is_rising.any(axis=1), -densities, densities).T.ravel(),
        filtered.take(ends, axis=2, mode="clip").sum(axis=1).T.ravel(),
    ]
    return jnp.concatenate([*rows, is_checked.sum()[None], masses.reshape(-1, len(grid.values)).sum(axis=0)])


def estimate_state_range(system: FlatStateSpace) -> Array:
    """Return the fields of `refinement.StateRange` in one array, from simulated initial states and steps."""
    probabilities = (jnp.arange(float(RANGE_DRAW_COUNT))[:, None] + 0.5) / RANGE_DRAW_COUNT
    noise = jnp.tile(jax.scipy.special.ndtri(probabilities), system.dimension)
    keys = jax.random.split(jax.random.key(0), RANGE_DRAW_COUNT)
    axis = get_grid_mask(system.traced_model).argmax()
    initial_states = jax.vmap(system.sample_initial)(noise, keys)
    mean_state = initial_states[0].at[axis].set(initial_states[:, axis].mean())
    next_states = jax.vmap(
        lambda draw, key: system.sample_transition(mean_state, draw, key, system.first_row)[0]
    )(noise, keys)

    def estimate_limits(to_position: Callable[[Array], Array]) -> list[Array]:
        initial_positions = to_position(initial_states[:, axis])
        next_positions = to_position(next_states[:, axis])
        half_range = INITIAL_HALF_RANGE_SD * jnp.maximum(initial_positions.std(), next_positions.std())
        centre = initial_positions.mean()
        return [centre - half_range, centre + half_range, next_positions.std()]

    mesh_limits = estimate_limits(build_support_transform(system)[1])[:2]
    has_shared_support = jnp.asarray(find_shared_support(system) is not None, float)
    return jnp.stack([*estimate_limits(build_grid_transform(system)[1]), *mesh_limits, has_shared_support])


def run_filter(
    system: FlatStateSpace, capacity: int, subsets: ColumnSubsets, limits: Array
) -> tuple[Array, ...]:
    """Return the points, the predicted and filtered masses (rows, points), and scores (rows, subsets)."""
    grid = StateGrid(system, capacity, limits, keep_transient=True)
    forward = _run_forward_pass(grid)
    source_masses = forward.predicted.reshape(len(forward.scores), -1, len(grid.sources)).sum(axis=1)

    def compute_scores(mask: Array) -> Array:
        log_likelihoods = compute_observation_log_densities(
            system, grid.sources, mask_observations(system.inputs, mask)
        )
        return jax.nn.logsumexp(log_likelihoods, axis=1, b=source_masses)

    scores = jax.lax.map(compute_scores, build_subset_masks(subsets, len(system.layout.observed_columns)))
    return grid.points, forward.predicted, forward.filtered, scores.T


def run_smoother(system: FlatStateSpace, capacity: int, limits: Array) -> tuple[Array, Array]:
    """Return the points (points, dimension) and their unnormalized smoothed masses (rows, points)."""
    grid = StateGrid(system, capacity, limits, keep_transient=True)
    forward = _run_forward_pass(grid)
    propagate = grid.build_propagator()

    def step_backward(next_message: Array, scanned: tuple[Array, Array, ModelInputs]) -> tuple[Array, Array]:
        filtered, likelihoods, next_row = scanned
        # `propagate` is linear, so its vector-Jacobian product applies the transposed transition.
        (message,) = jax.vjp(lambda masses: propagate(masses, next_row), filtered)[1](next_message)
        message = jnp.where(next_row.is_initial_step, 1.0, message / message.max())
        return message * likelihoods, message * filtered

    scanned = (forward.filtered, forward.likelihoods, shift_to_next_row(system.inputs))
    return grid.points, jax.lax.scan(step_backward, jnp.ones(len(grid.points)), scanned, reverse=True)[1]


def compute_observation_log_densities(system: FlatStateSpace, states: Array, rows: ModelInputs) -> Array:
    """Return the observations' log-densities, shape (rows, states)."""
    return jax.vmap(
        lambda row: jax.vmap(lambda state: system.compute_observation_log_density(state, row))(states)
    )(rows)


def _rescale_likelihoods(log_likelihoods: Array) -> tuple[Array, Array]:
    """Return each row's densities divided by their maximum, and the log of that maximum."""
    log_scales = jax.lax.stop_gradient(log_likelihoods.max(axis=1))
    log_scales = jnp.where(log_scales == -jnp.inf, 0.0, log_scales)
    return jnp.exp(log_likelihoods - log_scales[:, None]), log_scales


def _scan_forward(
    propagate: Callable[[Array, Any], Array],
    initial_masses: Array,
    likelihoods: Array,
    next_rows: Any,
    dtype: Any,
) -> tuple[Array, Array, Array]:
    """Return the predicted and filtered masses, and each row's normalizing constant."""

    @jax.checkpoint
    def step(predicted: Array, scanned: tuple[Array, Any]) -> tuple[Array, Any]:
        row_likelihoods, next_row = scanned
        joint = predicted * row_likelihoods
        # The DAF makes some masses negative, and on too coarse a grid their sum too.
        normalizer = jnp.maximum(joint.sum(), 0.0)
        scale = 1 / jnp.where(normalizer == 0, jnp.inf, normalizer)
        # Scaling last lets the product start before the sum ends, but would underflow in float32.
        if dtype == jnp.float64:
            next_predicted = propagate(joint, next_row) * scale
        else:
            next_predicted = propagate(joint * scale, next_row)
        return next_predicted, (predicted, joint, normalizer, scale)

    predicted, joint, normalizers, scales = jax.lax.scan(step, initial_masses, (likelihoods, next_rows))[1]
    return predicted, joint * scales[:, None], normalizers


def _run_forward_pass(grid: StateGrid) -> _ForwardPass:
    rows = grid.system.inputs
    likelihoods, log_scales = _rescale_likelihoods(
        compute_observation_log_densities(grid.system, grid.sources, rows)
    )
    likelihoods = jnp.tile(likelihoods, len(grid.points) // len(grid.sources))
    predicted, filtered, normalizers = _scan_forward(
        grid.build_propagator(),
        grid.compute_initial_masses(),
        likelihoods,
        shift_to_next_row(rows),
        grid.dtype,
    )
    # On padding all the mass may leave the grid, and log(0) would make the gradient NaN.
    scores = jnp.log(jnp.where(rows.is_valid_step, normalizers, 1.0)) + jnp.where(
        rows.is_valid_step, log_scales, 0.0
    )
    return _ForwardPass(predicted, filtered, likelihoods, log_scales, scores)


def _run_hmm_forward(
    matrix: Array, initial_masses: Array, log_likelihoods: Array, is_valid_step: Array
) -> tuple[Array, Any]:
    """Return a time-invariant hidden Markov model's log-likelihood, and the residuals for its gradient."""
    likelihoods, log_scales = _rescale_likelihoods(log_likelihoods)
    _, filtered, normalizers = _scan_forward(
        lambda masses, _: multiply_in_lower_precision(masses, matrix),
        initial_masses,
        likelihoods,
        None,
        matrix.dtype,
    )
    loglik = jnp.where(is_valid_step, jnp.log(normalizers) + log_scales, 0.0).sum()
    return loglik, (matrix, filtered, likelihoods, normalizers, is_valid_step)


def _run_hmm_backward(residuals: Any, cotangent: Array) -> tuple[Array, Array, Array, None]:
    """One backward pass and one matrix product, where autodiff would add an outer product on every row."""
    matrix, filtered, likelihoods, normalizers, is_valid_step = residuals
    transposed = jax.lax.optimization_barrier(matrix.T)
    is_last_row = is_valid_step & ~jnp.append(is_valid_step[1:], False)

    def step_backward(next_cotangent: Array, scanned: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        row_likelihoods, normalizer, is_last = scanned
        message = jnp.where(is_last, cotangent, multiply_in_lower_precision(next_cotangent, transposed))
        return message * row_likelihoods / normalizer, message

    scanned = (likelihoods, normalizers, is_last_row)
    initial_cotangent, messages = jax.lax.scan(step_backward, jnp.zeros(len(matrix)), scanned, reverse=True)
    predicted_cotangents = (messages * likelihoods / normalizers[:, None])[1:]
    matrix_cotangent = filtered[:-1].astype(matrix.dtype).T @ predicted_cotangents.astype(matrix.dtype)
    return matrix_cotangent, initial_cotangent, filtered * messages, None


_compute_hmm_loglik = jax.custom_vjp(lambda *arguments: _run_hmm_forward(*arguments)[0])
_compute_hmm_loglik.defvjp(_run_hmm_forward, _run_hmm_backward)
