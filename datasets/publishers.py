"""Downloads of publishers' files. A download replaces the cached copy only if no row would be lost."""

import os
import re
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pandas as pd

from latentzoo._base import limits, progress
from latentzoo._base.cache import get_cache_directory
from latentzoo._base.errors import DataError, format_choices
from latentzoo._base.files import create_output_directory, replace_atomically

from .download_record import protect_user_file, record_download
from .parsing.errors import ReadError
from .parsing.table import Source
from .readers.factors import read_factors
from .readers.series import read_series
from .readers.yields import read_yields

_MOF_URL = "https://www.mof.go.jp/jgbs/reference/interest_rate/"
_FED_URL = "https://www.federalreserve.gov/data/yield-curve-tables/"
_FRED_URL = "https://fred.stlouisfed.org/graph/fredgraph.csv?id="
_FRENCH_URL = "https://mba.tuck.dartmouth.edu/pages/faculty/ken.french/ftp/"
_TREASURY_SERIES = "DGS1MO,DGS3MO,DGS6MO,DGS1,DGS2,DGS3,DGS5,DGS7,DGS10,DGS20,DGS30"
# The Federal Reserve Board is reported to block urllib's default. FRED is reported to hang on this style.
_FED_USER_AGENT = "Mozilla/5.0 (compatible; latentzoo)"
_MAX_AGE_SECONDS = 12 * 3600  # no publisher updates a file more than once a day
_CHUNK_BYTES = 1 << 16  # between updates of the progress bar and checks of the size limit


@dataclass(frozen=True)
class Publication:
    """A file that can be downloaded.

    Attributes:
        url: The publisher's address for it.
        file_name: The name of the local copy.
        read_table: The reader that validates a download.
        description: One line for `latentzoo data get`.
        user_agent: The `User-Agent` header; None for urllib's default.
        has_full_history: False if the publisher drops earlier rows by design.
    """

    url: str
    file_name: str
    read_table: Callable[[Path], pd.DataFrame]
    description: str = ""
    user_agent: str | None = None
    has_full_history: bool = True


def _build_fred_publication(series_id: str) -> Publication:
    return Publication(_FRED_URL + series_id, f"{series_id}.csv", partial(read_series, lag="0D"))


def _build_french_publication(stem: str, description: str = "") -> Publication:
    file_name = f"{stem}_CSV.zip"
    return Publication(_FRENCH_URL + file_name, file_name, partial(read_factors, unit="percent"), description)


PUBLICATIONS = {
    "jgb": Publication(
        f"{_MOF_URL}data/jgbcm_all.csv",
        "jgbcm_all.csv",
        read_yields,
        "Japanese government bond yields to last month, from the Ministry of Finance",
    ),
    "jgb-this-month": Publication(
        f"{_MOF_URL}jgbcm.csv", "jgbcm.csv", read_yields, "The same for this month", has_full_history=False
    ),
    "fed-curve": Publication(
        f"{_FED_URL}feds200628.csv",
        "feds200628.csv",
        read_yields,
        "US zero-coupon, par and forward curves, from the Federal Reserve Board",
        user_agent=_FED_USER_AGENT,
    ),
    "treasury": Publication(
        _FRED_URL + _TREASURY_SERIES, "treasury.csv", read_yields, "US constant-maturity yields, from FRED"
    ),
    "french-daily": _build_french_publication(
        "F-F_Research_Data_Factors_daily", "Kenneth French's three factors, daily"
    ),
    "french-monthly": _build_french_publication("F-F_Research_Data_Factors", "The same, monthly"),
}
# The description of every name, and of every pattern of names, that `fetch` accepts.
DESCRIPTIONS = {name: publication.description for name, publication in PUBLICATIONS.items()} | {
    "fred:SERIES": "Any FRED series, as in fred:VIXCLS",
    "french:FILE": "Any of Kenneth French's files, as in french:F-F_Momentum_Factor_daily",
}


def get_publication(name: str) -> Publication:
    """Look up a data set.

    Args:
        name: A key of `PUBLICATIONS`, `"fred:SERIES"` or `"french:FILE"`.

    Returns:
        Where to download it, and how to read it.

    Raises:
        DataError: The name is unknown.
    """
    if match := re.fullmatch(r"(fred|french):(\w[\w-]{0,99})", name.strip(), re.ASCII | re.IGNORECASE):
        publisher, identifier = match.groups()
        if publisher.lower() == "fred":
            return _build_fred_publication(identifier.upper())
        return _build_french_publication(identifier.removesuffix("_CSV"))
    publication = PUBLICATIONS.get(name.strip().lower())
    if publication is None:
        raise DataError(f"unknown data set {name!r}; {format_choices(name, DESCRIPTIONS)}")
    return publication


