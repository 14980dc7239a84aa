"""Kernels that simulate paths of states and observations, from the initial distribution or given states."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution

from .distributions import as_gaussian, as_student_t, nan_if_invalid, sample_distribution
from .inputs import ModelInputs, mask_observations, select_block
from .layout import flatten_arrays
from .state_space import FlatStateSpace


class _Path(NamedTuple):
    """One simulated path. Every field has time as its first axis."""

    states: Array
    observations: Array
    rows: ModelInputs  # with the simulated values as the lagged ones
    log_weights: Array  # each row's term of the importance weight


class _Tilt(NamedTuple):
    """An importance proposal that adds `shifts`, by row, to the normal noise of one observed column."""

    column: Hashable
    shifts: Array


def _get_marginals(distribution: Distribution) -> Array | None:
    """Location, scale and degrees of freedom of each normal or Student-t element, shape (3, elements)."""
    # A distribution that draws by another one, and differs only in its density, names it here.
    distribution = getattr(distribution, "sampling_distribution", distribution)
    if student := as_student_t(distribution):
        return jnp.stack(student)
    if normal := as_gaussian(distribution):
        scale = normal.standard_deviations
        return jnp.stack([normal.loc, scale, jnp.full_like(scale, jnp.inf)])
    return None


def _stack_marginals(system: FlatStateSpace, state: Array, row: ModelInputs) -> Array:
    """`_get_marginals` of all observed columns, with NaN for other distributions."""
    blocks = []
    for group, distribution in zip(
        system.layout.observation_groups, system.get_observations(state, row).values(), strict=True
    ):
        marginals = _get_marginals(distribution)
        blocks.append(jnp.full((3, len(group.labels)), jnp.nan) if marginals is None else marginals)
    return jnp.hstack(blocks)


def _sample_shifted(distribution: Distribution, key: Array, shift: Array) -> tuple[Array, Array]:
    """A draw whose normal noise has the mean `shift`, and its log importance weight."""
    marginals = _get_marginals(distribution)
    if marginals is None:
        return distribution.sample(key), jnp.zeros(())
    location, scale, df = marginals[:, 0]
    normal_key, mixing_key = jax.random.split(key)
    noise = jax.random.normal(normal_key) + shift
    if as_student_t(getattr(distribution, "sampling_distribution", distribution)):
        scale *= jnp.sqrt(df / jax.random.chisquare(mixing_key, df))
    return location + scale * noise, shift * (shift / 2 - noise)


def _simulate_path(
    system: FlatStateSpace,
    rows: ModelInputs,
    start: Array,
    key: Array,
    starts_on_first_row: bool,
    tilt: _Tilt | None = None,
) -> _Path:
    """`start` is the first row's own state if `starts_on_first_row`, and else the state before it."""
    layout = system.layout
    is_simulated = np.array([name in layout.observed_columns for name in layout.lagged_columns], bool)
    observed_indices = np.array(
        [
            layout.observed_columns.index(name) if name in layout.observed_columns else 0
            for name in layout.lagged_columns
        ],
        int,
    )

    def simulate_row(carry: tuple[Array, Array], inputs: tuple[ModelInputs, Array, Any]) -> tuple[Any, _Path]:
        state, lagged = carry
        row, key, index = inputs
        row = row._replace(
            lagged=jnp.where(is_simulated, lagged, row.lagged),
            previous_missing=row.previous_missing & ~(is_simulated & (index > 0)),
        )
        noise_key, transition_key, *group_keys = jax.random.split(key, 2 + len(layout.observation_groups))
        noise = jax.random.normal(noise_key, state.shape)
        next_state, validity_term = system.sample_transition(state, noise, transition_key, row)
        next_state = jnp.where(
            row.is_initial_step, system.sample_initial(noise, transition_key), next_state + validity_term
        )
        state = jnp.where((index == 0) & starts_on_first_row, state, next_state) + system.nan_if_invalid
        values = []
        log_weight = jnp.zeros(())
        for (name, distribution), key in zip(
            system.get_observations(state, row).items(), group_keys, strict=True
        ):
            if tilt and name == tilt.column:
                value, log_weight = _sample_shifted(distribution, key, tilt.shifts[index])
            else:
                value = sample_distribution(distribution, key)
            values.append(value + nan_if_invalid(distribution, allow_zero_scale=True))
        observation = flatten_arrays(values)
        return (state, observation[observed_indices]), _Path(state, observation, row, log_weight)

    row_count = len(rows.is_valid_step)
    inputs = (rows, jax.random.split(key, row_count), np.arange(row_count))
    return jax.lax.scan(simulate_row, (start, rows.lagged[0]), inputs)[1]


