"""Comparison of column names."""

import re
import unicodedata
from collections.abc import Iterable

# Normalized names of date columns, in order of preference.
DATE_NAMES = (
    *("release_date", "publication_date", "published", "published_at", "datetime", "timestamp", "date"),
    *("observation_date", "time_period", "datum", "基準日", "日付", "年月日", "日期"),
    *("unix_timestamp", "unix_time", "unix"),
    *("month", "quarter", "period", "year", "time"),
)
_DATE_NAME_SET = frozenset(DATE_NAMES)
_SEPARATORS = re.compile(r"[\s_-]+")


def normalize_name(name: str) -> str:
    """Fold the case and character width of `name`, and replace spaces and hyphens by underscores."""
    return _SEPARATORS.sub("_", unicodedata.normalize("NFKC", name).strip().casefold())


def has_date_name(names: Iterable[str]) -> bool:
    """Return whether any of `names` is one of `DATE_NAMES`."""
    return not _DATE_NAME_SET.isdisjoint(map(normalize_name, names))
