"""Enforces a deadline on work that cannot be interrupted, such as a compilation or one long kernel call.

The work runs on another thread. At the deadline the caller stops waiting, and that thread ends at its next
call of a kernel.
"""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context

from latentzoo._base.errors import InferenceError

# One event for each enclosing `run_with_deadline`, set once its caller has stopped waiting.
_cancel_events: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancel_events", default=())


class TimeLimitError(InferenceError):
    """The deadline passed before there was a result."""

    def __init__(self, message: str = "the time limit ran out before there was a result; raise seconds="):
        super().__init__(message)


class _CancelledError(BaseException):
    """Ends abandoned work. It is no `Exception`, so that no fallback takes it for a numerical failure."""


def raise_if_cancelled() -> None:
    """End the current work if its caller has stopped waiting for it."""
    for event in _cancel_events.get():
        if event.is_set():
            raise _CancelledError


def run_with_deadline[T](function: Callable[[], T], deadline: float) -> T:
    """Return `function()`, unless `deadline` passes first.

    Args:
        function: Runs on another thread if `deadline` is finite.
        deadline: In seconds on the monotonic clock.

    Raises:
        TimeLimitError: The deadline has passed.
    """
    if deadline == math.inf:
        return function()
    timeout = min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
    if timeout <= 0:
        raise TimeLimitError
    cancel_event = threading.Event()
    context = copy_context()
    context.run(_cancel_events.set, (*_cancel_events.get(), cancel_event))
    pool = ThreadPoolExecutor(1)
    try:
        future = pool.submit(context.run, function)
        if not wait([future], timeout).done:
            raise TimeLimitError
        return future.result()
    finally:
        cancel_event.set()
        pool.shutdown(wait=False)