def simulate_paths(
    system: FlatStateSpace, starts_on_first_row: bool, starts: Array, seed: Array
) -> tuple[Array, Array]:
    """Simulate one path over `system.inputs` from each start.

    Args:
        system: The model at given parameters.
        starts_on_first_row: Whether `starts` are the first row's states, or the states before it.
        starts: States, shape (paths, state dimension).
        seed: The random seed.

    Returns:
        The states followed by the derived quantities, and the observations; each (rows, paths, values).
    """

    def simulate_from(start: Array, key: Array) -> tuple[Array, Array]:
        path = _simulate_path(system, system.inputs, start, key, starts_on_first_row)
        derived = jax.vmap(system.compute_derived)(path.states, path.rows)
        return jnp.hstack([path.states, derived]), path.observations

    return jax.vmap(simulate_from, out_axes=1)(starts, jax.random.split(jax.random.key(seed), len(starts)))


def simulate_tilted_sums(
    system: FlatStateSpace, column: Hashable, first_shift: float, starts: Array, seed: Array
) -> tuple[Array, Array, Array]:
    """Draw importance samples of one column's cumulative sum over `system.inputs`.

    Args:
        system: The model at given parameters.
        column: The observed column to sum.
        first_shift: The proposal's mean of the column's standard normal noise on row k is this over √k.
        starts: The states before the first row, shape (paths, state dimension).
        seed: The random seed.

    Returns:
        The sums and their log weights, each (rows, paths), and the location, scale and degrees of
        freedom of the first row's value given its state, shape (1, paths, 3).
    """
    column_index = system.layout.observed_columns.index(column)
    shifts = first_shift / jnp.sqrt(jnp.arange(1.0, len(system.inputs.is_valid_step) + 1))

    def simulate_from(start: Array, key: Array) -> tuple[Array, Array, Array]:
        path = _simulate_path(system, system.inputs, start, key, False, _Tilt(column, shifts))
        first = jax.tree.map(lambda field: field[0], path)
        marginals = _stack_marginals(system, first.states, first.rows)[None, :, column_index]
        return path.observations[:, column_index].cumsum(), path.log_weights.cumsum(), marginals

    return jax.vmap(simulate_from, out_axes=1)(starts, jax.random.split(jax.random.key(seed), len(starts)))


def forecast_observations(
    system: FlatStateSpace, horizon: int, starts: Array, origins: Array, masks: Array, seed: Array
) -> tuple[Array, Array, Array]:
    """Forecast the observations `horizon - 1` rows after each origin.

    Args:
        system: The model at given parameters.
        horizon: The number of rows to simulate, the origin included.
        starts: Predicted states at the origins, shape (origins, draws, state dimension).
        origins: Row indices, shape (origins,).
        masks: The subsets of the series to score, shape (subsets, series).
        seed: The random seed.

    Returns:
        The draws, shape (origins, draws, series); the log density of the data on the target row, shape
        (origins, subsets); and each draw's location, scale and degrees of freedom given its state,
        shape (origins, draws, 3, series), which are NaN unless it is normal or Student-t.
    """

    def forecast_from(inputs: tuple[Array, Array]) -> tuple[Array, Array, Array]:
        starts, origin = inputs
        rows = select_block(system.inputs, origin, horizon)

        def simulate_from(start: Array, key: Array) -> tuple[Array, Array, Array]:
            last = jax.tree.map(lambda field: field[-1], _simulate_path(system, rows, start, key, True))
            log_densities = jax.vmap(
                lambda mask: system.compute_observation_log_density(
                    last.states, mask_observations(last.rows, mask)
                )
            )
            return last.observations, log_densities(masks), _stack_marginals(system, last.states, last.rows)

        keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), origin), len(starts))
        draws, log_densities, marginals = jax.vmap(simulate_from)(starts, keys)
        return draws, jax.nn.logsumexp(log_densities, axis=0) - np.log(len(starts)), marginals

    return jax.lax.map(forecast_from, (starts, origins))
