"""Recognises dates in an index or a column, whatever their dtype."""

import re
from datetime import timezone

import pandas as pd
import pyarrow as pa

from .errors import DataError

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"
)
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_COMPACT_DATE = rf"{_YEAR}(?:0[1-9]|1[0-2])(?:(?:[0-2]\d|3[01])(?:[0-2]\d(?:[0-5]\d){{1,2}})?)?"
_DATE_LIKE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}(?![\d.-])"
    rf"|\b\d\d?[-. ]+(?:\d\d?|(?:de )?[^\W\d]{{3,}}(?: de)?)[-. ,]+{_YEAR}\b"  # any language's months
    rf"|^{_YEAR}\.? \d\d?\.? \d"
    rf"|^{_COMPACT_DATE}(?:$|[ T]\d)"
    rf"|^{_YEAR}(?:$|[-/:]\d\d?$|[-: ]?[QMHSW]\d|\s*[年년])"
    rf"|^(?:[QH]\d[-/ ]?|\d\d?[-/]){_YEAR}$"
    rf"|\b{_MONTH}[-/ ,]*\d\d?(?:\d\d)?(?:\b|st|nd|rd|th)|\d[-/ ]*{_MONTH}(?:[-/ ,]*\d|$)",
    re.IGNORECASE,
)
_YEAR_FIRST = re.compile(rf"^({_YEAR})[/.](\d\d?)[/.](\d\d?)")
_YEAR_LAST = re.compile(rf"^(\d\d?)[-/.](\d\d?)[-/.]({_YEAR})")
_COMPACT_TIME = re.compile(r"^(\d{8})(\d{4}(?:\d\d)?)$")
_UTC_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"
_PERIOD_FORMATS = {
    "Q": (rf"({_YEAR})[-: ]?Q([1-4])", r"\1Q\2"),
    "Y": (f"({_YEAR})", r"\1"),
    "M": (rf"({_YEAR})(?:[-/]|[-: ]?M|(?=\d\d))(0?[1-9]|1[0-2])", r"\1-\2"),
}
_MIN_COMPACT_DATE = 1600_01
_MAX_COMPACT_DATE = 2199_12_31_23_59_59
_MAX_DATE_LENGTH = 50  # characters; longer text is prose that may mention a date
_SAMPLE_SIZE = 20  # values that decide whether text is meant as dates; all of them must then parse


def convert_to_dates(values: pd.Index | pd.Series, description: str) -> pd.DatetimeIndex | None:
    """Convert timestamps, periods, date objects, or dates held as text or as YYYYMMDD integers.

    A period of a day or longer becomes its last day, and a shorter one its start.

    Args:
        values: The labels or column to convert.
        description: What the values are, for error messages, such as "the index".

    Returns:
        The dates in the given order, with NaT where one is missing, or None if the values are not dates.

    Raises:
        DataError: The values look like dates but are ambiguous or invalid.
    """
    index = values if isinstance(values, pd.Index) else pd.Index(values, tupleize_cols=False)
    if isinstance(index, pd.DatetimeIndex):
        return index
    if isinstance(index, pd.RangeIndex | pd.MultiIndex) or index.empty:
        return None
    if isinstance(index, pd.CategoricalIndex):
        return convert_to_dates(index.astype(object), description)
    if isinstance(index, pd.PeriodIndex):
        return _convert_periods(index)
    if index.dtype.kind == "M":  # Arrow timestamps and dates
        return pd.DatetimeIndex(pa.array(index.array).to_pandas(date_as_object=False), name=index.name)
    present = index.dropna()
    match present.inferred_type:
        case "date" | "datetime" | "datetime64":
            return _convert_objects(index, description)
        case "period":
            return _convert_periods(pd.PeriodIndex(index))
        case "string" if _looks_like_dates(present):
            return _parse_text(index, description)
        case "bytes":  # as HDF5 files hold text
            return convert_to_dates(index.str.decode("ascii", "replace"), description)
        case "integer" | "floating" if _are_compact_dates(present):
            return _parse_text(index.astype("Int64").astype("str"), description)
        case "mixed" | "mixed-integer" if _looks_like_dates(present.map(str)):
            return _parse_text(index.map(str, na_action="ignore"), description)
    return None


