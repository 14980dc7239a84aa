"""The forward-backward algorithm on a given grid (Kitagawa 1987), in logarithms."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .dependencies import COORDINATES
from .geometry import Axes, NonFiniteError
from .products import MIN_EXPONENT, LogProduct, compute_log_sum, normalize_masses, plan_contractions
from .tabulation import INITIAL_STAGE, OBSERVATION_TILE_SHAPE, TRANSITION_STAGE, Tabulator


class ForwardPass(NamedTuple):
    """The result of filtering. The lists have an array on that row's axes for each row, if they were kept.

    Attributes:
        scores: Shape (rows,).
        defects: For each coordinate, the mean log-error of a step's total mass before it was normalized.
            A spacing that does not resolve the step shows here, even if two grids agree.
        invalid_mass: The largest probability, on any row, of states that give a distribution an invalid
            argument. They are dropped.
        max_gain: An upper bound, in nats, on how much any path's share of the mass can grow.
        log_predicted: The predicted masses.
        log_updates: The ratios of the filtered masses to those.
    """

    scores: np.ndarray
    defects: np.ndarray
    invalid_mass: float
    max_gain: float
    log_predicted: list[np.ndarray]
    log_updates: list[np.ndarray]

    def iterate_filtered(self) -> Iterator[np.ndarray]:
        """Yield each row's filtered masses."""
        for log_predicted, log_update in zip(self.log_predicted, self.log_updates, strict=True):
            yield normalize_masses(log_predicted + log_update)[0]


class _Factor(NamedTuple):
    """One coordinate's transition. Each array has four dimensions."""

    log_probabilities: np.ndarray  # in single precision, which has seven digits of each logarithm
    defects: np.ndarray
    is_invalid: np.ndarray


def get_stage(row: int) -> int:
    """Return the index of the axes of `row`."""
    return TRANSITION_STAGE if row else INITIAL_STAGE


