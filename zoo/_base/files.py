"""Output directories, safe file names and atomic writes."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import DataError


def create_output_directory(directory: str | os.PathLike[str]) -> Path:
    """Create `directory` and return it. Call this before the work whose results would otherwise be lost.

    Raises:
        DataError: It cannot be created or written to.
    """
    path = Path(directory)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(f"{path}: cannot be used as a directory ({error.strerror})") from None
    if not os.access(path, os.W_OK):
        raise DataError(f"{path}: cannot be written to")
    return path


def sanitize_file_name(text: str) -> str:
    """Return `text` as a file name that stays inside its directory, on any system."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.', "_", text)


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 digest of a file's bytes, in hexadecimal."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only once the block has finished.

    Raises:
        DataError: The block or the replacement raised an OSError. `path` is then unchanged.
    """
    temporary = path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise DataError(f"{path}: cannot be written ({error.strerror})") from None
    finally:
        temporary.unlink(missing_ok=True)
