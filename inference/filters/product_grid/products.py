"""The prediction step as two matrix products, on masses that are stored as logarithms.

The path that wins can pass through masses far below 1e-308, so no single scale serves a whole product. Its
outputs are split into blocks, and the inputs are rescaled for each block so that its largest term is one.
An output is then exact unless it is `MANTISSA_RANGE` below the largest of its block. The terms that are
lost are bounded, so a product can be rounded up as well as down, and a second pass shows if they matter.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .dependencies import NEW_DIMENSIONS, OLD_DIMENSIONS, Dimensions

MANTISSA_RANGE = 350.0  # nats; a product of two mantissas is never subnormal, which would be slow
MIN_MANTISSA = float(np.exp(-MANTISSA_RANGE))
BLOCK_SIZES = (2**62, 27, 9, 3, 1)  # outputs that share a scale, in the order in which they are tried
MAX_UNBLOCKED_COUNT = 16  # outputs; so few are likely to be outcomes, whose masses are unrelated
MIN_EXPONENT = -1e300  # replaces minus infinity where it would be subtracted from itself


class Contraction(NamedTuple):
    """The product of masses and one factor's table, summed over the dimensions that the output lacks."""

    coordinate: int
    table: Dimensions
    input: Dimensions
    output: Dimensions

    def transpose(self) -> Contraction:
        return self._replace(input=self.output, output=self.input)

    def group_dimensions(self) -> tuple[list[int], ...]:
        """Return the batch, free, summed and new dimensions of the matrix product."""
        shared = self.table & self.input
        groups = (
            shared & self.output,
            self.input - self.table,
            shared - self.output,
            self.table - self.input,
        )
        return tuple(sorted(group) for group in groups)

    def measure_groups(self, sizes: Sequence[int]) -> tuple[int, ...]:
        """Return the number of elements in each of `group_dimensions`, from the four dimensions' `sizes`."""
        return tuple(math.prod(sizes[dimension] for dimension in group) for group in self.group_dimensions())


def plan_contractions(factor_dimensions: Sequence[Dimensions], sizes: Sequence[int]) -> list[Contraction]:
    """Order the two factors so that the intermediate array is smallest."""
    plans = []
    for first, second in ((0, 1), (1, 0)):
        intermediate = (factor_dimensions[first] - OLD_DIMENSIONS) | (
            factor_dimensions[second] & OLD_DIMENSIONS
        )
        plans.append(
            [
                Contraction(first, factor_dimensions[first], OLD_DIMENSIONS, intermediate),
                Contraction(second, factor_dimensions[second], intermediate, NEW_DIMENSIONS),
            ]
        )
    return min(plans, key=lambda plan: math.prod(sizes[dimension] for dimension in plan[0].output))


def count_blocks(output_count: int, block_size: int) -> int:
    """Return the number of blocks into which a product's outputs are split."""
    if output_count <= MAX_UNBLOCKED_COUNT and block_size < BLOCK_SIZES[0]:
        return output_count
    return -(-output_count // block_size)


class LogProduct:
    """A contraction with a given table.

    Args:
        contraction: The dimensions of the table, the input and the output.
        log_table: The table, with four dimensions.
        block_size: One of `BLOCK_SIZES`. With a size of one, no term that matters is lost.
    """

    def __init__(self, contraction: Contraction, log_table: np.ndarray, block_size: int) -> None:
        self._batch, self._free, self._summed, self._new = contraction.group_dimensions()
        self._log_table = log_table if not self._summed else None
        self._table_shape = log_table.shape
        self._blocks: list[tuple[np.ndarray, np.ndarray]] = []
        if self._summed:
            matrices = _reshape_to_matrices(log_table, self._batch, self._summed, self._new)
            for block in np.array_split(matrices, count_blocks(matrices.shape[2], block_size), axis=2):
                maxima = block.max(axis=2, keepdims=True).astype(float)
                self._blocks.append((maxima.mT, _exponentiate(block - np.maximum(maxima, MIN_EXPONENT))))

    def multiply(self, log_masses: np.ndarray, round_up: bool = False) -> np.ndarray:
        """Return a lower bound on the product, or an upper one. Both arrays have four dimensions."""
        if self._log_table is not None:
            return log_masses + self._log_table
        matrices = _reshape_to_matrices(log_masses, self._batch, self._free, self._summed)
        outputs = []
        for maxima, mantissas in self._blocks:
            terms = matrices + maxima
            exponents = terms.max(axis=2, keepdims=True)
            terms -= np.maximum(exponents, MIN_EXPONENT)
            product = _exponentiate(terms) @ mantissas
            if round_up and mantissas.shape[2] > 1:  # a lone output's largest term is never lost
                product += 2 * matrices.shape[2] * MIN_MANTISSA
            np.log(product, out=product)
            product += exponents
            outputs.append(product)
        order = self._batch + self._free + self._new
        shape = np.broadcast_shapes(log_masses.shape, self._table_shape)
        output = np.concatenate(outputs, axis=2).reshape([shape[dimension] for dimension in order])
        return np.expand_dims(output.transpose(np.argsort(order)), tuple(set(range(4)) - set(order)))


def _reshape_to_matrices(array: np.ndarray, *groups: list[int]) -> np.ndarray:
    """Merge each group of dimensions into one. The dimensions in no group must have length one."""
    order = [dimension for group in groups for dimension in group]
    order += [dimension for dimension in range(4) if dimension not in order]
    shape = [math.prod(array.shape[dimension] for dimension in group) for group in groups]
    return np.ascontiguousarray(array.transpose(order)).reshape(shape)


def _exponentiate(log_values: np.ndarray) -> np.ndarray:
    """Exponentiate in place, with zero for values below `-MANTISSA_RANGE`."""
    is_in_range = log_values > -MANTISSA_RANGE
    np.maximum(log_values, -MANTISSA_RANGE, out=log_values)
    np.exp(log_values, out=log_values)
    log_values *= is_in_range
    return log_values


def compute_log_sum(log_values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """Return the logarithm of the sum, with the summed dimensions kept. SciPy's takes five times as long."""
    maxima = log_values.max(axis=axis, keepdims=True)
    mantissas = _exponentiate(log_values - np.maximum(maxima, MIN_EXPONENT))
    return np.log(mantissas.sum(axis=axis, keepdims=True)) + maxima


def normalize_masses(log_masses: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the masses divided by their sum, and the logarithm of that sum."""
    maximum = log_masses.max()
    masses = _exponentiate(log_masses - max(maximum, MIN_EXPONENT))
    total = masses.sum()
    masses /= total
    return masses, float(np.log(total) + maximum)
