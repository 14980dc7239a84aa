"""The disk cache of the XLA executables that latentzoo compiles.

JAX has one cache directory for the whole process, which is the user's to set. Its cache has no checksum, and
its keys need the lowered code. So while the user has set no directory, latentzoo keeps a cache of its own.
"""

import os
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import jax

from latentzoo._base.cache import add_checksum, get_cache_directory, verify_checksum, warn_unwritable_cache
from latentzoo._base.errors import DataError
from latentzoo._base.files import replace_atomically

MAX_CACHE_BYTES = 1_000_000_000  # thousands of kernels; `jax_compilation_cache_max_size` overrides it
_EVICTION_TARGET = 0.8  # share of the limit left after an eviction, so that the next write needs none
_JAX_UNLIMITED_SIZE = -1
_JAX_DEFAULT_MIN_COMPILE_SECONDS = 1.0


class KernelCache:
    """A directory of checksummed entries, with least-recently-used eviction. Processes may share it.

    Args:
        directory: Created at the first write.
        max_bytes: Limit on the total size of the directory's files.
    """

    def __init__(self, directory: Path, max_bytes: int) -> None:
        self.directory = directory
        self.max_bytes = max_bytes
        self._free_bytes = 0  # at the last scan of the directory, less this object's later writes
        self._lock = threading.Lock()

    def __contains__(self, key: str) -> bool:
        return self._get_path(key).exists()

    def get(self, key: str) -> bytes | None:
        """Return the content stored under `key`, or None if the entry is missing or damaged."""
        path = self._get_path(key)
        try:
            entry = path.read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)  # the modification time orders evictions
        return verify_checksum(entry)

    def put(self, key: str, content: bytes) -> None:
        """Store `content` under `key` atomically, replacing any entry. A failure gives a warning."""
        entry = add_checksum(content)
        if len(entry) > self.max_bytes:
            return
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            self._reserve_bytes(len(entry))
            with replace_atomically(self._get_path(key)) as temporary_path:
                temporary_path.write_bytes(entry)
        except OSError as error:
            warn_unwritable_cache(f"{self.directory}: {error.strerror}")
        except DataError as error:
            warn_unwritable_cache(str(error))

    def _get_path(self, key: str) -> Path:
        return self.directory / f"{key}.kernel"

    def _reserve_bytes(self, byte_count: int) -> None:
        with self._lock:
            if byte_count > self._free_bytes:
                self._free_bytes = self.max_bytes - self._evict_entries(byte_count)
            self._free_bytes -= byte_count

    def _evict_entries(self, required_bytes: int) -> int:
        """Delete the oldest files if `required_bytes` more would not fit, and return the size of the rest."""
        statuses = {}
        for path in self.directory.iterdir():
            with suppress(FileNotFoundError):  # another process removed it
                statuses[path] = path.stat()
        total_bytes = sum(status.st_size for status in statuses.values())
        if total_bytes + required_bytes <= self.max_bytes:
            return total_bytes
        for path in sorted(statuses, key=lambda path: statuses[path].st_mtime_ns):
            if total_bytes + required_bytes <= _EVICTION_TARGET * self.max_bytes:
                break
            path.unlink(missing_ok=True)
            total_bytes -= statuses[path].st_size
        return total_bytes


_open_cache = cache(KernelCache)


def open_kernel_cache() -> KernelCache | None:
    """Return the cache, or None if JAX's settings disable caching or name a directory for JAX's own."""
    if jax.config.jax_compilation_cache_dir is not None or not jax.config.jax_enable_compilation_cache:
        return None
    max_bytes = jax.config.jax_compilation_cache_max_size
    if max_bytes == _JAX_UNLIMITED_SIZE:
        max_bytes = MAX_CACHE_BYTES
    return _open_cache(get_cache_directory("jax"), max_bytes)


def is_worth_caching(compile_seconds: float, byte_count: int) -> bool:
    """Apply the thresholds that the user has set for JAX. Its default time would leave out most kernels."""
    min_seconds = jax.config.jax_persistent_cache_min_compile_time_secs
    is_set = "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" in os.environ
    if not is_set and min_seconds == _JAX_DEFAULT_MIN_COMPILE_SECONDS:
        min_seconds = 0.0
    return (
        compile_seconds >= min_seconds and byte_count >= jax.config.jax_persistent_cache_min_entry_size_bytes
    )
