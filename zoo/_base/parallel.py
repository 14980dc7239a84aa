"""A parallel map over the cores. Threads suffice: compiled kernels release the interpreter lock."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from . import limits, progress


def parallel_map[T, R](
    function: Callable[[T], R], items: Sequence[T], description: str | None = None
) -> list[R]:
    """Return `function` of every item, in order. A `description` labels a progress bar."""
    context = copy_context()  # a pool's threads do not inherit context variables
    with progress.track_progress(description, len(items)) as advance:

        def run_item(item: T) -> R:
            result = context.copy().run(function, item)
            advance()
            return result

        pool = ThreadPoolExecutor(limits.CORES)
        try:
            return list(pool.map(run_item, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
