"""Decoding of a file's bytes."""

from pathlib import Path

from .errors import ReadError

# With all of chardet's encodings as candidates, a short Windows-1252 file is often taken for another
# single-byte encoding.
_CANDIDATE_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp932", "euc_jis_2004", "gb18030", "cp1252"),
)


def decode_text(path: Path, data: bytes, encoding: str | None) -> tuple[str, str]:
    """Decode a file's bytes.

    Args:
        path: The file, for error messages.
        data: Its contents.
        encoding: The name of a Python codec; None to detect it.

    Returns:
        The text and the encoding's name.

    Raises:
        DataError: If `encoding` is unknown, or `data` is not text in it.
    """
    encoding = encoding or _detect_encoding(data)
    if encoding is None:
        raise ReadError(path, "this is not text in a known encoding; save it as CSV, or give encoding=")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise ReadError(path, f"unknown encoding {encoding!r}; expected a codec such as 'cp1251'") from None
    except UnicodeError as error:
        raise ReadError(path, f"this is not text in {encoding} ({error}); check encoding=") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ReadError(
            path, f"a NUL character is not text in {encoding}; remove it, or give encoding=", line
        )
    return text, encoding


def _detect_encoding(data: bytes) -> str | None:
    import chardet

    return chardet.detect(
        data,
        max_bytes=max(len(data), 1),
        include_encodings=_CANDIDATE_ENCODINGS,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