def _convert_periods(periods: pd.PeriodIndex) -> pd.DatetimeIndex:
    if isinstance(periods.freq, pd.offsets.Tick):
        return periods.to_timestamp()
    return periods.to_timestamp(how="end").normalize()


def _convert_objects(objects: pd.Index, description: str) -> pd.DatetimeIndex:
    try:
        return pd.DatetimeIndex(objects)
    except ValueError, TypeError:  # several UTC offsets, as on both sides of a clock change
        return _parse_text(objects.map(str, na_action="ignore"), description)


def _looks_like_dates(texts: pd.Index) -> bool:
    sample = [text.strip() for text in texts[:: len(texts) // _SAMPLE_SIZE + 1] if text.strip()]
    match_count = sum(len(text) < _MAX_DATE_LENGTH and bool(_DATE_LIKE.search(text)) for text in sample)
    return 2 * match_count > len(sample)


def _are_compact_dates(numbers: pd.Index) -> bool:
    if numbers.empty or not _MIN_COMPACT_DATE <= numbers.min() <= numbers.max() <= _MAX_COMPACT_DATE:
        return False
    integers = numbers.astype("int64")
    return bool((integers == numbers).all() and integers.astype("str").str.fullmatch(_COMPACT_DATE).all())


def _parse_text(texts: pd.Index, description: str) -> pd.DatetimeIndex:
    texts = texts.astype("str").str.strip()
    present = texts.dropna()
    for frequency, (pattern, replacement) in _PERIOD_FORMATS.items():
        if present.str.fullmatch(pattern).all():
            periods = texts.str.replace(f"^{pattern}$", replacement, regex=True)
            return _convert_periods(pd.PeriodIndex(periods, freq=frequency))
    readings = [dates for dates in _list_readings(texts) if dates.notna().sum() == len(present)]
    remedy = "convert it with pandas.to_datetime(..., format=...)"
    if not readings:
        raise DataError(
            f"{description} holds text such as {present[0]!r}, but its values are not all dates "
            f"in one format with a four-digit year; {remedy}"
        )
    if not readings[0].equals(readings[-1]):
        example = texts[(readings[0] != readings[-1]) & texts.notna()][0]
        raise DataError(f"{description} holds {example!r}, which can be day first or month first; {remedy}")
    return readings[0].rename(texts.name)


def _list_readings(texts: pd.Index) -> list[pd.DatetimeIndex]:
    """Parse the texts in each field order that their layout allows, with NaT where one does not fit."""
    present = texts.dropna()
    if present.str.match(_YEAR_LAST).all():
        orders = (r"\3-\1-\2", r"\3-\2-\1")
        return [_parse_year_first(texts.str.replace(_YEAR_LAST, order, regex=True)) for order in orders]
    if present.str.contains(_MONTH, case=False).all() and present.str.contains(_YEAR).all():
        return [_parse_with_offsets(texts, "mixed")]
    texts = texts.str.replace(_COMPACT_TIME, r"\1T\2", regex=True)
    return [_parse_year_first(texts.str.replace(_YEAR_FIRST, r"\1-\2-\3", regex=True))]


def _parse_year_first(texts: pd.Index) -> pd.DatetimeIndex:
    if texts.str.contains(r"[AP]M$", case=False).any():
        twelve_hour_format = (
            "%Y-%m-%d %I:%M:%S %p" if texts.dropna()[0].count(":") == 2 else "%Y-%m-%d %I:%M %p"
        )
        return pd.to_datetime(texts, format=twelve_hour_format, errors="coerce")
    return _parse_with_offsets(texts, "ISO8601")


def _parse_with_offsets(texts: pd.Index, date_format: str) -> pd.DatetimeIndex:
    local_texts = texts.str.replace(_UTC_OFFSET, r"\1", regex=True)
    local_times = pd.to_datetime(local_texts, format=date_format, errors="coerce")
    has_offset = (local_texts != texts) & texts.notna()
    if not has_offset.any():
        return local_times
    instants = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True).where(has_offset)
    offsets = (local_times - instants.tz_localize(None)).dropna().unique()
    if len(offsets) == 1:
        return instants.tz_convert(timezone(offsets[0]))
    # Midnights with a changing offset are the dates of daily rows, which UTC could move by a day.
    return local_times if local_times.dropna().is_normalized else instants
