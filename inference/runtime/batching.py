"""Many calls of one kernel in a single dispatch: vectorized on an accelerator, and in a loop on a CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from latentzoo._base import limits

from .compilation import has_accelerator

type Axes = tuple[int | None, ...]  # for each argument: 0 if it differs between calls, None if it is shared

_CPU_BATCH_SIZE = 32  # calls; enough to amortize a dispatch
_ACCELERATOR_BATCH_SIZE = 1024  # calls; enough to fill a GPU
_MAX_ACCELERATOR_VALUES = 2**30  # float64 values in one batch: 8 GB
_MAX_CPU_ROWS = 2**16  # rows in one batch, whose results should stay in the CPU's cache
_CALLS_PER_EXTRA_BATCH = 1024  # a thread's chunk grows by one batch for this many calls


def should_vectorize(call_count: int) -> bool:
    """Return whether `call_count` calls are enough for an accelerator, and there is one."""
    return call_count > _CPU_BATCH_SIZE and has_accelerator()


def choose_chunk_size(call_count: int) -> int:
    """Return how many of `call_count` calls one thread takes at a time."""
    if should_vectorize(call_count):
        return _ACCELERATOR_BATCH_SIZE
    calls_per_core = -(-call_count // limits.CORES)
    return max(1, min(calls_per_core, _CPU_BATCH_SIZE * (1 + call_count // _CALLS_PER_EXTRA_BATCH)))


def choose_batch_size(row_count: int, values_per_row: int, vectorized: bool) -> int:
    """Return the calls in a batch, a power of two, if each holds `values_per_row` on `row_count` rows."""
    if vectorized:
        capacity = _MAX_ACCELERATOR_VALUES / (row_count * values_per_row)
        max_size = _ACCELERATOR_BATCH_SIZE
    else:
        capacity = _MAX_CPU_ROWS / row_count
        max_size = _CPU_BATCH_SIZE
    return int(np.clip(2 ** int(np.log2(capacity)), 1, max_size))


def build_batch_function(function: Callable[..., Any], axes: Axes, vectorized: bool) -> Callable[..., Any]:
    """Extend a function to a batch of calls.

    Args:
        function: One call. Unless `vectorized`, it must return one array.
        axes: Which of its arguments differ between calls.
        vectorized: Use `jax.vmap` instead of a loop.

    Returns:
        A function of the number of calls that are not padding, followed by the batched arguments.
    """

    def run_vectorized(call_count: jax.Array, *arguments: Any) -> Any:
        with jax.default_matmul_precision("highest"):  # or a GPU keeps only ten bits of a float32
            return jax.vmap(function, axes)(*arguments)

    def run_sequentially(call_count: jax.Array, *arguments: Any) -> Any:
        @jax.jit  # so that finding its shape is not a second trace
        def run_call(index: jax.Array) -> Any:
            pairs = zip(arguments, axes, strict=True)
            return function(*(argument if axis is None else argument[index] for argument, axis in pairs))

        batch_size = len(arguments[axes.index(0)])
        zeros = jnp.zeros((batch_size, *run_call.eval_shape(call_count).shape))
        return jax.lax.fori_loop(0, call_count, lambda i, results: results.at[i].set(run_call(i)), zeros)

    return run_vectorized if vectorized else run_sequentially


def run_in_batches(
    kernel: Callable[..., Any], arguments: Sequence[Any], axes: Axes, batch_size: int = _CPU_BATCH_SIZE
) -> Any:
    """Run any number of calls in batches of one size, so that the kernel compiles once.

    Args:
        kernel: A compiled `build_batch_function`.
        arguments: Pytrees. Those that `axes` marks have the calls along their first axis.
        axes: Which arguments differ between calls.
        batch_size: The last batch is padded to this size.

    Returns:
        The kernel's results as NumPy arrays, with the calls along the first axis.
    """
    call_count = len(jax.tree.leaves(arguments[axes.index(0)])[0])
    results = []
    for start in range(0, call_count, batch_size):
        indices = np.minimum(np.arange(start, start + batch_size), call_count - 1)
        batch = [
            argument if axis is None else jax.tree.map(lambda leaf, indices=indices: leaf[indices], argument)
            for argument, axis in zip(arguments, axes, strict=True)
        ]
        results.append(kernel(np.int64(min(batch_size, call_count - start)), *batch))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:call_count], *results)
