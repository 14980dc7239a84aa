"""The Kalman filter's log-likelihood.

Rows are filtered in blocks, and a gradient recomputes each block, so it stores one covariance for each
block and for each row of one block. In every function `is_complete` says that no observation is missing,
and a result of plus infinity asks for the next numerical form.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from latentzoo.inference.model.inputs import choose_block_length
from latentzoo.inference.model.layout import ModelLayout
from latentzoo.inference.model.state_space import FlatStateSpace
from latentzoo.inference.runtime.linalg import MAX_UNROLLED_SIZE

from .forward import MAX_AMPLIFICATION, FilterState, KalmanForm, KalmanRecursion
from .steady_state import add_steady_state_rows, has_converged, may_reach_steady_state

MAX_BLOCK_VALUES = 2**21  # float64 values in one array of a block's matrices: 16 MB
# Convergence is tested after each block. Where a step is unrolled, a block costs as much as many rows, so
# it is this many times longer than the square root of the row count.
UNROLLED_BLOCK_FACTOR = 4


def count_block_rows(layout: ModelLayout, row_count: int) -> int:
    """Return the length of the longest equal blocks whose matrices fit in `MAX_BLOCK_VALUES`."""
    size = layout.dimension + len(layout.observed_columns)
    return choose_block_length(row_count, MAX_BLOCK_VALUES // size**2)


def compute_loglik(system: FlatStateSpace, form: KalmanForm, is_complete: bool) -> Array:
    """Return the log-likelihood, or plus infinity if `form` loses too much precision."""
    recursion = KalmanRecursion(system, form, is_complete)
    state = _filter_rows(recursion)
    loglik = recursion.compute_loglik(state.loglik, state.information)
    return jnp.where(recursion.measure_amplification(state) > MAX_AMPLIFICATION, jnp.inf, loglik)


def compute_unchecked_loglik(system: FlatStateSpace, form: KalmanForm, is_complete: bool) -> Array:
    """Return the log-likelihood, for a caller that has checked `form` at similar parameters."""
    recursion = KalmanRecursion(system, form, is_complete)
    state = _filter_rows(recursion)
    return recursion.compute_loglik(state.loglik, state.information)


def compute_cumulative_logliks(system: FlatStateSpace, form: KalmanForm, is_complete: bool) -> Array:
    """Return the log-likelihood up to each row, shape (rows,); zero until the diffuse state is identified."""
    recursion = KalmanRecursion(system, form, is_complete)
    row_count = len(system.inputs.is_valid_step)
    length = count_block_rows(system.layout, row_count)

    def filter_block(state: FilterState, start: Array) -> tuple[FilterState, Array]:
        next_state, forward = recursion.run_block(state, start, length)
        informations = recursion.accumulate_information(state.information, forward)[1:]
        logliks = state.loglik + forward.loglik_terms.cumsum()
        return next_state, jax.vmap(recursion.compute_loglik, (0, 0, None))(logliks, informations, 0.0)

    state, logliks = jax.lax.scan(
        filter_block, recursion.build_initial_state(), jnp.arange(0, row_count, length)
    )
    is_imprecise = recursion.measure_amplification(state) > MAX_AMPLIFICATION
    return jnp.where(is_imprecise, jnp.inf, logliks.ravel() + system.nan_if_invalid)


def _filter_rows(recursion: KalmanRecursion) -> FilterState:
    system = recursion.system
    row_count = len(system.inputs.is_valid_step)
    length = count_block_rows(system.layout, row_count)
    initial = recursion.build_initial_state()
    if may_reach_steady_state(recursion):
        return _filter_until_steady_state(recursion, initial)
    if length == row_count:
        return recursion.run_block(initial, 0, length)[0]
    length = choose_block_length(row_count, max(length, math.isqrt(row_count)))

    @jax.checkpoint
    def filter_block(state: FilterState, start: Array) -> tuple[FilterState, None]:
        return recursion.run_block(state, start, length)[0], None

    return jax.lax.scan(filter_block, initial, jnp.arange(0, row_count, length))[0]


def _filter_until_steady_state(recursion: KalmanRecursion, initial: FilterState) -> FilterState:
    """Filter blocks until the covariance has converged, and the remaining rows with a constant gain."""
    row_count = len(recursion.system.inputs.is_valid_step)
    factor = UNROLLED_BLOCK_FACTOR if recursion.system.dimension <= MAX_UNROLLED_SIZE else 1
    length = choose_block_length(row_count, factor * math.isqrt(row_count))

    def filter_block(state: FilterState, start: Array) -> tuple[FilterState, Array, Array]:
        state, forward = recursion.run_block(state, start, length)
        return state, start + length, has_converged(recursion, forward.predicted[-1], state.moments)

    @jax.checkpoint
    def advance(carry: tuple[FilterState, Array, Array], _: None) -> tuple[Any, None]:
        state, start, is_steady = carry
        return jax.lax.cond(is_steady, lambda: carry, lambda: filter_block(state, start)), None

    carry = (initial, jnp.zeros((), int), jnp.asarray(False))
    (state, start, _), _ = jax.lax.scan(advance, carry, length=row_count // length)
    return jax.lax.cond(
        start < row_count, lambda: add_steady_state_rows(recursion, state, start), lambda: state
    )
