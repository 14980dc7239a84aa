"""Decompression of files and archives, within the size limits."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from latentzoo._base import limits
from latentzoo._base.errors import format_choices

from .errors import ReadError

_OPENERS: dict[bytes, Callable[..., Any]] = {  # by a file's first bytes
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz")
_CHUNK_BYTES = 1 << 22  # between checks of the size limits
# zipfile reports a password or an unknown compression by RuntimeError.
_READ_ERRORS = (OSError, EOFError, RuntimeError, lzma.LZMAError, zlib.error, zipfile.BadZipFile)


class FileContent(NamedTuple):
    """A decompressed file: its bytes, its suffix in lower case, and the sheet that its path names."""

    data: bytes
    suffix: str
    sheet_name: str | None


def split_member_path(path: Path) -> tuple[Path, list[str]]:
    """Split a path such as `rates.zip#daily.xlsx#spot`.

    Returns:
        The longest prefix that is a file, or else `path`, and the member names that follow it.
    """
    segments = str(path).split("#")
    for segment_count in range(len(segments), 0, -1):
        file_path = Path("#".join(segments[:segment_count]))
        if file_path.is_file():
            return file_path, segments[segment_count:]
    return path, []


def unpack_file(path: Path) -> FileContent:
    """Read a file, decompressing it or extracting it from a ZIP archive if necessary.

    Raises:
        DataError: If the file is missing, damaged or too large, or the archive's member is ambiguous.
    """
    try:
        file_path, member_names = split_member_path(path)
        if file_path.suffix.lower() == ".zip":
            member_name = member_names.pop(0) if member_names else None
            data, suffix = _read_archive_member(path, file_path, member_name)
        else:
            data, suffix = _read_single_file(path, file_path)
    except _READ_ERRORS as error:
        raise ReadError(path, str(getattr(error, "strerror", None) or error)) from None
    return FileContent(data, suffix.lower(), "#".join(member_names) or None)


def _read_archive_member(path: Path, file_path: Path, member_name: str | None) -> tuple[bytes, str]:
    with zipfile.ZipFile(file_path) as archive:
        member = _select_member(path, archive, member_name)
        require_unpacked_size(path, member.file_size, member.compress_size)
        with archive.open(member) as stream:
            return _read_stream(path, stream, lambda: member.compress_size), Path(member.filename).suffix


def _read_single_file(path: Path, file_path: Path) -> tuple[bytes, str]:
    limits.require_within(file_path.stat().st_size, limits.MAX_FILE_BYTES, f"{path}: bytes")
    suffix = file_path.suffix
    if suffix.lower() in _COMPRESSED_SUFFIXES:
        suffix = Path(file_path.stem).suffix
    with file_path.open("rb") as file:
        first_bytes = file.peek()
        for signature, open_stream in _OPENERS.items():
            if first_bytes.startswith(signature):
                with open_stream(file) as stream:
                    return _read_stream(path, stream, file.tell), suffix
        return _read_stream(path, file, lambda: limits.MAX_FILE_BYTES), suffix


def require_unpacked_size(path: Path, unpacked_bytes: int, packed_bytes: int) -> None:
    """Raise DataError if the decompressed size, or its ratio to the compressed size, is above its limit."""
    limits.require_within(unpacked_bytes, limits.MAX_FILE_BYTES, f"{path}: bytes")
    max_bytes = max(limits.EXPANSION_CHECK_BYTES, limits.MAX_EXPANSION_RATIO * packed_bytes)
    limits.require_within(unpacked_bytes, max_bytes, f"{path}: bytes unpacked from {packed_bytes:,}")


def _read_stream(path: Path, stream: IO[bytes], count_packed_bytes: Callable[[], int]) -> bytes:
    """The expansion ratio is checked after each chunk, so that a decompression bomb is refused early."""
    buffer = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        buffer.write(chunk)
        require_unpacked_size(path, buffer.tell(), count_packed_bytes())
    return buffer.getvalue()


def _select_member(path: Path, archive: zipfile.ZipFile, member_name: str | None) -> zipfile.ZipInfo:
    members = {
        member.filename: member
        for member in archive.infolist()
        if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
    }
    if member_name is None and len(members) != 1:
        raise ReadError(
            path,
            f"the archive holds {len(members)} files; name one as in '{path.name}#FILE', "
            f"for which {format_choices('', members)}",
        )
    if member_name is not None and member_name not in members:
        raise ReadError(
            path, f"the archive has no file {member_name!r}; {format_choices(member_name, members)}"
        )
    return members[member_name or next(iter(members))]
