"""The container of a saved fit: a netCDF file that holds numbers and JSON, followed by its checksum.

ArviZ's groups are at the top level. The group `latentzoo` holds the format version, a JSON header and
the arrays that the header refers to. Since format 2 the file ends with a marker and the SHA-256 digest
of all preceding bytes, which HDF5 ignores. The digest is verified before the file is parsed, because
HDF5 does not checksum array data or all of its own structures.
"""

import hashlib
import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from latentzoo._base import limits
from latentzoo._base.errors import DataError
from latentzoo._base.files import replace_atomically
from latentzoo.inference.runtime.serialization import decode_arrays, encode_arrays

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 2
_FIRST_VERSION_WITH_CHECKSUM = 2
_GROUP = "latentzoo"
_CHECKSUM_MARKER = b"latentzoo sha256"
_DIGEST_BYTES = hashlib.sha256().digest_size
_TRAILER_BYTES = len(_CHECKSUM_MARKER) + _DIGEST_BYTES
_BYTES_PER_NUMBER = 8


@dataclass(frozen=True)
class SavedDocument:
    """The `latentzoo` group of a file.

    Attributes:
        kind: Name of the model family.
        fingerprint: Digest of the fitted data.
        entries: Tables, arrays and plain values, under the keys that `version` defines.
        version: Version of the file format.
    """

    kind: str
    fingerprint: str
    entries: dict[str, Any]
    version: int = FORMAT_VERSION


def write_document(path: Path, document: SavedDocument, arviz_tree: xr.DataTree) -> None:
    """Write a file atomically.

    Args:
        path: Destination, in an existing directory.
        document: Content of the `latentzoo` group.
        arviz_tree: Groups for ArviZ.

    Raises:
        DataError: If the file cannot be written. An existing file is then unchanged.
    """
    import xarray as xr  # slow to import, and a fit does not need it

    # Arrays share their dimensions, because creating one takes as long as writing a variable.
    variables = {
        name: ([f"axis{axis}_{size}" for axis, size in enumerate(array.shape)], array)
        for name, array in encode_arrays(document.entries).items()
    }
    attrs = {"format": document.version, "kind": document.kind, "fingerprint": document.fingerprint}
    tree = arviz_tree.copy()
    tree[_GROUP] = xr.DataTree(xr.Dataset(variables, attrs=attrs))
    # HDF5 does not recover from a failed write, so it only writes to memory.
    content = tree.to_netcdf(engine="h5netcdf")
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(content)
        file.write(_CHECKSUM_MARKER + hashlib.sha256(content).digest())


def read_document(path: Path) -> SavedDocument:
    """Verify a file's checksum and read its `latentzoo` group.

    Args:
        path: A file of any format version up to `FORMAT_VERSION`.

    Returns:
        The document, in the version in which it was written.

    Raises:
        DataError: If the checksum is wrong or missing, or the file is too new or too large.
        OSError, KeyError, ValueError: If the file is not a saved fit.
    """
    import xarray as xr  # slow to import, and a fit does not need it

    has_checksum = _verify_checksum(path)
    with xr.open_dataset(path, engine="h5netcdf", group=_GROUP) as group:
        version = int(group.attrs["format"])
        if version > FORMAT_VERSION:
            raise DataError(
                f"{path}: the format version is {version}, expected at most {FORMAT_VERSION}; "
                "upgrade latentzoo"
            )
        if version >= _FIRST_VERSION_WITH_CHECKSUM and not has_checksum:
            raise _make_checksum_error(path, "is missing")
        max_bytes = _BYTES_PER_NUMBER * limits.MAX_STORED_VALUES
        limits.require_within(group.nbytes, max_bytes, f"{path}: bytes of results")
        arrays = {str(name): variable.to_numpy() for name, variable in group.variables.items()}
        return SavedDocument(group.attrs["kind"], group.attrs["fingerprint"], decode_arrays(arrays), version)


def _verify_checksum(path: Path) -> bool:
    """Return whether the file has a checksum, and raise a `DataError` if it has a wrong one."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content[-_TRAILER_BYTES:-_DIGEST_BYTES] != _CHECKSUM_MARKER:
            return False
        if hashlib.sha256(memoryview(content)[:-_TRAILER_BYTES]).digest() != content[-_DIGEST_BYTES:]:
            raise _make_checksum_error(path, "does not match its content")
    return True


def _make_checksum_error(path: Path, problem: str) -> DataError:
    return DataError(
        f"{path}: the file's checksum {problem}, so it was damaged or modified after it was saved; "
        "restore a copy or fit again"
    )
