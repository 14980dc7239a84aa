"""The cache directory, and what the caches of compiled code share."""

import hashlib
import os
import threading
import warnings
from pathlib import Path

import platformdirs

DIRECTORY_VARIABLE = "LATENTZOO_CACHE_DIR"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_first_warning_lock = threading.Lock()  # acquired by the first warning, and never released


def get_cache_directory(name: str) -> Path:
    """Locate a subdirectory of the cache, without creating it.

    Args:
        name: The subdirectory: `"jax"`, `"checkpoints"` or `"data"`.

    Returns:
        Its path under `LATENTZOO_CACHE_DIR`, or by default under the user's cache directory.
    """
    root = os.environ.get(DIRECTORY_VARIABLE) or platformdirs.user_cache_path("latentzoo")
    return Path(root).expanduser() / name


def warn_unwritable_cache(reason: str) -> None:
    """Warn that compiled code cannot be cached. Only the first call in a process has an effect.

    Args:
        reason: The path and the operating system's error.
    """
    if _first_warning_lock.acquire(blocking=False):
        warnings.warn(f"compiled code is not cached, so the next run compiles again: {reason}", stacklevel=2)


def add_checksum(content: bytes) -> bytes:
    """Prefix `content` with its SHA-256 digest."""
    return hashlib.sha256(content).digest() + content


def verify_checksum(entry: bytes) -> bytes | None:
    """Return the content of an entry made by `add_checksum`, or None if the entry is damaged."""
    content = entry[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == entry[:_CHECKSUM_BYTES] else None
