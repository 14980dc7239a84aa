"""Numba compilation with a disk cache that never fails a computation.

With `cache=True`, Numba raises if no cache directory is writable, if the disk is full or if a cache file is
truncated, and it executes machine code without verifying it. The classes here extend `numba.core.caching`.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import caching, serialize

from .cache import add_checksum, verify_checksum, warn_unwritable_cache


class _ChecksumSerializer(caching.CompileResultCacheImpl):
    def reduce(self, compile_result: Any) -> bytes:
        return add_checksum(serialize.dumps(super().reduce(compile_result)))

    def rebuild(self, target_context: Any, entry: bytes) -> Any:
        content = verify_checksum(entry)
        return None if content is None else super().rebuild(target_context, pickle.loads(content))


class _RecoveringCache(caching.FunctionCache):
    _impl_class = _ChecksumSerializer

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # unpickling a damaged file can raise any exception
            with suppress(OSError):
                self.flush()  # saving reads the index, which may be the damaged file
            return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        try:
            super().save_overload(signature, compile_result)
        except OSError as error:
            warn_unwritable_cache(f"{self.cache_path}: {error.strerror}")


def compile_numba_kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Apply `numba.njit`, releasing the GIL and caching the machine code in Numba's cache directory.

    Args:
        function: A module-level function.
        options: Further options of `numba.njit`.

    Returns:
        The Numba dispatcher, which compiles at its first call.
    """
    dispatcher = numba.njit(function, nogil=True, **options)
    try:
        dispatcher._cache = _RecoveringCache(function)
    except RuntimeError:  # Numba found no writable directory
        warn_unwritable_cache("Numba has no writable cache directory; set NUMBA_CACHE_DIR")
    return dispatcher
