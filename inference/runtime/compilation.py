"""Compilation of kernels with XLA: options, devices, elapsed time and memory."""

import gc
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import jax

from latentzoo._base.process import configure_jax_dispatch, trim_heap

from .kernel import Kernel, KernelIdentity

_MAX_SPAN_COUNT = 100_000  # bounds the memory of a long session; one fit records a few thousand
_VECTOR_BITS = 512  # XLA stops at 256 unless asked; a processor without wider vectors ignores this

# The start and end times, from `time.time()`, of each tracing, lowering and compilation.
_compile_spans: deque[tuple[float, float]] = deque(maxlen=_MAX_SPAN_COUNT)
_live_kernels: weakref.WeakSet[Kernel] = weakref.WeakSet()
_live_kernels_lock = threading.Lock()
_get_backend_name = cache(jax.default_backend)


def compile_kernel(
    function: Callable[..., Any],
    skip_optimization: bool = False,
    vectorized: bool = False,
    identity: KernelIdentity | None = None,
) -> Callable[..., Any]:
    """Compile a function with the compiler options that suit filters.

    Args:
        function: Called from Python only, never from traced code.
        skip_optimization: The function is so cheap that optimizing it would take longer than all its calls.
        vectorized: The function does enough work on each row to repay an accelerator's launch latency.
            Any other function runs on the CPU.
        identity: As for `Kernel`.

    Returns:
        A function with the same arguments, which compiles at its first call with each set of shapes.
    """
    # The default scheduler hands parts of a kernel to other threads, which costs more than it gains.
    options: dict[str, Any] = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
    if skip_optimization:
        options["xla_backend_optimization_level"] = 0
    else:
        options["xla_cpu_prefer_vector_width"] = _VECTOR_BITS
    device = jax.devices(None if vectorized else "cpu")[0]
    kernel = Kernel(function, options, device, identity)
    with _live_kernels_lock:
        _live_kernels.add(kernel)
    return kernel


def release_kernels() -> None:
    """Free the executables of `compile_kernel`. A kernel that is called again is reloaded from the cache."""
    with _live_kernels_lock:
        kernels = list(_live_kernels)
    for kernel in kernels:
        kernel.release_executables()
    gc.collect()
    trim_heap()


def use_cpu() -> AbstractContextManager[Any]:
    """Return a context in which this thread's JAX code runs on the CPU."""
    return jax.default_device("cpu")


def has_accelerator() -> bool:
    """Return whether JAX's default backend is a GPU or a TPU."""
    return _get_backend_name() != "cpu"


def get_compile_seconds(start_time: float) -> float:
    """Measure the wall-clock time during which at least one thread was tracing, lowering or compiling.

    Args:
        start_time: A value of `time.time()`. Earlier time is not counted.

    Returns:
        The length of the union of those spans, in seconds.
    """
    total_seconds = 0.0
    counted_until = start_time
    for span_start, span_end in sorted(span for span in _compile_spans.copy() if span[1] > start_time):
        total_seconds += max(0.0, span_end - max(span_start, counted_until))
        counted_until = max(counted_until, span_end)
    return total_seconds


def _record_compile_span(event: str, start_time: float, end_time: float, **details: str | int) -> None:
    if event.startswith("/jax/core/compile"):
        _compile_spans.append((start_time, end_time))


configure_jax_dispatch()
jax.monitoring.register_event_time_span_listener(_record_compile_span)
