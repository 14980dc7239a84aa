"""Parsing of one cell as a date, in the formats that publishers and spreadsheets use."""

import calendar
import re
import unicodedata
from datetime import date
from typing import NamedTuple

# The year before the first of each Japanese era.
_ERA_OFFSETS = {
    "M": 1867,
    "T": 1911,
    "S": 1925,
    "H": 1988,
    "R": 2018,
    "明治": 1867,
    "大正": 1911,
    "昭和": 1925,
    "平成": 1988,
    "令和": 2018,
}
_MONTH_NAMES = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)
}
_OTHER_MONTHS = (  # German, French and Spanish
    "JANUAR JÄN JANV JANVIER ENE ENERO,FEBRUAR FÉVR FÉVRIER FEBRERO,MÄR MRZ MÄRZ MARS MARZO,"
    "AVR AVRIL ABR ABRIL,MAI MAYO,JUNI JUIN JUNIO,JULI JUIL JUILLET JULIO,AOÛT AGO AGOSTO,SEPTEMBRE,"
    "OKT OKTOBER OCTOBRE OCTUBRE,NOVEMBRE NOVIEMBRE,DEZ DEZEMBER DÉC DÉCEMBRE DIC DICIEMBRE"
)
_MONTHS |= {
    name: number for number, names in enumerate(_OTHER_MONTHS.split(","), 1) for name in names.split()
}
_TIME = re.compile(
    r"(?P<hour>\d{1,2})(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?|(?=[- ]?[AP]M))"
    r"[- ]*(?P<meridiem>[AP]M)?\s*"
    r"(?:(?:UTC|GMT)?(?P<offset>[-+]\d\d?(?::?\d\d)?)|(?P<zone>Z|[A-Z]{2,4}))?$"
)
# Times without colons: 20240131T093000, 20240131 0930 and 2024-01-31 09.
_COMPACT_TIME = re.compile(r"(?:(?<=^\d{8})|(?<=^\d{4}-\d\d-\d\d))[T ](\d\d)(\d\d)?(\d\d)?(?=Z?$)")
# A weekday, or the decimals that a spreadsheet gave to 20240131.
_IGNORED_TEXT = re.compile(
    r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*\.?,?\s+|\s*\([日月火水木金土]\)|(?<=^\d{8})\.0+$|(?<=^\d{6})\.0+$"
)
_ISO_DATE = re.compile(r"((?:19|20)\d\d)(-?)(0[1-9]|1[0-2])\2([0-3]\d)", re.ASCII)  # tried first, for speed
_NOT_DATE = re.compile(r"-?\d{0,5}(\.\d+)?|\D*")  # most cells, rejected early for speed
_BARE_DATE = re.compile(r"[A-Z]?\d{1,4}[-/.]\d\d?[-/.]\d{1,4}", re.ASCII)  # needs no normalization
_MAX_DATE_LENGTH = 48  # characters, with a weekday, a time and a zone
_LEADING_CELL_COUNT = 8  # in which a record's date is expected
# Groups: y, m, d and q are the year, month, day and quarter; a and b are the day and month in either order.
_DATE_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<y>\d{4})(?:[-/. ]|年)\s?(?P<m>\d{1,2}|[A-Z]{3,9})(?:[-/. ]|月)\s?(?P<d>\d{1,2})日?",
        r"(?P<y>(?:1[6-9]|2[01])\d\d)(?P<m>0[1-9]|1[0-2])(?P<d>[0-3]\d)?",
        rf"(?P<era>{'|'.join(_ERA_OFFSETS)})(?P<y>\d{{1,2}}|元)[./年](?P<m>\d{{1,2}})(?:月|[./月](?P<d>\d{{1,2}})日?)",
        r"(?P<a>\d{1,2})(?P<separator>[-/.])\s?(?P<b>\d{1,2})[-/.]\s?(?P<y>\d{4}|\d\d)",
        r"(?P<d>\d{1,2})(?:ST|ND|RD|TH|\.)?[-/ ]?(?P<m>[A-ZÄÉÛ]{3,9})[.,]?[-/ ]?(?P<y>\d{4}|\d\d)",
        r"(?P<m>[A-Z]{3,9})\.?[-/ ](?:(?P<d>\d{1,2})(?:ST|ND|RD|TH)?(?:, ?|[-/ ]))?(?P<y>\d{4}|\d\d)",
        r"(?P<y>\d{4})(?:[-/年]|[- ]?M)(?P<m>\d{1,2})月?",
        r"(?P<y>\d{4})[- ](?P<m>[A-Z]{3,9})",
        r"(?P<m>\d{1,2})[-/](?P<y>\d{4})",
        r"(?P<y>\d{4})[- ]?Q(?P<q>[1-4])",
        r"Q(?P<q>[1-4])[- /]?(?P<y>\d{4})",
    )
]