def fetch(
    name: str,
    folder: Source | None = None,
    *,
    refresh: bool = False,
    mirror: str | None = None,
    timeout: float = 60,
) -> Path:
    """Download a publisher's file, unless the local copy is under twelve hours old.

    A download replaces the copy only if it is complete, can be read, starts no later and ends no earlier.
    In `folder`, it never replaces an edited copy. Otherwise the copy is returned with a warning.

    Args:
        name: A name that `latentzoo data get` lists, such as `"jgb"` or `"fred:VIXCLS"`.
        folder: The directory of the copy; by default, in the cache directory.
        refresh: Download whatever the copy's age, and raise if that fails.
        mirror: URL of a server that has the publishers' paths; by default `LATENTZOO_MIRROR`, if set.
        timeout: Seconds to wait for the connection and for each read.

    Returns:
        The path of the local copy.

    Raises:
        DataError: An argument is invalid, or the download failed and there is no copy or `refresh` is set.
    """
    publication = get_publication(name)
    url = _resolve_url(publication.url, mirror or os.environ.get("LATENTZOO_MIRROR"))
    path = Path(get_cache_directory("data") if folder is None else folder) / publication.file_name
    has_copy = path.is_file()
    if has_copy and not refresh and 0 <= time.time() - path.stat().st_mtime < _MAX_AGE_SECONDS:
        return path
    try:
        create_output_directory(path.parent)
        with replace_atomically(path) as temporary_path:
            _download_file(url, publication.user_agent, temporary_path, timeout)
            copy_range = _read_copy_range(publication, path)
            _validate_download(publication, url, temporary_path, path, copy_range)
            if folder is not None:
                protect_user_file(path, is_readable=copy_range is not None)
        if folder is not None:
            record_download(path)
    except DataError as error:
        if not has_copy:
            raise
        copy_date = time.strftime("%Y-%m-%d", time.localtime(path.stat().st_mtime))
        message = f"{error}; the copy of {copy_date} is kept"
        if refresh:
            raise DataError(message) from None
        warnings.warn(message, stacklevel=2)
    return path


def _resolve_url(url: str, mirror: str | None) -> str:
    if not mirror:
        return url
    if not mirror.startswith(("http://", "https://")):
        raise DataError(f"mirror is {mirror!r}, expected a URL that starts with http:// or https://")
    return mirror.rstrip("/") + urlsplit(url)._replace(scheme="", netloc="").geturl()


def _download_file(url: str, user_agent: str | None, path: Path, timeout: float) -> None:
    headers = {"User-Agent": user_agent} if user_agent else {}
    try:
        with urlopen(Request(url, headers=headers), timeout=timeout) as response:
            _write_response(response, url, path)
    except DataError:
        raise
    except HTTPError as error:
        error.close()
        raise DataError(f"{url}: the server returned HTTP {error.code} {error.reason}") from None
    except (OSError, HTTPException, ValueError) as error:
        raise DataError(f"{url}: the download failed ({getattr(error, 'reason', error)})") from None


def _write_response(response: HTTPResponse, url: str, path: Path) -> None:
    content_length = response.length
    limits.require_within(content_length or 0, limits.MAX_FILE_BYTES, f"{url}: bytes")
    ends_with_newline = False
    with path.open("wb") as file, progress.track_progress(f"Downloading {url}", content_length) as advance:
        while chunk := response.read(_CHUNK_BYTES):
            advance(file.write(chunk))
            ends_with_newline = chunk.endswith(b"\n")
            limits.require_within(file.tell(), limits.MAX_FILE_BYTES, f"{url}: bytes")
    missing_bytes = response.length
    # Without a length or chunked encoding, only the last line of a text shows that it is truncated.
    is_unframed_text = content_length is None and not response.chunked and path.suffix != ".zip"
    if missing_bytes or (is_unframed_text and not ends_with_newline):
        raise DataError(f"{url}: the response was truncated after {path.stat().st_size:,} bytes")


def _read_date_range(publication: Publication, path: Path) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The first and last dates that have a value: a publisher may keep a row and withdraw its values."""
    dates = publication.read_table(path).dropna(how="all").index
    if not isinstance(dates, pd.DatetimeIndex) or dates.empty:
        raise ReadError(path, "the file has no dated rows")
    return dates.min(), dates.max()


def _read_copy_range(publication: Publication, path: Path) -> tuple[pd.Timestamp, pd.Timestamp] | None:
    try:
        return _read_date_range(publication, path)
    except DataError:  # the copy is missing or unreadable
        return None


def _validate_download(
    publication: Publication,
    url: str,
    download_path: Path,
    copy_path: Path,
    copy_range: tuple[pd.Timestamp, pd.Timestamp] | None,
) -> None:
    try:
        start, end = _read_date_range(publication, download_path)
    except ReadError as error:
        raise error.replace_source(url) from None
    if copy_range is None:
        return
    copy_start, copy_end = copy_range
    if end < copy_end:
        raise DataError(f"{url}: the download ends on {end:%Y-%m-%d}, but the copy on {copy_end:%Y-%m-%d}")
    if start > copy_start and publication.has_full_history:
        raise DataError(
            f"{url}: the download starts on {start:%Y-%m-%d}, but the copy on {copy_start:%Y-%m-%d} "
            f"(to accept it, move {copy_path} or give another folder= or --out)"
        )
