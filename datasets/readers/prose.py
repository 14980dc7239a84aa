"""The text and the release date of a file that contains one document."""

import re
from contextlib import suppress
from datetime import date
from pathlib import Path

from latentzoo._base import limits
from latentzoo.datasets.parsing.dates import parse_date
from latentzoo.datasets.parsing.errors import ReadError
from latentzoo.datasets.parsing.loading import read_file_text
from latentzoo.datasets.parsing.table import Source

SUFFIXES = (".txt", ".md", ".pdf")
_COVER_CHARACTERS = 1500  # characters in which a cover states its dates
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = rf"\b(?:{_DAY} {_MONTH},? \d{{4}}|{_MONTH}\.? (?:\d\d?[-–])?{_DAY},? \d{{4}}|\d{{4}}-\d\d-\d\d)"
_LABEL = r"(?:publication|release) date|date of (?:publication|release)|(?:published|released)(?: on)?(?=:)"
_RELEASE = re.compile(
    rf"(?:{_LABEL}|for (?:immediate )?release(?: at .{{4,30}}?| on)?)\W*({_DATE})", re.IGNORECASE
)
_DATE_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?!\d)")


def read_text(path: Source, encoding: str | None = None) -> str:
    """Read the whole of a text or PDF file.

    Args:
        path: The file. A text file may be compressed.
        encoding: The codec of a text file; None to detect it.

    Returns:
        The text. A form feed separates a PDF's pages.

    Raises:
        DataError: If the file is unreadable or too large, or the PDF has no text.
    """
    path = Path(path)
    if path.suffix.lower() != ".pdf":
        return read_file_text(path, encoding)
    import pypdf

    try:
        limits.require_within(path.stat().st_size, limits.MAX_FILE_BYTES, f"{path}: bytes")
        text = "\f".join(page.extract_text() for page in pypdf.PdfReader(path).pages)
    except (OSError, pypdf.errors.PyPdfError, pypdf.errors.DependencyError) as error:
        cause = getattr(error, "strerror", None) or f"this cannot be read as a PDF ({error})"
        raise ReadError(path, cause) from None
    if not text.strip():
        raise ReadError(path, "the PDF has no text; a scan needs character recognition first")
    return text


def _extract_cover(text: str) -> str:
    return " ".join(text[:_COVER_CHARACTERS].replace("*", "").split())


def _parse_day(text: str, path: Path) -> date:
    """Parse a date, or the last day of a range such as October 29-30, 2019."""
    last_day = re.sub(r"(?<= )\d\d?[-–]", "", text)
    if parts := parse_date(re.sub(r"(?<=[a-z]),", "", last_day)):
        with suppress(ValueError):
            return parts.to_date(dayfirst=False)
    raise ReadError(path, f"{text!r} is not a date")


def find_stated_date(path: Path, text: str) -> date | None:
    """Find a document's release date.

    Args:
        path: The document's file.
        text: Its contents.

    Returns:
        The release date on its cover, or else the date in its file's name, or else None.

    Raises:
        DataError: If that date does not exist.
    """
    if match := _RELEASE.search(_extract_cover(text)):
        return _parse_day(match[1], path)
    if match := _DATE_IN_NAME.search(path.stem):
        return _parse_day("-".join(match.groups()), path)
    return None


def require_release_date(path: Path, text: str, has_lag: bool) -> date:
    """Return `find_stated_date(path, text)`.

    Raises:
        DataError: If there is none or, without `has_lag`, minutes are dated by their meeting.
    """
    if (stated_date := find_stated_date(path, text)) is None:
        raise ReadError(path, "its cover states no release date; put one in its name, as in 2024-01-31")
    cover = _extract_cover(text)
    first_date = re.search(_DATE, cover, re.IGNORECASE)
    is_minutes = re.search(r"\bminutes of\b", cover, re.IGNORECASE) and not _RELEASE.search(cover)
    if is_minutes and first_date and not has_lag and stated_date <= _parse_day(first_date[0], path):
        raise ReadError(
            path,
            "the date in its name is the meeting's, and minutes are released later; "
            "name it by its release date, or give lag=",
        )
    return stated_date