class TimeOfDay(NamedTuple):
    """Seconds since midnight, and the zone's label, which is empty if the cell has none."""

    seconds: int
    zone: str


class DateParts(NamedTuple):
    """The fields of a date as written, which may not exist in the calendar.

    Attributes:
        day: None if the cell names a whole month, quarter or year.
        separator: Set only if day and month could be in either order. `month` is then the first number.
    """

    year: int
    month: int
    day: int | None
    separator: str = ""
    time: TimeOfDay | None = None

    def to_date(self, dayfirst: bool) -> date:
        """Return the date, or the last day of the period.

        Raises:
            ValueError: If there is no such date.
        """
        if self.day is None:
            return date(self.year, self.month, calendar.monthrange(self.year, self.month)[1])
        if self.separator and dayfirst:
            return date(self.year, self.day, self.month)
        return date(self.year, self.month, self.day)


def _build_time(match: re.Match[str]) -> TimeOfDay | None:
    hour, minute, second = (int(match[field] or 0) for field in ("hour", "minute", "second"))
    if hour > (12 if match["meridiem"] else 24) or minute > 59 or second > 60:
        return None
    if match["meridiem"]:
        hour = hour % 12 + (12 if match["meridiem"] == "PM" else 0)
    return TimeOfDay(3600 * hour + 60 * minute + second, match["zone"] or _pad_offset(match["offset"] or ""))


def _pad_offset(offset: str) -> str:
    """An offset such as +9 or +5:30 as +09:00 or +05:30."""
    match = re.fullmatch(r"([-+])(\d\d??):?(\d\d)?", offset)
    return f"{match[1]}{match[2]:0>2}:{match[3] or '00'}" if match else offset


def expand_year(digits: int) -> int:
    """Return the latest year that ends in these two digits and is not well in the future."""
    return digits + (2000 if digits <= date.today().year % 100 + 1 else 1900)


def parse_time(cell: str) -> TimeOfDay | None:
    """Parse a time such as `19:00` or `7:00 PM EST`; return None if `cell` is not one."""
    match = _TIME.match(cell.upper())
    return _build_time(match) if match else None


def parse_date(cell: str) -> DateParts | None:
    """Parse a date with an optional time; return None if `cell` is not written as one."""
    if match := _ISO_DATE.fullmatch(cell):
        return DateParts(int(match[1]), int(match[3]), int(match[4]))
    if len(cell) > _MAX_DATE_LENGTH or _NOT_DATE.fullmatch(cell):
        return None
    text = cell if _BARE_DATE.fullmatch(cell) else _normalize_date(cell)
    time = None
    if ":" in text or text.endswith(("AM", "PM")):
        if not (match := _TIME.search(text)) or (time := _build_time(match)) is None:
            return None
        text = text[: match.start()].rstrip("T, ")
    for pattern in _DATE_PATTERNS:
        if match := pattern.fullmatch(text):
            return _build_date_parts(match.groupdict(), time)
    return None


def _normalize_date(cell: str) -> str:
    text = _IGNORED_TEXT.sub("", unicodedata.normalize("NFKC", cell).upper().lstrip("'"))
    text = _COMPACT_TIME.sub(lambda match: " " + ":".join(match.groups("00")), text)
    return re.sub(r"(?<=[A-Z]\d{4}):", " ", text)  # SAS's 31JAN2024:09:30:00


def _build_date_parts(fields: dict[str, str], time: TimeOfDay | None) -> DateParts | None:
    year = int(fields["y"].replace("元", "1"))
    if era := fields.get("era"):
        year += _ERA_OFFSETS[era]
    elif year < 100:
        year = expand_year(year)
    if separator := fields.get("separator"):
        return DateParts(year, int(fields["a"]), int(fields["b"]), separator, time)
    if "q" in fields:
        month = 3 * int(fields["q"])
    elif fields["m"].isdigit():
        month = int(fields["m"])
    elif fields["m"] in _MONTHS:
        month = _MONTHS[fields["m"]]
    else:
        return None
    day = fields.get("d")
    return DateParts(year, month, int(day) if day else None, "", time)


def is_date(cell: str) -> bool:
    """Return whether `cell` is written as a date."""
    return parse_date(cell) is not None


def has_leading_date(cells: list[str]) -> bool:
    """Return whether one of a row's first cells is written as a date."""
    return any(map(is_date, cells[:_LEADING_CELL_COUNT]))
