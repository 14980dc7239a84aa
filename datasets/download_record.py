"""Tells a downloaded copy from a user's file of the same name, by a digest in a hidden file beside it."""

import shutil
import warnings
from pathlib import Path

from latentzoo._base.errors import DataError
from latentzoo._base.files import compute_file_digest, replace_atomically


def _get_record_path(copy_path: Path) -> Path:
    return copy_path.with_name(f".{copy_path.name}.sha256")


def record_download(copy_path: Path) -> None:
    """Save the digest of the file that was just downloaded to `copy_path`."""
    with replace_atomically(_get_record_path(copy_path)) as temporary_path:
        temporary_path.write_bytes(compute_file_digest(copy_path).encode())


def protect_user_file(copy_path: Path, is_readable: bool) -> None:
    """Make sure that replacing `copy_path` by a download loses nothing of the user's.

    A publisher's file without a record, which was downloaded by hand or by version 0.1.0, is backed up.

    Args:
        copy_path: The file that is about to be replaced, if it exists.
        is_readable: Whether it can be read as the publisher's file.

    Raises:
        DataError: The file is a symbolic link, an edited download, or not the publisher's.
    """
    if not copy_path.exists(follow_symlinks=False):
        return
    advice = "move it, or give another folder= or --out"
    if not is_readable or copy_path.is_symlink():
        raise DataError(f"{copy_path} is not a downloaded copy; {advice}")
    digest = compute_file_digest(copy_path)
    record_path = _get_record_path(copy_path)
    if not record_path.is_file():
        backup_path = copy_path.with_name(f"{copy_path.name}.{digest[:8]}.bak")
        shutil.copy2(copy_path, backup_path)
        warnings.warn(f"{copy_path} cannot be checked for edits; it is saved as {backup_path}", stacklevel=3)
    elif record_path.read_bytes() != digest.encode():
        raise DataError(f"{copy_path} was edited after its download; {advice}")