class Recursion:
    """Filters and smooths on one grid. NumPy's floating-point warnings must be off.

    Args:
        tabulator: The model at given parameters.
        axes: The grid.
        block_size: As for `LogProduct`.
    """

    def __init__(self, tabulator: Tabulator, axes: Axes, block_size: int) -> None:
        self._tabulator = tabulator
        self._axes = axes
        self._block_size = block_size
        self._values = [[axis.values for axis in stage_axes] for stage_axes in axes]
        sizes = [len(values) for values in self._values[TRANSITION_STAGE]] * 2
        self._contractions = plan_contractions(tabulator.dependencies.factor_dimensions, sizes)
        self._factors: dict[tuple[int, int], _Factor] = {}  # the constant ones, by coordinate and old stage

    def compute_initial_log_masses(self) -> np.ndarray:
        """Return the initial distribution on the first row's axes."""
        values = self._values[INITIAL_STAGE] * 2
        first, second = (axis.log_weights for axis in self._axes[INITIAL_STAGE])
        log_masses = first[:, None] + second
        for k in COORDINATES:
            log_masses += self._tabulator.tabulate_factor(k, 0, values, frozenset({2, 2 + k}))[0, 0]
        return np.fmax(log_masses, -np.inf)

    def iterate_log_likelihoods(self, column_mask: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each row's log-density of the observed columns in `column_mask`, on that row's axes."""
        rows = np.arange(self._tabulator.row_count)
        for block in np.split(rows, rows[1 :: OBSERVATION_TILE_SHAPE[0]]):
            values = self._values[get_stage(block[0])]
            yield from self._tabulator.tabulate_observations(block, values, column_mask)

    def run_forward(self, keep_masses: bool = False, round_up: bool = False) -> ForwardPass:
        """Filter all rows.

        Args:
            keep_masses: Whether to return the masses, and not only the scores.
            round_up: As for `LogProduct.multiply`.

        Raises:
            NonFiniteError: No state on the grid can explain some row.
        """
        row_count = self._tabulator.row_count
        result = ForwardPass(np.zeros(row_count), np.zeros(len(COORDINATES)), 0.0, 0.0, [], [])
        invalid_masses = np.zeros(row_count)
        max_gain = 0.0
        steps = self._iterate_steps(range(1, row_count), is_backward=False)
        all_columns = np.ones(len(self._tabulator.dependencies.column_reads), bool)
        log_predicted = self.compute_initial_log_masses()
        factors: list[_Factor] = []
        filtered = log_filtered = np.empty(0)
        for row, log_likelihoods in enumerate(self.iterate_log_likelihoods(all_columns)):
            if row:
                factors, products = next(steps)
                log_masses = log_filtered[:, :, None, None]
                for product in products:
                    log_masses = product.multiply(log_masses, round_up)
                log_predicted = log_masses[0, 0]
            if not log_likelihoods.max() < np.inf:
                is_invalid = ~(log_likelihoods < np.inf)
                invalid_masses[row] += np.exp(log_predicted[is_invalid]).sum()
                log_likelihoods = np.where(is_invalid, -np.inf, log_likelihoods)
            previous_filtered = filtered
            log_filtered = log_predicted + log_likelihoods
            filtered, score = normalize_masses(log_filtered)
            if not np.isfinite(score):
                raise NonFiniteError
            log_filtered -= score
            result.scores[row] = score
            max_gain += log_likelihoods.max() - score
            for k, factor in enumerate(factors):
                result.defects[k] += _average_over_sources(factor.defects, previous_filtered, filtered) / (
                    row_count - 1
                )
                if factor.is_invalid.any():
                    invalid_masses[row] += _average_over_sources(
                        factor.is_invalid, previous_filtered, filtered
                    )
            if keep_masses:
                result.log_predicted.append(log_predicted)
                result.log_updates.append(log_likelihoods - score)
        return result._replace(invalid_mass=invalid_masses.max(), max_gain=max_gain)

    def iterate_smoothed(self, forward: ForwardPass) -> Iterator[tuple[np.ndarray, float]]:
        """Yield the smoothed masses from the last row to the first, each with its log-total before scaling.

        That is zero unless the two directions lost different paths to underflow.
        """
        last_row = len(forward.scores) - 1
        steps = self._iterate_steps(range(last_row, 0, -1), is_backward=True)
        log_weights = forward.log_updates[last_row]
        yield normalize_masses(forward.log_predicted[last_row] + log_weights)
        for row in reversed(range(last_row)):
            log_messages = log_weights[None, None]
            for product in next(steps)[1]:
                log_messages = product.multiply(log_messages)
            log_weights = log_messages[:, :, 0, 0] + forward.log_updates[row]
            yield normalize_masses(forward.log_predicted[row] + log_weights)

    def _iterate_steps(
        self, rows: range, is_backward: bool
    ) -> Iterator[tuple[list[_Factor], list[LogProduct]]]:
        """The factors of the transition into each of `rows`, and their products in order of application."""
        contractions = self._contractions
        if is_backward:
            contractions = [contraction.transpose() for contraction in reversed(contractions)]
        factors: list[_Factor] = []
        products: dict[int, LogProduct] = {}
        for row in rows:
            previous_factors = factors
            factors = [self._get_factor(k, row) for k in COORDINATES]
            for contraction in contractions:
                k = contraction.coordinate
                if not previous_factors or factors[k] is not previous_factors[k]:
                    products[k] = LogProduct(contraction, factors[k].log_probabilities, self._block_size)
            yield factors, list(products.values())

    def _get_factor(self, coordinate: int, row: int) -> _Factor:
        if self._tabulator.dependencies.is_time_varying[coordinate]:
            return self._tabulate_factor(coordinate, row)
        key = (coordinate, get_stage(row - 1))
        if key not in self._factors:
            self._factors[key] = self._tabulate_factor(coordinate, row)
        return self._factors[key]

    def _tabulate_factor(self, coordinate: int, row: int) -> _Factor:
        """Each source's probabilities are normalized, so that a tail's coarse nodes conserve their mass."""
        target = 2 + coordinate
        values = self._values[get_stage(row - 1)] + self._values[TRANSITION_STAGE]
        dimensions = self._tabulator.dependencies.factor_dimensions[coordinate]
        table = self._tabulator.tabulate_factor(coordinate, row, values, dimensions)
        is_invalid = np.isnan(table).all(axis=target, keepdims=True)
        table[~(table < np.inf)] = -np.inf
        log_weights = self._axes[TRANSITION_STAGE][coordinate].log_weights
        table += log_weights[:, None] if coordinate == 0 else log_weights
        log_totals = compute_log_sum(table, target)
        table -= np.maximum(log_totals, MIN_EXPONENT)
        defects = np.where(is_invalid, 0.0, np.minimum(np.abs(log_totals), 1.0))
        return _Factor(table.astype(np.float32), defects, is_invalid)


def _average_over_sources(table: np.ndarray, old_masses: np.ndarray, new_masses: np.ndarray) -> float:
    """The mean of a four-dimensional `table`, if the old state and the new one were independent."""
    for dimension, summed_coordinate in ((2, 1), (3, 0)):
        if table.shape[dimension] > 1:
            table = np.moveaxis(table, dimension, -1) @ new_masses.sum(axis=summed_coordinate)
            break
    return float((old_masses * table.reshape(table.shape[:2])).sum())
