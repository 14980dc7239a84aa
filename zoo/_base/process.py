"""Process-wide settings. Only a process that latentzoo owns gets them: the command line and its workers."""

import ctypes
import sys

_M_TRIM_THRESHOLD = -1  # the parameter numbers of mallopt(3)
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3
# By default a kernel's scratch memory returns to the system after each call, and must fault in again.
_MALLOC_BYTES = {_M_TRIM_THRESHOLD: 64 << 20, _M_TOP_PAD: 16 << 20, _M_MMAP_THRESHOLD: 32 << 20}

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_glibc = _libc if hasattr(_libc, "malloc_trim") else None
_is_configured = False


def configure_process() -> None:
    """Tune the allocator and JAX's dispatch for many short kernel calls. Call it before JAX computes."""
    global _is_configured
    _is_configured = True
    if _glibc:
        for parameter, byte_count in _MALLOC_BYTES.items():
            _glibc.mallopt(parameter, byte_count)
    configure_jax_dispatch()


def configure_jax_dispatch() -> None:
    """Make dispatch synchronous, once `configure_process` has run and JAX is imported.

    JAX takes seconds to import and has no environment variable for this option, so the module that
    compiles kernels calls this again.
    """
    if _is_configured and "jax" in sys.modules:
        # Every kernel's result is read at once, so handing the call to another thread only adds latency.
        sys.modules["jax"].config.update("jax_cpu_enable_async_dispatch", False)


def trim_heap() -> None:
    """Return freed memory to the operating system, where glibc is the allocator. This changes no setting."""
    if _glibc:
        _glibc.malloc_trim(0)
