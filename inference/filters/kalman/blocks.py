"""Runs the kernels of `states` block by block, so that only one block's covariances are in memory."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from latentzoo.inference.filters.base import ColumnSubsets, FilterOutput, GaussianMoments
from latentzoo.inference.model.binding import BoundModel

from . import states
from .forward import MAX_AMPLIFICATION, FilterState, KalmanForm
from .loglik import count_block_rows

# The covariance forms' smoother squares the amplification, and this leaves it six significant digits.
MAX_SMOOTHER_AMPLIFICATION = 1e5


class BlockCovariances:
    """Each row's covariance, recomputed on demand. It has those methods of an array that summaries use.

    Args:
        variances: The diagonals, shape (rows, dimension).
        length: The rows in a block.
        compute_block: Maps a block's index to its covariances, shape (length, dimension, dimension).
    """

    def __init__(self, variances: np.ndarray, length: int, compute_block: Callable[[int], Any]) -> None:
        self._variances = variances
        self._length = length
        self._compute_block = lru_cache(maxsize=1)(compute_block)

    def diagonal(self, axis1: int = 1, axis2: int = 2) -> np.ndarray:
        """Return the variances, shape (rows, dimension). The axes are those of a covariance."""
        return self._variances

    def __getitem__(self, rows: slice) -> np.ndarray:
        blocks, offsets = np.divmod(np.arange(len(self._variances))[rows], self._length)
        return np.concatenate(
            [self._compute_block(int(block))[offsets[blocks == block]] for block in np.unique(blocks)]
        )


class BlockRunner:
    """The Kalman filter's and smoother's states at one `theta`, in the fastest form that is accurate."""

    def __init__(self, bound_model: BoundModel, theta: np.ndarray) -> None:
        self._bound_model = bound_model
        self._theta = theta
        row_count = len(bound_model.host_inputs.is_valid_step)
        self._length = count_block_rows(bound_model.traced_model.layout, row_count)
        self._block_count = row_count // self._length

    def run_filter(self, subsets: ColumnSubsets) -> FilterOutput:
        """Return `Filter.run_filter`."""
        if self._block_count == 1:
            _, block = self._select_form(MAX_AMPLIFICATION, states.filter_block, (subsets,), 0, None)
            return FilterOutput(block.predicted, block.filtered, block.scores)
        form, (checkpoints, _, _) = self._select_form(MAX_AMPLIFICATION, states.compute_checkpoints, ())

        def filter_block(index: int) -> states.FilteredBlock:
            checkpoint = _select_checkpoint(checkpoints, index)
            return self._call_kernel(states.filter_block, form, (subsets,), index * self._length, checkpoint)

        predicted, filtered, scores = zip(
            *(
                (_drop_covariances(block.predicted), _drop_covariances(block.filtered), block.scores)
                for block in map(filter_block, range(self._block_count))
            ),
            strict=True,
        )
        return FilterOutput(
            self._join_blocks(predicted, lambda index: filter_block(index).predicted.covariance),
            self._join_blocks(filtered, lambda index: filter_block(index).filtered.covariance),
            np.concatenate(scores),
        )

    def run_smoother(self) -> GaussianMoments:
        """Return `Filter.run_smoother`."""
        limit = MAX_SMOOTHER_AMPLIFICATION
        if self._block_count == 1:
            return self._select_form(limit, states.smooth_block, (), 0, None, None, None)[1].smoothed
        form, (checkpoints, final, _) = self._select_form(limit, states.compute_checkpoints, ())
        messages = {self._block_count: np.zeros_like(final.moments)}

        def smooth_block(index: int) -> GaussianMoments:
            checkpoint = _select_checkpoint(checkpoints, index)
            arguments = (index * self._length, checkpoint, final, messages[index + 1])
            smoothed, messages[index], _ = self._call_kernel(states.smooth_block, form, (), *arguments)
            return smoothed

        blocks = [_drop_covariances(smooth_block(index)) for index in reversed(range(self._block_count))]
        return self._join_blocks(reversed(blocks), lambda index: smooth_block(index).covariance)

    def _call_kernel(
        self, function: Callable[..., Any], form: KalmanForm, options: tuple, *arguments: Any
    ) -> Any:
        kernel = self._bound_model.traced_model.get_kernel(function, form, self._length, *options)
        return jax.device_get(kernel(self._theta, self._bound_model.inputs, *arguments))

    def _select_form(
        self, max_amplification: float, function: Callable[..., Any], options: tuple, *arguments: Any
    ) -> tuple[KalmanForm, Any]:
        """The first accurate form and the result of `function`, whose last field is the amplification."""
        for form in KalmanForm:
            result = self._call_kernel(function, form, options, *arguments)
            if result[-1] <= max_amplification:
                break
        return form, result

    def _join_blocks(
        self, blocks: Iterable[tuple[np.ndarray, np.ndarray]], compute_covariances: Callable[[int], Any]
    ) -> GaussianMoments:
        means, variances = map(np.concatenate, zip(*blocks, strict=True))
        return GaussianMoments(means, BlockCovariances(variances, self._length, compute_covariances))


def _select_checkpoint(checkpoints: FilterState, index: int) -> FilterState:
    return FilterState(*(field[index] for field in checkpoints))


def _drop_covariances(moments: GaussianMoments) -> tuple[np.ndarray, np.ndarray]:
    return moments.mean, moments.covariance.diagonal(axis1=1, axis2=2).copy()
