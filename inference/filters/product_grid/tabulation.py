"""Tables of a model's log-densities. JAX evaluates tiles of one shape, so no grid size compiles new code."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution

from latentzoo.inference.model.binding import BoundModel
from latentzoo.inference.model.distributions import nan_if_invalid, unwrap_distribution
from latentzoo.inference.model.inputs import ModelInputs, mask_observations
from latentzoo.inference.model.state_space import FlatStateSpace

from .axes import Support
from .dependencies import (
    COORDINATES,
    Dependencies,
    Dimensions,
    compute_factor_log_density,
    compute_gaussian_factor,
    get_bounds,
    select_coordinate,
)

# A tile takes about as long to evaluate as to dispatch.
FACTOR_TILE_SHAPE = (128, 64)  # sources, targets
OBSERVATION_TILE_SHAPE = (16, 512)  # rows, states
INITIAL_STAGE = 0  # the first row, which has its own axes
TRANSITION_STAGE = 1  # all later rows


class Tabulator:
    """Evaluates the log-densities of a two-coordinate model. They are NaN where an argument is invalid.

    Args:
        bound_model: The model and the data.
        dependencies: What its factors read.
        theta: The parameters, shape (parameters,).

    Attributes:
        outcomes: For each coordinate, its values if it is discrete, else None.
    """

    def __init__(self, bound_model: BoundModel, dependencies: Dependencies, theta: np.ndarray) -> None:
        traced_model = bound_model.traced_model
        self.dependencies = dependencies
        self.row_count = len(bound_model.data)
        self._evaluate_factor = partial(traced_model.get_kernel(_evaluate_factor), theta, bound_model.inputs)
        self._evaluate_observations = partial(
            traced_model.get_kernel(_evaluate_observations), theta, bound_model.inputs
        )
        self._bounds = np.tile([-np.inf, np.inf], (2, len(COORDINATES), 1))
        self.outcomes: list[np.ndarray | None] = [None, None]
        if not traced_model.structure.is_gaussian.all():
            kernel = traced_model.get_kernel(_describe_supports, skip_optimization=True)
            bounds, self.outcomes = jax.device_get(kernel(theta, bound_model.inputs))
            is_constant = np.array([(True, True), dependencies.has_constant_support])
            self._bounds[is_constant] = bounds[is_constant]

    def get_support(self, stage: int, coordinate: int) -> Support:
        """Return a coordinate's support on the first row or the later ones; unbounded where it varies."""
        low, high = self._bounds[stage, coordinate].tolist()
        return Support(
            low, high, self.dependencies.has_soft_bounds[stage, coordinate], self.outcomes[coordinate]
        )

    def tabulate_factor(
        self, coordinate: int, row: int, values: Sequence[np.ndarray], dimensions: Dimensions
    ) -> np.ndarray:
        """Tabulate the density of one coordinate on a row.

        Args:
            coordinate: 0 or 1.
            row: Zero for the initial distribution, else the row of the new state.
            values: The values on each of the four dimensions.
            dimensions: Those to tabulate, `2 + coordinate` among them. The others take their middle value.

        Returns:
            The log-densities, with four dimensions.
        """
        target = 2 + coordinate
        source_values = [
            axis if dimension in dimensions - {target} else axis[len(axis) // 2 :][:1]
            for dimension, axis in enumerate(values)
        ]
        sources = np.stack(np.meshgrid(*source_values, indexing="ij"), axis=-1)
        flat_sources = sources.reshape(-1, 4)
        table = np.empty((len(flat_sources), len(values[target])))
        branch = coordinate + (len(COORDINATES) if row else 0)
        target_tiles = _split_tiles(values[target], FACTOR_TILE_SHAPE[1])
        for source_span, source_tile in _split_tiles(flat_sources, FACTOR_TILE_SHAPE[0]):
            for target_span, target_tile in target_tiles:
                _copy_tile(
                    self._evaluate_factor(branch, row, source_tile, target_tile),
                    table[source_span, target_span],
                )
        return np.moveaxis(table.reshape(*np.delete(sources.shape[:4], target), -1), -1, target)

    def evaluate_observations(
        self, rows: np.ndarray, states: np.ndarray, column_mask: np.ndarray
    ) -> np.ndarray:
        """Evaluate the observations' log-density.

        Args:
            rows: Row indices, shape (rows,).
            states: Shape (rows, states, 2), or (states, 2) for the same on each row.
            column_mask: The observed columns to include, shape (observed column,).

        Returns:
            Shape (rows, states).
        """
        states = np.broadcast_to(states, (len(rows), *states.shape[-2:]))
        table = np.zeros(states.shape[:2])
        if not column_mask.any():
            return table
        for row_span, row_tile in _split_tiles(np.arange(len(rows)), OBSERVATION_TILE_SHAPE[0]):
            for state_span, state_tile in _split_tiles(np.arange(states.shape[1]), OBSERVATION_TILE_SHAPE[1]):
                tile_states = states[row_tile, state_span]
                if tile_states.shape[1] < len(state_tile):
                    tile_states = tile_states[:, state_tile - state_tile[0]]
                tile = self._evaluate_observations(rows[row_tile], tile_states, column_mask)
                _copy_tile(tile, table[row_span, state_span])
        return table

    def tabulate_observations(
        self, rows: np.ndarray, values: Sequence[np.ndarray], column_mask: np.ndarray
    ) -> np.ndarray:
        """As `evaluate_observations` on the product of two axes' `values`; shape (rows, axis 0, axis 1)."""
        table = np.zeros((len(rows), 1, 1))
        column_reads = self.dependencies.column_reads
        for reads in np.unique(column_reads[column_mask], axis=0):
            read_values = [
                axis if is_read else axis[len(axis) // 2 :][:1]
                for axis, is_read in zip(values, reads, strict=True)
            ]
            states = np.stack(np.meshgrid(*read_values, indexing="ij"), axis=-1)
            mask = column_mask & (column_reads == reads).all(axis=1)
            terms = self.evaluate_observations(rows, states.reshape(-1, 2), mask)
            table = table + terms.reshape(len(rows), *states.shape[:2])
        return np.broadcast_to(table, (len(rows), *map(len, values)))


def _split_tiles(array: np.ndarray, tile_length: int) -> list[tuple[slice, np.ndarray]]:
    """Each tile's span in `array`, and its elements. The last tile repeats the last element."""
    padded = array[np.minimum(np.arange(-(-len(array) // tile_length) * tile_length), len(array) - 1)]
    spans = [slice(start, start + tile_length) for start in range(0, len(array), tile_length)]
    return [(span, padded[span]) for span in spans]


def _copy_tile(tile: Array, destination: np.ndarray) -> None:
    destination[:] = np.asarray(tile)[: destination.shape[0], : destination.shape[1]]


def _get_row(system: FlatStateSpace, index: Array) -> ModelInputs:
    return jax.tree.map(lambda field: field[index], system.inputs)


def _evaluate_factor(
    system: FlatStateSpace, branch: Array, row: Array, sources: Array, targets: Array
) -> Array:
    """`branch` selects the initial factor of each coordinate, and then the transition factor of each."""
    initials = [system.initial_distributions[component.name] for component in system.layout.components]

    def evaluate_initial(coordinate: int, old_state: Array, new_state: Array) -> Array:
        if isinstance(select_coordinate(initials, coordinate), Distribution):
            return compute_factor_log_density(initials, new_state, coordinate) + system.nan_if_invalid
        gaussian = system.initial_gaussian
        log_density = compute_gaussian_factor(gaussian.loc, gaussian.scale_tril, new_state, coordinate)
        return log_density + system.nan_if_invalid

    def evaluate_transition(coordinate: int, old_state: Array, new_state: Array) -> Array:
        transitions = system.get_transitions(old_state, new_state, _get_row(system, row))
        validity_term = nan_if_invalid(select_coordinate(transitions, coordinate), allow_zero_scale=True)
        return compute_factor_log_density(transitions, new_state, coordinate) + validity_term

    def evaluate_tile(is_initial: bool, coordinate: int) -> Array:
        def evaluate_entry(source: Array, target: Array) -> Array:
            new_state = jnp.stack([target if k == coordinate else source[2 + k] for k in COORDINATES])
            return (evaluate_initial if is_initial else evaluate_transition)(
                coordinate, source[:2], new_state
            )

        return jax.vmap(jax.vmap(evaluate_entry, (None, 0)), (0, None))(sources, targets)

    branches = [partial(evaluate_tile, is_initial, k) for is_initial in (True, False) for k in COORDINATES]
    return jax.lax.switch(branch, branches)


def _evaluate_observations(system: FlatStateSpace, rows: Array, states: Array, column_mask: Array) -> Array:
    def evaluate_row(index: Array, row_states: Array) -> Array:
        row = mask_observations(_get_row(system, index), column_mask)
        return jax.vmap(system.compute_observation_log_density, (0, None))(row_states, row)

    return jax.vmap(evaluate_row)(rows, states)


def _describe_supports(system: FlatStateSpace) -> tuple[Array, list[Array | None]]:
    components = list(system.layout.components)
    origin = jnp.zeros(len(COORDINATES))
    initials = [system.initial_distributions[component.name] for component in components]
    transitions = system.get_transitions(origin, origin, system.first_row)
    bounds = [
        [get_bounds(select_coordinate(stage, k), k) for k in COORDINATES] for stage in (initials, transitions)
    ]
    outcomes = [
        unwrap_distribution(select_coordinate(transitions, k))
        .enumerate_support(expand=False)
        .ravel()
        .astype(float)
        if select_coordinate(components, k).is_discrete
        else None
        for k in COORDINATES
    ]
    return jnp.array(bounds), outcomes
